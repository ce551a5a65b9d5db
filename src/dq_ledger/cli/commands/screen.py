"""dq screen"""

from typing import Annotated, Any, Literal

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import (
    AsOfOption,
    JsonOption,
    LedgerOption,
    PartitionOption,
    ReaderOption,
    RunIdOption,
    UpstreamOption,
    open_ledger,
    reader_options,
)
from dq_ledger.errors import DQError


def screen(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A path, glob or URL of the batch's files.")],
    name: Annotated[
        str,
        typer.Option(
            "--name", metavar="NAME", help="The source's name. The verdict is recorded under the asset source/NAME."
        ),
    ],
    rebaseline: Annotated[bool, typer.Option("--rebaseline", help="Accept this batch as the new baseline.")] = False,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[FIELD.]KEY=VALUE",
            help="Set a signal's limit, for all fields or for one, such as email.null_rate_warn=0.5. Repeatable.",
        ),
    ] = None,
    fail_on: Annotated[Literal["error", "warn"] | None, typer.Option(help="With warn, warnings block too.")] = None,
    save_thresholds: Annotated[
        bool,
        typer.Option(
            "--save-thresholds",
            help="Keep --threshold and --fail-on for later batches. They replace all that was stored.",
        ),
    ] = False,
    dead_letter: Annotated[
        str | None, typer.Option(metavar="DIR", help="If the batch is blocked, copy it to this folder or URL.")
    ] = None,
    reader: ReaderOption = None,
    run_id: RunIdOption = None,
    as_of: AsOfOption = None,
    partition: PartitionOption = None,
    upstream: UpstreamOption = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Screen a batch of files before it is loaded. It needs no rules.

    The batch is compared with the source's baseline. It exits with 0 on PASS or WARN, with 1 on BLOCK, and with 2
    if the files cannot be read.
    """
    from dq_ledger.screening import screens

    found, thresholds = open_ledger(ledger), _thresholds(threshold or []) | ({"fail_on": fail_on} if fail_on else {})
    if save_thresholds:
        screens.set_thresholds(name, thresholds, ledger=found)
    with output.working(f"Screening {name}"):
        report = screens.screen(
            source,
            name,
            ledger=found,
            thresholds=thresholds,
            rebaseline=rebaseline,
            dead_letter=dead_letter,
            reader=reader_options(reader),
            run_id=run_id,
            as_of=as_of,
            partition=partition,
            upstream=upstream,
        )
    recorded = report.task_run
    if json or not recorded.unreachable:
        output.answer(report, json)
    output.note(f"Recorded as {recorded.asset}, run {recorded.run_id}, position {recorded.position}.")
    if recorded.unreachable:
        if report.dead_letter:
            output.note(f"Dead letter: {report.dead_letter}")
        report.raise_on_block()
    raise typer.Exit(output.BLOCKED if report.is_blocked else output.PASSED)


def _thresholds(pairs: list[str]) -> dict[str, Any]:
    thresholds: dict[str, Any] = {"fields": {}}
    for pair in pairs:
        subject, is_pair, value = pair.rpartition("=")
        if not is_pair:
            raise DQError("--threshold takes KEY=VALUE or FIELD.KEY=VALUE, like --threshold null_rate_warn=0.1")
        field, _, key = subject.rpartition(".")
        (thresholds["fields"].setdefault(field, {}) if field else thresholds)[key] = value
    return thresholds
