"""Draft the few rules that guard a table in a project, and find what its loads go by and how often they come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

from dq_ledger.authoring.drafting import drafts
from dq_ledger.authoring.suggesting import passing
from dq_ledger.base.times import now
from dq_ledger.engine.profiling.loads import day_in, load_key
from dq_ledger.engine.profiling.measure import measure
from dq_ledger.engine.profiling.references import things_in
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.sources.opening import Opened, run_on_source
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.ledger.profiles import Reference
from dq_ledger.rules.roles import words
from dq_ledger.rules.sql import MOMENTS
from dq_ledger.rules.values import json_safe

_MOST_RULES, _RECENT_LOADS, _FEWEST_LOADS, _COLUMNS_TRIED = 15, 56, 5, 3
_ARRIVAL = {"load", "loaded", "ingested", "ingestion", "etl", "batch", "partition", "snapshot", "synced", "dt", "ds"}
_EVENT = {"day", "date", "created", "inserted", "event", "time", "timestamp", "ts", "at"}
_NO_LOAD = {
    "birth",
    "born",
    "dob",
    "due",
    "expires",
    "expiry",
    "valid",
    "updated",
    "modified",
    "deleted",
    "end",
    "last",
}


@dataclass(frozen=True)
class TableDraft:
    """What a project needs to know of one table."""

    rules: list[dict[str, Any]]
    """At most 15 rules as their file has them, each for one line. They await review."""
    by: str | None
    """The column whose days are the loads; None for a table that is checked whole."""
    every: str | None
    """The longest usual time from one load to the next, like `1d`, or `3d` if there are none at weekends."""
    keys: tuple[tuple[str, ...], ...]
    references: tuple[Reference, ...]
    rows: int
    """How many rows the draft rests on."""


def draft_table(
    source: Any, table: str | None = None, *, by: str | None = None, related: Sequence[str] = (), **options: Any
) -> TableDraft:
    """Draft a monitor, and the rules of the table's keys and references. Only its latest 56 loads are profiled.

    Args:
        source: A hook, URL, path or frame, as for `run_checks`.
        table: The table, in a database.
        by: What tells loads apart. By default it is sought among the dates and timestamps.
        related: Other tables. Only those that a column is named after are read, so it may list a whole schema.
        options: Those of `run_checks`, such as `reader`. A table that cannot be read raises `SourceError`.

    >>> draft_table("orders.parquet", related=["customers.parquet"]).rules[0]["check"]
    'monitor'
    """

    def work(data: Opened) -> TableDraft:
        columns = [column.name for column in data.rows.table.columns]
        paces = (_recent(data, each) for each in ([by] if by else _load_columns(data)))
        found, data, every = next(filter(None, paces), (by, data, None))
        ours = set().union(*map(things_in, columns))
        others = [
            name for name in related if name != table and ours & things_in(name.rpartition(".")[2] if table else name)
        ]
        profile = measure(data, others, {}, found, guess_loads=False)
        every_draft = drafts(profile, Expressions(data.rows), now()) if profile.rows else []
        keyed = {name for draft in every_draft if draft.kind == "key" for name in _columns(draft.keys)}
        wanted = [
            draft
            for draft in every_draft
            if draft.keys.get("severity", "error") == "error" or draft.kind in ("key", "reference")
            if draft.kind in ("monitor", "key", "reference")
            or (draft.kind == "not null" and draft.keys["column"] in keyed)
        ]
        kept = sorted(passing(data, wanted), key=lambda draft: draft.kind != "monitor")[:_MOST_RULES]
        rules = [{k: v for k, v in draft.keys.items() if (k, v) != ("severity", "error")} for draft in kept]
        rules = [json_safe(rule | {"confidence": "observed"}) for rule in rules or [{"check": "monitor"}]]
        return TableDraft(rules, found, every, profile.keys, profile.references, profile.rows)

    return run_on_source(work, source, () if table else related, table=table, **options)


def _columns(keys: dict[str, Any]) -> list[str]:
    return list(keys.get("columns") or [keys["column"]])


def _load_columns(data: Opened) -> list[str]:
    """The columns that may tell when a row arrived, the likeliest first. A date in text or a number needs the name."""
    ranks = {}
    for column in data.rows.table.columns:
        named = set(words(column.name))
        is_dated = column.kind in ("text", "any", "integer") and named & (_ARRIVAL | _EVENT)
        if (column.kind in MOMENTS or is_dated) and not named & _NO_LOAD:
            ranks[column.name] = (
                not named & _ARRIVAL,
                column.kind not in MOMENTS,
                column.kind != "date",
                not named & _EVENT,
            )
    return sorted(ranks, key=ranks.__getitem__)[:_COLUMNS_TRIED]


def _recent(data: Opened, by: str) -> tuple[str, Opened, str] | None:
    """The rows of the latest loads and their pace, if the loads by this come at a steady one."""
    survey = Survey(data, data.rows)
    key, sql = load_key(survey, by, counted=False), survey.sql
    # The column's own greatest value may be in an index.
    newest = survey.ask({by: {"max": sql.aggregate("max", key.time or key.term)}}).get(by, {}).get("max")
    if (last := day_in(survey.cell(newest))) is None:
        return None
    last = min(last, now())
    for step in (1, 7, 31):
        first = last - timedelta(step * _RECENT_LOADS)
        rows = key.around(data.rows, first, last)
        groups = Survey(data, rows).ask_by(key.term, {by: {"rows": Survey(data, rows).sql.count()}})
        sizes = {day: got[by]["rows"] for value, got in groups.items() if (day := day_in(value)) and day >= first}
        if every := _pace(sizes, step):
            return by, replace(data, rows=rows), every
    return None


def _pace(sizes: dict[datetime, int], step: int) -> str | None:
    gaps = sorted((after - before).days for before, after in pairwise(sorted(sizes)))
    if len(gaps) < _FEWEST_LOADS - 1 or not 0.85 * step <= median(gaps) <= step:
        return None
    longest = gaps[9 * (len(gaps) - 1) // 10]
    # A few rows on most days are sign-ups or the like, in a table that is no series of loads.
    is_trickle = median(sizes.values()) < 5 and len(set(sizes.values())) > 1
    return None if is_trickle or longest > max(4, step) else f"{max(longest, step)}d"
