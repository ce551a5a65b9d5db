"""One-line callbacks, for the tasks that load and publish an asset without checking it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from dq_ledger.airflow import wiring
from dq_ledger.base.names import asset_name, listed
from dq_ledger.base.times import as_reads
from dq_ledger.errors import DQError

Callback = Callable[..., None]


def record_lineage(
    asset: object,
    upstream: object = None,
    *,
    partition: str | None = None,
    reads: object = None,
    view: bool = False,
    whole: bool = False,
) -> Callback:
    """Make a `post_execute` callback that records what an unchecked asset was built from.

    The inputs are `upstream`, the task's inlets, and the assets in its DAG's schedule.

    Args:
        asset: The asset that the task builds, or its name.
        upstream: Further inputs. Include the asset itself if it is built incrementally.
        partition: A label, or a template, for the rows that were built.
        reads: How much of its inputs the build read: "all", "new" or a period such as "7d". Give one value, or a dict
            by input.
        view: The asset is a view with no data of its own, so gates judge its inputs as they are now.
        whole: All of the asset was rebuilt, though it is checked in slices.

    Examples:
        >>> revenue = Asset("revenue")
        >>> @task(outlets=[revenue], post_execute=record_lineage(revenue, upstream=[orders]))
        ... def build(): ...
    """
    name = asset_name(asset)
    require_reads(reads)

    def callback(context: Any, result: Any = None) -> None:
        from dq_ledger.airflow.task_context import begin_in_task
        from dq_ledger.ledger.runs import Lineage

        how = {"upstream": upstream, "reads": reads, "view": view, "whole": whole, "began": context["ti"].start_date}
        run_context = begin_in_task(context, name, partition=_rendered(context, partition), builds=True, **how)
        # With no inputs it says nothing, and the pins before it stand.
        if run_context.inputs:
            run_context.record(Lineage(**run_context.event_fields()))

    return callback


def require_reads(reads: object) -> None:
    """Refuse, while the DAG is parsed, what `reads` does not take."""
    for value in reads.values() if isinstance(reads, Mapping) else listed(reads):
        as_reads(value)


def mark_unchecked(asset: object, *, partition: str | None = None) -> Callback:
    """Make an `on_failure_callback` for a task that loads an asset.

    If the load fails, the asset's gates close until a check has seen what the load left behind.

    Args:
        asset: The asset that the task loads, or its name.
        partition: A label, or a template, for the rows that it loads. By default the run's partition key.

    Examples:
        >>> @task(outlets=[orders], on_failure_callback=mark_unchecked(orders))
        ... def load(): ...
    """
    name = asset_name(asset)
    return lambda context: _record_failure(context, name, partition)


def promote(asset: object) -> Callback:
    """Make a `post_execute` callback for the task that publishes staged data.

    Once the task succeeds, this run's staged checks of the asset count, and the asset event carries their summary.

    Args:
        asset: The asset that the task publishes, or its name.

    Examples:
        >>> @task(outlets=[orders], post_execute=promote(orders))
        ... def publish(): ...
    """
    name = asset_name(asset)

    def callback(context: Any, result: Any = None) -> None:
        from dq_ledger.airflow.task_context import announce, begin_in_task
        from dq_ledger.producers.staging import promote_run

        run_context = begin_in_task(context, name, pin=False)
        promoted = promote_run(run_context.ledger, name, run_context.run)
        if not promoted:
            _record_failure(context, name, None)
            raise DQError(
                f"{name!r} was published, but this run has no staged check of it, so its gates are closed; "
                "put a check with staged=True upstream of this task"
            )
        announce(context, asset, promoted[0], run_context.ledger)

    return callback


def with_dead_check_marked(arguments: Mapping[str, Any]) -> dict[str, list[Callback]]:
    """A check's callbacks on a failure, ours first. They also run if a template fails, or if the worker is lost."""
    return {
        name: [_mark_dead_check, *(each for each in listed(arguments.get(name)) if each is not _mark_dead_check)]
        for name in ("on_failure_callback", "on_retry_callback")
    }


def _mark_dead_check(context: Any) -> None:
    """A check that fails before it can record its start, as on a bad template, has left its rows unchecked too."""
    from dq_ledger.airflow.task_context import begin_in_task
    from dq_ledger.ledger.runs import CheckStart, LoadFailure

    task, partition = context["task"], None
    asset = wiring.checked_asset(task)
    if asset is None or wiring.argument(task, "staged") or wiring.argument(task, "recorded_check"):
        return
    with suppress(Exception):  # It may be this template that failed the task.
        partition = _rendered(context, wiring.argument(task, "partition"))
    run_context = begin_in_task(context, asset, partition=partition, pin=False)
    failure = LoadFailure(**run_context.event_fields(), in_check=True)
    # Airflow may tell of a lost worker only after the retry has begun.
    if not any(
        each.instance == failure.instance
        and (each.try_number or 0) - isinstance(each, CheckStart) >= (failure.try_number or 0)
        for each in run_context.history.latest_of_run(run_context.run)
    ):
        run_context.record(failure)


def _record_failure(context: Any, asset: str, partition: str | None) -> None:
    from dq_ledger.airflow.task_context import begin_in_task
    from dq_ledger.ledger.runs import LoadFailure

    run_context = begin_in_task(context, asset, partition=_rendered(context, partition), pin=False)
    run_context.ledger.record(LoadFailure(**run_context.event_fields()))


def _rendered(context: Any, text: str | None) -> Any:
    return context["task"].render_template(text, context)
