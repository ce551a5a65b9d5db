"""Of a large CSV file only the columns that rules name are loaded, which changes no result."""

import duckdb
import pytest
from support.file_checks import ANY, report

from dq_ledger import RuleSet
from dq_ledger.engine.files import reading
from dq_ledger.engine.sources.opening import open_source
from dq_ledger.errors import SourceError

BODY = "id,net amount,name,n,other\n" + "".join(f"{n},5,Ann,{n % 3},x\n" for n in range(1, 1_000))
RULES = [
    {"check": "max", "column": "net amount", **ANY},
    {"check": "not_null", "column": "NAME"},
    {"check": "row_count", **ANY},
]


def outcome(path, rules, **options):
    found = report(path, *rules, **options)
    return found.left_out, [(each.status, each.observed, each.message) for each in found.results]


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "1000,7.5,Bob,1,x\n",
        "1000,broken,Bob,1,x\n",
        "1000,5,NA,1,x\n",
        "1000,5,NA,NA,x\n",
        ",,,1,x\n1001,5,Bob,1,x\n",
        ",,,,\n1001,5,Bob,1,x\n",
        ",,,,\n",
        ",,,Total,9\n",
        "Total,4995,,,\n",
        "Made by Ann,,,,\n",
        "1000,5,Bob,1\n",
        "1000,5,Bob,1,x,y\n",
        '1000,5,Bob,1,"x\n1001,5,Bob,1,y"\n',
    ],
)
def test_a_result_is_that_of_the_whole_file(saved, monkeypatch, ending):
    path = saved(BODY + ending)
    whole = outcome(path, RULES)
    monkeypatch.setattr(reading, "_LARGE_CSV", 0)
    assert outcome(path, RULES) == whole


@pytest.mark.parametrize(
    "rule",
    [
        {"check": "unique", "columns": ["name", "n"]},
        {"check": "compare", "column": "id", "op": "<", "other": "n"},
        {"check": "null_ratio", "column": "name", "group_by": ["n"], "condition": {"geq_to": 1}},
        {"check": "not_null", "column": "name", "where": "n > 1"},
        {"check": "expression", "sql": "COLUMNS('^.$') > 0"},
        {"check": "expression", "sql": '"net amount" > n'},
        {"check": "custom_sql", "sql": "SELECT COUNT(*) FROM (SELECT DISTINCT * FROM {table})", **ANY},
        {"check": "schema", "columns": {"n": "integer"}},
        {"check": "not_null", "column": "othre"},
    ],
)
def test_each_way_to_name_a_column_loads_it(saved, monkeypatch, tmp_path, rule):
    saved(BODY, "t/a.csv")
    saved("other,n,id\nx,2,5\n", "t/b.csv")
    whole = outcome(tmp_path / "t", [rule], where="id > 2")
    monkeypatch.setattr(reading, "_LARGE_CSV", 0)
    assert outcome(tmp_path / "t", [rule], where="id > 2") == whole


def test_an_unread_column_is_never_taken_for_null(saved, monkeypatch):
    monkeypatch.setattr(reading, "_LARGE_CSV", 0)
    with open_source(saved(BODY), only_for=RuleSet(name="r", rules=RULES)) as data, pytest.raises(SourceError):
        data.source.session.fetch(data.rows.select(["COUNT(other)"]))


def test_failing_rows_have_all_their_columns(saved, monkeypatch, tmp_path):
    monkeypatch.setattr(reading, "_LARGE_CSV", 0)
    path, rule = saved(BODY + "1000,5,,1,y\n"), {"check": "not_null", "column": "name"}
    found = report(path, rule)
    assert duckdb.connect().execute(found.results[0].failing_sql).fetchall() == [("1000", "5", None, "1", "y")]
    assert found.split().bad["other"].to_pylist() == ["y"]
    quarantine = report(path, rule, quarantine=tmp_path / "bad").quarantine
    assert duckdb.sql(f"SELECT other FROM '{quarantine}'").fetchall() == [("y",)]
