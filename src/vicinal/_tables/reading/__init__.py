"""Reading table files as people save them.

A format's module cuts the file into `Cells`, by way of `layout`, which finds the header and tidies
the rows. A `Block` then types those of its columns that are asked for.
"""

from vicinal._tables.reading.block import Block
from vicinal._tables.reading.file import TableFile, read_table
from vicinal._tables.reading.options import ReadOptions

__all__ = ["Block", "ReadOptions", "TableFile", "read_table"]
