"""Gather the cells of text files in one table, as they were typed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from dq_ledger.engine.files import header
from dq_ledger.engine.files.header import completed
from dq_ledger.engine.files.workplace import Workplace, folded, require_usable
from dq_ledger.errors import SourceError

_TOTAL = re.compile(r"(?i)\s*((grand |sub-?)?tota(l|ls|le|al|ux)|sum(me|a)?|gesamt(summe)?|итого|合计|合計)\s*:?\s*")


@dataclass
class Stored:
    """One column of the table."""

    name: str
    sql: str
    type: str = "VARCHAR"
    named: bool = True
    strings: bool = False
    """The file tells text from numbers, and says that this is text."""


@dataclass
class Staged:
    """A table that grows by each file's rows. A file that lacks a column has NULL in it."""

    work: Workplace
    table: str
    columns: dict[bytes, Stored] = field(default_factory=dict)
    rows: int = 0
    delimiters: set[str] = field(default_factory=set)
    guessed: bool = False
    """A row was taken for the header without being told."""
    queries: list[str | None] = field(default_factory=list)
    """For each file, what selects its cells without us, if anything does."""

    def __post_init__(self) -> None:
        self.work.rows(f"CREATE TABLE {self.table} (dq_file INTEGER)")

    def add(self, names: Sequence[str], query: str, types: Sequence[str] = ()) -> list[Stored]:
        """Add a query's rows: the file's number, then the cells, which are text unless `types` says otherwise."""
        before = len(self.columns)
        for index, name in enumerate(completed(names)):
            stored = Stored(name, f"c{len(self.columns)}", types[index] if types else "VARCHAR", bool(names[index]))
            self.columns.setdefault(folded(name), stored)
        require_usable([column.name for column in self.columns.values()], "the files")
        added = [f"{column.sql} {column.type}" for column in list(self.columns.values())[before:]]
        if added and not before and not self.rows:
            self.work.rows(f"CREATE OR REPLACE TABLE {self.table} (dq_file INTEGER, {', '.join(added)})")
        elif added:
            self.work.rows("; ".join(f"ALTER TABLE {self.table} ADD COLUMN {each}" for each in added))
        columns = [self.columns[folded(name)] for name in completed(names)]
        target = ", ".join(["dq_file", *(column.sql for column in columns)])
        self.rows += self.work.rows(f"INSERT INTO {self.table} ({target}) {query}")[0][0]
        return columns

    def settle_footer(self, number: int, columns: Sequence[Stored], name: str) -> None:
        """Refuse a file's last row if it holds totals, which would double each sum, or a note."""
        cells, own = ", ".join(column.sql for column in columns), f"{self.table} WHERE dq_file = {number}"
        found = self.work.rows(f"SELECT {cells} FROM {own} AND rowid >= {self.rows - 10} ORDER BY rowid")
        *others, last = [[cell or "" for cell in row] for row in found] or [[]]
        first = next((index for index, cell in enumerate(last) if cell.strip()), None)
        if first is None:
            return
        advice = "set the reader option skip_footer to the number of rows to leave out, or to 0 to check them"
        if _TOTAL.fullmatch(last[first]):
            same = (
                f"{columns[first].sql} = (SELECT {columns[first].sql} FROM {self.table} WHERE rowid = {self.rows - 1})"
            )
            if self.work.rows(f"SELECT COUNT_IF({same}) = 1 AND COUNT(*) > 2 FROM {own}")[0][0]:
                raise SourceError(f"the last row of {name} looks like totals; {advice}")
        named = [index for index, column in enumerate(columns) if column.named]
        is_lone = header.filled(last) == 1 < len(named) and first == named[0]
        is_unlike = first in header.typed_columns(others) or [": " in row[first] for row in (*others[-1:], last)] == [
            False,
            True,
        ]
        if is_lone and is_unlike and " " in last[first].strip() and header.is_note(last, last, [first]):
            raise SourceError(f"the last row of {name} looks like a note; {advice}")
