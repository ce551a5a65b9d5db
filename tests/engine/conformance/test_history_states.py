from support.engines import ruleset

from dq_ledger.engine.compile import request_of
from dq_ledger.engine.plan import QueryPlan, fetch
from dq_ledger.engine.sources.opening import open_source

DRIFT = {"check": "distribution_drift", "column": "a"}


def states(engine, table, *rules):
    outcomes = engine.evaluate(table, *rules).results
    assert [each.message for each in outcomes if each.status != "skipped"] == []
    return [each.state for each in outcomes]


def test_numbers_are_summed_up_in_even_steps(engine):
    table = engine.table({"a": "int"}, [*range(1, 201), None])
    whole, few = states(engine, table, DRIFT, DRIFT | {"where": "a < 3"})
    assert whole == {"rows": 200, "steps": [[0.99, 0, 1], *([n, n - 1, n] for n in range(4, 200, 4)), [210, 199, 200]]}
    assert few == {"rows": 2, "steps": [[0.99, 0, 1], [2.1, 1, 2]]}


def test_categories_differ_by_case_and_only_the_commonest_are_kept(engine):
    table = engine.table({"a": "text"}, [*"aaaaAAA", None, *[f"c{n}" for n in range(150)] * 2])
    (state,) = states(engine, table, DRIFT)
    assert (state["rows"], state["others"], sorted(state["counts"].values())) == (307, 2, [2] * 98 + [3, 4])


def test_many_loads_are_tallied_in_one_query(engine):
    table = engine.table({"a": "int", "n": "int"}, [(1, 1), (1, 1), (2, 2), (None, 3)])
    with open_source(engine.source, table) as data:
        by = data.rows.written("n")
        answers = fetch(QueryPlan([request_of(ruleset(DRIFT).rules[0], data.rows, by=by)], by), data.source)
    tallies = [answers.groups(0, key)[0][0]["numbers"] for key in (1, 2, 3)]
    assert [tally and list(map(tuple, tally)) for tally in tallies] == [[(1, 2, 2, 2)], [(2, 1, 1, 1)], None]
