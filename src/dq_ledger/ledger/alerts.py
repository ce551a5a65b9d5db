"""The events of the `alerts` stream."""

from typing import Literal

from dq_ledger.ledger.events import Event, Record, Stream


class SentAlert(Record):
    """Something that people were alerted to, and that is not yet over."""

    sender: str
    subject: str
    level: str
    name: str
    owner: str | None
    run_id: str


class Alerts(Event):
    """What stands after a task sent its alerts. A task reads only the newest."""

    kind: Literal["alerts"] = "alerts"
    standing: tuple[SentAlert, ...] = ()


ALERTS: Stream[Event] = Stream("alerts", Event, (Alerts,))
