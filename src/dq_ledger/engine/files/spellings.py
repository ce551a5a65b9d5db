"""The ways in which files spell numbers, dates and missing values. Patterns are for Python and DuckDB alike."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from dq_ledger.engine.files.context import sql
from dq_ledger.engine.sql.terms import Term
from dq_ledger.rules.values import NUMBER

Family = Literal["number", "date", "boolean", "text"]
Mark = Literal[".", ","]
Order = Literal["%d/%m", "%m/%d"]

MARKERS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "NaN", "nan", "NaT", "<NA>")
"""What programs write for a missing value."""

_GAP = "['’\u00a0\u202f]"  # noqa: RUF001
_EXPONENT = "([eE][+-]?[0-9]{1,3})?"
_SPECIAL = "[+-]?(?i:nan|inf|infinity)"


def _unsigned(mark: str, group: str) -> str:
    """A number with that decimal mark. Plain spaces part thousands only before a fraction, unlike a phone number's."""
    grouped = f"[1-9][0-9]{{0,2}}((([{group}]|{_GAP})[0-9]{{3}})+([{mark}][0-9]+)?|( [0-9]{{3}})+[{mark}][0-9]+)"
    return f"({grouped}|([0-9]+([{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT})"


def _signed(unsigned: str) -> str:
    return f" *([+\u2212-]?{unsigned}|[(]{unsigned}[)]|{unsigned}-) *"


_WITH = {".": _signed(_unsigned(".", ",")), ",": _signed(_unsigned(",", "."))}
_EITHER_MARK = _signed("([0-9]+|[1-9][0-9]{0,2}[.,][0-9]{3})")
_WITH_UNIT = re.compile(r"-?([$€£¥₹]|[A-Z]{3} ) ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]* ?[^0-9\s.,/:-]{1,3}")

_TIME = "([ T]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?( ?[AaPp][Mm])?)?"
_TIMES = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_ISO = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]+(Z|[+-][0-9:]+)?)?")
_NUMERIC_DATE = re.compile(f" *([0-9]{{1,2}})([./-])([0-9]{{1,2}})[./-][0-9]{{4}}{_TIME} *")
_SHORT_YEAR = re.compile(f"([0-9]{{1,2}}[/-]([0-9]{{1,2}}|{_MONTH})[/-]|[0-9]{{2}}[.][0-9]{{2}}[.])[0-9]{{2}}{_TIME}")
# The formats are for text in which each run of separators is one slash.
_CLEAR_DATES = {
    re.compile(f" *[0-9]{{4}}[./-][0-9]{{1,2}}[./-][0-9]{{1,2}}{_TIME} *"): ("%Y/%m/%d",),
    re.compile(f" *[0-9]{{1,2}}[ -]{_MONTH}[ ,-]+[0-9]{{4}}{_TIME} *"): ("%d/%b/%Y", "%d/%B/%Y"),
    re.compile(f" *{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}{_TIME} *"): ("%b/%d/%Y", "%B/%d/%Y"),
}
_FAMILIES: dict[Family, str] = {
    "number": "|".join([*_WITH.values(), _SPECIAL]),
    "date": "|".join(each.pattern for each in (_ISO, _NUMERIC_DATE, _SHORT_YEAR, *_CLEAR_DATES)),
    "boolean": "(?i:true|false)",
}


@dataclass(frozen=True)
class Spelling:
    """How one column's cells are put in standard spelling."""

    template: str = "{x}"
    """SQL, in which `{x}` is the cell. It leaves a cell that it does not understand as it is."""
    doubt: str | None = None
    """Why the format is ambiguous, and which option settles it."""
    undecided: str | None = None
    """If the format is ambiguous, the cells that could be read either way."""

    def of(self, cell: str) -> str:
        """The SQL of a cell in standard spelling."""
        return self.template.replace("{x}", cell)


def is_marker(cell: str) -> bool:
    """Whether a cell among numbers or dates says that the value is missing."""
    return not (bare := cell.strip()) or bare in MARKERS


@lru_cache(maxsize=1)
def _families() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _FAMILIES.items()))


def family_of(cell: str) -> str:
    """What one cell looks like."""
    if cell.isascii() and cell.isdigit():
        return "number"
    found = len(cell) < 400 and _families().fullmatch(cell)
    return found.lastgroup or "text" if found else "text"


def family(cells: Iterable[str]) -> str | None:
    """What at least half of the cells look like, or else text. None if there is no value."""
    counts = Counter[str]()
    for cell, count in Counter(cells).items():
        counts[family_of(cell)] += 0 if is_marker(cell) else count
    fitting = (name for name in _FAMILIES if 2 * counts[name] >= counts.total())
    return next(fitting, "text") if counts.total() else None


def mark_of(cells: Iterable[str]) -> Mark | None:
    """The decimal mark that most of these cells show, of those that show one."""
    point, comma = (re.compile(_WITH[mark]).fullmatch for mark in ".,")
    # Digits in threes, as in 192.168.100.200, show nothing.
    marked = [cell for cell in cells if not cell.isdigit() and (cell.count(".") < 2 or "," in cell)]
    lead = sum(bool(point(cell)) - bool(comma(cell)) for cell in marked)
    return "." if lead > 0 else "," if lead < 0 else None


def of_numbers(cells: Sequence[str], given: Mark | None, other: Mark | None, delimiter: str | None) -> Spelling:
    """The format of a column of numbers. The `other` columns' decimal mark can make it ambiguous, but not settle it."""
    if all(cell.removeprefix("-").isdigit() for cell in cells):
        return Spelling()
    mark, unmarked = given or mark_of(cells), "|".join([_EITHER_MARK, _SPECIAL])
    if not given and mark == "," and delimiter in (",", None):
        return Spelling(
            doubt="has commas in its numbers; if they are decimal commas, set the reader option decimal to ,"
        )
    unclear = (",", ".") if delimiter == ";" or other == "," else (",",)
    if not mark and any(sign in cell for cell in cells if re.fullmatch(_EITHER_MARK, cell) for sign in unclear):
        problem = "has numbers like 1,234 or 1.234, which may be thousands or fractions"
        return Spelling(doubt=f"{problem}; set the reader option decimal to . or ,", undecided=unmarked)
    mark = mark or "."
    if mark == "." and not any(re.fullmatch(_WITH[mark], cell) and not re.fullmatch(NUMBER, cell) for cell in cells):
        return Spelling()
    digits = sql("REGEXP_REPLACE({x}, {other}, '', 'g')", x=Term("{x}"), other=f"[^0-9eE+{mark}-]|-$|- +$")
    sign = sql("CASE WHEN REGEXP_MATCHES({x}, {minus}) THEN '-' ELSE '' END", x=Term("{x}"), minus="[(\u2212]|- *$")
    test = sql("REGEXP_FULL_MATCH({x}, {pattern})", x=Term("{x}"), pattern=_WITH[mark])
    quick = "WHEN REGEXP_FULL_MATCH({x}, '-?[0-9]+(,[0-9]+)?') THEN REPLACE({x}, ',', '.') " if mark == "," else ""
    return Spelling(f"CASE {quick}WHEN {test} THEN {sign} || REPLACE({digits}, ',', '.') ELSE {{x}} END")


def with_units(cells: Sequence[str]) -> Spelling:
    """The spelling of a column of text, which is in doubt if most cells are amounts like $5 or 5 kg."""
    if 2 * sum(bool(_WITH_UNIT.fullmatch(cell)) for cell in cells) <= len(cells):
        return Spelling()
    return Spelling(doubt="has a unit or currency in its cells; save plain numbers, or cut it off in an expression")


def order_of(cells: Iterable[str]) -> set[Order]:
    """The orders of day and month that these cells show. Nobody writes the month first with dots."""
    orders = set[Order]()
    for found in filter(None, map(_NUMERIC_DATE.fullmatch, cells)):
        first, second = int(found[1]), int(found[3])
        if first <= 12 < second:
            orders.add("%m/%d")
        elif second <= 12 < first or found[2] == ".":
            orders.add("%d/%m")
    return orders


def of_dates(cells: Sequence[str]) -> Spelling:
    """The spelling that most of a column of dates has."""
    patterns = (_ISO, _NUMERIC_DATE, _SHORT_YEAR, *_CLEAR_DATES)
    pattern = max(patterns, key=lambda each: sum(bool(each.fullmatch(cell)) for cell in cells))
    if pattern is _ISO:
        return Spelling()
    advice = "set the reader option date_format, for example to %d/%m/%Y or %m/%d/%Y"
    if pattern is _SHORT_YEAR:
        return Spelling(doubt=f"has dates with years of two digits; {advice.replace('%Y', '%y')}")
    if pattern in _CLEAR_DATES:
        formats = _CLEAR_DATES[pattern]
    elif len(orders := order_of(cells)) == 1:
        formats = (f"{min(orders)}/%Y",)
    else:
        either = None if orders else f" *(0?[0-9]|1[0-2])[/-](0?[0-9]|1[0-2])[/-][0-9]{{4}}{_TIME} *"
        return Spelling(doubt=f"has dates that may have the day or the month first; {advice}", undecided=either)
    date = r"REGEXP_REPLACE(TRIM({x}), '^(\w+)\W+(\w+)\W+(\d+)T?', '\1/\2/\3 ')"
    return _parsed(
        f"CASE WHEN {sql('REGEXP_FULL_MATCH({x}, {p})', x=Term('{x}'), p=pattern.pattern)} THEN {date} END", formats
    )


def of_format(date_format: str) -> Spelling:
    """The spelling of dates in a user's own format, which may be followed by a time."""
    return _parsed("{x}", (date_format,))


def _parsed(text: str, formats: Sequence[str]) -> Spelling:
    """A cell with a time becomes a timestamp, and one without a date."""
    timed = [each for each in formats if re.search("%-?[HIcXT]", each)]
    dates = [each for each in formats if each not in timed]
    ways = [
        (dates, "%Y-%m-%d"),
        (timed or [each + time for each in dates for time in _TIMES[1:]], "%Y-%m-%d %H:%M:%S.%f"),
    ]
    tried = [
        sql("STRFTIME(TRY_STRPTIME({x}, [{given}]), {iso})", x=Term(text), given=given, iso=iso)
        for given, iso in ways
        if given
    ]
    return Spelling(f"COALESCE({', '.join(tried)}, {{x}})")
