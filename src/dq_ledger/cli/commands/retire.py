"""dq retire"""

from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import AssetArgument, ByOption, JsonOption, LedgerOption, open_ledger


def retire(
    asset: AssetArgument,
    ruleset: Annotated[str, typer.Option(metavar="NAME", help="The ruleset that no longer runs.")],
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for whoever reads it later.")] = None,
    by: ByOption = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Retire a ruleset that no longer runs, so that its faults stop closing gates."""
    retired = open_ledger(ledger).retire(asset, ruleset, by=by, reason=reason)
    if json:
        output.say_json(retired.model_dump(mode="json", include={"asset", "ruleset", "position", "by", "reason"}))
    else:
        output.say(f"Retired {ruleset} of {retired.asset}. Its history is kept. If it runs again, it counts again.")
