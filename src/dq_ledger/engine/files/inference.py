"""Infer the type of each column of a text file from all of its cells.

A sample suggests the format and the type. Then every cell is tested, and those that do not fit join the sample, until
nothing changes. So a 1.7 late in a column of integers is not rounded, and a word late in it makes the column text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import duckdb

from dq_ledger.engine.files import spellings
from dq_ledger.engine.files.context import folded, quoted, sql
from dq_ledger.engine.files.raw_table import NeedsAllColumnsError, RawColumn, RawTable
from dq_ledger.engine.files.spellings import MARKERS, Spelling, is_marker
from dq_ledger.engine.sql.terms import Term
from dq_ledger.errors import SourceError
from dq_ledger.rules.formats import CODE, DATE, MINUTE, ZONE
from dq_ledger.rules.sql import Column

_SAMPLED_CELLS, _MISFITS, _ROUNDS = 5_000, 200, 6
_SECONDS = ":[0-5][0-9]([.][0-9]{1,6}0*)?"
_WHOLE = "(0|[1-9][0-9]{0,19})"
_SCIENTIFIC = "[0-9]+([.][0-9]*)?[eE][+-]?[012]?[0-9]{1,2}"
# The narrowest first. A leading zero or plus is kept, as in 00123 or +4930123, by leaving the column text.
_TYPES = {
    "number": {
        "BIGINT": "-?(0|[1-9][0-9]{0,17}|[1-8][0-9]{18})",
        "HUGEINT": "-?(0|[1-9][0-9]{0,29})",
        **{
            f"DECIMAL(38, {scale})": f"-?{_WHOLE}[.]?|[+-]?{_WHOLE}?[.][0-9]{{1,{scale}}}"
            for scale in (1, 2, 3, 4, 6, 9, 12)
        },
        "DOUBLE": f"-?{_WHOLE}[.]?|[+-]?({_WHOLE}?[.][0-9]+|{_SCIENTIFIC}|(?i:nan|inf|infinity))",
    },
    "date": {
        "DATE": DATE,
        "TIMESTAMP": f"{DATE}({MINUTE}({_SECONDS})?)?",
        "TIMESTAMPTZ": f"{DATE}{MINUTE}{_SECONDS}{ZONE}",
    },
    "boolean": {"BOOLEAN": "(?i:true|false)"},
}
# In a column with these codes, NA means Namibia or North America, and is no missing value.
_CODE = re.compile("[A-Z]{2}|EMEA|APAC|LATAM")
# With %Y%m%d, many a plain number is a date of some other century.
_YEAR = re.compile("1[89]|2[01]|9999")
_NO_VALUE = re.compile(r"(?i)\W*(unknown|unbekannt|missing|none|null|nil|n\W?[ad]|tb[acd]|pending|not?[ _].*|x*)\W*")
_USUAL_NAME = re.compile(
    r"\w*[a-z](Id|ID|Name|Date|At)|(?i:([a-z]+[ _])*(id|key|name|code|number|date|day|month|year|time|timestamp|amount"
    r"|price|cost|total|value|count|quantity|qty|score|age|status|type|category|country|region|e-?mail)|\w+_at|is_\w+)"
)
_UNKNOWN = "[^\\s\\S]"


@dataclass
class _Reading:
    """What is known of one column."""

    stored: RawColumn
    cells: list[str]
    family: str | None = None
    spelling: Spelling = field(default_factory=Spelling)
    type: str | None = None
    missing: set[str] = field(default_factory=set)


def _has_header(readings: Sequence[_Reading]) -> bool:
    """Whether the first row is plainly no data: it has words above numbers, dates or truth values.

    One such word may be a cell like `Withheld`, so the row must then also have a usual name of a column. No name may be
    among its own column's cells.
    """
    named = [reading for reading in readings if reading.stored.named]
    words = [
        name
        for reading in named
        if spellings.family(reading.cells) in _TYPES and spellings.family_of(name := reading.stored.name) == "text"
        if not (is_marker(name) or _NO_VALUE.fullmatch(name))
    ]
    if not words or any(reading.stored.name in reading.cells for reading in readings):
        return False
    return len(words) > 1 or len(words[0]) == 1 or any(_USUAL_NAME.fullmatch(each.stored.name) for each in named)


@dataclass(frozen=True)
class Typed:
    """The select list that types a raw table, and its columns. Those get their kinds when they are described."""

    selected: list[str]
    columns: list[Column]
    unread: list[str]
    """The raw table's names for the columns that no query may read. They are selected as they were typed."""


class Inference:
    """Types the columns of one raw table."""

    def __init__(self, raw: RawTable) -> None:
        self.raw, self.context, self.options = raw, raw.context, raw.context.options
        self.sampled_rows = min(400, max(50, _SAMPLED_CELLS // (len(raw.columns) or 1)))
        self.is_whole = raw.rows <= 2 * self.sampled_rows
        self.readings = self._sampled()
        self.mark = spellings.mark_of(cell for each in self.readings if each.family == "number" for cell in each.cells)
        self.delimiter = "," if "," in raw.delimiters else min(raw.delimiters, default=None)

    def typed(self) -> Typed:
        """Settle each column."""
        for reading in self.readings:
            if not reading.stored.used:
                reading.missing = set(filter(is_marker, reading.cells))
            elif reading.family != "text" and reading.stored.type == "VARCHAR":
                self._settle(reading)
        used = {cell for reading in self.readings if reading.family in _TYPES for cell in reading.missing} | {
            "\\N",
            "NaN",
        }
        self._require_enough(used)
        unconfirmed = self.raw.guessed and not _has_header(self.readings)
        visible, hidden, columns = list[str](), list[str](), list[Column]()
        for reading in self.readings:
            if reading.stored.named or reading.cells or reading.family:
                selected, extra, column = self._column(reading, used)
                visible.append(f"{selected} AS {quoted(column.name)}")
                hidden += extra
                columns.append(replace(column, unconfirmed=unconfirmed))
        return Typed(visible + hidden, columns, [each.stored.sql for each in self.readings if not each.stored.used])

    def _require_enough(self, markers: set[str]) -> None:
        """Raise if unread columns matter: `NA` in text counts as missing only if a numeric column has it too."""
        if self.options.null_values is not None or all(reading.stored.used for reading in self.readings):
            return
        others = sorted(set(MARKERS) - markers)
        texts = [self._cell(each.stored) for each in self.readings if each.stored.used and each.family == "text"]
        tests = " OR ".join(sql("{x} IN ({others})", x=Term(cell), others=others) for cell in texts if others)
        if tests and self.context.rows(f"SELECT 1 FROM {self.raw.table} WHERE {tests} LIMIT 1"):
            raise NeedsAllColumnsError

    def _cell(self, stored: RawColumn, missing: Sequence[str] = ()) -> str:
        cell = f"NULLIF(TRIM({stored.sql}), '')" if self.options.trim else stored.sql
        missing = sorted({*missing, *(self.options.null_values or ())})
        return sql("CASE WHEN {x} NOT IN ({missing}) THEN {x} END", x=Term(cell), missing=missing) if missing else cell

    def _sampled(self) -> list[_Reading]:
        columns = list(self.raw.columns.values())
        cells = [self._cell(each) if each.type == "VARCHAR" and each.used else "NULL" for each in columns]
        # Spread over the whole table, and the same each time.
        some = "true" if self.is_whole else f"HASH(rowid) % {self.raw.rows // self.sampled_rows + 1} = 0"
        rows = self.context.rows(f"SELECT {', '.join(cells)} FROM {self.raw.table} WHERE {some}") if cells else []
        readings = [_Reading(each, [row[n] for row in rows if row[n] is not None]) for n, each in enumerate(columns)]
        for reading in readings:
            reading.cells += reading.stored.head
            reading.family = self._family(reading)
        return readings

    def _family(self, reading: _Reading) -> str | None:
        if reading.stored.type != "VARCHAR":
            return "nested"
        if folded(reading.stored.name) in map(folded, self.options.text):
            return "text"
        family = spellings.family(reading.cells)
        if self.options.date_format and family:
            cells = [cell for cell in reading.cells if not is_marker(cell)]
            plain = self._plain(cells, spellings.of_format(self.options.date_format))
            if 2 * sum(a != b and bool(_YEAR.match(b)) for a, b in zip(cells, plain, strict=True)) >= len(cells):
                reading.spelling = spellings.of_format(self.options.date_format)
                return "date"
        return "text" if reading.stored.strings and family in (None, "boolean") and reading.cells else family

    def _plain(self, cells: Sequence[str], spelling: Spelling) -> list[str]:
        if spelling.template == "{x}" or not cells:
            return list(cells)
        try:
            query = f"SELECT {spelling.of('x')} FROM (SELECT UNNEST(?::VARCHAR[]) AS x)"
            return [row[0] for row in self.context.connection.execute(query, [list(cells)]).fetchall()]
        except duckdb.InvalidInputException:
            raise SourceError("reader option date_format is wrong: write it like %d/%m/%Y") from None

    def _settle(self, reading: _Reading) -> None:
        is_given = reading.spelling != Spelling()
        has_markers = self.options.null_values is None and not reading.stored.strings
        for _ in range(_ROUNDS):
            reading.family = reading.family or self._family(reading)
            reading.missing = set(filter(is_marker, reading.cells)) if has_markers else set()
            if reading.family == "text":
                return
            cells = sorted(set(reading.cells) - reading.missing)
            if reading.family == "number":
                reading.spelling = spellings.of_numbers(cells, self.options.decimal, self.mark, self.delimiter)
            elif reading.family == "date" and not is_given:
                reading.spelling = spellings.of_dates([c for c in reading.cells if not is_marker(c)])
            if reading.stored.strings and reading.family == "number":
                return
            plain, types = self._plain(cells, reading.spelling), _TYPES.get(reading.family or "", {})
            fitting = (kind for kind, pattern in types.items() if all(map(re.compile(pattern).fullmatch, plain)))
            reading.type = None if reading.spelling.doubt else next(fitting, None)
            pattern = types[reading.type] if reading.type else reading.spelling.undecided if cells else _UNKNOWN
            misfits = [] if self.is_whole or not pattern else self._misfits(reading, pattern)
            if not misfits:
                return
            reading.cells += misfits
            if reading.type and has_markers and len(misfits) < _MISFITS and all(map(is_marker, misfits)):
                reading.missing.update(misfits)
                return
        reading.type = None

    def _misfits(self, reading: _Reading, pattern: str) -> list[str]:
        cell = self._cell(reading.stored, sorted(reading.missing))
        fits = sql("REGEXP_FULL_MATCH({x}, {pattern})", x=Term(reading.spelling.of("x")), pattern=pattern)
        cells = f"(SELECT {cell} AS x FROM {self.raw.table})"
        query = f"SELECT DISTINCT x FROM {cells} WHERE NOT {fits} ORDER BY x LIMIT {_MISFITS}"
        return [row[0] for row in self.context.rows(query)]

    def _column(self, reading: _Reading, used: set[str]) -> tuple[str, list[str], Column]:
        """The column's SQL, that of its hidden columns, and what the engine is to know of it."""
        stored, spelling, missing = reading.stored, reading.spelling, reading.missing
        column = Column(stored.name, "text", "VARCHAR")
        if reading.family == "nested" or not stored.used:
            return stored.sql, [], column
        if reading.family is None and missing.issuperset(reading.cells):
            return "NULL", [], column
        values = [cell for cell in reading.cells if not is_marker(cell)]
        if self.options.null_values is None and not stored.strings and not reading.type:
            is_code = 2 * sum(bool(_CODE.fullmatch(cell)) for cell in values) > len(values)
            as_text = used.intersection(MARKERS) - ({"NA"} if is_code else set())
            missing = missing.union(MARKERS) if reading.family in _TYPES else as_text
        cell = self._cell(stored, sorted(missing))
        hidden = []
        if reading.family == "text":
            spelling = spellings.with_units(values)
        elif spelling.template != "{x}":
            column = replace(column, plain=f"dq_plain_{stored.sql[1:]}")
            hidden.append(f"{spelling.of(cell)} AS {column.plain}")
        if reading.type:
            column = replace(column, text=f"dq_text_{stored.sql[1:]}")
            return f"CAST({spelling.of(cell)} AS {reading.type})", [*hidden, f"{cell} AS {column.text}"], column
        mixed = any(spellings.family_of(cell) == "number" for cell in set(values)) or bool(column.plain)
        doubt = spelling.doubt and f"column {stored.name!r} {spelling.doubt}"
        numbers = reading.family == "number" and not stored.strings and not any(re.match(CODE, c) for c in values)
        as_typed = not (numbers or reading.family == "date" or spelling.doubt)
        if reading.family == "date" and not column.plain:  # So that its dates are still known as dates.
            column = replace(column, plain=stored.name)
        return cell, hidden, replace(column, mixed=mixed, doubt=doubt, as_typed=as_typed)
