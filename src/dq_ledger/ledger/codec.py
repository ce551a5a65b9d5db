"""An event as the bytes of one object, and back."""

from functools import lru_cache
from hashlib import sha256
from typing import Any

import orjson
from pydantic import ValidationError

from dq_ledger.errors import LedgerDamageError, LedgerError
from dq_ledger.ledger.events import FORMAT_VERSION, E, Event, Stream
from dq_ledger.ledger.runs import Result
from dq_ledger.ledger.soundness import flaw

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
    if wrong := flaw(event):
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
    if wrong := flaw(event):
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
