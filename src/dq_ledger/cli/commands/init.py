"""dq init"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dq_ledger.base.names import first_few
from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, TimeoutOption, refuse_unless
from dq_ledger.errors import DQError


def init(
    source: Annotated[
        str | None,
        typer.Argument(metavar="SOURCE", help="The database: conn:ID for an Airflow connection, or a SQLAlchemy URL."),
    ] = None,
    to: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder in which to write dq.yaml and the rule files."),
    ] = Path(),
    schema: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The schema whose tables are drafted. By default it is the connection's own."
        ),
    ] = None,
    tables: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Draft only the tables whose names match this pattern. Repeatable."),
    ] = None,
    dbt: Annotated[
        Path | None, typer.Option(metavar="TARGET", help="Start from this dbt project's tables, tests and lineage.")
    ] = None,
    asset_name: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            help="A pattern for each asset's name, such as {schema}.{name}. It must give the names that your DAGs use.",
        ),
    ] = "{name}",
    conn_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="If SOURCE is a URL, the Airflow connection to write into the project in its place."
        ),
    ] = None,
    query_timeout: TimeoutOption = None,
    json: JsonOption = False,
) -> None:
    """Draft a project for a database: dq.yaml, and a rule file for each table.

    If you run it again, it only adds the tables that are new. No drafted rule is enforced until `dq review` accepts
    it.

    It reads up to 56 recent loads of each table or view, and goes on past one that it cannot read. A URL is written
    without its password. With both SOURCE and --dbt, the drafts are added to dbt's tests. A table that you removed from
    dq.yaml stays out as long as its rule file exists.
    """
    from dq_ledger.project.drafting import init_project

    if source is None and dbt is None:
        raise DQError("name the database, like `dq init conn:warehouse -o quality`; or give --dbt TARGET")
    refuse_unless(dbt is None, "a project without --dbt", schema=schema)
    imported = None
    if dbt:
        from dq_ledger.authoring.exchange.from_dbt import import_dbt_project

        imported = import_dbt_project(dbt, asset_name=asset_name)
        output.note(imported.whole().listing())
    with output.working("Listing the tables") as progress:
        chosen = {"schema": schema, "patterns": tables or (), "dbt": imported, "name": asset_name, "conn_id": conn_id}
        done = init_project(source, to, progress=progress, query_timeout=query_timeout, **chosen)  # type: ignore[arg-type]
    for asset, why in done.unreadable.items():
        output.note(f"{asset} was not drafted: {why}")
    if done.removed:
        output.note(
            f"Skipped {first_few(done.removed)}: not in the project, but a rule file exists. Delete it to draft anew."
        )
    if not (done.added or done.kept or done.removed):
        raise DQError("no table could be read, so nothing was written")
    if json:
        output.say_json(asdict(done))
        return
    rest = {"left unchanged": done.kept, "could not be drafted": done.unreadable}
    counts = "".join(f"; {len(assets):,} {what}" for what, assets in rest.items() if assets)
    output.say(f"Added {counted(len(done.added), 'asset')} to {done.file}{counts}.")
    if done.added:
        output.say(f"No drafted rule counts until it is reviewed. Run: dq review {shlex.quote(str(done.file))}")
