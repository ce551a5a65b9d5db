"""dq demo"""

import os
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.commands.serve import PORT, PortOption, announce
from dq_ledger.errors import DQError


def demo(
    port: PortOption = PORT,
    days: Annotated[
        int,
        typer.Option(
            min=7, max=365, metavar="N", help="How many days to check, counted back from the end of the year."
        ),
    ] = 60,
    keep: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Make the ledger in this new folder, and serve nothing.")
    ] = None,
) -> None:
    """Try dq on sample data: check New York's flights of 2013, and serve the results."""
    from dq_ledger.query.connection import Views
    from dq_ledger.web import standalone

    if keep is not None:
        if keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
            raise DQError(f"{keep} is not an empty folder; the demo makes a ledger of its own, so give a new one")
        _make(keep, days)
        output.say(f"To see it: dq serve --ledger {shlex.quote(str(keep))}")
        return
    with standalone.listen("127.0.0.1", port, None) as listener, TemporaryDirectory(prefix="dq-demo-") as folder:
        # So that the views' cache goes when the ledger does.
        os.environ["XDG_CACHE_HOME"] = folder
        _make(Path(folder, "ledger"), days)
        views = Views(Path(folder, "ledger"))
        views.connection().close()
        standalone.serve(views, listener, announce)


def _make(folder: Path, days: int) -> None:
    from dq_ledger.ledger.ledger import Ledger
    from dq_ledger.web.demo.year import check_the_year

    with output.working(f"Checking {days} days of flights"):
        output.say(check_the_year(Ledger(folder), days, folder / "demo-tables"))
