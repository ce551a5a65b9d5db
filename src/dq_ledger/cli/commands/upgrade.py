"""dq upgrade"""

from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger


def upgrade(ledger: LedgerOption = None, json: JsonOption = False) -> None:
    """Work out the open faults of the assets that an earlier release wrote last, so that no gate has to."""
    with output.working("Reading the assets' histories"):
        assets = open_ledger(ledger).upgrade()
    output.say_json({"upgraded": assets}) if json else output.say(f"Upgraded {counted(len(assets), 'asset')}.")
