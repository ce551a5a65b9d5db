"""What the tests of the package dbt_expectations mean. Many differ from their namesakes in Great Expectations."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

from sqlglot import exp

from dq_ledger.authoring.exchange import dbt_utils
from dq_ledger.authoring.exchange.dbt_test import Keys, Meaning, Test, each_group, each_row, plain, tree_of
from dq_ledger.authoring.exchange.dbt_utils import between, bounded, in_quotes, literals, measured, on, window
from dq_ledger.authoring.exchange.translation import UntranslatableError, all_of, is_true
from dq_ledger.rules.values import as_moment, as_number

Reader = Callable[[Test], Meaning]

_CONDITIONS = {">=": "geq_to", ">": "greater_than", "<=": "leq_to", "<": "less_than", "=": "equal_to"}
# On these, the package takes NULL for text that no pattern matches.
_NULL_MATCHES_NOTHING = (None, "postgres", "duckdb")
# What the database may read otherwise than we do: letters outside ASCII, a word's edge, and an escaped backslash.
_ENGINES_OWN = re.compile(r"\\[wWbB\\]|\[:")
_CLOCK = "it reads the clock in the database's time zone, and not in dbt_date:time_zone"
_AGGREGATES = {
    "min": "MIN({})",
    "max": "MAX({})",
    "sum": "SUM({})",
    "mean": "AVG({})",
    "distinct_count": "COUNT(DISTINCT {})",
    "row_count": "COUNT(*)",
    "quantile": "PERCENTILE_CONT({q}) WITHIN GROUP (ORDER BY {})",
    # These two have no check of ours: `stddev` misses on a single value.
    "spread": "STDDEV({})",
    "distinct_share": "COALESCE(1.0 * COUNT(DISTINCT {0}) / NULLIF(COUNT({0}), 0), 1)",
}


def _measure(test: Test, check: str, sign: str | None = None, q: object = None) -> Meaning:
    """An aggregate is between two bounds or, with a `sign`, stands so to a `value`."""
    x = "" if check == "row_count" else test.column()
    q = q or (test.sql("quantile") if check == "quantile" else None)
    value = _AGGREGATES[check].format(x, q=q)
    if sign:
        bound = test.sql("value")
        holds, bounds = f"{value} {sign} {bound}", None if as_number(bound) is None else {sign: as_number(bound)}
    else:
        holds, bounds = bounded(test, value, strictly=test.flag("strictly"))
    keys: Keys | None = None
    if bounds and (plain(x) or not x):
        keys = {"check": check, "column": plain(x), "q": q, "condition": {_CONDITIONS[s]: b for s, b in bounds.items()}}
        # Of only NULLs there is no value, which dbt lets pass.
        keys |= {} if check.endswith("_count") else {"where": f"{x} IS NOT NULL"}
    return each_group(holds, test.names("group_by", ()), keys)


def _is_true(test: Test, holds: str, by: list[str]) -> Meaning:
    tree = tree_of(holds, test.warehouse)
    if tree and tree.find(exp.Window):
        verdicts = f"SELECT CASE WHEN NOT ({holds}) THEN 1 ELSE 0 END AS fails FROM {{table}}"
        verdicts += f" GROUP BY {', '.join(by)}" if by else ""
        return Meaning(f"SELECT * FROM ({verdicts}) AS verdicts WHERE fails = 1")
    outer = tree.walk(prune=lambda node: isinstance(node, exp.Select)) if tree else ()
    return each_group(holds, by) if by or any(isinstance(node, exp.AggFunc) for node in outer) else each_row(holds)


def _expression(test: Test) -> Meaning:
    holds, condition = test.sql("expression"), test.sql("test_condition", None)
    return _is_true(test, f"({holds}) {condition}" if condition else holds, test.names("group_by_columns", ()))


def _expression_between(test: Test) -> Meaning:
    holds, _ = bounded(test, test.sql("expression"), strictly=test.flag("strictly"))
    return _is_true(test, holds, test.names("group_by_columns", ()))


def _between(test: Test, check: str, of: str) -> Meaning:
    x = test.column()
    return between(test, x, check, of.format(x), strictly=test.flag("strictly"))


def _length_equals(test: Test) -> Meaning:
    x, size = test.column(), test.sql("value")
    return each_row(f"LENGTH({x}) = {size}", on(x, "length", min=size, max=size))


def _in_set(test: Test, wanted: str) -> Meaning:
    """Unlike dbt's `accepted_values`, these fail on NULL."""
    x, (spelt, values) = test.column(), literals(test, "value_set", "quote_values")
    among = f"{x} IN ({', '.join(spelt)})"
    if wanted == "none":
        return each_row(f"NOT {among}", on(x, "forbidden_values", values=values))
    accepted = on(x, "accepted_values", values=values, nulls="fail")
    if wanted == "rows":
        return each_row(f"{x} IS NOT NULL AND {among}", accepted)
    strays = f"SELECT DISTINCT {x} FROM {{table}} WHERE {x} IS NULL OR NOT {among}"
    if wanted == "only":
        return Meaning(strays, [accepted])
    # Not `required_values`, which is skipped where there are no rows.
    holds = [f"COUNT(CASE WHEN {x} = {each} THEN 1 END) > 0" for each in dict.fromkeys(spelt)]
    holds += [f"COUNT(CASE WHEN {among} THEN 1 END) = COUNT(*)"] if wanted == "exactly" else []
    return replace(each_group(" AND ".join(holds), []), counts=False)


def _most_common(test: Test) -> Meaning:
    x, quoted = test.column(), is_true(test.arguments.get("quote_values", True))
    (spelt, _), kind = literals(test, "value_set", "quote_values"), test.sql("data_type", "decimal")
    x, *spelt = (each if quoted else f"CAST({each} AS {kind})" for each in (x, *spelt))
    places = f"SELECT {x} AS v, ROW_NUMBER() OVER (ORDER BY COUNT(*) DESC) AS place FROM {{table}} GROUP BY {x}"
    return Meaning(f"SELECT * FROM ({places}) AS t WHERE place = {test.sql('top_n')} AND v NOT IN ({', '.join(spelt)})")


def _patterns(test: Test, name: str) -> tuple[list[str], str]:
    """One pattern or a list of them, and the word that joins their predicates."""
    if f"{name}_list" not in test.arguments:
        return [str(test.take(name))], "AND"
    patterns = test.names(f"{name}_list")
    return patterns, "AND" if test.take("match_on", "any") == "all" or len(patterns) == 1 else "OR"


def _like(test: Test, operator: str) -> Meaning:
    x, (patterns, joint) = test.column(), _patterns(test, "like_pattern")
    return each_row(all_of((f"{x} {operator} {in_quotes(each)}" for each in patterns), joint))


def _regex(test: Test, *, wanted: bool) -> Meaning:
    x, (patterns, joint), flags = test.column(), _patterns(test, "regex"), str(test.take("flags", ""))
    if flags.strip("ci"):
        raise UntranslatableError(f"there is no translation of its flags {flags!r}")
    start, strict = "(?i)" * flags.endswith("i"), wanted and test.warehouse.dialect in _NULL_MATCHES_NOTHING
    raw = test.flag("is_raw") and test.warehouse.dialect not in _NULL_MATCHES_NOTHING
    texts = [each if raw else in_quotes(each)[1:-1].replace("''", "'") for each in patterns]
    spelt = [
        exp.Literal.string(start + each).sql(test.warehouse.dialect) if raw else in_quotes(start + each)
        for each in patterns
    ]
    # Engines share no function that finds a pattern, but all can replace one, and that tells.
    found = f"REGEXP_REPLACE({{x}}, {{p}}, 'a') {'<>' if wanted else '='} REGEXP_REPLACE({{x}}, {{p}}, 'b')"
    holds = all_of((found.format(x=x, p=each) for each in spelt), joint)
    holds = f"{x} IS NOT NULL AND ({holds})" if strict else holds
    if any(map(_ENGINES_OWN.search, texts)) or (joint == "OR" and not wanted):
        return each_row(holds)
    texts = ["|".join(f"(?:{each})" for each in texts)] if joint == "OR" else texts
    check, nulls = "matches" if wanted else "not_matches", "fail" if strict else None
    return each_row(holds, *(on(x, check, pattern=start + each, nulls=nulls) for each in texts))


def _monotonic(test: Test, sign: str) -> Meaning:
    x = test.column()
    over, step = window(test.names("group_by", ()), test.sql("sort_column", x)), test.sql("step", None)
    holds = f"this_value {sign}{'=' * (not test.flag('strictly', True))} last_value_seen"
    holds += (
        f" AND this_value = last_value_seen {'+' if sign == '>' else '-'} {step}" if step not in (None, "0") else ""
    )
    pairs = f"SELECT {x} AS this_value, LAG({x}) {over} AS last_value_seen FROM {{table}}"
    return Meaning(f"SELECT * FROM ({pairs}) AS steps WHERE NOT ({holds})")


def _casing(test: Test) -> Meaning:
    x = test.column()
    if test.flag("display_inconsistent_columns"):
        return each_group(f"COUNT(DISTINCT {x}) <= 1", [f"LOWER({x})"])
    # This form counts NULL as a spelling that has no lower case.
    return each_group(f"COUNT(DISTINCT {x}) = COUNT(DISTINCT LOWER({x})) AND COUNT({x}) = COUNT(*)", [])


def _pair(test: Test, sign: str) -> Meaning:
    sign += "=" * (sign == ">" and test.flag("or_equal"))
    return each_row(f"{test.column('column_A')} {sign} {test.sql('column_B')}")


def _pair_in_set(test: Test) -> Meaning:
    a, b, pairs = test.column("column_A"), test.sql("column_B"), test.listed("value_pairs_set")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise UntranslatableError("its value_pairs_set is not a list of pairs")
    return each_row(all_of((f"{a} = {left} AND {b} = {right}" for left, right in pairs), "OR"))


def _filled_key(test: Test) -> tuple[list[str], str, bool]:
    """The columns of a key, the rows that count, and whether those are all that have any of its values."""
    key, ignored = dbt_utils.key_of(test, "column_list"), test.take("ignore_row_if", "all_values_are_missing")
    loose = ignored == "all_values_are_missing"
    return key, (" OR " if loose else " AND ").join(f"{each} IS NOT NULL" for each in key), loose


def _compound_key(test: Test) -> Meaning:
    key, filled, loose = _filled_key(test)
    columns = [plain(each) for each in key]
    check = {"check": "unique", "columns": columns, "where": None if loose else filled} if all(columns) else None
    return dbt_utils.repeated(key, filled, check)


def _unique_in_record(test: Test) -> Meaning:
    key, filled, _ = _filled_key(test)
    test.scopes.append(filled)
    text = "VARCHAR" if test.warehouse.dialect is None else exp.DataType.build("text").sql(test.warehouse.dialect)
    differ = [f"CAST({a} AS {text}) <> CAST({b} AS {text})" for a, b in combinations(key, 2)]
    return each_row(" AND ".join([*(f"{each} IS NOT NULL" for each in key), *differ]))


def _multicolumn_sum(test: Test) -> Meaning:
    total, sums = test.sql("sum_total"), " + ".join(f"SUM({each})" for each in test.names("column_list"))
    return each_group(
        f"{sums} = {total if as_number(total) is not None else f'SUM({total})'}", test.names("group_by", ())
    )


def _same_value(test: Test, ours: str, theirs: str | None) -> Meaning:
    """An aggregate is the same as in another table, where a group that one side lacks counts as 0."""
    where, by = test.sql("row_condition", None), test.names("group_by", ())
    to_where, to_by = test.sql("compare_row_condition", where), test.names("compare_group_by", by)
    other = test.table("compare_model", "{table}")
    here = measured(ours, "{table}" + (f" WHERE {where}" if where else ""), by)
    there = measured(theirs or ours, other + (f" WHERE {to_where}" if to_where else ""), to_by)
    gap, most, share = (
        "ABS(COALESCE(a.v, 0) - COALESCE(b.v, 0))",
        test.sql("tolerance", 0),
        test.sql("tolerance_percent", 0),
    )
    fails = f"{gap} / NULLIF(1.0 * a.v, 0) > {share}" if as_number(share) != 0 else f"{gap} > {most}"
    both = dbt_utils.side_by_side(here, there, len(by))
    return Meaning(f"SELECT a.v AS here, b.v AS there FROM {both} WHERE {fails}", when_empty=True)


def _same_expression(test: Test) -> Meaning:
    return _same_value(test, test.sql("expression"), test.sql("compare_expression", None))


def _same_row_count(test: Test) -> Meaning:
    factor = test.sql("factor", None)
    return _same_value(test, "COUNT(*)", factor and f"COUNT(*) * {factor}")


def _same_distinct_count(test: Test) -> Meaning:
    x = test.column()
    return _same_value(test, f"COUNT(DISTINCT {x})", f"COUNT(DISTINCT {test.sql('compare_column_name', x)})")


def _recent(test: Test, name: str) -> Meaning:
    moment, by = f"CAST({test.column(name)} AS TIMESTAMP)", test.names("group_by", ())
    rows = all_of(filter(None, [f"{moment} <= CURRENT_TIMESTAMP", test.sql("row_condition", None)]))
    newest = measured(f"MAX({moment})", f"{{table}} WHERE {rows}", by)
    fails = f"v < {test.shifted('CURRENT_TIMESTAMP', '-', *test.step())}" + " OR v IS NULL" * (name == "column_name")
    return Meaning(f"SELECT * FROM ({newest}) AS newest WHERE {fails}", when_empty=True, differs=_CLOCK)


def _every_day(test: Test) -> Meaning:
    day = f"CAST({test.column('date_col')} AS DATE)"
    if test.take("date_part", "day") != "day":
        raise UntranslatableError("only days are translated; use no_gaps")
    start, end = (as_moment(test.take(name, None)) for name in ("test_start_date", "test_end_date"))
    if start and end:
        inside = f"CASE WHEN {day} >= DATE '{start.date()}' AND {day} < DATE '{end.date()}' THEN {day} END"
        return replace(each_group(f"COUNT(DISTINCT {inside}) = {(end - start).days}", []), counts=False)
    if start or end:
        raise UntranslatableError("only one end of its period is given; use no_gaps")
    days = f"SELECT DISTINCT {day} AS d FROM {{table}}"
    pairs = f"SELECT d AS this_day, LAG(d) OVER (ORDER BY d) AS day_before FROM ({days}) AS all_days"
    return Meaning(
        f"SELECT * FROM ({pairs}) AS steps WHERE this_day > {test.shifted('day_before', '+', 1, 'day')}", counts=False
    )


def _within_stdevs(test: Test) -> Meaning:
    sums = measured(f"SUM({test.column()})", "{table}", test.names("group_by", ()))
    spreads = f"SELECT s.*, AVG(v) OVER () AS middle, STDDEV(v) OVER () AS spread FROM ({sums}) AS s"
    fails = f"ABS(v - middle) / NULLIF(spread, 0) > {test.sql('sigma_threshold', 3)}"
    return Meaning(f"SELECT * FROM ({spreads}) AS spreads WHERE {fails}")


def _within_moving_stdevs(test: Test) -> Meaning:
    """Each recent period's sum, or its change, is near the mean of the periods before it."""
    x, by, period = test.column(), test.names("group_by", ()), str(test.take("period", "day"))
    start, now = (f"DATE_TRUNC('{period}', {each})" for each in (test.sql("date_column_name"), "CURRENT_TIMESTAMP"))
    over = window([f"g{n + 1}" for n in range(len(by))], "g0")
    scaled = "COALESCE(LN(NULLIF({}, 0)), 0)" if test.flag("take_logs", True) else "COALESCE({}, 0)"
    earlier = scaled.format(f"LAG(v, {test.sql('lookback_periods', 1)}) {over}")
    figure = scaled.format("v") + (f" - {earlier}" if test.flag("take_diffs", True) else "")
    figures = f"SELECT s.*, {figure} AS figure FROM ({measured(f'SUM({x})', '{table}', [start, *by])}) AS s"
    past = f"{over[:-1]} ROWS BETWEEN {test.sql('trend_periods', 7)} PRECEDING AND 1 PRECEDING)"
    sigma = f"(figure - AVG(figure) {past}) / NULLIF(STDDEV(figure) {past}, 0)"
    most = test.sql("sigma_threshold", 3)
    bounds = f"{test.sql('sigma_threshold_lower', f'-({most})')} AND {test.sql('sigma_threshold_upper', most)}"
    recent = f"g0 >= {test.shifted(now, '-', test.take('test_periods', 14), period)} AND g0 < {now}"
    sigmas = f"SELECT f.*, {sigma} AS sigma FROM ({figures}) AS f"
    return Meaning(f"SELECT * FROM ({sigmas}) AS t WHERE {recent} AND sigma NOT BETWEEN {bounds}", differs=_CLOCK)


def _columns(test: Test, *, allow_extra: bool) -> Meaning:
    test.take("transform", None)
    if "column_list" in test.arguments:
        return Meaning(None, [{"check": "schema", "columns": test.names("column_list"), "allow_extra": allow_extra}])
    name = test.column().strip('"`')
    return Meaning(None, [{"name": f"{name}_exists", "check": "schema", "columns": [name]}])


def _of_type(test: Test) -> Meaning:
    name = test.column().strip('"`')
    kind, *others = (
        test.names("column_type_list") if "column_type_list" in test.arguments else [test.take("column_type")]
    )
    if others:
        raise UntranslatableError("a schema rule takes one type for a column; name its family, like number")
    differs = "a missing column fails, and integer, text and the like stand for all the types of their family"
    return Meaning(None, [{"name": f"{name}_type", "check": "schema", "columns": {name: kind}}], differs=differs)


def _in_scope(read: Reader) -> Reader:
    def scoped(test: Test) -> Meaning:
        test.within()
        return read(test)

    return scoped


_OF_SOME_ROWS: dict[str, Reader] = {
    "expression_is_true": _expression,
    "expression_between": _expression_between,
    "expect_column_values_to_not_be_null": dbt_utils.not_null,
    "expect_column_values_to_be_null": lambda test: each_row(f"{test.column()} IS NULL"),
    "expect_column_values_to_be_unique": dbt_utils.unique,
    "expect_column_values_to_be_between": partial(_between, check="between", of="{}"),
    "expect_column_value_lengths_to_be_between": partial(_between, check="length", of="LENGTH({})"),
    "expect_column_value_lengths_to_equal": _length_equals,
    "expect_column_values_to_be_in_set": partial(_in_set, wanted="rows"),
    "expect_column_values_to_not_be_in_set": partial(_in_set, wanted="none"),
    "expect_column_distinct_values_to_be_in_set": partial(_in_set, wanted="only"),
    "expect_column_distinct_values_to_contain_set": partial(_in_set, wanted="all"),
    "expect_column_distinct_values_to_equal_set": partial(_in_set, wanted="exactly"),
    "expect_column_most_common_value_to_be_in_set": _most_common,
    "expect_column_values_to_be_increasing": partial(_monotonic, sign=">"),
    "expect_column_values_to_be_decreasing": partial(_monotonic, sign="<"),
    "expect_column_values_to_have_consistent_casing": _casing,
    "expect_column_values_to_be_within_n_stdevs": _within_stdevs,
    "expect_column_pair_values_A_to_be_greater_than_B": partial(_pair, sign=">"),
    "expect_column_pair_values_to_be_equal": partial(_pair, sign="="),
    "expect_column_pair_values_to_be_in_set": _pair_in_set,
    "expect_compound_columns_to_be_unique": _compound_key,
    "expect_select_column_values_to_be_unique_within_record": _unique_in_record,
    "expect_multicolumn_sum_to_equal": _multicolumn_sum,
    "expect_row_values_to_have_data_for_every_n_datepart": _every_day,
    **{f"expect_column_{name}_to_be_between": partial(_measure, check=name) for name in ("min", "max", "sum", "mean")},
    "expect_column_median_to_be_between": partial(_measure, check="quantile", q="0.5"),
    "expect_column_quantile_values_to_be_between": partial(_measure, check="quantile"),
    "expect_column_stdev_to_be_between": partial(_measure, check="spread"),
    "expect_column_proportion_of_unique_values_to_be_between": partial(_measure, check="distinct_share"),
    "expect_column_unique_value_count_to_be_between": partial(_measure, check="distinct_count"),
    "expect_column_distinct_count_to_equal": partial(_measure, check="distinct_count", sign="="),
    "expect_column_distinct_count_to_be_greater_than": partial(_measure, check="distinct_count", sign=">"),
    "expect_column_distinct_count_to_be_less_than": partial(_measure, check="distinct_count", sign="<"),
    "expect_table_row_count_to_be_between": partial(_measure, check="row_count"),
    "expect_table_row_count_to_equal": partial(_measure, check="row_count", sign="="),
    **{
        f"expect_column_values_to_{verb}_{kind}{ending}": read
        for verb, kind, read in (
            ("match", "regex", partial(_regex, wanted=True)),
            ("not_match", "regex", partial(_regex, wanted=False)),
            ("match", "like_pattern", partial(_like, operator="LIKE")),
            ("not_match", "like_pattern", partial(_like, operator="NOT LIKE")),
        )
        for ending in ("", "_list")
    },
}
_OTHERS: dict[str, Reader] = {
    "equal_expression": _same_expression,
    "expect_table_aggregation_to_equal_other_table": _same_expression,
    "expect_table_row_count_to_equal_other_table": _same_row_count,
    "expect_table_row_count_to_equal_other_table_times_factor": _same_row_count,
    "expect_column_distinct_count_to_equal_other_table": _same_distinct_count,
    "expect_row_values_to_have_recent_data": partial(_recent, name="column_name"),
    "expect_grouped_row_values_to_have_recent_data": partial(_recent, name="timestamp_column"),
    "expect_column_values_to_be_within_n_moving_stdevs": _within_moving_stdevs,
    "expect_column_values_to_be_of_type": _of_type,
    "expect_column_values_to_be_in_type_list": _of_type,
    "expect_column_to_exist": partial(_columns, allow_extra=True),
    "expect_table_columns_to_contain_set": partial(_columns, allow_extra=True),
    "expect_table_columns_to_match_set": partial(_columns, allow_extra=False),
}
TESTS = {
    f"dbt_expectations.{name}": read
    for name, read in ({name: _in_scope(read) for name, read in _OF_SOME_ROWS.items()} | _OTHERS).items()
}
