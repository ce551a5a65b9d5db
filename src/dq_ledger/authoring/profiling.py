"""Profile a source, and record the profile."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from dq_ledger.base.names import listed
from dq_ledger.engine.profiling.measure import measure
from dq_ledger.engine.sources.opening import Opened, run_on_source
from dq_ledger.errors import DQError
from dq_ledger.ledger.ledger import LedgerLike, find_ledger
from dq_ledger.ledger.profiles import Profile, record_profile
from dq_ledger.producers.run_context import name_to_record


@dataclass(frozen=True)
class Profiler:
    """What to profile besides the columns."""

    related: list[str]
    links: dict[str, tuple[str, str]]
    by: str | None

    @classmethod
    def of(cls, related: object, references: Mapping[str, str] | None, by: str | None) -> Self:
        """From the arguments as users give them."""
        links = {}
        for column, target in (references or {}).items():
            table, _, key = str(target).rpartition(":")
            if not (table and key) or "/" in key:
                raise DQError(f"say what {column!r} refers to as TABLE:COLUMN, like customers:id")
            links[column] = (table, key)
        return cls([os.fspath(name) for name in listed(related)], links, by)

    @property
    def tables(self) -> list[str]:
        """The other tables that it reads."""
        return [*self.related, *(table for table, _ in self.links.values())]

    def __call__(self, data: Opened) -> Profile:
        return measure(data, self.related, self.links, self.by)


def profile(
    source: Any,
    *,
    table: str | None = None,
    where: str | None = None,
    by: str | None = None,
    related: object = None,
    references: Mapping[str, str] | None = None,
    asset: object = None,
    ledger: LedgerLike = None,
    **options: Any,
) -> Profile:
    """Measure what a file, table or frame holds.

    Args:
        source: A path, glob or URL; a frame or a list of dicts; or, with `table`, a hook, a SQLAlchemy URL or
            `conn:ID`.
        table: The table's name, if the source is a database.
        where: SQL that picks the rows to measure.
        by: The column that tells one load from another, such as its day.
        related: Other tables or files. Columns that refer to their keys are found, and their orphans are counted.
        references: References that cannot be guessed, as `{"COLUMN": "TABLE:COLUMN"}`.
        asset: Record the profile under this asset, without any single row's value. By default nothing is recorded.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        **options: How the source is read, such as `reader` and `storage_options`, as for `run_checks`.

    Examples:
        >>> profile("orders.parquet", related=["customers.parquet"]).references[0].orphans
        0
    """
    profiler = Profiler.of(related, references, by)
    place = None if asset is None else (opened := find_ledger(ledger), name_to_record(opened, asset))
    found = run_on_source(profiler, source, profiler.tables, table=table, where=where, **options)
    if place:
        record_profile(*place, found, table=table, where=where)
    return found
