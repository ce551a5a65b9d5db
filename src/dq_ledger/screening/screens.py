"""Screen a batch, record the verdict, and keep the source's baseline and thresholds in the ledger."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from time import perf_counter
from typing import Any, Literal

from dq_ledger.base.names import author, source_asset
from dq_ledger.base.redact import refuse_contents, source_address, without_secrets
from dq_ledger.engine.cancel import CancelledError
from dq_ledger.engine.rejects.dead_letter import BrokenOffError, DeadLetter, held
from dq_ledger.engine.sources.local import is_location
from dq_ledger.errors import DQError
from dq_ledger.host import host
from dq_ledger.ledger.baselines import BASELINES, Baseline, BaselinesEvent, NewBaseline, NewThresholds, Statistics
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.ledger import Ledger, LedgerLike, find_ledger
from dq_ledger.ledger.runs import TaskRun
from dq_ledger.lineage.naming import dataset_of
from dq_ledger.lineage.sending import send_check
from dq_ledger.producers.run_context import RunContext, begin
from dq_ledger.screening.judging import Issue, judge, results
from dq_ledger.screening.report import ScreenReport
from dq_ledger.screening.statistics import Measured, measure
from dq_ledger.screening.thresholds import Thresholds, checked

RULESET = "screen"
CHECKED = {"ruleset": RULESET}


def screen(
    rows: Any,
    source: str,
    *,
    ledger: LedgerLike = None,
    thresholds: Mapping[str, Any] | None = None,
    fail_on: Literal["error", "warn"] | None = None,
    rebaseline: bool = False,
    dead_letter: str | os.PathLike[str] | None = None,
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    upstream: object = None,
    reader: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> ScreenReport:
    """Judge a batch without any rules, and record the verdict under the asset `source/NAME`.

    The first batch that is not blocked becomes the baseline with which later ones are compared. Bad data raises
    nothing: it is in the report.

    Args:
        rows: The batch: a list of dicts, a frame, or a path, glob or URL of files.
        source: The name of the batch's source. Batches of one name share a baseline.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        thresholds: Limits that replace the defaults and the stored ones for this call, as for `set_thresholds`.
        fail_on: "warn" makes warnings block too. By default the stored setting, or else "error".
        rebaseline: Make this batch the new baseline.
        dead_letter: A folder or URL, outside the ledger, in which a blocked batch is kept.
        run_id: The run that the results belong to. By default a new one.
        as_of: The time that the data stands for. By default now.
        partition: A label for these rows, on which gates can select.
        upstream: The assets that the batch was built from.
        reader: How to read files, such as `{"delimiter": ";"}`. By default this is detected.
        storage_options: fsspec's options, such as credentials, for a URL.

    Examples:
        >>> screen([{"id": 1, "amount": 20}, {"id": 2, "amount": 35}], source="orders", dead_letter="dead").status
        'PASS'
    """
    refuse_contents(rows)
    given, asset, found = checked(thresholds, fail_on), source_asset(source), find_ledger(ledger)
    dead = (
        None if dead_letter is None else DeadLetter(dead_letter, ledger=found.location, storage_options=storage_options)
    )
    run_context = begin(
        found, asset, run_id=run_id, as_of=as_of, partition=partition, upstream=upstream, checked=CHECKED
    )
    report = Screen(run_context, given, rebaseline=rebaseline, caller=None if run_id else _running_task()).run(
        rows, lambda: {"reader": reader, "storage_options": storage_options}, dead, dataset=dataset_of(rows, None)
    )
    send_check(found, report.task_run)
    return report


class Screen:
    """One screening. `caller` names the Airflow task that it is called from, if its run is not that task's own."""

    def __init__(
        self, run_context: RunContext, thresholds: Mapping[str, Any], *, rebaseline: bool, caller: str | None = None
    ) -> None:
        self.run_context, self._given, self._rebaseline, self._caller = run_context, thresholds, rebaseline, caller
        self._thresholds, self._ledger_seconds = Thresholds(thresholds), 0.0
        self._against: Statistics | None = None

    def run(
        self, data: Any, get_options: Callable[[], Mapping[str, Any]], dead_letter: DeadLetter | None, **fields: Any
    ) -> ScreenReport:
        """Judge the batch, put it in the dead letter if it is blocked, and record it. The options are the engine's."""
        with self.run_context.under_way(ruleset=RULESET, screened=True) as self.run_context:
            return self._run(data, get_options, dead_letter, **fields)

    def _run(
        self, data: Any, get_options: Callable[[], Mapping[str, Any]], dead_letter: DeadLetter | None, **fields: Any
    ) -> ScreenReport:
        run_context, started, broken = self.run_context, perf_counter(), None
        told: dict[str, Any]
        options: Mapping[str, Any] = {}
        try:
            data = held(data)
            options = get_options()
            measured = measure(data, run_context.asset, run_context.as_of, options, self._known_fields)
        except CancelledError:
            raise
        except DQError as error:
            if isinstance(error, BrokenOffError):
                data, broken = error.given, error.__cause__
            batch, told = None, {"baseline": "none"}
            issues = [Issue("unreadable", None, "BLOCK", run_context.scrub(without_secrets(str(error), data)))]
        else:
            batch = measured.statistics
            issues, told = self._judged(measured)
        blocks = self._blocks(issues)
        latency = perf_counter() - started - self._ledger_seconds
        if dead_letter and blocks:
            dead_letter.take(data, options)
            told |= {"dead_letter": dead_letter.path, "dead_letter_note": dead_letter.note}
        with self._on_ledger():
            task_run = run_context.record(
                TaskRun(
                    **run_context.event_fields(),
                    ruleset=RULESET,
                    screened=True,
                    started=run_context.started,
                    source=run_context.scrub(source_address(data)) if is_location(data) else None,
                    checked_at=run_context.started_at,
                    rows=batch and batch.rows,
                    table_version=measured.table_version if batch else None,
                    fail_on="warn" if self._thresholds.warnings_block else "error",
                    unreachable=batch is None,
                    wiring=run_context.wiring,
                    dead_letter=dead_letter
                    and dead_letter.path
                    and run_context.scrub(source_address(dead_letter.path)),
                    results=results(batch, self._against, issues),
                    **fields,
                )
            )
        if broken:
            raise broken
        told |= {"latency_ms": round(latency * 1000, 3), "ledger_ms": round(self._ledger_seconds * 1000, 3)}
        return ScreenReport(task_run, issues, **told)

    def _known_fields(self) -> set[str]:
        """The names that the baseline or a threshold has already."""
        with self._on_ledger():
            head = stored_baseline(self.run_context.ledger, self.run_context.asset)
        recorded = head.baseline.statistics.fields if head.baseline else ()
        return {*recorded, *Thresholds(head.thresholds, self._given).fields}

    def _judged(self, measured: Measured) -> tuple[list[Issue], dict[str, Any]]:
        """The issues, and what the report says of the baseline. The batch becomes the baseline if it is due to."""
        run_context, batch = self.run_context, measured.statistics
        with self._on_ledger():
            head = stored_baseline(run_context.ledger, run_context.asset)
        self._thresholds = thresholds = Thresholds(head.thresholds, self._given)
        # A retry of the first batch is a first batch again: beside its own first attempt, any fault would be normal.
        is_first = head.baseline is None or (not self._rebaseline and head.baseline.first_of == self._identity(batch))
        self._against = (
            batch if self._rebaseline else head.baseline.statistics if head.baseline and not is_first else None
        )
        issues = judge(batch, self._against, thresholds, measured.samples)
        known = {*batch.fields, *(self._against.fields if self._against else ())}
        told: dict[str, Any] = {"unused_thresholds": tuple(sorted(thresholds.fields.keys() - known))}
        told["baseline"] = "none" if head.baseline is None else "created" if is_first else "compared"
        if self._blocks(issues):
            told["acceptable"] = is_first and not self._blocks(judge(batch, batch, thresholds, {}))
        elif batch.rows and (self._rebaseline or head.baseline is None):
            first_of = None if self._rebaseline else self._identity(batch)
            new = Baseline(statistics=batch, run_id=run_context.run.run_id, as_of=run_context.as_of, first_of=first_of)
            try:
                with self._on_ledger():
                    keep_baseline(run_context.ledger, run_context.asset, new, replace=self._rebaseline)
            except OvertakenError:
                return self._judged(measured)
            told["baseline"] = "replaced" if head.baseline else "created"
        return issues, told

    def _blocks(self, issues: list[Issue]) -> bool:
        return any(issue.severity == "BLOCK" or self._thresholds.warnings_block for issue in issues)

    def _identity(self, batch: Statistics) -> str:
        """What a retry has in common with its first attempt, and with no other batch."""
        run_context = self.run_context
        if self._caller is None:
            return digest(*run_context.run, run_context.task_id, run_context.map_index, run_context.partition)
        # A task may screen many batches, each as a run of its own.
        contents = batch.model_dump_json(exclude={"fields": {"__all__": {"lag", "lead"}}})
        return digest(self._caller, contents)

    @contextmanager
    def _on_ledger(self) -> Iterator[None]:
        started = perf_counter()
        try:
            yield
        finally:
            self._ledger_seconds += perf_counter() - started


def _running_task() -> str | None:
    if (context := host().task_context()) is None:
        return None
    task = context["ti"]
    return digest(task.dag_id, task.run_id, task.task_id, task.map_index)


class OvertakenError(Exception):
    """Another first batch became the baseline first."""


def stored_baseline(ledger: Ledger, asset: str) -> BaselinesEvent:
    """The source's baseline and stored thresholds."""
    return ledger.chain(BASELINES, asset).head() or BaselinesEvent(kind="none", asset=asset)


def keep_baseline(ledger: Ledger, asset: str, baseline: Baseline, *, replace: bool) -> None:
    """Make it the source's baseline. Unless it is to replace one, raises `OvertakenError` if there is one."""
    baseline = baseline.model_copy(update={"statistics": baseline.statistics.without_cells()})

    def build(head: BaselinesEvent | None) -> NewBaseline:
        if head and head.baseline and not replace:
            raise OvertakenError
        return NewBaseline(asset=asset, baseline=baseline, thresholds=head.thresholds if head else {})

    ledger.chain(BASELINES, asset).append(build)


def set_thresholds(
    source: str, thresholds: Mapping[str, Any], *, ledger: LedgerLike = None, by: str | None = None
) -> None:
    """Store the thresholds of a screened source in the ledger, in place of all that it had.

    Args:
        source: The source's name, as given to `screen`.
        thresholds: `SIGNAL_warn` and `SIGNAL_block` for any signal, with `None` to turn one off; `fields`, with the
            same for single fields; and `fail_on`. `{}` restores the defaults.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        by: Who decided. By default your login.

    Examples:
        >>> set_thresholds("orders", {"null_rate_block": 0.5, "fields": {"note": {"null_rate_warn": None}}})
    """
    asset, fields = source_asset(source), {"thresholds": checked(thresholds), "by": author(by)}
    chain = find_ledger(ledger).chain(BASELINES, asset)
    chain.append(lambda head: NewThresholds(asset=asset, baseline=head and head.baseline, **fields))
