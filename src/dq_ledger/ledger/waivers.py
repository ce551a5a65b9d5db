"""The events of the `waivers` stream."""

from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime

from dq_ledger.base.times import format_time
from dq_ledger.ledger.events import Event, Record, Stream
from dq_ledger.ledger.runs import Fault, OfRun, Result, RunKey, TaskRun


class Waiver(Record):
    """A person's decision that gates may overlook a rule, the faults of one run, or all faults before a date.

    Attributes:
        id: The id that `revoke_waiver` takes.
        asset: The asset's name.
        rule: The rule, if it is a rule's waiver.
        run_id: The run, if it is a run's waiver.
        dag_id: That run's DAG.
        before: The date, if it waives all faults before one.
        reason: Why it was granted.
        by: Who granted it.
        granted_at: When it was granted.
        expires_at: When it ends, or `None` if it does not.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders")
        >>> waiver = waive("orders", rule="amount_between", duration="3d", reason="Refunds are being reloaded.")
        >>> waiver.expires_at - waiver.granted_at
        datetime.timedelta(days=3)
    """

    id: str
    asset: str
    rule: str | None = None
    dag_id: str | None = None
    run_id: str | None = None
    before: AwareDatetime | None = None
    # The asset's newest position when it was granted. Format 1 did not record it.
    position: int | None = None
    reason: str
    by: str
    granted_at: AwareDatetime
    expires_at: AwareDatetime | None = None

    @property
    def run(self) -> RunKey | None:
        return None if self.run_id is None else RunKey(self.dag_id, self.run_id)

    def covers(self, fault: Fault) -> bool:
        """Whether gates overlook the fault. A rule's waiver is for its verdicts, not for rows that it never saw."""
        if self.rule is not None:
            return fault.is_verdict and self.rule in (fault.rule, *fault.rules)
        if fault.kind == "overdue" and self.granted_at < fault.since:
            return False
        # To accept what a run's own check found is not to accept the data that it was built from.
        if fault.kind == "tainted" and self.before is None:
            return False
        return self._covers_run(fault, fault.position, fault.since)

    def covers_result(self, task_run: TaskRun, result: Result) -> bool:
        """Whether a gate's window leaves the result out."""
        if self.rule is not None:
            return task_run.read_its_rows and self.rule in (result.rule, result.rule_uid, result.previous_name)
        return self.covers_run(task_run)

    def covers_run(self, task_run: TaskRun) -> bool:
        """Whether it is the waiver of that run, or of a later date, and was granted once the task run was recorded."""
        return self._covers_run(task_run, task_run.position, task_run.recorded_at)

    def _covers_run(self, of: OfRun, position: int, recorded_at: datetime) -> bool:
        meant = self.run == of.key if self.before is None else of.as_of < self.before
        return meant and (recorded_at <= self.granted_at if self.position is None else position <= self.position)

    def __str__(self) -> str:
        subject = f"rule {self.rule}" if self.rule else f"run {self.run_id}"
        subject = f"each fault before {format_time(self.before)} UTC" if self.before else subject
        subject += f" of {self.dag_id}" if self.dag_id else ""
        until = f"until {format_time(self.expires_at)} UTC" if self.expires_at else "for good"
        return f"{subject} is waived by {self.by} {until}: {self.reason}"


class WaiversEvent(Event):
    """Any event of the `waivers` stream. Each lists all that stand after it, so a gate reads only the newest."""

    standing: tuple[Waiver, ...] = ()

    def in_force(self, moment: datetime) -> tuple[Waiver, ...]:
        return tuple(waiver for waiver in self.standing if waiver.expires_at is None or moment < waiver.expires_at)


class Grant(WaiversEvent):
    """A waiver was granted."""

    kind: Literal["waiver"] = "waiver"
    waiver: Waiver


class Revocation(WaiversEvent):
    """A waiver was ended early."""

    kind: Literal["revocation"] = "revocation"
    waiver_id: str
    by: str
    reason: str | None = None


WAIVERS: Stream[WaiversEvent] = Stream("waivers", WaiversEvent, (Grant, Revocation))
