"""Collect the cells of text files in one DuckDB table, as the text that was typed. `inference` then types them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from dq_ledger.engine.files import header
from dq_ledger.engine.files.context import ReadContext, folded, may_read, require_usable
from dq_ledger.engine.files.header import Row, completed
from dq_ledger.errors import SourceError

_TOTAL = re.compile(r"(?i)\s*((grand |sub-?)?tota(l|ls|le|al|ux)|sum(me|a)?|gesamt(summe)?|итого|合计|合計)\s*:?\s*")
_LABEL = re.compile(r"[^\d:]+:(\s|$)")
_LAST_ROWS, _MOST_TOTALS = 10, 5


class NeedsAllColumnsError(Exception):
    """The columns that were left unread might change a result, so the files must be loaded again with them."""


@dataclass
class RawColumn:
    """One column of the table."""

    name: str
    sql: str
    type: str = "VARCHAR"
    named: bool = True
    strings: bool = False
    """The file tells text from numbers, and says that this is text."""
    used: bool = True
    """A query may read it. Otherwise its cells need not be in the table, and it gets no type."""
    head: list[str] = field(default_factory=list)
    """If it is not used, its first cells."""


@dataclass
class RawTable:
    """A table that grows by each file's rows. A file that lacks a column has NULL in it."""

    context: ReadContext
    table: str
    words: frozenset[str] | None = None
    """Every word of the rules, in lower case. Columns not named here are not loaded. None loads them all."""
    columns: dict[bytes, RawColumn] = field(default_factory=dict)
    rows: int = 0
    delimiters: set[str] = field(default_factory=set)
    guessed: bool = False
    """The header row was detected, and not given by the reader options."""
    queries: list[str | None] = field(default_factory=list)
    """For each file, the FROM clause that reads it in plain DuckDB, or None if we had to rewrite the file."""
    _loaded: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.context.rows(f"CREATE OR REPLACE TABLE {self.table} (dq_file INTEGER)")

    def uses(self, name: str) -> bool:
        """Whether a query may read the column of that name."""
        return may_read(self.words, name)

    def loads(self, names: Sequence[str]) -> list[int]:
        """Which of a file's columns go in the table. The first always does, since it shows empty rows and totals."""
        return [index for index, name in enumerate(completed(names)) if not index or self.uses(name)]

    def add(self, names: Sequence[str], query: str, types: Sequence[str] = ()) -> list[RawColumn]:
        """Add a query's rows: the file's number, then the cells that it `loads`, which are text or of `types`."""
        for index, name in enumerate(completed(names)):
            kind = types[index] if types else "VARCHAR"
            stored = RawColumn(name, f"c{len(self.columns)}", kind, bool(names[index]), used=self.uses(name))
            self.columns.setdefault(folded(name), stored)
        require_usable([column.name for column in self.columns.values()], "the files")
        columns = [self.columns[folded(name)] for name in completed(names)]
        loaded = [columns[index] for index in self.loads(names)]
        added = [f"{column.sql} {column.type}" for column in loaded if column.sql not in self._loaded]
        if added and not self._loaded and not self.rows:
            self.context.rows(f"CREATE OR REPLACE TABLE {self.table} (dq_file INTEGER, {', '.join(added)})")
        elif added:
            self.context.rows("; ".join(f"ALTER TABLE {self.table} ADD COLUMN {each}" for each in added))
        self._loaded.update(column.sql for column in loaded)
        target = ", ".join(["dq_file", *(column.sql for column in loaded)])
        self.rows += self.context.rows(f"INSERT INTO {self.table} ({target}) {query}")[0][0]
        return columns

    def settle_footer(self, number: int, columns: Sequence[RawColumn], name: str) -> None:
        """Refuse a file's last row if it holds totals, which would double each sum, or a note."""
        loaded = [column for index, column in enumerate(columns) if not index or column.used]
        cells, own = ", ".join(column.sql for column in loaded), f"{self.table} WHERE dq_file = {number}"
        found = self.context.rows(f"SELECT {cells} FROM {own} AND rowid >= {self.rows - _LAST_ROWS} ORDER BY rowid")
        if not found:
            return
        *others, last = [[cell or "" for cell in row] for row in found]
        first = next((index for index, cell in enumerate(last) if cell.strip()), 0)
        is_total = _TOTAL.fullmatch(last[first])
        if len(loaded) < len(columns) and (is_total or not last[0].strip() or _is_note(last, others, 0)):
            raise NeedsAllColumnsError
        advice = "set the reader option skip_footer to the number of rows to leave out, or to 0 to check them"
        if is_total:
            label = loaded[first].sql
            same = f"{label} = (SELECT {label} FROM {self.table} WHERE rowid = {self.rows - 1})"
            if self.context.rows(f"SELECT COUNT_IF({same}) = 1 AND COUNT(*) > 2 FROM {own}")[0][0]:
                raise SourceError(f"the last row of {name} looks like totals; {advice}")
        if not last[0].strip() and len(others) > 2 and self._adds_up(own, loaded, last):
            raise SourceError(f"the last row of {name} looks like totals; {advice}")
        named = [index for index, column in enumerate(loaded) if column.named]
        if header.filled(last) < len(named) and _is_note(last, others, named[0]):
            raise SourceError(f"the last row of {name} looks like a note; {advice}")

    def _adds_up(self, own: str, columns: Sequence[RawColumn], last: Row) -> bool:
        """Whether a file's last row has the sum of three or more numbers above it, with either decimal mark."""
        cells = [column.sql for column, cell in zip(columns, last, strict=True) if re.search("[1-9]", cell)]
        numbers = [
            f"TRY_CAST(TRANSLATE({cell}, {marks}) AS DECIMAL(18, 4))"
            for cell in cells[:_MOST_TOTALS]
            for marks in ("',', ''", "',.', '.'")
        ]
        is_last = f"FILTER (rowid = {self.rows - 1})"
        tests = [f"COUNT_IF({x} <> 0) > 3 AND SUM({x}) = 2 * SUM({x}) {is_last}" for x in numbers]
        return bool(tests and self.context.rows(f"SELECT {' OR '.join(tests)} FROM {own}")[0][0])


def _is_note(row: Row, above: Sequence[Row], first: int) -> bool:
    """Whether the row starts with the only `Label:` of its column, or with words below numbers or dates."""
    if _LABEL.match(row[first]):
        return not any(_LABEL.match(other[first]) for other in above)
    return " " in row[first].strip() and not header.looks_like_data(row) and first in header.typed_columns(above)
