"""One open fault: what it is, what it taints and holds, the SQL for its rows, and the plan."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from dq_ledger.base.times import now
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.reader import Reader
from dq_ledger.web.faults import group_faults, open_faults, plan
from dq_ledger.web.rendering import render
from dq_ledger.web.viewer import CurrentViewer, Viewer, equals

router = APIRouter()


@router.get("/fault")
def fault(request: Request, viewer: CurrentViewer, asset: str, id: str) -> Response:
    mine = viewer.require(asset)
    faults = open_faults(viewer, mine)
    this = next((each for each in faults if each["id"] == id), None)
    if this is None:
        ending = _ending(viewer, asset, id)
        return render(request, "fault", 200 if ending else 404, asset=asset, fault=None, ending=ending)
    holds, same = viewer.holds(), ("kind", "ruleset", "rule_uid")
    [problem] = group_faults(viewer, [this], holds)
    at = f"{mine} AND {equals(position=this['position'])}"
    results = viewer.rows(f"SELECT failing_sql FROM rule_history WHERE {at} AND {equals(rule=this['rule'] or '')}")
    return render(
        request,
        "fault",
        asset=asset,
        fault=this,
        problem=problem,
        others=[each for each in faults if each is not this and all(each[key] == this[key] for key in same)],
        check=next(iter(viewer.rows(f"FROM task_runs WHERE {at}")), None),
        sql=results[0]["failing_sql"] if results else None,
        plan=plan(viewer, asset),
    )


def _ending(viewer: Viewer, asset: str, fault_id: str) -> str | None:
    """Whether the fault was "waived" or "mended". A mended one is only remembered while something is tainted by it."""
    reader = Reader(viewer.ledger)
    with suppress(LedgerDamageError):  # Each page tells of damage.
        history = reader.history(asset)
        if fault := history.faults(history.head).get(fault_id):
            return (
                "waived" if viewer.may_read_dag(fault.dag_id) and not reader.unwaived(asset, [fault], now()) else None
            )
        taints = viewer.rows(f"FROM taints WHERE {equals(upstream=asset, id=fault_id)}")
        if any(all(map(viewer.may_read, row["path"])) and viewer.may_read_dag(row["dag_id"]) for row in taints):
            return "mended"
    return None
