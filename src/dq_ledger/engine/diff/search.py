"""Find the rows that differ between two tables, fetching as few as the engines allow.

Each database sums the hashes of its rows in buckets of keys, and sends the rows of the buckets whose sums differ.
There are 16,381 buckets, and a large one is split before it is fetched. The rows meet here as lines of text in a
temporary file, of which a thousandth is in memory at a time.
"""

import json
import marshal
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import zip_longest
from tempfile import TemporaryFile
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from dq_ledger.engine.sources.failures import QueryError
from dq_ledger.engine.sources.source import Session
from dq_ledger.engine.sql.comparison import BUCKETS, NULL, SEPARATOR, UNCONVERTED, Buckets, Comparison, Form, Pair
from dq_ledger.rules.values import naive_utc

FEW_ROWS = 500_000
"""Fetching this many rows is cheaper than another scan to narrow them down."""
PARTS, HELD_CHARACTERS = 1024, 16_000_000
EPOCH = datetime(1970, 1, 1)
_PLAIN_NUMBER = re.compile(r"-?[1-9][0-9]*(?:\.[0-9]*[1-9])?|-?0\.[0-9]*[1-9]|0|~.*", re.DOTALL)
_BYTES = (bytes, bytearray, memoryview)
T = TypeVar("T")

Progress = Callable[[str], None]
"""A callback that is often told what is being done."""


class Difference(NamedTuple):
    """A row that only one side has, or two rows with the same key. Each is a list of values as lines spell them."""

    left: list[str] | None
    right: list[str] | None


class _Bag:
    """A multiset of lines, with the left's count minus the right's. It is kept on disk, in parts that fit in memory."""

    def __init__(self) -> None:
        self._file = TemporaryFile(prefix="dq-")  # noqa: SIM115 - `close` does.
        self._held: dict[int, list[list[str]]] = defaultdict(lambda: [[] for _ in range(PARTS)])
        self._stored: list[list[tuple[int, int, int]]] = [[] for _ in range(PARTS)]
        self._characters, self._lock = 0, Lock()

    def add(self, lines: Sequence[str], sign: int, by: Iterable[str]) -> None:
        """Lines with the same text in `by` go to the same part."""
        with self._lock:
            parts = self._held[sign]
            for line, number in zip(lines, map(hash, by), strict=True):
                parts[number % PARTS].append(line)
            self._characters += sum(map(len, lines)) + 60 * len(lines)
            if self._characters > HELD_CHARACTERS:
                self._store()

    def _store(self) -> None:
        try:
            for sign, parts in self._held.items():
                for stored, lines in zip(self._stored, parts, strict=True):
                    if lines:
                        stored.append((sign, self._file.tell(), self._file.write(marshal.dumps(lines, 2))))
            self._file.flush()
        except OSError as error:
            advice = "point TMPDIR at a larger disk, or compare fewer rows"
            raise QueryError(f"the rows to compare cannot be kept on disk ({error.strerror}); {advice}") from None
        self._held.clear()
        self._characters = 0

    def parts(self) -> Iterator[tuple[list[str], list[str]]]:
        """For each part, the lines that the left has more often and those that the right has, each that many times."""
        for number, stored in enumerate(self._stored):
            counts = {sign: Counter(self._held[sign][number]) for sign in (1, -1)}
            for sign, start, size in stored:
                self._file.seek(start)
                counts[sign].update(marshal.loads(self._file.read(size)))
            left, right = counts.values()
            unequal = {line for line, _ in left.items() ^ right.items()}
            yield (
                [line for line in unequal for _ in range(left.get(line, 0) - right.get(line, 0))],
                [line for line in unequal for _ in range(right.get(line, 0) - left.get(line, 0))],
            )

    def close(self) -> None:
        self._file.close()


@dataclass
class Differ:
    """Compares two tables through a session on each. Give the same session twice if one connection has both."""

    comparison: Comparison
    sessions: tuple[Session, Session]
    progress: Progress = lambda _: None
    fetched: int = 0
    """How many rows have left the databases."""

    def by_key(self) -> Iterator[list[Difference]]:
        """The differences of each key that has any, in no order. Raises `QueryError`.

        Where a key repeats, equal rows cancel out. The others are paired in order, and what is left over has no pair.
        """
        with closing(_Bag()) as fetched, closing(_Bag()) as respelt:
            self._fetch(fetched)
            self.progress(f"Comparing {self.fetched:,} fetched rows")
            for part in fetched.parts():
                self.sessions[0].limits.cancel.raise_if_cancelled()
                for sign, lines in zip((1, -1), part, strict=True):
                    lines = self._respelt(lines)
                    respelt.add(lines, sign, map(self._key, lines))
            for part in respelt.parts():
                self.sessions[0].limits.cancel.raise_if_cancelled()
                keys: dict[str, tuple[list[list[str]], list[list[str]]]] = defaultdict(lambda: ([], []))
                for side, lines in enumerate(part):
                    for line in sorted(lines):
                        keys[self._key(line)][side].append(line.split(SEPARATOR))
                for left, right in keys.values():
                    yield list(map(Difference._make, zip_longest(left, right)))

    def _key(self, line: str) -> str:
        length = self.comparison.key_length
        return SEPARATOR.join(line.split(SEPARATOR, length)[:length])

    def _fetch(self, bag: _Bag) -> None:
        comparison = self.comparison
        if self.sessions[0] is self.sessions[1] and comparison.can_group:
            with closing(self.sessions[0].stream(comparison.unmatched)) as batches:
                for _, rows in batches:
                    counted = list(zip(self._lines_of(rows, 0), (int(row[-1]) for row in rows), strict=True))
                    for sign in (1, -1):
                        self._take(bag, [line for line, n in counted for _ in range(n * sign)], sign)
            return
        try:
            for side in filter(comparison.hashing, (0, 1)):
                self.sessions[side].fetch(comparison.trial(side))
        except QueryError:  # An old server, or another engine that speaks its protocol.
            comparison = self.comparison = replace(comparison, plain=True)
        if comparison.hashing(0) and comparison.hashing(1):
            buckets = self._buckets_that_differ()
            if buckets is None or buckets.numbers:
                self._on_both(lambda side: self._fetch_side(bag, side, buckets))
        else:  # One after the other, since some drivers keep to one thread.
            for side in (0, 1):
                self._fetch_side(bag, side, None)

    def _buckets_that_differ(self) -> Buckets | None:
        """The buckets whose hashes differ, or None to fetch all rows. A few large buckets are split further first."""
        buckets, modulus, before = None, BUCKETS, None
        while True:
            self.progress("Hashing the rows that may differ" if buckets else "Hashing both sides")
            left, right = self._sums(modulus, buckets)
            every = left.keys() | right.keys()
            differ = [number for number in every if left.get(number) != right.get(number)]
            rows = sum(sums[number][0] for sums in (left, right) for number in differ if number in sums)
            if every and len(differ) == len(every):
                return buckets
            buckets = Buckets(modulus, differ)
            if rows <= FEW_ROWS or len(differ) > BUCKETS // 4 or rows > (before or 2 * rows) // 2:
                return buckets
            modulus, before = modulus * (BUCKETS // len(differ)), rows

    def _sums(self, modulus: int, within: Buckets | None) -> list[dict[int, tuple[int, int]]]:
        found = self._on_both(lambda side: self.sessions[side].fetch(self.comparison.sums(side, modulus, within)))
        return [{int(number): (int(count), int(total)) for number, count, total in rows} for rows in found]

    def _on_both(self, work: Callable[[int], T]) -> list[T]:
        def or_stop_the_other(side: int) -> T:
            try:
                return work(side)
            except BaseException as error:
                failures.append(error)
                with suppress(Exception):
                    self.sessions[1 - side].interrupt()
                raise

        failures: list[BaseException] = []
        with ThreadPoolExecutor(2, "dq-diff") as pool:
            futures = [pool.submit(or_stop_the_other, side) for side in (0, 1)]
        if failures:
            raise failures[0]
        return [future.result() for future in futures]

    def _fetch_side(self, bag: _Bag, side: int, buckets: Buckets | None) -> None:
        as_lines = self.comparison.hashing(side)
        query = self.comparison.lines(side, buckets) if as_lines else self.comparison.values(side)
        with closing(self.sessions[side].stream(query)) as batches:
            for _, rows in batches:
                lines = [row[0] for row in rows] if as_lines else self._lines_of(rows, side)
                if None in lines:
                    raise QueryError("a row is too long for the database to send whole; compare fewer columns")
                self._take(bag, lines, 1 - 2 * side)

    def _take(self, bag: _Bag, lines: list[str], sign: int) -> None:
        bag.add(lines, sign, lines)
        self.fetched += len(lines)
        self.progress(f"Fetched {self.fetched:,} rows that may differ")

    def _lines_of(self, rows: Sequence[Sequence[Any]], side: int) -> list[str]:
        """The lines of fetched values."""
        end, columns, fields = self.comparison.rows[side].table.dialect.text_end, zip(*rows, strict=True), []
        for pair in self.comparison.pairs if rows else ():
            write, cut = _WRITERS[pair.form], end * (pair.values[side].kind in ("text", "any"))
            texts = [NULL if value is None else write(value) for value in next(columns)]
            texts = [text.removesuffix(cut) for text in texts] if cut else texts
            if pair.unconverted:
                odd = [value if value is None else _text(value).removesuffix(end) for value in next(columns)]
                texts = [text if it is None else UNCONVERTED + it for text, it in zip(texts, odd, strict=True)]
            fields.append(texts)
        return list(map(SEPARATOR.join, zip(*fields, strict=True)))

    def _respelt(self, lines: list[str]) -> list[str]:
        """The lines with each number and each JSON value in the one spelling that equal values share."""
        if not lines:
            return lines
        columns = zip(*(line.split(SEPARATOR) for line in lines), strict=True)
        fields = [_in_one_spelling(pair, texts) for pair, texts in zip(self.comparison.pairs, columns, strict=True)]
        return list(map(SEPARATOR.join, zip(*fields, strict=True)))


def _in_one_spelling(pair: Pair, texts: Sequence[str]) -> Sequence[str]:
    if pair.form in ("number", "moment"):
        return [text if _PLAIN_NUMBER.fullmatch(text) else _number_text(text) for text in texts]
    return list(map(_json_text, texts)) if pair.form == "json" else texts


def _number_text(text: str) -> str:
    try:
        # Only floats have an exponent, and engines may differ on their last digit.
        return _number(float(text) if "e" in text.lower() else Decimal(text))
    except (ValueError, ArithmeticError):
        return text


def _json_text(field: str) -> str:
    def written(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ",".join(f"{written(key)}:{written(each)}" for key, each in sorted(value.items())) + "}"
        if isinstance(value, list):
            return f"[{','.join(map(written, value))}]"
        if isinstance(value, Decimal):
            return _number(value) if abs(value.adjusted()) < 1000 else str(value)
        return json.dumps(value, ensure_ascii=False)

    try:
        return _text(written(json.loads(unescaped(field), parse_float=Decimal, parse_int=Decimal)))
    except (ValueError, ArithmeticError, RecursionError):
        return field


def unescaped(field: str) -> str:
    """The text that a value of a line stands for."""
    return field.removeprefix(UNCONVERTED).replace("~!", "|").replace("~-", "~")


def _number(value: Any) -> str:
    if type(value) is int:
        return str(value)
    try:
        text = format(Decimal(repr(value) if isinstance(value, float) else value), "f")
    except (TypeError, ValueError, ArithmeticError):
        return UNCONVERTED + _text(value)
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return "0" if text == "-0" else text


def _moment(value: Any) -> str:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:  # Such as MySQL's 0000-00-00.
        return _text(value)
    return str((naive_utc(moment) - EPOCH) // timedelta(microseconds=1))


def _text(value: Any) -> str:
    text = bytes(value).decode(errors="surrogateescape") if isinstance(value, _BYTES) else str(value)
    return text.replace("~", "~-").replace("|", "~!")


def _other(value: Any) -> str:
    """A value of a type that SQL cannot write alike on both sides, from what the driver made of it."""
    return _text(_described(value, quoted=False))


def _described(value: Any, *, quoted: bool = True) -> str:
    if isinstance(value, _BYTES):
        return f"\\x{bytes(value).hex()}"
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{_described(key)}: {_described(each)}" for key, each in value.items())) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_described, value))}]"
    if isinstance(value, int | float | Decimal):
        return _number(value)
    if isinstance(value, timedelta) and timedelta(0) <= value < timedelta(days=1):  # MySQL's TIME.
        value = (EPOCH + value).time()
    if isinstance(value, date | time):
        return str(naive_utc(value) if isinstance(value, datetime) else value)
    return "NULL" if value is None else repr(str(value)) if quoted else str(value)


_WRITERS: dict[Form, Callable[[Any], str]] = {
    "number": _number,
    "moment": _moment,
    "text": _text,
    "json": _text,
    "binary": lambda value: bytes(value).hex() if isinstance(value, _BYTES) else UNCONVERTED + _text(value),
    "other": _other,
}
