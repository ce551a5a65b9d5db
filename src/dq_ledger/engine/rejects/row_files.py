"""Write and read rows as JSON Lines. A side file notes the types that JSON lacks, so that they can be restored."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import IO, Any
from uuid import UUID

from pydantic import TypeAdapter

from dq_ledger.engine.sources.python_values import name_of, plain
from dq_ledger.errors import DQError

_Path = tuple[str | int, ...]
_DURATION = TypeAdapter(timedelta)
_LONGEST_INTEGER = 2**10_000  # JSON readers, and Python's too, refuse a number of some thousands of digits.
# Each type's class, how it is written, and how it is read. A datetime is a date too, so it comes first.
_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime, lambda value: value.isoformat(), datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "duration": (timedelta, lambda value: _DURATION.dump_python(value, mode="json"), _DURATION.validate_python),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "uuid": (UUID, str, UUID),
    "integer": (int, lambda value: str(Decimal(value)), lambda text: int(Decimal(text))),
}


def write_rows(rows: Sequence[Any], target: IO[bytes]) -> bytes | None:
    """Write each row with its own keys. Returns the note for `read_rows`, if any value had to become text."""
    places: dict[tuple[_Path, str], list[int]] = defaultdict(list)

    def as_json(given: Any, path: _Path, row: int) -> Any:
        value = plain(given)
        if isinstance(value, str | float | None) or (isinstance(value, int) and abs(value) < _LONGEST_INTEGER):
            if not isinstance(given, UUID | timedelta):
                return value
        elif isinstance(value, list):
            return [as_json(each, (*path, index), row) for index, each in enumerate(value)]
        elif isinstance(value, dict):
            return {key: as_json(each, (*path, key), row) for key, each in _with_text_keys(value).items()}
        # `plain` makes text of some classes, and drops the nanoseconds of pandas.
        value = given if isinstance(given, UUID | timedelta | datetime) else value
        kind = next(name for name, (cls, _, _) in _TYPES.items() if isinstance(value, cls))
        places[path, kind].append(row)
        return _TYPES[kind][1](value)

    for number, row in enumerate(rows):
        target.write(json.dumps(as_json(row, (), number)).encode() + b"\n")
    cells = [{"path": path, "type": kind, "rows": numbers} for (path, kind), numbers in places.items()]
    return json.dumps({"rows": len(rows), "cells": cells}).encode() if cells else None


def read_rows(lines: Iterable[bytes], note: bytes | None) -> list[Any]:
    """The rows that were written. A value that has been edited into something else stays as it is."""
    rows = [json.loads(line) for line in lines if line.strip()]
    types: dict[str, Any] = json.loads(note) if note else {"rows": len(rows), "cells": []}
    if types["rows"] != len(rows):
        raise DQError(f"it had {types['rows']:,} rows and has {len(rows):,}; add or drop rows after reading it")
    for cells in types["cells"]:
        for row in cells["rows"]:
            path: list[Any] = [row, *cells["path"]]
            *outer, last = path
            with suppress(LookupError, TypeError, ValueError, ArithmeticError):
                holder: Any = reduce(getitem, outer, rows)
                if isinstance(holder[last], str):
                    holder[last] = _TYPES[cells["type"]][2](holder[last])
    return rows


def _with_text_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    """Text keys stay as they are, and no other takes the place of one."""
    named = {}
    for key, value in mapping.items():
        name = key if isinstance(key, str) else name_of(key)
        while name is not key and (name in mapping or name in named):
            name += "_"
        named[name] = value
    return named
