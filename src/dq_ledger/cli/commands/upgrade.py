"""dq upgrade"""

from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger


def upgrade(ledger: LedgerOption = None, json: JsonOption = False) -> None:
    """Bring a ledger from an earlier release up to date.

    It works out each asset's open faults once and records them, so that gates need not read its whole history.
    """
    with output.working("Reading the assets' histories"):
        assets = open_ledger(ledger).upgrade()
    output.say_json({"upgraded": assets}) if json else output.say(f"Upgraded {counted(len(assets), 'asset')}.")
