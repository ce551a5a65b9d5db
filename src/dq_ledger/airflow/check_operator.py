"""The task that checks an asset."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from dq_ledger.airflow.assets import quality_settings
from dq_ledger.airflow.callbacks import with_dead_check_marked
from dq_ledger.airflow.check_task import CheckTask, ImpliedOutlets
from dq_ledger.engine.slices.slicing import Slicing, SlicingError

if TYPE_CHECKING:
    from dq_ledger.producers.checks import Check
    from dq_ledger.producers.report import Report


class DQCheckOperator(CheckTask):
    """Check a table or files, record the results in the ledger, and fail if they block.

    The task returns a summary of the results, which its asset event carries too. Each rule's `where` and `sql` are
    templated.

    Args:
        asset: An `Asset`, or just a name to record under. By default `CONN_ID/TABLE`, or the unrendered `data_path`. An
            asset from `asset_quality` supplies defaults for the rules, the source and `by`.
        ruleset: A `RuleSet`, a dict, another task's result, or a path relative to the DAG file, which is read when the
            task runs. Templated.
        rules: A list of rules, in place of `ruleset`. They form a ruleset that is named after the task.
        column_mapping: The argument of Airflow's `SQLColumnCheckOperator`, in place of rules.
        checks: The argument of Airflow's `SQLTableCheckOperator`, in place of rules.
        accept_none: With `column_mapping` or `checks`, accept a table with no rows. By default `False`.
        conn_id: The Airflow connection of the database or, with `data_path`, of the bucket. Templated.
        table: The table's name. Templated.
        database: The database, if it is not the connection's own. Templated. The hooks of BigQuery, ODBC, Redshift,
            SQLite and Trino ignore it, so there it is refused: give the table's full name.
        hook_params: Further arguments of the connection's hook. Templated.
        data_path: A path, glob or URL of files, in place of a table. Templated.
        reader: How to read files, such as `{"delimiter": ";"}`. By default this is detected. Templated.
        partition_clause: SQL that picks the rows, such as "day = '{{ ds }}'". Templated. By default all rows.
        query_timeout: The time limit of each query, such as "10m". By default one hour.
        by: Check each value of this column as a slice of its own, if it is new, has changed or is the newest. It may
            also be several columns, or SQL.
        lookback: With `by`, how far back from the run's `as_of` to look for slices. By default "30d".
        changed: With `by`, a column that rises when a row is updated, such as `updated_at`. Only for tables.
        partition: A label for the rows, on which gates can select. Templated. By default the run's partition key.
        whole: These rows replace all earlier rows of the partition or, without a partition, of the asset, as a snapshot
            does. By default `False`.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never". By default "error".
        retry_on_failure: `False` spends no retries on data that blocks. A source that cannot be reached is still
            retried. By default `True`.
        emit: `False` keeps the asset out of the task's outlets. By default `True`.
        every: How often new data comes, such as "1d". Once two loads are missing, the asset is overdue. By default the
            DAG's timetable decides, if the DAG also loads the asset.
        recheck: Also check again a few earlier slices that have an open fault. By default `True`.
        staged: The data is not published yet, so the results count only after `promote`. By default `False`.
        upstream: The assets that this one was built from, besides the task's inlets and its DAG's schedule.
        reads: How much of its inputs the build read: "all", "new" or a period such as "7d". Give one value, or a dict
            by input.
        view: The asset is a view with no data of its own, so gates judge its inputs as they are now. By default
            `False`.
        quarantine: A folder or URL to which the failing rows are written. Templated.
        quarantine_conn_id: The Airflow connection with the credentials for `quarantine`.
        quarantine_limit: The most failing rows to write. By default 100,000.
        diagnose: Also log which groups of rows the failures are in. By default `False`.
        dead_letter: A folder or URL in which blocked files or frames are kept whole. Templated.
        dead_letter_conn_id: The Airflow connection with the credentials for `dead_letter`.
        on_fail: Notifiers or functions to call when a rule begins to block, or the source cannot be reached. A dict
            routes them by owner.
        on_warn: The same, for when a rule begins to miss without blocking.
        on_recover: The same, for when a rule that was alerted to passes again.
        repeat_alerts: Alert on every run while the problem lasts. By default only a change is alerted to.
        **kwargs: The arguments of any Airflow operator, such as `task_id` and `retries`.

    Examples:
        >>> with DAG("load_orders", schedule="@daily"):
        ...     check = DQCheckOperator(task_id="check", asset=orders, by="day")
    """

    records_results = True
    reads_stream = False
    ui_color = "#dff3e8"

    def __init__(
        self,
        *,
        by: str | None = None,
        lookback: str | timedelta | None = None,
        changed: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        others = {name: getattr(self, name) for name in ("partition", "whole", "staged", "dead_letter")}
        others["a stream"] = self.reads_stream
        # A task that says for itself which rows it checks does not go by its asset's slices.
        if by is None and not (self.partition_clause or any(others.values())):
            settings = quality_settings(self.asset)
            by, lookback = settings.get("by"), lookback or settings.get("lookback")
            changed = changed or settings.get("changed")
        self.by, self.lookback, self.changed = by, lookback, changed
        try:
            Slicing.of(by, lookback, changed, None, **others)
        except SlicingError as error:
            raise SlicingError(f"task {self.task_id}: {error}") from None
        if not hasattr(self, "python_callable"):
            self.require_rules()
            self.require_source()

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Airflow's `partial`, with the asset as an outlet: a mapped task's `__init__` only runs on the worker."""
        partial = super().partial(**kwargs | {"outlets": ImpliedOutlets(kwargs)})
        partial.kwargs.update(with_dead_check_marked(partial.kwargs))
        return partial

    def new_check(self, context: Any, table: str | None = None) -> "Check":
        check = super().new_check(context, table)
        check.slicing = Slicing.of(self.by, self.lookback, self.changed)
        return check

    def execute(self, context: Any) -> dict[str, Any]:
        return self.check(context)

    def check(self, context: Any, data: Any = None) -> dict[str, Any]:
        """Evaluate, record, and fail if blocked."""
        report = self.evaluate(context, data)
        return self.conclude(context, report, self.announce(context, report))

    def conclude(self, context: Any, report: "Report", summary: dict[str, Any]) -> dict[str, Any]:
        """Return the summary or, if the report blocks, push it and fail."""
        if (report.blocked or report.unreachable) and self.do_xcom_push:
            context["ti"].xcom_push("return_value", summary)
        self.fail_if_blocked(report)
        return summary
