"""One small table in every format."""

import bz2
import gzip
import io
import lzma
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa

CSV = b'kind,mass,seen\nwren,9.5,25/12/2023\n"rook, old",310.25,\njay,?,26/12/2023\n'
ARFF = """% Birds
@RELATION birds
@ATTRIBUTE kind {wren, 'rook, old', geai_bleuté}
@attribute 'mass in g' numeric
@attribute clutch {1,2}
@attribute seen date "yyyy-MM-dd"

@data
wren,9.5,1,2023-12-25
% a comment
'rook, old',310.25,?,?
geai_bleuté,?,2,2023-12-26
""".encode()


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


COMPRESSORS = {
    "gz": lambda content: gzip.compress(content, mtime=0),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


def xlsx(rows, merged=(), cells=None, hidden=None):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(list(row))
    for cell_range in merged:
        book.active.merge_cells(cell_range)
    for place, value in (cells or {}).items():
        book.active[place] = value
    if hidden:
        sheet = book.create_sheet("Lists", 0)
        sheet.sheet_state, book.active = "hidden", 1
        for place, value in hidden.items():
            sheet[place] = value
    book.save(stream)
    return stream.getvalue()


def ods(rows):
    """Make a workbook from the XML of a sheet's rows."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="Marsh">{rows}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": content,
        }
    )


def ods_row(*cells, repeated=1):
    return f'<table:table-row table:number-rows-repeated="{repeated}">{"".join(cells)}</table:table-row>'  # noqa: E501


def ods_cell(text, attributes=""):
    return (
        f'<table:table-cell office:value-type="string" {attributes}>'
        f"<text:p>{text}</text:p></table:table-cell>"
    )


def parquet():
    return pd.DataFrame({"kind": ["wren", "rook", None], "mass": [9.5, -200, 3]}).to_parquet()
