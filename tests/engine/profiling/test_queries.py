"""How often a profile reads its table. DuckDB stands in for an engine that bills scans."""

from dataclasses import replace

import pytest
import sqlglot
from sqlglot import exp
from support.shop import orders

from dq_ledger import profile, screen
from dq_ledger.engine import plan
from dq_ledger.engine.profiling import columns
from dq_ledger.engine.profiling.measure import measure
from dq_ledger.engine.sources.opening import run_on_source
from dq_ledger.ledger.baselines import BASELINES

ROWS = [
    row | {"order": n // 9, "line": n % 9, "id": n // 2, "ref": row["ref"][:-1]} for n, row in enumerate(orders(900))
]


@pytest.fixture
def queries(monkeypatch):
    sent, run = [], plan._Run._rows
    monkeypatch.setattr(
        plan._Run, "_rows", lambda self, query, session: sent.append(query.sql) or run(self, query, session)
    )
    return sent


def billed_profile(rows):
    def work(data):
        table = replace(data.rows.table, dialect=replace(data.rows.table.dialect, billed=True, splits=False))
        return measure(replace(data, rows=replace(data.rows, table=table)), [], {}, None)

    return run_on_source(work, rows, [])


def test_three_scans_give_the_whole_profile_and_sort_no_rows(queries):
    found = billed_profile(ROWS)
    trees = [sqlglot.parse_one(query, read="duckdb") for query in queries]
    assert [len(list(tree.find_all(exp.Table))) for tree in trees] == [1, 1, 1]
    assert all(window.args["partition_by"] for tree in trees for window in tree.find_all(exp.Window))
    assert found.keys and found.record_types and found.orders and found.loads
    assert found == profile(ROWS)


def test_a_column_of_very_many_values_is_not_sorted_whole(monkeypatch):
    monkeypatch.setattr(columns, "MOST_SORTED", 100)
    found = billed_profile([{"n": n * 1000 + 7, "email": f"u{n}@example.com"} for n in range(1000)])
    assert (found.column("n").quantiles["0.5"], found.column("n").max) == (499_000, 999_007)
    assert found.column("email").formats == {"email": 1000}


def test_a_small_wide_table_takes_a_query_for_many_columns(queries):
    found = profile([{f"c{k}": n * k % 17 for k in range(120)} for n in range(40)])
    assert (found.column("c5").distinct, sum(each.rows for each in found.column("c5").histogram)) == (17, 40)
    assert len(queries) < 15


def test_a_screen_and_a_profile_measure_alike(memory_ledger):
    texts = ["a", "bb", "", "\u2003", "\u200b", "\x0b", "ccc", None]
    rows = [{"text": texts[n % 8], "x": (n * 37 % 101 - 20.5 if n % 50 else 1e200)} for n in range(200)]
    screen(rows, "s", ledger=memory_ledger)
    fields = memory_ledger.chain(BASELINES, "source/s").head().baseline.statistics.fields
    text, number = profile(rows).columns
    assert (fields["text"].blanks, fields["text"].longest) == (text.blanks, text.longest) == (75, 3)
    assert fields["x"].infinite == number.odd == 4
    assert fields["x"].quantiles[5:16:5] == tuple(number.quantiles[q] for q in ("0.25", "0.5", "0.75"))
