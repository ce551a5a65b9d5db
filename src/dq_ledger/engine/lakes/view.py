"""Make a table's live rows a view over its Parquet files, which DuckDB then streams within its memory limit."""

import glob
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import duckdb
import pyarrow as pa
from fsspec import AbstractFileSystem
from pyarrow.parquet import read_schema

from dq_ledger.engine.files import parquet, remote
from dq_ledger.engine.files.context import (
    SMALL_ROWS,
    ReadContext,
    describe,
    folded,
    order_name,
    quoted,
    require_usable,
    sql,
)
from dq_ledger.engine.files.filesystems import reaching
from dq_ledger.engine.files.listing import File
from dq_ledger.engine.files.partitions import simple_conditions
from dq_ledger.engine.lakes.lake import EqualityDeletes, Lake, LiveFile, SequencedFile
from dq_ledger.engine.lakes.pruning import files_in_scope
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.table import Table
from dq_ledger.errors import SourceError

_FILE = "CAST(file_index AS BIGINT)"
_PLACES_AT_ONCE = 10_000
_LAYOUTS = """SELECT LIST(file_name) FROM (
    SELECT file_name, LIST((name, num_children, field_id) ORDER BY column_id) AS layout
    FROM parquet_schema([{paths}]) GROUP BY file_name) GROUP BY layout"""


def attach(
    work: ReadContext, lake: Lake, name: str, where: str | None = None, only: Sequence[LiveFile] | None = None
) -> tuple[Table, list[str]]:
    """Make the table a view of that name, without the files that `where` rules out. Also gives the paths it reads."""
    require_usable(lake.schema.names, lake.shown)
    if limit := work.options.memory_limit:
        # DuckDB does not count all its buffers: when it spills, it takes about an eighth more than it is given.
        work.rows(f"SET memory_limit = '{limit * 4 // 5}B'")
    files = files_in_scope(work, lake, where) if only is None else only
    try:
        view = _View(work, lake, name, files)
        return view.create(where), [*view.files, *map(glob.escape, view.files)]
    except (duckdb.IOException, duckdb.InvalidInputException, OSError):
        raise _unreadable(lake) from None


def _unreadable(lake: Lake) -> SourceError:
    """A library's own words would have the file's path, and with it the values of its partition."""
    return SourceError(
        f"a data file of version {lake.version} of {lake.shown} is missing, damaged or may not be read; "
        "check the credentials, and that no clean-up has removed it"
    )


class _OwnFiles(AbstractFileSystem):  # type: ignore[misc]
    """The files of a table object, as a filesystem."""

    cachable = False

    def __init__(self, opener: Callable[[str], Any]) -> None:
        super().__init__()
        self._opener = opener

    def open(self, path: str, *_: Any, **__: Any) -> Any:
        return self._opener(path)

    def size(self, path: str) -> int:
        with self.open(path) as file:
            file.seek(0, os.SEEK_END)
            return int(file.tell())

    def cat_file(self, path: str, start: int, end: int, **_: Any) -> bytes:
        with self.open(path) as file:
            file.seek(start)
            return bytes(file.read(end - start))


class _View:
    """Files of one layout share a SELECT, which gives their columns the names and types that the table has now."""

    def __init__(self, work: ReadContext, lake: Lake, name: str, files: Sequence[LiveFile]) -> None:
        self._work, self._lake, self._name, self._constants = work, lake, name, 0
        self._fs = lake.fs or _OwnFiles(lake.open)
        reachable = [File(file.path, "a data file", "parquet", None) for file in files]
        if any("://" in file.path for file in files):
            try:
                reachable = remote.served(work, self._fs, reachable, name)
            except SourceError:
                raise _unreadable(lake) from None
        self.files = {each.path: file for each, file in zip(reachable, files, strict=True)}
        work.connection.register(f"{name}_schema", pa.Table.from_batches([], lake.schema))
        self._types = [row[1] for row in work.rows(f"DESCRIBE {name}_schema")]
        work.connection.unregister(f"{name}_schema")
        self._order = order_name(lake.schema.names)
        self._masks = self._deleted_rows([file for file in files if file.deletes])

    def create(self, where: str | None) -> Table:
        selects, first, groups = [], 0, self._groups()
        for paths in groups:
            selects.append(self._select(paths, first))
            first += len(paths)
        nothing = self._columns(["NULL"] * len(self._types), "NULL::BIGINT")
        self._define(selects or [f"{nothing} WHERE false"])
        columns = describe(self._work.connection, self._name)[:-1]
        if not groups:
            return Table(LOCAL, self._name, self._name, columns, small=True, order=self._order)
        sample = max(groups, key=len)[0]
        keys = self.files[sample].partition
        survey = parquet.survey(self._work, [File(sample, sample, "parquet", None)] * len(self.files))
        conditions = simple_conditions(where, about=[name for name in self._lake.schema.names if name not in keys])
        if conditions and len(selects) == 1 and survey.rows >= SMALL_ROWS:  # Skip row groups too.
            self._define([f"{selects[0]} AND {parquet.span(self._work, self._name, self._order, conditions)}"])
        layout = self._layout(sample)
        names = {found.name: each.name for each in self._lake.schema if (found := self._lake.stored(each, layout))}
        return Table(
            LOCAL,
            self._name,
            self._name,
            columns,
            repetitive=frozenset(names[each] for each in survey.repetitive if each in names),
            sparse=frozenset(names[each] for each in survey.sparse if each in names),
            small=sum(file.rows or SMALL_ROWS for file in self.files.values()) < SMALL_ROWS,
            order=self._order,
            origins=tuple(self.files[path].path for paths in groups for path in paths),
        )

    def _define(self, selects: Sequence[str]) -> None:
        rows = " UNION ALL ".join(f"FROM {parquet.unpruned(select)}" for select in selects)
        self._work.rows(f"CREATE OR REPLACE VIEW {self._name} AS {rows}")

    def _groups(self) -> list[list[str]]:
        groups = defaultdict(list)
        layouts = self._work.rows(sql(_LAYOUTS, paths=list(map(glob.escape, self.files)))) if self.files else []
        layout_of = {path: number for number, (paths,) in enumerate(layouts) for path in paths}
        for path, file in self.files.items():
            groups[layout_of[path], tuple(file.partition), bool(file.deletes)].append(path)
        return list(groups.values())

    def _layout(self, path: str) -> list[Any]:
        with self._fs.open(self.files[path].path, cache_type="none") if "://" in path else pa.OSFile(path) as opened:
            return list(read_schema(opened))

    def _select(self, paths: Sequence[str], first: int) -> str:
        files, layout = [self.files[path] for path in paths], self._layout(paths[0])
        if taken := {b"file_index", b"file_row_number"} & {folded(each.name) for each in layout}:
            raise SourceError(f"{self._lake.shown} has a column {taken.pop().decode()}, a name that DuckDB needs")
        values = [
            self._by_file([file.partition[wanted.name] for file in files], wanted.type)
            if wanted.name in files[0].partition
            else self._field("dq_file", wanted, layout)
            for wanted in self._lake.schema
        ]
        # Files of one layout may still differ in a column's width.
        source = f"{parquet.scan(list(map(glob.escape, paths)))} dq_file"
        select = f"{self._columns(values, f'(({_FILE} + {first}) << 40) + file_row_number')} FROM {source}"
        if not files[0].deletes:
            return f"{select} WHERE true"
        masks = self._constant([[bytes(self._masks[file.path]) for file in files]], pa.list_(pa.binary()), "::BIT[]")
        return f"{select} WHERE get_bit({masks}[{_FILE} + 1], CAST(file_row_number AS INTEGER)) = 0"

    def _columns(self, values: Sequence[str], order: str) -> str:
        columns = zip(values, self._types, self._lake.schema.names, strict=True)
        typed = [f"CAST({value} AS {kind}) AS {quoted(name)}" for value, kind, name in columns]
        return f"SELECT {', '.join(typed)}, {order} AS {self._order}"

    def _field(self, owner: str, wanted: Any, stored: Sequence[Any]) -> str:
        """The SQL of a column, or of a struct's field."""
        if found := self._lake.stored(wanted, stored):
            return self._reshaped(f"{owner}.{quoted(found.name)}", wanted.type, found.type)
        default = self._lake.default(wanted)
        return "NULL" if default is None else self._constant([default], wanted.type)

    def _reshaped(self, value: str, wanted: Any, stored: Any) -> str:
        """A stored value, in which each struct at any depth has the fields that it has now."""
        item = f"dq_item{len(value)}"
        if pa.types.is_struct(wanted) and pa.types.is_struct(stored):
            fields = [f"{quoted(each.name)} := {self._field(value, each, list(stored))}" for each in wanted]
            if fields != [f"{quoted(each.name)} := {value}.{quoted(each.name)}" for each in stored]:
                return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
        elif pa.types.is_map(wanted) and pa.types.is_map(stored):
            key = self._reshaped(f"{item}.key", wanted.key_type, stored.key_type)
            held = self._reshaped(f"{item}.value", wanted.item_type, stored.item_type)
            if (key, held) != (f"{item}.key", f"{item}.value"):
                return f"map_from_entries(list_transform(map_entries({value}), lambda {item}: row({key}, {held})))"
        elif hasattr(wanted, "value_field") and hasattr(stored, "value_field"):
            element = self._reshaped(item, wanted.value_type, stored.value_type)
            return value if element == item else f"list_transform({value}, lambda {item}: {element})"
        return value

    def _by_file(self, values: list[Any], kind: Any) -> str:
        if len(set(values)) == 1:
            return self._constant(values[:1], kind)
        return f"{self._constant([values], pa.list_(kind))}[{_FILE} + 1]"

    def _constant(self, value: list[Any], kind: Any, cast: str = "") -> str:
        """The SQL of the one value in a list. It goes through Arrow, so that it needs no spelling."""
        self._constants += 1
        name = f"{self._name}_{self._constants}"
        self._work.connection.register(name, pa.table({"value": pa.array(value, kind)}))
        self._work.rows(f"SET VARIABLE {name} = (SELECT value{cast} FROM {name})")
        self._work.connection.unregister(name)
        return f"getvariable('{name}')"

    def _deleted_rows(self, files: Sequence[LiveFile]) -> dict[str, bytearray]:
        """A bit for each row of each file. Unlike a join, it keeps the rows in order."""
        masks, rows = dict[str, bytearray](), {file.path: file.rows or 0 for file in files}

        def mark(deleted: Iterable[tuple[str, Iterable[int]]]) -> None:
            for path, positions in deleted:
                self._work.tick()
                mask = masks.get(path) or masks.setdefault(path, bytearray(rows[path] // 8 + 1))
                for position in positions:
                    mask[position >> 3] |= 128 >> (position & 7)

        with reaching(f"the deleted rows of {self._lake.shown}", "read"):
            mark(self._lake.deleted(files) if files else ())
        for number, deletes in enumerate(self._lake.equality_deletes(files)):
            mark(self._positions(deletes, f"{self._name}_deletes{number}"))
        if len(masks) < len(files):
            raise SourceError(f"some deleted rows of {self._lake.shown} cannot be found; check it through Spark")
        return masks

    def _positions(self, deletes: EqualityDeletes, name: str) -> Iterator[tuple[str, list[int]]]:
        """The rows that equality deletes name. DuckDB joins the keys once for all rules, within its memory limit."""
        data, paths = self._keys(deletes.data.values(), deletes.columns, f"{name}_data")
        keys, _ = self._keys(deletes.keys.values(), deletes.columns, f"{name}_keys")
        found = self._work.connection.execute(
            f"""SELECT place FROM ({data}) data
            JOIN (SELECT key, MAX(sequence) AS newest FROM ({keys}) GROUP BY key) USING (key) WHERE sequence < newest"""
        )
        while places := found.fetchmany(_PLACES_AT_ONCE):
            positions = defaultdict(list)
            for (place,) in places:
                positions[paths[place >> 40]].append(place & (2**40 - 1))
            yield from positions.items()
        self._work.rows(f"DROP VIEW {name}_data; DROP VIEW {name}_keys")

    def _keys(self, files: Iterable[SequencedFile], columns: Sequence[str], name: str) -> tuple[str, Sequence[str]]:
        """A query of each row's key, and the files in its order. A key is a struct, in which NULL equals NULL."""
        by_path = {each.file.path: each for each in files}
        view = _View(self._work, self._lake, name, [replace(each.file, deletes=()) for each in by_path.values()])
        paths = view.create(None).origins
        partition, sequence = (
            f"{self._constant([list(numbers)], pa.list_(pa.int64()))}[({self._order} >> 40) + 1]"
            for numbers in zip(*((by_path[path].partition, by_path[path].sequence) for path in paths), strict=True)
        )
        key = f"row({partition}, {', '.join(map(quoted, columns))})"
        return f"SELECT {key} AS key, {sequence} AS sequence, {self._order} AS place FROM {name}", paths
