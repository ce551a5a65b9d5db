from fractions import Fraction

ON_NOTHING = [
    {"column": "x", "check": "min", "condition": {"geq_to": 0}},
    {"column": "x", "check": "null_ratio", "condition": {"leq_to": 0.1}},
    {"column": "t", "check": "freshness", "max_age": "1h"},
    {"column": "x", "check": "required_values", "values": [1]},
    {"column": "x", "check": "mean", "condition": {"geq_to": 0}, "group_by": "t"},
    {"column": "x", "check": "not_null"},
    {"column": "x", "check": "unique"},
    {"column": "x", "check": "not_null", "group_by": "t"},
    {"check": "expression", "sql": "MAX(x) > 0"},
    {"column": "x", "check": "null_count", "condition": {"equal_to": 0}},
]
AS_USUAL = [
    {"check": "row_count", "condition": {"equal_to": 0}},
    {"check": "schema", "columns": ["x"]},
    {"check": "custom_sql", "sql": "SELECT COUNT(*) FROM {table}", "condition": {"equal_to": 0}},
]


def test_an_empty_table_is_not_good_data(engine):
    evaluation = engine.evaluate(engine.table({"x": "int", "t": "timestamp"}, []), *ON_NOTHING, *AS_USUAL)
    seen = [(each.status, each.value, each.message) for each in evaluation.results]
    assert seen == [("fail", None, "no rows")] * len(ON_NOTHING) + [("pass", 0, None)] * len(AS_USUAL)
    assert evaluation.rows == 0


def test_allow_empty_passes_row_checks_and_skips_measures_without_a_value(engine):
    table = engine.table({"x": "int", "t": "timestamp"}, [(1, None)])
    seen = engine.check(table, *ON_NOTHING, where="x = 2", allow_empty=True)
    assert seen == [("skipped", None)] * 5 + [("pass", 0)] * 5


def test_a_column_of_nulls_has_no_value_even_if_no_rows_are_allowed(engine):
    table = engine.table({"x": "int"}, [None] * 3)
    measures = [
        {"column": "x", "check": check, "condition": {"geq_to": 0}} for check in ("min", "sum", "mean", "stddev")
    ]
    seen = engine.check(table, {"column": "x", "check": "not_null"}, *measures, allow_empty=True)
    assert seen == [("fail", 3)] + [("fail", None)] * 4


def test_a_where_that_matches_nothing_passes_a_row_check_but_no_measure(engine):
    none = {"column": "x", "where": "x = 2"}
    rules = [
        {"check": "not_null"},
        {"check": "unique", "measure": "ratio"},
        {"check": "max", "condition": {"leq_to": 9}},
    ]
    seen = engine.check(engine.table({"x": "int"}, [1]), *(none | rule for rule in rules))
    assert seen == [("pass", 0), ("pass", None), ("fail", None)]


def test_null_passes_unless_the_rule_says_otherwise(engine):
    rule = {"column": "x", "check": "accepted_values", "values": ["a"]}
    rules = [rule, rule | {"nulls": "fail"}, rule | {"values": ["a", None]}, rule | {"values": [None]}]
    rules += [{"column": "x", "check": "forbidden_values", "values": ["b", None]}]
    rules += [{"column": "x", "check": "null_ratio", "condition": {"leq_to": 1}}]
    assert engine.observe(engine.table({"x": "text"}, ["a", "b", None]), *rules) == [1, 2, 1, 2, 2, Fraction(1, 3)]


def test_an_expression_fails_the_rows_where_it_is_false(engine):
    table = engine.table({"a": "int", "b": "int"}, [(1, 2), (None, 2), (3, 2)])
    rule = {"check": "expression", "sql": "a < b"}
    once = [
        {"check": "expression", "sql": sql}
        for sql in ("COUNT(*) = 3", "SUM(a) > SUM(b)", "a <= (SELECT MIN(b) FROM {table})")
    ]
    scoped = {"check": "expression", "sql": "COUNT(*) = 1", "where": "a = 3"}
    grouped = {"check": "expression", "sql": "MAX(a) > 2", "group_by": "a"}
    assert engine.observe(table, rule, rule | {"nulls": "fail"}, *once, scoped, grouped) == [1, 2, 0, 1, 1, 0, 2]


def test_null_and_repeated_parent_keys_hide_nothing_and_add_no_rows(engine):
    child, parent = (
        engine.table({"k": "int"}, [1, 9]),
        engine.table({"id": "int", "k": "int"}, [(1, 9), (1, 9), (None, 9)]),
    )
    rule = {"column": "k", "check": "references", "to": parent, "to_column": "id", "measure": "ratio"}
    to_itself = {"column": "k", "check": "references", "to": child}
    assert engine.observe(child, rule, to_itself, {"check": "row_count", "condition": {"equal_to": 2}}) == [
        Fraction(1, 2),
        0,
        2,
    ]


def test_allow_empty_excuses_no_expression_on_a_table_that_has_rows(engine):
    rules = [{"check": "expression", "sql": "COUNT(*) > 0"}, {"column": "x", "check": "not_null"}]
    seen = engine.check(
        engine.table({"x": "int"}, [1]), *(rule | {"where": "x = 2"} for rule in rules), allow_empty=True
    )
    assert seen == [("fail", 1), ("pass", 0)]
