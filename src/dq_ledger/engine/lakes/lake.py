"""One version of a Delta or Iceberg table, and how to find it from a path or a table object."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from dq_ledger.base.redact import protocol_of, source_address
from dq_ledger.engine.files.filesystems import filesystem, reaching
from dq_ledger.errors import SourceError, install_extra

if TYPE_CHECKING:
    from dq_ledger.engine.lakes.delta import Delta
    from dq_ledger.engine.lakes.iceberg import Iceberg

_CLASSES = {("deltalake", "DeltaTable"): "delta", ("pyiceberg", "Table"): "iceberg"}
_PROTOCOLS = ("file", "local", "s3", "s3a", "gs", "gcs", "abfs", "abfss", "az")
METADATA_FILE = re.compile(r"\.metadata\.json(\.gz)?$")
# What lies between a table's folder and its data files: Iceberg's data/, partitions, and Delta's random prefixes.
_BELOW_DELTA = re.compile(r"(/[^/]+=[^/]*|/_change_data)*(/\w\w)?$")
_BELOW_ICEBERG = re.compile(r"/data(?=/|$)")


class Bounds(NamedTuple):
    """No value of a column in a file lies outside these. None is unknown."""

    low: Any = None
    high: Any = None


@dataclass(frozen=True)
class LiveFile:
    """A data file of the table's version."""

    path: str
    size: int
    rows: int | None
    """Deleted rows count too."""
    partition: Mapping[str, Any]
    """The columns that have one value in all its rows, by the table's present names."""
    bounds: dict[str, Bounds]
    deletes: tuple[str, ...] = ()
    """Names for what marks some of its rows as deleted. Its live rows are the same while these are."""
    entry: Any = field(default=None, compare=False, repr=False)
    """The library's own record of the file."""


class SequencedFile(NamedTuple):
    """A file, with a number for its partition and the sequence number of its commit."""

    file: LiveFile
    partition: int
    sequence: int


@dataclass
class EqualityDeletes:
    """A row of `keys` deletes the older rows of `data` in its partition that have the same values in `columns`."""

    columns: tuple[str, ...]
    data: dict[str, SequencedFile] = field(default_factory=dict)
    keys: dict[str, SequencedFile] = field(default_factory=dict)


class Lake(ABC):
    """It stays at the version that it was opened at, whatever is committed meanwhile."""

    shown: str
    """What messages call it."""
    version: str | None
    """Delta's version, or the id of Iceberg's snapshot. A new Iceberg table has none."""
    schema: Any
    """Its columns, as an Arrow schema."""
    schema_version: str
    """It changes when a column is added, dropped, renamed or widened, which changes rows but writes no file."""
    fs: Any = None
    """The filesystem that it was found on. A table object has none, and opens its files itself."""

    def live_files(self, columns: Sequence[str] = ()) -> list[LiveFile]:
        """Its data files, with the bounds of these columns. No data file is read. Raises `SourceError`.

        Only integers, dates, times and text have bounds: the logs round decimals, and leave NaN out.

        Args:
            columns: exact names from `schema`.

        >>> [file.bounds["id"].high for file in open_lake("lake/orders").live_files(["id"])]
        [199]
        """
        import pyarrow as pa

        kinds = (pa.types.is_integer, pa.types.is_date, pa.types.is_timestamp, is_text)
        bounded = [name for name in columns if any(kind(self.schema.field(name).type) for kind in kinds)]
        with reaching(self.shown, "read"):
            files = sorted(self._files(bounded), key=lambda file: file.path)
        for file in files:
            for name in columns:
                if name in file.partition:
                    file.bounds[name] = Bounds(file.partition[name], file.partition[name])
                file.bounds.setdefault(name, Bounds())
        return files

    @abstractmethod
    def _files(self, bounded: Sequence[str]) -> Iterator[LiveFile]: ...

    @abstractmethod
    def deleted(self, files: Sequence[LiveFile]) -> Iterator[tuple[str, Iterable[int]]]:
        """The path of each of these files that has deletes, once or more, with the positions of deleted rows."""

    def equality_deletes(self, files: Sequence[LiveFile]) -> list[EqualityDeletes]:
        """The deletes in these files that name rows by their values, and not by their positions."""
        return []

    @abstractmethod
    def stored(self, wanted: Any, candidates: Sequence[Any]) -> Any:
        """Which of a file's Arrow fields holds a column, or a field of a struct. None if the file is older."""

    def default(self, wanted: Any) -> Any:
        """A field's value in the files that are older than it."""
        return None

    @abstractmethod
    def open(self, path: str) -> Any:
        """A remote file of a table object, opened by its library with the object's credentials."""


@dataclass(frozen=True)
class LiveFiles:
    """Some of a table's data files."""

    lake: Lake
    files: list[LiveFile]


def is_text(kind: Any) -> bool:
    """Whether an Arrow type is one of those for text."""
    return str(kind) in ("string", "large_string", "string_view")


def field_id(arrow_field: Any) -> int | None:
    """The id that Parquet keeps for a field, which outlasts a change of its name."""
    found = (arrow_field.metadata or {}).get(b"PARQUET:field_id")
    return None if found is None else int(found)


def local_path(location: str) -> str:
    """A `file:` location as a path. Any other stays as it is."""
    return re.sub(r"^file:(//)?(?=/)", "", location)


def format_of_object(data: Any) -> str | None:
    """`delta` or `iceberg` for a table object of deltalake or PyIceberg, neither of which is imported to tell."""
    classes = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__)
    return next(filter(None, map(_CLASSES.get, classes)), None)


def open_lake(data: Any, storage_options: Mapping[str, Any] | None = None) -> Lake | None:
    """The Delta or Iceberg table that a source is, or None if it is none. Raises `SourceError`.

    Args:
        data: a table's folder, an Iceberg table's metadata file, or a table object of deltalake or PyIceberg.
        storage_options: fsspec's options for a URL. A table object has its own.

    >>> open_lake("lake/orders").version
    '0'
    """
    if kind := format_of_object(data):
        with reaching(f"this {type(data).__name__}", "read"):
            return _reader(kind)(data)
    if not isinstance(data, str | os.PathLike) or not _may_be_table(location := os.fspath(data)):
        return None
    with reaching(shown := source_address(location), "read"):
        fs, path = filesystem(location, storage_options or {})
        path = path.rstrip("/")
        if not (kind := "iceberg" if METADATA_FILE.search(path) else _format_of_folder(fs, path)):
            return None
        try:
            reader = _reader(kind)
        except ImportError:
            raise SourceError(f"{shown} is in the {kind.title()} format, which needs: {install_extra(kind)}") from None
        lake = reader.at(fs, path, shown)
    lake.fs = fs
    return lake


def _reader(kind: str) -> "type[Delta] | type[Iceberg]":
    if kind == "delta":
        from dq_ledger.engine.lakes.delta import Delta

        return Delta
    from dq_ledger.engine.lakes.iceberg import Iceberg

    return Iceberg


def _may_be_table(location: str) -> bool:
    """Remote files and globs are told by their names, since each look costs requests."""
    protocol = protocol_of(location)
    is_file = re.search(r"[*?]|\.(parquet|pq|csv|tsv|jsonl?|xlsx|gz|zst|zip)$", location)
    return protocol in _PROTOCOLS and bool(
        location.strip() and (protocol == "file" or not is_file or METADATA_FILE.search(location))
    )


def _format_of_folder(fs: Any, path: str) -> str | None:
    return "delta" if _is_delta(fs, path) else "iceberg" if metadata_files(fs, path) else None


def _is_delta(fs: Any, path: str) -> bool:
    return bool(fs.isdir(f"{path}/_delta_log"))


def metadata_files(fs: Any, path: str) -> dict[str, int]:
    """The metadata files of the Iceberg table in a folder, old ones too, with their numbers."""
    files = fs.ls(f"{path}/metadata", detail=False) if fs.isdir(f"{path}/metadata") else []
    numbered = (re.fullmatch(r".*/v?([0-9]+)[-.][^/]*", file) for file in files if METADATA_FILE.search(file))
    return {found[0]: int(found[1]) for found in numbered if found}


def refuse_part_of_table(fs: Any, paths: Iterable[str], shown: str) -> None:
    """Raise `SourceError` if one of these Parquet files belongs to a table, whose folder keeps deleted rows too."""
    folders = {path.rpartition("/")[0] for path in paths}
    delta = {_BELOW_DELTA.sub("", folder, count=1) for folder in folders}
    delta |= {folder for folder in folders if re.search(r"/\w\w$", folder)}  # A table's own name may be as short.
    iceberg = {folder[: found.start()] for folder in folders for found in _BELOW_ICEBERG.finditer(folder)}
    for kind, roots, is_table in (("a Delta", delta, _is_delta), ("an Iceberg", iceberg, metadata_files)):
        if root := next((root for root in sorted(roots) if is_table(fs, root)), None):
            raise SourceError(
                f"{shown} has the files of {kind} table, which hold deleted rows too; "
                f"give the table's folder, {local_path(fs.unstrip_protocol(root))}, and choose rows with where"
            )
