"""Compaction as an Airflow task."""

from dataclasses import asdict
from typing import Any

from airflow.sdk import BaseOperator, Context

from dq_ledger.airflow.settings import airflow_ledger


class DQCompactOperator(BaseOperator):
    """Add segments to the ledger, so that a new machine reads its history in few requests. Nothing is deleted.

    It returns how many assets and events the segments cover, what it wrote, and any damage that it met.

    >>> with DAG("compact_dq_ledger", schedule="@daily"):
    ...     DQCompactOperator(task_id="compact")
    """

    def execute(self, context: Context) -> dict[str, Any]:
        from dq_ledger.query.segments import compact

        compaction = compact(airflow_ledger())
        for damage in compaction.damage:
            self.log.warning("%s", damage)
        self.log.info("%s", compaction)
        return asdict(compaction)
