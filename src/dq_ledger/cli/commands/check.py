"""dq check"""

import shlex
from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import (
    AsOfOption,
    FailOnOption,
    JsonOption,
    LedgerOption,
    PartitionOption,
    ReaderOption,
    RulesArgument,
    RunIdOption,
    SourceArgument,
    TableOption,
    TimeoutOption,
    UpstreamOption,
    WhereOption,
    open_ledger,
    open_source,
    reader_options,
    reading,
)
from dq_ledger.cli.pull_requests import JunitOption, MarkdownOption, write_reports
from dq_ledger.errors import DQError


def check(
    rules: RulesArgument,
    source: SourceArgument,
    table: TableOption = None,
    where: WhereOption = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Check each value of this column, such as each day, as a slice of its own. Only the newest "
            "slice, and new or changed ones, are checked.",
        ),
    ] = None,
    lookback: Annotated[
        str | None,
        typer.Option(metavar="30d", help="With --by, how far back to look for slices. By default it is 30 days."),
    ] = None,
    changed: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="With --by, a column that rises when a row is updated, such as updated_at."
        ),
    ] = None,
    reader: ReaderOption = None,
    asset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Record the results under this asset. Without it, nothing is recorded."),
    ] = None,
    run_id: RunIdOption = None,
    as_of: AsOfOption = None,
    partition: PartitionOption = None,
    whole: Annotated[
        bool,
        typer.Option(
            "--whole", help="These rows replace all earlier rows of the partition or the asset, as a snapshot does."
        ),
    ] = False,
    recheck: Annotated[
        bool, typer.Option(help="Also check again a few earlier slices that have an open fault.")
    ] = True,
    upstream: UpstreamOption = None,
    reads: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[ASSET=]all|new|7d",
            help="How much of its inputs the build read. Give one value for all, or ASSET=VALUE for each. Repeatable.",
        ),
    ] = None,
    view: Annotated[
        bool,
        typer.Option(
            "--view", help="The asset is a view with no data of its own, so gates judge its inputs as they are now."
        ),
    ] = False,
    fail_on: FailOnOption = "error",
    query_timeout: TimeoutOption = None,
    quarantine: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the failing rows to this folder or URL.")
    ] = None,
    quarantine_limit: Annotated[
        int | None,
        typer.Option(metavar="100000", help="With --quarantine, the most rows to write. By default it is 100,000."),
    ] = None,
    dead_letter: Annotated[
        str | None, typer.Option(metavar="DIR", help="If the run is blocked, copy its files to this folder or URL.")
    ] = None,
    diagnose: Annotated[
        bool,
        typer.Option(
            "--diagnose", help="For each failed rule, show sample rows and which groups of rows the failures are in."
        ),
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Print the SQL that would be run, and check nothing.")
    ] = False,
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Check a file or a table against rules."""
    from dq_ledger.engine import evaluate
    from dq_ledger.producers.running import run_checks
    from dq_ledger.rules.ruleset import RuleSet

    ruleset, data = RuleSet.from_file(rules), open_source(source, table)
    if explain and by:
        raise DQError("the SQL of --by depends on which slices have changed; explain one slice with --where instead")
    if explain:
        queries = evaluate.explain(ruleset, data, table=table, where=where, reader=reader_options(reader))
        output.say_json(queries) if json else output.say("\n\n".join(f"{query};" for query in queries))
        return
    with output.working(f"Checking {ruleset.name}") as progress:
        report = run_checks(
            ruleset,
            data,
            by=by,
            lookback=lookback,
            changed=changed,
            progress=progress,
            asset=asset,
            ledger=None if asset is None and ledger is None else open_ledger(ledger),
            run_id=run_id,
            as_of=as_of,
            partition=partition,
            whole=whole,
            recheck=recheck,
            upstream=upstream,
            reads=_reads(reads),
            view=view,
            fail_on=fail_on,
            quarantine=quarantine,
            quarantine_limit=quarantine_limit,
            dead_letter=dead_letter,
            diagnose=diagnose,
            **reading(table, where, reader, query_timeout),
        )
    if json or not report.unreachable:
        output.answer(report, json)
    if report.position is not None:
        output.note(f"Recorded as {report.asset}, run {report.run_id}, position {report.position}.")
    elif not report.unreachable:
        output.note("Not recorded: give --asset NAME to record the results.")
    write_reports([report], junit, markdown)
    if report.unreachable:
        report.raise_on_block()
    if all(rule.skipped for rule in ruleset.rules):
        output.note(f"No rule is in force, so nothing was checked. Run: dq review {shlex.quote(str(rules))}")
    raise typer.Exit(output.BLOCKED if report.blocked else output.PASSED)


def _reads(given: list[str] | None) -> str | dict[str, str] | None:
    if given and len(given) == 1 and "=" not in given[0]:
        return given[0]
    if not all("=" in each for each in given or ()):
        raise DQError("--reads takes one value for all inputs, or ASSET=VALUE for each, like --reads orders=new")
    return dict(each.rsplit("=", 1) for each in given or ()) or None
