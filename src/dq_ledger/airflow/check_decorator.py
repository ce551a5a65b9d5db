"""The `@task.dq_check` decorator."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from airflow.sdk.bases.decorator import DecoratedOperator, task_decorator_factory
from airflow.sdk.exceptions import AirflowSkipException

from dq_ledger.airflow.check_operator import DQCheckOperator
from dq_ledger.airflow.check_task import ImpliedOutlets
from dq_ledger.base.redact import refuse_contents

_RULE_FILES = (".yaml", ".yml")


class DecoratedCheck(DecoratedOperator, DQCheckOperator):
    """A check whose function returns the ruleset to use, the data to check, or None."""

    custom_operator_name = "@task.dq_check"
    template_fields: Sequence[str] = (*DecoratedOperator.template_fields, *DQCheckOperator.template_fields)

    def execute(self, context: Any) -> dict[str, Any]:
        keywords = {**self.determine_kwargs(context), **self.op_kwargs}
        with self._under_way(context):
            return self._check(context, self.python_callable(*self.op_args, **keywords))

    def _check(self, context: Any, returned: object) -> dict[str, Any]:
        from dq_ledger.rules.rule import DQRule
        from dq_ledger.rules.ruleset import RuleSet

        data = None
        if isinstance(returned, list) and returned and all(isinstance(item, DQRule) for item in returned):
            self.ruleset = RuleSet(name=self.task_id, rules=returned)
        elif isinstance(returned, RuleSet | Mapping) or self._is_rule_file(returned):
            self.ruleset = returned
        elif isinstance(returned, str | os.PathLike):
            refuse_contents(returned)
            self.conn_id = None if self.table else self.conn_id
            self.table, self.data_path = None, returned
        else:
            data = returned
        self.require_rules()
        if data is None:
            self.require_source()
        return self.check(context, data)

    @contextmanager
    def _under_way(self, context: Any) -> Iterator[None]:
        """The function may be killed, so a start is recorded before it, of all that is known without it."""
        from dq_ledger.producers.address import address_of

        start: AbstractContextManager[Any]
        if self.ruleset is None:
            source = {"source": self.conn_id, "table": self.table} if self.table else address_of(self.data_path, None)
            checked = {"ruleset": self.task_id, "where": self.partition_clause, "by": self.by, **source}
            start = self.begin(context, checked, incremental=True).under_way(AirflowSkipException, **checked)
        else:
            check, _, _ = self.prepare(context)
            start = check.under_way(self.begin(context, check.checked, incremental=True), skips=AirflowSkipException)
        with start as run_context:
            self._started = run_context.started
            yield

    def _is_rule_file(self, returned: object) -> bool:
        is_path = isinstance(returned, str | os.PathLike)
        return is_path and (self.ruleset is None or str(returned).lower().endswith(_RULE_FILES))


def dq_check(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """`@task.dq_check` makes a check task of a function, which chooses the rules or the data.

    Args:
        python_callable: The function. If it returns `None`, the task checks as its arguments say. A `RuleSet`, a dict,
            a list of `DQRule`s or the path of a `.yaml` file is used as the ruleset. A frame, a list of dicts or any
            other path is the data to check.
        **kwargs: The arguments of `DQCheckOperator`. With no `asset`, `table` or `data_path`, results are recorded
            under `DAG_ID/TASK_ID`.

    Examples:
        >>> @task.dq_check(asset=orders)
        ... def check(logical_date=None):
        ...     return "weekend.yaml" if logical_date.weekday() >= 5 else None
    """
    # The task returns the summary whatever the function's annotation says, so Airflow must not unroll it.
    arguments = {"multiple_outputs": False, **kwargs, "outlets": ImpliedOutlets(kwargs)}
    return task_decorator_factory(python_callable, decorated_operator_class=DecoratedCheck, **arguments)
