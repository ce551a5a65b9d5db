"""The read-only JSON API. It takes filters, and never SQL."""

from dataclasses import dataclass
from datetime import datetime
from inspect import signature
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from dq_ledger.base.names import suggestion
from dq_ledger.base.scoring import Status
from dq_ledger.ledger.decisions import Reason, WindowRun
from dq_ledger.query.database import literal, literals
from dq_ledger.query.gauges import statuses
from dq_ledger.web.decisions import COLUMNS, decision_of
from dq_ledger.web.rendering import RANK, root, with_query
from dq_ledger.web.viewer import CurrentViewer, Many, Viewer, equals

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    """Up to `limit` of the `total` items, after the first `offset`.

    `next` is the path of the page after it, if there is one. `warnings` tells of a ledger that is damaged or empty.
    """

    items: list[Item]
    total: int
    limit: int
    offset: int
    next: str | None
    warnings: list[str]


class AssetStatus(BaseModel):
    """How an asset stands, with its newest run."""

    asset: str
    status: str
    dag_id: str | None
    run_id: str | None
    as_of: datetime | None
    checked_at: datetime | None
    position: int | None
    score: float | None
    blocked: bool | None
    min_last_3: float | None
    mean_last_3: float | None
    mean_7d: float | None
    mean_30d: float | None
    dimensions: dict[str, dict[str, float | None]] | None
    trend: list[float] | None
    at_fault: list[dict[str, str]]


class _OfRun(BaseModel):
    asset: str
    dag_id: str | None
    run_id: str
    as_of: datetime
    checked_at: datetime
    position: int


class Run(_OfRun):
    """An asset's task runs that share a DAG id and a run id."""

    score: float | None
    blocked: bool
    passed: int
    warned: int
    failed: int
    errored: int
    skipped: int


class _OfAttempt(BaseModel):
    ruleset: str
    task_id: str | None
    map_index: int | None
    try_number: int | None
    partition: str | None
    superseded: bool
    staged: bool


class TaskRun(_OfAttempt, Run):
    """One execution of a ruleset."""

    rows: int | None
    quarantine: str | None


class Result(_OfAttempt, _OfRun):
    """One evaluation of a rule. `observed` is null if it is no finite number; `observed_text` is exact."""

    model_config = ConfigDict(ser_json_inf_nan="null")

    rule: str
    rule_uid: str
    status: str
    observed: float | None
    observed_text: str | None
    expected: str | None
    message: str | None
    severity: str
    dimension: str | None
    enforce: bool
    owner: str | None
    response: str | None
    failing_sql: str | None


class GateDecision(BaseModel):
    """What a gate decided, and why."""

    model_config = ConfigDict(from_attributes=True)

    asset: str
    position: int
    open: bool
    decided_at: datetime
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    action: str | None
    policy: dict[str, Any]
    reasons: list[Reason]
    window: list[WindowRun]
    waived: list[str]
    message: str


def _only_known_filters(request: Request) -> None:
    """A misspelt filter would be ignored, and the answer taken for the filtered one."""
    known = {*signature(request.scope["endpoint"]).parameters, *signature(Paging).parameters}
    known -= {"viewer", "paging", "request"}
    for name in request.query_params.keys() - known:
        raise HTTPException(422, f"there is no filter {name!r}{suggestion(name, known)}")


router = APIRouter(prefix="/api", dependencies=[Depends(_only_known_filters)])
AssetState = Literal["damaged", "blocked", "unchecked", "tainted", "overdue", "fail", "warn", "pass"]
_Whole = Annotated[int, Field(gt=-(2**63), lt=2**63)]
_PLACE: TypeAdapter[tuple[Any, ...]] = TypeAdapter(tuple[_Whole, _Whole, str, _Whole, _Whole])


@dataclass
class Paging:
    request: Request
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=1_000_000)] = 0
    after: Annotated[str | None, Query(description="Where the page before ended. Its `next` has this.")] = None


Paged = Annotated[Paging, Depends()]


@router.get("/assets", response_model=Page[AssetStatus])
def assets(viewer: CurrentViewer, paging: Paged, asset: Many[str] = None, status: Many[AssetState] = None) -> Any:
    """Each asset's status, worst first."""
    rows = f"{statuses(viewer.holds())} WHERE {viewer.of_assets(asset)} AND {equals(status=status)}"
    order = f"list_position({literals(RANK)}, status)", "(coalesce(score, 2) * 1e15)::BIGINT", "asset", "0", "0"
    return _page(viewer, paging, _columns(AssetStatus), rows, order)


@router.get("/runs", response_model=Page[Run])
def runs(
    viewer: CurrentViewer, paging: Paged, asset: Many[str] = None, dag_id: Many[str] = None, run_id: Many[str] = None
) -> Any:
    """Runs, newest first."""
    rows = f"runs WHERE {viewer.of_assets(asset)} AND {equals(dag_id=dag_id, run_id=run_id)}"
    return _page(viewer, paging, _columns(Run), rows, _newest_first("as_of"))


@router.get("/task-runs", response_model=Page[TaskRun])
def task_runs(
    viewer: CurrentViewer,
    paging: Paged,
    asset: Many[str] = None,
    dag_id: Many[str] = None,
    run_id: Many[str] = None,
    task_id: Many[str] = None,
) -> Any:
    """Task runs, newest first, with the attempts that were superseded."""
    rows = f"task_runs WHERE {viewer.of_assets(asset)} AND {equals(dag_id=dag_id, run_id=run_id, task_id=task_id)}"
    return _page(viewer, paging, _columns(TaskRun), rows, _newest_first("as_of"))


@router.get("/rule-history", response_model=Page[Result])
def rule_history(
    viewer: CurrentViewer,
    paging: Paged,
    asset: Annotated[list[str], Query()],
    ruleset: Many[str] = None,
    rule_uid: Many[str] = None,
    run_id: Many[str] = None,
    status: Many[Status] = None,
) -> Any:
    """An asset's results, newest first."""
    wanted = equals(ruleset=ruleset, rule_uid=rule_uid, run_id=run_id, status=status)
    rows = f"rule_history WHERE {viewer.of_assets(asset)} AND {wanted}"
    return _page(viewer, paging, _columns(Result), rows, _newest_first("as_of", "line"))


@router.get("/decisions", response_model=Page[GateDecision])
def decisions(
    viewer: CurrentViewer,
    paging: Paged,
    asset: Many[str] = None,
    dag_id: Many[str] = None,
    run_id: Many[str] = None,
    open: Many[bool] = None,
) -> Any:
    """Gates' recorded decisions, newest first."""
    wanted = equals(dag_id=dag_id, run_id=run_id, open=open)
    rows = f"gate_decisions WHERE {viewer.of_assets(asset)} AND {viewer.of_gates()} AND {wanted}"
    page = _page(viewer, paging, COLUMNS, rows, _newest_first("decided_at"))
    return page | {"items": [decision_of(viewer, row) for row in page["items"]]}


# FastAPI's own route for this would ask for no login.
@router.get("/openapi.json", include_in_schema=False)
def description(request: Request) -> Any:
    return request.app.openapi() | {"servers": [{"url": root(request) or "/"}]}


def _columns(model: type[BaseModel]) -> str:
    return ", ".join(f'"{name}"' for name in model.model_fields)


def _newest_first(time: str, last: str = "0") -> tuple[str, ...]:
    return f"-epoch_us({time})", "0", "asset", "-position", last


def _page(viewer: Viewer, paging: Paging, columns: str, rows: str, order: tuple[str, ...]) -> dict[str, Any]:
    """`order` gives each row a `_PLACE` of its own. The next page starts after a place, so a new row shifts nothing."""
    place, after = ", ".join(f"{each} AS place_{n}" for n, each in enumerate(order)), "true"
    if paging.after is not None:
        try:
            last = [
                literal(each) if isinstance(each, str) else str(each) for each in _PLACE.validate_json(paging.after)
            ]
        except ValueError:
            raise HTTPException(422, "after is not valid; use the previous page's `next` address unchanged") from None
        after = "false"
        for expression, value in reversed(list(zip(order, last, strict=True))):
            after = f"({expression} > {value} OR ({expression} = {value} AND {after}))"
    places = [f"place_{n}" for n in range(len(order))]
    items = viewer.rows(f"""
        SELECT {columns}, {place} FROM {rows} AND {after}
        ORDER BY {", ".join(places)} LIMIT {paging.limit + 1} OFFSET {paging.offset}
    """)
    ends = [tuple(map(item.pop, places)) for item in items]
    [counted] = viewer.rows(f"SELECT count(*) AS total FROM {rows}")
    request, following = paging.request, None
    if items[paging.limit :]:
        query = with_query(request, offset=None, after=_PLACE.dump_json(ends[-2]).decode())
        following = root(request) + request.url.path.removeprefix(root(request)) + query
    told = {"limit": paging.limit, "offset": paging.offset, "next": following, "warnings": request.state.warnings}
    return {"items": items[: paging.limit], **counted, **told}
