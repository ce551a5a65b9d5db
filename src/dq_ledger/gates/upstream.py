"""Judge each ancestor as it was when its child was built."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from dq_ledger.errors import LedgerDamageError
from dq_ledger.gates.case import Case, gather
from dq_ledger.gates.conditions import UNFINISHED, Standing, fault_reason, no_open_fault, reasons_to_close
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.ledger.ancestors import Ancestor, Edge, LineageTooLargeError, edges_now, edges_of, walk
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.overdue import overdue_now
from dq_ledger.ledger.reader import Reader


@dataclass
class Upstream:
    """The ancestors that a gate walked, nearest first, each with its case and its own reasons to close."""

    ancestors: list[Ancestor] = field(default_factory=list)
    cases: dict[Ancestor, Case] = field(default_factory=dict)
    own_reasons: dict[Ancestor, list[Reason]] = field(default_factory=dict)
    # Those reasons as the gated asset's, root causes first.
    reasons: list[Reason] = field(default_factory=list)


def inputs_of(reader: Reader, case: Case) -> list[Edge]:
    """The inputs of the data that the case's consumer reads."""
    if case.carry.view:
        return edges_now(reader, case.asset, case.carry, case.moment)
    edges = edges_of(case.carry, case.faults, case.policy.partition)
    # The asset's latest build may be another partition's.
    checks = case.newest.run.task_runs if case.newest and case.policy.partition else ()
    # A pin of format 1 does not say which slices it read, or whether they were clean. The fold has worked that out.
    pins = [(pin, check) for check in checks if check.format_version > 1 for pin in check.inputs]
    return edges + [Edge(pin, check) for pin, check in pins if pin.state == "clean"]


def judge_upstream(reader: Reader, case: Case, now: datetime) -> Upstream:
    """Walk the lineage of a case whose policy asks for that."""

    def refusal(message: str) -> Upstream:
        return Upstream(reasons=[Reason(code="upstream", asset=case.asset, message=message, path=(case.asset,))])

    policy, wanted, found = case.policy, case.policy.for_ancestors(), Upstream()
    edges = inputs_of(reader, case)
    if not (edges or case.carry.inputs):
        return refusal("the policy asks for lineage, but none is recorded; give its check `upstream=[...]` or inlets")

    def visit(ancestor: Ancestor) -> None:
        its, reasons = judge(reader, ancestor, wanted, now)
        found.cases |= {ancestor: its} if its else {}
        found.own_reasons[ancestor] = []
        if ancestor.pin.asset not in policy.ignore:
            found.own_reasons[ancestor] += [_with_progress(reader, ancestor, each) for each in reasons]
            found.own_reasons[ancestor] += _silence(reader, ancestor.pin.asset, now)

    timed = wanted.max_age is not None or wanted.within is not None or wanted.reads not in ("all", "new")
    try:
        found.ancestors = walk(reader, case.asset, edges, now, depth=policy.depth, visit=visit, timed=timed)
    except LineageTooLargeError as error:
        return refusal(str(error))
    reasons = {
        (reason.asset, reason.message): from_afar(reason, ancestor)
        for ancestor in reversed(found.ancestors)
        for reason in found.own_reasons[ancestor]
    }
    found.reasons = sorted(reasons.values(), key=lambda reason: (-len(reason.path), reason.asset, reason.code))
    return found


def judge(reader: Reader, ancestor: Ancestor, policy: QualityPolicy, now: datetime) -> tuple[Case | None, list[Reason]]:
    """An ancestor's case, if it has one, and its own reasons to close."""
    pin, seen = ancestor.pin, ancestor.seen
    if seen is None:
        message = "the records of what was read have expired or are lost, so nothing vouches for it"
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
        message = "the ledger knew nothing of it at the time of the build"
        return None, awaited or [Reason(code="no_runs", asset=pin.asset, message=message)]
    if pin.partitions and not policy.partition:
        policy = policy.model_copy(update={"partition": pin.partitions})
    case = gather(reader, pin.asset, policy, at=seen.position, now=now, moment=pin.pinned_at, faults=seen.faults)
    return case, [*own_reasons(case), *awaited]


def own_reasons(case: Case) -> list[Reason]:
    """An ancestor's reasons to close. The walk passes through an asset that has inputs and no checks."""
    passed_through = case.carry.reach.as_of is None and case.carry.inputs
    return list(no_open_fault(case) if passed_through else reasons_to_close(case))


def _silence(reader: Reader, asset: str, now: datetime) -> list[Reason]:
    """An ancestor that has stopped spoils no build, but all that is below it is out of date while that lasts."""
    with suppress(LedgerDamageError):  # Later damage takes nothing from the verdict.
        return [fault_reason(Standing(asset, now), [fault]) for fault in overdue_now(reader, asset, now)]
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


def from_afar(reason: Reason, ancestor: Ancestor) -> Reason:
    """An ancestor's own reason, as the gated asset's."""
    message = f"{' <- '.join(ancestor.path)}: {reason.message}"
    return reason.model_copy(
        update={"code": "upstream", "cause": reason.code, "path": ancestor.path, "message": message}
    )
