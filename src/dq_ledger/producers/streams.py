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
    """Check batches, each a list of dicts or a frame, as `run_checks` would check all of their rows at once.

    With `window`, a number of rows or a duration, each window is a run, whose report goes to `on_window`. The first
    that is blocked is returned, or else the last. `stop_on_block` stops reading once the rest cannot unblock the run.

    >>> report = check_stream("orders.yaml", pandas.read_csv("orders.csv", chunksize=100_000), asset="orders")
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
