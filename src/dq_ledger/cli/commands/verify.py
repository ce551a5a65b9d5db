"""dq verify"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dq_ledger.base.names import asset_name, author
from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import ByOption, JsonOption, LedgerOption, open_ledger
from dq_ledger.errors import DQError, LedgerError

if TYPE_CHECKING:
    from dq_ledger.ledger.verify import Audit, Heads

_PROBLEMS_SHOWN = 20

_PROCESSES = min(os.cpu_count() or 1, 4)


def verify(
    asset: Annotated[
        str | None, typer.Argument(metavar="[ASSET]", help="The asset to verify. By default it is all of them.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A file with the output of an earlier `dq verify`. With it, the loss of the newest records or"
            " of a whole asset is found too.",
        ),
    ] = None,
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss",
            help="Give up ASSET's damaged records for good, so that its checks and gates work again. It needs "
            "--reason.",
        ),
    ] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the loss is accepted.", show_default=False)] = "",
    by: ByOption = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Check that nothing in the ledger was edited, lost or reordered. Exits with 1 on damage."""
    from dq_ledger.ledger import repair
    from dq_ledger.ledger.verify import verify as audit_ledger
    from dq_ledger.query.cache import lost_tails

    if accept_loss and not (asset and reason.strip()):
        raise DQError("--accept-loss needs an asset and a reason: dq verify ASSET --accept-loss --reason TEXT")
    opened, kept = open_ledger(ledger), dict(_kept(against)) if against else {}
    with output.working("Reading every object"):
        for place, position in lost_tails(opened).items():
            kept[place] = {position: "", **kept.get(place, {})}
        audits = audit_ledger(opened, asset, kept, _PROCESSES)
        if accept_loss and not any(audit.problems for audit in audits):
            output.note("No loss was found, so none is recorded.")
        elif accept_loss:
            for audit in audits:
                if event := repair.accept_loss(opened, audit, asset_name(asset), by=author(by), reason=reason):
                    output.note(f"The loss is recorded in {audit.chain.path(event.position)}.")
            audits = audit_ledger(opened, asset, kept, _PROCESSES)
    if not audits:
        similar = opened.similar_assets(asset) if asset else []
        hint = f"did you mean {similar[0]!r}?" if similar else "is that the right place?"
        raise LedgerError(f"the ledger at {opened.location} holds nothing{f' of {asset!r}' if asset else ''}; {hint}")
    damaged = [audit for audit in audits if audit.problems]
    if json:
        output.say_json({"ledger": opened.location, "ok": not damaged, "chains": [_as_json(each) for each in audits]})
    else:
        rows = [(each.asset, each.chain.stream.name, _state(each), each.head) for each in audits]
        output.say_table(("asset", "stream", "state", "head"), rows)
        _say_verdict(damaged, len(audits), against)
    raise typer.Exit(output.BLOCKED if damaged else output.PASSED)


def _kept(path: Path) -> "Heads":
    from dq_ledger.ledger.verify import kept_heads

    try:
        heads = kept_heads(path.read_text(encoding="utf-8", errors="replace"))
    except OSError as error:
        raise DQError(f"{path} cannot be read: {error.strerror}") from None
    if not heads:
        raise DQError(f"{path} is not the output of dq verify in UTF-8; make one with `dq verify > FILE`")
    return heads


def _state(audit: "Audit") -> str:
    notes = ["DAMAGED" if audit.problems else "ok"]
    if audit.expired:
        since = f" (the rest starts on {audit.oldest_at:%Y-%m-%d})" if audit.oldest_at else ""
        notes.append(f"{counted(audit.expired, 'object')} expired{since}")
    if audit.lost:
        spans = (f"{first}-{last}" if last > first else str(first) for first, last in audit.lost)
        notes.append(f"loss of {', '.join(spans)} accepted")
    return "; ".join(notes)


def _say_verdict(damaged: list["Audit"], chains: int, against: Path | None) -> None:
    for audit in damaged:
        output.say(f"\n{audit.asset}:")
        for problem in audit.problems[:_PROBLEMS_SHOWN]:
            output.say(f"  {problem}")
        if len(audit.problems) > _PROBLEMS_SHOWN:
            output.say(f"  and {len(audit.problems) - _PROBLEMS_SHOWN:,} more, which --json lists")
    if damaged:
        output.say(
            f"\nDamage in {len(damaged):,} of {counted(chains, 'chain')}. Restore those objects from a backup or an "
            "earlier version. If there is none, carry on with:\n"
            f"  dq verify ASSET {'--against FILE ' if against else ''}--accept-loss --reason TEXT"
        )
    else:
        tip = "" if against else " Save this output: `dq verify --against FILE` can then detect lost records."
        output.say(f"\nNo damage in {counted(chains, 'chain')}.{tip}")


def _as_json(audit: "Audit") -> dict[str, Any]:
    return {
        "asset": audit.asset,
        "stream": audit.chain.stream.name,
        "first": audit.first,
        "position": None if audit.newest is None else audit.newest.position,
        "hash": None if audit.newest is None else audit.newest.hash,
        "head": audit.head,
        "expired": audit.expired,
        "lost": audit.lost,
        "problems": [{**vars(problem), "message": str(problem)} for problem in audit.problems],
    }
