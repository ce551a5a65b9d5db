import sqlite3
import stat
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.dag_runs import airflow  # noqa: F401
from support.file_checks import ANY, report

from dq_ledger import DQError, Ledger
from dq_ledger.engine.rejects.quarantine import Quarantine

ROWS = [{"id": 1, "email": "ann@example.com"}, {"id": 1, "email": "secret"}, {"id": 2, "email": None}]
RULES = [
    {"check": "unique", "column": "id"},
    {"check": "format", "column": "email", "format": "email"},
    {"check": "not_null", "column": "email", "severity": "warn"},
    {"check": "not_null", "column": "missing"},
]
BAD = [{**ROWS[1], "dq_failed_rules": ["r0", "r1"]}, {**ROWS[2], "dq_failed_rules": ["r2"]}]


def kept(found):
    return pq.read_table(found.quarantine).to_pylist()


def sqlite(tmp_path, rows):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
        connection.execute("CREATE TABLE t (id INTEGER, email TEXT)")
        connection.executemany("INSERT INTO t VALUES (:id, :email)", rows)
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.mark.parametrize("kind", ["dicts", "reader", "parquet", "sqlite"])
def test_failing_rows_are_written_with_the_rules_that_they_broke(tmp_path, kind):
    pq.write_table(table := pa.Table.from_pylist(ROWS), tmp_path / "t.parquet")
    sources = {"dicts": ROWS, "reader": table.to_reader(), "parquet": tmp_path / "t.parquet"}
    source, name = (sources[kind], None) if kind in sources else (sqlite(tmp_path, ROWS), "t")
    found = report(source, *RULES, table=name, quarantine=tmp_path / "bad")
    assert (sorted(kept(found), key=lambda row: row["id"]), found.quarantine_note) == (BAD, None)


def test_the_ledger_records_the_place_and_no_cell(tmp_path, ledger):
    found = report(ROWS, *RULES, asset="orders", ledger=ledger, quarantine=tmp_path / "bad")
    recorded = "".join(path.read_text() for path in Path(ledger.location).rglob("*.jsonl"))
    assert found.task_run.quarantine == found.quarantine
    assert found.quarantine in recorded
    assert "secret" not in recorded


def test_each_run_has_a_file_of_its_own_that_only_its_owner_reads(tmp_path):
    files = {report(ROWS, *RULES, quarantine=tmp_path / "bad").quarantine for _ in range(2)}
    assert set(map(str, (tmp_path / "bad").iterdir())) == files
    assert [stat.S_IMODE(Path(each).stat().st_mode) for each in (*files, tmp_path / "bad")] == [0o600, 0o600, 0o700]


@pytest.mark.parametrize("in_database", [False, True])
def test_it_is_capped_and_says_so(tmp_path, in_database):
    rows = [{"id": number, "email": None} for number in range(25_000)]
    source, table = (sqlite(tmp_path, rows), "t") if in_database else (rows, None)
    found = report(source, RULES[2], table=table, quarantine=tmp_path / "bad", quarantine_limit=20_000)
    assert (len(kept(found)), found.results[0].observed) == (20_000, 25_000)
    assert "20,000" in found.quarantine_note


def test_a_late_value_that_breaks_its_column_s_type_is_kept(tmp_path):
    url = sqlite(tmp_path, [{"id": each, "email": None} for each in [*range(10_001), "broken"]])
    assert kept(report(url, RULES[2], table="t", quarantine=tmp_path / "bad"))[-1]["id"] == "broken"


@pytest.mark.parametrize("in_database", [False, True])
def test_the_rows_of_a_query_are_written_too(tmp_path, in_database):
    source, table = (sqlite(tmp_path, ROWS), "t") if in_database else (ROWS, None)
    query = {"check": "failing_rows", "sql": "SELECT * FROM {table} WHERE id = 2"}
    found = report(source, query, table=table, quarantine=tmp_path / "bad")
    assert kept(found) == [{**ROWS[2], "dq_failed_rules": ["r0"]}]


def test_nothing_is_written_where_no_row_fails(tmp_path):
    few = {"check": "row_count", "condition": {"geq_to": 9}}
    found = report(ROWS[:1], RULES[0], few, {"check": "row_count", **ANY}, quarantine=tmp_path / "bad")
    assert (found.failed, found.quarantine, found.quarantine_note, list(tmp_path.iterdir())) == (1, None, None, [])


def test_a_quarantine_that_cannot_be_written_loses_no_result(tmp_path, ledger):
    (tmp_path / "file").touch()
    found = report(ROWS, *RULES, asset="orders", ledger=ledger, quarantine=tmp_path / "file" / "bad")
    assert (found.failed, found.quarantine) == (2, None)
    assert found.position is not None
    assert "Not a directory" in str(found)


def test_a_place_inside_the_ledger_is_refused(tmp_path, ledger):
    (tmp_path / "link").symlink_to(ledger.location)
    for folder in (ledger.location, f"file://{ledger.location}/bad", tmp_path / "link/bad", tmp_path / "x/../ledger"):
        with pytest.raises(DQError, match="lies in the ledger"):
            report(ROWS, *RULES, asset="orders", ledger=ledger, quarantine=folder)
    with pytest.raises(DQError, match="lies in the ledger"):
        Quarantine("s3a://bucket/dq/bad", ledger=Ledger("s3://bucket/dq/").location)
    assert report(ROWS, *RULES, ledger=ledger, quarantine=f"{ledger.location}-bad").quarantine


def test_a_quarantine_in_the_checked_folder_is_not_read_as_data_but_can_be_checked_itself(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "t.parquet")
    assert [report(tmp_path, *RULES, quarantine=tmp_path / "bad").rows for _ in range(2)] == [3, 3]
    assert report(tmp_path / "bad", RULES[2]).split().bad.to_pylist() == [{**ROWS[2], "dq_failed_rules": ["r0"]}] * 2


def test_the_command_says_where_the_rows_are(tmp_path, dq):
    (tmp_path / "r.yaml").write_text("name: r\nrules: [{column: id, check: unique}]")
    (tmp_path / "t.csv").write_text("id,name\n1,a\n1,b\n")
    ran = dq("check", tmp_path / "r.yaml", tmp_path / "t.csv", "--quarantine", tmp_path / "bad", "--json")
    assert ran.status == 1
    assert pq.read_table(ran.json["quarantine"])["name"].to_pylist() == ["b"]


def test_the_operator_takes_reader_options_and_records_its_quarantine(airflow, tmp_path):
    (tmp_path / "t.csv").write_bytes("id,name\n1,a\n1,é\n".encode("cp1252"))
    arguments = {"data_path": f"{tmp_path}/t.csv", "reader": {"encoding": "cp1252"}, "rules": RULES[:1]}
    arguments["quarantine"] = f"{tmp_path}/bad/{{{{ ds }}}}"
    airflow.define(f"with DAG('d'):\n    DQCheckOperator(task_id='check', **{arguments!r})")
    assert airflow.run("d", "2024-01-05") == {"check": "failed"}
    ((file,),) = airflow.sql("SELECT quarantine FROM task_runs")
    assert Path(file).parent == tmp_path / "bad/2024-01-05"
    assert pq.read_table(file)["name"].to_pylist() == ["é"]


def test_each_database_gives_its_failing_rows_in_their_own_types(engine, tmp_path):
    values = [(1, Decimal("-0.25"), date(2024, 1, 31)), (2, Decimal("5.00"), None), (3, Decimal("1.50"), date.max)]
    table = engine.table({"id": "int", "amount": "decimal", "day": "date"}, values)
    rules = [{"check": "between", "column": "amount", "min": 0}, {"check": "not_null", "column": "day"}]
    bad = sorted(kept(report(engine.source, *rules, table=table, quarantine=tmp_path)), key=lambda row: row["id"])
    assert [(row["id"], row["amount"], str(row["day"]), row["dq_failed_rules"]) for row in bad] == [
        (1, Decimal("-0.25"), "2024-01-31", ["r0"]),
        (2, 5, "None", ["r1"]),
    ]


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({"condition": {"leq_to": 1}}, [4, 5]),
        ({"condition": {"leq_to": 0.25}, "measure": "ratio"}, [4, 5, 7]),
        ({"condition": {"less_than": 0.25}, "measure": "ratio"}, [0, 4, 5, 7]),
        ({"condition": {"leq_to": 0.2, "tolerance": 0.25}, "measure": "ratio"}, [4, 5, 7]),
        ({"condition": {"leq_to": 0.9}, "warn_condition": {"leq_to": 1 / 3}, "measure": "ratio"}, [4, 5, 7]),
        ({"condition": {"leq_to": 0.5}, "measure": "ratio", "where": "id <> 5"}, [7]),
    ],
)
def test_groups_that_passed_give_no_rows(engine, tmp_path, keys, ids):
    cells = [(1, None), (1, 1), (1, 1), (1, 1), (None, None), (None, None), (None, 1), (3, None)]
    table = engine.table({"id": "int", "g": "int", "v": "int"}, [(n, *row) for n, row in enumerate(cells)])
    rule = {"check": "not_null", "column": "v", "group_by": ["g"], **keys}
    found = report(engine.source, rule, table=table, quarantine=tmp_path)
    assert sorted(row["id"] for row in kept(found)) == ids
    assert sorted(row[0] for row in engine.select(table, found.results[0].failing_sql)) == ids
