"""One open fault: what it is, what it taints and holds, the SQL for its rows, and the plan."""

from fastapi import APIRouter, Request, Response

from dq_ledger.web.faults import group_faults, open_faults, plan
from dq_ledger.web.rendering import render
from dq_ledger.web.viewer import CurrentViewer, equals

router = APIRouter()


@router.get("/fault")
def fault(request: Request, viewer: CurrentViewer, asset: str, id: str) -> Response:
    mine = viewer.require(asset)
    faults = open_faults(viewer, mine)
    this = next((each for each in faults if each["id"] == id), None)
    if this is None:
        return render(request, "fault", asset=asset, fault=None)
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
        plan=plan(viewer, asset, holds),
    )
