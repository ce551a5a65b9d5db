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
    """Check a table or files, record the results, and fail if they block. docs/operators.md has the arguments.

    >>> DQCheckOperator(task_id="check", asset=orders, by="day")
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
