"""Python values as Arrow columns. Arrow by itself refuses mixed types, or bends them: True to 1.0, a time to a date."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import accumulate, chain
from operator import attrgetter, itemgetter, ne
from typing import Any

import pyarrow as pa

from dq_ledger.engine.files.context import DEEPEST, MOST_COLUMNS, MOST_FIELDS, folded
from dq_ledger.errors import SourceError

MIXED = {b"dq": b"mixed"}
"""The metadata of a field that is text because its values are of several types."""
WHOLE = {b"dq": b"whole"}
"""The metadata of a field of integers that pandas made floats to mark a gap."""

_NONE = type(None)
_TYPES: dict[frozenset[type], Any] = {
    frozenset(): pa.null(),
    frozenset({str}): pa.string(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({bool}): pa.bool_(),
    frozenset({date}): pa.date32(),
    frozenset({bytes}): pa.binary(),
    frozenset({time}): pa.time64("us"),
    frozenset({timedelta}): pa.duration("us"),
}
_PLAIN = {_NONE, str, int, float, bool, date, datetime, time, timedelta, bytes, Decimal, dict, list}
_UNFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def table_of_rows(rows: Sequence[Any]) -> Any:
    """Dicts as a table. A key that a row lacks is NULL there."""
    columns = columns_of_rows(rows)
    if not columns:
        return pa.table({"none": pa.nulls(len(rows))}).select([])
    return table_of([(name_of(key), array_of(values)) for key, values in columns.items()])


def columns_of_rows(rows: Sequence[Any]) -> dict[Any, Sequence[Any]]:
    """Each key's values, with None where a row lacks it."""
    if set(map(type, rows)) != {dict}:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise SourceError(f"row {number:,} is of type {type(row).__name__}, but each row must be a dict")
        rows = list(map(dict, rows))
    columns = _columns(rows, MOST_COLUMNS)
    if columns is None:
        raise SourceError(f"the rows have over {MOST_COLUMNS:,} different keys, which is the limit")
    return columns


def table_of(columns: Sequence[tuple[str, tuple[Any, bool]]]) -> Any:
    """A table of named arrays, each with whether it is mixed."""
    fields = [pa.field(name, array.type, metadata=MIXED if mixed else None) for name, (array, mixed) in columns]
    return pa.Table.from_arrays([array for _, (array, _) in columns], schema=pa.schema(fields))


def name_of(key: object) -> str:
    """Any key as a column's name."""
    name = "_".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key)
    return _encodable(name).replace("\0", "") or "unnamed"


def _columns(rows: Sequence[dict[Any, Any]], most: int) -> dict[Any, Sequence[Any]] | None:
    keys = list(rows[0]) if rows else []
    if len(keys) <= most and set(map(len, rows)) == {len(keys)}:
        try:
            columns: dict[Any, Any] = {key: [] for key in keys}
            # A few rows at a time stay in the processor's cache for all of their keys, which halves the time.
            for start in range(0, len(rows), 500):
                some = rows[start : start + 500]
                for key, values in columns.items():
                    values.extend(map(itemgetter(key), some))
            return columns
        except KeyError:
            pass
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    return {key: [row.get(key) for row in rows] for key in keys} if len(keys) <= most else None


def array_of(values: Sequence[Any], depth: int = 0) -> tuple[Any, bool]:
    """The values in the one type that they have, or else as text. Also whether they were mixed."""
    types = set(map(type, values))
    if not types <= _PLAIN:
        values = list(map(plain, values))
        types = set(map(type, values))
    kinds = frozenset(types - {_NONE})
    # NaN is how pandas marks a gap, also in the dicts that it makes of a frame.
    if any(map(_is_nan, values)) if Decimal in kinds else float in kinds and any(map(ne, values, values)):
        return array_of([None if _is_nan(value) else value for value in values], depth)
    try:
        if (array := _of_one_kind(values, kinds, depth)) is not None:
            return array, False
    except _UNFIT:
        pass
    return texts_of(values), bool(kinds & {int, float, Decimal})


def _is_nan(value: Any) -> bool:
    return value.is_nan() if type(value) is Decimal else bool(value != value)


def texts_of(values: Sequence[Any]) -> Any:
    """The values as text, with dicts and lists as JSON."""
    return pa.array(_each(values, lambda value: _encodable(_text(value))), pa.string())


def _of_one_kind(values: Sequence[Any], kinds: frozenset[type], depth: int) -> Any:
    if kinds in _TYPES:
        try:
            return pa.array(values, _TYPES[kinds])
        except _UNFIT:
            if kinds != {int}:
                raise
            return pa.array(values, pa.decimal128(38, 0))
    if kinds <= {date, datetime}:
        if date in kinds:
            values = _each(values, lambda v: v if type(v) is datetime else datetime.combine(v, time()))
        zoned = any(map(attrgetter("tzinfo"), filter(None, values)))
        return pa.array(values, pa.timestamp("us", UTC if zoned else None))
    if kinds <= {int, float, Decimal}:
        exact = _each(values, lambda value: Decimal(str(value)))
        if not all(value.is_finite() for value in exact if value is not None):
            return pa.array(_each(values, float), pa.float64())
        array = pa.array(exact)
        return array if pa.types.is_decimal128(array.type) else None
    if depth >= DEEPEST or len(kinds) > 1 or not kinds & {list, dict}:
        return None
    absent = pa.array([value is None for value in values])
    if kinds == {list}:
        offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
        items = array_of([item for value in values for item in value or ()], depth + 1)[0]
        return pa.ListArray.from_arrays(offsets, items, mask=absent)
    fields = _columns([value or {} for value in values], MOST_FIELDS) or {}
    names = list(map(name_of, fields))
    if not names or len(set(map(folded, names))) < len(names):
        return None
    return pa.StructArray.from_arrays([array_of(each, depth + 1)[0] for each in fields.values()], names, mask=absent)


def _each(values: Sequence[Any], convert: Callable[[Any], Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


def plain(value: Any) -> Any:
    """A value of NumPy, of pandas or of any other class as one of Python's own."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    if type(value).__module__ == "numpy":
        return plain((value.astype("M8[us]") if value.dtype.kind == "M" else value).tolist())
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    return int(value) if isinstance(value, int) else float(value) if isinstance(value, float) else str(value)


def _text(value: Any) -> str:
    if isinstance(value, dict | list | bool):
        try:
            return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
        except (ValueError, RecursionError):
            raise SourceError("a value holds itself, or is nested hundreds of levels deep") from None
    return str(Decimal(value) if type(value) is int else value)  # `str` refuses an integer of over 4,300 digits.


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
