"""Carry a plan out through Airflow's REST API, as the user who asks."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import quote

import httpx

from dq_ledger.base import times
from dq_ledger.errors import DQError
from dq_ledger.gates.mending import MendPlan
from dq_ledger.gates.steps import ENDED
from dq_ledger.ledger.decisions import Step
from dq_ledger.ledger.runs import RunKey

# Airflow needs a moment to turn an event into a run, so a step is taken only if it still stands after this pause.
PAUSE_SECONDS = 2.0
# An event that has been queued for longer is stranded: Airflow leaves it until the next one comes.
_STRANDED = timedelta(minutes=2)
_PAGE = 100


class AirflowApiError(DQError):
    """Airflow's API cannot be reached, or refuses."""


class StepFailedError(DQError):
    """A step could not be taken, or did not help."""


class AirflowApi:
    """The few calls that a plan needs. The token is held in memory alone."""

    def __init__(self, client: httpx.Client, url: str) -> None:
        self._client, self.url = client, url

    def sign_in(self, token: str | None, login: tuple[str, str] | None) -> None:
        """Use the token, or else get one for the login."""
        if not token and login:
            answer = self._call("POST", "auth/token", json={"username": login[0], "password": login[1]})
            token = (answer or {}).get("access_token")
        if not (token and token.isascii() and token.isprintable()):
            raise AirflowApiError(f"there is no usable token for Airflow at {self.url}; set AIRFLOW_CLI_TOKEN to one")
        self._client.headers["Authorization"] = f"Bearer {token}"
        # Else a wrong address would make every DAG look deleted.
        if "dags" not in (self._call("GET", "api/v2/dags", params={"limit": 1}) or {}):
            raise AirflowApiError(f"{self.url} is not the address of an Airflow 3; give it with --airflow-url")

    def states(self, run: RunKey, task_id: str) -> Mapping[int, str | None]:
        path = _path(run.dag_id, "dagRuns", run.run_id, "taskInstances")
        found = self._list(path, "task_instances", task_id=task_id)
        return {each["map_index"]: each["state"] for each in found if each["task_id"] == task_id}

    def has_task(self, dag_id: str, task_id: str | None) -> bool:
        dag = self._call("GET", _path(dag_id))
        # A DAG whose file is broken is stale too, and will be back.
        if dag is None or (dag["is_stale"] and not dag["has_import_errors"]):
            return False
        return task_id is None or self._call("GET", _path(dag_id, "tasks", task_id)) is not None

    def unfinished_runs(self, dag_id: str) -> Sequence[str]:
        found = self._list(_path(dag_id, "dagRuns"), "dag_runs", state=["queued", "running"])
        return [each["dag_run_id"] for each in found]

    def is_about_to_start(self, dag_id: str) -> bool:
        events = (self._call("GET", _path(dag_id, "assets", "queuedEvents")) or {}).get("queued_events", [])
        if not any(times.now() - times.to_utc(each["created_at"]) < _STRANDED for each in events):
            return False
        queued = {each["asset_id"] for each in events}

        def is_met(part: Mapping[str, Any]) -> bool:
            if "all" in part or "any" in part:
                return all(map(is_met, part["all"])) if "all" in part else any(map(is_met, part["any"]))
            # Which asset an alias or a reference stands for is not told.
            return part.get("asset", {}).get("id") in (None, *queued)

        return is_met((self._call("GET", _path(dag_id)) or {}).get("asset_expression") or {})

    def is_paused(self, dag_id: str) -> bool:
        return bool((self._call("GET", _path(dag_id)) or {}).get("is_paused"))

    def take(self, step: Step) -> RunKey:
        """Clear the step's tasks with their downstream or, if it names no run, start one. Returns the run."""
        if step.run_id is None:
            started = self._call("POST", _path(step.dag_id, "dagRuns"), json={"logical_date": None})
            run_id = started and started["dag_run_id"]
        else:
            run_id = step.run_id if self.clear(step, dry_run=False) else None
        if not run_id:
            raise StepFailedError(f"Airflow has no such task in {step.dag_id}")
        return RunKey(step.dag_id, run_id)

    def clear(self, step: Step, *, dry_run: bool) -> list[str]:
        """Clear the step's tasks and everything downstream. Returns the ids of all those tasks."""
        mapped = step.map_index is not None and step.map_index >= 0
        tasks = [[step.task_id, step.map_index] if mapped else step.task_id, *step.also]
        request = {"dry_run": dry_run, "only_failed": False, "include_downstream": True, "task_ids": tasks}
        answer = self._call(
            "POST", _path(step.dag_id, "clearTaskInstances"), json=request | {"dag_run_id": step.run_id}
        )
        return sorted({each["task_id"] for each in answer["task_instances"]}) if answer else []

    def _list(self, path: str, name: str, **filters: Any) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        while page := self._call("GET", path, params={**filters, "limit": _PAGE, "offset": len(found)}):
            found += page[name]
            if not page[name] or len(found) >= page["total_entries"]:
                break
        return found

    def _call(self, method: str, path: str, **request: Any) -> Any:
        """The answer, or None if there is no such thing."""
        try:
            response = self._client.request(method, path, **request)
            if response.is_success:
                return response.json()
        except httpx.HTTPError as error:
            raise AirflowApiError(f"Airflow at {self.url} cannot be reached: {error}") from None
        except ValueError:
            raise AirflowApiError(
                f"{self.url} is not the address of an Airflow 3; give it with --airflow-url"
            ) from None
        if response.status_code == httpx.codes.NOT_FOUND:
            return None
        hint = {
            401: "your token or login is wrong, or has expired",
            403: "your token has expired, or you may not do that",
        }
        # The answer to a login may repeat what was sent.
        detail = hint.get(response.status_code, "" if path == "auth/token" else response.text[:300])
        raise AirflowApiError(f"Airflow at {self.url} answers {response.status_code} to {method} {path}: {detail}")


def _path(dag_id: str | None, *more: str) -> str:
    return "/".join(["api/v2/dags", *(quote(part or "", safe="") for part in (dag_id, *more))])


@contextmanager
def airflow_api(url: str, token: str | None, login: tuple[str, str] | None) -> Iterator[AirflowApi]:
    """Airflow's API at that address, signed in with the token or else the login."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or address.userinfo:
        raise AirflowApiError("Airflow's address must look like https://airflow.example.com, with no login in it")
    with httpx.Client(base_url=address, timeout=30) as client:
        api = AirflowApi(client, url.rstrip("/"))
        api.sign_in(token, login)
        yield api


def tasks_to_clear(plan: MendPlan, api: AirflowApi) -> Iterator[str]:
    """A line for each run that the plan clears, with its tasks. Downstream of a shared task may be other loads."""
    for step in plan.steps:
        if step.is_automatic and step.run_id and (tasks := api.clear(step, dry_run=True)):
            yield f"Will run again in run {step.run_id} of {step.dag_id}: {', '.join(tasks)}"


def apply_plan(
    agreed: MendPlan,
    plan_again: Callable[[], MendPlan],
    api: AirflowApi,
    *,
    timeout: timedelta,
    tell: Callable[[str], None],
) -> None:
    """Take the steps one by one. The plan is made again before each, so nothing is done that is no longer needed.

    Args:
        agreed: The plan that the user saw. No other DAG is touched, and no other failed load is repeated.
        plan_again: Gives the plan as it is now.
        api: Airflow.
        timeout: How long any one step may take.
        tell: Is given a line of progress.
    """
    dags, taken = {step.dag_id for step in agreed.steps}, set()
    loads = {_identity(step) for step in agreed.steps if step.action == "load"}
    previous, deadline = None, time.monotonic()
    while steps := [step for step in plan_again().steps if step.action != "repair"]:
        step = steps[0]
        if step.dag_id and (step.is_automatic or step.action == "wait") and api.is_paused(step.dag_id):
            raise StepFailedError(f"the DAG {step.dag_id} is paused; unpause it")
        if step != previous:
            deadline = time.monotonic() + timeout.total_seconds()
            if step.action == "wait":
                tell(step.text)
        if step != previous or step.action == "wait":
            previous = step
            _pause(deadline, step)
            continue
        what = _identity(step)
        if not step.is_automatic:
            raise StepFailedError(f"the next step is for you to take: {step.text}")
        if what in taken:
            raise StepFailedError(f"{step.task_id} of {step.dag_id} has run again, and that did not help: {step.why}")
        if step.dag_id not in dags:
            raise StepFailedError(f"the plan has changed, and now includes {step.dag_id}")
        # A load that failed half way may have left rows, which only a person can know.
        if step.action == "load" and what not in loads:
            raise StepFailedError(f"the plan has changed: a load has failed in run {step.run_id} of {step.dag_id}")
        tell(step.text)
        taken.add(what)
        _await(api, step, api.take(step), deadline)
        previous = None


def _identity(step: Step) -> object:
    return step.action, step.dag_id, step.run_id, step.task_id, step.map_index


def _await(api: AirflowApi, step: Step, run: RunKey, deadline: float) -> None:
    """Wait for the run to end. Its other tasks may fail for reasons of their own, but the step's must succeed."""
    while run.run_id in api.unfinished_runs(run.dag_id or ""):
        _pause(deadline, step)
    states = api.states(run, step.task_id or "")
    ours = [state for index, state in states.items() if step.map_index in (None, index)]
    if bad := [state for state in ours if state in ENDED and state not in ("success", "removed")]:
        link = f"{api.url}/dags/{quote(run.dag_id or '', safe='')}/runs/{quote(run.run_id, safe='')}"
        raise StepFailedError(f"{step.task_id} of {step.dag_id} ended as {bad[0]}; its log is at {link}")


def _pause(deadline: float, step: Step) -> None:
    if time.monotonic() > deadline:
        raise StepFailedError(f"this is taking longer than --timeout, and goes on in Airflow: {step.text}")
    time.sleep(PAUSE_SECONDS)
