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
    source: Annotated[str | None, typer.Argument(metavar="SOURCE", help="conn:ID, or a SQLAlchemy URL.")] = None,
    to: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The project's folder.")] = Path(),
    schema: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the connection's own.")] = None,
    tables: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these tables. Repeatable.")] = None,
    dbt: Annotated[
        Path | None, typer.Option(metavar="TARGET", help="Start from this dbt project's tables, tests and lineage.")
    ] = None,
    asset_name: Annotated[
        str, typer.Option(metavar="TEXT", help="Each asset's name, as your DAGs have it, like {schema}.{name}.")
    ] = "{name}",
    conn_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The connection for Airflow to use, if SOURCE is a URL.")
    ] = None,
    query_timeout: TimeoutOption = None,
    json: JsonOption = False,
) -> None:
    """Draft a project: dq.yaml, and rules for each table. Run again, it only adds the new tables.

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
        output.note(f"Left out, though they have rule files: {first_few(done.removed)}. To draft one, delete its file.")
    if not (done.added or done.kept or done.removed):
        raise DQError("no table could be read, so nothing was written")
    if json:
        output.say_json(asdict(done))
        return
    rest = {"as they were": done.kept, "could not be drafted": done.unreadable}
    counts = "".join(f"; {len(assets):,} {what}" for what, assets in rest.items() if assets)
    output.say(f"Added {counted(len(done.added), 'asset')} to {done.file}{counts}.")
    if done.added:
        output.say(f"No drafted rule counts until it is reviewed. Run: dq review {shlex.quote(str(done.file))}")
