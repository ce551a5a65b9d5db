"""Check a project's assets outside Airflow."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cache
from typing import Any
from uuid import uuid4

from dq_ledger.base.times import now, to_utc
from dq_ledger.errors import DQError, LedgerError
from dq_ledger.host import host
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.producers.report import Report
from dq_ledger.producers.running import run_checks
from dq_ledger.project.file import Entry, ProjectError


def run_project(
    entries: Sequence[Entry],
    ledger: Ledger,
    *,
    source: str | None = None,
    as_of: str | date | None = None,
    run_id: str | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Iterator[Report]:
    """Check and record each asset that has rules. One that cannot be checked stops no other.

    `source` takes the place of each table's connection.
    """
    hook = cache(host().database_hook)
    checked = [entry for entry in entries if entry.has_rules]
    run: dict[str, Any] = {
        "as_of": as_of and to_utc(as_of),
        "run_id": run_id or f"{now():%Y%m%dT%H%M%S}-{uuid4().hex[:6]}",
    }
    for count, entry in enumerate(checked, 1):
        progress(f"Checking {entry.name} ({count:,} of {len(checked):,})")
        try:
            data = _data(entry, source)
            report = run_checks(
                entry.ruleset(),
                hook(data.removeprefix("conn:")) if entry.table and data.startswith("conn:") else data,
                table=entry.table,
                where=entry.keys.get("where"),
                asset=entry.name,
                ledger=ledger,
                connections=hook,
                **run,
                **entry.check_arguments(),
                **entry.lineage_arguments(),
                **(host().file_options(data, entry.keys.get("conn_id")) if entry.data_path else {}),
            )
        except LedgerError:
            raise
        except DQError as error:
            report = Report.of(entry.name, [], "error", rows=None, unreachable=str(error), asset=entry.name)
        yield report


def _data(entry: Entry, source: str | None) -> str:
    conn_id = entry.keys.get("conn_id")
    if found := entry.data_path or source or (f"conn:{conn_id}" if conn_id else entry.keys.get("source")):
        return str(found)
    raise ProjectError(f"{entry.file} names no database for {entry.name!r}; add conn_id, or give --source URL")
