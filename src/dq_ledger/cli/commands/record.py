"""dq record"""

from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import AsOfOption, FailOnOption, JsonOption, LedgerOption, PartitionOption, open_ledger

record = typer.Typer(help="Record the results of another tool.", no_args_is_help=True)


@record.command()
def dbt(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN_RESULTS]...",
            help="dbt's run_results.json or sources.json, or their folder. By default it is ./target. Several "
            "are taken as one build.",
        ),
    ] = None,
    manifest: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="dbt's manifest.json. By default it is the one beside the results."),
    ] = None,
    asset_name: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            help="A pattern for each asset's name. It may use {name}, {package}, {database}, {schema} and {table}.",
        ),
    ] = "{name}",
    run_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="The run to record under. By default it is Airflow's run, or else dbt's invocation."
        ),
    ] = None,
    as_of: AsOfOption = None,
    partition: PartitionOption = None,
    fail_on: FailOnOption = "error",
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Record a dbt build, failed or not: each model's test results and lineage, and each source's freshness."""
    from dq_ledger.producers.dbt import record_dbt

    manifests = [file for file in files or () if file.endswith("manifest.json")]
    with output.working("Recording dbt's results"):
        report = record_dbt(
            [file for file in files or () if file not in manifests] or ["target"],
            manifest or next(iter(manifests), None),
            ledger=open_ledger(ledger),
            asset_name=asset_name,
            run_id=run_id,
            as_of=as_of,
            partition=partition,
            fail_on=fail_on,
        )
    output.answer(report, json)
    raise typer.Exit(output.BLOCKED if report.blocked else output.PASSED)
