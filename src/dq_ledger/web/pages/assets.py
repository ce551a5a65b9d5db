"""The first page: the open faults, and all assets, worst first."""

from collections import Counter, defaultdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from dq_ledger.query.gauges import statuses
from dq_ledger.web.faults import group_faults, open_faults
from dq_ledger.web.rendering import RANK, PageNumber, render
from dq_ledger.web.viewer import CurrentViewer, Many

router = APIRouter()
_ON_A_PAGE = 50


@router.get("/")
def assets(
    request: Request,
    viewer: CurrentViewer,
    status: Many[str] = None,
    q: str = "",
    page: PageNumber = 1,
    faults: Annotated[int, Query(ge=1, le=1000)] = 8,
) -> Response:
    holds, wanted = viewer.holds(), set(filter(None, status or ()))
    columns = "asset, status, score, mean_7d, trend, checked_at, tainted_by"
    rows = viewer.rows(f"SELECT {columns} FROM {statuses(holds)} WHERE {viewer.of_assets(None)}")
    for row in rows:
        row["tainted_by"] = list(filter(viewer.may_read, row["tainted_by"]))
    held = defaultdict(list)
    for hold in holds:
        held[hold.asset].append(hold)
    words = q.casefold().split()
    found = [row for row in rows if all(word in row["asset"].casefold() for word in words)]
    found.sort(key=lambda row: (RANK[row["status"]], row["asset"] not in held, row["score"] or 0, row["asset"]))
    chosen = [r for r in found if not wanted or r["status"] in wanted or ("held" in wanted and r["asset"] in held)]
    names = {row["asset"] for row in chosen}
    # A check that is under way is nothing wrong yet.
    wrong = [fault for fault in open_faults(viewer, "kind <> 'running'") if fault["asset"] in names]
    return render(
        request,
        "assets",
        problems=group_faults(viewer, wrong, holds),
        most_problems=faults,
        assets=chosen[(page - 1) * _ON_A_PAGE : page * _ON_A_PAGE],
        more=len(chosen) > page * _ON_A_PAGE,
        page=page,
        any_assets=bool(rows),
        tally=Counter(row["status"] for row in found),
        holding=sum(row["asset"] in held for row in found),
        held=held,
        q=q,
        status=sorted(wanted),
    )
