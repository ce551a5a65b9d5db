import random
from datetime import date, datetime, time, timedelta
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from dq_ledger import backtest, run_checks, waive

FIRST, DAYS = date(2024, 1, 1), 30
TODAY = FIRST + timedelta(DAYS)


def rules(**keys):
    return {"name": "orders", "rules": [{"check": "monitor", **keys}]}


@cache
def load(number):
    """A day's orders. Weekends have a third as many."""
    chance, day = random.Random(number), FIRST + timedelta(number)
    return [
        {
            "id": 1000 * number + row,
            "day": day,
            "placed_at": datetime.combine(day, time(chance.randrange(24))),
            "amount": round(chance.lognormvariate(3, 0.5), 2),
            "tax": round(chance.lognormvariate(2.7, 0.5), 2),
            "discount": chance.choice((0, 0, 5, 10)),
            "channel": chance.choice(("web", "web", "store", "phone")),
            "country": chance.choice(("DE", "FR", "US", "BR", "IN", "JP")),
            "email": f"user{chance.randrange(10**6)}@example.com" if chance.random() < 0.98 else None,
        }
        for row in range(chance.randint(280, 320) // (3 if day.weekday() > 4 else 1))
    ]


def table(days=DAYS):
    return [row for number in range(days) for row in load(number)]


def changed(column, change):
    return lambda rows: [row | {column: change(row[column])} for row in rows]


TIMES_100 = changed("amount", lambda amount: amount * 100)
INCIDENTS = {
    "weekday of a tenth": (None, "rows", lambda rows: rows[:30]),
    "twice, with new ids": (None, "repeats", lambda rows: rows + changed("id", lambda n: n + 500)(rows)),
    "yesterday's": (None, "same_as", lambda _: changed("day", lambda _: TODAY)(load(DAYS - 1))),
    "cents": ("amount", "level", TIMES_100),
    "pounds": ("amount", "level", changed("amount", lambda amount: amount * 2.2)),
    "zero": ("discount", "constant", changed("discount", lambda _: 0)),
    "one address": ("email", "constant", changed("email", lambda _: "user123456@example.com")),
    "midnight": ("placed_at", "constant", changed("placed_at", lambda at: at.replace(hour=0))),
    "no cents": ("amount", "fractions", changed("amount", lambda amount: amount // 1)),
    "cut short": ("email", "length", changed("email", lambda text: text and text[:16])),
    "a tenth NULL": ("id", "nulls", changed("id", lambda n: n if n % 10 else None)),
    "NaN": ("tax", "nulls", changed("tax", lambda tax: tax if tax < 15 else float("nan"))),
    "blank": ("country", "blanks", changed("country", lambda text: text.replace("DE", " "))),
    "swapped": ("amount", "swapped", lambda rows: [r | {"amount": r["tax"], "tax": r["amount"]} for r in rows]),
    "respelt": ("channel", "lost_categories", changed("channel", lambda text: text.replace("phone", "Phone"))),
    "no Japan": ("country", "lost_categories", lambda rows: [row for row in rows if row["country"] != "JP"]),
}


@pytest.mark.parametrize("name", INCIDENTS)
def test_an_incident_blocks_on_the_first_day_and_names_its_column_and_figure(name):
    column, figure, plant = INCIDENTS[name]
    [result] = run_checks(rules(), table() + plant(load(DAYS)), where=f"day = '{TODAY}'").results
    assert result.status == "fail"
    assert (column, figure, True) in [(move["column"], move["figure"], move["blocks"]) for move in result.moves]


def test_a_miss_says_from_what_to_what():
    [result] = run_checks(rules(by="day"), table() + TIMES_100(load(DAYS))).results
    move = result.to_dict()["moves"][0]
    assert (round(move["before"]), round(move["after"], -2)) == (20, 2000)
    assert (
        result.message.split("; ")[0]
        == f"in 'amount', the typical size went from {move['before']:.3g} to {move['after']:,.0f}"
    )


def test_clean_loads_and_weekends_pass_in_a_backtest_and_an_incident_does_not():
    rows = table(60) + TIMES_100(load(60)) + TIMES_100(load(61)) + load(62)
    found = backtest(rules(), rows, by="day")
    assert ([each.load for each in found.rule("monitor").firings], found.rule("monitor").judged) == (
        ["2024-03-01", "2024-03-02"],
        56,
    )


@pytest.mark.parametrize(
    "where",
    [
        f"day = '{TODAY}' AND channel = 'web'",
        f"placed_at >= '{TODAY}' AND placed_at < '{TODAY + timedelta(1)}'",
        f"CAST(placed_at AS DATE) = DATE '{TODAY + timedelta(1)}' - 1",
    ],
)
def test_the_past_loads_are_those_that_the_where_would_have_chosen(where):
    assert run_checks(rules(), table(DAYS + 5), where=where).results[0].status == "pass"
    assert run_checks(rules(), table() + TIMES_100(load(DAYS)), where=where).blocked


def test_a_part_of_a_day_is_not_held_against_whole_days():
    where = f"placed_at >= '{TODAY} 01:00' AND placed_at < '{TODAY} 03:00'"
    assert run_checks(rules(), table(DAYS + 1), where=where).results[0].status == "skipped"


def test_hive_folders_of_other_days_are_read(tmp_path):
    pd.DataFrame(table(10) + TIMES_100(load(10))).to_parquet(tmp_path / "t", partition_cols=["day"])
    assert run_checks(rules(), tmp_path / "t", where="day = '2024-01-11'").results[0].moves[0]["column"] == "amount"


def test_a_blocked_load_is_never_normal_until_it_is_waived(memory_ledger):
    rows = table() + [row for number in range(DAYS, DAYS + 12) for row in TIMES_100(load(number))]

    def blocked(number):
        day = FIRST + timedelta(number)
        place = {"asset": "orders", "ledger": memory_ledger, "run_id": str(number), "as_of": day}
        return run_checks(rules(), rows, where=f"day = '{day}'", **place).blocked

    assert all(map(blocked, range(DAYS, DAYS + 9)))
    waive("orders", ledger=memory_ledger, run_id=str(DAYS + 8), duration="1d", reason="Amounts are in cents now.")
    assert not any(map(blocked, range(DAYS + 9, DAYS + 12)))


def test_the_table_is_read_once_and_no_cell_is_recorded(ledger):
    for number in (DAYS, DAYS + 1):
        day = FIRST + timedelta(number)
        # The second check could not learn from its table, which has only its own load.
        rows = table(DAYS + 1) if number == DAYS else load(number)
        report = run_checks(rules(), rows, where=f"day = '{day}'", asset="orders", ledger=ledger, as_of=day)
        assert report.results[0].status == "pass"
    recorded = "".join(path.read_text() for path in Path(ledger.location).rglob("*.jsonl"))
    assert not any(text in recorded for text in ("example.com", "phone", '"JP"'))


def test_batches_are_learned_from_the_ledger_and_a_changed_type_blocks(memory_ledger):
    def checked(number, rows):
        return run_checks(rules(), rows, asset="o", ledger=memory_ledger, as_of=FIRST + timedelta(number)).results[0]

    assert [checked(number, load(number)).status for number in range(9)] == ["skipped"] * 7 + ["pass"] * 2
    assert checked(8, load(8)).status == "pass"
    assert checked(9, changed("amount", str)(load(9))).message == "'amount' is text, and was number"
    assert "'tax' is gone" in checked(10, [{k: row[k] for k in row if k != "tax"} for row in load(10)]).message
    new = checked(11, [row | {"note": "x"} for row in load(11)])
    assert (new.status, new.message) == ("warn", "'note' is new")


def test_a_snapshot_may_stay_the_same_but_not_shrink(memory_ledger):
    def status(number, rows):
        return (
            run_checks(rules(), rows, asset="o", ledger=memory_ledger, as_of=FIRST + timedelta(number))
            .results[0]
            .status
        )

    assert [status(number, load(0)) for number in range(9)][7:] == ["pass"] * 2
    assert status(9, load(0)[:230]) == "fail"


def test_a_column_can_be_left_out_and_a_wrong_by_is_an_error():
    rows = table() + TIMES_100(load(DAYS))
    assert run_checks(rules(by="day", ignore=["amount"]), rows).results[0].status == "pass"
    [result] = run_checks(rules(by="dya"), rows).results
    assert (result.status, "did you mean 'day'" in result.message) == ("error", True)
