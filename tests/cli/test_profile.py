from datetime import date, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet
from support.shop import orders

from dq_ledger.ledger.profiles import newest_profile


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "orders.parquet")
        return tmp_path / "orders.parquet"

    return save


def test_a_profile_shows_text_and_the_ledger_keeps_none(dq, ledger, tmp_path):
    with duckdb.connect(tmp_path / "shop.db") as database:
        database.execute("""CREATE TABLE t AS SELECT 'secret' || i % 2 AS kind,
            'secret' || i // 2 || '@example.com' AS email, CAST('secret' AS ENUM('secret')) AS tier,
            {'secret': 1} AS nested, IF(i % 2, i, NULL) AS n FROM RANGE(80) t(i)""")
    ran = dq("profile", f"duckdb:///{tmp_path}/shop.db", "--table", "t", "--asset", "t")
    assert "null by type: n by kind: secret0 100%, secret1 0%" in ran.out
    [recorded] = Path(ledger.location).rglob("*.jsonl")
    assert "secret" not in recorded.read_text()
    assert [each.rows for each in newest_profile(ledger, "t").profile.column("kind").top] == [40, 40]
    assert (dq("verify").status, dq("sql", "FROM runs", "--json").json) == (0, [])


@pytest.mark.parametrize("count", [1, 12, 300])
def test_the_ledger_keeps_no_single_rows_number_or_time(dq, saved, ledger, count):
    rows = [
        {"card": 4111111111111111 + n, "pay": 52_000 + n * 1000, "born": date(1961, 3, 17) + timedelta(n * 31)}
        for n in range(count)
    ]
    dq("profile", saved(rows), "--asset", "people")
    [recorded] = Path(ledger.location).rglob("*.jsonl")
    assert not any(text in recorded.read_text() for text in ("41111", "4.111", "1961-03", "1986-0"))
    pay = newest_profile(ledger, "people").profile.column("pay")
    assert (pay.min, pay.max) == ((51_000, 360_000) if count > 20 else (None, None))
    assert dq("profile", saved(rows), "--asset", "people", "--diff", "--json").json["moved"] == []


def test_a_column_does_not_refer_to_itself(dq, saved):
    path = saved(orders())
    found = dq("suggest", path, "--related", path, "--json").json
    assert [rule for rule in found["rules"] if rule["check"] == "references"] == []


def test_diff_shows_what_moved(dq, saved):
    def moved(rows, *options):
        found = dq("profile", saved(rows), "--asset", "orders", "--json", *options).json["moved"]
        return {(each["column"], each["measure"]): (each["before"], each["after"]) for each in found}

    assert "no earlier profile" in dq("profile", saved(orders()), "--asset", "orders", "--diff").err
    assert moved(orders(), "--diff") == {}
    rows = [row | {"amount": row["amount"] * 100, "note": "x"} for row in orders()]
    rows[1] |= {"id": 1, "channel": "fax", "ref": None}
    found = moved(rows, "--diff")
    assert found["amount", "median"] == ("29", "2925")
    assert found["channel", "value 'fax'"] == found["ref", "null"] == ("0%", "0.5%")
    assert (found["note", "column"], ("id", "key") in found) == (("absent", "VARCHAR"), True)
    assert moved(orders(), "--since-position", 1) == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--diff",), "--asset NAME"),
        (("--asset", "a", "--since-position", 3), "no profile at position 3"),
        (("--reference", "id"), "COLUMN=TABLE:COLUMN"),
        (("--reference", "id=customers.csv"), "TABLE:COLUMN"),
        (("--related", "nothing.csv"), "no file matches nothing.csv"),
    ],
)
def test_a_mistake_is_named(dq, saved, options, message):
    ran = dq("profile", saved(orders(3)), *options)
    assert (ran.status, message in ran.err) == (2, True)


def test_a_stated_reference_is_counted_however_many_orphans_it_has(dq, saved, tmp_path):
    (tmp_path / "people.csv").write_text("nr\n1\n")
    ran = dq("profile", saved(orders(9)), "--reference", f"CUSTOMER_ID={tmp_path}/people.csv:nr", "--json")
    assert [(each["column"], each["orphans"]) for each in ran.json["references"]] == [("customer_id", 9)]


def test_suggest_prints_a_rule_file_or_a_brief_and_backtest_records_nothing(dq, saved, tmp_path, ledger):
    data, rules = saved(orders(40)), tmp_path / "orders.yaml"
    rules.write_text(dq("suggest", data).out)
    found = dq("backtest", rules, data, "--by", "day", "--json")
    assert (found.status, found.json["ruleset"], len(found.json["loads"])) == (0, "orders", 4)
    assert "customer_id" in dq("suggest", data, "--prompt").out
    assert not Path(ledger.location).exists()
