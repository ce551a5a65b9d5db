"""The task that holds a consumer back."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args

from airflow.sdk import Asset, AssetAlias, BaseOperator
from airflow.sdk.exceptions import AirflowSensorTimeout, AirflowSkipException

from dq_ledger.airflow import internals
from dq_ledger.airflow.openlineage import ReportsLineage
from dq_ledger.alerts.alert import Routes, Targets
from dq_ledger.base.names import asset_name, listed
from dq_ledger.base.times import format_duration, now, parse_duration, to_utc
from dq_ledger.errors import GateClosedError, PolicyError
from dq_ledger.gates.policy import QualityPolicy, as_policy

if TYPE_CHECKING:
    from dq_ledger.airflow.gate_task import GateResult

OnBlock = Literal["skip", "fail", "wait", "warn"]


class GateTask(BaseOperator, ReportsLineage):
    """The arguments and the work that the gate operator and the sensor on a policy share."""

    template_fields: Sequence[str] = ("gate_partition",)

    def set_gate(self, asset: Any, policy: QualityPolicy | None, keys: dict[str, Any], routes: Routes | None) -> None:
        self.alert_routes = routes
        self.gated_assets = listed(asset)
        if not self.gated_assets:
            raise PolicyError("a gate needs at least one asset")
        for each in self.gated_assets:
            if not isinstance(each, internals.reference_types()):
                asset_name(each)
        # Kept apart from the policy until the task runs, so that it may be a template or another task's result.
        self.gate_partition = keys.pop("partition", None)
        self.policy = as_policy(policy, keys)
        if self.gate_partition is None:
            self.gate_partition = list(self.policy.partition)
        self.inlets = [*self.inlets, *(each for each in self.gated_assets if isinstance(each, Asset | AssetAlias))]

    def decide(self, context: Any, on_block: OnBlock, deadline: datetime | None = None) -> "GateResult":
        """Decide, record, log and push the decision."""
        from dq_ledger.airflow.gate_task import decide_in_task

        policy = as_policy(self.policy, {"partition": [str(label) for label in listed(self.gate_partition)]})
        result = decide_in_task(context, self.gated_assets, policy, on_block, deadline)
        self.decisions = result.parts
        (self.log.info if result.decision.open else self.log.warning)("%s", result.decision)
        if self.do_xcom_push:
            context["ti"].xcom_push("return_value", result.decision.to_dict())
        if result.decision.action == "quiet_skip":
            self.skip_downstream(
                context, "The asset is about to be checked. If it passes, its event starts another run."
            )
        # A check that is under way is nothing to wake anyone for.
        if self.alert_routes and not result.awaits_check:
            from dq_ledger.alerts.consumers import alert_on_decision

            for decision in result.parts:
                alert_on_decision(context, self.alert_routes, result.reader, decision)
        return result

    def skip_downstream(self, context: Any, why: str) -> NoReturn:
        """End as skipped, with all that is downstream, whatever its trigger rule. Teardowns still run."""
        from dq_ledger.airflow.task_context import skip_downstream

        skip_downstream(context)
        raise AirflowSkipException(why)

    def wait(self, watches: Sequence[Any], interval: timedelta, deadline: datetime, why: str) -> NoReturn:
        """Free the worker until something changes, then call `resume`. Past the deadline, fail."""
        from dq_ledger.airflow.trigger import GateTrigger

        if now() >= deadline:
            raise AirflowSensorTimeout(f"The wait has timed out.\n{why}")
        self.log.info("Waiting for at most %s more", format_duration(deadline - now()))
        dumped = [watch.model_dump(mode="json") for watch in watches]
        self.defer(trigger=GateTrigger(dumped, interval.total_seconds(), deadline.isoformat()), method_name="resume")


def take_policy_keys(arguments: dict[str, Any]) -> dict[str, Any]:
    """Remove the policy's keys from an operator's arguments, and return them."""
    return {key: arguments.pop(key) for key in list(arguments) if key in QualityPolicy.model_fields}


class DQGateOperator(GateTask):
    """A gate as an operator. `require_quality` makes one, and gives it a `task_id`.

    Args:
        asset: The asset or its name, or a list of them, of which each must meet the policy.
        policy: A `QualityPolicy`. Without a policy, the asset needs a scored run and no open fault.
        on_block: What a closed gate does. "skip" skips all downstream tasks but teardowns; "fail" fails the task;
            "wait" defers until the gate opens; "warn" only records the decision. By default `[dq] on_block`, or else
            "skip".
        timeout: How long the gate waits before it fails.
        poke_interval: How often a waiting gate looks for a change.
        on_close: Notifiers or functions to call when a new cause closes the gate. A dict routes them by owner.
        repeat_alerts: Alert on every run while the problem lasts. By default only a change is alerted to.
        **kwargs: The arguments of `QualityPolicy`, such as `min_score`, and those of any Airflow operator.

    Examples:
        >>> gate = DQGateOperator(task_id="gate", asset=orders, min_score=0.95)
    """

    ui_color = "#fdf0d5"
    # Makes Airflow skip a downstream task that is cleared alone while this gate stands closed.
    _can_skip_downstream = True

    def __init__(
        self,
        *,
        asset: Any,
        policy: QualityPolicy | None = None,
        on_block: OnBlock | None = None,
        timeout: str | timedelta | float = "24h",
        poke_interval: str | timedelta | float = "30s",
        on_close: Targets = None,
        repeat_alerts: bool = False,
        **kwargs: Any,
    ) -> None:
        keys = take_policy_keys(kwargs)
        super().__init__(**kwargs)
        self.set_gate(asset, policy, keys, Routes.of(repeat_alerts, close=on_close))
        self.on_block = on_block and _on_block(on_block, "on_block")
        self.timeout, self.poke_interval = _period(timeout), _period(poke_interval)

    def execute(self, context: Any) -> None:
        self._act(context, now() + self.timeout)

    def resume(self, context: Any, event: dict[str, Any]) -> None:
        self._act(context, to_utc(event["deadline"]))

    def _act(self, context: Any, deadline: datetime) -> None:
        from dq_ledger.airflow.settings import setting

        on_block = self.on_block or _on_block(setting("on_block") or "skip", "[dq] on_block")
        result = self.decide(context, on_block, deadline)
        if result.decision.open or on_block == "warn":
            return
        if result.decision.action == "wait":
            self.wait(result.watches, self.poke_interval, deadline, str(result.decision))
        if on_block == "skip":
            self.skip_downstream(context, f"The gate on {result.decision.asset} is closed.")
        raise GateClosedError(str(result.decision))


def require_quality(asset: Any, policy: QualityPolicy | None = None, **arguments: Any) -> DQGateOperator:
    """Make a gate: a task that lets its downstream tasks run only if the asset meets a policy.

    Args:
        asset: The asset or its name, or a list of them, of which each must meet the policy.
        policy: A `QualityPolicy`. Without a policy, the asset needs a scored run and no open fault.
        on_block: What a closed gate does. "skip" skips all downstream tasks but teardowns; "fail" fails the task;
            "wait" defers until the gate opens; "warn" only records the decision. By default `[dq] on_block`, or else
            "skip".
        timeout: How long the gate waits before it fails. By default "24h".
        poke_interval: How often a waiting gate looks for a change. By default "30s".
        on_close: Notifiers or functions to call when a new cause closes the gate. A dict routes them by owner.
        repeat_alerts: Alert on every run while the problem lasts. By default only a change is alerted to.
        **arguments: The arguments of `QualityPolicy`, such as `min_score`, and those of any Airflow operator. The
            `task_id` is by default made from the asset's name.

    Examples:
        >>> @task
        ... def publish(): ...
        >>> with DAG("report", schedule=[orders]):
        ...     published = require_quality(orders, min_score=0.95, last=3) >> publish()
    """
    if "task_id" not in arguments:
        from airflow.sdk.bases.decorator import get_unique_task_id

        arguments["task_id"] = get_unique_task_id("require_quality", arguments.get("dag"), arguments.get("task_group"))
    return DQGateOperator(asset=asset, policy=policy, **arguments)


def _on_block(value: Any, name: str) -> OnBlock:
    chosen: OnBlock = str(value).lower()  # type: ignore[assignment]
    if chosen not in get_args(OnBlock):
        raise PolicyError(f"{name} is {value!r}; it must be 'skip', 'fail', 'wait' or 'warn'")
    return chosen


def _period(value: str | timedelta | float) -> timedelta:
    # Airflow's sensors take these in seconds.
    return parse_duration(timedelta(seconds=value) if isinstance(value, int | float) else value)
