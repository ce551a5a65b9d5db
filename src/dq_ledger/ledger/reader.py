"""A consistent view of the ledger's runs and waivers, for one decision or command. No object is read twice."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from threading import Lock

from dq_ledger.ledger import layout
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.decisions import Decision
from dq_ledger.ledger.events import Event
from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.overdue import overdue
from dq_ledger.ledger.runs import RUNS, Fault, RunsEvent
from dq_ledger.ledger.waivers import WAIVERS, Waiver, WaiversEvent


class Reader:
    """Caches each asset's history and waivers, since many paths through the lineage may lead to one asset."""

    def __init__(
        self, ledger: Ledger, waiver_positions: Mapping[str, int] | None = None, heads: Mapping[str, int] | None = None
    ) -> None:
        """`waiver_positions` and `heads` show the waivers and the runs as they were at those positions."""
        self.ledger = ledger
        self._heads, self._waiver_positions = heads or {}, waiver_positions
        self._histories: dict[str, History] = {}
        self._waivers: dict[str, WaiversEvent | None] = {}
        self._lock = Lock()

    def history(self, asset: str) -> History:
        with self._lock:
            if asset not in self._histories:
                self._histories[asset] = History(self.ledger, asset, self._heads.get(asset))
            return self._histories[asset]

    def take_histories(self, earlier: "Reader", assets: Iterable[str]) -> None:
        """Keep what another reader has read of these assets, which have not changed since."""
        self._histories |= {asset: earlier._histories[asset] for asset in assets if asset in earlier._histories}

    def waivers(self, asset: str, moment: datetime) -> tuple[Waiver, ...]:
        """The asset's waivers that are in force at that moment."""
        if asset not in self._waivers:
            chain, known = self.ledger.chain(WAIVERS, asset), self._waiver_positions
            position = chain.last_position() if known is None else known.get(asset, 0)
            self._waivers[asset] = chain.at(position) if position else None
        event = self._waivers[asset]
        return event.in_force(moment) if event else ()

    def unwaived(self, asset: str, faults: Iterable[Fault], moment: datetime) -> list[Fault]:
        """Those of the asset's faults that no waiver covers, oldest first."""
        found = sorted(faults, key=lambda fault: (fault.as_of, fault.position))
        waivers = self.waivers(asset, moment) if found else ()
        return [fault for fault in found if not any(waiver.covers(fault) for waiver in waivers)]

    def overdue(self, asset: str, moment: datetime) -> list[Fault]:
        """The asset's `overdue` fault at that moment, if it has one that is not waived."""
        history = self.history(asset)
        return self.unwaived(asset, overdue(history.carry(history.head), moment), moment)

    def waiver_positions(self) -> dict[str, int]:
        """The newest position of the waivers of each asset that has any, among those that were read."""
        return {asset: event.position for asset, event in sorted(self._waivers.items()) if event}

    def heads(self) -> dict[str, int]:
        """The newest position of each asset for which it was looked up."""
        return {
            asset: each.known_head for asset, each in sorted(self._histories.items()) if each.known_head is not None
        }


def lost_run(ledger: Ledger, decision: Event | None, known: int) -> int:
    """The position that the decision judged, if the runs no longer reach it; else 0. They did reach `known`."""
    if not isinstance(decision, Decision) or decision.evidence.position <= known:
        return 0
    # Asked again, since the decision may have seen a run that came after `known`.
    head = ledger.chain(RUNS, decision.asset).head()
    # A chain that expired whole is empty, or has begun anew since.
    lost = head is not None and head.position < decision.evidence.position and head.recorded_at <= decision.decided_at
    return decision.evidence.position if lost else 0


def lost_successor(chain: Chain[RunsEvent], head: RunsEvent) -> bool:
    """Whether an object once followed what is now the head.

    A chain that has lost its newest objects looks whole, so each writer leaves a mark once its object is there.
    """
    [mark] = chain.store.read([layout.successor_path(chain.key, head.hash)])
    return mark is not None and chain.last_position() <= head.position
