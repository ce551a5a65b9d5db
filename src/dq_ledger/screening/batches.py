"""Dicts, frames and files as fields, a few at a time, so that only a part of a large file is in memory."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from dq_ledger.engine.cancel import Cancellation
from dq_ledger.engine.files.context import MOST_COLUMNS, quoted
from dq_ledger.engine.sources.frames import library_of, to_arrow
from dq_ledger.engine.sources.local import Local, is_stored
from dq_ledger.engine.sources.opening import open_source
from dq_ledger.engine.sources.python_values import MIXED, columns_of_rows, name_of
from dq_ledger.engine.sources.source import DEFAULT_TIMEOUT, Limits
from dq_ledger.errors import SourceError

_LONGEST_NAME = 120
_CELLS_AT_ONCE = 1_000_000


class BatchField(NamedTuple):
    """One column."""

    name: str
    values: Any
    """Python's values, or an Arrow array."""
    untyped: bool = False
    """It is text only because its cells are not all of one type."""
    doubtful: bool = False
    """It is text only because its spelling is ambiguous, as 01/02/2024 is."""


class ScreenedBatch(NamedTuple):
    """Its fields can be gone through once."""

    rows: int
    fields: Iterable[BatchField]
    table_version: str | None = None


@contextmanager
def opened(data: Any, options: Mapping[str, Any], known: Callable[[], Container[str]]) -> Iterator[ScreenedBatch]:
    """The batch. `options` are the engine's, and matter for files. Raises `SourceError`.

    Where a file's first row may be data, a field goes by its number, unless its name is among the `known`.
    """
    if not is_stored(data):
        yield _in_memory(data)
        return
    limits = Limits({}, options.get("timeout", DEFAULT_TIMEOUT), options.get("cancel") or Cancellation())
    files: dict[str, Any] = {key: options.get(key) for key in ("storage_options", "reader")}
    with open_source(data, limits=limits, **files) as found:
        source, rows = found.source, found.rows
        if not isinstance(source, Local):
            raise SourceError("a screen reads dicts, frames and files; check a database's table with rules")
        columns = rows.table.columns
        safe = known() if any(column.unconfirmed for column in columns) else ()
        names = _names(
            [
                f"column_{n}" if each.unconfirmed and each.name not in safe else each.name
                for n, each in enumerate(columns, 1)
            ]
        )

        def fetch(values: Sequence[str]) -> Any:
            with source.session.guarded(""):
                return source.connection.sql(rows.select(values)).to_arrow_table().columns

        count = fetch(["COUNT(*)"])[0][0].as_py()
        # A query takes longer the wider the table is, so one for each column would take the square.
        step = max(_CELLS_AT_ONCE // max(count, 1), 1)
        arrays = chain.from_iterable(
            fetch([quoted(column.name) for column in columns[start : start + step]])
            for start in range(0, len(columns), step)
        )
        fields = (
            BatchField(name, array, column.mixed, "reader option" in (column.doubt or ""))
            for name, column, array in zip(names, columns, arrays, strict=True)
        )
        yield ScreenedBatch(count, fields, source.version)


def _in_memory(data: Any) -> ScreenedBatch:
    if isinstance(data, list | tuple):
        columns = columns_of_rows(data)
        return ScreenedBatch(len(data), list(map(BatchField, _names(list(columns)), columns.values())))
    table = to_arrow(data)
    table = table.to_table() if hasattr(table, "to_table") else pa.table(table)
    originals = _originals(data, table.num_columns)
    fields = [
        BatchField(name, originals(index) if field.metadata == MIXED else None, field.metadata == MIXED)
        for index, (name, field) in enumerate(zip(_names(table.column_names), table.schema, strict=True))
    ]
    return ScreenedBatch(
        table.num_rows,
        [
            field._replace(values=column) if field.values is None else field._replace(untyped=False)
            for field, column in zip(fields, table.columns, strict=True)
        ],
    )


def _originals(data: Any, width: int) -> Callable[[int], Sequence[Any] | None]:
    """A mixed column's own values, where they can be had: as text, "12" would pass for a number."""
    if isinstance(data, Mapping):
        return list(data.values()).__getitem__
    if library_of(data) == "pandas" and data.ndim == 2:
        indexed = width - data.shape[1]
        return lambda index: data.iloc[:, index - indexed].tolist() if index >= indexed else None
    return lambda index: None


def _names(keys: Sequence[object]) -> list[str]:
    if len(keys) > MOST_COLUMNS:
        raise SourceError(f"the batch has {len(keys):,} fields, and the limit is {MOST_COLUMNS:,}")
    names = [
        name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9]}~{sha256(name.encode()).hexdigest()[:8]}"
        for name in map(name_of, keys)
    ]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise SourceError(f"two fields are both called {twice!r} when they are written as text; rename one")
    return names
