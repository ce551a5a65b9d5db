"""Carry on after damage that cannot be undone. Nothing is changed or deleted: an event records what was given up."""

from collections.abc import Iterable
from typing import Any, Literal

from dq_ledger.base.times import now
from dq_ledger.errors import LedgerError
from dq_ledger.ledger.baselines import BaselinesEvent
from dq_ledger.ledger.chain import prove_create_if_absent
from dq_ledger.ledger.events import Event
from dq_ledger.ledger.faults import lost
from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import RUNS, Carry, RunsEvent
from dq_ledger.ledger.verify import Audit
from dq_ledger.ledger.waivers import WAIVERS, WaiversEvent


class Repair(Event):
    """Someone accepted the loss of the spans that this event adds to `lost`."""

    kind: Literal["repair"] = "repair"
    by: str
    reason: str


class RunsRepair(Repair, RunsEvent):
    """A repair that carries on the `runs` stream."""


class WaiversRepair(Repair, WaiversEvent):
    """A repair that carries on the `waivers` stream."""


class BaselinesRepair(Repair, BaselinesEvent):
    """A repair that carries on the `baselines` stream."""


def accept_loss(ledger: Ledger, audit: Audit, asset: str, *, by: str, reason: str) -> Repair | None:
    """Write the missing run starts again, and append a repair for the damaged objects, if there are any."""
    chain, good = audit.chain, audit.newest
    for path, position in audit.missing_starts.items():
        chain.store.claim(path, b"%d\n" % position)
    spans = _merged((problem.first, problem.last) for problem in audit.problems if problem.first)
    if not (spans or audit.missing_pages):
        return None
    fields = {"asset": asset, "by": by, "reason": reason, "lost": spans}
    if good is not None and good.position == audit.last:
        if chain.stream is RUNS:
            return ledger.record(RunsRepair(**fields))
        return chain.append(lambda head: _after_head(head, fields))
    prove_create_if_absent(chain.store)
    repair = _after_lost_head(ledger, audit, fields)
    # No writer gets past a damaged head, so only another repair can have taken the position.
    appended = chain.claim(repair, audit.last, None, _merged((*audit.lost, *spans)))
    if appended is None:
        raise LedgerError(f"{chain.folder} changed while it was being repaired; run `dq verify` again")
    return appended


def _after_head(head: Event | None, fields: dict[str, Any]) -> Repair:
    if isinstance(head, WaiversEvent):
        return WaiversRepair(**fields, standing=head.standing)
    if isinstance(head, BaselinesEvent):
        return BaselinesRepair(**fields, baseline=head.baseline, thresholds=head.thresholds)
    return Repair(**fields)


def _after_lost_head(ledger: Ledger, audit: Audit, fields: dict[str, Any]) -> Repair:
    if audit.chain.stream is RUNS:
        history, good = History(ledger, fields["asset"]), audit.newest.position if audit.newest is not None else 0
        carry = _in_doubt(history.carry(good), audit.last)
        faults = {**history.faults(good), **lost(str(audit.last), audit.last, now(), history.carry(good))}
        return RunsRepair(**fields, carry=history.overflow.store(carry, faults, audit.last + 1, now()))
    if isinstance(audit.newest, BaselinesEvent):
        return _after_head(audit.newest, fields)
    # No waiver stands, since what was lost may have revoked it.
    return WaiversRepair(**fields) if audit.chain.stream is WAIVERS else Repair(**fields)


def _in_doubt(carry: Carry, last: int) -> Carry:
    """The last good carry, on the assumption that the lost objects held the worst: only new runs open a gate."""
    # They may have been the newest runs of all, so a window of older ones reaches into the gap.
    reach = carry.reach.model_copy(update={"as_of": max(now(), carry.reach.as_of or now())})
    return carry.model_copy(
        update={
            "reach": reach,
            "reach_before": reach,
            # They may have been any ruleset's newest run, and may have rebuilt the asset from any inputs.
            "rulesets": {name: run.model_copy(update={"last": last}) for name, run in carry.rulesets.items()},
            "inputs": (),
        }
    )


def _merged(spans: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            first, last = merged[-1][0], max(merged.pop()[1], last)
        merged.append((first, last))
    return tuple(merged)
