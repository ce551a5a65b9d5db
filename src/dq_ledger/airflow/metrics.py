"""Send each asset's gauges through Airflow's own StatsD or OpenTelemetry set-up."""

import re
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING

from airflow.sdk import BaseOperator, Context, conf

from dq_ledger.airflow import internals
from dq_ledger.airflow.settings import airflow_ledger
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger


class DQMetricsOperator(BaseOperator):
    """Send every asset's score, open faults and held consumers to the backend in Airflow's `[metrics]` section.

    Args:
        **kwargs: The arguments of any Airflow operator, such as `task_id` and `retries`.

    Examples:
        >>> with DAG("dq_metrics", schedule="*/5 * * * *"):
        ...     send = DQMetricsOperator(task_id="send")
    """

    def execute(self, context: Context) -> None:
        from dq_ledger.query.connection import Views
        from dq_ledger.query.database import records
        from dq_ledger.query.gates import held
        from dq_ledger.query.gauges import readings, statuses

        if not _any_on("statsd_on", "statsd_datadog_enabled", "otel_on"):
            raise DQError("Airflow sends no metrics; set statsd_on or otel_on in the [metrics] section of airflow.cfg")
        with Views(airflow_ledger()).connection() as views:
            holds = held(views)
            assets = records(views.execute(f"SELECT asset, status, score FROM {statuses(holds)}"))
            _send(readings(assets, records(views.execute("FROM open_faults")), holds))
        self.log.info("Sent the gauges of %d assets", len(assets))


def send_after_check(ledger: "Ledger", asset: str) -> None:
    """Send the two gauges that a check can know from its own asset's record, if Airflow sends metrics at all."""
    if not _any_on("statsd_on", "statsd_datadog_enabled", "otel_on"):
        return
    from dq_ledger.base.times import now
    from dq_ledger.ledger.history import pool
    from dq_ledger.ledger.overdue import overdue
    from dq_ledger.ledger.reader import Reader

    with suppress(DQError):  # The results are recorded, and a gauge is no reason to fail their task.
        reader, moment = Reader(ledger), now()
        history = reader.history(asset)
        faults = reader.unwaived(
            asset, [*history.faults(history.head).values(), *overdue(history.carry(history.head), moment)], moment
        )
        closing = [fault for fault in faults if fault.closes_gates(moment)]
        newest = max(history.carry(history.head).rulesets.values(), key=lambda run: (run.as_of, run.last), default=None)
        runs = pool(history.latest_of_run(newest.key)) if newest else []
        scores = [("score", asset, float(run.score)) for run in runs if run.score is not None]
        _send([*scores, ("open_faults", asset, len(closing))])


def _any_on(*settings: str) -> bool:
    return any(conf.getboolean("metrics", name, fallback=False) for name in settings)


def _send(readings: Iterable[tuple[str, str, float]]) -> None:
    has_tags = _any_on("otel_on", "statsd_datadog_enabled", "statsd_influxdb_enabled")
    for gauge, asset, value in readings:
        # Names in another script all become underscores, and one asset's zero must not end another's alarm.
        mark = "" if asset.isascii() else f"-{sha256(asset.encode(errors='replace')).hexdigest()[:8]}"
        if has_tags:
            internals.gauge(f"dq.{gauge}", value, {"asset": re.sub(r"[^\w./-]", "_", asset, flags=re.ASCII) + mark})
        else:
            internals.gauge(f"dq.{gauge}.{re.sub(r'[^A-Za-z0-9-]', '_', asset)[:200]}{mark}", value, None)
