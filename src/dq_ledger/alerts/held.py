"""Tell the owners of consumers that a failed check holds back, whose own gates never ran or skipped quietly."""

import shlex
from typing import Any

from dq_ledger.alerts import links
from dq_ledger.alerts.alert import Alert
from dq_ledger.alerts.outbox import Outbox
from dq_ledger.alerts.routes import Routes
from dq_ledger.base.names import first_few
from dq_ledger.base.times import now
from dq_ledger.gates.mending import MendPlan, plan_of
from dq_ledger.gates.message import first_steps
from dq_ledger.host import host
from dq_ledger.ledger.alerts import SentAlert
from dq_ledger.ledger.decisions import DECISIONS, Decision
from dq_ledger.ledger.holds import FailedTask, Hold, holds_of
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import TaskRun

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
    command = shlex.join(["dq", "mend", plan.asset])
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
