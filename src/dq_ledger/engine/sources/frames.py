"""Frames and lists of dicts, as tables of a DuckDB connection. No library of frames is imported that is not in use."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import pyarrow as pa

from dq_ledger.engine.files.context import SMALL_ROWS, describe, order_name, quoted, require_usable, without_columns
from dq_ledger.engine.sources.python_values import MIXED, WHOLE, array_of, name_of, table_of, table_of_rows
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.table import Table
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import Column

_CACHED_SCHEMAS = 256
_described: dict[bytes, tuple[Column, ...]] = {}


@dataclass(frozen=True)
class Numbered:
    """A frame whose table is to have an `order`: each row's position, from 0."""

    frame: Any


def library_of(data: Any) -> str:
    """The package that the data's class, or one that it derives from, belongs to."""
    packages = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), packages[0])


def to_arrow(data: Any) -> Any:
    """The data as an Arrow table or, if it may not fit in memory, as a dataset or a reader. Raises `SourceError`."""
    return _readable(_as_given(data))


def _as_given(data: Any) -> Any:
    if isinstance(data, list | tuple):
        return table_of_rows(data)
    library = library_of(data)
    if library == "pandas" and hasattr(data, "index"):
        return _of_pandas(data.to_frame() if data.ndim == 1 else data)
    if library == "polars":
        return _of_polars(data.to_frame() if hasattr(data, "to_frame") else data)
    if isinstance(data, pa.Table) or (library == "pyarrow" and hasattr(data, "scanner")):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if library == "pyarrow" and hasattr(data, "to_reader"):
        return data.to_reader()
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.ChunkedArray):
        return pa.RecordBatchReader.from_stream(data)
    if isinstance(data, Mapping):
        if not all(isinstance(each, list | tuple) for each in data.values()) or len(set(map(len, data.values()))) > 1:
            raise SourceError("a dict must map names to lists of one length; to check it as one row, put it in a list")
        return table_of([(name_of(key), array_of(values)) for key, values in data.items()])
    if isinstance(data, Iterable) and not isinstance(data, bytes) and not hasattr(data, "read"):
        return table_of_rows(list(data))
    wanted = "a path, a URL, a frame or a list of dicts"
    if library == "pyiceberg":
        wanted = 'a table, as from catalog.load_table("shop.orders"), and choose rows with where'
    raise SourceError(f"a {type(data).__name__} cannot be checked; give {wanted}")


def is_small(arrow: Any) -> bool:
    """Whether checking it can do without room on disk."""
    return isinstance(arrow, pa.Table) and arrow.num_rows < SMALL_ROWS


def schema_key(arrow: Any) -> bytes:
    """The same for frames whose columns have the same names, types and metadata."""
    return bytes(arrow.schema.remove_metadata().serialize())


def seen_before(arrow: Any, name: str) -> Table | None:
    """What `attach` would give for a small table, if one of its schema has been attached."""
    columns = _described.get(schema_key(arrow))
    return Table(LOCAL, name, name, columns, small=True) if columns else None


def attach(connection: duckdb.DuckDBPyConnection, arrow: Any, name: str, *, numbered: bool = False) -> Table:
    """Make what `to_arrow` gave a table of that name. With no rows and no columns, the table has no columns either."""
    names, in_memory = arrow.schema.names, isinstance(arrow, pa.Table)
    if not names:
        return without_columns(name, arrow.num_rows if in_memory else 0)
    order = order_name(names) if numbered or isinstance(arrow, pa.RecordBatchReader) else None
    key = schema_key(arrow)
    if (columns := _described.get(key)) is None:
        require_usable(names, "the frame")
    if in_memory and order:
        arrow = arrow.append_column(order, pa.array(range(arrow.num_rows), pa.int64()))
    try:
        connection.register(name if in_memory or not order else f"{name}_once", arrow)
    except duckdb.NotImplementedException:
        raise SourceError("a column of the frame is of a type that DuckDB lacks; cast it, or leave it out") from None
    if order and not in_memory:  # A reader can be read only once, and a plan has several queries.
        aliases = ", ".join(f"c{index}" for index in range(len(names)))
        try:
            connection.execute(f"CREATE TABLE {name}_rows AS SELECT * FROM {name}_once AS t({aliases})")
        except duckdb.InvalidInputException:  # Its words may quote a cell.
            raise SourceError(
                "the frame cannot be read, since computing its rows fails; collect it to see why"
            ) from None
        selected = ", ".join(f"c{index} AS {quoted(each)}" for index, each in enumerate(names))
        connection.execute(f"CREATE VIEW {name} AS SELECT {selected}, rowid AS {order} FROM {name}_rows")
    if columns is None:
        found = zip(describe(connection, name)[: len(names)], arrow.schema, strict=False)
        columns = tuple(
            replace(column, mixed=field.metadata == MIXED, whole=field.metadata == WHOLE) for column, field in found
        )
        if len(_described) >= _CACHED_SCHEMAS:
            _described.clear()
        _described[key] = columns
    portable = f"(SELECT *, ROW_NUMBER() OVER () AS {order} FROM {name}) {name}" if order else None
    return Table(LOCAL, name, name, columns, small=is_small(arrow), order=order, portable=portable)


def _readable(arrow: Any) -> Any:
    """The table with the types that DuckDB lacks changed for ones that hold the same values."""
    if isinstance(arrow, pa.Table):
        for index, kind in enumerate(arrow.schema.types):
            if pa.types.is_float16(kind) or has_wide_decimals(kind):
                column = arrow.column(index)
                column = column.cast(pa.float32()) if pa.types.is_float16(kind) else narrowed(column)
                field = pa.field(
                    arrow.field(index).name, column.type, metadata=MIXED if column.type == "string" else None
                )
                arrow = arrow.set_column(index, field, column)
    return arrow


def has_wide_decimals(kind: Any) -> bool:
    """Whether an Arrow type is a decimal of over 38 digits, or holds one."""
    return pa.types.is_decimal256(kind) or any(has_wide_decimals(kind.field(n).type) for n in range(kind.num_fields))


def narrowed(column: Any, *, nested: bool = False) -> Any:
    """Decimals of over 38 digits in a type of 38 that loses none of them, or else as text. Also nested ones."""
    kind = column.type
    if not has_wide_decimals(kind):
        return column
    if pa.types.is_struct(kind):
        members = zip(kind, column.flatten(), strict=True)
        return column.cast(pa.struct(field.with_type(narrowed(each, nested=True).type) for field, each in members))
    if hasattr(kind, "value_type"):
        import pyarrow.compute as pc  # Slow to import.

        return column.cast(pa.large_list(narrowed(pc.list_flatten(column), nested=True).type))
    for scale in (18, 28, 9, 0) if pa.types.is_decimal256(kind) else ():
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.decimal128(38, max(min(scale, kind.scale), 0)))
    if nested or not pa.types.is_decimal256(kind):
        raise SourceError("a struct, list or map holds decimals that do not fit 38 digits; cast them to text")
    return column.cast(pa.string())


def _of_pandas(frame: Any) -> Any:
    """A named index counts as columns. NaN is missing, since that is how pandas marks a gap."""
    names = list(map(name_of, frame.columns))
    levels = [(n, name_of(level)) for n, level in enumerate(frame.index.names) if level is not None]
    indexed = [(name, frame.index.get_level_values(n)) for n, name in levels if name not in names]
    columns = zip(names, (series for _, series in frame.items()), strict=True)
    table = table_of([(name, _of_series(series)) for name, series in [*indexed, *columns]])
    for index, column in enumerate(table.columns):
        if column.type == pa.float64() and column.null_count:
            with suppress(pa.ArrowInvalid):  # A value is no integer.
                column.cast(pa.int64())
                table = table.set_column(index, table.field(index).with_metadata(WHOLE), column)
    return table


def _of_series(series: Any) -> tuple[Any, bool]:
    if series.dtype != object:
        try:
            array = pa.array(series, from_pandas=True)
            if not isinstance(array.type, pa.BaseExtensionType):  # Such as a period, which would be a bare number.
                return array, False
        except (pa.ArrowException, TypeError, ValueError):
            pass
    return array_of(
        [None if gap else value for value, gap in zip(series.tolist(), series.isna().tolist(), strict=True)]
    )


def _of_polars(frame: Any) -> Any:
    import polars as pl

    frame = frame.with_columns(pl.col(pl.Int128).cast(pl.Decimal(38, 0)))
    if isinstance(frame, pl.LazyFrame):
        schema = frame.collect_schema().to_frame().to_arrow().schema
        return pa.RecordBatchReader.from_batches(schema, _batches(frame))
    columns = [
        (name_of(series.name), array_of(series.to_list()) if series.dtype == pl.Object else (series.to_arrow(), False))
        for series in frame
    ]
    return table_of(columns)


def _batches(lazy: Any) -> Iterator[Any]:
    for frame in lazy.collect_batches():
        yield from frame.to_arrow().to_batches()
