"""Bring files to this machine, uncompressed and in UTF-8. One that is so already is left where it is."""

import bz2
import gzip
import json
import lzma
import shutil
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from dq_ledger.engine.files.context import ReadContext
from dq_ledger.engine.files.filesystems import is_local, reaching
from dq_ledger.engine.files.listing import File, Listing, is_data, kind_of, refuse_other_data
from dq_ledger.errors import SourceError

_CHUNK = 1 << 20
_SPARE_DISK = 1 << 26
_DOWNLOADS_AT_ONCE = 8
_SIGNATURES = {b"\x1f\x8b": "csv.gz", b"PK\x03\x04": "xlsx or zip", b"PAR1": "parquet", b"\xd0\xcf\x11\xe0": None}


def _zstd(path: str) -> Any:
    import pyarrow as pa

    return pa.input_stream(path, compression="zstd")


_OPENERS: dict[str, Callable[[str], Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open, "zst": _zstd}


def downloaded(context: ReadContext, listing: Listing) -> list[File]:
    """The files, on this machine. DuckDB thus needs no extension, and never holds a credential."""
    if is_local(listing.fs):
        return listing.files

    def download(file: File) -> File:
        context.tick()
        with reaching(file.name, "read"), listing.fs.open(file.path, "rb", block_size=8 * _CHUNK) as stream:
            return replace(file, path=_copied(context, stream))

    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE, "dq-download") as pool:
        return list(pool.map(download, listing.files))


def unpacked(context: ReadContext, file: File) -> Iterator[File]:
    """The file uncompressed, or each data file of a zip archive."""
    with reaching(file.name, "uncompressed"):
        if file.compression == "zip":
            yield from _members(context, file)
        elif file.compression:
            with _OPENERS[file.compression](file.path) as stream:
                yield replace(file, path=_copied(context, stream))
        else:
            yield file


def _members(context: ReadContext, file: File) -> Iterator[File]:
    with zipfile.ZipFile(file.path) as archive:
        names = sorted(name for name in archive.namelist() if is_data(name) and not name.endswith("/"))
        formats = {name: kind_of(name, context.options.format)[0] for name in names}
        if len(names) == 1:
            formats[names[0]] = formats[names[0]] or file.format
        if not any(formats.values()):
            raise SourceError(f"{file.name} holds no file of a known format; set the reader option format")
        refuse_other_data((name for name in names if not formats[name]), file.name)
        for name in filter(formats.get, names):
            with archive.open(name) as stream:
                yield File(_copied(context, stream), f"{name} in {file.name}", formats[name], "zip", file.keys)


def as_utf8(context: ReadContext, file: File) -> File:
    """A text file in UTF-8 without a byte order mark. Without the option `encoding`, it must be Unicode."""
    with reaching(file.name, "read"), Path(file.path).open("rb") as stream:
        start = stream.read(4)
    for signature, actual in _SIGNATURES.items():
        if start.startswith(signature):
            advice = f"set the reader option format to {actual}" if actual else "save it as xlsx or CSV"
            raise SourceError(f"{file.name} is not the text that its name says; {advice}")
    # JSON's rule for telling UTF-8, UTF-16 and UTF-32 apart holds for any text that starts with ASCII or a mark.
    unicode = json.detect_encoding(start)
    encoding = context.options.encoding if context.options.encoding and unicode == "utf-8" else unicode
    if encoding == "utf-8":
        return file
    target = context.new_file()
    try:
        with Path(file.path).open(encoding=encoding, newline="") as text, target.open("wb") as written:
            while chunk := text.read(_CHUNK):
                context.tick()
                written.write(chunk.encode())
    except UnicodeError:
        raise wrong_encoding(file, encoding) from None
    return replace(file, path=str(target))


def wrong_encoding(file: File, encoding: str = "UTF-8") -> SourceError:
    """The error for bytes that are no text. Code pages cannot be told apart, so none is guessed."""
    return SourceError(
        f"{file.name} is not in the encoding {encoding}; set the reader option encoding, "
        "for example to cp1252 if it was saved on Windows in a Western language"
    )


def _copied(context: ReadContext, stream: IO[bytes]) -> str:
    target = context.new_file()
    with target.open("wb") as written:
        while chunk := stream.read(_CHUNK):
            context.tick()
            # The worker's other tasks need the folder too.
            if len(chunk) == _CHUNK and shutil.disk_usage(context.folder).free < _SPARE_DISK:
                raise SourceError("the files do not fit in the temporary folder; set TMPDIR to a larger disk")
            written.write(chunk)
    return str(target)
