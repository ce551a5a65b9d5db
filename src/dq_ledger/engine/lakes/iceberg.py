"""An Iceberg table, through PyIceberg."""

import struct
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.conversions import from_bytes
from pyiceberg.io import FileIO
from pyiceberg.io.fsspec import FsspecInputFile
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestEntry
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable, Table
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform, VoidTransform

from dq_ledger.base.redact import source_address
from dq_ledger.engine.files.filesystems import is_local
from dq_ledger.engine.lakes.lake import (
    METADATA_FILE,
    Bounds,
    EqualityDeletes,
    Lake,
    LiveFile,
    SequencedFile,
    field_id,
    local_path,
    metadata_files,
)
from dq_ledger.errors import SourceError

_ELSEWHERE = "check it through Spark or Trino"


class _Files(FileIO):
    """Reads through our own filesystem. A table's paths are absolute, so a copy's would lead to the original."""

    def __init__(self, fs: Any, written_at: str, found_at: str) -> None:
        super().__init__()
        self._fs, self._written_at, self._found_at = fs, written_at.rstrip("/") + "/", found_at.rstrip("/") + "/"

    def new_input(self, location: str) -> FsspecInputFile:
        if location.startswith(self._written_at):
            location = self._found_at + location.removeprefix(self._written_at)
        return FsspecInputFile(location, self._fs)

    def new_output(self, location: str) -> Any:
        raise PermissionError("checks only read")

    def delete(self, location: Any) -> None:
        raise PermissionError("checks only read")


class _Entry(NamedTuple):
    """A data file, and the delete files that apply to it."""

    file: DataFile
    delete_files: Collection[DataFile]
    """Those that hold positions."""
    sequence: int = 0
    equality_files: Sequence[ManifestEntry] = ()


class Iceberg(Lake):
    def __init__(self, table: Table, shown: str | None = None) -> None:
        current = table.metadata.current_snapshot_id
        # Without the id, a catalog that plans scans on its server would take the newest snapshot that it has.
        self._scan, self._io, self._columns = table.scan(snapshot_id=current), table.io, table.schema()
        self.shown, self.schema = shown or source_address(local_path(table.location())), self._columns.as_arrow()
        self.version = None if current is None else str(current)
        self.schema_version = str(self._columns.schema_id)
        self._specs, self._names = table.specs(), dict(_mapped_names(table.name_mapping() or ()))

    @classmethod
    def at(cls, fs: Any, path: str, shown: str) -> Self:
        """The table as a metadata file has it, or the newest metadata file of a folder."""
        file = path if METADATA_FILE.search(path) else _newest(metadata_files(fs, path), shown)
        metadata = FromInputFile.table_metadata(FsspecInputFile(file, fs))
        folder, is_beside_data, _ = file.rpartition("/metadata/")
        found_at = folder if is_local(fs) else fs.unstrip_protocol(folder)
        if not is_beside_data or "write.metadata.path" in metadata.properties:
            found_at = metadata.location
        io = _Files(fs, metadata.location, found_at)
        return cls(StaticTable(("dq", "table"), metadata, file, io, NoopCatalog("dq")), shown)

    def _files(self, bounded: Sequence[str]) -> Iterator[LiveFile]:
        columns = {each.field_id: each for each in self._columns.fields}
        wanted = [each for each in columns.values() if each.name in bounded]
        for task in self._entries():
            file, delete_files = task.file, [*task.delete_files, *(each.data_file for each in task.equality_files)]
            if other := {each.file_format for each in (file, *delete_files)} & {FileFormat.ORC, FileFormat.AVRO}:
                raise SourceError(f"{self.shown} has {other.pop().name} files, and only Parquet is read; {_ELSEWHERE}")
            partition = {
                columns[key.source_id].name: self._value(columns[key.source_id].name, file.partition[number])
                for number, key in enumerate(self._specs[file.spec_id].fields)
                if isinstance(key.transform, IdentityTransform) and key.source_id in columns
            }
            bounds = {
                each.name: Bounds(self._bound(each, file.lower_bounds), self._bound(each, file.upper_bounds))
                for each in wanted
            }
            deletes = tuple(sorted(each.file_path for each in delete_files))
            yield LiveFile(
                self._path(file), file.file_size_in_bytes, file.record_count, partition, bounds, deletes, task
            )

    def _path(self, file: DataFile) -> str:
        return local_path(self._io.new_input(file.file_path).location)

    def _entries(self) -> list[_Entry]:
        """PyIceberg's plan, which a catalog's server may make. It refuses equality deletes, so then we make our own."""
        if not (snapshot := self._scan.snapshot()):
            return []
        with suppress(ValueError, NotImplementedError):
            return [_Entry(task.file, task.delete_files) for task in self._scan.plan_files()]
        data, positions, equalities = list[ManifestEntry](), DeleteFileIndex(), defaultdict(list)
        for entry in (each for found in snapshot.manifests(self._io) for each in found.fetch_manifest_entry(self._io)):
            if entry.data_file.content == DataFileContent.POSITION_DELETES:
                positions.add_delete_file(entry, entry.data_file.partition)
            elif entry.data_file.content == DataFileContent.EQUALITY_DELETES:
                equalities[self._partition(entry.data_file)].append(entry)
            else:
                data.append(entry)
        entries = []
        for file, sequence in ((entry.data_file, entry.sequence_number or 0) for entry in data):
            near = (each for partition in {None, self._partition(file)} for each in equalities[partition])
            later = [each for each in near if (each.sequence_number or 0) > sequence]
            entries.append(_Entry(file, positions.for_data_file(sequence, file, file.partition), sequence, later))
        return entries

    def _partition(self, file: DataFile) -> Hashable:
        """None for a file of an unpartitioned spec, whose equality deletes apply to every partition."""
        is_whole = all(isinstance(key.transform, VoidTransform) for key in self._specs[file.spec_id].fields)
        return None if is_whole else (file.spec_id, file.partition)

    def equality_deletes(self, files: Sequence[LiveFile]) -> list[EqualityDeletes]:
        found: dict[tuple[tuple[int, ...], bool], EqualityDeletes] = {}
        numbers: dict[Hashable, int] = {None: 0}
        for file in files:
            for entry in file.entry.equality_files:
                keys, ids = entry.data_file, tuple(entry.data_file.equality_ids or ())
                number = numbers.setdefault(self._partition(keys), len(numbers))
                deletes = found.get((ids, not number)) or EqualityDeletes(self._key_columns(ids))
                found[ids, not number] = deletes
                deletes.data[file.path] = SequencedFile(file, number, file.entry.sequence)
                if keys.file_path not in deletes.keys:
                    listed = LiveFile(self._path(keys), keys.file_size_in_bytes, keys.record_count, {}, {})
                    deletes.keys[keys.file_path] = SequencedFile(listed, number, entry.sequence_number)
        return list(found.values())

    def _key_columns(self, ids: Sequence[int]) -> tuple[str, ...]:
        names = {each.field_id: each.name for each in self._columns.fields}
        if not ids or set(ids) - set(names):
            raise SourceError(
                f"{self.shown} has equality deletes by a column that is nested or was dropped; "
                f"compact it, or {_ELSEWHERE}"
            )
        return tuple(names[each] for each in ids)

    def _value(self, column: str, value: Any) -> Any:
        """Manifests have dates and times as numbers."""
        return pa.scalar(value, self.schema.field(column).type).as_py() if isinstance(value, int) else value

    def _bound(self, column: Any, bounds: Any) -> Any:
        # A column that was widened has bounds of the old width, and a date may lie past Python's last.
        with suppress(KeyError, struct.error, OverflowError):
            return self._value(column.name, from_bytes(column.field_type, (bounds or {})[column.field_id]))
        return None

    def deleted(self, files: Sequence[LiveFile]) -> Iterator[tuple[str, Iterable[int]]]:
        # A delete file may also name files that it does not apply to.
        targets: dict[tuple[str, FileFormat], dict[str, str]] = defaultdict(dict)
        for file in files:
            yield file.path, ()
            for each in file.entry.delete_files:
                targets[each.file_path, each.file_format][file.entry.file.file_path] = file.path
        for (location, kind), paths in targets.items():
            with self._io.new_input(location).open() as opened:
                marks = _of_puffin(opened) if kind == FileFormat.PUFFIN else _of_parquet(opened)
                yield from ((paths[target], positions) for target, positions in marks if target in paths)

    def stored(self, wanted: Any, candidates: Sequence[Any]) -> Any:
        if any(field_id(each) is not None for each in candidates):
            return next((each for each in candidates if field_id(each) == field_id(wanted)), None)
        if not self._names:
            raise SourceError(f"{self.shown} has files without field ids, and no name mapping; {_ELSEWHERE}")
        return next((each for each in candidates if each.name in self._names.get(field_id(wanted), ())), None)

    def default(self, wanted: Any) -> Any:
        return self._columns.find_field(field_id(wanted) or 0).initial_default

    def open(self, path: str) -> Any:
        return self._io.new_input(path).open()


def _newest(files: Mapping[str, int], shown: str) -> str:
    """Only a catalog knows for sure. A number that is there twice is a commit that lost a race, or another table."""
    numbers = list(files.values())
    if numbers.count(max(numbers)) > 1 or numbers.count(0) > 1:
        raise SourceError(
            f"the folder {shown} does not tell which version of the Iceberg table is current; "
            "give its catalog's table object, or the path of the current metadata file"
        )
    return max(files, key=files.__getitem__)


def _mapped_names(fields: Iterable[Any]) -> Iterator[tuple[int | None, list[str]]]:
    """The names by which files that were added from elsewhere know each field."""
    for each in fields:
        yield each.field_id, each.names
        yield from _mapped_names(each.fields)


def _of_puffin(opened: Any) -> Iterator[tuple[str, list[int]]]:
    for vector in deletion_vectors_from_puffin_file(PuffinFile(opened.read())):
        yield vector.referenced_data_file, vector.to_vector().to_pylist()


def _of_parquet(opened: Any) -> Iterator[tuple[str, list[int]]]:
    from pyarrow.parquet import ParquetFile

    for batch in ParquetFile(opened).iter_batches(columns=["file_path", "pos"]):
        for group in pa.table(batch).group_by("file_path").aggregate([("pos", "list")]).to_pylist():
            yield group["file_path"], group["pos_list"]
