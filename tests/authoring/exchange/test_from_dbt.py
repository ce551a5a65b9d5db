"""Imported dbt tests give dbt's verdicts.

The verdicts below are those of dbt 1.11 with dbt_utils and dbt_expectations, on these tables in Postgres 15.
"""

from contextlib import closing

import duckdb
import pytest

from dq_ledger import run_checks
from dq_ledger.authoring.exchange.from_dbt import import_dbt

COLUMNS = "id INT, kind TEXT, word TEXT, low INT, high INT, code TEXT, day DATE, seen DATE"
# `seen` is in days from today. The table `other` is a copy of the first.
TABLES = {
    "good": [
        (1, "a", "x", 1, 2, "AB-1", "2024-01-01", -1),
        (2, "a", "y", 2, 3, "CD-22", "2024-01-02", -1),
        (3, "b", "L'Aquila", 3, 4, "EF-3", "2024-01-03", -1),
        (4, "b", "x", 4, 5, "GH-4", "2024-01-04", -1),
    ],
    "bad": [
        (1, "a", "X", 5, 2, "ab-1", "2024-01-01", -9),
        (1, "a", "X", 5, 2, "é", "2024-01-01", -9),
        (1, "a", "x", 2, 9, " ", "2024-01-05", -9),
        (9, "c", "L''Aquila", -1, -1, "AB-123456", "2024-01-09", -9),
        (7, "c", "void", 99, 7, "7", "2024-01-02", -9),
    ],
    "gaps": [
        (1, "a", "x", 1, 2, "AB-1", "2024-01-01", 3),
        (None, None, None, None, None, None, None, None),
        (3, "b", "y", None, 4, None, "2024-01-02", -9),
    ],
    "nulls": [(None, None, None, None, None, None, None, None), (None, None, None, None, None, None, None, None)],
    "empty": [],
}
PACKAGES = {
    "U.": "dbt_utils.",
    "E.": "dbt_expectations.",
    "C.": "dbt_expectations.expect_column_",
    "V.": "dbt_expectations.expect_column_values_to_",
}
# A letter for each table: it fails (F), warns (W) or passes (.), or dbt itself cannot run the test (?).
CASES = r"""
..FF. not_null: {column_name: id}
..WF. not_null: {column_name: id, error_if: '>1'}
...W. not_null: {column_name: id, error_if: '>5', warn_if: '>=2'}
FFW.F not_null: {column_name: id, error_if: '=0', warn_if: '<2'}
..WW. not_null: {column_name: low + high, severity: warn}
...F. not_null: {column_name: id, fail_calc: count(*) * (count(*) - 1)}
.F... unique: {column_name: id}
.W... unique: {column_name: id, error_if: '>1'}
.F... unique: {column_name: lower(word), where: id < 4}
.F... accepted_values: {column_name: word, values: [x, y, "L''Aquila"]}
FF... accepted_values: {column_name: word, values: ["'x'", lower('Y')], quote: false}
WF... accepted_values: {column_name: word, values: [x, y], error_if: '>2'}
.F... accepted_values: {column_name: id, values: [1, 2, 3, 04]}
.F... relationships: {column_name: id, to: ref('other'), field: id}
FFF.. relationships: {column_name: id, to: ref('other'), field: id + 1}
FFF.. U.relationships_where: {column_name: id, to: ref('other'), field: id, from_condition: id < 4, to_condition: id > 1}
F.... U.not_accepted_values: {column_name: word, values: ["L''Aquila"]}
.F... U.accepted_range: {column_name: low, min_value: 1, max_value: 4}
.F... U.accepted_range: {column_name: low, min_value: 0, max_value: high, inclusive: false}
.F... U.accepted_range: {column_name: day, max_value: "'2024-01-04'"}
.F... U.expression_is_true: {column_name: low, expression: < high}
.F... U.not_empty_string: {column_name: code}
...FF U.at_least_one: {column_name: id}
..FF. U.at_least_one: {column_name: low, group_by_columns: [kind]}
FF... U.not_constant: {column_name: seen}
..F.. U.not_constant: {column_name: word, group_by_columns: [kind]}
FF.F. U.not_null_proportion: {column_name: id, at_least: 0.6, at_most: 0.9}
..FF. U.not_null_proportion: {column_name: low, at_least: 0.5, group_by_columns: [kind]}
.F.F. U.unique_combination_of_columns: {combination_of_columns: [id, kind]}
.F.FF U.recency: {field: seen, datepart: day, interval: 2}
.F.FF U.recency: {field: cast(seen as timestamp), datepart: week, interval: 1}
.FFF. U.recency: {field: seen, datepart: day, interval: 1, ignore_time_component: true, group_by_columns: [kind]}
.FF.. U.sequential_values: {column_name: id}
.F... U.sequential_values: {column_name: day, datepart: day, group_by_columns: [kind]}
.FFF. U.mutually_exclusive_ranges: {lower_bound_column: low, upper_bound_column: high, gaps: not_allowed}
.FFF. U.mutually_exclusive_ranges: {lower_bound_column: low, upper_bound_column: high, gaps: required, partition_by: id}
.FFF. U.equal_rowcount: {compare_model: ref('other')}
.FF.. U.equal_rowcount: {compare_model: ref('other'), group_by_columns: [kind]}
FF... U.fewer_rows_than: {compare_model: ref('other')}
.FFFF U.cardinality_equality: {column_name: kind, to: ref('other'), field: kind}
.FFFF U.equality: {compare_model: ref('other'), compare_columns: [id, word]}
.FFFF U.equality: {compare_model: ref('other')}
FFF.. V.be_null: {column_name: id}
.F... V.be_unique: {column_name: id, row_condition: kind = 'a'}
.FFF. V.be_in_set: {column_name: kind, value_set: [a, b]}
.F... V.not_be_in_set: {column_name: id, value_set: [7], quote_values: false}
.F... V.be_between: {column_name: low, min_value: 0, max_value: 5, strictly: true}
.FFF. V.match_regex: {column_name: code, regex: '^[A-Z]{2}-\d+$'}
..FF. V.match_regex: {column_name: code, regex: '^[a-h ]|7|é', flags: i}
.FFF. V.match_regex: {column_name: code, regex: '^\w\w-'}
F.... V.not_match_regex: {column_name: word, regex: "L''A"}
.FFF. V.match_regex_list: {column_name: code, regex_list: [^A, '[234]$']}
.FFF. V.match_regex_list: {column_name: code, regex_list: ['^[A-Z]', '-'], match_on: all}
.F... V.not_match_regex_list: {column_name: code, regex_list: [^A, '6$']}
.F... V.not_match_regex_list: {column_name: code, regex_list: [^Z, '6$'], match_on: all}
.F... V.match_like_pattern: {column_name: code, like_pattern: __-%}
.F... V.not_match_like_pattern_list: {column_name: code, like_pattern_list: [A%, '%6']}
.F... V.be_increasing: {column_name: low, sort_column: day, step: 1}
FF... V.be_decreasing: {column_name: id, sort_column: day, strictly: false, group_by: [kind]}
.FFF. V.have_consistent_casing: {column_name: word}
.F... V.have_consistent_casing: {column_name: word, display_inconsistent_columns: true}
.F... V.be_within_n_stdevs: {column_name: low, group_by: [day], sigma_threshold: 1.3}
.F... V.be_within_n_moving_stdevs: {column_name: low, date_column_name: day, test_periods: 9999, take_logs: false, sigma_threshold: 1}
.F... C.value_lengths_to_be_between: {column_name: code, min_value: 3, max_value: 6, strictly: true}
FFF.. C.value_lengths_to_equal: {column_name: kind, value: 2}
.FFF. C.distinct_values_to_be_in_set: {column_name: kind, value_set: [a, b]}
.F.FF C.distinct_values_to_contain_set: {column_name: kind, value_set: [a, b]}
.FFFF C.distinct_values_to_equal_set: {column_name: kind, value_set: [a, b]}
.F... C.most_common_value_to_be_in_set: {column_name: word, value_set: [x, y], top_n: 1}
.F... C.min_to_be_between: {column_name: low, min_value: 1}
.F... C.max_to_be_between: {column_name: day, max_value: "'2024-01-04'"}
.F... C.sum_to_be_between: {column_name: low, max_value: 7, group_by: [kind]}
.FF.. C.mean_to_be_between: {column_name: low, min_value: 2, max_value: 3}
.F... C.median_to_be_between: {column_name: low, max_value: 2.5}
.F... C.quantile_values_to_be_between: {column_name: low, quantile: 0.9, max_value: 4}
.F... C.stdev_to_be_between: {column_name: low, max_value: 2}
.F... C.proportion_of_unique_values_to_be_between: {column_name: id, min_value: 0.7}
.FFFF C.distinct_count_to_equal: {column_name: id, value: 4}
.F... C.distinct_count_to_be_less_than: {column_name: word, value: 4}
.FFFF C.distinct_count_to_equal_other_table: {column_name: id, compare_model: ref('other')}
.F... C.pair_values_A_to_be_greater_than_B: {column_A: high, column_B: low + 1, or_equal: true}
.F... C.pair_values_to_be_in_set: {column_A: id, column_B: low, value_pairs_set: [[1, 1], [2, 2], [3, 3], [4, 4]]}
..... V.be_of_type: {column_name: day, column_type: date}
FFFFF V.be_of_type: {column_name: id, column_type: bigint}
FFFFF C.to_exist: {column_name: absent}
.F... E.expect_compound_columns_to_be_unique: {column_list: [id, kind]}
.FF.. E.expect_select_column_values_to_be_unique_within_record: {column_list: [low, high]}
.FF.. E.expect_multicolumn_sum_to_equal: {column_list: [low, high], sum_total: 24}
.FF.. E.expect_table_row_count_to_be_between: {min_value: 2, max_value: 2, group_by: [kind]}
.FFFF E.expect_table_row_count_to_equal: {value: 4}
.FFFF E.expect_table_row_count_to_equal_other_table: {compare_model: ref('other'), row_condition: kind = 'a'}
..... E.expect_table_columns_to_match_set: {column_list: [ID, kind, word, low, high, code, day, seen]}
FFFFF E.expect_table_columns_to_match_set: {column_list: [id, kind]}
..... E.expect_table_columns_to_contain_set: {column_list: [id, kind]}
.F... E.equal_expression: {expression: sum(low), compare_expression: sum(id), group_by: [kind], tolerance_percent: 0.1}
.F... E.expression_is_true: {expression: max(low) < 5}
.FF.. E.expression_is_true: {expression: id = row_number() over (order by id)}
.FFFF E.expect_row_values_to_have_recent_data: {column_name: seen, datepart: day, interval: 3}
.FF.. E.expect_grouped_row_values_to_have_recent_data: {timestamp_column: seen, datepart: day, interval: 3, group_by: [kind]}
.F.?? E.expect_row_values_to_have_data_for_every_n_datepart: {date_col: day}
...FF E.expect_row_values_to_have_data_for_every_n_datepart: {date_col: day, test_start_date: '2024-01-01', test_end_date: '2024-01-03'}
"""  # noqa: E501


def imported(folder, *tests, dialect=None):
    listed = "".join(f"      - {PACKAGES.get(test[:2], test[:2])}{test[2:]}\n" for test in tests)
    (folder / "schema.yml").write_text(f"models:\n  - name: m\n    data_tests:\n{listed}")
    return import_dbt(folder / "schema.yml", dialect=dialect)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("dbt") / "shop.duckdb"
    with closing(duckdb.connect(path)) as made:
        for name, rows in (TABLES | {"other": TABLES["good"]}).items():
            made.execute(f"CREATE TABLE {name} ({COLUMNS})")
            for row in rows:
                made.execute(f"INSERT INTO {name} VALUES (?, ?, ?, ?, ?, ?, ?, CURRENT_DATE + ?::INT)", row)
    return f"duckdb:///{path}"


@pytest.mark.parametrize("table", TABLES)
def test_each_test_gets_dbts_verdict(database, tmp_path, table):
    cases = [(line[6:], line[list(TABLES).index(table)]) for line in CASES.strip().splitlines()]
    found = imported(tmp_path, *(f"{test[:-1]}, description: case {n}}}" for n, (test, _) in enumerate(cases)))
    assert found.left_out == []
    results = run_checks(found.ruleset(), database, table=table).results
    wrong = {}
    for n, (test, verdict) in enumerate(cases):
        statuses = {each.status for each in results if each.definition.description == f"case {n}"}
        ours = next((status[0].upper() for status in ("error", "fail", "warn") if status in statuses), ".")
        wrong |= {test: ours} if not statuses or verdict not in (ours, "?") else {}
    assert wrong == {}


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("U.equal_rowcount: {compare_model: ref('other'), error_if: '>5'}", "a number that no rule observes"),
        ("U.equality: {compare_model: ref('other'), precision: 2}", "its precision"),
        ("U.accepted_range: {column_name: id, max_value: \"{{ var('top') }}\"}", "Jinja"),
        ("not_null: {column_name: id, error_if: '=3'}", "its threshold"),
        ("not_null: {column_name: id, error_if: '>3', limit: 2}", "its limit"),
        ("unique: {column_name: id, fail_calc: sum(n_records)}", "its fail_calc"),
        ("accepted_values: {column_name: id}", "lacks the argument 'values'"),
        ("V.match_regex: {column_name: code, regex: a, flags: x}", "its flags"),
    ],
)
def test_what_would_get_another_verdict_is_left_out(tmp_path, test, reason):
    found = imported(tmp_path, test)
    assert (found.rules, [reason in each["reason"] for each in found.left_out]) == ([], [True])


def test_values_are_read_as_dbt_reads_them(tmp_path):
    [rule] = imported(tmp_path, "accepted_values: {column_name: a, values: [NO, 010, 'NO']}").rules
    assert rule.values == ("False", 8, "NO")


def test_the_warehouse_settles_what_the_package_leaves_to_it(tmp_path):
    tests = ("V.match_regex: {column_name: a, regex: b}", "U.recency: {field: a, datepart: week, interval: 2}")
    pattern, recency = imported(tmp_path, *tests, dialect="snowflake").rules
    assert (pattern.nulls, "INTERVAL '14 DAY'" in recency.sql) == ("pass", True)
