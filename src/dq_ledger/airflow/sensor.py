"""A sensor that waits for good data."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue, conf

from dq_ledger.airflow.assets import quality_settings
from dq_ledger.airflow.check_task import CheckTask
from dq_ledger.airflow.gate_operator import GateTask, take_policy_keys
from dq_ledger.alerts.alert import Routes
from dq_ledger.base.times import now, to_utc
from dq_ledger.gates.policy import QualityPolicy

# A check takes the others too.
_POLICY_KEYS = QualityPolicy.model_fields.keys() - {"ruleset", "partition", "upstream", "reads"}


def _has_rules(asset: Any, arguments: dict[str, Any]) -> bool:
    given = ("ruleset", "rules", "column_mapping", "checks", "table", "data_path")
    return asset is None or any(arguments.get(name) is not None for name in given) or bool(quality_settings(asset))


class DataQualitySensor(BaseSensorOperator, GateTask, CheckTask):
    """Wait until an asset meets a policy, or until rules pass on a source.

    With a policy, or with no rules, it waits as a gate does. Otherwise it checks the source at each poke, and records
    the attempt that passes.

    Args:
        asset: The asset or its name. With a policy, it may be a list of them.
        policy: A `QualityPolicy` to wait for.
        deferrable: Free the worker while waiting. By default Airflow's `[operators] default_deferrable`.
        on_close: With a policy, notifiers or functions to call when a new cause holds the sensor back.
        **kwargs: Either the arguments of `QualityPolicy`, or those of `DQCheckOperator` except `by`, `lookback` and
            `changed`. Also those of any Airflow sensor, such as `mode`, `poke_interval` and `timeout`.

    Examples:
        >>> good = DataQualitySensor(task_id="good", asset=orders, min_score=0.95, deferrable=True)
        >>> landed = DataQualitySensor(task_id="landed", ruleset="orders.yaml", data_path="s3://in/{{ ds }}.csv")
    """

    template_fields: Sequence[str] = (*GateTask.template_fields, *CheckTask.template_fields)
    _can_skip_downstream = True

    def __init__(
        self, *, asset: Any = None, policy: QualityPolicy | None = None, deferrable: bool | None = None, **kwargs: Any
    ) -> None:
        self.waits_for_policy = (
            policy is not None or not _POLICY_KEYS.isdisjoint(kwargs) or not _has_rules(asset, kwargs)
        )
        keys = take_policy_keys(kwargs) if self.waits_for_policy else {}
        repeat = kwargs.get("repeat_alerts", False)
        routes = Routes.of(repeat, close=kwargs.pop("on_close", None)) if self.waits_for_policy else None
        super().__init__(asset=None if self.waits_for_policy else asset, **kwargs)
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = by_default if deferrable is None else deferrable
        self.records_results = not self.waits_for_policy
        self.gate_partition = None
        self._watches: Sequence[Any] = ()
        self._why = ""
        if self.waits_for_policy:
            self.set_gate(asset, policy, keys, routes)
        else:
            self.require_rules()
            self.require_source()

    def poke(self, context: Any) -> PokeReturnValue:
        if self.waits_for_policy:
            result = self.decide(context, "wait")
            self._watches, self._why = result.watches, str(result.decision)
            return PokeReturnValue(result.decision.open, result.decision.to_dict())
        # Only the attempt that passes is recorded, so no start is.
        check, source, options = self.prepare(context)
        run_context = self.begin(context, check.checked)
        moment = check.moment(run_context.as_of, run_context.partition)
        report = check.run(source, moment=moment, run_context=run_context, **self.keeping(run_context), **options)
        self.log.info("Results\n%s", report)
        # Rules that were all skipped vouch for nothing.
        if report.blocked or report.unreachable or report.score is None:
            self._why = report.unreachable or report.headline()
            return PokeReturnValue(False)
        return PokeReturnValue(True, self.announce(context, self.record(context, check, report, run_context)))

    def execute(self, context: Any) -> Any:
        if not self.deferrable:
            return super().execute(context)
        return self._poke_or_defer(context, now() + timedelta(seconds=self.timeout))

    def resume(self, context: Any, event: dict[str, Any]) -> Any:
        return self._poke_or_defer(context, to_utc(event["deadline"]))

    def _poke_or_defer(self, context: Any, deadline: datetime) -> Any:
        poked = self.poke(context)
        if not poked.is_done:
            self.wait(self._watches, timedelta(seconds=self.poke_interval), deadline, self._why)
        return poked.xcom_value
