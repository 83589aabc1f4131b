"""Plain data in a ZIP file: one JSON document, and the arrays that it refers to.

Reading builds nothing but numbers, text, containers and arrays, and takes memory in proportion
to the file's size: members are not compressed, may not overlap, and are each read once.
"""

from __future__ import annotations

import itertools
import json
import math
import os
import struct
import zipfile
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from vicinal._persistence import scalars

DOCUMENT = "model.json"
MAX_DOCUMENT_BYTES = 32 << 20
MAX_RANGE_ITEMS = 1 << 20  # in all of a file's ranges, which take no room in it
_ARRAY_KINDS = "biufSUmM"
_FEW_CHARACTERS = 256  # a list of texts that takes more is kept out of the document
# Each array starts at a multiple of this in the file, so that it can be mapped into memory.
_ALIGNMENT = 64
_PADDING_FIELD = 0xD935  # the ZIP "extra field" that aligners use, and that readers skip
_FIXED_HEADER_BYTES = 30
_HEADER_BYTES = _FIXED_HEADER_BYTES + 4 + 20  # with the head of that field, and ZIP64's sizes
_BLOCK_BYTES = 1 << 20


class Writer:
    """Turns values into JSON, setting their arrays aside, and then writes both."""

    def __init__(self) -> None:
        self._arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any) -> Any:
        """Return the JSON for a value. What JSON lacks is an object with one key, ``$kind``."""
        if isinstance(value, np.generic) and not isinstance(value, str | float):
            return {"$scalar": self.encode(np.array([value]))}
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return self._list(value)
        if isinstance(value, tuple):
            return {"$tuple": self._list(list(value))}
        if isinstance(value, range):
            return {"$range": [value.start, value.stop, value.step]}
        if isinstance(value, dict):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return {"$pairs": self._list([list(pair) for pair in value.items()])}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if sparse.issparse(value):
            rows = value.tocsr()
            return {"$csr": self._list([rows.data, rows.indices, rows.indptr, rows.shape[1]])}
        if described := scalars.describe(value):
            return {described[0]: self._list(described[1])}
        if hasattr(type(value), "__array__"):
            return self._array(np.asarray(value))
        what = getattr(value, "__name__", type(value).__name__)
        raise ValueError(f"a model file holds only data, so {what!r} cannot be saved in one")

    def write(self, document: dict[str, Any], stream: IO[bytes]) -> None:
        """Write an encoded document with its arrays. Equal data gives equal bytes."""
        text = json.dumps(document, separators=(",", ":")).encode()
        if len(text) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"the model's settings take over {MAX_DOCUMENT_BYTES >> 20} MiB")
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
            for name, array in self._arrays.items():
                info = zipfile.ZipInfo(name)
                padding = -(archive.start_dir + _HEADER_BYTES + len(name)) % _ALIGNMENT
                info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
                with archive.open(info, "w", force_zip64=True) as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)

    def _list(self, items: list[Any]) -> Any:
        is_text = all(isinstance(item, str) for item in items)
        if is_text and sum(map(len, items)) + len('"",') * len(items) > _FEW_CHARACTERS:
            text = np.frombuffer("".join(items).encode(errors="surrogatepass"), np.uint8)
            return {"$texts": self._list([text, np.cumsum(list(map(len, items)))])}
        return [self.encode(item) for item in items]

    def _array(self, array: np.ndarray) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            return {"$masked": self._list([array.data, np.ma.getmaskarray(array)])}
        if array.dtype.kind not in _ARRAY_KINDS:
            return {"$objects": self._list([array.ravel().tolist(), list(array.shape)])}
        name = f"{len(self._arrays)}.npy"
        self._arrays[name] = array.view(array.dtype.str)  # without any metadata on the dtype
        return {"$array": name}


class Reader:
    """Reads what `Writer` wrote. Damage raises one of `DAMAGE`.

    A 2-D array under the key `mapped_key` is mapped into memory, if it is aligned in the file.
    """

    DAMAGE = (
        TokenError,
        struct.error,
        SyntaxError,
        zipfile.BadZipFile,
        EOFError,
        NotImplementedError,
        RuntimeError,
        OSError,
    )

    def __init__(self, stream: IO[bytes], mapped_key: str | None = None) -> None:
        self._stream, self._mapped_key = stream, mapped_key
        self._archive, self._range_items = zipfile.ZipFile(stream), 0
        members = self._archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("its members are compressed")
        if sum(member.file_size for member in members) > stream.seek(0, os.SEEK_END):
            raise ValueError("it declares more data than it holds")
        self._unread = {member.filename: member for member in members}

    def document(self) -> Any:
        """Return the document, still encoded."""
        member = self._unread.pop(DOCUMENT)
        if member.file_size > MAX_DOCUMENT_BYTES:
            raise ValueError(f"{DOCUMENT} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        return json.loads(self._archive.read(member))

    def decode(self, value: Any, mapped: bool = False) -> Any:
        """Return the value that `Writer.encode` was given."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        decoded = {key: self.decode(item, key == self._mapped_key) for key, item in value.items()}
        if not any(key.startswith("$") for key in decoded):
            return decoded
        match list(decoded.items()):
            case [("$array", str(name))]:
                return self._array(self._unread.pop(name), mapped)
            case [("$scalar", np.ndarray() as array)]:
                return array[0]
            case [("$float", str(text))]:
                return float(text)
            case [("$tuple", list(items))]:
                return tuple(items)
            case [("$range", [start, stop, step])]:
                self._range_items += len(range(start, stop, step))
                if self._range_items > MAX_RANGE_ITEMS:
                    raise ValueError(f"its ranges hold over {MAX_RANGE_ITEMS:,} numbers")
                return range(start, stop, step)
            case [("$pairs", list(pairs))]:
                return dict(pairs)
            case [("$texts", [data, ends])]:
                text = data.tobytes().decode(errors="surrogatepass")
                if np.any(np.diff(ends, prepend=0) < 0):
                    raise ValueError("its texts overlap")
                return [text[a:b] for a, b in itertools.pairwise([0, *ends.tolist()])]
            case [("$objects", [list(items), shape])]:
                return np.fromiter(items, object).reshape(shape)
            case [("$masked", [data, mask])]:
                return np.ma.MaskedArray(data, mask)
            case [("$csr", [data, indices, offsets, width])]:
                rows = sparse.csr_matrix((data, indices, offsets), (len(offsets) - 1, width))
                rows.check_format()
                return rows
            case [(tag, list(arguments))] if tag in scalars.KINDS:
                return scalars.build(tag, arguments)
        raise ValueError(f"it holds an unknown kind of value, {next(iter(decoded))[:40]!r}")

    def _array(self, member: zipfile.ZipInfo, mapped: bool) -> np.ndarray:
        with self._archive.open(member) as stream:
            npy.read_magic(stream)
            shape, by_column, dtype = npy.read_array_header_1_0(stream)
            if dtype.kind not in _ARRAY_KINDS or not dtype.itemsize:
                raise ValueError(f"{member.filename} is not an array of numbers or text")
            size = math.prod(shape) * dtype.itemsize
            # A billion empty rows hold no data, but would still take memory as a list.
            if size != member.file_size - stream.tell() or (not size and shape[0]):
                raise ValueError(f"{member.filename} declares another size than it has")
            if mapped and len(shape) == 2 and size and not by_column:
                start = self._start_of(member) + stream.tell()
                if start % dtype.alignment == 0:
                    while stream.read(_BLOCK_BYTES):  # Reaching the end checks the checksum.
                        pass
                    return np.memmap(self._stream, dtype, "r", start, shape)
        with self._archive.open(member) as stream:
            return npy.read_array(stream, allow_pickle=False)

    def _start_of(self, member: zipfile.ZipInfo) -> int:
        """Where a member's bytes begin: after its header, which ends with two fields' lengths."""
        self._stream.seek(member.header_offset + _FIXED_HEADER_BYTES - 4)
        lengths = struct.unpack("<HH", self._stream.read(4))
        return member.header_offset + _FIXED_HEADER_BYTES + sum(lengths)
