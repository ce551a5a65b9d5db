"""When an asset last got new data, and the fault that it has once two loads are missing.

Time alone opens that fault, so no event records it: each reader derives it from the carry, with `overdue`.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from dq_ledger.base.times import TimeError, format_duration, format_time, to_utc
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.runs import (
    Arrival,
    Carry,
    Fault,
    Fingerprint,
    OfRun,
    Retirement,
    RunsEvent,
    Slice,
    TaskRun,
    reads_clock,
    rule_key,
)

_FINGERPRINTS = 8
_NOT_DUE: dict[str, Any] = {"ruleset": None, "owner": None, "every": None, "overdue_at": None}
_NOT_DUE["paced_by"] = (None, None)


def overdue(carry: Carry, moment: datetime) -> list[Fault]:
    """The asset's `overdue` fault at that moment, if it has one."""
    last = carry.arrival
    if last is None or last.overdue_at is None or moment <= last.overdue_at:
        return []
    pace = f"every {format_duration(timedelta(seconds=last.every))}" if last.every else "by its DAG's schedule"
    fault = Fault(
        **last.model_dump(include={*OfRun.model_fields, "position", "ruleset", "owner"}),
        id=digest("overdue", last.position),
        kind="overdue",
        slice=Slice(),
        since=last.overdue_at,
        started=last.position,
        message=f"no new data since {format_time(last.checked_at)} UTC, and a load is due {pace}",
    )
    return [fault]


def data_time(last: Arrival) -> datetime:
    """The time that the newest data stands for: its partition's, if that is a date."""
    with suppress(TimeError):
        return min(to_utc(last.partition or ""), last.as_of)
    return last.as_of


def arrival_after(event: RunsEvent, last: Arrival | None) -> Arrival | None:
    """The carry's `arrival` after an event."""
    if isinstance(event, Retirement) and last and last.ruleset == event.ruleset:
        return last.model_copy(update=_NOT_DUE)
    if not isinstance(event, TaskRun) or event.staged or event.recheck or not event.read_its_rows:
        return last
    if last and _is_an_earlier_day(event, last):
        return last
    seen = _fingerprint(event)
    others = [each for each in (last.seen if last else ()) if each[:2] != seen[:2]]
    arrival = last
    if arrival is None or _is_new(event, seen, arrival):
        fields = event.model_dump(include={*OfRun.model_fields, "position", "partition", "checked_at"})
        arrival = Arrival(**fields)
    return arrival.model_copy(update={"seen": (*others, seen)[-_FINGERPRINTS:], **_pace(event, arrival, last)})


def _is_an_earlier_day(event: TaskRun, last: Arrival) -> bool:
    """Late rows of an old day do not show that the source is still alive. A day yet to come is a placeholder."""
    with suppress(TimeError):
        return to_utc((event.partition or "")[:10]) < to_utc((last.partition or "")[:10]) <= event.recorded_at
    return False


def _is_new(event: TaskRun, seen: Fingerprint, last: Arrival) -> bool:
    # A time that has not yet come was a wrong clock's.
    if event.as_of < last.as_of <= event.recorded_at:
        return False
    # A load by the timetable counts, though it may bring the same rows again. `every` asks for more.
    if event.due and not last.every and event.key != last.key:
        return True
    if event.rows == 0:
        return False
    if not event.slice.has_address or event.rows is None:
        return event.key != last.key or seen not in last.seen
    of_slice = [each for each in last.seen if each.slice == seen.slice]
    by_these_rules = [each for each in of_slice if each.rules == seen.rules]
    if not of_slice or of_slice[-1].rows != seen.rows:
        return True
    return bool(by_these_rules) and by_these_rules[-1].rows == seen.rows and by_these_rules[-1] != seen


def _pace(event: TaskRun, arrival: Arrival, last: Arrival | None) -> dict[str, Any]:
    """When the asset will be overdue, and which ruleset's checks say so."""
    said: dict[str, Any] = {
        "ruleset": event.ruleset,
        "owner": next((each.owner for each in event.results if each.owner), None),
    }
    task = said["paced_by"] = (event.dag_id, event.task_id)
    if event.every:
        return said | {"every": event.every, "overdue_at": arrival.checked_at + 2 * timedelta(seconds=event.every)}
    # What a check said stands until the same check says otherwise. One by hand knows nothing of the timetable.
    again = (
        last is not None and last.ruleset == event.ruleset and (task == last.paced_by or (last.every and event.task_id))
    )
    if event.due and arrival is not last and (again or last is None or not last.every):
        return said | {"every": None, "overdue_at": event.due[-1]}
    if last is None or last.overdue_at is None or (again and not event.due):
        return _NOT_DUE
    later = arrival.checked_at - last.checked_at
    return last.model_dump(include=set(_NOT_DUE)) | {"overdue_at": last.overdue_at + later}


def _fingerprint(event: TaskRun) -> Fingerprint:
    figures = sorted(_figures(event))
    rules, values = digest(*(rule for rule, _ in figures)), digest(*(each for _, each in figures))
    # Not the source: a table is the same whichever connection reads it.
    rows = event.slice.model_copy(update={"source": None}) if event.table else event.slice
    return Fingerprint(rows.key[:8], rules[:8], event.rows, values[:8])


def _figures(event: TaskRun) -> Iterator[tuple[str, str]]:
    """What each rule measured, less what changes with the clock or with earlier runs while the data stays the same."""
    for result in event.results:
        measured = result.observed if result.state is None else result.state.get("columns")
        if measured is not None and result.check != "freshness" and not reads_clock(result.definition, event.rendered):
            yield rule_key(result.definition, {}, event.as_of).definition, _rounded(measured)


def _rounded(value: Any) -> str:
    """A database may add the same numbers in another order each time."""
    if isinstance(value, dict):
        return repr(sorted((str(key), _rounded(each)) for key, each in value.items()))
    return f"{value:.9g}" if isinstance(value, float) else repr(value)
