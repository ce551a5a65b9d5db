"""What the readers of each format work with."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb

from dq_ledger.engine.files.options import ReaderOptions
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.table import Table, column_of
from dq_ledger.engine.sql.terms import fill, identifier
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import Column

MOST_COLUMNS = 5_000
DEEPEST, MOST_FIELDS = 16, 200
"""A nested value past these is kept as JSON, in which paths still work."""
SMALL_ROWS = 100_000


@dataclass(frozen=True)
class ReadContext:
    """A database that is not locked yet, and a private folder."""

    connection: duckdb.DuckDBPyConnection
    folder: Path
    options: ReaderOptions
    tick: Callable[[], None]
    """Raises if the work was cancelled or took too long. Loops in Python call it."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many rows were left out as no data, by where they lie, such as "above the header"."""

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Run a statement."""
        self.tick()
        return self.connection.execute(query).fetchall()

    def new_file(self) -> Path:
        """A free name in the folder."""
        return self.folder / uuid4().hex


def sql(template: str, **parts: object) -> str:
    """DuckDB's SQL, with values or lists of them in its holes."""
    return fill(LOCAL, template, "other", parts).sql


def quoted(name: str) -> str:
    """A name in quotes."""
    return identifier(LOCAL, name)


def describe(connection: duckdb.DuckDBPyConnection, relation: str) -> tuple[Column, ...]:
    """The columns of a relation."""
    found = connection.execute(f"DESCRIBE FROM {relation}").fetchall()
    return tuple(column_of(LOCAL, name, kind) for name, kind, *_ in found)


def without_columns(name: str, rows: int) -> Table:
    """The table of an empty file or list."""
    if rows:
        raise SourceError("the rows have no columns: each of them is empty")
    return Table(LOCAL, f"(SELECT 1 WHERE false) {name}", name, (), small=True)


def folded(name: str) -> bytes:
    """What DuckDB tells names apart by: it ignores the case of ASCII letters."""
    return name.encode(errors="replace").lower()


def require_usable(names: Sequence[str], owner: str, advice: str = "rename one") -> None:
    """Refuse too many columns, and names that DuckDB would take for the same, since it would check the wrong one."""
    if len(names) > MOST_COLUMNS:
        raise SourceError(f"{owner} has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}")
    first: dict[bytes, int] = {}
    for number, name in enumerate(names, 1):
        if (other := first.setdefault(folded(name), number)) != number:
            raise SourceError(f"columns {other} and {number} of {owner} have the same name, apart from case; {advice}")


def order_name(names: Sequence[str]) -> str:
    """A name for the hidden column that numbers the rows."""
    taken, name = set(map(folded, names)), "dq_row"
    while folded(name) in taken:
        name += "_"
    return name
