"""The trigger on which a closed gate waits."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from dq_ledger.base.times import now, to_utc
from dq_ledger.errors import DQError


class GateTrigger(BaseTrigger):
    """Fires when the gate is worth deciding again, or at its deadline. The task decides; this only watches.

    With no watches it fires after one interval.
    """

    def __init__(self, watches: list[dict[str, Any]], interval: float, deadline: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.watches, self.interval, self.deadline = watches, interval, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"watches": self.watches, "interval": self.interval, "deadline": self.deadline}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while (left := (to_utc(self.deadline) - now()).total_seconds()) > 0:
            await asyncio.sleep(min(self.interval, left))
            # In a thread, imports and the connection's look-up included: the loop is every trigger's.
            # From asyncio's own threads, Airflow 3.2 would ask for the connection on a second loop, and then exit.
            if not self.watches or await sync_to_async(self._changed, thread_sensitive=False)():
                break
        yield TriggerEvent({"deadline": self.deadline})

    def _changed(self) -> bool:
        from dq_ledger.airflow.settings import airflow_ledger
        from dq_ledger.gates.watching import WaitingGate
        from dq_ledger.ledger.reader import Reader

        try:
            reader = Reader(airflow_ledger())
            return any(WaitingGate(**watch).changed(reader) for watch in self.watches)
        except DQError as error:
            # The task meets the same fault and fails with it, unless it has passed.
            self.log.warning("The ledger could not be watched: %s", error)
            return True
