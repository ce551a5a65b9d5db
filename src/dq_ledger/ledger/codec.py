"""An event as the bytes of one object, and back. An event that contradicts itself is neither written nor read."""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from typing import Any

import orjson
from pydantic import ValidationError

from dq_ledger.base import scoring
from dq_ledger.errors import LedgerDamageError, LedgerError
from dq_ledger.ledger.baselines import BaselinesEvent, Statistics
from dq_ledger.ledger.decisions import Decision
from dq_ledger.ledger.events import FORMAT_VERSION, E, Event, Stream
from dq_ledger.ledger.runs import Execution, Result, RunsEvent, TaskRun

# What the views' columns hold.
_INTEGERS = range(-(2**63), 2**63)


def contradiction(event: Event) -> str | None:
    """How the event contradicts itself or its place, if it does. A true hash shows only that nobody changed it."""
    for name, value in vars(event).items():
        if isinstance(value, int) and value not in _INTEGERS:
            return f"its {name} is over 64 bits"
    if not all(0 <= position <= event.position for position in _own_positions(event)):
        return "it names a position that is not before it"
    if not all(0 <= position < _INTEGERS.stop for position in _other_positions(event)):
        return "it names a position that cannot exist"
    verdicts = (fault for fault in event.carry.faults if fault.is_verdict) if isinstance(event, RunsEvent) else ()
    if not all(fault.rule and fault.ruleset is not None and fault.status and fault.rules for fault in verdicts):
        return "it carries a fault of a rule, and does not say which"
    if isinstance(event, BaselinesEvent) and event.baseline and not _adds_up(event.baseline.statistics):
        return "the counts of its baseline do not add up"
    return _contradiction_in_results(event) if isinstance(event, TaskRun) else None


def _contradiction_in_results(task_run: TaskRun) -> str | None:
    results = task_run.results
    if not all(0 <= result.weight < _INTEGERS.stop for result in results):
        return "a weight is negative, too great or no number"
    # A gate takes the score from the first line, and what blocks from the others.
    blocked = any(scoring.blocks(result, task_run.fail_on) for result in results if result.status != "pass")
    if (*scoring.points(results), blocked) != (task_run.points, task_run.points_possible, task_run.blocked):
        return "its first line does not agree with its results"
    return None


def _adds_up(batch: Statistics) -> bool:
    return 0 < batch.rows < _INTEGERS.stop and all(
        0 <= (field.distinct or 0) <= field.count <= batch.rows
        and all(0 < count <= field.count for count in field.categories.values())
        and bool(field.quantiles or not field.width)
        for field in batch.fields.values()
    )


def _own_positions(event: Event) -> Iterator[int]:
    for span in event.lost:
        yield from span
    if isinstance(event, Execution):
        yield event.run_first
    if isinstance(event, RunsEvent):
        carry = event.carry
        yield from carry.recent_runs.values()
        yield from (position for run in carry.rulesets.values() for position in (run.first, run.last))
        yield from (carry.mended, *carry.returned_at.values(), *(fault.position for fault in carry.faults))


def _other_positions(event: Event) -> Iterator[int]:
    if isinstance(event, RunsEvent):
        pins = (*(each.pin for each in event.carry.inputs), *(event.inputs if isinstance(event, Execution) else ()))
        yield from (end for pin in pins for end in (pin.first, pin.last))
    if isinstance(event, Decision):
        evidence = event.evidence
        yield from (evidence.position, *evidence.triggers, *evidence.waivers.values(), *evidence.heads.values())


MAX_OBJECT_BYTES = 64 * 2**20
_TO_SHRINK = {"task_run": "; split the ruleset", "decision": "; give the gate a shorter window, or a `depth`"}

# An object opens with the hash of all the bytes that follow that field, so it vouches for itself.
_OPENING = b'{"hash":"'
_SEALED_FROM = len(_OPENING) + 64 + len(b'",')

# Repeated on each result's line, so that the line means something without its neighbours.
_CONTEXT = ("format_version", "asset", "position", "ruleset", "dag_id", "run_id", "task_id", "as_of", "checked_at")
_RESULT = b'{"kind":"result",'
_LONGEST_KEPT_LINE = 2_000


class ObjectDamageError(LedgerDamageError):
    """Damage to one object."""

    # What is wrong, as the rest of a sentence that starts with the object's path.
    what: str


def encode(event: Event) -> tuple[bytes, str]:
    """The object's bytes, and its hash."""
    if wrong := contradiction(event):
        raise LedgerError(f"nothing was recorded for {event.asset!r}, since no reader would take the event: {wrong}")
    # Each line is copied and let go at once, since orjson reserves many times its length.
    lines = bytearray()
    try:
        header = event.model_dump(mode="json", exclude={"hash"})
        context = {name: header.get(name) for name in _CONTEXT}
        results = [{"kind": "result", **context, **result} for result in header.pop("results", ())]
        for line in (header, *results):
            lines += orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
            if _SEALED_FROM + len(lines) - len(b"{") > MAX_OBJECT_BYTES:
                raise LedgerError(
                    f"nothing was recorded for {event.asset!r}: the event is over the limit of "
                    f"{MAX_OBJECT_BYTES >> 20} MiB{_TO_SHRINK.get(event.kind, '')}"
                )
    except (TypeError, ValueError) as error:
        raise LedgerError(f"nothing was recorded for {event.asset!r}: it cannot be written as JSON ({error})") from None
    sealed = memoryview(lines)[1:]
    seal = sha256(sealed).hexdigest()
    return _OPENING + seal.encode() + b'",' + sealed, seal


def checked_header(data: bytes, path: str, position: int) -> dict[str, Any]:
    """The object's first line, once the object has proved whole, in its place, and of a format that we read."""
    try:
        header = orjson.loads(data.partition(b"\n")[0])
        version, seal = header["format_version"], header["hash"]
        newer = version > FORMAT_VERSION
    except (orjson.JSONDecodeError, KeyError, TypeError):
        raise damage(path, "is truncated, or is no ledger object") from None
    too_new = f"has format version {version}, and this release reads up to {FORMAT_VERSION}"
    # Every version is sealed alike, so a flipped digit is damage that can be accepted, not a release to wait for.
    if sha256(memoryview(data)[_SEALED_FROM:]).hexdigest() != seal:
        raise damage(
            path, "was edited or truncated: it does not match its hash" + (f" (it {too_new})" if newer else "")
        )
    if newer:
        raise LedgerError(f"the ledger object {path} {too_new}; upgrade airflow-dq-ledger")
    if header.get("position") != position:
        raise damage(path, f"is out of order: it was written at position {header.get('position')}")
    return dict(header)


def decode(data: bytes, stream: Stream[E], path: str, position: int) -> E:
    """The event that the object holds."""
    header = checked_header(data, path, position)
    try:
        model = stream.model(header.get("kind"))
        header["results"] = _results(data, header) if "results" in model.model_fields else ()
        event = model.model_validate(header)
    except (orjson.JSONDecodeError, KeyError, TypeError, ValidationError):
        raise damage(path, "does not follow the ledger format") from None
    if wrong := contradiction(event):
        raise damage(path, f"does not follow the ledger format: {wrong}")
    return event


def _results(data: bytes, header: dict[str, Any]) -> list[Result]:
    """Without its context, a passing rule's line is the same in run after run, so it is parsed once."""
    context = orjson.dumps({"kind": "result", **{name: header.get(name) for name in _CONTEXT}})[:-1] + b","
    lines = data.replace(b"\n" + context, b"\n" + _RESULT).split(b"\n")[1:]
    found = [(_kept_result if len(line) <= _LONGEST_KEPT_LINE else _result)(line) for line in lines if line]
    return [result for result in found if result is not None]


def _result(line: bytes) -> Result | None:
    fields = orjson.loads(line)
    return Result.model_validate(fields) if fields["kind"] == "result" else None


_kept_result = lru_cache(2_048)(_result)


def damage(path: str, what: str) -> ObjectDamageError:
    error = ObjectDamageError(f"the ledger object {path} {what}; run `dq verify` to see the damage and how to carry on")
    error.what = what
    return error
