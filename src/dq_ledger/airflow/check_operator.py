"""The task that checks an asset."""

from typing import TYPE_CHECKING, Any

from dq_ledger.airflow.callbacks import with_dead_check_marked
from dq_ledger.airflow.check_task import CheckTask, ImpliedOutlets

if TYPE_CHECKING:
    from dq_ledger.producers.report import Report


class DQCheckOperator(CheckTask):
    """Check a table or files, record the results, and fail if they block. docs/operators.md has the arguments.

    >>> DQCheckOperator(task_id="check", asset=orders, partition_clause="day = '{{ ds }}'")
    """

    records_results = True
    ui_color = "#dff3e8"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not hasattr(self, "python_callable"):
            self.require_rules()
            self.require_source()

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Airflow's `partial`, with the asset as an outlet: a mapped task's `__init__` only runs on the worker."""
        partial = super().partial(**kwargs | {"outlets": ImpliedOutlets(kwargs)})
        partial.kwargs.update(with_dead_check_marked(partial.kwargs))
        return partial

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
