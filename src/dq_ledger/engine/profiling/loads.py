"""Tell a table's rows apart by the load that brought them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from statistics import median_low
from typing import Any

from sqlglot import exp

from dq_ledger.engine.profiling.survey import Asking, Survey
from dq_ledger.engine.slices.slicing import NULL, day_named, without_day
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Rows, Table
from dq_ledger.engine.sql.terms import Term
from dq_ledger.engine.sql.user_sql import parse
from dq_ledger.errors import SourceError
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.profiles import ColumnProfile, Loads
from dq_ledger.rules.roles import words
from dq_ledger.rules.sql import MOMENTS, NUMBERS, CheckError
from dq_ledger.rules.values import as_text

MOST_LOADS = 20_000
_DAY = timedelta(days=1)
_LONGEST_LABEL = 200


@dataclass(frozen=True)
class LoadKey:
    """What a user said that loads go by, and its SQL."""

    by: str
    term: Term
    time: Term | None = None
    """The date or timestamp that it is the day of, if it is."""

    @property
    def of_timestamps(self) -> bool:
        """Whether a day's rows may arrive all through that day."""
        return bool(self.time and self.time.kind != "date")

    def around(self, rows: Rows, first: datetime, last: datetime) -> Rows:
        """Some of the rows, among them all those of these days' loads. An index or a partition can find them."""
        sql, between = Builder(rows), "{x} >= {low} AND {x} < {high}"
        if self.time:  # A day to spare on each side, for any time zone.
            return rows.filtered(sql(between, x=sql.moment(self.time), low=first - _DAY, high=last + 2 * _DAY))
        if self.term.kind == "integer":
            return rows.filtered(sql(between, x=self.term, low=int(f"{first:%Y%m%d}"), high=int(f"{last:%Y%m%d}") + 1))
        return rows

    def since(self, rows: Rows, first: datetime) -> Rows:
        """Some of the rows, among them all of that day or later, and all that have no day."""
        if not self.time:
            return rows
        sql, spare = Builder(rows), _DAY * self.of_timestamps
        return rows.filtered(sql("{x} >= {low} OR {x} IS NULL", x=sql.moment(self.time), low=first - spare))


def load_key(survey: Survey, by: str, *, counted: bool = True) -> LoadKey:
    """Loads by a column, by several (`year,month,day`) or by an expression. A timestamp stands for its day.

    If they are `counted`, too many of them raise `SourceError`.
    """
    sql, names, time = survey.sql, [name.strip() for name in by.split(",")], None
    try:
        if sql.find(by) or not re.search(r"[^\w\s,]", by):
            term = _of_columns(survey, [by] if sql.find(by) else names)
            time = sql.column(by) if term.kind == "date" and sql.find(by) else None
        else:
            term = sql.written(by)
    except CheckError as error:
        raise SourceError(f"loads cannot go by {by!r}: {error}") from None
    if counted:
        found = survey.ask({by: {"loads": sql.aggregate("distinct", term)}})
        if by not in found:
            raise SourceError(f"loads cannot go by {survey.notes.pop()}")
        require_few_loads(by, found[by]["loads"])
    return LoadKey(by, term, time)


def require_few_loads(by: str, count: int) -> None:
    """Raise `SourceError` if there are too many loads to hold each one's figures."""
    if count > MOST_LOADS:
        raise SourceError(
            f"by {by} there are {count:,} loads, and the limit is {MOST_LOADS:,}; "
            "go by a date, or by an expression that gives one, or read fewer rows with where"
        )


def split_where(table: Table, where: str | None, by: str | None) -> tuple[str | None, str | None, str | None]:
    """What loads go by, the part of a check's `where` that chooses its load, and the rest.

    Without `by`, they go by the one column that the `where` holds against a date, or by `year,month,day`.
    """
    dialect = table.dialect.sqlglot
    tree = parse(where, dialect, query=False).unnest() if where and where.strip() else None
    terms = list(tree.flatten()) if isinstance(tree, exp.And) else [tree] if tree else []
    names = [{column.name.lower() for column in term.find_all(exp.Column)} for term in terms]
    if by is None:
        times = {column.name.lower() for column in table.columns if column.kind in MOMENTS}
        dated = {name for term, own in zip(terms, names, strict=True) for name in own if name in times or day_in(term)}
        by = (
            "year,month,day"
            if {"year", "month", "day"} <= set().union(*names)
            else None
            if len(dated) != 1
            else min(dated)
        )
    own = {(by or "").lower(), *re.findall(r"\w+", (by or "").lower())}
    chosen = [bool(each & own) for each in names]
    texts = [f"({term.sql(dialect)})" for term in terms]
    of_load, rest = (" AND ".join(t for t, c in zip(texts, chosen, strict=True) if c is side) for side in (True, False))
    return by, of_load or None, rest or None


def _of_columns(survey: Survey, names: Sequence[str]) -> Term:
    sql = survey.sql
    terms = [sql.column(name) for name in names]
    if [words(name)[-1] for name in names] == ["year", "month", "day"] and all(t.kind in NUMBERS for t in terms):
        year, month, day = map(sql.number, terms)
        return sql("{year} * 10000 + {month} * 100 + {day}", "integer", year=year, month=month, day=day)
    terms = [_day(sql, term) if _is_timestamp(survey, term) else term for term in terms]
    key = terms[0]
    for term in terms[1:]:
        key = sql("COALESCE({a}, '') || ', ' || COALESCE({b}, '')", "text", a=sql.text(key), b=sql.text(term))
    return sql.key(key)


def _is_timestamp(survey: Survey, term: Term) -> bool:
    if term.kind not in ("text", "any") or not survey.rows.table.dialect.matches:
        return term.kind in MOMENTS - {"date"}
    sql = survey.sql
    others = sql("{x} IS NOT NULL AND {moment} IS NULL", x=term, moment=sql.moment(term))
    return survey.ask({"times": {"others": sql.count(others)}}).get("times") == {"others": 0}


def _day(sql: Builder, term: Term) -> Term:
    """The day, in the session's time zone if the time has one."""
    return sql("CAST({x} AS DATE)", "date", x=term if term.kind == "timestamptz" else sql.moment(term))


def day_in(key: Any) -> datetime | None:
    """The day that a load's key is or names, like 20240131 or `orders_2024-01-31.csv`."""
    if isinstance(key, date):
        return datetime(key.year, key.month, key.day, tzinfo=UTC)
    return day_named(str(key))


def label_of(key: Any) -> str:
    """What a load or a slice is called. No two keys share a label, and none is empty."""
    if key is None:
        return NULL
    day = day_in(key) if isinstance(key, int) else None
    text = f"{day:%Y-%m-%d}" if day and 0 < key < 10**8 else as_text(key)
    if len(text) > _LONGEST_LABEL:
        return f"{text[:_LONGEST_LABEL]}...{digest(text)}"
    return f"'{text}'" if text.strip("'") in ("", NULL) else text


def series_of(key: Any) -> str:
    """What a load's key says besides its day. Only loads that agree on it are each other's history."""
    return without_day(str(key)) if day_in(key) else ""


def loads(survey: Survey, columns: Sequence[ColumnProfile], rows: int, by: str | None) -> Asking[Loads | None]:
    """The loads by `by`, or else by the days of the first time that each row has, if most days have rows."""
    week, years = timedelta(days=6), timedelta(days=MOST_LOADS - 2)
    spans = {each.name: each.latest - each.earliest for each in columns if each.latest and each.earliest}
    whole = [each.name for each in columns if each.name in spans and not (each.nulls or each.odd)]
    guess = min((name for name in whole if week <= spans[name] <= years), key=lambda n: spans[n].days // 30, default="")
    if not (by or guess):
        yield []
        return None
    sql, known = survey.sql, {each.name: each for each in columns}.get(by or guess)
    if known and known.holds != "times":
        require_few_loads(known.name, known.distinct or 0)
    key = load_key(survey, by or guess, counted=not (known or sql.dialect.billed))
    nulls = {each.name: sql.aggregate("nulls", sql.column(each.name)) for each in columns if 0 < each.nulls < rows}
    [answers] = yield [(key.term, {"rows": {"rows": sql.count()}, "nulls": nulls})]
    groups = list(answers.values())
    require_few_loads(key.by, len(groups))
    sizes, rare = sorted(group["rows"]["rows"] for group in groups), len(groups) // 20
    if not groups or not (by or 2 * len(groups) > spans[guess].days):
        return None
    ratios = {
        name: sorted(group["nulls"][name] / group["rows"]["rows"] for group in groups)[-1 - rare]
        for name in groups[0].get("nulls", ())
    }
    return Loads(
        by=key.by, count=len(sizes), fewest_rows=sizes[rare], median_rows=median_low(sizes), null_ratios=ratios
    )
