"""The base of each task that evaluates a ruleset and records the results."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset
from airflow.sdk.exceptions import AirflowFailException

from dq_ledger.airflow import wiring
from dq_ledger.airflow.assets import quality_settings
from dq_ledger.airflow.callbacks import require_reads, with_dead_check_marked
from dq_ledger.airflow.openlineage import ReportsLineage
from dq_ledger.airflow.source_task import SourceTask, as_ruleset_field, as_template
from dq_ledger.alerts.alert import Routes, Targets
from dq_ledger.base.names import asset_name, listed
from dq_ledger.base.redact import refuse_contents
from dq_ledger.base.scoring import FailOn, as_fail_on
from dq_ledger.base.times import parse_duration
from dq_ledger.errors import DataQualityError, DQError

if TYPE_CHECKING:
    from dq_ledger.engine.rejects.dead_letter import DeadLetter
    from dq_ledger.engine.rejects.quarantine import Quarantine
    from dq_ledger.producers.checks import Check
    from dq_ledger.producers.report import Report
    from dq_ledger.producers.run_context import RunContext
    from dq_ledger.rules.rule import DQRule
    from dq_ledger.rules.ruleset import RuleSetLike


class ImpliedOutlets(list[Any]):
    """A mapped check's outlets while its DAG is parsed. Each instance works its own out again from `given`."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.given = arguments.get("outlets")
        emit = arguments.get("emit", True) and not arguments.get("staged", False)
        super().__init__(_outlets(self.given, arguments.get("asset") if emit else None))


class CheckTask(SourceTask, ReportsLineage):
    """The arguments and the work that the check operator and the sensor on rules share."""

    template_fields: Sequence[str] = (*SourceTask.template_fields, "ruleset", "partition", "quarantine", "dead_letter")

    def __init__(
        self,
        *,
        ruleset: "RuleSetLike | None" = None,
        rules: "Iterable[DQRule | Mapping[str, Any]] | None" = None,
        column_mapping: Mapping[str, Any] | None = None,
        checks: Mapping[str, Any] | None = None,
        accept_none: bool = False,
        partition: str | None = None,
        fail_on: FailOn = "error",
        emit: bool = True,
        staged: bool = False,
        whole: bool = False,
        recheck: bool = True,
        every: str | timedelta | None = None,
        upstream: Any = None,
        reads: Any = None,
        view: bool = False,
        quarantine: str | os.PathLike[str] | None = None,
        quarantine_conn_id: str | None = None,
        quarantine_limit: int | None = None,
        dead_letter: str | os.PathLike[str] | None = None,
        dead_letter_conn_id: str | None = None,
        diagnose: bool = False,
        on_warn: Targets = None,
        on_fail: Targets = None,
        on_recover: Targets = None,
        repeat_alerts: bool = False,
        retry_on_failure: bool = True,
        **kwargs: Any,
    ) -> None:
        given = kwargs.pop("outlets", None)
        super().__init__(**kwargs)
        fail_on = as_fail_on(fail_on, f"task {self.task_id}: ")
        if rules is not None and ruleset is not None:
            raise DQError(f"task {self.task_id}: give ruleset or rules, not both")
        if column_mapping is not None or checks is not None:
            if rules is not None or ruleset is not None:
                raise DQError(f"task {self.task_id}: column_mapping and checks take the place of ruleset and rules")
            from dq_ledger.rules.common_sql import ruleset_keys

            ruleset = ruleset_keys(self.task_id, column_mapping, checks, accept_none=accept_none)
        elif accept_none:
            raise DQError(f"task {self.task_id}: with a ruleset, use its allow_empty instead of accept_none")
        elif rules is not None:
            ruleset = {"name": self.task_id, "rules": rules}
        elif ruleset is None:
            ruleset = quality_settings(self.asset).get("ruleset")
        self.ruleset = as_ruleset_field(ruleset)
        self.partition, self.fail_on, self.staged, self.upstream = partition, fail_on, staged, upstream
        require_reads(reads)
        self.every = None if every is None else parse_duration(every)
        self.diagnose = diagnose
        self.whole, self.recheck, self.reads, self.view = whole, recheck, reads, view
        self.quarantine, self.quarantine_conn_id = as_template(quarantine), quarantine_conn_id
        self.quarantine_limit, self.retry_on_failure = quarantine_limit, retry_on_failure
        self.dead_letter, self.dead_letter_conn_id = as_template(dead_letter), dead_letter_conn_id
        self.alert_routes = Routes.of(repeat_alerts, warn=on_warn, fail=on_fail, recover=on_recover)
        given = given.given if isinstance(given, ImpliedOutlets) else given
        self.outlets = _outlets(given, self.asset if emit and not staged else None)
        # The position of a start that was recorded before it was known what to check.
        self._started: int | None = None
        self._drop_own_trigger()
        for name, callbacks in with_dead_check_marked(vars(self)).items():
            setattr(self, name, callbacks)

    def require_rules(self) -> None:
        """Refuse a check that has none."""
        if self.ruleset is None:
            raise DQError(f"task {self.task_id}: give ruleset= or rules=, or an asset from asset_quality that has one")

    def checked_source(self) -> Any:
        return self.source()

    def new_check(self, context: Any, table: str | None = None) -> "Check":
        """The task's rules, with their templates rendered."""
        from dq_ledger.producers.checks import Check
        from dq_ledger.rules.ruleset import as_ruleset

        return Check(
            as_ruleset(self.ruleset, Path(self.dag.fileloc).parent),
            table=table,
            where=self.partition_clause,
            fail_on=self.fail_on,
            diagnose=self.diagnose,
            render=lambda text: str(self.render_template(text, context)),
        )

    def prepare(self, context: Any, data: Any = None) -> "tuple[Check, Any, dict[str, Any]]":
        """The check of the task's source or of `data`, what it is to read, and the engine's options.

        In place of a source that cannot be opened stands the error that says why.
        """
        from dq_ledger.producers.address import address_of

        check, options = self.new_check(context, self.table if data is None else None), {}
        try:
            data = self.source() if data is None else data
            check.address, options = address_of(data, check.table), self.engine_options(ruleset=check.ruleset.name)
        except DQError as error:
            data = error
            check.address = (
                address_of(self.data_path, None) if self.data_path else {"table": check.table, "source": self.conn_id}
            )
        self._read = (
            check.address.get("source") if isinstance(data, str) else None if isinstance(data, DQError) else data
        )
        return check, data, options

    def evaluate(self, context: Any, data: Any = None) -> "Report":
        """Check the task's source or `data`, and record the start and the results."""
        from dq_ledger.producers.running import execute

        check, source, options = self.prepare(context, data)
        run_context = self.begin(context, check.checked, builds=data is not None)

        def describe(report: "Report") -> dict[str, Any]:
            self.log.info("Results\n%s", report)
            return self.lineage_fields(context, self._read, check.table, reachable=not report.unreachable)

        return execute(
            check, source, run_context, recheck=self.recheck, describe=describe, **self.keeping(run_context), **options
        )

    def keeping(self, run_context: "RunContext") -> dict[str, Any]:
        """The places for failing rows and for a blocked batch."""
        return {"quarantine": self._quarantine(run_context), "dead_letter": self.open_dead_letter(run_context)}

    def begin(self, context: Any, checked: Mapping[str, Any], **fields: Any) -> "RunContext":
        """Pin the task's inputs, before it reads its data."""
        from dq_ledger.airflow.task_context import begin_in_task
        from dq_ledger.ledger.runs import Wiring

        refuse_contents(self.data_path)
        self._drop_own_trigger()
        same = {name: getattr(self, name) for name in ("partition", "whole", "upstream", "reads", "view", "staged")}
        fields["every"] = self.every
        where = Wiring(**wiring.describe(self, self.recorded_as))
        return begin_in_task(
            context, self.recorded_as, checked=checked, wiring=where, started=self._started, **same, **fields
        )

    def record(self, context: Any, check: "Check", report: "Report", run_context: "RunContext") -> "Report":
        """Append the results of a check that was evaluated apart."""
        lineage = self.lineage_fields(context, self._read, check.table, reachable=not report.unreachable)
        return check.record(report, run_context, **lineage)

    def announce(self, context: Any, report: "Report") -> dict[str, Any]:
        """Put the summary of recorded results on the asset event, and alert. Returns the summary."""
        from dq_ledger.airflow.metrics import send_after_check
        from dq_ledger.airflow.settings import airflow_ledger
        from dq_ledger.airflow.task_context import announce

        task_run, ledger = report.task_run, airflow_ledger()
        assert task_run is not None
        self.recorded_check = task_run
        self.log.info("Recorded as %s, position %d, in %s", task_run.asset, task_run.position, ledger.location)
        send_after_check(ledger, task_run.asset)
        if report.waived_rules:
            self.log.warning("A waiver stands for %s, so that does not fail the task", ", ".join(report.waived_rules))
        notes = {each.rule: each.diagnosis.summary for each in report.results if each.diagnosis}
        return announce(context, self.asset, task_run, ledger, notes)

    def fail_if_blocked(self, report: Any) -> None:
        """Fail the task: for good, if it is the data that is bad and the task is not to retry on that."""
        try:
            report.raise_on_block()
        except DataQualityError as error:
            if self.retry_on_failure:
                raise
            raise AirflowFailException(str(error)) from error

    def open_dead_letter(self, run_context: "RunContext") -> "DeadLetter | None":
        """The place for a blocked batch, if the task has one."""
        if self.dead_letter is None:
            return None
        from dq_ledger.airflow.hooks import file_options
        from dq_ledger.engine.rejects.dead_letter import DeadLetter

        options = file_options(self.dead_letter, self.dead_letter_conn_id)
        return DeadLetter(self.dead_letter, ledger=run_context.ledger.location, **options)

    def _quarantine(self, run_context: "RunContext") -> "Quarantine | None":
        if self.quarantine is None:
            return None
        from dq_ledger.airflow.hooks import file_options
        from dq_ledger.engine.rejects.quarantine import Quarantine

        options = file_options(self.quarantine, self.quarantine_conn_id)
        return Quarantine(self.quarantine, limit=self.quarantine_limit, ledger=run_context.ledger.location, **options)

    def _drop_own_trigger(self) -> None:
        if self.get_dag() is not None and wiring.scheduled_on(self.dag, self.recorded_as, self.outlets):
            self.outlets = [outlet for outlet in self.outlets if not wiring.is_asset(outlet, self.recorded_as)]


def _outlets(given: Any, asset: Any) -> list[Any]:
    outlets = listed(given)
    implied = isinstance(asset, Asset) and not any(wiring.is_asset(each, asset_name(asset)) for each in outlets)
    return [*outlets, asset] if implied else outlets
