"""dq serve"""

import re
from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import LedgerOption, open_ledger
from dq_ledger.errors import DQError

PortOption = Annotated[
    int, typer.Option(min=0, max=65535, metavar="N", help="The port to listen on. 0 takes any free port.")
]
PORT = 8765


def serve(
    port: PortOption = PORT,
    host: Annotated[
        str, typer.Option(metavar="IP", help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another host name by which browsers reach this server. Repeatable."),
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="DQ_SERVE_TOKEN",
            help="Require this token, as a password or a bearer token. It is safer to set DQ_SERVE_TOKEN.",
        ),
    ] = None,
    prefix: Annotated[
        str, typer.Option(metavar="PATH", help="The path under which a reverse proxy serves the pages.")
    ] = "",
    airflow_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Airflow's address, so that the pages can link to its runs and logs."),
    ] = None,
    ledger: LedgerOption = None,
) -> None:
    """Serve the ledger's pages and its JSON API, read-only."""
    from dq_ledger.query.connection import Views
    from dq_ledger.web import standalone

    if any("*" in name or "/" in name for name in allow_host or ()):
        raise DQError("--allow-host takes one name, like dq.example.com, and no pattern or URL")
    if airflow_url and not airflow_url.startswith(("http://", "https://")):
        raise DQError("--airflow-url takes the address of Airflow's interface, like https://airflow.example.com")
    if not re.fullmatch(r"[\w.~/-]*", prefix, re.ASCII):
        raise DQError("--prefix takes a path, like /quality")
    prefix = "".join(f"/{part}" for part in prefix.split("/") if part)
    views = Views(open_ledger(ledger))
    with standalone.listen(host, port, token) as listener:
        with output.working("Reading the ledger"):
            views.connection().close()
        standalone.serve(
            views, listener, announce, token, allow_host or (), airflow_url, prefix, is_airflows_ledger=not ledger
        )


def announce(url: str) -> None:
    output.say(f"Serving at {url} (Ctrl-C ends it)")
