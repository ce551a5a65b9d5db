"""Find the files that a path, glob, folder or URL stands for."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from dq_ledger.base.redact import source_address
from dq_ledger.engine.files.filesystems import QUARANTINED, filesystem, is_local, reaching
from dq_ledger.engine.lakes.lake import refuse_part_of_table
from dq_ledger.errors import NoSuchFileError, SourceError

_FORMATS = {
    **dict.fromkeys(("parquet", "pq", "parq"), "parquet"),
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
}
_COMPRESSIONS = {"gz": "gz", "gzip": "gz", "bz2": "bz2", "xz": "xz", "zst": "zst", "zstd": "zst", "zip": "zip"}
_OTHER_DATA = re.compile(r"(?i)\.(xls|xlsb|ods|avro|orc|feather|arrow|dat|(csv|tsv|jsonl?|parquet)[._-]?\d+)$")
_HIVE_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_TABLE_FORMATS = re.compile(r"(^|/)(_delta_log/|\.hoodie/|metadata/[^/]+\.metadata\.json$)")


@dataclass(frozen=True)
class File:
    """One file, and how its name says that it is read."""

    path: str
    name: str
    """What messages call it."""
    format: str | None
    compression: str | None
    keys: Mapping[str, str | None] = field(default_factory=dict)
    """The `key=value` folders that it lies in."""


@dataclass(frozen=True)
class Listing:
    """Some files of one filesystem."""

    fs: Any
    files: list[File]
    location: str
    """What the user asked for, without secrets."""
    entries: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What the filesystem said of each path, such as its size, where it was found by a listing."""


Unwanted = Callable[[Mapping[str, str | None]], bool]
"""Whether the `key=value` folders of a path show that nothing in it is wanted."""


def is_data(path: str) -> bool:
    """Whether the path may hold data, unlike `_SUCCESS` and the other markers that writers leave."""
    return not any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.split("/"))


def kind_of(name: str, given: str | None) -> tuple[str | None, str | None]:
    """The format and the compression, by the name's ending unless the option `format` gives them."""
    suffixes = name.lower().partition("?")[0].split(".")[1:]
    compression = _COMPRESSIONS.get(suffixes.pop()) if suffixes and suffixes[-1] in _COMPRESSIONS else None
    if not given:
        return _FORMATS.get(suffixes[-1]) if suffixes else None, compression
    given_format, given_compression = kind_of(f".{given}", None)
    if not (given_format or given_compression == "zip"):
        raise SourceError("reader option format must be parquet, csv, tsv, json, jsonl or xlsx, or such as csv.gz")
    return given_format, given_compression or compression


def find(
    location: str, storage_options: Mapping[str, Any], given_format: str | None, unwanted: Unwanted | None = None
) -> Listing:
    """The files, in the order of their names. Raises `SourceError` if there is none."""
    shown = source_address(location)
    if not location.strip():
        raise SourceError("the path is empty; give a file, a folder, a glob or a URL")
    with reaching(shown, "read"):
        fs, path = filesystem(location, storage_options)
        if fs.isfile(path) and not location.endswith("/"):
            return Listing(fs, [File(path, shown, *kind_of(path.rpartition("/")[2], given_format))], shown)
        magic = None if fs.isdir(path) else re.search(r"[^/]*[*?\[]", path)
        root = path[: magic.start()] if magic else path.rstrip("/") + "/"
        entries = _matching(fs, path) if magic else _below(fs, path, unwanted)
        paths = sorted(each for each in entries if not (unwanted and unwanted(_keys(each.removeprefix(root)))))
        refuse_part_of_table(fs, (each for each in paths if each.endswith(".parquet")), shown)
    below = {each: each.removeprefix(root) for each in paths if not each.endswith("/")}
    if not magic and _is_log(root, below.values()):
        raise SourceError(f"{shown} is a table's log, not its rows; give the folder above it")
    if any(map(_TABLE_FORMATS.search, below.values())):
        raise SourceError(
            f"{shown} holds a table whose files keep deleted rows too; give a Delta or Iceberg table's own folder, "
            "and a Hudi table as a frame"
        )
    names = {each: name for each, name in below.items() if is_data(name)}
    names = {each: name for each, name in names.items() if not name.endswith(QUARANTINED)} or names
    files = [
        File(each, name, *kind_of(name.rpartition("/")[2], given_format), _keys(name)) for each, name in names.items()
    ]
    if not magic:  # A glob says which files are data. A folder may hold a README too.
        refuse_other_data((file.name for file in files if not file.format), shown)
        files = [file for file in files if file.format or file.compression or "." not in file.name.rpartition("/")[2]]
    if not files:
        where = f" (looked for {path})" if is_local(fs) and path != location == shown else ""
        raise NoSuchFileError(f"{shown} holds no data file" if paths else f"no file matches {shown}{where}")
    return Listing(fs, files, shown, entries)


def _is_log(folder: str, names: Iterable[str]) -> bool:
    """Whether it is where Delta or Iceberg lists a table's versions."""
    logged = re.compile(r".*/(_delta_log/[0-9]{20}\.|metadata/v?[0-9]+[-.]([^/]*\.)?metadata\.json$)")
    return any(logged.match(folder + name) for name in names if "/" not in name)


def refuse_other_data(names: Iterable[str], place: str) -> None:
    """Raise `SourceError` if one of the files that would be left out of a folder or archive seems to hold rows."""
    if name := next(filter(_OTHER_DATA.search, names), None):
        raise SourceError(f"{name} in {place} is data that cannot be read; convert it, or name the files to check")


def _below(fs: Any, folder: str, unwanted: Unwanted | None) -> dict[str, Any]:
    """The files in a folder, at any depth. Subfolders that are `unwanted` are not listed at all."""
    top = fs.ls(folder, detail=False) if unwanted else []
    pairs = (path.rstrip("/").rpartition("/")[2].partition("=") for path in top)
    kept = [path for path, (key, _, value) in zip(top, pairs, strict=True) if unwanted and not unwanted({key: value})]
    folders = [folder] if len(kept) == len(top) else kept
    return {path: entry for each in folders for path, entry in fs.find(each, detail=True).items()}


def _matching(fs: Any, pattern: str) -> dict[str, Any]:
    """The files that match, and those in the folders that match."""
    found = fs.glob(pattern, detail=True)
    folders = [path for path, entry in found.items() if entry["type"] == "directory"]
    for folder in folders:
        del found[folder]
        found |= {} if "**" in pattern else fs.find(folder, detail=True)
    return dict(found)


def _keys(name: str) -> dict[str, str | None]:
    pairs = [part.split("=", 1) for part in name.split("/")[:-1] if "=" in part[1:]]
    return {unquote(key): None if value in _HIVE_NULLS else unquote(value) for key, value in pairs}
