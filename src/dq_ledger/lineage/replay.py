"""Send the ledger's history to a lineage server."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from openlineage.client.event_v2 import RunEvent

from dq_ledger.base.names import asset_name
from dq_ledger.base.redact import without_secrets
from dq_ledger.base.text import counted
from dq_ledger.errors import DQError, LedgerDamageError, LedgerError, install_extra
from dq_ledger.host import host
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.decisions import DECISIONS, Decision
from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import RUNS, TaskRun
from dq_ledger.lineage.events import check_events, decision_events
from dq_ledger.lineage.sending import current_task_runs, newest_task_runs, standard_client

# How many objects are held in memory at a time.
_BATCH = 200


@dataclass
class Replayed:
    """How much was sent."""

    task_runs: int = 0
    decisions: int = 0

    def to_dict(self) -> dict[str, int]:
        return asdict(self)

    def __str__(self) -> str:
        return f"Sent {counted(self.task_runs, 'task run')} and {counted(self.decisions, 'decision')}."


def replay(ledger: Ledger, assets: Sequence[str] = (), since: datetime | None = None) -> Replayed:
    """Send the task runs and decisions of some assets, or of all, oldest first. Doing it twice changes nothing."""
    client, namespace = _client()
    sent = Replayed()

    def send(events: list[RunEvent]) -> None:
        try:
            for event in events:
                client.emit(event)
        except Exception as error:
            raise DQError(
                f"the lineage server did not take an event: {without_secrets(str(error))}\n"
                f"{sent} Run this again when the server is well; what is sent twice counts once"
            ) from None

    for asset in _assets(ledger, assets):
        for task_runs in _checks(ledger, asset, since):
            send(check_events(task_runs, namespace))
            sent.task_runs += 1
        for decision in _decisions(ledger.chain(DECISIONS, asset), since):
            send(decision_events(decision, namespace))
            sent.decisions += 1
    if not client.close():
        raise DQError("the OpenLineage transport could not deliver all events; run this again")
    return sent


def _client() -> tuple[Any, str]:
    try:
        found = standard_client() or host().lineage_client()
    except Exception as error:
        raise DQError(f"OpenLineage's configuration is wrong: {without_secrets(str(error))}") from None
    if found is None and host().lineage_provider_is_missing():
        raise DQError(f"Airflow's [openlineage] settings need its provider: {install_extra('openlineage')}")
    if found is None:
        raise DQError(
            "OpenLineage is not configured, or is disabled; set OPENLINEAGE_URL to the server, "
            "or give openlineage.yml or Airflow's [openlineage] a transport"
        )
    return found


def _assets(ledger: Ledger, wanted: Sequence[str]) -> list[str]:
    if not wanted:
        chains: list[Chain[Any]] = [*ledger.chains(RUNS), *ledger.chains(DECISIONS)]
        return sorted({head.asset for chain in chains if (head := chain.head()) is not None})
    names = list(dict.fromkeys(map(asset_name, wanted)))
    for name in names:
        if not (ledger.chain(RUNS, name).last_position() or ledger.chain(DECISIONS, name).last_position()):
            hint = "".join(f" (did you mean {similar!r}?)" for similar in ledger.similar_assets(name)[:1])
            raise LedgerError(f"the ledger at {ledger.location} has nothing of {name!r}{hint}")
    return names


def _checks(ledger: Ledger, asset: str, since: datetime | None) -> Iterator[list[TaskRun]]:
    """Each task run, with the others that stood beside it at the time."""
    latest = History(ledger, asset)
    # A table behind an Airflow connection is only named while OpenLineage is on; earlier runs borrow that name.
    newest = [each for each in newest_task_runs(latest, latest.head) if each.source and each.dataset]
    names = {(each.source, each.table): each.dataset for each in newest}
    for batch in _batches(latest.chain, since):
        history = History(ledger, asset)
        for event in history.events(batch[0], batch[-1]):
            # A promotion is a copy of an audit, which was sent in its own place.
            if isinstance(event, TaskRun) and event.promotes is None:
                named = event.model_copy(update={"dataset": event.dataset or names.get((event.source, event.table))})
                yield current_task_runs(history, named, event.position)


def _decisions(chain: Chain[Any], since: datetime | None) -> Iterator[Decision]:
    for batch in _batches(chain, since):
        for position, event in zip(batch, chain.read(batch), strict=True):
            if isinstance(event, Decision):
                yield event
            elif isinstance(event, LedgerDamageError) and not chain.at(chain.last_position()).accepts_loss_of(position):
                raise event


def _batches(chain: Chain[Any], since: datetime | None) -> Iterator[range]:
    def is_recent(position: int) -> bool:
        [event] = chain.read([position])
        return since is None or isinstance(event, LedgerDamageError) or event.recorded_at >= since

    positions = range(max(chain.first_position(), 1), chain.last_position() + 1)
    first = bisect_left(positions, True, key=is_recent)
    return (positions[start : start + _BATCH] for start in range(first, len(positions), _BATCH))
