"""Take some rows of a frame, in the frame's own type."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from dq_ledger.engine.rejects.failing import RULES
from dq_ledger.engine.sources import frames
from dq_ledger.errors import DQError


def in_memory(source: Any) -> Any:
    """The source as something whose rows keep their positions: a lazy one may give them in another order each time."""
    library = frames.library_of(source)
    if isinstance(source, Iterator | pa.RecordBatchReader):
        raise DQError(
            "these rows could be read only once, and the check has read them; check a table or a list instead"
        )
    if library in ("pandas", "polars"):
        frame = source.to_frame() if type(source).__name__ == "Series" else source
        return frame.collect() if type(frame).__name__ == "LazyFrame" else frame
    if isinstance(source, list | tuple | Mapping | pa.Table | pa.RecordBatch):
        return source
    arrow = frames.to_arrow(source)
    return arrow if isinstance(arrow, pa.Table) else arrow.to_table() if hasattr(arrow, "scanner") else arrow.read_all()


def taken(source: Any, frame: Any, positions: Any, rules: Any = None) -> Any:
    """The rows of `frame` at these positions, with the lists of `rules` beside them if those are given."""
    library, places = frames.library_of(frame), positions.to_pylist()
    if library == "pyarrow":
        rows = frame.take(pa.array(places, pa.int64()))
        if rules is None:
            return rows
        return rows.select([n for n, name in enumerate(rows.schema.names) if name != RULES]).append_column(
            RULES, rules.combine_chunks()
        )
    if library == "polars":
        import polars as pl

        rows = frame[pl.Series(places, dtype=pl.UInt32)]
        rows = rows if rules is None else rows.with_columns(pl.Series(RULES, rules))
        return rows.lazy() if isinstance(source, pl.LazyFrame) else rows
    extra = {} if rules is None else {RULES: rules.to_pylist()}
    if library == "pandas":
        import pandas as pd

        rows = frame.take(places)
        return rows.assign(**{name: pd.Series(lists, dtype=object).to_numpy() for name, lists in extra.items()})
    if isinstance(frame, Mapping):
        return {key: [values[place] for place in places] for key, values in frame.items()} | extra
    rows = [frame[place] for place in places]
    return [{**row, RULES: names} for row, names in zip(rows, extra[RULES], strict=True)] if extra else rows
