"""dq profile"""

from dataclasses import asdict
from typing import Annotated

import typer

from dq_ledger.base.times import format_time
from dq_ledger.cli import output
from dq_ledger.cli.options import (
    JsonOption,
    LedgerOption,
    LoadsOption,
    ReaderOption,
    ReferenceOption,
    RelatedOption,
    SourceArgument,
    TableOption,
    TimeoutOption,
    WhereOption,
    open_ledger,
    open_source,
    reading,
    references,
)
from dq_ledger.errors import DQError


def profile(
    source: SourceArgument,
    table: TableOption = None,
    where: WhereOption = None,
    reader: ReaderOption = None,
    by: LoadsOption = None,
    related: RelatedOption = None,
    reference: ReferenceOption = None,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="Record the profile under this asset.")] = None,
    diff: Annotated[
        bool, typer.Option("--diff", help="Show what has changed since the asset's last recorded profile.")
    ] = False,
    since: Annotated[
        int | None,
        typer.Option(
            "--since-position",
            metavar="N",
            min=1,
            help="Show what has changed since the recorded profile with this number.",
        ),
    ] = None,
    query_timeout: TimeoutOption = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Measure what a file or a table holds."""
    from dq_ledger.authoring import profiling
    from dq_ledger.authoring.profile_diff import describe_changes, profile_changes
    from dq_ledger.authoring.profile_text import describe
    from dq_ledger.ledger.profiles import UnconfirmedProfile, newest_profile

    place, before = None if asset is None else open_ledger(ledger), None
    if diff or since:
        if place is None:
            raise DQError("earlier profiles are kept by asset; say which with --asset NAME")
        before = newest_profile(place, asset, until=since)
        if since and (before is None or before.position != since):
            raise DQError(f"{asset} has no profile at position {since}; use --diff to compare with its last one")
    with output.working("Profiling"):
        found = profiling.profile(
            open_source(source, table),
            by=by,
            related=related,
            references=references(reference),
            asset=asset,
            ledger=place,
            **reading(table, where, reader, query_timeout),
        )
    moved = (
        profile_changes(before.profile, found.without_text() if isinstance(found, UnconfirmedProfile) else found)
        if before
        else []
    )
    if json:
        output.say_json(found.to_dict() | ({"moved": [asdict(move) for move in moved]} if before else {}))
    elif before:
        output.say(
            f"Since profile {before.position}, of {format_time(before.recorded_at)} UTC:\n\n{describe_changes(moved)}"
        )
    else:
        output.say(describe(found))
    if diff and not before:
        output.note(f"{asset} has no earlier profile to compare with.")
    output.note(f"Recorded as {asset}." if asset else "Not recorded: give --asset NAME to record the profile.")
