"""Keep a stream's batches on disk, and give them back as the one table that they would have made in memory."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from tempfile import SpooledTemporaryFile
from typing import Any

import pyarrow as pa

from dq_ledger.engine.files.context import SMALL_ROWS, require_usable
from dq_ledger.engine.sources.frames import to_arrow
from dq_ledger.engine.sources.python_values import MIXED, WHOLE, texts_of
from dq_ledger.errors import DQError, SourceError

IN_MEMORY_BYTES = 16 * 2**20
# Opens the name of a hidden column that holds another's values as they were spelt. No column's own name has it.
_SPELT = "\0"
_UNFIT = (pa.ArrowException, TypeError, ValueError)


def tables_of(batch: Any) -> Iterator[Any]:
    """A list of dicts or a frame as Arrow tables, for `Spool.add`. Raises `SourceError`."""
    try:
        arrow = to_arrow(batch)
        if isinstance(arrow, pa.Table):
            yield _with_spellings(arrow, batch) if isinstance(batch, list | tuple) else arrow
        else:
            yield from (pa.table(part) for part in (arrow.to_batches() if hasattr(arrow, "scanner") else arrow))
    except DQError:
        raise
    except Exception as error:  # Its words may quote a cell.
        raise SourceError(f"this {type(batch).__name__} cannot be read as a table ({type(error).__name__})") from None


def _with_spellings(table: Any, rows: Sequence[Any]) -> Any:
    """Beside 2.5, the value 1 becomes 1.0. If a later batch makes the column text, it must be `1` again."""
    for field in table.schema:
        if field.type not in (pa.string(), pa.int64(), pa.bool_(), pa.null()):
            values = [row.get(field.name) for row in rows]
            types = set(map(type, values)) - {type(None)}
            if len(types) > 1 or types & {Decimal, dict, list}:
                table = table.append_column(_SPELT + field.name, texts_of(values))
    return table


class Spool:
    """Batches whose columns and types may differ. Past a few megabytes they go to a file that no one else can open."""

    def __init__(self) -> None:
        self.rows = 0
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, prefix="dq-")  # noqa: SIM115 - `close` does.
        self._tables = self._bytes = 0
        # Each column's types, with whether any batch of that type had a value.
        self._types: dict[str, dict[Any, bool]] = {}
        self._mixed: set[str] = set()
        self._whole: dict[str, bool] = {}

    @property
    def is_small(self) -> bool:
        """Whether all of it can be checked in memory."""
        return self.rows < SMALL_ROWS and self._bytes < IN_MEMORY_BYTES

    def add(self, table: Any) -> None:
        """Append one of `tables_of`. Raises `SourceError`."""
        own = [pair for pair in zip(table.schema, table.columns, strict=True) if not pair[0].name.startswith(_SPELT)]
        names = [field.name for field, _ in own]
        if len(set(names)) < len(names) or not self._types.keys() >= set(names):
            require_usable([*(name for name in self._types if name not in names), *names], "the stream")
        for field, column in own:
            types = self._types.setdefault(field.name, {})
            types[field.type] = types.get(field.type, False) or column.null_count < len(column)
            self._mixed |= {field.name} if field.metadata == MIXED else set()
            if column.null_count < len(column) and not pa.types.is_integer(field.type):
                self._whole[field.name] = self._whole.get(field.name, True) and field.metadata == WHOLE
        if not table.num_rows:
            return
        try:
            self._file.seek(0, 2)
            options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            with pa.ipc.new_stream(self._file, table.schema.remove_metadata(), options=options) as writer:
                writer.write_table(table, max_chunksize=SMALL_ROWS)
        except OSError as error:
            advice = "point TMPDIR at a larger disk, or give a window"
            raise SourceError(f"the batches cannot be kept on disk ({error.strerror}); {advice}") from None
        self.rows, self._tables, self._bytes = self.rows + table.num_rows, self._tables + 1, self._bytes + table.nbytes

    def like_the_rest(self, table: Any) -> Any:
        """A batch that was added, with NULL in the columns that only others have."""
        present = set(table.column_names)
        columns = {name: table[name] if name in present else pa.nulls(table.num_rows) for name in self._types}
        return pa.table(columns) if columns else table

    def whole(self) -> Any:
        """All rows so far: a table if they are few, or else a reader. Add no more while that is being read."""
        if not self._types:
            return pa.table({"none": pa.nulls(self.rows)}).select([])
        schema = pa.schema([self._field(name) for name in self._types])
        batches = (pa.record_batch([_column(each, field) for field in schema], schema) for each in self._batches())
        reader = pa.RecordBatchReader.from_batches(schema, batches)
        return reader.read_all().combine_chunks() if self.is_small else reader

    def close(self) -> None:
        self._file.close()

    def _batches(self) -> Iterator[Any]:
        self._file.seek(0)
        for _ in range(self._tables):
            yield from pa.ipc.open_stream(self._file, options=pa.ipc.IpcReadOptions(use_threads=False))

    def _field(self, name: str) -> Any:
        """The column in a type that holds each of its values, or else as text."""
        # pandas gives a chunk without values a type of its own choosing, so such a chunk has no say.
        types = [kind for kind, has_values in self._types[name].items() if has_values] or list(self._types[name])[:1]
        if self._whole.get(name) and len(types) == 1:
            return pa.field(name, types[0], metadata=WHOLE)
        if len(types) == 1:
            return pa.field(name, types[0], metadata=MIXED if name in self._mixed else None)
        try:
            field = pa.field(name, _common(types), metadata=WHOLE if self._whole.get(name) else None)
            if not _is_text(field.type):
                for batch in self._batches():
                    _column(batch, field)  # Raises if a value does not fit.
                return field
        except _UNFIT:
            pass
        has_numbers = any(pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in types)
        return pa.field(name, pa.string(), metadata=MIXED if has_numbers or name in self._mixed else None)


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def _common(types: Sequence[Any]) -> Any:
    types = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    if all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in types):
        return pa.timestamp("us", "UTC" if any(getattr(kind, "tz", None) for kind in types) else None)
    schemas = [pa.schema([("value", kind)]) for kind in types]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _column(batch: Any, field: Any) -> Any:
    index = batch.schema.get_field_index(field.name)
    if index < 0 or (column := batch.column(index)).null_count == batch.num_rows:
        return pa.nulls(batch.num_rows, field.type)
    if column.type == field.type:
        return column
    if field.type != pa.string() or pa.types.is_integer(column.type) or column.type == pa.large_string():
        return column.cast(field.type)
    spelt = batch.schema.get_field_index(_SPELT + field.name)
    return texts_of(column.to_pylist()) if spelt < 0 else batch.column(spelt)
