"""One run of an asset: each result against its bound, and the attempts."""

from fastapi import APIRouter, Request, Response

from dq_ledger.query.database import literals
from dq_ledger.web.faults import open_faults
from dq_ledger.web.rendering import MISSED, RANK, PageNumber, render
from dq_ledger.web.viewer import CurrentViewer, equals, not_found

router = APIRouter()
_ON_A_PAGE = 200


@router.get("/run")
def run(
    request: Request,
    viewer: CurrentViewer,
    asset: str,
    run_id: str,
    dag_id: str | None = None,
    attempt: PageNumber | None = None,
    page: PageNumber = 1,
) -> Response:
    mine = f"{viewer.require(asset)} AND {equals(run_id=run_id, dag_id=dag_id)}"
    mine += " AND dag_id IS NULL" if dag_id is None else ""
    attempts = viewer.rows(f"FROM task_runs WHERE {mine} ORDER BY position DESC")
    unchecked = open_faults(viewer, f"{mine} AND kind NOT IN ('blocked', 'failed', 'overdue')")
    if not attempts and not unchecked:
        raise not_found("run")
    results = viewer.rows(f"""
        SELECT ruleset, rule, rule_uid, status, enforce, severity, observed_text, expected, message, owner, response,
            failing_sql, task_id, map_index, partition, "check"
        FROM rule_history WHERE {mine} AND {equals(position=attempt) if attempt else "NOT superseded"}
        ORDER BY list_position({literals(RANK)}, status), position, line
        LIMIT {_ON_A_PAGE + 1} OFFSET {(page - 1) * _ON_A_PAGE}
    """)
    inputs = viewer.rows(f"SELECT DISTINCT upstream FROM lineage_edges WHERE {mine} ORDER BY upstream")
    return render(
        request,
        "run",
        asset=asset,
        run_id=run_id,
        dag_id=dag_id,
        run=next(iter(viewer.rows(f"FROM runs WHERE {mine}")), None),
        attempts=attempts,
        unchecked=unchecked,
        waivers=[
            waiver
            for waiver in viewer.waivers(f"{equals(asset=asset)} AND active")
            if (waiver["dag_id"], waiver["run_id"]) == (dag_id, run_id)
            or waiver["rule"]
            in {row[key] for row in results if row["status"] in MISSED for key in ("rule", "rule_uid")}
            or (waiver["before"] and any(each["as_of"] < waiver["before"] for each in attempts))
        ],
        attempt=attempt,
        pooled=sum(not each["superseded"] for each in attempts) > 1,
        results=results[:_ON_A_PAGE],
        more=len(results) > _ON_A_PAGE,
        page=page,
        inputs=[row["upstream"] for row in inputs if viewer.may_read(row["upstream"])],
    )
