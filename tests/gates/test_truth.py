"""Gates against a warehouse that knows its bad rows. DQ_TEST_HISTORIES=2000 tries that many; add -s for the counts."""

import os
from collections import Counter

from support.warehouse import Warehouse

HISTORIES, FIRST = int(os.environ.get("DQ_TEST_HISTORIES", "25")), int(os.environ.get("DQ_TEST_FIRST_SEED", "0"))


def test_a_default_gate_never_opens_on_bad_rows_and_opens_once_all_is_mended(monkeypatch):
    tally = Counter()
    for seed in range(FIRST, FIRST + HISTORIES):
        warehouse = Warehouse(seed)
        monkeypatch.setattr("dq_ledger.producers.checks.evaluate", warehouse.evaluate)
        try:
            warehouse.live(14)
            warehouse.recover()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
        tally += warehouse.tally
    print(*(f"{count:>8,} {what}" for what, count in sorted(tally.items())), sep="\n")
    assert min(tally["bad, held"], tally["good, open"]) > 4 * HISTORIES
    assert tally["good, held"] < tally["good, open"]
