"""dq report"""

from pathlib import Path
from typing import Annotated

import typer

from dq_ledger.base.times import now, parse_duration, to_utc
from dq_ledger.cli import output
from dq_ledger.cli.options import LedgerOption, ReplaceOption, open_ledger
from dq_ledger.errors import DQError


def report(
    since: Annotated[
        str, typer.Option(metavar="TIME", help="When the period starts: a date, or a duration before now such as 7d.")
    ] = "7d",
    file: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The .html or .md file to write. By default Markdown is printed."
        ),
    ] = None,
    replace: ReplaceOption = False,
    ledger: LedgerOption = None,
) -> None:
    """Report on a period: how long assets were free of faults, and which rules failed most.

    Only faults that close an asset's own gates count. A waiver that still stands ends a fault from when it was granted,
    but does not count as a repair. The output file is self-contained.
    """
    from dq_ledger.authoring.exchange.translation import write_files
    from dq_ledger.cli.viewing import open_views
    from dq_ledger.query.period import review_period
    from dq_ledger.web.report import as_html, as_markdown

    written = {".html": as_html, ".htm": as_html, ".md": as_markdown}.get(file.suffix.lower() if file else ".md")
    if written is None:
        raise DQError(f"a report is HTML or Markdown, so {file} must end in .html or .md")
    start = to_utc(since) if "-" in since[1:] else now() - parse_duration(since)
    if start >= now():
        raise DQError(f"--since {since} is in the future; give an earlier date, or a duration like 7d")
    source = open_ledger(ledger)
    views = open_views(source)
    with output.working("Reading the period"):
        period = review_period(source, views, start, now())
    if not period.assets:
        raise DQError(f"the ledger at {source.location} has no runs to report on; is that the right ledger?")
    if file is None:
        output.say(written(period).rstrip())
    else:
        write_files({file: written(period)}, replace=replace)
        output.note(f"Wrote {file}")
