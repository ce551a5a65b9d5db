"""Tell that an asset's newest runs are gone. A chain that lost its tail looks whole."""

from dq_ledger.ledger import layout
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.decisions import Decision
from dq_ledger.ledger.events import Event
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import RUNS, RunsEvent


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
    """Whether an object once followed what is now the head. Its writer left a mark, once the object was there."""
    [mark] = chain.store.read([layout.successor_path(chain.key, head.hash)])
    return mark is not None and chain.last_position() <= head.position
