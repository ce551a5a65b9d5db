"""The read-only JSON API. It takes filters, and never SQL."""

from dataclasses import dataclass
from inspect import signature
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel

from dq_ledger.names import suggestion
from dq_ledger.query.database import literals
from dq_ledger.scoring import Status
from dq_ledger.web.api_models import AssetStatus, GateDecision, Page, Result, Run, TaskRun
from dq_ledger.web.decisions import COLUMNS, decision_of
from dq_ledger.web.rendering import RANK, root
from dq_ledger.web.sight import Seen, Sight, equals


def _only_known_filters(request: Request) -> None:
    """A misspelt filter would be ignored, and the answer taken for the filtered one."""
    known = {*signature(request.scope["endpoint"]).parameters, *signature(Paging).parameters} - {"sight", "paging"}
    for name in request.query_params.keys() - known:
        raise HTTPException(422, f"there is no filter {name!r}{suggestion(name, known)}")


router = APIRouter(prefix="/api", dependencies=[Depends(_only_known_filters)])
AssetState = Literal["damaged", "blocked", "unchecked", "tainted", "overdue", "fail", "warn", "pass"]
_NEWEST_FIRST = "as_of DESC, asset, position DESC"


@dataclass
class Paging:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=1_000_000)] = 0


Paged = Annotated[Paging, Depends()]


@router.get("/assets", response_model=Page[AssetStatus])
def assets(sight: Seen, paging: Paged, asset: str | None = None, status: AssetState | None = None) -> Any:
    """Each asset's status, worst first."""
    rows = f"asset_status WHERE {sight.of_assets(asset)} AND {equals(status=status)}"
    return _page(sight, paging, _columns(AssetStatus), rows, f"list_position({literals(RANK)}, status), score, asset")


@router.get("/runs", response_model=Page[Run])
def runs(
    sight: Seen, paging: Paged, asset: str | None = None, dag_id: str | None = None, run_id: str | None = None
) -> Any:
    """Runs, newest first."""
    rows = f"runs WHERE {sight.of_assets(asset)} AND {equals(dag_id=dag_id, run_id=run_id)}"
    return _page(sight, paging, _columns(Run), rows, _NEWEST_FIRST)


@router.get("/task-runs", response_model=Page[TaskRun])
def task_runs(
    sight: Seen,
    paging: Paged,
    asset: str | None = None,
    dag_id: str | None = None,
    run_id: str | None = None,
    task_id: str | None = None,
) -> Any:
    """Task runs, newest first, with the attempts that were superseded."""
    rows = f"task_runs WHERE {sight.of_assets(asset)} AND {equals(dag_id=dag_id, run_id=run_id, task_id=task_id)}"
    return _page(sight, paging, _columns(TaskRun), rows, _NEWEST_FIRST)


@router.get("/rule-history", response_model=Page[Result])
def rule_history(
    sight: Seen,
    paging: Paged,
    asset: str,
    ruleset: str | None = None,
    rule_uid: str | None = None,
    run_id: str | None = None,
    status: Status | None = None,
) -> Any:
    """One asset's results, newest first."""
    wanted = equals(ruleset=ruleset, rule_uid=rule_uid, run_id=run_id, status=status)
    rows = f"rule_history WHERE {sight.require(asset)} AND {wanted}"
    return _page(sight, paging, _columns(Result), rows, f"{_NEWEST_FIRST}, line")


@router.get("/decisions", response_model=Page[GateDecision])
def decisions(
    sight: Seen,
    paging: Paged,
    asset: str | None = None,
    dag_id: str | None = None,
    run_id: str | None = None,
    open: bool | None = None,
) -> Any:
    """Gates' recorded decisions, newest first."""
    wanted = equals(dag_id=dag_id, run_id=run_id, open=open)
    rows = f"gate_decisions WHERE {sight.of_assets(asset)} AND {sight.of_gates()} AND {wanted}"
    page = _page(sight, paging, COLUMNS, rows, "decided_at DESC, asset, position DESC")
    return page | {"items": [decision_of(sight, row) for row in page["items"]]}


# FastAPI's own route for this would ask for no login.
@router.get("/openapi.json", include_in_schema=False)
def description(request: Request) -> Any:
    return request.app.openapi() | {"servers": [{"url": root(request) or "/"}]}


def _columns(model: type[BaseModel]) -> str:
    return ", ".join(f'"{name}"' for name in model.model_fields)


def _page(sight: Sight, paging: Paging, columns: str, rows: str, order: str) -> dict[str, Any]:
    items = sight.rows(f"SELECT {columns} FROM {rows} ORDER BY {order} LIMIT {paging.limit} OFFSET {paging.offset}")
    [counted] = sight.rows(f"SELECT count(*) AS total FROM {rows}")
    return {"items": items, **counted, **vars(paging)}
