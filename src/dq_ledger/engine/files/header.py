"""Find the header among the first rows of a text file or a sheet, and tell notes from data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from dq_ledger.engine.files import spellings
from dq_ledger.engine.files.context import ReaderOptions, require_usable
from dq_ledger.errors import SourceError

HEAD_ROWS = 200
_MOST_TITLES = 10
Row = Sequence[str]
_PERIOD = re.compile(r"(19|20)[0-9]{2}([-/.][0-9]{1,2}){0,2}")
_UNIT = re.compile(r"[^0-9]{0,8}[0-9]?[)\]]?")


@dataclass(frozen=True)
class Header:
    """The columns' names, in which '' is one that has none, and the number of rows above the first row of data."""

    names: tuple[str, ...]
    above: int
    notes: int = 0
    """How many of those rows, other than the header, hold something."""


def filled(row: Row) -> int:
    """How many cells hold something."""
    return sum(bool(cell.strip()) for cell in row)


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))


def position(rows: Sequence[Row]) -> int | None:
    """The first row that is not empty, a title, a note or the names of groups of columns."""
    width, counts = usual_width(rows)[0], [filled(row) for row in rows]
    full = max((count for count, row in zip(counts, rows, strict=True) if len(row) == width), default=0)
    if counts[:3] == [1, 0, 1] and full == 1 and rows[3:] and looks_like_data(rows[3]) and not looks_like_data(rows[2]):
        return 2
    table = next((index for index, count in enumerate(counts) if count >= full), 0)
    for index, (row, count) in enumerate(zip(rows, counts, strict=True)):
        if count and index >= table:
            return index
        if not count or row[0].startswith("#") or row[0].rstrip().endswith(":") or 0 in counts[index:table]:
            continue
        is_title = count == 1 and (full > 2 or bool(row[0].strip()))
        if not is_title and not (len(row) >= width and 2 * count <= full and not looks_like_data(rows[table])):
            return index
    return None


def looks_like_data(row: Row) -> bool:
    """Whether a row holds numbers, dates or addresses, other than periods after a name, or pandas' 0, 1, 2."""
    cells = [cell.strip() for cell in row if cell.strip()]
    values = [cell for cell in cells if spellings.family_of(cell) in ("number", "date") or re.search(r"\w@\w+\.", cell)]
    periods = len(values) > 1 and values[0] != row[0].strip() and all(map(_PERIOD.fullmatch, values))
    return bool(values) and not periods and (len(cells) < 3 or cells != [str(n) for n in range(len(cells))])


def find(rows: Sequence[Row], options: ReaderOptions, name: str) -> Header | None:
    """The header, or None if there is nothing at all. Raises `SourceError` rather than take data for names."""
    if options.columns:
        require_usable(options.columns, "the reader option columns")
        return Header(options.columns, options.skip or 0, sum(map(bool, map(filled, rows[: options.skip or 0]))))
    if options.skip is None:
        index = position(rows)
    else:
        index = next((index for index, row in enumerate(rows) if index >= options.skip and filled(row)), None)
    if index is None:
        return None
    if options.skip is None and (data := _data_among(rows[:index])) is not None:
        raise SourceError(
            f"row {data + 1} of {name} looks like data, but row {index + 1} like the header of a wider table; keep one "
            f"table in a file, or set the reader option skip to {index} to leave out all above that row"
        )
    if options.skip is None and looks_like_data(rows[index]):
        raise SourceError(
            f"row {index + 1} of {name} looks like data, not like a header; if there is none, name the columns with "
            "the reader option columns; else give the number of rows above it as skip, or set delimiter"
        )
    # Under a title, only the numbers or dates below it show that a row of words is the header.
    titles = [row for row in rows[:index] if filled(row) and not row[0].startswith("#")]
    if options.skip is None and titles and rows[index + 1 :] and not any(map(looks_like_data, rows[index + 1 :])):
        raise SourceError(
            f"the first rows of {name} are narrower than the others; if they are a title, set the reader option skip "
            f"to {index}; if not, cells may hold the delimiter without quotes"
        )
    names = tuple(unicodedata.normalize("NFC", cell.replace("\0", "").strip()) for cell in rows[index])
    advice = f"rename one, or set the reader options columns and skip={index + 1}"
    require_usable(completed(names), name, advice)
    if options.units_row is None and _has_units(rows[index + 1 :]):
        raise SourceError(
            f"row {index + 2} of {name} looks like units, not like data; "
            "set the reader option units_row to true to leave it out, or to false to check it; "
            f"if it is the header, set the reader option skip to {index + 1}"
        )
    if options.skip is None and options.units_row is None and _is_another_header(rows[index], rows[index + 1 :]):
        raise SourceError(
            f"rows {index + 1} and {index + 2} of {name} both look like a header; set the reader option skip to "
            f"{index + 1} if the first is a note, or to {index} if the second is data"
        )
    notes = sum(map(bool, map(filled, rows[:index]))) + bool(options.units_row)
    return Header(names, index + 1 + bool(options.units_row), notes)


def typed_columns(rows: Sequence[Row]) -> list[int]:
    """The columns in which most of these rows have numbers or dates."""
    columns = zip_longest(*rows[:20], fillvalue="")
    return [number for number, cells in enumerate(columns) if spellings.family(cells) in ("number", "date")]


def is_note(row: Row, names: Row, typed: Sequence[int]) -> bool:
    """Whether a row that stands apart from a table has words, and nothing that its `typed` columns have."""
    first = next(cell.strip() for cell in row if cell.strip())
    if first.endswith(":") or spellings.family_of(first) != "text":
        return first.endswith(":")
    if not typed:
        return filled(row) != filled(names)
    cells = [row[number] for number in typed if number < len(row) and not spellings.is_marker(row[number])]
    return not cells or spellings.family_of(cells[0]) == "text"


def _data_among(rows: Sequence[Row]) -> int | None:
    """The first of the rows above a header that is not plainly a comment, a `Label:` or one of a few titles."""
    titles, wide = 0, 0
    for index, row in enumerate(rows):
        first = next((cell.strip() for cell in row if cell.strip()), "#")
        if first.startswith("#") or first.endswith(":"):
            continue
        titles, wide = titles + 1, wide + (filled(row) > 1)
        # A title may be a date, but then it stands alone.
        is_value = looks_like_data([first]) and (
            filled(row) > 1 or (index > 0 and spellings.family_of(first) != "date")
        )
        if is_value or wide > 1 or titles > _MOST_TITLES:
            return index
    return None


def _is_another_header(names: Row, rows: Sequence[Row]) -> bool:
    """Whether the first row has only words, also above numbers, and so more than one odd cell explains."""
    typed = typed_columns(rows[1:])
    if not typed or filled(rows[0]) < 2 or looks_like_data(rows[0]):
        return False
    has_words = all(number < len(rows[0]) and not spellings.is_marker(rows[0][number]) for number in typed)
    return has_words and (len(typed) > 1 or filled(rows[0]) != filled(names))


def completed(names: Sequence[str]) -> list[str]:
    """The names, with one for each column that has none."""
    return [name or f"column_{number}" for number, name in enumerate(names, 1)]


def _has_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has no value of its own, but short words above two or more columns of numbers."""
    if len(rows) < 3 or looks_like_data(rows[0]) or not all(_UNIT.fullmatch(cell.strip()) for cell in rows[0]):
        return False
    numeric = [
        unit
        for unit, *cells in zip(*(row for row in rows[:6] if len(row) == len(rows[0])), strict=True)
        if spellings.family([cell for cell in cells if cell]) == "number"
    ]
    units = [unit for unit in numeric if not spellings.is_marker(unit)]
    return len(units) > 1 or (bool(units) and filled(rows[0]) == 1 < len(rows[0]))
