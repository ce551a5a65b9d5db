"""What the JSON API answers. Each field is the column of that name in a view."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from dq_ledger.ledger.decisions import Reason, WindowRun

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
