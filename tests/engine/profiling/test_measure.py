from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
import sqlglot
from sqlglot import exp
from support.shop import orders, shop_tables
from support.warehouses.engines import MARKS, WAREHOUSES

from dq_ledger import SourceError, backtest, profile, run_checks, suggest
from dq_ledger.engine.sources.source import Session

pytestmark = pytest.mark.parametrize(
    "name",
    ["sqlite", "duckdb", *(pytest.param(each, marks=pytest.mark.service) for each in ("postgres", "mariadb"))]
    + [pytest.param(each, marks=MARKS) for each in WAREHOUSES],
)


def test_a_table_is_profiled_alike_on_each_engine(engines, name, monkeypatch):
    engine, sent, batches = engines(name), [], Session.batches
    table, customers = shop_tables(engine)
    monkeypatch.setattr(Session, "batches", lambda own, sql, **how: sent.append(sql) or batches(own, sql, **how))
    found = profile(engine.source, table=table, related=[customers])
    if engine.dialect.billed:  # Three scans, and those that look for the other table's keys.
        own = [sqlglot.parse_one(sql, read=engine.name) for sql in sent if customers not in sql.lower()]
        reads = [each.name.lower() for tree in own if isinstance(tree, exp.Select) for each in tree.find_all(exp.Table)]
        assert reads.count(table) == 3
    amount, email, channel = map(found.column, ("amount", "email", "channel"))
    assert (found.rows, found.notes, found.keys[:2]) == (200, (), (("id",), ("ref",)))
    assert (amount.min, amount.max, amount.mean, amount.distinct) == (10.25, 49.25, 29.75, 40)
    assert (amount.quantiles["0.5"], amount.quantiles["0.95"], round(amount.stddev, 3)) == (29.25, 47.25, 11.572)
    assert [(each.low, each.rows) for each in amount.histogram] == [(10.25, 25), *((n, 25) for n in range(15, 50, 5))]
    assert (email.nulls, email.formats, email.shortest, email.longest) == (129, {"email": 71}, 19, 21)
    assert [(each.value, each.rows) for each in channel.top] == [("store", 100), ("phone", 50), ("web", 50)]
    assert found.column("ref").patterns == {"^[A-Z]{3}-[0-9]{5}$": 200}
    assert found.column("placed_at").latest == datetime(2024, 1, 20, 17, tzinfo=UTC)
    by_channel = {each.value: each.nulls["email"] for each in found.record_types if each.column == "channel"}
    assert by_channel == {"web": 0, "store": 86, "phone": 43}
    assert [(each.column, each.other) for each in found.orders] == [("day", "placed_at"), ("placed_at", "paid_at")]
    assert [(each.column, each.orphans) for each in found.references] == [("customer_id", 4)]
    assert (found.loads.by, found.loads.count, found.loads.median_rows) == ("day", 20, 10)


def test_the_same_rules_are_drafted_and_backtested_on_each_engine(engines, name):
    engine = engines(name)
    table, _ = shop_tables(engine)
    drafted = suggest(engine.source, table=table)
    assert drafted.added == suggest(orders()).added
    own = [{"name": "cheap", "check": "custom_sql", "sql": "SELECT MAX(id) FROM {table}", "condition": {"leq_to": 190}}]
    rules = {"name": "r", "rules": [*drafted.ruleset.rules, *own, {"column": "id", "check": "between", "min": 3}]}
    for by, first, last in [("day", "", ""), ("placed_at", "", ""), ("day, channel", ", store", ", store")]:
        found = backtest(rules, engine.source, table=table, by=by)
        assert found.blocked[f"2024-01-01{first}"] == ["id_between"]
        assert found.blocked[f"2024-01-20{last}"] == ["cheap"]
        assert [each.note for each in found.rules if each.note] == []
        assert found.rule("id_between").sample[0]["id"] in ("1", "2")


def test_odd_names_and_values_are_measured(engines, name):
    engine = engines(name)
    odd = [float("nan"), float("inf")] if engine.has_nan else [None, None]
    rows = [
        (x, text, None, Decimal("1e25"), True) for x, text in zip([1.5, 2.5, *odd], ["a", "A", " ", "%s'"], strict=True)
    ]
    table = engine.table({"order": "float", 'a"b c': "text", "empty": "int", "big": "decimal", "flag": "bool"}, rows)
    found = profile(engine.source, table=table)
    number, text = found.column("order"), found.column('a"b c')
    assert (number.max, number.mean, number.odd + number.nulls, found.notes) == (2.5, 2, 2, ())
    assert (text.distinct, text.blanks, found.column("empty").nulls, found.column("big").max) == (4, 1, 4, 1e25)


def test_no_rows_and_wrong_names(engines, name):
    engine = engines(name)
    table = engine.table({"id": "int"}, [1, 2])
    empty = profile(engine.source, table=table, where="id > 5")
    assert (empty.rows, empty.column("id").min) == (0, None)
    with pytest.raises(SourceError, match="no column 'di'"):
        profile(engine.source, table=table, by="di")
    with pytest.raises(SourceError, match="nowhere"):
        profile(engine.source, table=table, related=["nowhere"])


def test_a_monitor_learns_from_the_table_on_each_engine(engines, name):
    engine, days = engines(name), [date(2024, 1, 1) + timedelta(n) for n in range(12)]
    rows = [
        (day, Decimal(n % 9 + day.day % 2) * (100 if day is days[-1] else 1), n / 8, "abc"[n % 3], n % 2 == 0)
        for day in days
        for n in range(40 + day.day)
    ]
    table = engine.table({"day": "date", "amount": "decimal", "x": "float", "kind": "text", "flag": "bool"}, rows)
    rules = {"name": "r", "rules": [{"check": "monitor"}]}
    good, bad = (
        run_checks(rules, engine.source, table=table, where=f"day = DATE('{day}')").results[0] for day in days[-2:]
    )
    assert (good.status, good.message) == ("pass", None)
    assert [(move["column"], move["figure"]) for move in bad.moves] == [("amount", "level")]
