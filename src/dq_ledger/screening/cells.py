"""Sort every value of a field by its type."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_ledger.engine.files.spellings import family_of
from dq_ledger.engine.sources.python_values import array_of, plain, texts_of
from dq_ledger.screening.arrays import BLANK
from dq_ledger.screening.batches import BatchField

NUMBER, TEXT, NUMERIC_TEXT, TIMESTAMP, BOOLEAN = "number", "text", "numeric text", "timestamp", "boolean"

# By name, since a frozen clock puts classes of its own in the place of `date` and `datetime`.
_PYTHON_TYPES = {
    **dict.fromkeys(("int", "float", "Decimal"), NUMBER),
    **dict.fromkeys(("date", "datetime"), TIMESTAMP),
    **{"str": TEXT, "bool": BOOLEAN, "bytes": "bytes", "time": "time", "timedelta": "duration"},
    **{"list": "list", "dict": "object", "NoneType": "null"},
}
_ARROW_TYPES = {
    NUMBER: ("integer", "floating", "decimal"),
    TEXT: ("string", "large_string", "string_view"),
    TIMESTAMP: ("timestamp", "date"),
    BOOLEAN: ("boolean",),
    "bytes": ("binary", "large_binary", "fixed_size_binary"),
    "time": ("time",),
    "duration": ("duration",),
    "object": ("struct", "map"),
    "list": ("nested",),
}
_COMMONEST = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_WORDS = "n/?a|null|none|nil|nan|undefined|unknown|missing|tbd|xxx+"
_PLACEHOLDER = rf"(?i)^\s*({_WORDS}|#n/a|\\n|-+|\?+|0000-00-00.*)\s*$"
_LOOKS = {
    NUMERIC_TEXT: r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$",
    TIMESTAMP: r"^[0-9]{4}-(?:0[1-9]|1[0-2])-[0-3][0-9](?:[T ][0-9]{2}:[0-9]{2}[0-9:.]*(?:Z| ?[-+][0-9:]+)?)?$",
}
# Most text is told from all of those by its first letter or two.
_MAY_LOOK = rf"(?i)^(?:[^a-z]|(?:{_WORDS})?\s*$)"
# Codes such as postcodes are often all digits, so text has to be nearly all numbers before the rest is a fault.
_MOSTLY_NUMERIC = 0.8


@dataclass
class Cells:
    """One field's values by type. Blanks and placeholders among text have no type."""

    types: Counter[str] = field(default_factory=Counter)
    type: str | None = None
    typed: Any = None
    """The values of that type as an Arrow array, if it is one that can be measured."""
    counted: Any = None
    """Arrow's `value_counts` of those, if it is at hand."""
    whole: Any = None
    """All values as one Arrow array, nulls too, if they can be told apart in one."""
    nulls: int = 0
    blanks: int = 0
    placeholders: int = 0
    samples: dict[str, Any] = field(default_factory=dict)
    """A value of each type, and for some signals one that would raise them."""


def sort_cells(column: BatchField) -> Cells:
    """Look at each value."""
    values = column.values
    if isinstance(values, list | tuple):
        classes = set(map(type, values)) - {type(None)}
        if len(classes) == 1 and (kind := _COMMONEST.get(*classes)):
            with suppress(OverflowError, UnicodeError):  # It spares `array_of` a second look at each value.
                return _of_array(pa.array(values, kind))
        types = {_PYTHON_TYPES.get(each.__name__) for each in classes}
        if len(types) > 1 or types & {None, "list", "object"}:
            return _of_several_types(values)
        values, is_text = array_of(values)
        if is_text:  # A number too large for Arrow.
            return _of_several_types(column.values)
    return _of_array(values, column.untyped, column.doubtful)


def _of_several_types(values: Sequence[Any]) -> Cells:
    by_class: dict[type, list[Any]] = defaultdict(list)
    is_plain = all(each.__name__ in _PYTHON_TYPES for each in set(map(type, values)))
    for value in values if is_plain else map(plain, values):
        by_class[type(value)].append(value)
    by_class[float] = [value for value in by_class[float] if value == value]
    by_class[Decimal] = [value for value in by_class[Decimal] if not value.is_nan()]
    groups: dict[str, list[Any]] = {}
    for each, members in by_class.items():
        name = next(_PYTHON_TYPES[base.__name__] for base in each.__mro__ if base.__name__ in _PYTHON_TYPES)
        if members and name != "null":
            groups.setdefault(name, []).extend(members)
    main = max(sorted(groups), key=lambda each: len(groups[each]), default=None)
    if main is None or main in ("list", "object"):
        cells = Cells(type=main)
    else:
        array, is_text = array_of(groups[main])
        cells = _of_array(array.cast(pa.float64()) if is_text else array)
        del groups[main]
    cells.types.update({name: len(group) for name, group in groups.items()})
    cells.samples |= {name: group[0] for name, group in groups.items()}
    cells.nulls, cells.whole = len(values) - cells.types.total() - cells.blanks - cells.placeholders, None
    return cells


def _of_array(array: Any, untyped: bool = False, doubtful: bool = False) -> Cells:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    elif isinstance(array.type, pa.BaseExtensionType):
        array = array.cast(array.type.storage_type)
    kind = _type_of(array.type)
    array = as_type(array, pa.large_string()) if kind == TEXT else array
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    if pa.types.is_floating(array.type):
        array = as_type(array, pa.float64())
        typed = parted(array, pc.is_null(array, nan_is_null=True))[1]
    else:
        typed = array.drop_null() if array.null_count else array
    cells = Cells(nulls=len(array) - len(typed))
    if kind not in ("list", "object", "other"):
        cells.whole, cells.typed = array, typed
    if len(typed) and kind == TEXT:
        _sort_text(cells, untyped, doubtful)
    elif len(typed):
        cells.type, cells.types[kind] = kind, len(typed)
        cells.samples[kind] = None if kind == TIMESTAMP else typed[0].as_py() if cells.typed is not None else None
    return cells


@lru_cache(maxsize=256)
def _type_of(arrow_type: Any) -> str:
    tests = ((name, getattr(pa.types, f"is_{test}")) for name, tests in _ARROW_TYPES.items() for test in tests)
    return next((name for name, test in tests if test(arrow_type)), "other")


def as_type(array: Any, arrow_type: Any) -> Any:
    """The nearest values of that type."""
    return array if array.type == arrow_type else array.cast(arrow_type, safe=False)


def parted(array: Any, mask: Any) -> tuple[Any, Any]:
    """The values for which the mask is true, and the rest. Mostly that is all or none, which needs no copy."""
    if (count := mask.true_count) in (0, len(array)):
        return array[:count], array[count:]
    return array.filter(mask), array.filter(pc.invert(mask))


def _sort_text(cells: Cells, untyped: bool, doubtful: bool) -> None:
    """Each different text is looked at once, and most only by one pattern."""
    counted = pc.value_counts(cells.typed)
    groups = {}
    rest, ordinary = parted(counted, pc.match_substring_regex(counted.field(0), _MAY_LOOK))
    for name, pattern in (*_LOOKS.items(), ("empty_string", BLANK), ("placeholder", _PLACEHOLDER)):
        if len(rest):
            groups[name], rest = parted(rest, pc.match_substring_regex(rest.field(0), pattern))
    groups[TEXT] = pa.concat_arrays([ordinary, rest]) if len(rest) else ordinary
    groups = {name: group for name, group in groups.items() if len(group)}
    counts = Counter({name: pc.sum(group.field(1)).as_py() for name, group in groups.items()})
    cells.samples |= {name: group.field(0)[0].as_py() for name, group in groups.items()}
    cells.blanks, cells.placeholders = counts.pop("empty_string", 0), counts.pop("placeholder", 0)
    if not (total := counts.total()):
        cells.typed = None
        return
    if doubtful:
        _sort_doubtful(cells, [groups[name] for name in counts])
        return
    if counts[NUMERIC_TEXT] >= total * (0.5 if untyped else _MOSTLY_NUMERIC):
        cells.type, kept = NUMBER if untyped else NUMERIC_TEXT, [NUMERIC_TEXT]
        counts[cells.type] = counts.pop(NUMERIC_TEXT)
    elif 2 * counts[TIMESTAMP] >= total:
        cells.type, kept = TIMESTAMP, [TIMESTAMP]
    else:
        cells.type, kept = TEXT, list(counts)
        counts[TEXT] += counts.pop(TIMESTAMP, 0)
    cells.types = +counts
    cells.counted = groups[kept[0]] if len(kept) == 1 else pa.concat_arrays([groups[name] for name in kept])
    if len(cells.counted) < len(counted):
        cells.typed = cells.typed.filter(pc.is_in(cells.typed, cells.counted.field(0)))


def _sort_doubtful(cells: Cells, groups: Sequence[Any]) -> None:
    """The types of cells like 01/02/2024 are plain, though their values are not."""
    for each in pa.concat_arrays(groups).to_pylist():
        family = family_of(each["values"])
        kind = TIMESTAMP if family == "date" else family
        cells.types[kind] += each["counts"]
        cells.samples[kind] = each["values"]
    cells.type, cells.typed = cells.types.most_common(1)[0][0], None


def comparable(column: BatchField, cells: Cells, rows: Any) -> Any:
    """The values in these rows, or in all, as an array in which equal values are equal."""
    if cells.whole is not None:
        return cells.whole if rows is None else cells.whole.take(rows)
    values = column.values
    if not isinstance(values, list | tuple):
        return texts_of((values if rows is None else values.take(rows)).to_pylist())
    return texts_of([plain(values[row]) for row in (range(len(values)) if rows is None else rows.to_pylist())])
