"""The ledger as users hold it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dq_ledger.base.names import asset_name, author, suggestion
from dq_ledger.errors import LedgerDamageError, LedgerError
from dq_ledger.host import host
from dq_ledger.ledger import layout
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.events import FORMAT_VERSION, E, Stream
from dq_ledger.ledger.history import History, Recorded, record
from dq_ledger.ledger.runs import RUNS, Retirement, Upgrade
from dq_ledger.ledger.store import LocalStore, Store, concurrently


class Ledger:
    """The append-only record of results and decisions.

    Nothing is read or written until the ledger is used.

    Args:
        location: A folder, or an fsspec URL.
        storage_options: fsspec's options, such as credentials, for a URL.

    Examples:
        >>> Ledger("s3://bucket/dq", storage_options={"profile": "prod"}).location
        's3://bucket/dq'
    """

    def __init__(self, location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> None:
        self.store = _open(os.fspath(location), storage_options or {})

    def __repr__(self) -> str:
        return f"Ledger({self.location!r})"

    @property
    def location(self) -> str:
        """Where the ledger is, without credentials."""
        return self.store.location

    def chain(self, stream: Stream[E], asset: object) -> Chain[E]:
        """One asset's objects in one stream."""
        return Chain(self.store, stream, layout.asset_key(asset_name(asset)))

    def chains(self, stream: Stream[E]) -> list[Chain[E]]:
        """Every asset's chain in one stream."""
        return [Chain(self.store, stream, key) for key in layout.asset_keys(self.store.names(stream.name))]

    def similar_assets(self, asset: str) -> list[str]:
        """The names of up to three recorded assets that this one could be a misspelling of."""
        from difflib import get_close_matches

        chains = {chain.key.rpartition("-")[0]: chain for chain in self.chains(RUNS)}
        names = []
        for slug in get_close_matches(layout.asset_key(asset).rpartition("-")[0], chains):
            try:
                head = chains[slug].head()
            except LedgerDamageError:
                continue  # Damage is confined to its own asset.
            names += [head.asset] if head and head.asset != asset else []
        return names

    def record(self, event: Recorded) -> Recorded:
        """Append an event to its asset's runs. Returns it as it was written, with its position."""
        return record(History(self, event.asset), event)

    def retire(self, asset: object, ruleset: str, *, by: str | None = None, reason: str | None = None) -> Retirement:
        """End a ruleset that no longer runs, and close its faults.

        Args:
            asset: The asset or its name.
            ruleset: The ruleset's name.
            by: Who decided. By default your login.
            reason: Why, for whoever reads it later.

        Examples:
            >>> report = record("orders", {"signed_off": False}, ruleset="old_checks", ledger="ledger")
            >>> retired = Ledger("ledger").retire("orders", "old_checks", reason="Replaced by orders.yaml.")
        """
        history = History(self, asset)
        name, faulty = (
            history.asset,
            {fault.ruleset for fault in history.faults(history.head).values() if fault.ruleset},
        )
        live = sorted({*history.carry(history.head).rulesets, *faulty})
        if ruleset not in live:
            known = f"its live rulesets are {', '.join(live)}" if live else "it has none"
            raise LedgerError(f"{name!r} has no live ruleset {ruleset!r}{suggestion(ruleset, live)}; {known}")
        return record(history, Retirement(asset=name, ruleset=ruleset, by=author(by), reason=reason))

    def upgrade(self) -> list[str]:
        """Give each asset that an earlier release wrote last an object that carries its open faults. Returns them.

        Examples:
            >>> Ledger("ledger").upgrade()
            []
        """
        heads = filter(None, concurrently(self.store, Chain.head, self.chains(RUNS)))
        assets = sorted(head.asset for head in heads if head.format_version < FORMAT_VERSION)
        # They share what they read, since an asset's taint depends on its inputs' faults.
        histories = History(self, assets[0]) if assets else None
        for asset in assets:
            assert histories
            record(histories.of_asset(asset), Upgrade(asset=asset))
        return assets


def as_ledger(ledger: Ledger | str | os.PathLike[str]) -> Ledger:
    """The ledger itself, or the one at that location."""
    return ledger if isinstance(ledger, Ledger) else Ledger(ledger)


def _open(location: str, options: Mapping[str, Any]) -> Store:
    if not location.strip():
        raise LedgerError("the ledger's location is empty; give a folder, or a URL such as s3://bucket/dq")
    path = re.sub(r"^(file|local)://", "", location)
    if "://" not in path:
        return LocalStore(Path(path))
    from dq_ledger.ledger.fsspec_store import FsspecStore

    return FsspecStore(location, options)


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
