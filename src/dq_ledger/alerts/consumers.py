"""Alerts about held consumers: from a closed gate, or from a failed check whose consumers never reached theirs."""

from typing import Any

from dq_ledger.alerts import links
from dq_ledger.alerts.alert import Alert, Routes
from dq_ledger.alerts.outbox import Outbox, log_errors
from dq_ledger.base.names import first_few
from dq_ledger.base.text import dq_command
from dq_ledger.base.times import now
from dq_ledger.gates.mending import MendPlan, plan_of
from dq_ledger.gates.message import first_steps
from dq_ledger.host import host
from dq_ledger.ledger.alerts import SentAlert
from dq_ledger.ledger.decisions import DECISIONS, Decision, FailedRule, Reason
from dq_ledger.ledger.holds import FailedTask, Hold, holds_of
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import TaskRun
from dq_ledger.ledger.streaks import since_text, streak_of

# A task has no cache of the ledger, so it looks for consumers among the asset's latest decisions.
_DECISIONS_READ = 100


def plan_after(ledger: Ledger, failed: TaskRun) -> MendPlan:
    """The plan for an asset whose check has just failed."""
    chain = ledger.chain(DECISIONS, failed.asset)
    last = chain.last_position()
    latest = chain.read(range(max(last - _DECISIONS_READ, 0) + 1, last + 1))
    task = FailedTask(failed.key, failed.task_id, failed.map_index, failed.position, failed.recorded_at)
    holds = holds_of((each for each in latest if isinstance(each, Decision)), [task], now())
    return plan_of(ledger, [failed.asset], holds)


def plan_lines(plan: MendPlan) -> list[str]:
    """Who is held and what to do, for an alert."""
    held = [f"{hold} (owner: {hold.owner})" if hold.owner else str(hold) for hold in plan.held]
    lines = [f"Held: {first_few(held, 5)}"] if held else []
    command = dq_command("mend", plan.asset)
    return lines + ([f"To mend it (`{command}`):", *first_steps(plan.steps)] if plan.steps else [])


def alert_to_held(context: Any, routes: Routes, ledger: Ledger, run: TaskRun, plan: MendPlan | None) -> None:
    """Alert each owner whom `on_fail` names, once, to their consumers that this check holds."""
    if not routes.owners("fail"):
        return
    outbox = Outbox(context, routes, ledger, run.asset, "held")
    unaware: dict[str, Hold] = {
        hold.dag_id: hold for hold in (plan.held if plan else ()) if hold.failed and hold.owner in routes.owners("fail")
    }
    facts = [
        SentAlert(sender=outbox.sender, subject=dag_id, level="held", name=dag_id, owner=hold.owner, run_id=run.run_id)
        for dag_id, hold in unaware.items()
    ]

    def write(owner: str | None, news: list[SentAlert]) -> Alert:
        verb = "are" if news[1:] else "is"
        return Alert(
            kind="close",
            asset=run.asset,
            run_id=run.run_id,
            owner=owner,
            rules=(),
            headline=f"{first_few([told.name for told in news])} {verb} held by {run.asset}, whose check failed",
            lines=(f"{run.dag_id}.{run.task_id} failed in run {run.run_id}.", *(plan_lines(plan) if plan else ())),
            link=host().pages_url(links.run_path(run.asset, run.dag_id, run.run_id)),
        )

    reached = outbox.send("fail", facts, write)
    outbox.standing = {subject: told for subject, told in outbox.before.items() if subject in unaware}
    outbox.standing |= {told.subject: told for told in reached}
    outbox.remember()


_STREAKS_LISTED = 5


def alert_on_decision(context: Any, routes: Routes, reader: Reader, decision: Decision) -> None:
    """Alert to each cause of a closed gate that is new: a rule at fault, or a reason that has none."""
    with log_errors("Alerting"):
        outbox = Outbox(context, routes, reader.ledger, decision.asset, *decision.policy.get("partition", ()))
        run_id = decision.run_id or ""
        faults = {
            _subject(reason, fault): (reason, fault)
            for reason in sorted(decision.reasons, key=lambda reason: reason.position or 0)
            for fault in reason.faults or (None,)
        }
        causes = [
            SentAlert(
                sender=outbox.sender,
                subject=subject,
                level="close",
                name=fault.rule if fault else reason.cause or reason.code,
                owner=fault.owner if fault else None,
                run_id=run_id,
            )
            for subject, (reason, fault) in faults.items()
        ]

        def write(owner: str | None, news: list[SentAlert]) -> Alert:
            streaks = []
            for reason, fault in (faults[told.subject] for told in news[:_STREAKS_LISTED]):
                if fault:
                    with log_errors("Finding since when"):
                        since = since_text(streak_of(reader.history(reason.asset), fault))
                        streaks.append(f"{reason.asset}: {fault.rule} has not passed {since}")
            verb = "runs despite a closed gate on" if decision.action == "warn" else "is held by"
            return Alert(
                kind="close",
                asset=decision.asset,
                run_id=run_id,
                owner=owner,
                rules=tuple(told.name for told in news if faults[told.subject][1]),
                headline=f"{decision.dag_id} {verb} {decision.asset}: {first_few([told.name for told in news])}",
                lines=(*decision.message.splitlines(), *streaks),
                link=host().pages_url(links.decision_path(decision.asset, decision.position)),
            )

        reached = outbox.send("close", causes, write)
        outbox.standing = {subject: told for subject, told in outbox.before.items() if subject in faults}
        outbox.standing |= {told.subject: told for told in causes if told in reached}
        outbox.remember()


def _subject(reason: Reason, fault: FailedRule | None) -> str:
    return digest(reason.asset, *((fault.ruleset, fault.rule_uid) if fault else (reason.cause or reason.code,)))
