"""What the stand-ins of attaching.py become when they run."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout

from dq_ledger.airflow import internals
from dq_ledger.airflow.callbacks import mark_unchecked, record_lineage
from dq_ledger.airflow.check_operator import DQCheckOperator
from dq_ledger.airflow.gate_operator import DQGateOperator
from dq_ledger.airflow.settings import airflow_ledger
from dq_ledger.airflow.task_context import concrete_names
from dq_ledger.airflow.wiring import event_key, is_gate, is_named
from dq_ledger.base.names import asset_name, listed
from dq_ledger.errors import DQError
from dq_ledger.ledger.history import History
from dq_ledger.project.file import Entry, ProjectError, read_project

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

log = logging.getLogger(__name__)


def real_task(stand_in: Any) -> BaseOperator:
    """The operator that does the stand-in's work. It is in no DAG yet, and has only the arguments that are ours."""
    try:
        return _gate(stand_in) if is_gate(stand_in) else _check(stand_in)
    except (DQError, TypeError) as error:  # Airflow raises the second for an unknown key of `gate`.
        return _WithoutProject(task_id=stand_in.task_id, problem=error)


def _check(stand_in: Any) -> BaseOperator:
    entry = read_project(stand_in.project_file)[stand_in.recorded_as]
    targets = _targets(entry.keys)
    alerts = {"fail": targets, "recover": targets} | {kind: given for kind, given in stand_in.alerts.items() if given}
    return _Check(
        task_id=stand_in.task_id,
        entry=entry,
        retry_on_failure=False,
        **{f"on_{kind}": given for kind, given in alerts.items()},
        **entry.check_arguments(),
        # A check that follows no load says nothing of what the asset was built from.
        **(entry.lineage_arguments() if stand_in.loaders else {}),
    )


def _gate(stand_in: Any) -> BaseOperator:
    project, [asset] = read_project(stand_in.project_file), stand_in.gated_assets
    keys = project[asset_name(asset)].keys if is_named(asset) else project.defaults
    policy: dict[str, Any] = dict(keys.get("gate", {})) | ({"on_block": "warn"} if stand_in.observe else {})
    return _Gate(task_id=stand_in.task_id, asset=asset, on_close=_targets(keys), **policy)


def _targets(keys: "Mapping[str, Any]") -> "list[Callable[[Any], object]]":
    """The notifiers and functions that `alert` names. One that is missing must not stop a check."""
    targets = []
    for path in listed(keys.get("alert")):
        try:
            targets.append(import_target(path))
        except DQError:
            log.exception("Nobody is alerted through %s", path)
    return targets


def import_target(path: object) -> "Callable[[Any], object]":
    """The notifier or function of that import path."""
    try:
        target: Callable[[Any], object] = resolve_name(str(path))
    except Exception as error:
        raise ProjectError(f"alert: {path} cannot be imported: {error}; write it like module.name") from None
    if not callable(target):
        raise ProjectError(f"alert: {path} is not a notifier or a function")
    return target


@contextmanager
def _observing(task: Any) -> Iterator[None]:
    """Under `observe`, whatever would have failed the task is only logged."""
    try:
        yield
    except (Exception, AirflowTaskTimeout) as error:
        if not task.observe:
            raise
        task.log.warning("Under [dq] attach = enforce, this task would have failed: %s", error)


def _take_over_events(task: Any, context: Any) -> None:
    """Put on the check's events what the loaders put on theirs."""
    for outlet in task.outlets:
        for loader in task.loaders:
            pulled = context["ti"].xcom_pull(task_ids=loader, key=event_key(task.recorded_as))
            for told in filter(None, [pulled] if isinstance(pulled, dict) else pulled or ()):
                internals.add_to_event(context["outlet_events"][outlet], told)


class _Check(DQCheckOperator):
    def __init__(self, *, entry: Entry, **kwargs: Any) -> None:
        self._url = entry.table and entry.keys.get("source")
        # The operator asks each table for a connection, and `source` answers with the URL instead.
        conn_id = entry.keys.get("conn_id") or (self._url and "source")
        place = {"table": entry.table, "data_path": entry.data_path, "partition_clause": entry.keys.get("where")}
        super().__init__(asset=entry.name, ruleset=entry.ruleset(), conn_id=conn_id, **place, **kwargs)

    def source(self) -> Any:
        return self._url or super().source()

    def execute(self, context: Any) -> Any:
        _take_over_events(self, context)
        with _observing(self):
            return super().execute(context)


class _Gate(DQGateOperator):
    project_file: Path

    def execute(self, context: Any) -> None:
        with _observing(self):
            if self._resolve(context):
                super().execute(context)

    def resume(self, context: Any, event: dict[str, Any]) -> None:
        if self._resolve(context):
            super().resume(context, event)

    def _resolve(self, context: Any) -> list[str]:
        """Gate only those of an alias's assets that the project checks."""
        project = read_project(self.project_file)
        names = [name for asset in self.gated_assets for name in concrete_names(context, asset)]
        self.gated_assets = [x for x in names if project.may_check(asset_name(x))]
        return self.gated_assets


class _WithoutProject(BaseOperator):
    """A check or a gate whose project has a mistake. It stops what the project may guard, and lets the rest go on."""

    project_file: Path | None

    def __init__(self, *, problem: Exception, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problem = problem

    def execute(self, context: Any) -> None:
        own = vars(self)
        if is_check := "recorded_as" in own:
            _take_over_events(self, context)
        with _observing(self):
            for name in [own["recorded_as"]] if is_check else concrete_names(context, own["gated_assets"][0]):
                if seems_guarded(self.project_file, asset_name(name)):
                    if is_check and own["loaders"]:
                        mark_unchecked(name)(context)
                    raise self._failure()
            if is_check:
                self.outlets = []  # The loaders have sent their own events.
            elif not _text_of(self.project_file).strip():  # Nothing tells whether the asset should have been checked.
                raise self._failure()
        self.log.error("%s", self.problem)

    def _failure(self) -> Exception:
        return AirflowFailException(f"{self.problem}\nCorrect the project file, then clear this task.")


def seems_guarded(file: Path | None, asset: str) -> bool:
    """Whether a project that cannot be read may have the asset: its text names it, or it has been checked."""
    is_in_text = re.search(rf"(?<!\w){re.escape(asset)}(?!\w)", _text_of(file))
    return bool(is_in_text) or History(airflow_ledger(), asset).head > 0


def _text_of(file: Path | None) -> str:
    with suppress(OSError):
        return file.read_text("utf-8", "replace") if file else ""
    return ""


def record_build(file: Path | None, asset: str, context: Any, *, observe: bool) -> None:
    """Record the lineage of an asset that has no rules."""
    try:
        entry = read_project(file)[asset]
        record_lineage(asset, whole=entry.keys.get("whole", False), **entry.lineage_arguments())(context)
    except Exception:
        if not observe:
            raise
        log.exception("The lineage of %s was not recorded", asset)
