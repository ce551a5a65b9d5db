import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pyarrow import parquet

from dq_ledger.cli import output

BOTH = ("diff", "old.csv", "new.csv", "--key", "id")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.csv").write_text("id,zip,note,amount\n1,007,a,1.5\n2,010,=1+1,2\n10,011,c,3\n4,012,d,4\n")
    Path("new.csv").write_text("amount,ID,zip,note,extra\n1.50,1,007,a,x\n2.5,2,010,@cmd,x\n3,10,11,c,x\n5,5,013,e,x\n")
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(
            "CREATE TABLE a (id INT, amount REAL); INSERT INTO a VALUES (1, 1.5), (2, 2), (10, 3), (4, 4);"
            "CREATE TABLE b (no INT, amount REAL); INSERT INTO b VALUES (1, 1.5), (2, 9);"
        )


def test_it_names_the_keys_and_the_columns_that_differ(dq):
    ran = dq(*BOTH)
    assert ran.status == 1
    assert "2 rows changed, 1 only on the left, 1 only on the right." in ran.out
    assert "only the right has them: extra" in ran.out
    assert "10  zip: '011' -> '11'" in ran.out
    found = dq(*BOTH, "--json").json
    assert [found[name] for name in ("left_only", "right_only", "changed")] == [1, 1, 2]
    assert found["columns"] == {"zip": 1, "note": 1, "amount": 1}
    assert [each["key"]["id"] for each in found["sample"]] == [2, 4, 5, 10]


def test_rows_and_columns_can_be_chosen(dq):
    assert dq(*BOTH, "--where", "id = 1").status == 0
    assert dq(*BOTH, "--where", "id < 3", "--ignore", "note,amount").status == 0
    assert dq(*BOTH, "--column", "note", "--json").json["columns"] == {"note": 1}
    assert dq("diff", "old.csv", "new.csv", "--key", "id,zip", "--json").json["left_only"] == 2


def test_a_where_that_picks_no_row_is_pointed_out(dq):
    assert dq(*BOTH, "--where", "id = 1").err == ""
    assert dq(*BOTH, "--where", "id = 4").err == "No row on the right side meets id = 4\n"
    assert "No row on the left side meets note = 'A'" in dq(*BOTH, "--where", "note = 'A'").err


def test_each_digit_of_a_files_number_counts(dq):
    Path("old.csv").write_text("id,x\n1,0.1234567890123456789\n2,9007199254740993\n3,1.50\n4,1e3\n5,\n")
    Path("new.csv").write_text("id,x\n1,0.1234567890123456788\n2,9007199254740992\n3,1.5\n4,1000.0\n5,\n")
    assert [each["columns"]["x"] for each in dq(*BOTH, "--json").json["sample"]] == [
        {"left": "0.1234567890123456789", "right": "0.1234567890123456788"},
        {"left": 9007199254740993, "right": 9007199254740992},
    ]


def test_the_table_is_of_whichever_side_is_a_database(dq):
    url = "sqlite:///shop.db"
    assert dq("diff", "old.csv", url, "--table", "a", "--key", "id").status == 0
    assert dq("diff", url, "old.csv", "--table", "a", "--key", "id", "--reader", "encoding=utf-8").status == 0
    found = dq("diff", url, url, "--table", "a", "--to-table", "b", "--key", "id", "--to-key", "no", "--json").json
    assert (found["left_only"], found["changed"], found["fetched"]) == (2, 1, 4)


def test_text_stays_text_in_each_format(dq):
    for name in ("rows.csv", "rows.jsonl", "rows.parquet"):
        assert dq(*BOTH, "-o", name).status == 1
    lines = list(map(json.loads, Path("rows.jsonl").read_text().splitlines()))
    assert lines == parquet.read_table("rows.parquet").to_pylist()
    assert [(row["dq_difference"], row["id"], row["zip_left"], row["note_right"]) for row in lines] == [
        ("changed", 2, "010", "@cmd"),
        ("left_only", 4, "012", None),
        ("right_only", 5, None, "e"),
        ("changed", 10, "011", "c"),
    ]
    first = next(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert (first["zip_left"], first["note_left"], first["note_right"]) == ("010", "'=1+1", "'@cmd")


def test_a_file_is_replaced_only_if_that_is_asked_for(dq):
    Path("rows.parquet").write_text("mine")
    assert "--replace" in dq(*BOTH, "-o", "rows.parquet").err
    assert Path("rows.parquet").read_text() == "mine"
    assert dq(*BOTH, "--where", "id = 1", "-o", "rows.parquet", "--replace").status == 0
    assert parquet.read_table("rows.parquet").num_rows == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["old.csv", "new.csv", "--key", "zap"], "no column 'zap'; did you mean 'zip'?"),
        (["new.csv", "old.csv", "--key", "extra"], "in the other table, there is no column 'extra'"),
        (["new.csv", "old.csv", "--key", "id", "--where", "extra = 'x'"], "on the right: "),
        (["old.csv", "gone.csv", "--key", "id"], "on the right: "),
        (["old.csv", "sqlite:///shop.db", "--key", "id"], "name the table"),
        (["old.csv", "new.csv", "--key", "id", "--ignore", "nope"], "no column 'nope'"),
        (["old.csv", "new.csv", "--key", "id", "--to-key", "id,zip"], "as many key columns"),
        (["old.csv", "new.csv", "--key", "id", "-o", "rows.txt"], ".csv, .jsonl or .parquet"),
        (["old.csv", "new.csv", "--key", "id", "-o", "no/rows.csv"], "folder is missing"),
    ],
)
def test_a_mistake_is_named(dq, arguments, words):
    ran = dq("diff", *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert words in ran.err


def test_long_work_says_how_far_it_is(dq, monkeypatch):
    assert dq(*BOTH).err == ""
    monkeypatch.setattr(output, "monotonic", iter(range(0, 10_000, 10)).__next__)
    assert "Hashing both sides" in dq(*BOTH).err
