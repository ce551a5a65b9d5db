"""Write, audit, publish: let a run's staged task runs count once their data is published."""

from uuid import uuid4

from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import RunKey, TaskRun


def promote_run(ledger: Ledger, asset: str, run: RunKey) -> list[TaskRun]:
    """Append an unstaged copy of the latest attempt of each staged task run. Returns the copies, worst first."""
    events = History(ledger, asset).of_run(run)
    latest = {event.slot: event for event in events if isinstance(event, TaskRun) and event.staged}
    # A gate that reads between two of these appends must not see only the better part of the run.
    worst_first = sorted(latest.values(), key=lambda task_run: (not task_run.blocked, task_run.score or 0))
    return [
        ledger.record(
            each.model_copy(
                update={"uid": uuid4().hex, "staged": False, "promotes": each.position, "lost": (), "started": None}
            )
        )
        for each in worst_first
    ]
