"""What dbt's own four tests mean, and those of the package dbt_utils."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from dq_ledger.authoring.exchange.dbt_test import Keys, Meaning, Test, each_group, each_row, own_query, plain
from dq_ledger.authoring.exchange.predicates import SCOPE
from dq_ledger.authoring.exchange.to_dbt import MACRO_NAME
from dq_ledger.authoring.exchange.translation import UntranslatableError
from dq_ledger.rules.values import as_moment, as_number

GROUPS = "group_by_columns"


def on(x: str, check: str, **keys: Any) -> Keys | None:
    """Our check of a column; None, if what is tested is an expression."""
    return {"check": check, "column": plain(x), **keys} if plain(x) else None


def in_quotes(value: object) -> str:
    """A value as dbt writes it: between quotes, and with no escape but those that it has."""
    if not re.fullmatch(r"(?:''|\\.|[^'])*+", str(value), re.DOTALL):
        raise UntranslatableError("a quote in one of its values is not doubled, so it breaks dbt's own SQL")
    return f"'{value}'"


def literals(test: Test, name: str, quote: str) -> tuple[list[str], list[Any] | None]:
    """A list of values as SQL; and as our checks take them, unless only the database can read one."""
    given, quoted = test.listed(name), test.flag(quote, True)
    if not given:
        raise UntranslatableError(f"its {name} is empty, which breaks dbt's own SQL")
    spelt = [in_quotes(each) if quoted else str(each).strip() for each in given]
    values: list[Any] = []
    for each, sql in zip(given, spelt, strict=True):
        if not isinstance(each, str | bool) and (number := as_number(each)) is not None:
            values.append(number)
        elif re.fullmatch(r"'(?:''|[^'\\])*+'", sql):  # Engines disagree on what a backslash means.
            values.append(sql[1:-1].replace("''", "'"))
        elif as_number(sql) is not None or sql.lower() in ("true", "false"):
            values.append(sql.lower() == "true" if as_number(sql) is None else as_number(sql))
    return spelt, values if len(values) == len(given) else None


def bounded(test: Test, x: str, *, strictly: bool) -> tuple[str, dict[str, Any] | None]:
    """That `x` is from `min_value` to `max_value`; and those bounds by their operator, unless one is SQL."""
    signs = (">", "<") if strictly else (">=", "<=")
    given = zip(signs, (test.sql("min_value", None), test.sql("max_value", None)), strict=True)
    bounds = {sign: bound for sign, bound in given if bound is not None}
    if not bounds:
        raise UntranslatableError("it has neither min_value nor max_value")
    values = {sign: bound if as_moment(bound) else as_number(bound) for sign, bound in bounds.items()}
    holds = " AND ".join(f"{x} {sign} {bound}" for sign, bound in bounds.items())
    return holds, None if None in values.values() else values


def between(test: Test, x: str, check: str, of: str, *, strictly: bool) -> Meaning:
    """A row fails when `of`, which is the column or its length, is out of bounds."""
    holds, bounds = bounded(test, of, strictly=strictly)
    names = {">=": "min", ">": "above", "<=": "max", "<": "below"}
    return each_row(holds, bounds and on(x, check, **{names[sign]: bound for sign, bound in bounds.items()}))


def repeated(key: Sequence[str], where: str | None, check: Keys | None) -> Meaning:
    """dbt counts each key that comes more than once, and not its rows."""
    columns, rows = ", ".join(key), f"{{table}} WHERE {where}" if where else "{table}"
    return Meaning(f"SELECT {columns} FROM {rows} GROUP BY {columns} HAVING COUNT(*) > 1", [check])


def key_of(test: Test, name: str) -> list[str]:
    """The columns of a composite key, as SQL."""
    quote = test.flag("quote_columns")
    return ['"' + each.replace('"', '""') + '"' if quote else each for each in test.names(name)]


def window(by: Sequence[str], order: str) -> str:
    """The OVER clause of rows in this order, within each group."""
    return f"OVER ({'PARTITION BY ' + ', '.join(by) + ' ' if by else ''}ORDER BY {order})"


def side_by_side(ours: str, theirs: str, groups: int) -> str:
    """What follows FROM, for two queries `a` and `b` whose rows match by the columns `g0`, `g1` and so on."""
    match = " AND ".join(f"a.g{n} = b.g{n}" for n in range(groups))
    return f"({ours}) AS a " + (f"FULL JOIN ({theirs}) AS b ON {match}" if groups else f"CROSS JOIN ({theirs}) AS b")


def measured(value: str, rows: str, by: Sequence[str]) -> str:
    """A query of a value `v`, for each group."""
    keys = "".join(f"{each} AS g{n}, " for n, each in enumerate(by))
    return f"SELECT {keys}{value} AS v FROM {rows}" + (f" GROUP BY {', '.join(by)}" if by else "")


def not_null(test: Test) -> Meaning:
    x = test.column()
    return each_row(f"{x} IS NOT NULL", on(x, "not_null"))


def unique(test: Test) -> Meaning:
    x = test.column()
    return repeated([x], f"{x} IS NOT NULL", on(x, "unique"))


def _listed(test: Test, check: str, failing: str) -> Meaning:
    x, (spelt, values) = test.column(), literals(test, "values", "quote")
    query = f"SELECT DISTINCT {x} FROM {{table}} WHERE {x} {failing} ({', '.join(spelt)})"
    return Meaning(query, [on(x, check, values=values)])


def _relationships(test: Test, to_where: str | None = None) -> Meaning:
    x, to, field = test.column(), test.table("to"), test.sql("field")
    parents = f"SELECT {field} AS parent_key FROM {to}" + (f" WHERE {to_where}" if to_where else "")
    check = on(x, "references", to=to, to_column=plain(field)) if plain(field) and not to_where else None
    if check:
        return each_row(f"{x} IS NULL OR EXISTS (SELECT 1 FROM ({parents}) AS p WHERE p.parent_key = {x})", check)
    orphans = f"{x} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM ({parents}) AS p WHERE p.parent_key = {x})"
    return Meaning(f"SELECT * FROM {{table}} WHERE {orphans}")


def _relationships_where(test: Test) -> Meaning:
    test.within("from_condition")
    return _relationships(test, test.sql("to_condition", None))


def _accepted_range(test: Test) -> Meaning:
    x = test.column()
    return between(test, x, "between", x, strictly=not test.flag("inclusive", True))


def _expression(test: Test) -> Meaning:
    start = f"{test.column()} " if "column_name" in test.arguments else ""
    return each_row(start + test.sql("expression"))


def _not_empty(test: Test) -> Meaning:
    x, trims = test.column(), test.flag("trim_whitespace", True)
    return each_row(
        f"TRIM({x}) <> ''" if trims else f"{x} <> ''", on(x, "not_matches", pattern="^ *$" if trims else "^$")
    )


def _at_least_one(test: Test) -> Meaning:
    x = test.column()
    return each_group(f"COUNT({x}) > 0", test.names(GROUPS, ()), on(x, "distinct_count", condition={"geq_to": 1}))


def _not_null_proportion(test: Test) -> Meaning:
    x, least, most = test.column(), as_number(test.take("at_least")), as_number(test.take("at_most", 1))
    if least is None or most is None:
        raise UntranslatableError("its at_least and at_most are no numbers")
    nulls = {"leq_to": 1 - Decimal(least)} | ({"geq_to": 1 - Decimal(most)} if most < 1 else {})
    holds = f"COUNT({x}) BETWEEN {least} * COUNT(*) AND {most} * COUNT(*)"
    return each_group(holds, test.names(GROUPS, ()), on(x, "null_ratio", condition=nulls))


def _recency(test: Test) -> Meaning:
    """Not `freshness`, which misses on a date in the future, and reads a time that has no zone as UTC."""
    test.arguments.pop("column_name", None)
    newest, start = f"MAX({test.column('field')})", test.shifted("CURRENT_TIMESTAMP", "-", *test.step())
    if test.flag("ignore_time_component"):
        newest, start = f"CAST({newest} AS DATE)", f"CAST({start} AS DATE)"
    return each_group(f"{newest} IS NOT NULL AND {newest} >= {start}", test.names(GROUPS, ()))


def _sequential(test: Test) -> Meaning:
    x, by = test.column(), test.names(GROUPS, ())
    if "datepart" in test.arguments:
        fails = (
            f"CAST(this_value AS TIMESTAMP) <> CAST({test.shifted('last_value_seen', '+', *test.step())} AS TIMESTAMP)"
        )
    else:
        fails = f"this_value <> last_value_seen + {test.sql('interval', 1)}"
    pairs = f"SELECT {x} AS this_value, LAG({x}) {window(by, x)} AS last_value_seen FROM {{table}}"
    return Meaning(f"SELECT * FROM ({pairs}) AS steps WHERE {fails}")


def _exclusive_ranges(test: Test) -> Meaning:
    start, end, by = test.sql("lower_bound_column"), test.sql("upper_bound_column"), test.sql("partition_by", None)
    sign = {"allowed": "<=", "not_allowed": "=", "required": "<"}.get(test.take("gaps", "allowed"))
    if sign is None:
        raise UntranslatableError("its gaps is none of allowed, not_allowed and required")
    over = window([by] if by else [], f"{start}, {end}")
    ranges = f"{start} AS starts, {end} AS ends, LEAD({start}) {over} AS next_starts, LEAD(1) {over} AS has_next"
    ordered = f"starts {'<=' if test.flag('zero_length_range_allowed') else '<'} ends"
    holds = f"{ordered} AND (has_next IS NULL OR ends {sign} next_starts)"
    return Meaning(
        f"SELECT * FROM (SELECT {ranges} FROM {{table}}) AS spans WHERE CASE WHEN {holds} THEN 0 ELSE 1 END = 1"
    )


def _row_counts(test: Test, failing: str) -> Meaning:
    """A group that only one of the tables has fails neither of dbt's tests."""
    by, other = test.names(GROUPS, ()), test.table("compare_model")
    both = side_by_side(measured("COUNT(*)", "{table}", by), measured("COUNT(*)", other, by), len(by))
    # dbt counts a table that has no rows as no group at all.
    query = f"SELECT a.v AS here, b.v AS there FROM {both} WHERE a.v {failing} b.v AND a.v > 0 AND b.v > 0"
    return Meaning(query, counts=False)


def _differing(test: Test, ours: str, theirs: str) -> Meaning:
    """The rows that only one of two queries returns."""
    minus = "EXCEPT DISTINCT" if test.warehouse.dialect == "bigquery" else "EXCEPT"
    sides = (f"SELECT * FROM ({a} {minus} {b}) AS {name}" for a, b, name in ((ours, theirs, "a"), (theirs, ours, "b")))
    return Meaning(" UNION ALL ".join(sides), when_empty=True)


def _cardinality(test: Test) -> Meaning:
    x, field = test.column(), test.sql("field")
    return _differing(test, measured("COUNT(*)", "{table}", [x]), measured("COUNT(*)", test.table("to"), [field]))


def _equality(test: Test) -> Meaning:
    columns, other = ", ".join(test.names("compare_columns", ())), test.table("compare_model")
    found = _differing(test, f"SELECT {columns or '*'} FROM {{table}}", f"SELECT {columns or '*'} FROM {other}")
    differs = None if columns else "both tables must have their columns in the same order, since it names none"
    return replace(found, counts=False, differs=differs)


def _exported(test: Test) -> Meaning:
    test.within("rows")
    return own_query(f"WITH {SCOPE} AS (SELECT * FROM {{table}}) {test.sql('sql')}", test.warehouse)


_UTILS: dict[str, Callable[[Test], Meaning]] = {
    "accepted_range": _accepted_range,
    "at_least_one": _at_least_one,
    "cardinality_equality": _cardinality,
    "equal_rowcount": lambda test: _row_counts(test, "<>"),
    "equality": _equality,
    "expression_is_true": _expression,
    "fewer_rows_than": lambda test: _row_counts(test, ">="),
    "mutually_exclusive_ranges": _exclusive_ranges,
    "not_accepted_values": lambda test: _listed(test, "forbidden_values", "IN"),
    "not_constant": lambda test: each_group(f"COUNT(DISTINCT {test.column()}) <> 1", test.names(GROUPS, ())),
    "not_empty_string": _not_empty,
    "not_null_proportion": _not_null_proportion,
    "recency": _recency,
    "relationships_where": _relationships_where,
    "sequential_values": _sequential,
    # Not `unique`, which lets a key that is all NULL repeat.
    "unique_combination_of_columns": lambda test: repeated(key_of(test, "combination_of_columns"), None, None),
}
TESTS: dict[str, Callable[[Test], Meaning]] = {
    "not_null": not_null,
    "unique": unique,
    "accepted_values": lambda test: _listed(test, "accepted_values", "NOT IN"),
    "relationships": _relationships,
    MACRO_NAME: _exported,
    **{f"dbt_utils.{name}": read for name, read in _UTILS.items()},
}
OWN_TOTALS = ("dbt_utils.equal_rowcount", "dbt_utils.fewer_rows_than", "dbt_utils.equality")
"""The tests that set their own `fail_calc`."""
