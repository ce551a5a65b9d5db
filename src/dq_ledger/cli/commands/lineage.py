"""dq lineage"""

from typing import Annotated

import typer

from dq_ledger.base.times import now, parse_duration
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger

lineage = typer.Typer(help="Send results and decisions to an OpenLineage server.", no_args_is_help=True)


@lineage.command()
def replay(
    assets: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ASSET]...", help="The assets whose history is sent. By default it is all of them."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="3d", help="Send only what was recorded in this period. By default everything is sent."),
    ] = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Send history from the ledger, such as what the server missed while it was down. It is safe to repeat.

    Ids and times come from the ledger, so the server gets the same runs again. A check that Airflow's provider reported
    keeps its job and run id, and a decision is sent as a run of dq.gate.ASSET. It uses the standard client's
    configuration, or else Airflow's, and stops with status 2 at the first event that is refused.
    """
    from dq_ledger.lineage import replay as replaying

    start = None if since is None else now() - parse_duration(since)
    with output.working("Sending events"):
        sent = replaying.replay(open_ledger(ledger), assets or (), start)
    output.answer(sent, json)
