"""The task that screens a batch, and its decorator."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from airflow.sdk import Asset
from airflow.sdk.bases.decorator import DecoratedOperator, task_decorator_factory

from dq_ledger.airflow.check_task import CheckTask, ImpliedOutlets
from dq_ledger.base.names import asset_name, source_asset
from dq_ledger.base.redact import refuse_contents, source_address
from dq_ledger.errors import DQError
from dq_ledger.screening.thresholds import checked

_OF_CHECKS = ("ruleset", "rules", "table", "partition_clause", "staged", "quarantine")
# XCom is a row in Airflow's database. The ledger has every issue.
_ISSUES_IN_XCOM = 100


class DQScreenOperator(CheckTask):
    """Screen a batch without any rules, record the verdict, and fail if it is BLOCK.

    Otherwise the task emits an event of the asset `source/NAME`. It returns a summary and the report, never the rows.

    Args:
        source: The name of the batch's source. Batches of one name share a baseline.
        rows: The batch, usually another task's output: a list of dicts, a frame or a path. Templated.
        data_path: A path, glob or URL of files, in place of `rows`. Templated.
        conn_id: The Airflow connection with the credentials for `data_path`. Templated.
        reader: How to read files, such as `{"delimiter": ";"}`. By default this is detected. Templated.
        thresholds: Limits that replace the defaults and the stored ones, as for `set_thresholds`.
        fail_on: "warn" makes warnings block too. By default the stored setting, or else "error".
        rebaseline: Make this batch the new baseline. It may be a template, such as "{{ params.rebaseline }}".
        dead_letter: A folder or URL in which a blocked batch is kept. Templated.
        dead_letter_conn_id: The Airflow connection with the credentials for `dead_letter`.
        partition: A label for the batch, on which gates can select. Templated. By default the run's partition key.
        upstream: The assets that the batch was built from, besides the task's inlets and its DAG's schedule.
        emit: `False` keeps the asset out of the task's outlets. By default `True`.
        retry_on_failure: `False` spends no retries on a blocked batch. By default `True`.
        on_fail: Notifiers or functions to call when a rule begins to block, or the source cannot be reached. A dict
            routes them by owner.
        on_warn: The same, for when a rule begins to miss without blocking.
        on_recover: The same, for when a rule that was alerted to passes again.
        repeat_alerts: Alert on every run while the problem lasts. By default only a change is alerted to.
        **kwargs: The arguments of any Airflow operator, such as `task_id` and `retries`.

    Examples:
        >>> incoming = DQScreenOperator(task_id="screen", source="orders", data_path="s3://in/{{ ds }}.csv")
    """

    template_fields: Sequence[str] = (*CheckTask.template_fields, "rows", "rebaseline")
    records_results = True
    ui_color = "#e3eefb"

    def __init__(
        self,
        *,
        source: str,
        rows: Any = None,
        thresholds: Mapping[str, Any] | None = None,
        fail_on: str | None = None,
        rebaseline: bool | str = False,
        **kwargs: Any,
    ) -> None:
        name, task = source_asset(source), kwargs.get("task_id")
        if asset_name(asset := kwargs.pop("asset", None) or Asset(name)) != name:
            raise DQError(f"task {task}: a screen of {source!r} is recorded as the asset {name}; leave asset out")
        if refused := [key for key in _OF_CHECKS if kwargs.get(key)]:
            raise DQError(f"task {task}: a screen does not take {refused[0]}; use DQCheckOperator for that")
        super().__init__(asset=asset, **kwargs)
        self.rows, self.rebaseline, self.thresholds = rows, rebaseline, checked(thresholds, fail_on)
        if not hasattr(self, "python_callable") and (rows is None) == (self.data_path is None):
            raise DQError(f"task {task}: say what to screen: either rows= or data_path=")

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Airflow's `partial`, with the source's asset as an outlet."""
        return super().partial(**_with_asset(kwargs))

    def execute(self, context: Any) -> dict[str, Any]:
        return self.screen(context, self.rows)

    def screen(self, context: Any, data: Any) -> dict[str, Any]:
        """Judge the data or else the task's files, record the verdict, and fail if it blocks."""
        from dq_ledger.airflow.task_context import announce
        from dq_ledger.producers.task_runs import waived_rules
        from dq_ledger.screening.screens import CHECKED, Screen

        refuse_contents(data)
        if isinstance(data, str | os.PathLike):
            self.data_path = os.fspath(data)
        data = self.data_path if data is None else data
        run_context = self.begin(context, CHECKED, builds=True)
        shown = run_context.scrub(source_address(data)) if isinstance(data, str | os.PathLike) else None
        rebaseline = str(self.rebaseline).strip().lower() in ("true", "1", "yes")  # A template gives text.
        report = Screen(run_context, self.thresholds, rebaseline=rebaseline).run(
            data,
            self.engine_options,
            self.open_dead_letter(run_context),
            **self.lineage_fields(context, shown, None, reachable=True),
        )
        self.recorded_check = report.task_run
        self.log.info("Screened, and recorded at position %d\n%s", report.task_run.position, report)
        told = report.to_dict()
        told["issues"] = {kind: dict(list(each.items())[:_ISSUES_IN_XCOM]) for kind, each in told["issues"].items()}
        told["drift"] = told["drift"][:_ISSUES_IN_XCOM]
        summary = told | announce(context, self.asset, report.task_run, run_context.ledger)
        if report.is_blocked and waived_rules(run_context.ledger, report.task_run)[1]:
            if self.do_xcom_push:
                context["ti"].xcom_push("return_value", summary)
            self.fail_if_blocked(report)
        return summary


class DecoratedScreen(DecoratedOperator, DQScreenOperator):
    """A screen whose function returns the batch."""

    custom_operator_name = "@task.dq_screen"
    template_fields: Sequence[str] = (*DecoratedOperator.template_fields, *DQScreenOperator.template_fields)

    def execute(self, context: Any) -> dict[str, Any]:
        keywords = {**self.determine_kwargs(context), **self.op_kwargs}
        return self.screen(context, self.python_callable(*self.op_args, **keywords))


def dq_screen(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """`@task.dq_screen` makes a screening task of a function that returns the batch.

    Args:
        python_callable: The function. It returns a list of dicts, a frame or a path.
        **kwargs: The arguments of `DQScreenOperator`, except `rows`.

    Examples:
        >>> @task.dq_screen(source="refunds")
        ... def refunds():
        ...     return [{"id": 1, "amount": 20}]
    """
    # The task returns the summary whatever the function's annotation says, so Airflow must not unroll it.
    arguments = {"multiple_outputs": False, **_with_asset(kwargs)}
    return task_decorator_factory(python_callable, decorated_operator_class=DecoratedScreen, **arguments)


def _with_asset(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A mapped task's `__init__` only runs on the worker, too late to give it an outlet."""
    if "source" not in arguments:
        return dict(arguments)
    named = {"asset": Asset(source_asset(arguments["source"])), **arguments}
    return named | {"outlets": ImpliedOutlets(named)}
