"""Decide a gate. The operator, the sensor, the command line and the backtest all come through here."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from dq_ledger.base import times
from dq_ledger.base.names import asset_name, listed
from dq_ledger.errors import LedgerDamageError, LedgerError, PolicyError
from dq_ledger.gates.conditions import reasons_to_close, waivers_used
from dq_ledger.gates.facts import Facts, gather_facts
from dq_ledger.gates.message import describe
from dq_ledger.gates.policy import QualityPolicy, as_policy
from dq_ledger.gates.steps import Planner, StatesOf
from dq_ledger.gates.upstream import Upstream, judge_upstream
from dq_ledger.ledger.decisions import DECISIONS, Decision, Evidence, Reason, WindowRun
from dq_ledger.ledger.events import Event
from dq_ledger.ledger.holds import hold_of
from dq_ledger.ledger.ledger import Ledger, LedgerLike, find_ledger
from dq_ledger.ledger.reader import Reader, lost_run, lost_successor
from dq_ledger.ledger.runs import RUNS, RunKey
from dq_ledger.lineage.sending import send_decisions
from dq_ledger.producers.run_context import name_to_record

# With thousands of open faults, or each rule at fault in each run of a long window, a decision would be too large.
_REASONS_LISTED = 100
_STEPS_LISTED = 250


@dataclass(frozen=True)
class Assessment:
    """The facts, and the reasons to close that the ledger gives. Airflow may add to those."""

    facts: Facts
    upstream: Upstream
    reasons: list[Reason]
    evidence: Evidence
    reader: Reader

    def without(self, overruled: Collection[int]) -> "Assessment":
        """The assessment less the reasons at those places."""
        reasons = [reason for place, reason in enumerate(self.reasons) if place not in overruled]
        return replace(self, reasons=reasons, evidence=self.evidence.model_copy(update={"overruled": tuple(overruled)}))

    def decision(
        self, from_airflow: Sequence[Reason] = (), states: StatesOf | None = None, /, **fields: Any
    ) -> Decision:
        """The decision, with any further fields of it. `states` tells which of Airflow's tasks are still there."""
        facts = self.facts
        reasons = [*self.reasons, *from_airflow]
        all_facts = [facts, *self.upstream.all_facts.values()]
        waived = [f"{each.asset}: {waiver}" for each in all_facts for waiver in waivers_used(each)]
        decision = Decision(
            asset=facts.asset,
            open=not reasons,
            decided_at=facts.moment,
            policy=facts.policy.to_dict(),
            reasons=reasons[:_REASONS_LISTED],
            more_reasons=len(reasons[_REASONS_LISTED:]),
            window=[
                WindowRun(
                    asset=facts.asset,
                    **gated.run.key._asdict(),
                    as_of=gated.run.as_of,
                    position=gated.run.position,
                    score=float(gated.score or 0),
                    blocked=bool(gated.blocking),
                    rulesets=tuple(sorted({each.ruleset for each in gated.run.task_runs})),
                )
                for gated in facts.window
            ],
            waived=list(dict.fromkeys(waived)),
            evidence=self.evidence.model_copy(update={"from_airflow": tuple(from_airflow)}),
            **fields,
        )
        if reasons and "steps" not in fields:
            planner = Planner(self.reader, facts.moment, states)
            planner.open_gate(facts, self.upstream, decision.reasons)
            # After a quiet skip, another run is to come.
            if decision.task_id and decision.action not in ("warn", "quiet_skip"):
                planner.release([hold_of(decision, facts.moment)])
            decision = decision.model_copy(update={"steps": tuple(planner.steps[:_STEPS_LISTED])})
        return worded(decision)


def assess(
    reader: Reader,
    asset: str,
    policy: QualityPolicy,
    *,
    at: int | None = None,
    now: datetime | None = None,
    triggers: Sequence[int] = (),
    runs: Collection[RunKey] = (),
) -> Assessment:
    """Judge the asset from the ledger, as it stood at a position (by default its newest) and a time.

    `runs` triggered the consumer, and their events name the positions `triggers`.
    """
    history, now = reader.history(asset), now or times.now()
    at, is_present = history.head if at is None else at, at is None
    if is_present and (head := history.event(at)) and lost_successor(history.chain, head):
        raise LedgerDamageError(
            f"the newest runs of {asset!r} are gone from {reader.ledger.location}: they end at position {at}, and "
            "there was a later one. Run `dq verify`"
        )
    if max(triggers, default=0) > at:
        raise LedgerError(
            f"an event of {asset!r} names position {max(triggers)}, but the ledger at {reader.ledger.location} ends "
            f"at {at}. Producer and consumer must use the same ledger; if they do, run `dq verify`"
        )
    facts = gather_facts(reader, asset, policy, at=at, now=now, runs=runs)
    reasons = reasons_to_close(facts)
    upstream = judge_upstream(reader, facts, now) if policy.upstream and facts.has_runs else Upstream()
    if not at:
        reasons = [reasons[0].model_copy(update={"message": reasons[0].message + _hint(reader.ledger, asset)})]
    heads = {name: head for name, head in reader.heads().items() if name != asset}
    seen = {"triggers": tuple(triggers), "runs": tuple(runs), "waivers": reader.waiver_positions(), "heads": heads}
    return Assessment(facts, upstream, [*reasons, *upstream.reasons], Evidence(position=at, **seen), reader)


def _hint(ledger: Ledger, asset: str) -> str:
    """What may be misspelt, when the ledger knows nothing of an asset."""
    if not ledger.chains(RUNS):
        return f" (nor any at all: is {ledger.location} the right ledger?)"
    return next((f" (did you mean {name!r}?)" for name in ledger.similar_assets(asset)), "")


def reassess(ledger: Ledger, decision: Decision) -> tuple[Reader, Assessment]:
    """Judge again from the evidence that a decision recorded."""
    evidence, policy = decision.evidence, QualityPolicy(**decision.policy)
    reader = Reader(ledger, evidence.waivers, {**evidence.heads, decision.asset: evidence.position})
    triggered = {"triggers": evidence.triggers, "runs": [RunKey(*run) for run in evidence.runs]}
    assessment = assess(reader, decision.asset, policy, at=evidence.position, now=decision.decided_at, **triggered)  # type: ignore[arg-type]
    return reader, assessment


def worded(decision: Decision, ledger: str | None = None) -> Decision:
    """The decision with its message, whose commands name the `ledger` if one is given."""
    return decision.model_copy(update={"message": describe(decision, QualityPolicy(**decision.policy), ledger)})


def record_decision(ledger: Ledger, decision: Decision) -> Decision:
    """Append the decision. Its message names its position, so that `dq why` can replay it."""

    def after(head: Event | None) -> Decision:
        if lost := lost_run(ledger, head, decision.evidence.position):
            raise LedgerDamageError(
                f"the newest runs of {decision.asset!r} are gone from {ledger.location}: an earlier decision judged "
                f"position {lost}, and they end at {decision.evidence.position}. Run `dq verify`"
            )
        return worded(decision.model_copy(update={"position": 1 if head is None else head.position + 1}))

    return ledger.chain(DECISIONS, name_to_record(ledger, decision.asset)).append(after)


def combine(decisions: Sequence[Decision]) -> Decision:
    """The decision of a gate over several assets: open if each is."""
    if len(decisions) == 1:
        return decisions[0]
    return Decision(
        asset=", ".join(decision.asset for decision in decisions),
        open=all(decisions),
        decided_at=decisions[0].decided_at,
        policy=decisions[0].policy,
        reasons=[reason for decision in decisions for reason in decision.reasons],
        more_reasons=sum(decision.more_reasons for decision in decisions),
        window=[run for decision in decisions for run in decision.window],
        waived=[waiver for decision in decisions for waiver in decision.waived],
        steps=tuple(dict.fromkeys(step for decision in decisions for step in decision.steps)),
        message="\n".join(decision.message for decision in sorted(decisions, key=bool)),
        **decisions[0].model_dump(include={"dag_id", "run_id", "task_id", "map_index", "action"}),
    )


def evaluate_gate(
    asset: object,
    policy: QualityPolicy | None = None,
    *,
    ledger: LedgerLike = None,
    record: bool = False,
    **keys: Any,
) -> Decision:
    """Decide whether an asset meets a policy, as a gate in Airflow would.

    Args:
        asset: The asset or its name, or a list of them, of which each must meet the policy.
        policy: A `QualityPolicy`. Without a policy, the asset needs a scored run and no open fault.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        record: Also record the decision in the ledger.
        **keys: The arguments of `QualityPolicy`, such as `min_score`.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders")
        >>> evaluate_gate("orders", min_score=0.95).open
        True
        >>> [reason.code for reason in evaluate_gate("orders", min_score=0.95, last=3).reasons]
        ['too_few_runs']
    """
    wanted, assets = as_policy(policy, keys), listed(asset)
    if not assets:
        raise PolicyError("a gate needs at least one asset")
    reader = Reader(find_ledger(ledger))
    decisions = [assess(reader, name, wanted).decision() for name in dict.fromkeys(map(asset_name, assets))]
    if record:
        decisions = [record_decision(reader.ledger, decision) for decision in decisions]
        send_decisions(decisions)
    if ledger is not None and not _is_default(reader.ledger.location):
        decisions = [worded(decision, reader.ledger.location) for decision in decisions]
    return combine(decisions)


def _is_default(location: str) -> bool:
    default = os.environ.get("DQ_LEDGER", "")
    return bool(default) and location in (default, str(Path(default).absolute()))
