"""What was built from an asset's bad runs, and which consumers they held."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

import orjson

from dq_ledger.base import times
from dq_ledger.base.names import asset_name
from dq_ledger.errors import DQError
from dq_ledger.gates.conditions import reasons_to_close
from dq_ledger.gates.facts import gather_facts
from dq_ledger.gates.policy import QualityPolicy, any_failure
from dq_ledger.gates.upstream import inputs_of, judge
from dq_ledger.ledger.ancestors import Ancestor, Edge, walk
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import Execution, Fault, Pin, TaskRun
from dq_ledger.query.connection import connect

# Each descendant's first build that can have read the asset's position $first or a later one. Earlier builds need not
# be fetched. A pin that is unfinished stands for checks that came after it too, and a view for its inputs at any time.
_REACHED = """
    WITH RECURSIVE edges AS MATERIALIZED (
        SELECT asset, position, upstream, upstream_position, unfinished,
            view OR upstream IN (SELECT asset FROM lineage_edges WHERE view) AS through_view
        FROM lineage_edges
    ), reached(asset, first) USING KEY (asset) AS (
        SELECT $asset, $first::BIGINT
        UNION ALL
        SELECT edges.asset, min(position) FROM edges JOIN reached ON upstream = reached.asset
        ANTI JOIN recurring.reached AS known ON known.asset = edges.asset AND known.first <= position
        WHERE upstream_position >= reached.first OR unfinished OR through_view GROUP BY ALL
    )
    FROM reached WHERE asset <> $asset ORDER BY asset
"""
_CLOSED = """
    SELECT asset, position, dag_id, run_id, task_id, decided_at, to_json(reasons) FROM gate_decisions
    WHERE NOT open AND action IS DISTINCT FROM 'warn' AND decided_at >= $since AND list_contains($assets, asset)
    ORDER BY decided_at
"""


@dataclass(frozen=True)
class TaintedBuild:
    """A run of another asset that was built from bad runs."""

    asset: str
    run_id: str
    position: int
    # The input through which the bad data came.
    through: str
    bad_runs: list[str]


@dataclass(frozen=True)
class HeldRun:
    """A recorded decision that a bad run closed."""

    asset: str
    decision: int
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    decided_at: datetime


@dataclass(frozen=True)
class Impact:
    """The reach of an asset's bad runs."""

    asset: str
    bad_runs: list[str]
    built: list[TaintedBuild]
    # The assets whose current data is still built from them: those to rebuild, in the order that it reached them.
    tainted: list[str]
    held: list[HeldRun]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def find_impact(
    ledger: Ledger, asset: object, *, period: timedelta, run_id: str | None = None, policy: QualityPolicy | None = None
) -> Impact:
    """Follow the bad runs that were recorded in the period, or one of them, by the same rules as a gate's walk."""
    reader, name, now = Reader(ledger, waiver_positions={}), asset_name(asset), times.now()
    policy, since = policy or any_failure(), now - period
    if not reader.history(name).head:
        raise DQError(f"the ledger has no runs of {name!r}; `dq status` lists the assets that it knows")
    history = reader.history(name)
    # A fault that is still open counts however old it is.
    bad: dict[str, TaskRun | Fault] = {
        fault.run_id: fault
        for fault in reversed(reader.unwaived(name, history.faults(history.head).values(), now))
        if fault.kind_at(now) not in ("running", "tainted") and run_id in (None, fault.run_id)
        if fault.kind != "failed" or policy.max_failed is not None
    }
    for event in _recorded_since(reader, name, since):
        if isinstance(event, TaskRun) and not event.staged and run_id in (None, event.run_id) and event.score != 1:
            facts = gather_facts(reader, name, policy, at=event.position, now=event.recorded_at)
            if any(reason.run_id == event.run_id for reason in reasons_to_close(facts)):
                earlier = bad.get(event.run_id, event)
                bad[event.run_id] = earlier if earlier.position < event.position else event
    if not bad:
        return Impact(name, [], [], [], [])
    bad = dict(sorted(bad.items(), key=lambda item: item[1].position))
    taint = _Taint(reader, name, set(bad), policy, now)
    first = min(each.started or each.position for each in bad.values())
    began = min(each.since if isinstance(each, Fault) else each.recorded_at for each in bad.values())
    since = min(since, began)
    with connect(ledger) as views:
        descendants = dict(views.execute(_REACHED, {"asset": name, "first": first}).fetchall())
        closed = views.execute(_CLOSED, {"since": began, "assets": [name, *descendants]}).fetchall()
    # From the whole period, since a build may be recorded before the check that finds its input bad.
    built = {
        (event.asset, event.run_id, pin.asset): TaintedBuild(
            event.asset, event.run_id, event.position, pin.asset, sorted(runs)
        )
        for event in sorted(
            (event for each, start in descendants.items() for event in _recorded_since(reader, each, since, start)),
            key=lambda event: event.recorded_at,
        )
        if not (event.inputs_inherited or event.view or (isinstance(event, TaskRun) and event.staged))
        for pin in event.inputs
        if (runs := taint.of(event.asset, pin))
    }
    held = [
        HeldRun(*row)
        for *row, reasons in closed
        if any(reason["asset"] == name and reason.get("run_id") in bad for reason in orjson.loads(reasons))
    ]
    reached = dict.fromkeys([*(each.asset for each in built.values()), *descendants])
    return Impact(name, list(bad), list(built.values()), list(filter(taint.is_current, reached)), held)


def _recorded_since(reader: Reader, asset: str, since: datetime, first: int = 1) -> list[Execution]:
    history = reader.history(asset)
    events = takewhile(
        lambda event: event.recorded_at >= since and event.position >= first, history.backwards(history.head)
    )
    return [event for event in events if isinstance(event, Execution)][::-1]


class _Taint:
    """Which of one asset's bad runs lie behind a pin."""

    def __init__(self, reader: Reader, source: str, bad: set[str], policy: QualityPolicy, now: datetime) -> None:
        self._reader, self._source, self._bad, self._policy, self._now = reader, source, bad, policy, now
        self._known: dict[Pin, set[str]] = {}

    def of(self, asset: str, pin: Pin) -> set[str]:
        if pin not in self._known:
            ancestors = walk(self._reader, asset, [Edge(pin)], self._now)
            self._known[pin] = {
                run for each in ancestors if each.pin.asset == self._source for run in self._bad_in(each)
            }
        return self._known[pin]

    def is_current(self, asset: str) -> bool:
        facts = gather_facts(self._reader, asset, self._policy, at=self._reader.history(asset).head, now=self._now)
        return any(self.of(asset, edge.pin) for edge in inputs_of(self._reader, facts))

    def _bad_in(self, ancestor: Ancestor) -> set[str]:
        _, reasons = judge(self._reader, ancestor, self._policy, self._now)
        return {reason.run_id or "" for reason in reasons} & self._bad
