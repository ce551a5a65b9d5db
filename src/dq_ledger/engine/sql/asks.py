"""The values that a check can ask for. The planner decides which of them share a query."""

from dataclasses import dataclass

from dq_ledger.engine.sql.comparison import Comparison
from dq_ledger.engine.sql.table import Rows
from dq_ledger.engine.sql.terms import Term


@dataclass(frozen=True)
class Aggregate:
    """An aggregate over some rows."""

    value: Term
    rows: Rows
    groups: tuple[str, ...] = ()
    """The SQL of a rule's `group_by`."""
    counts: bool = False
    """It is 0, not NULL, over no rows."""
    predicate: Term | None = None
    """What is true of the rows that it counts, if it only counts those."""
    sorts: bool = False
    """It needs all values at once, as COUNT(DISTINCT) does, and would hold up a scan."""


@dataclass(frozen=True)
class Single:
    """A query of its own, which gives one value."""

    sql: str
    conn_id: str | None = None
    counts: bool = False
    listing: bool = False
    """The value is all of its few rows. With a plan's `by`, each opens with that."""


@dataclass(frozen=True)
class Differences:
    """The number of keys whose rows differ, where one query cannot tell."""

    ours: Single
    theirs: Single
    """The first query on each side, to show."""
    comparison: Comparison


@dataclass(frozen=True)
class Known:
    """A value that needs no query."""

    value: object


Ask = Aggregate | Single | Differences | Known
