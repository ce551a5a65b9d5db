"""What a comparison of two tables found: counts, a sample, and the rows that differ."""

import marshal
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from decimal import Decimal
from heapq import nsmallest
from itertools import chain
from typing import Any

from dq_ledger.base.text import counted, table
from dq_ledger.engine.diagnosis.cells import json_value, shown
from dq_ledger.engine.diff.search import EPOCH, Differ, Difference, Progress, unescaped
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.engine.sql.comparison import NULL, Comparison, Pair, compare
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.engine.sql.table import Rows
from dq_ledger.errors import DQError
from dq_ledger.rules.checks.reconcile import Reconcile

SAMPLE = 10
KIND, CHANGED = "dq_difference", "dq_changed_columns"


@dataclass
class Diff:
    """The counts are of rows."""

    key: list[str]
    compared: list[str]
    unpaired: dict[str, list[str]]
    """The columns that only the left or only the right has."""
    left_only: int = 0
    right_only: int = 0
    changed: int = 0
    columns: dict[str, int] = field(default_factory=dict)
    """For each column that changed, in how many rows."""
    sample: list[dict[str, Any]] = field(default_factory=list)
    """The differences with the least keys."""
    fetched: int = 0

    @property
    def differs(self) -> bool:
        return bool(self.left_only or self.right_only or self.changed)

    def to_dict(self) -> dict[str, Any]:
        names = ("left_only", "right_only", "changed", "columns", "key", "compared", "unpaired", "fetched", "sample")
        return {name: json_value(getattr(self, name)) for name in names}

    def __str__(self) -> str:
        lines = [f"No row differs in the key or in {counted(len(self.compared), 'other column')}."]
        if self.differs:
            lines = [
                f"{counted(self.changed, 'row')} changed, {self.left_only:,} only on the left, "
                f"{self.right_only:,} only on the right."
            ]
        for side, names in self.unpaired.items():
            lines += [f"Not compared, since only the {side} has them: {', '.join(names)}"] * bool(names)
        if self.columns:
            lines += ["", table(["column", "changed rows"], [(name, f"{n:,}") for name, n in self.columns.items()])]
        if self.differs:
            rows = [[*map(shown, each["key"].values()), _described(each)] for each in self.sample]
            lines += ["", table([*self.key, "difference"], rows)]
        if more := self.left_only + self.right_only + self.changed - len(self.sample):
            lines.append(f"... and {more:,} more")
        return "\n".join(lines)


def _described(example: dict[str, Any]) -> str:
    changes = [f"{name}: {shown(it['left'])} -> {shown(it['right'])}" for name, it in example["columns"].items()]
    return "; ".join(changes) or f"only on the {example['difference'].removesuffix('_only')}"


def _reader(pair: Pair) -> Callable[[str], Any]:
    """The function that parses a value of this column from its text."""
    kinds = set(pair.kinds)
    start = EPOCH.date() if kinds == {"date"} else EPOCH.replace(tzinfo=UTC if "timestamptz" in kinds else None)
    floats = kinds <= {"float", "float32"} and not pair.as_typed
    number = int if kinds <= {"integer", "boolean"} else float if floats else Decimal

    def read(text: str) -> Any:
        if text == NULL:
            return None
        try:
            if pair.form == "moment":
                return start + timedelta(microseconds=int(text))
            if pair.form == "number":
                return text == "1" if kinds == {"boolean"} else number(text)
        except (ValueError, ArithmeticError):
            pass  # What could not be converted stays text.
        return unescaped(text).encode(errors="backslashreplace").decode()

    return read


def _values(readers: Sequence[Callable[[str], Any]], difference: Difference) -> tuple[list[Any], list[Any]]:
    """The values of each side. A side that lacks the row has None for all."""
    texts = difference.left or difference.right or ()
    first = [read(text) for read, text in zip(readers, texts, strict=True)]
    if not (difference.left and difference.right):
        absent = [None] * len(first)
        return (first, absent) if difference.left else (absent, first)
    second = first.copy()
    for index in _changed(difference):
        second[index] = readers[index](difference.right[index])
    return first, second


def _kind(difference: Difference) -> str:
    return "changed" if difference.left and difference.right else "left_only" if difference.left else "right_only"


def _changed(difference: Difference) -> list[int]:
    """The places of the columns whose values differ."""
    both = zip(difference.left or (), difference.right or (), strict=False)
    return [index for index, (left, right) in enumerate(both) if left != right]


def _place(comparison: Comparison, difference: Difference) -> list[tuple[float, str]]:
    """What sorts keys: numbers and times by their value, and the rest by their text."""
    texts = (difference.left or difference.right or [])[: comparison.key_length]
    return [
        (float(text) if pair.form in ("number", "moment") and _is_number(text) else 0, text)
        for pair, text in zip(comparison.pairs, texts, strict=False)
    ]


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def diff(
    left: Opened,
    right: Opened,
    key: Sequence[str],
    *,
    to_key: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    together: bool = False,
    progress: Progress = lambda _: None,
    write: Callable[[list[str], Iterator[list[Any]]], None] | None = None,
) -> Diff:
    """Compare the rows of two sources by key. Raises `DQError`.

    `together` says that the left's connection reaches the right's table too. `write` is given the column names and
    the rows of a table of all differences, in the order of their keys.
    """
    ours, theirs = Expressions(left.rows), Expressions(right.rows)
    if to_key and len(to_key) != len(key):
        raise DQError("name as many key columns for the right as for the left")
    for name in ignore:
        (theirs if theirs.find(name) else ours).column(name)  # Raises for a misspelt name.
    unpaired = {}
    for side, sql, other, keyed in (("left", ours, theirs, key), ("right", theirs, ours, to_key or key)):
        taken = [sql.find(name) for name in (*keyed, *ignore)]
        rest = [each.name for each in sql.columns if each not in taken]
        unpaired[side] = [] if columns else [name for name in rest if not other.find(name)]
    comparison = compare(left.rows, right.rows, key, to_key, columns, ignore=ignore)
    # Fastest is to compare hashes, then one GROUP BY over both tables, and slowest to fetch both.
    alone = together and not comparison.hashing(0)
    differ = Differ(comparison, (left.source.session, (left if alone else right).source.session), progress)
    names, readers = [pair.name for pair in comparison.pairs], list(map(_reader, comparison.pairs))
    found = Diff(names[: len(key)], names[len(key) :], unpaired)
    differences = _counted(found, names, chain.from_iterable(differ.by_key()))
    if write is None:
        first = nsmallest(SAMPLE, differences, key=lambda each: _place(comparison, each))
    else:
        with closing(_Sorted(comparison, differences)) as ordered:
            first = list(ordered.first(SAMPLE))
            progress("Writing the rows that differ")
            write(_header(found), (_row(found, each, *_values(readers, each)) for each in ordered.first(-1)))
    found.sample, found.fetched = [_example(found, each, *_values(readers, each)) for each in first], differ.fetched
    return found


def _counted(found: Diff, names: list[str], differences: Iterable[Difference]) -> Iterator[Difference]:
    kinds, columns = Counter[str](), Counter[int]()
    for each in differences:
        kinds[_kind(each)] += 1
        for index in _changed(each):
            columns[index] += 1
        yield each
    found.left_only, found.right_only, found.changed = kinds["left_only"], kinds["right_only"], kinds["changed"]
    found.columns = {names[index]: columns[index] for index in sorted(columns)}


class _Sorted:
    """Differences in the order of their keys, sorted on disk."""

    def __init__(self, comparison: Comparison, differences: Iterable[Difference]) -> None:
        self._database = sqlite3.connect("")
        self._order = ", ".join(f"n{index}, t{index}" for index in range(comparison.key_length))
        self._database.execute(f"CREATE TABLE found ({self._order}, sides)")
        rows = (
            [
                *(part for n, text in _place(comparison, each) for part in (n, text.encode(errors="replace"))),
                marshal.dumps(tuple(each)),
            ]
            for each in differences
        )
        self._database.executemany(f"INSERT INTO found VALUES ({'?, ?, ' * comparison.key_length}?)", rows)

    def first(self, count: int) -> Iterator[Difference]:
        """All of them for -1."""
        for (sides,) in self._database.execute(f"SELECT sides FROM found ORDER BY {self._order} LIMIT {count}"):
            yield Difference(*marshal.loads(sides))

    def close(self) -> None:
        self._database.close()


def _example(found: Diff, difference: Difference, left: list[Any], right: list[Any]) -> dict[str, Any]:
    names = [*found.key, *found.compared]
    columns = {names[index]: {"left": left[index], "right": right[index]} for index in _changed(difference)}
    key = dict(zip(found.key, left if difference.left else right, strict=False))
    return {"difference": _kind(difference), "key": key, "columns": columns}


def _header(found: Diff) -> list[str]:
    names: dict[str, str] = {}
    for name in [
        KIND,
        *found.key,
        CHANGED,
        *(f"{each}_{side}" for each in found.compared for side in ("left", "right")),
    ]:
        while name.lower() in names:
            name += "_"
        names[name.lower()] = name
    return list(names.values())


def _row(found: Diff, difference: Difference, left: list[Any], right: list[Any]) -> list[Any]:
    length = len(found.key)
    changed = ", ".join(found.compared[index - length] for index in _changed(difference))
    values = chain.from_iterable(zip(left[length:], right[length:], strict=True))
    return [_kind(difference), *(left if difference.left else right)[:length], changed or None, *values]


def differing_rows(data: Opened, rule: Reconcile) -> Iterator[dict[str, Any]]:
    """For a quarantine: each row that differs, with the compared columns. It is the left's, unless that lacks it."""
    ours, theirs = data.rows.where_written(rule.where), Rows(data.table(rule.to, rule.conn_id))
    theirs = theirs.where_written(rule.to_where)
    comparison = compare(ours, theirs, rule.key or (), rule.to_key, rule.columns, rule.to_columns)
    other = data.connection(rule.conn_id) if rule.conn_id else data.source
    names, readers = [pair.name for pair in comparison.pairs], list(map(_reader, comparison.pairs))
    for each in chain.from_iterable(Differ(comparison, (data.source.session, other.session)).by_key()):
        row = dict(zip(names, _values(readers, each)[not each.left], strict=True))
        yield row | {KIND: _kind(each), CHANGED: ", ".join(names[index] for index in _changed(each)) or None}
