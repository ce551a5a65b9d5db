"""Run a check from start to end. `run_checks` is the way in from Python, and Airflow's tasks call `execute`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from dq_ledger.base.redact import refuse_contents
from dq_ledger.base.scoring import FailOn
from dq_ledger.base.times import now, parse_duration, to_utc
from dq_ledger.engine.rejects.dead_letter import DeadLetter
from dq_ledger.engine.rejects.quarantine import Quarantine
from dq_ledger.engine.slices.slicing import Slicing
from dq_ledger.errors import DQError
from dq_ledger.ledger.ledger import LedgerLike, find_ledger
from dq_ledger.lineage.sending import checked_dataset, send_check
from dq_ledger.producers.address import address_of
from dq_ledger.producers.checks import Check
from dq_ledger.producers.rechecks import Rechecks
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext, begin
from dq_ledger.rules.ruleset import RuleSetLike, as_ruleset


def run_checks(
    ruleset: RuleSetLike,
    source: Any,
    *,
    table: str | None = None,
    where: str | None = None,
    by: str | None = None,
    lookback: str | timedelta | None = None,
    changed: str | None = None,
    asset: object = None,
    ledger: LedgerLike = None,
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    whole: bool = False,
    recheck: bool = True,
    every: str | timedelta | None = None,
    upstream: object = None,
    reads: object = None,
    view: bool = False,
    fail_on: FailOn = "error",
    query_timeout: str | timedelta | None = None,
    reader: Mapping[str, Any] | None = None,
    quarantine: str | os.PathLike[str] | None = None,
    quarantine_limit: int | None = None,
    dead_letter: str | os.PathLike[str] | None = None,
    diagnose: bool = False,
    progress: Callable[[str], None] | None = None,
    **engine_options: Any,
) -> Report:
    """Check a file, table, frame or list of dicts. With `asset`, also record the results in the ledger.

    Bad data and an unreachable source raise nothing: they are in the report. `Report.raise_on_block` raises for both.

    Args:
        ruleset: A rule file's path, a `RuleSet` or a dict.
        source: A path, glob or URL; a frame or a list of dicts; or, with `table`, a hook, a SQLAlchemy URL or
            `conn:ID`.
        table: The table's name, if the source is a database.
        where: SQL that picks the rows to check.
        by: Check each value of this column as a slice of its own, if it is new, has changed or is the newest. It may
            also be several columns, or SQL.
        lookback: With `by`, how far back from the run's `as_of` to look for slices. By default "30d".
        changed: With `by`, a column that rises when a row is updated, such as `updated_at`. Only for tables.
        asset: The asset, or the name, under which to record the results. By default nothing is recorded.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        run_id: The run that the results belong to. By default a new one.
        as_of: The time that the data stands for. By default now.
        partition: A label for these rows, on which gates can select.
        whole: These rows replace all earlier rows of the partition or, without a partition, of the asset, as a snapshot
            does.
        recheck: Also check again a few earlier slices that have an open fault.
        every: How often new data comes, such as "1d". Once two loads are missing, the asset is overdue.
        upstream: The assets that this one was just built from. Include the asset itself if it is built incrementally.
        reads: How much of its inputs the build read: "all", "new" or a period such as "7d". Give one value, or a dict
            by input.
        view: The asset is a view with no data of its own, so gates judge its inputs as they are now.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never".
        query_timeout: The time limit of each query, such as "10m". By default one hour.
        reader: How to read files, such as `{"delimiter": ";"}`. By default this is detected.
        quarantine: A folder or URL to which the failing rows are written.
        quarantine_limit: The most failing rows to write. By default 100,000.
        dead_letter: A folder or URL in which blocked files or frames are kept whole.
        diagnose: Also find which groups of rows the failures are in. That is in the report, and is not recorded.
        progress: With `by`, a function that is told in a few words what is being done.
        **engine_options: `storage_options`, which are fsspec's options for files at a URL.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders", ledger="ledger")
        >>> report.score, report.blocked
        (1.0, False)
    """
    refuse_contents(source)
    check = Check(as_ruleset(ruleset), table=table, where=where, fail_on=fail_on, diagnose=diagnose)
    if (by, lookback, changed) != (None, None, None):
        excluded = {"partition": partition, "whole": whole, "dead_letter": dead_letter}
        check.slicing = Slicing.of(by, lookback, changed, progress, **excluded)
    if query_timeout is not None:
        engine_options["timeout"] = parse_duration(query_timeout)
    engine_options["reader"] = reader
    if quarantine is not None or dead_letter is not None:
        # A check that records nothing need not have a ledger.
        known = asset is not None or ledger is not None or os.environ.get("DQ_LEDGER")
        place: dict[str, Any] = {"storage_options": engine_options.get("storage_options")}
        place["ledger"] = find_ledger(ledger).location if known else None
        if quarantine is not None:
            engine_options["quarantine"] = Quarantine(quarantine, limit=quarantine_limit, **place)
        if dead_letter is not None:
            engine_options["dead_letter"] = DeadLetter(dead_letter, **place)
    if asset is None:
        if upstream or run_id or reads or view or whole:
            raise DQError(
                "a run id, `whole` and lineage are only recorded with an asset; name the asset that is checked"
            )
        if check.slicing:
            from dq_ledger.producers.slices import SlicedCheck  # Other checks need none of it.

            quarantined = engine_options.pop("quarantine", None)
            moment = now() if as_of is None else min(to_utc(as_of), now())
            return SlicedCheck(check, source, engine_options, quarantined).run(moment)
        return check.run(source, moment=check.moment(as_of, partition), **engine_options)
    check.address = address_of(source, table)
    run_context = begin(
        find_ledger(ledger),
        asset,
        run_id=run_id,
        as_of=as_of,
        partition=partition,
        whole=whole,
        every=every,
        checked=check.checked,
        upstream=upstream,
        reads=reads,
        view=view,
    )

    def dataset(report: Report) -> dict[str, Any]:
        return {"dataset": checked_dataset(source, table, reachable=not report.unreachable)}

    report = execute(check, source, run_context, recheck=recheck, describe=dataset, **engine_options)
    send_check(run_context.ledger, report.task_run)
    return report


def execute(
    check: Check,
    source: Any,
    run_context: RunContext,
    *,
    recheck: bool = True,
    describe: Callable[[Report], Mapping[str, Any]] = lambda report: {},
    quarantine: Quarantine | None = None,
    dead_letter: DeadLetter | None = None,
    **options: Any,
) -> Report:
    """Record the check's start, evaluate it, record its results, and check some slices with open faults again.

    `describe` is given the report before it is recorded, and returns further fields for the task run. `options` are
    those of `engine.evaluate`.
    """
    if check.slicing:
        from dq_ledger.producers.slice_recording import execute_by_slices  # Other checks need none of it.

        return execute_by_slices(check, source, run_context, recheck, describe, quarantine, options)
    with check.under_way(run_context) as started:
        moment = check.moment(started.as_of, started.partition)
        report = check.run(
            source, moment=moment, run_context=started, quarantine=quarantine, dead_letter=dead_letter, **options
        )
        fields = describe(report)
        rechecks = Rechecks(check, started, source, options, recheck and not (check.table and report.unreachable))
        again = rechecks.before_results()
        report = check.record(report, started, **rechecks.fields, **fields)
    again += rechecks.after_results()
    return replace(report, rechecked=tuple(again))
