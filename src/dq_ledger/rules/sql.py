"""The interface through which a check builds its SQL. The engine implements it, so rules need no SQL library."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Protocol

from dq_ledger.errors import DQError

Kind = Literal[
    "integer", "decimal", "float", "float32", "text", "boolean", "date", "timestamp", "timestamptz", "json", "struct",
    "other", "any",
]  # fmt: skip
"""What a value is. `any` is a column that has no declared type."""

Aggregate = Literal["nulls", "count", "distinct", "min", "max", "sum", "stddev"]

NUMBERS = frozenset({"integer", "decimal", "float", "float32"})
MOMENTS = frozenset({"date", "timestamp", "timestamptz"})

NO_HEADER = "if the file has no header, name its columns with the reader option columns"


class CheckError(DQError):
    """One rule cannot be evaluated. The message is recorded, so it must hold no cell."""


@dataclass(frozen=True)
class Column:
    """A column of the data."""

    name: str
    kind: Kind
    type: str
    """The type as the engine names it."""
    fields: tuple["Column", ...] = ()
    """The fields of a struct, or for a list one without a name that stands for its items."""
    text: str | None = None
    """A hidden column that holds the cells as they were typed, where a file's text was converted (1.10 to 1.1)."""
    mixed: bool = False
    """A file's numbers, which a few bad cells have left as text. A rule's own SQL may not sort them."""
    as_typed: bool = False
    """The column is really text, even where its cells look like numbers, and not just because of a few bad cells."""
    unconfirmed: bool = False
    """The file's first row could be data rather than a header. So this name may be a cell, and is never recorded."""
    plain: str | None = None
    """A hidden column that holds the cells in standard spelling, where a file has another (1,5 or 31.01.2024)."""
    doubt: str | None = None
    """Why a file's text cannot be read as numbers or dates without a guess. A rule that needs those gets this error."""
    whole: bool = False
    """Integers that pandas made floats to mark a gap. As text they have no `.0`."""
    void: bool = False
    """It has no type, since it has no value from which one could be told."""
    family: str | None = None
    """What a type of the kind `other` is on any engine: `uuid`, `time`, `enum` and so on. None if we do not know."""

    @property
    def type_word(self) -> str:
        """The type's first word, in lower case."""
        return "list" if self.type.endswith("]") else re.split(r"[ (<]", self.type.lower())[0]

    @property
    def shown_type(self) -> str:
        """The type for messages, without a struct's keys or an enum's values, which may be data."""
        return re.sub(r"(?is)\b(enum|set)\(.*", r"\1", without_keys(self.type))


def wrong_type(term: "Term", needed: str) -> CheckError:
    """The error of a rule that cannot be applied to a value of this type."""
    what = f"column {term.column.name!r} is {term.column.shown_type}" if term.column else f"the value is {term.kind}"
    return CheckError(f"{what}, but the rule needs {needed}; change the rule, or use expression")


def family_of(term: "Term") -> str | None:
    """The family of a term of the kind `other`, and for any other term None."""
    return term.column.family if term.column and term.kind == "other" else None


def without_keys(text: str) -> str:
    """The text up to where it spells out a struct's type."""
    return re.sub(r"(?is)\b(struct)[(<].*", r"\1", text)


class Term(Protocol):
    """An expression on one row."""

    @property
    def kind(self) -> Kind: ...

    @property
    def column(self) -> Column | None:
        """The column that it is, if it is one."""

    @property
    def converted(self) -> bool:
        """Whether it is NULL where a value could not be converted."""

    @property
    def follows_null(self) -> bool:
        """Whether it is known to be NULL wherever the columns that it is made of are."""


class Ask(Protocol):
    """One value that the engine is to fetch for the rows in scope, or for each group of them."""


class Sql(Protocol):
    """Builds the SQL of one rule. The rule's `where` and `group_by` are applied automatically."""

    @property
    def columns(self) -> Sequence[Column]:
        """The table's columns."""

    def __call__(self, template: str, kind: Kind = "boolean", /, **parts: object) -> Term:
        """Standard SQL in which each `{name}` is a term, a Python value, or a list of them."""

    def native(self, feature: str, kind: Kind, /, **parts: object) -> Term:
        """What the dialect has for `is_nan`, `is_json` or `epoch`."""

    def all(self, terms: Sequence[Term]) -> Term:
        """True if each is."""

    def any(self, terms: Sequence[Term]) -> Term:
        """True if one is."""

    def find(self, name: str) -> Column | None:
        """The column of that name, or the only one that differs from it by case."""

    def column(self, name: str) -> Term:
        """A column, or a path into a struct or JSON."""

    def written(self, sql: str) -> Term:
        """An expression that the user wrote."""

    def is_aggregate(self, sql: str) -> bool:
        """Whether the user's expression aggregates the rows."""

    def text(self, term: Term) -> Term:
        """The value as text."""

    def plain(self, term: Term) -> Term:
        """The value as text, with a file's numbers and dates in standard spelling. Raises `CheckError` if in doubt."""

    def key(self, term: Term) -> Term:
        """The value such that case and trailing spaces count in comparisons, whatever the collation."""

    def key_of(self, text: str) -> object:
        """What `key` makes of that text."""

    def number(self, term: Term, *, exact: bool = False) -> Term:
        """The value as a number; NULL if it is none. With `exact`, text keeps all digits of a long integer."""

    def moment(self, term: Term, *, utc: bool = False) -> Term:
        """The value as a moment; NULL if it is none. With `utc`, it compares with a timestamp that has no zone."""

    def typed(self, term: Term, text: str) -> Term:
        """The text as a value of the type of a term of the kind `other`. Raises `CheckError` if it cannot be one."""

    def spelling(self, term: Term) -> Term:
        """The text that patterns and lengths go by. Raises `CheckError` for a type that has none, such as a list."""

    def matches(self, term: Term, pattern: str) -> Term:
        """Whether the pattern is found in the value's text."""

    def length_outside(self, term: Term, least: int, greatest: int | None) -> Term:
        """Whether the value's text has fewer or more characters than that."""

    def named(self, term: Term) -> Term:
        """The term as a column of its own, so that using it often does not repeat it."""

    def gaps(self, term: Term, is_gap: Callable[[Term, Term], Term]) -> Ask:
        """The number of values that `is_gap` finds too far above the next lower one."""

    def occurrence(self, key: Sequence[Term]) -> Term:
        """1 for the first row that has this key, 2 for the second."""

    def quantiles(self, term: Term, *qs: Decimal) -> Sequence[Term]:
        """Quantiles of all rows in scope, beside each row."""

    def is_elsewhere(self, key: Sequence[Term]) -> Term | None:
        """Whether a row of the table that is not among these has this key. None if these are all of its rows."""

    def is_missing_from(self, other: "Sql", pairs: Sequence[tuple[Term, Term]]) -> Term:
        """Whether no row of the other table has this key. Each pair is our term and theirs."""

    def other(self, table: str, conn_id: str | None = None, where: str | None = None) -> "Sql":
        """The builder for another table or file."""

    def count(self, predicate: Term | None = None) -> Ask:
        """The number of rows for which the predicate is true."""

    def aggregate(self, function: Aggregate, term: Term) -> Ask:
        """The number of NULLs, or an aggregate of the other values."""

    def quantile(self, term: Term, q: Decimal) -> Ask:
        """An interpolated quantile."""

    def repeats(self, key: Sequence[Term]) -> Ask:
        """The number of rows that repeat an earlier row's key. A key that is all NULL is ignored."""

    def tally(self, term: Term, size: int, *, ordered: bool) -> Ask:
        """About `size` values that are not NULL, each as (value, its rows, its place, all values' rows); or None.

        They are the commonest, placed by rank; if `ordered`, evenly spread, and placed by the rows up to them.
        """

    def whole(self, term: Term) -> Ask:
        """The value of a term that aggregates by itself."""

    def value_of(self, query: str) -> Ask:
        """The one value that the user's query returns."""

    def rows_of(self, query: str) -> Ask:
        """The number of rows that the user's query returns."""

    def differences(self, other: "Sql", key: Sequence[str], *names: Sequence[str] | None) -> Ask:
        """The number of keys whose rows differ from the other table's. `names` are to_key, columns and to_columns."""

    def known(self, value: object) -> Ask:
        """A value that needs no query."""


def may_select_all_rows(sql: str) -> bool:
    """Whether users' SQL may select from `data`, which unlike `{table}` has the rows that `where` leaves out."""
    # Not sqlglot: this is asked before the dialect is known, and a false match only means that more files are read.
    return bool(re.search(r"\bdata\b", sql.lower().partition("from")[2]))
