import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

SEGMENT = {"column": "region", "value": "atlantis", "failing": 20, "rows": 20}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.yaml").write_text("rules: [{column: amount, check: not_null}, {column: id, check: unique}]")
    rows = [(n, "atlantis", None) if n % 10 == 0 else (n, "eu", 5) for n in range(200)]
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE orders (id INT, region TEXT, amount INT)")
        database.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)


CHECK = ("check", "orders.yaml", "sqlite:///shop.db", "--table", "orders", "--asset", "orders")


def test_a_check_shows_values_and_records_none(dq, ledger):
    failed, passed = dq(*CHECK, "--diagnose", "--json").json["results"]
    assert (failed["segments"], len(failed["sample"]), "segments" in passed) == ([SEGMENT], 5, False)
    assert "region = 'atlantis': 20 of its 20 rows fail" in dq(*CHECK, "--diagnose").out
    recorded = [path.read_bytes() for path in Path(ledger.location).rglob("*.jsonl")]
    assert recorded
    assert not any(b"atlantis" in each for each in recorded)


def test_why_reads_the_recorded_source_or_the_one_that_is_given(dq):
    dq(*CHECK)
    assert [each["segments"] for each in dq("why", "orders", "--diagnose", "--json").json["results"]] == [[SEGMENT]]
    Path("shop.db").rename("moved.db")
    assert "give the source with --source" in dq("why", "orders", "--diagnose").out
    ran = dq("why", "orders", "--diagnose", "--source", "sqlite:///moved.db")
    assert (ran.status, "region = 'atlantis'" in ran.out) == (1, True)


@pytest.mark.parametrize("source", [("sqlite:///shop.db", "--table", "days"), ("days.csv",)])
def test_why_reads_only_the_rows_of_each_faulted_slice(dq, source):
    def load(bad):
        rows = [
            (n, at, region, None if region == broken else 5)
            for at, broken in bad.items()
            for n, region in enumerate(["eu", "us", "asia", "mars"] * 10)
        ]
        lines = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
        Path("days.csv").write_text("\n".join(["id,day,region,amount", *lines]))
        with closing(sqlite3.connect("shop.db")) as database, database:
            database.execute("DROP TABLE IF EXISTS days")
            database.execute("CREATE TABLE days (id INT, day DATE, region TEXT, amount INT)")
            database.executemany("INSERT INTO days VALUES (?, ?, ?, ?)", rows)

    def diagnosed():
        return {each["partition"]: each for each in dq("why", "days", "--diagnose", "--json").json["results"]}

    load({"2024-03-01": "eu", "2024-03-02": "us", None: "asia", "2024-03-03": None})
    assert dq("check", "orders.yaml", *source, "--by", "day", "--asset", "days", "--as-of", "2024-03-04").status == 1
    assert {label: each["segments"] for label, each in diagnosed().items()} == {
        label: [{"column": "region", "value": region, "failing": 10, "rows": 10}]
        for label, region in {"2024-03-01": "eu", "2024-03-02": "us", "NULL": "asia"}.items()
    }
    said = dq("why", "days", "--diagnose").out
    assert "partition 2024-03-02, amount_not_null: 10 of the 10" in said
    assert "that fail amount_not_null, in one of its 3 failed slices:" in said
    load({"2024-03-01": None, None: "asia", "2024-03-03": None})
    found = diagnosed()
    assert found["2024-03-01"]["diagnosis"].startswith("It passes now")
    assert found["2024-03-02"]["diagnosis"] == "The slice has no rows now."
