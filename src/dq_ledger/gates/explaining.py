"""Explain a decision as a tree, down to its root causes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

from dq_ledger.base.names import asset_name
from dq_ledger.base.text import printable, score_text
from dq_ledger.base.times import format_time
from dq_ledger.errors import DQError
from dq_ledger.gates.deciding import Assessment, assess, reassess
from dq_ledger.gates.facts import Facts
from dq_ledger.gates.mending import MendPlan, make_plan
from dq_ledger.gates.message import numbered
from dq_ledger.gates.policy import QualityPolicy, any_failure
from dq_ledger.gates.watching import reason_keys
from dq_ledger.ledger.ancestors import Ancestor
from dq_ledger.ledger.decisions import DECISIONS, Decision, Reason, Step
from dq_ledger.ledger.events import FORMAT_VERSION, Record
from dq_ledger.ledger.history import History
from dq_ledger.ledger.holds import Hold
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.streaks import Streak, streak_of, streak_text

# `--json` has them all.
_QUERIES_SHOWN = 3
_REPLAYS = {
    True: "the replay agrees",
    False: "THE RECORDED DECISION DIFFERS from this replay",
    None: "shown as an earlier release made it",
}


class Cause(Reason):
    """A reason whose faults say since when."""

    faults: tuple[Streak, ...] = ()


class Node(Record):
    """An asset as a gate saw it: the gated one, or an ancestor as it was when its child was built."""

    asset: str
    run_id: str | None
    position: int
    score: float | None
    inferred: bool = False
    ignored: bool = False
    # A waiver covers some or all of that run, whose score here is what is left.
    waived: bool = False
    # It is shown in full at another place in the tree.
    repeated: bool = False
    # It or an ancestor of it has a cause.
    bad: bool
    # It has one itself.
    at_fault: bool
    causes: list[Cause]
    inputs: list["Node"]


@dataclass(frozen=True)
class Explanation:
    """A decision and its tree."""

    decision: Decision
    tree: Node
    # For a replay: whether the ledger gave the recorded answer again.
    same_as_recorded: bool | None = None
    # The asset's plan as it is now, in place of the decision's own steps.
    plan: MendPlan | None = None

    @property
    def is_over(self) -> bool:
        """Whether it is a closed gate's decision whose run is no longer held."""
        decision = self.decision
        if self.plan is None or decision.open or decision.action not in ("skip", "fail", "wait"):
            return False
        return (decision.dag_id, decision.run_id) not in {(hold.dag_id, hold.run_id) for hold in self.plan.held}

    @property
    def steps(self) -> Sequence[Step]:
        return () if self.is_over else self.plan.steps if self.plan else self.decision.steps

    def to_dict(self) -> dict[str, object]:
        replay = {} if self.same_as_recorded is None else {"same_as_recorded": self.same_as_recorded}
        now = {"steps": [step.model_dump(mode="json") for step in self.steps], "over": self.is_over}
        return self.decision.to_dict() | {"tree": self.tree.model_dump(mode="json")} | replay | now

    def __str__(self) -> str:
        decision = self.decision
        lines = [f"{'Open' if decision.open else 'CLOSED'} under the policy: {QualityPolicy(**decision.policy)}"]
        if decision.position:
            who = f" by {decision.dag_id}.{decision.task_id} in run {decision.run_id}" if decision.task_id else ""
            said = _REPLAYS[self.same_as_recorded]
            lines.append(f"Decision {decision.position}, {format_time(decision.decided_at)} UTC{who}; {said}")
        lines += [f"Waiver: {waiver}" for waiver in decision.waived]
        lines += ["", *_drawn(_branch(self.tree))]
        if self.is_over:
            lines += ["", f"This is over: run {decision.run_id} is no longer held, so do not clear it."]
        elif self.steps:
            lines += ["", "To mend it:", *(f"  {line}" for line in numbered(self.steps))]
        for (asset, rule), queries in islice(_failing_sql(self.tree).items(), _QUERIES_SHOWN):
            which = f", in one of its {len(queries):,} failed slices" if len(queries) > 1 else ""
            lines += ["", f"The rows of {asset} that fail {rule}{which}:"]
            lines += [f"  {line}" for line in queries[-1].splitlines()]
        return "\n".join(printable(line).replace("\n", " ") for line in lines)


def explain(ledger: Ledger, asset: object, policy: QualityPolicy | None = None) -> Explanation:
    """Why the gate is open or closed now. With no policy, any failed rule here or upstream counts as bad."""
    reader, name = Reader(ledger), asset_name(asset)
    if policy is None:
        history = reader.history(name)
        has_lineage = history.carry(history.head).inputs != ()
        policy = any_failure().model_copy(update={"upstream": any_failure() if has_lineage else False})
    assessment = assess(reader, name, policy)
    decision = assessment.decision()
    return Explanation(decision, _tree(reader, assessment, decision))


def replay(ledger: Ledger, asset: object, position: int | None = None) -> Explanation:
    """Decide a recorded decision again from its evidence: the one at `position`, or the newest."""
    chain = ledger.chain(DECISIONS, asset)
    newest = chain.last_position()
    position = newest if position is None else position
    if not 1 <= position <= newest:
        has = f"its decisions are 1 to {newest}" if newest else "no gate has recorded one"
        raise DQError(f"{asset_name(asset)!r} has no such decision: {has}")
    recorded = chain.at(position)
    if not isinstance(recorded, Decision):
        raise DQError(f"position {position} of the decisions of {recorded.asset!r} holds a {recorded.kind}")
    if recorded.format_version < FORMAT_VERSION:
        return Explanation(recorded, _as_recorded(recorded))
    reader, assessment = reassess(ledger, recorded)
    task = {"dag_id", "run_id", "task_id", "map_index", "action", "event_starts_a_run"}
    kept = recorded.model_dump(include={"uid", "position", "covers", "owner", "waits_until", "steps", *task})
    assessment = assessment.without(recorded.evidence.overruled)
    again = assessment.decision(recorded.evidence.from_airflow, **kept)
    same = reason_keys(again.reasons) == reason_keys(recorded.reasons) and again.window == recorded.window
    return Explanation(again, _tree(reader, assessment, again), same)


def with_plan(
    ledger: Ledger, explanation: Explanation, *, views: Any = None, holds: Sequence[Hold] | None = None
) -> Explanation:
    """The explanation with what is still to do. A decision from outside a task keeps the steps of its own policy."""
    decision = explanation.decision
    if (decision.position and not decision.task_id) or not decision.evidence.position:
        return explanation
    return replace(explanation, plan=make_plan(ledger, decision.asset, views=views, holds=holds))


def _as_recorded(decision: Decision) -> Node:
    """A decision that cannot be made again, with its own reasons as the causes."""
    unknown = {"since": None, "runs": 0, "or_longer": True}
    causes = [
        Cause(
            **reason.model_dump(exclude={"faults"}),
            faults=tuple(Streak(**vars(each), **unknown) for each in reason.faults),
        )
        for reason in decision.reasons
    ]
    newest = decision.window[-1] if decision.window else None
    return Node(
        asset=decision.asset,
        run_id=newest and newest.run_id,
        position=decision.evidence.position,
        score=newest and newest.score,
        bad=not decision.open,
        at_fault=any(not each.cause for each in causes),
        causes=causes,
        inputs=[],
    )


def _tree(reader: Reader, assessment: Assessment, decision: Decision) -> Node:
    all_facts, reasons = assessment.upstream.all_facts, assessment.upstream.own_reasons

    @cache
    def bad(ancestor: Ancestor) -> bool:
        return bool(reasons[ancestor]) or any(map(bad, ancestor.built_from))

    def node(ancestor: Ancestor, parent: Ancestor | None) -> Node:
        pin, repeated = ancestor.pin, ancestor.parent is not parent
        return Node(
            asset=pin.asset,
            position=pin.last,
            **_newest(all_facts.get(ancestor)),
            inferred=pin.inferred,
            ignored=pin.asset in assessment.facts.policy.ignore,
            repeated=repeated,
            bad=bad(ancestor),
            at_fault=bool(reasons[ancestor]),
            causes=[] if repeated else [_cause(reader.history(pin.asset), each) for each in reasons[ancestor]],
            inputs=[] if repeated else nodes(ancestor.built_from, ancestor),
        )

    def nodes(ancestors: list[Ancestor], parent: Ancestor | None) -> list[Node]:
        return sorted((node(each, parent) for each in ancestors), key=lambda each: not each.bad)

    # What Airflow said of an ancestor is not in the walk.
    own = [each for each in decision.reasons if not each.cause or each in decision.evidence.from_airflow]
    return Node(
        asset=decision.asset,
        position=assessment.evidence.position,
        **_newest(assessment.facts),
        bad=not decision.open,
        at_fault=any(not each.cause for each in decision.reasons),
        causes=[_cause(reader.history(decision.asset), each) for each in own],
        inputs=nodes([each for each in assessment.upstream.ancestors if each.parent is None], None),
    )


def _newest(facts: Facts | None) -> dict[str, Any]:
    if not (facts and (newest := facts.newest)):
        return {"run_id": None, "score": None}
    return {"run_id": newest.run.run_id, "score": float(newest.score or 0), "waived": bool(newest.applied)}


def _cause(history: History, reason: Reason) -> Cause:
    faults = tuple(streak_of(history, fault) for fault in reason.faults)
    return Cause(**reason.model_dump(exclude={"faults"}), faults=faults)


def _failing_sql(node: Node) -> dict[tuple[str, str], list[str]]:
    """The different queries of each asset and rule, root causes first."""
    above = {key: sql for each in node.inputs for key, sql in _failing_sql(each).items()}
    own: dict[tuple[str, str], list[str]] = {}
    for fault in (fault for cause in node.causes for fault in cause.faults):
        if fault.failing_sql and fault.failing_sql not in own.setdefault((node.asset, fault.rule), []):
            own[node.asset, fault.rule].append(fault.failing_sql)
    return above | own


Branch = tuple[str, list["Branch"]]


def _branch(node: Node) -> Branch:
    state = "BAD" if node.at_fault else "TAINTED" if node.bad else "ignored" if node.ignored else "ok"
    run = f"newest run {node.run_id}, score {score_text(node.score)}" if node.run_id else "no checks"
    notes = [
        run,
        *["waived"] * node.waived,
        *["inferred"] * node.inferred,
        *["shown in full elsewhere"] * node.repeated,
    ]
    label = f"{node.asset}: {state} ({'; '.join(notes)})"
    told: set[tuple[int, str]] = set()
    branches: list[Branch] = []
    for cause in node.causes:
        fresh = [fault for fault in cause.faults if (fault.position, fault.rule) not in told]
        told.update((fault.position, fault.rule) for fault in fresh)
        leaves: list[Branch] = [(streak_text(fault), []) for fault in fresh]
        more: list[Branch] = [(f"and {cause.more_faults} more", [])] if fresh and cause.more_faults else []
        branches.append((f"{cause.code}: {cause.message}", leaves + more))
    inputs = [_branch(each) for each in node.inputs]
    return label, branches + [(f"built from {text}", below) for text, below in inputs]


def _drawn(branch: Branch, first: str = "", rest: str = "") -> Iterator[str]:
    label, below = branch
    yield first + label
    for index, each in enumerate(below, 1):
        last = index == len(below)
        yield from _drawn(each, rest + ("└─ " if last else "├─ "), rest + ("   " if last else "│  "))
