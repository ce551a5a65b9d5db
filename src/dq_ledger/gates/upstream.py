"""Judge each ancestor as it was when its child was built."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from dq_ledger.errors import LedgerDamageError
from dq_ledger.gates.conditions import UNFINISHED, AssetAt, fault_reason, no_open_fault, reasons_to_close
from dq_ledger.gates.facts import Facts, gather_facts
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.ledger.ancestors import Ancestor, Edge, LineageTooLargeError, edges_now, edges_of, walk
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.reader import Reader


@dataclass
class Upstream:
    """The ancestors that a gate walked, nearest first, each with its facts and its own reasons to close."""

    ancestors: list[Ancestor] = field(default_factory=list)
    all_facts: dict[Ancestor, Facts] = field(default_factory=dict)
    own_reasons: dict[Ancestor, list[Reason]] = field(default_factory=dict)
    # Those reasons as the gated asset's, root causes first.
    reasons: list[Reason] = field(default_factory=list)


def inputs_of(reader: Reader, facts: Facts) -> list[Edge]:
    """The inputs of the data that the consumer reads."""
    if facts.carry.view:
        return edges_now(reader, facts.asset, facts.carry, facts.moment)
    edges = edges_of(facts.carry, facts.faults, facts.policy.partition)
    # The asset's latest build may be another partition's.
    checks = facts.newest.run.task_runs if facts.newest and facts.policy.partition else ()
    # A pin of format 1 does not say which slices it read, or whether they were clean. The fold has worked that out.
    pins = [(pin, check) for check in checks if check.format_version > 1 for pin in check.inputs]
    return edges + [Edge(pin, check) for pin, check in pins if pin.state == "clean"]


def judge_upstream(reader: Reader, facts: Facts, now: datetime) -> Upstream:
    """Walk the lineage of an asset whose policy has `upstream`."""

    def refusal(message: str) -> Upstream:
        return Upstream(reasons=[Reason(code="upstream", asset=facts.asset, message=message, path=(facts.asset,))])

    policy, wanted, found = facts.policy, facts.policy.for_ancestors(), Upstream()
    edges = inputs_of(reader, facts)
    if not (edges or facts.carry.inputs):
        return refusal("the policy asks for lineage, but none is recorded; give its check `upstream=[...]` or inlets")

    def visit(ancestor: Ancestor) -> None:
        its, reasons = judge(reader, ancestor, wanted, now)
        found.all_facts |= {ancestor: its} if its else {}
        found.own_reasons[ancestor] = []
        if ancestor.pin.asset not in policy.ignore:
            found.own_reasons[ancestor] += [_with_progress(reader, ancestor, each) for each in reasons]
            found.own_reasons[ancestor] += _overdue_reasons(reader, ancestor.pin.asset, now)

    timed = wanted.max_age is not None or wanted.within is not None or wanted.reads not in ("all", "new")
    try:
        found.ancestors = walk(reader, facts.asset, edges, now, depth=policy.depth, visit=visit, timed=timed)
    except LineageTooLargeError as error:
        return refusal(str(error))
    reasons = {
        (reason.asset, reason.message): as_upstream_reason(reason, ancestor)
        for ancestor in reversed(found.ancestors)
        for reason in found.own_reasons[ancestor]
    }
    found.reasons = sorted(reasons.values(), key=lambda reason: (-len(reason.path), reason.asset, reason.code))
    return found


def judge(
    reader: Reader, ancestor: Ancestor, policy: QualityPolicy, now: datetime
) -> tuple[Facts | None, list[Reason]]:
    """An ancestor's facts, if the ledger has them, and its own reasons to close."""
    pin, seen = ancestor.pin, ancestor.seen
    if seen is None:
        message = "the records of what was read have expired or are lost, so it is not known to be good"
        return None, [Reason(code="stale", asset=pin.asset, message=message)]
    awaited = [
        Reason(
            code="incomplete",
            kind="running",
            asset=pin.asset,
            message=f"run {run.run_id} {UNFINISHED}",
            **run._asdict(),
        )
        for run in seen.awaited
    ]
    if not seen.position:
        message = "it had no recorded check at the time of the build"
        return None, awaited or [Reason(code="no_runs", asset=pin.asset, message=message)]
    if pin.partitions and not policy.partition:
        policy = policy.model_copy(update={"partition": pin.partitions})
    facts = gather_facts(reader, pin.asset, policy, at=seen.position, now=now, moment=pin.pinned_at, faults=seen.faults)
    return facts, [*own_reasons(facts), *awaited]


def own_reasons(facts: Facts) -> list[Reason]:
    """An ancestor's reasons to close. The walk passes through an asset that has inputs and no checks."""
    passed_through = facts.carry.reach.as_of is None and facts.carry.inputs
    return list(no_open_fault(facts) if passed_through else reasons_to_close(facts))


def _overdue_reasons(reader: Reader, asset: str, now: datetime) -> list[Reason]:
    """An ancestor that has stopped spoils no build, but all that is below it is out of date while that lasts."""
    with suppress(LedgerDamageError):  # Later damage takes nothing from the verdict.
        return [fault_reason(AssetAt(asset, now), [fault]) for fault in reader.overdue(asset, now)]
    return []


def _with_progress(reader: Reader, ancestor: Ancestor, reason: Reason) -> Reason:
    """The reason with the run that built from it and, if its fault has since been closed, with word of that."""
    build = ancestor.built_by
    changes: dict[str, object] = {"built_by": (build.dag_id, build.run_id) if build and build.dag_id else None}
    with suppress(LedgerDamageError):  # Later damage takes nothing from the verdict.
        history = reader.history(reason.asset)
        if reason.fault_ids and history.faults(history.head).keys().isdisjoint(reason.fault_ids):
            changes |= {"mended": True, "message": f"{reason.message} as it was read, and has since passed"}
            changes |= {"kind": "died"} if reason.kind == "running" else {}
    return reason.model_copy(update=changes)


def as_upstream_reason(reason: Reason, ancestor: Ancestor) -> Reason:
    """An ancestor's own reason, as the gated asset's."""
    message = f"{' <- '.join(ancestor.path)}: {reason.message}"
    return reason.model_copy(
        update={"code": "upstream", "cause": reason.code, "path": ancestor.path, "message": message}
    )
