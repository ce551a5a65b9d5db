"""Give a DAG that knows nothing of data quality the checks, gates and lineage of a project's assets.

This runs in each DAG's parse, so it loads neither rules nor the real operators. See `StandIn`.
"""

import logging
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator

from dq_ledger.airflow import internals, wiring
from dq_ledger.airflow.callbacks import mark_unchecked, with_dead_check_marked
from dq_ledger.airflow.wiring import event_key, is_named
from dq_ledger.base.names import asset_name, listed
from dq_ledger.errors import DQError
from dq_ledger.project.file import Project, read_project

log = logging.getLogger(__name__)

OFF_TAG, OBSERVE_TAG = "dq:off", "dq:observe"
# A DAG's `default_args` give our tasks their retries and callbacks, but must not change when they run.
_FIXED: dict[str, Any] = {"depends_on_past": False, "wait_for_downstream": False, "do_xcom_push": True}
_FIXED |= {"pre_execute": None, "post_execute": None, "multiple_outputs": False}
# Under any other trigger rule, one more task upstream would change what a task is for.
_WAITING_FOR_ALL = ("all_success", "none_failed")


class StandIn(BaseOperator):
    """A check or a gate of a project, until it runs. Then the real operator takes its place."""

    def __init__(self, *, project_file: Path | None, observe: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project_file, self.observe = project_file, observe

    def prepare_for_execution(self) -> Any:
        from dq_ledger.airflow.project_tasks import real_task

        return internals.in_place_of(self, real_task(self))


class DQProjectCheck(StandIn):
    """Checks one asset. It emits the `outlets` in place of the `loaders`, the tasks that built it."""

    records_results = True
    ui_color = "#dff3e8"

    def __init__(self, *, checked: str, loaders: Iterable[str] = (), alerts: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.recorded_as, self.loaders, self.alerts = checked, tuple(loaders), alerts or {}
        for name, callbacks in with_dead_check_marked(vars(self)).items():
            setattr(self, name, callbacks)


class DQProjectGate(StandIn):
    """Holds a DAG back while one asset of its schedule has a fault."""

    ui_color = "#fdf0d5"
    _can_skip_downstream = True
    # What it does is for the project and the settings to say.
    on_block = policy = None

    def __init__(self, *, gated: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gated_assets = [gated]


def left_alone(dag: Any) -> str | None:
    """Why nothing is attached to the DAG, if that is so."""
    if OFF_TAG in dag.tags:
        return f"it has the tag {OFF_TAG}"
    return "it is wired by hand" if any(map(wiring.is_ours, dag.tasks)) else None


def attach(dag: Any, file: Path | None, *, observe: bool) -> None:
    """Add a check after the tasks that load each of the project's assets, and a gate for each in the schedule."""
    loaders: dict[str, list[Any]] = {}
    for task in dag.tasks:
        # A task that branches would skip its check, and a teardown is no part of the run's result.
        if not (task.is_teardown or internals.skips_downstream(task)):
            for name in dict.fromkeys(asset_name(each) for each in task.outlets if is_named(each)):
                loaders.setdefault(name, []).append(task)
    schedule = list(wiring.schedule_assets(dag))
    if not (loaders or schedule) or left_alone(dag):
        return
    wired = _Attachment(dag, file, observe or OBSERVE_TAG in dag.tags)
    roots = [task for task in dag.roots if not task.is_teardown]
    checks = [wired.check(name, tasks) for name, tasks in loaders.items() if wired.has_rules(name)]
    for name, tasks in loaders.items():
        for task in tasks if wired.has(name) else ():
            wired.follow(task, name)
    for check in checks:
        wired.hold_readers(check)
    # Which asset an alias or a URI stands for is only known once the DAG runs.
    for asset in {_label(each): each for each in schedule}.values():
        if not is_named(asset) or wired.has_rules(asset_name(asset)):
            wired.gate(asset, roots)


def task_id_of(dag: Any, prefix: str, name: str, group: Any = None) -> str:
    """An id for a new task of that group, which is the same in each parse."""
    label = prefix + "_".join(re.findall(r"\w+", name))[-100:]
    while (group or dag.task_group).child_id(label) in dag.task_group.used_group_ids:
        label += "_"
    return label


class _Attachment:
    def __init__(self, dag: Any, file: Path | None, observe: bool) -> None:
        self.dag, self.file, self.observe = dag, file, observe
        self.project: Project | None = None
        try:
            self.project = read_project(file)
        except DQError as error:  # Then any asset may be the project's. The tasks find out when they run.
            log.error("%s", error)

    def has(self, asset: str) -> bool:
        return self.project is None or asset in self.project

    def has_rules(self, asset: str) -> bool:
        return self.project is None or self.project.may_check(asset)

    def upstream(self, asset: str) -> list[str]:
        with suppress(DQError):
            return self.project[asset].upstream if self.project else []
        return []

    def check(self, asset: str, loaders: list[Any]) -> DQProjectCheck:
        """One check for all of the asset's loaders, since one of them may bring only a part of a load."""
        first, group = loaders[0], loaders[0].task_group
        if first.get_closest_mapped_task_group() or any(task.task_group.group_id != group.group_id for task in loaders):
            group = None
        check = DQProjectCheck(
            task_id=task_id_of(self.dag, "dq_check_", asset, group),
            checked=asset,
            loaders=[task.task_id for task in loaders],
            outlets=[next(each for each in first.outlets if is_named(each) and asset_name(each) == asset)],
            inlets=[each for task in loaders for each in task.inlets],
            trigger_rule="all_success" if self.dag.fail_fast else "none_failed_min_one_success",
            task_group=group,
            queue=first.queue,
            **self._arguments(),
        )
        check.set_upstream(loaders)
        return check

    def follow(self, loader: Any, asset: str) -> None:
        """Record it if the loader fails. If it succeeds, leave its event to the check, or else record its lineage."""
        after = _hand_over if self.has_rules(asset) else partial(_record_lineage, self.file, self.observe)
        on_success: Callable[..., Any] = partial(after, asset)
        on_failure: Callable[..., Any] = mark_unchecked(asset)
        if self.project is None:
            # The run may be from before the mistake, and then has no check to send the event of any other asset.
            on_success, on_failure = (partial(_if_guarded, self.file, asset, x) for x in (on_success, on_failure))
        internals.add_post_execute(loader, on_success)
        loader.on_failure_callback = [on_failure, *listed(loader.on_failure_callback)]

    def hold_readers(self, check: DQProjectCheck) -> None:
        """A later task of this DAG that is known to read the asset waits for its check."""
        before = check.get_flat_relative_ids(upstream=True)
        later = {each for loader in check.upstream_list for each in loader.get_flat_relative_ids(upstream=False)}
        for task in (self.dag.get_task(each) for each in sorted(later - before)):
            if isinstance(task, StandIn) or task.trigger_rule not in _WAITING_FOR_ALL:
                continue
            built = [asset_name(each) for each in task.outlets if is_named(each)]
            inputs = {*(asset_name(each) for each in task.inlets if is_named(each))}
            if check.recorded_as in inputs.union(*map(self.upstream, built)):
                check.set_downstream(task)

    def gate(self, asset: Any, roots: list[Any]) -> None:
        gate = DQProjectGate(
            task_id=task_id_of(self.dag, "dq_gate_", _label(asset)),
            gated=asset,
            trigger_rule="all_success",
            inlets=[],
            outlets=[],
            **self._arguments(),
        )
        for root in roots:
            # With nothing upstream, its trigger rule meant nothing until now.
            root.trigger_rule = gate.trigger_rule
            gate.set_downstream(root)

    def _arguments(self) -> dict[str, Any]:
        return {"dag": self.dag, "project_file": self.file, "observe": self.observe, **_FIXED}


def _label(asset: Any) -> str:
    return asset_name(asset.uri if isinstance(asset, internals.reference_types()[1]) else asset)


def _hand_over(asset: str, context: Any, result: Any = None) -> None:
    """Take the event from a loader that has succeeded. Until now it kept its outlet, which its code may use."""
    task = context["ti"].task
    for outlet in (each for each in task.outlets if is_named(each) and asset_name(each) == asset):
        if told := internals.event_contents(context["outlet_events"][outlet]):
            context["ti"].xcom_push(event_key(asset), told)
    task.outlets = [each for each in task.outlets if not (is_named(each) and asset_name(each) == asset)]


def _record_lineage(file: Path | None, observe: bool, asset: str, context: Any, result: Any = None) -> None:
    from dq_ledger.airflow.project_tasks import record_build

    record_build(file, asset, context, observe=observe)


def _if_guarded(file: Path | None, asset: str, hook: Callable[..., Any], context: Any, result: Any = None) -> None:
    from dq_ledger.airflow.project_tasks import seems_guarded

    if seems_guarded(file, asset):
        hook(context)
