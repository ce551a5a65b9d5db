"""Replay a policy over an asset's history: when its gate would have been closed."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from itertools import islice, pairwise, takewhile
from typing import Any

from dq_ledger.base import times
from dq_ledger.base.names import asset_name
from dq_ledger.gates.deciding import Assessment, assess
from dq_ledger.gates.policy import MAX_WINDOW, QualityPolicy
from dq_ledger.gates.watching import is_under_way
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import CheckStart, TaskRun


@dataclass
class ClosedPeriod:
    """A period in which the gate would have been closed."""

    closed_at: datetime
    # None if it is closed still.
    opened_at: datetime | None
    seconds: float
    # The first reason's message.
    why: str
    codes: list[str] = field(default_factory=list)
    # The runs whose consumers would have been held.
    run_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GateBacktest:
    """How a policy would have done. Waivers, and what only Airflow knew at the time, are left out."""

    asset: str
    policy: QualityPolicy
    since: datetime | None
    runs: int
    closures: list[ClosedPeriod]

    @property
    def runs_held(self) -> int:
        return len({run_id for closure in self.closures for run_id in closure.run_ids})

    @property
    def seconds_closed(self) -> float:
        return sum(closure.seconds for closure in self.closures)

    def to_dict(self) -> dict[str, Any]:
        totals = {key: getattr(self, key) for key in ("asset", "since", "runs", "runs_held", "seconds_closed")}
        return totals | {"policy": self.policy.to_dict(), "closures": [asdict(closure) for closure in self.closures]}


def backtest_gate(ledger: Ledger, asset: object, policy: QualityPolicy, period: timedelta) -> GateBacktest:
    """Decide the gate after each object that was recorded in the period, and whenever time alone could change it."""
    reader, name, now = Reader(ledger, waiver_positions={}), asset_name(asset), times.now()
    history = reader.history(name)
    recent = takewhile(lambda event: event.recorded_at >= now - period, history.backwards(history.head))
    # A gate waits for a check that is under way, so only its end decides anything.
    events = list(islice((each for each in recent if not isinstance(each, CheckStart)), MAX_WINDOW))[::-1]
    closures: list[ClosedPeriod] = []
    for event, following in pairwise([*events, None]):
        assert event is not None
        until = max(following.recorded_at if following else now, event.recorded_at)
        for assessment in _hearings(reader, name, policy, event.position, event.recorded_at, until):
            moment, ongoing = assessment.facts.moment, closures[-1] if closures and not closures[-1].opened_at else None
            if reasons := [reason for reason in assessment.reasons if not is_under_way(reason)]:
                if ongoing is None:
                    closures.append(ongoing := ClosedPeriod(moment, None, 0, reasons[0].message))
                ongoing.codes = list(dict.fromkeys([*ongoing.codes, *(reason.code for reason in reasons)]))
                if isinstance(event, TaskRun) and not (event.staged or event.recheck) and moment == event.recorded_at:
                    ongoing.run_ids += [] if event.run_id in ongoing.run_ids else [event.run_id]
            elif ongoing:
                ongoing.opened_at = moment
    for closure in closures:
        closure.seconds = max(((closure.opened_at or now) - closure.closed_at).total_seconds(), 0)
    runs = {event.key for event in events if isinstance(event, TaskRun) and not event.staged}
    return GateBacktest(name, policy, events[0].recorded_at if events else None, len(runs), closures)


def _hearings(
    reader: Reader, asset: str, policy: QualityPolicy, at: int, moment: datetime | None, until: datetime
) -> Iterator[Assessment]:
    while moment is not None:
        assessment = assess(reader, asset, policy, at=at, now=moment)
        yield assessment
        facts = assessment.facts
        turns = [
            gated.run.as_of + span + timedelta.resolution
            for gated, span in ((facts.newest, policy.max_age), (next(iter(facts.window), None), policy.within))
            if gated and span
        ]
        if (arrival := facts.carry.arrival) and arrival.overdue_at:
            turns.append(arrival.overdue_at + timedelta.resolution)
        moment = min((turn for turn in turns if facts.moment < turn < until), default=None)
