import csv
import io
import json
from decimal import Decimal

import duckdb
import pytest
from support.histories import record, results
from support.views import file_of

from dq_ledger.cli import sql_shell


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_a_table_keeps_text_from_steering_the_terminal(dq, ledger):
    record(ledger, "r\x1b[2J", results(failed=1))
    ran = dq("sql", "SELECT run_id, score, dag_id FROM runs")
    assert ran.out.split() == ["run_id", "score", "dag_id", "--------", "-----", "------", r"r\x1b[2J", "0.95"]


def test_a_long_table_says_that_it_was_cut(dq, monkeypatch):
    monkeypatch.setattr(sql_shell, "TABLE_ROWS", 3)
    monkeypatch.setattr("sys.stdin", io.StringIO("FROM range(1000000);\nSELECT 7 AS next;"))
    ran = dq("sql")
    assert (ran.out.split()[2:], "first 3 rows" in ran.err) == (["0", "1", "2", "next", "----", "7"], True)


def test_json_loses_no_value(dq):
    values = """2::HUGEINT << 80 AS a, 0.12345678901234567890123 AS a, 'nan'::DOUBLE AS n, '{"k": [1]}'::JSON AS j,
        MAP {1: [DATE '2024-01-02']} AS m, TIMESTAMPTZ '2024-01-01 02:00+02' AS t, INTERVAL 2 MINUTE AS i"""
    assert json.loads(dq("sql", f"SELECT {values}", "--json").out, parse_float=Decimal) == [
        {"a": 2 << 80, "a_1": Decimal("0.12345678901234567890123"), "n": None, "j": {"k": [1]}}
        | {"m": {"1": ["2024-01-02"]}, "t": "2024-01-01T00:00:00+00:00", "i": 120}
    ]
    assert dq("sql", "FROM runs", "--json").json == []


def test_csv_cannot_become_a_formula(dq):
    cells = {"=1+1": "'=1+1", "+A1": "'+A1", "-2+3": "'-2+3", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1", "\tx": "'\tx"}
    cells |= {"a;=1": "a;'=1", "-5": "-5", "-1.5e-3": "-1.5e-3", 'a,"b"\nc': 'a,"b"\nc'}
    values = ", ".join(f"('{cell}')" for cell in cells)
    ran = dq("sql", f'SELECT *, -1, NULL FROM (VALUES {values}) AS t("=h")', "--csv")
    [header, *rows] = csv.reader(io.StringIO(ran.out))
    assert (header[0], rows) == ("'=h", [[cell, "-1", ""] for cell in cells.values()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["FROM rules"], "The views are asset_scores"),
        (["SELEC 1"], "syntax error"),
        ([" ", "--json"], "empty"),
        (["SELECT 'x'::INT", "--json"], "Conversion"),
        (["FROM runs", "--json", "--csv"], "not both"),
        (["FROM runs", "--export", "x"], "takes no query"),
        (["--export", "/dev/null/x"], "cannot be written"),
    ],
)
def test_a_mistake_gets_a_message(dq, arguments, message):
    ran = dq("sql", *arguments)
    assert (ran.status, ran.out, message in ran.err, "Traceback" in ran.err) == (2, "", True, False)


def test_damage_is_told_beside_the_answer(dq, ledger):
    record(ledger, "r1")
    record(ledger, "r2")
    file_of(ledger, 1).write_text("")
    ran = dq("sql", "SELECT run_id FROM runs", "--json")
    assert (ran.json, "the views lack part of 'orders'" in ran.err) == ([{"run_id": "r2"}], True)


def test_the_prompt_outlives_a_mistake(dq, monkeypatch):
    typed = "FROM nothing;\n-- a note\nSELECT 'a;\nb' AS x; -- why\n.refresh\nSELECT\n40 + 2;\n.quit\nSELECT 'late';\n"
    monkeypatch.setattr("sys.stdin", Keyboard(typed))
    ran = dq("sql")
    assert (ran.status, "a; b" in ran.out, "42" in ran.out, "late" in ran.out) == (0, True, True, False)
    assert "rolling_scores(n)" in ran.err
    assert "nothing does not exist" in ran.err


def test_statements_can_be_piped(dq, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("SELECT 1 AS x;\nSELECT 2 AS y"))
    assert dq("sql").out.split() == ["x", "-", "1", "y", "-", "2"]
    monkeypatch.setattr("sys.stdin", io.StringIO("SELECT 1;\nSELECT 2 AS y;"))
    assert dq("sql", "--json").json == [{"y": 2}]
    monkeypatch.setattr("sys.stdin", io.StringIO("FROM nothing;\nSELECT 1;"))
    assert dq("sql")[:2] == (2, "")


def test_an_export_stands_alone_and_replaces_only_on_request(dq, ledger, tmp_path):
    file = tmp_path / "it's.duckdb"
    file.write_text("mine")
    record(ledger, "r1", results(failed=2), on=1)
    record(ledger, "r2", on=2)
    assert (dq("sql", "--export", file).status, file.read_text()) == (2, "mine")
    assert "asset_status" in dq("sql", "--export", file, "--replace", "--json").json["tables"]
    with duckdb.connect(file, read_only=True) as exported:
        assert exported.sql("SELECT count(*) FROM rule_history").fetchall() == [(40,)]
        assert exported.sql("SELECT mean_last_n FROM rolling_scores(2) ORDER BY as_of").fetchall() == [(0.9,), (0.95,)]


def test_a_misspelt_view_gets_the_near_one(dq):
    ran = dq("sql", "FROM run")
    assert ran.status == 2 and "runs" in ran.err and "Python" not in ran.err


def test_a_retired_ruleset_is_not_live(dq, ledger):
    for ruleset in ("daily", "weekly"):
        record(ledger, "r1", ruleset=ruleset)
    ledger.retire("orders", "weekly")
    assert dq("sql", "SELECT ruleset FROM live_rulesets", "--json").json == [{"ruleset": "daily"}]
