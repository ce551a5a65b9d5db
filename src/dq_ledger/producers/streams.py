"""Check an iterator of batches in bounded memory, and record the results."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from datetime import date, timedelta
from typing import Any

from dq_ledger.base.scoring import FailOn
from dq_ledger.errors import DQError
from dq_ledger.ledger.ledger import LedgerLike, find_ledger
from dq_ledger.lineage.sending import send_check
from dq_ledger.producers.checks import Check
from dq_ledger.producers.report import Report
from dq_ledger.producers.rulesets import RuleSetLike, as_ruleset
from dq_ledger.producers.run_context import RunContext, begin
from dq_ledger.producers.stream_check import StreamCheck, require_batches, worse
from dq_ledger.producers.windows import Window


def check_stream(
    ruleset: RuleSetLike,
    batches: Iterable[Any],
    *,
    where: str | None = None,
    asset: object = None,
    ledger: LedgerLike = None,
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    whole: bool = False,
    upstream: object = None,
    reads: object = None,
    fail_on: FailOn = "error",
    stop_on_block: bool = False,
    window: int | str | timedelta | None = None,
    on_window: Callable[[Report], object] | None = None,
    memory_limit: int | str | None = None,
) -> Report:
    """Check batches in bounded memory, with the result that `run_checks` would give for all their rows at once.

    Args:
        ruleset: A rule file's path, a `RuleSet` or a dict.
        batches: An iterable whose items are lists of dicts, or frames.
        where: SQL that picks the rows to check.
        asset: The asset, or the name, under which to record the results. By default nothing is recorded.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        run_id: The run that the results belong to. By default a new one.
        as_of: The time that the data stands for. By default now.
        partition: A label for these rows, on which gates can select.
        whole: These rows replace all earlier rows of the partition or, without a partition, of the asset, as a snapshot
            does.
        upstream: The assets that this one was just built from. Include the asset itself if it is built incrementally.
        reads: How much of its inputs the build read: "all", "new" or a period such as "7d". Give one value, or a dict
            by input.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never".
        stop_on_block: Stop reading as soon as the remaining rows can no longer unblock the run.
        window: Record a run for each so many rows (`100_000`), or for each period ("5m"). By default the whole stream
            is one run.
        on_window: A function that is given each window's report, once it is recorded.
        memory_limit: How much memory the engine uses before it works on disk. By default "150MB".

    Returns:
        The report. With `window`, that of the first window that was blocked, or else of the last.

    Examples:
        >>> pages = ([{"id": page, "amount": 20}] for page in range(3))
        >>> check_stream("orders.yaml", pages, asset="orders").rows
        3
    """
    require_batches(batches)
    check, size = Check(as_ruleset(ruleset), where=where, fail_on=fail_on), Window.of(window)
    under_way: AbstractContextManager[RunContext | None] = nullcontext()
    if asset is not None:
        run: dict[str, Any] = {"run_id": run_id, "as_of": as_of, "partition": partition, "whole": whole}
        under_way = check.under_way(
            begin(find_ledger(ledger), asset, upstream=upstream, reads=reads, checked=check.checked, **run)
        )
    elif upstream or run_id:
        raise DQError("a run id or an upstream is only recorded with an asset; name the asset that is checked")
    kept = None
    with under_way as run_context:
        moment = None if run_context or as_of is None else check.moment(as_of, partition)
        stream = StreamCheck(
            check, run_context, window=size, stop_on_block=stop_on_block, memory_limit=memory_limit, moment=moment
        )
        for judged, its_run_context in stream.reports(batches):
            report = judged
            if its_run_context:
                report = check.record(judged, its_run_context)
                send_check(its_run_context.ledger, report.task_run)
            if on_window:
                on_window(report)
            kept = worse(kept, report)
    assert kept
    return kept
