"""Find the ledger that a call or a command means."""

import os

from dq_ledger.errors import LedgerError
from dq_ledger.host import host
from dq_ledger.ledger.ledger import Ledger, as_ledger

LedgerLike = Ledger | str | os.PathLike[str] | None


def find_ledger(given: LedgerLike) -> Ledger:
    """The given ledger, else the one in DQ_LEDGER, else Airflow's."""
    if given is not None:
        return as_ledger(given)
    if location := os.environ.get("DQ_LEDGER"):
        return Ledger(location)
    if (found := host().ledger()) is None:
        raise LedgerError(
            "no ledger is set; give one (--ledger URL, or ledger= in Python), or set DQ_LEDGER or Airflow's "
            "[dq] results_path"
        )
    return found
