"""Compaction as an Airflow task."""

from dataclasses import asdict
from typing import Any

from airflow.sdk import BaseOperator, Context

from dq_ledger.airflow.settings import airflow_ledger


class DQCompactOperator(BaseOperator):
    """Pack the ledger's history into larger files, so that a new machine reads it in few requests.

    Nothing is deleted. The task returns how many assets and events are packed, what it wrote, and any damage that it
    met.

    Args:
        **kwargs: The arguments of any Airflow operator, such as `task_id` and `retries`.

    Examples:
        >>> with DAG("compact_dq_ledger", schedule="@daily"):
        ...     compact = DQCompactOperator(task_id="compact")
    """

    def execute(self, context: Context) -> dict[str, Any]:
        from dq_ledger.query.segments import compact

        compaction = compact(airflow_ledger())
        for damage in compaction.damage:
            self.log.warning("%s", damage)
        self.log.info("%s", compaction)
        return asdict(compaction)
