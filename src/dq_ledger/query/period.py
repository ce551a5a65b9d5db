"""How a period went: each asset's time free of faults, how long faults took to mend, and the noisiest rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

import duckdb

from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.overdue import overdue
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import Fault
from dq_ledger.ledger.store import concurrently
from dq_ledger.query.database import records

_NOISIEST = """
    SELECT asset, ruleset, arg_max(rule, position) AS rule, arg_max(owner, position) AS owner, count(*) AS results,
        count(*) FILTER (status IN ('fail', 'error')) AS failed, count(*) FILTER (status = 'warn') AS warned
    FROM rule_history WHERE checked_at >= $since AND enforce AND status <> 'skipped'
    GROUP BY asset, ruleset, rule_uid HAVING failed + warned > 0
    ORDER BY failed + warned DESC, failed DESC, asset, ruleset, rule_uid
"""


@dataclass
class Outage:
    """One fault that closed gates, from when it opened until it was mended or waived, or else until now."""

    start: datetime
    end: datetime
    ending: str = "open"


@dataclass(frozen=True)
class AssetRecord:
    """One asset over the period, or over as much of it as the asset has been recorded. None stands for unknown."""

    asset: str
    outages: list[Outage]
    free_share: float | None

    def count(self, ending: str) -> int:
        return sum(outage.ending == ending for outage in self.outages)

    @property
    def times_to_mend(self) -> list[timedelta]:
        return [outage.end - outage.start for outage in self.outages if outage.ending == "mended"]


@dataclass(frozen=True)
class PeriodReport:
    """The assets, worst first, and the rules that missed, noisiest first."""

    since: datetime
    until: datetime
    assets: list[AssetRecord]
    rules: list[dict[str, Any]]


def median_duration(durations: Sequence[timedelta]) -> timedelta:
    """The median."""
    return timedelta(seconds=median(each.total_seconds() for each in durations))


def review_period(ledger: Ledger, views: duckdb.DuckDBPyConnection, since: datetime, until: datetime) -> PeriodReport:
    """The period from `since` to `until`, which is now. Times are those at which the ledger recorded things."""
    names = [name for (name,) in views.execute("SELECT asset FROM stored.chains WHERE stream = 'runs'").fetchall()]
    damaged = {name for (name,) in views.execute("SELECT asset FROM ledger_damage").fetchall()}

    def record_of(asset: str) -> AssetRecord:
        try:
            return AssetRecord(asset, [], None) if asset in damaged else _record(Reader(ledger), asset, since, until)
        except LedgerDamageError:
            return AssetRecord(asset, [], None)

    assets = concurrently(ledger.store, record_of, names)
    assets.sort(key=lambda each: (-1 if each.free_share is None else each.free_share, each.asset))
    return PeriodReport(since, until, assets, records(views.execute(_NOISIEST, {"since": since})))


def _record(reader: Reader, asset: str, since: datetime, until: datetime) -> AssetRecord:
    history, states = reader.history(asset), []
    for event in history.backwards(history.head):
        states.append((event.position, event.recorded_at))
        if event.recorded_at <= since:
            break
    states.reverse()
    outages = [outage for outage in _outages(reader, asset, states, until) if outage.end > since]
    start = reached = max(since, states[0][1]) if states else until
    lost = timedelta()
    for outage in sorted(outages, key=lambda outage: outage.start):
        lost += max(outage.end - max(outage.start, reached), timedelta())
        reached = max(reached, outage.end)
    return AssetRecord(asset, outages, 1 - lost / (until - start) if start < until else None)


def _outages(reader: Reader, asset: str, states: list[tuple[int, datetime]], until: datetime) -> Iterator[Outage]:
    """`states` are positions with their times. What each left open stood until the next."""
    history, waivers = reader.history(asset), reader.waivers(asset, until)
    standing: dict[str, Outage] = {}
    for (position, _), (_, end) in pairwise([*states, (0, until)]):
        faults = [*history.faults(position).values(), *overdue(history.carry(position), end)]
        closing = {fault.id: fault for fault in faults if fault.closes_gates(end)}
        for name in standing.keys() - closing.keys():
            outage = standing.pop(name)
            outage.ending = "mended" if outage.ending == "open" else outage.ending
            yield outage
        for name, fault in closing.items():
            outage = standing.setdefault(name, Outage(_start(fault), end))
            waived = min((waiver.granted_at for waiver in waivers if waiver.covers(fault)), default=end)
            outage.end, outage.ending = (max(waived, outage.start), "waived") if waived < end else (end, "open")
    yield from standing.values()


def _start(fault: Fault) -> datetime:
    # A check that was killed recorded nothing more. It counts from when it was taken for dead.
    return fault.deadline or fault.since
