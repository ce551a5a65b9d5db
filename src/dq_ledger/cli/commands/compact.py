"""dq compact"""

from dataclasses import asdict

from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger


def compact(ledger: LedgerOption = None, json: JsonOption = False) -> None:
    """Pack the history into larger files, so that a new machine reads it quickly.

    It deletes nothing, and is safe to run while checks are writing.
    """
    from dq_ledger.cli.viewing import warn
    from dq_ledger.query import segments

    with output.working("Compacting the ledger"):
        compaction = segments.compact(open_ledger(ledger))
    warn(compaction.damage)
    if json:
        output.say_json(asdict(compaction))
    else:
        output.say(compaction)
