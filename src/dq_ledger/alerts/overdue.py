"""The alert of an asset whose loads have stopped."""

from typing import Any

from dq_ledger.alerts import links
from dq_ledger.alerts.alert import Alert
from dq_ledger.alerts.outbox import Outbox, harmless
from dq_ledger.alerts.routes import Routes
from dq_ledger.base.times import now
from dq_ledger.host import host
from dq_ledger.ledger.alerts import SentAlert
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.overdue import overdue
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import TaskRun


def alert_on_overdue(context: Any, routes: Routes, ledger: Ledger, task_run: TaskRun) -> None:
    """Alert once when a check leaves its asset overdue, and once when new data has come."""
    asset, last = task_run.asset, task_run.carry.arrival
    if last is None or last.overdue_at is None:
        return
    with harmless("Alerting"):
        outbox, faults = Outbox(context, routes, ledger, asset, "overdue"), overdue(task_run.carry, now())

        def alert(kind: str, owner: str | None, headline: str, line: str) -> Alert:
            link = host().pages_url(links.asset_path(asset))
            return Alert(kind, asset, task_run.run_id, owner, (), f"{asset} {headline}", (line,), link)

        for fault in Reader(ledger).unwaived(asset, faults, now()):
            same = fault.model_dump(include={"owner", "run_id"})
            told = SentAlert(sender=outbox.sender, subject="overdue", level=fault.id, name="overdue", **same)
            why = f"Its gates are closed: {fault.message}."
            if outbox.send("fail", [told], lambda owner, _, why=why: alert("fail", owner, "is overdue", why)):  # type: ignore[misc]
                outbox.standing["overdue"] = told
        if not faults and (over := outbox.standing.get("overdue")):
            line = f"Run {last.run_id} has checked new data."
            reached = outbox.send("recover", [over], lambda owner, _: alert("recover", owner, "is loaded again", line))
            if reached or routes.route("recover", over.owner) is None:
                del outbox.standing["overdue"]
        outbox.remember()
