"""The SQL that compares two tables by key: which columns go together, and each row as a line of text to hash.

Two rows with the same line are always equal, so they cancel out. Equal rows nearly always have the same line too;
`engine.differ` respells the rest, such as 1e20 and 1e+20.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast

from dq_ledger.engine.sql.dialect import Hashing
from dq_ledger.engine.sql.dialects import STANDARD
from dq_ledger.engine.sql.expressions import PADDED, Expressions
from dq_ledger.engine.sql.table import Rows, derived, select
from dq_ledger.engine.sql.terms import FALSE, TRUE, Term
from dq_ledger.rules.comparisons import alike
from dq_ledger.rules.sql import MOMENTS, NUMBERS, CheckError, Kind, Sql, family_of

# In a line, values are joined by |, and ~ stands for NULL. Within a value, ~ is written ~- and | is written ~!.
SEPARATOR, NULL = "|", "~"
UNCONVERTED = "~t"
"""Opens a value that had to be read as a number or a time, and is none."""
BUCKETS = 16_381
"""A prime, so that ids with a stride spread evenly. So many groups still fit in Postgres's default work_mem."""

Form = Literal["number", "moment", "text", "json", "binary", "other"]
_MOST_ARGUMENTS = 90


@dataclass(frozen=True)
class Pair:
    """A column of each table, both read as one type."""

    name: str
    form: Form
    values: tuple[Term, Term]
    unconverted: tuple[Term, Term] | None
    """The text of a value that could not be converted, which would else be taken for NULL."""
    kinds: tuple[Kind, Kind]
    """What the two columns hold before that."""
    as_typed: bool = False
    """A text file's number counts with all the digits that were typed, and not as the float that was read."""

    def terms(self, side: int) -> list[Term]:
        """What to select on one side."""
        return [self.values[side], *([self.unconverted[side]] if self.unconverted else [])]


@dataclass(frozen=True)
class Comparison:
    """Two sets of rows, the left (side 0) and the right (side 1), and their columns. The key's come first."""

    rows: tuple[Rows, Rows]
    pairs: tuple[Pair, ...]
    key_length: int
    plain: bool = False
    """Nothing is hashed, whatever the engines."""

    @property
    def can_group(self) -> bool:
        """Whether one query could tell equal rows. An engine that is not known may ignore case or spaces."""
        return self.rows[0].table.dialect is not STANDARD

    def hashing(self, side: int) -> Hashing | None:
        """None if this side's lines have to be written from fetched values."""
        ours, theirs = (rows.table.dialect.hashing for rows in (self.rows[side], self.rows[1 - side]))
        for pair in self.pairs:
            if ours and pair.form == "other":
                types = {value.column.type.lower() if value.column else "" for value in pair.values}
                same = ours is theirs and len(types) == 1 and re.fullmatch(ours.exact_text, min(types))
                if not same and types != {"uuid"}:
                    return None
        return None if self.plain else ours

    def first_query(self, side: int) -> str:
        """What one side is asked first, on two connections."""
        if self.hashing(0) and self.hashing(1):
            return self.sums(side, BUCKETS)
        return self.lines(side) if self.hashing(side) else self.values(side)

    def trial(self, side: int) -> str:
        """A query that reads no row, and fails on a server that lacks a function of the hashing."""
        return self.rows[side].select([self._hash(side, self.pairs).sql], FALSE)

    def values(self, side: int) -> str:
        """The query for one side's values."""
        return self.rows[side].select(self._selected(side))

    def _selected(self, side: int) -> list[str]:
        terms = [term for pair in self.pairs for term in pair.terms(side)]
        return [f"{term.sql} AS dq_{index}" for index, term in enumerate(terms)]

    def _names(self, pairs: Sequence[Pair]) -> list[str]:
        return [f"dq_{index}" for index in range(sum(len(pair.terms(0)) for pair in pairs))]

    @cached_property
    def unmatched(self) -> str:
        """On one connection: the values of each row that one side has more often, and the left's surplus."""
        left, right = (self.rows[n].select([*self._selected(n), f"{1 - 2 * n} AS dq_side"]) for n in (0, 1))
        names, both = self._names(self.pairs), derived(f"{left} UNION ALL {right}")
        surplus, differs = "SUM(dq_side) AS dq_n", Term("SUM(dq_side) <> 0")
        return select(self.rows[0].table.dialect, [*names, surplus], both, group=names, having=differs)

    @cached_property
    def unmatched_keys(self) -> str:
        """On one connection: each key of those rows, once."""
        key = self._names(self.pairs[: self.key_length])
        return select(self.rows[0].table.dialect, key, derived(self.unmatched), group=key)

    def lines(self, side: int, within: "Buckets | None" = None) -> str:
        """The query for the lines of one side, or of some of its buckets."""
        return self.rows[side].select([f"{self._line(side, self.pairs).sql} AS dq_line"], self._within(side, within))

    def sums(self, side: int, modulus: int, within: "Buckets | None" = None) -> str:
        """The query for each bucket's number, its count of rows, and the sum of their hashes."""
        sql, bucket = Expressions(self.rows[side]), self._bucket(side, modulus).sql
        # MySQL makes NULL of a line that is too long for it. That must not look like the other side's.
        hashed = sql("SUM(COALESCE({x}, {side}))", x=self._hash(side, self.pairs), side=side + 1).sql
        selected = [f"{bucket} AS dq_bucket", "COUNT(*) AS dq_n", f"{hashed} AS dq_sum"]
        return self.rows[side].select(selected, self._within(side, within), ["1"])

    def _within(self, side: int, buckets: "Buckets | None") -> Term:
        if buckets is None:
            return TRUE
        listed = ", ".join(map(str, sorted(buckets.numbers)))
        return Term(f"{self._bucket(side, buckets.modulus).sql} IN ({listed})", atomic=False)

    def _bucket(self, side: int, modulus: int) -> Term:
        """One integer is its own hash, which makes it cheap to find a bucket's rows again."""
        key = self.pairs[: self.key_length]
        whole = len(key) == 1 and key[0].kinds == ("integer", "integer") and not key[0].unconverted
        number = key[0].values[side] if whole else self._hash(side, key)
        return Expressions(self.rows[side]).in_dialect("COALESCE({x}, 0) % {n}", "integer", x=number, n=modulus)

    def _hash(self, side: int, pairs: Sequence[Pair]) -> Term:
        hashing = cast(Hashing, self.hashing(side))
        template = (hashing is self.hashing(1 - side) and hashing.own_hash) or hashing.hash
        return Expressions(self.rows[side]).in_dialect(template, "integer", x=self._line(side, pairs))

    def _line(self, side: int, pairs: Sequence[Pair]) -> Term:
        sql, hashing = Expressions(self.rows[side]), cast(Hashing, self.hashing(side))
        parts = [_field(sql, hashing, pair, side) for pair in pairs]
        while len(parts) > 1:
            chunks = [parts[start : start + _MOST_ARGUMENTS] for start in range(0, len(parts), _MOST_ARGUMENTS)]
            parts = [sql.in_dialect("CONCAT_WS({by}, {parts})", "text", by=SEPARATOR, parts=chunk) for chunk in chunks]
        return sql.in_dialect(hashing.line, "text", x=parts[0])


@dataclass(frozen=True)
class Buckets:
    """The rows whose key's hash leaves one of these remainders."""

    modulus: int
    numbers: Collection[int]


def _field(sql: Expressions, hashing: Hashing, pair: Pair, side: int) -> Term:
    """One value of a line, which is never NULL."""

    def text(term: Term) -> Term:
        return sql.in_dialect(sql.dialect.to_text, "text", x=term)

    def escaped(term: Term) -> Term:
        return sql.in_dialect("REPLACE(REPLACE({x}, '~', '~-'), '|', '~!')", "text", x=term)

    value = pair.values[side]
    if pair.as_typed and _is_typed_float(value):
        typed = sql("CASE WHEN {x} IS NOT NULL THEN {text} END", "text", x=value, text=sql.plain(value))
        ways = [sql.in_dialect(hashing.decimal, "text", x=typed)]
    elif pair.form == "number":
        template = {"integer": sql.dialect.to_text, "float": hashing.float}.get(value.kind, hashing.decimal)
        ways = [sql.in_dialect(template, "text", x=value)]
    elif pair.form == "moment":  # Infinity and MySQL's 0000-00-00 have no epoch.
        epoch = sql.in_dialect(hashing.decimal, "text", x=sql.native("epoch", "decimal", x=value))
        ways = [epoch, text(value)]
    elif pair.form == "binary":
        ways = [sql.in_dialect(hashing.hex, "text", x=value)]
    else:
        ways = [escaped(text(value) if pair.form == "other" else value)]
    if pair.unconverted:
        ways.append(sql("{mark} || {x}", "text", mark=UNCONVERTED, x=escaped(pair.unconverted[side])))
    return sql.in_dialect("COALESCE({ways}, {null})", "text", ways=ways, null=NULL)


def compare(
    left: Rows,
    right: Rows,
    key: Sequence[str],
    to_key: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    to_columns: Sequence[str] | None = None,
    *,
    ignore: Sequence[str] = (),
) -> Comparison:
    """Pair the key and the columns, by default all that both sides have. Raises `CheckError`."""
    ours, theirs = Expressions(left), Expressions(right)
    if not (ours.columns and theirs.columns):
        raise CheckError(f"{'the other' if ours.columns else 'the first'} table is empty, and has not even columns")
    if columns is None:
        columns = [each.name for each in ours.columns if theirs.find(each.name)]
        ignore = [*ignore, *key]
    if left_out := set(filter(None, map(ours.find, ignore))):
        columns = [name for name in columns if ours.find(name) not in left_out]
    pairs, refused = [], []
    for our, their in zip([*key, *columns], [*(to_key or key), *(to_columns or columns)], strict=True):
        a = ours.column(our)
        try:
            b = theirs.column(their)
        except CheckError as error:
            raise CheckError(f"in the other table, {error}") from None
        if pair := _pair(a.column.name if a.column and ours.find(our) else our, ours, a, theirs, b):
            pairs.append(pair)
        else:
            refused.append(f"{our!r} ({_type(a)} and {_type(b)})")
    if refused:
        raise CheckError(
            f"the two sides' types cannot be compared in {', '.join(refused)}; name the columns to compare, "
            "or cast one side in a view"
        )
    return Comparison((left, right), tuple(pairs), len(key))


def _type(term: Term) -> str:
    return term.column.shown_type if term.column and term.column.type else term.kind


def _pair(name: str, ours: Expressions, left: Term, theirs: Expressions, right: Term) -> Pair | None:
    """None if no value of one column could equal a value of the other."""
    kinds, sides = (left.kind, right.kind), ((ours, left), (theirs, right))
    if all(map(_is_binary, (left, right))):
        return Pair(name, "binary", (left, right), None, kinds)
    families = {_family(term) for term in (left, right)} - {None}
    if len(families) > 1:
        return None
    if any(PADDED.fullmatch(_type(term)) and not sql.dialect.loose for sql, term in sides):
        # A copy of a CHAR(n) may or may not have kept the spaces that fill it.
        left, right = (sql("RTRIM({x})", "text", x=term) if term.kind == "text" else term for sql, term in sides)
    if kinds == ("boolean", "boolean"):
        return Pair(name, "number", (ours.number(left), theirs.number(right)), None, kinds)
    a, b = cast(tuple[Term, Term], alike(cast(Sql, ours), left, cast(Sql, theirs), right))
    form: Form = "number" if NUMBERS.intersection(kinds) else "moment" if MOMENTS.intersection(kinds) else "text"
    if form == "text" and "json" in kinds:
        form = "json"
    elif form == "text" and a.kind != "text":
        form, a, b = "other", replace(a, column=left.column), replace(b, column=right.column)
    if form != "other":  # What an unknown engine's casts do is not known either, so its values are read here.
        a, b = (raw if sql.dialect is STANDARD else term for (sql, raw), term in zip(sides, (a, b), strict=True))
    unconverted = (_unconverted(ours, left, a), _unconverted(theirs, right, b)) if a.converted or b.converted else None
    as_typed = all(_is_typed_float(term) or term.kind in ("integer", "decimal") for term in (left, right))
    return Pair(name, form, (a, b), unconverted, kinds, as_typed)


def _is_typed_float(term: Term) -> bool:
    return term.kind == "float" and bool(term.column and term.column.text)


def _family(term: Term) -> str | None:
    """Text, JSON and columns without a type may hold a value of any family."""
    if term.kind == "struct" or (term.column and term.column.fields):
        return "struct" if term.kind == "struct" else "list"
    if term.kind in NUMBERS or term.kind == "boolean":
        return "number"
    if term.kind in MOMENTS:
        return "moment"
    return "binary" if family_of(term) == "binary" else None


def _is_binary(term: Term) -> bool:
    """SQLite's BLOB may hold anything, so it has no family."""
    return family_of(term) == "binary" or _type(term).lower() == "blob"


def _unconverted(sql: Expressions, raw: Term, value: Term) -> Term:
    if sql.dialect is STANDARD:
        return Term("NULL", "any")
    return sql.key(sql("CASE WHEN {x} IS NULL THEN {text} END", "text", x=value, text=sql.text(raw)))
