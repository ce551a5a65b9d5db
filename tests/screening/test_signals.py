import random
from datetime import date, timedelta
from pathlib import Path

import pytest
from support.batches import orders, raised, spoiled

from dq_ledger import screen
from dq_ledger.base.times import now
from dq_ledger.screening.signal import SIGNALS


@pytest.fixture
def last(memory_ledger):
    """Screens each batch, and gives the issues of the last."""
    return lambda *batches, **more: [raised(screen(each, "s", ledger=memory_ledger, **more)) for each in batches][-1]


def column(values):
    return [{"n": n, "x": value} for n, value in enumerate(values)]


def test_ordinary_batches_of_any_size_raise_nothing_but_their_size(last):
    assert last(orders()) == {}
    assert [last(orders(seed=seed)) for seed in range(1, 20)] == [{}] * 19
    assert [last(orders(count, 3)) for count in (60, 4000)] == [{"batch_size *": "WARN"}] * 2
    assert [last(orders(count, 3), thresholds={"missing_rows_block": None}) for count in (1, 5, 25)] == [
        {"batch_size *": "WARN"}
    ] * 3


def changed(field, change):
    return lambda rows: [row | {field: change(row)} for row in rows]


INCIDENTS = {
    "missing_rows *": lambda rows: rows[:1],
    "new_duplicates *": lambda rows: rows * 2,
    "duplicate_key id": changed("id", lambda row: row["id"] // 2),
    "null_drift id": lambda rows: spoiled(rows, "id", None, 600),
    "new_gaps email": lambda rows: spoiled(rows, "email", "", 200),
    "scale_change amount": changed("amount", lambda row: row["amount"] * 100),
    "scale_change items": changed("items", lambda row: row["items"] / 1000),
    "cardinality_collapse amount": changed("amount", lambda row: 0),
    "truncated email": changed("email", lambda row: row["email"][:16]),
    "truncated amount": changed("amount", lambda row: int(row["amount"])),
    "lost_categories status": changed("status", lambda row: row["status"].replace("paid", "PAID")),
    "fields_swapped items": lambda rows: [row | {"amount": row["items"], "items": row["amount"]} for row in rows],
}


@pytest.mark.parametrize("issue", INCIDENTS)
def test_an_incident_blocks(last, issue):
    first, second = ([row | {"items": 70 + row["id"] % 90} for row in orders(1000, seed)] for seed in (0, 1))
    assert last(first, second) == {}
    assert last(INCIDENTS[issue](second))[issue] == "BLOCK"


def test_rows_that_are_alike_by_chance_do_not_block_a_larger_batch(last):
    def batch(count):
        chance = random.Random(count)
        return [{"a": chance.randrange(40), "b": chance.randrange(40)} for _ in range(count)]

    assert "BLOCK" not in last(batch(200), batch(3000)).values()


@pytest.mark.parametrize(("nulls", "severity"), [(30, None), (31, "WARN"), (70, "WARN"), (71, "BLOCK"), (100, "BLOCK")])
def test_null_rate(last, nulls, severity):
    assert last(spoiled(orders(100), "email", None, nulls)).get("null_rate email") == severity


@pytest.mark.parametrize(("strings", "severity"), [(1, "WARN"), (5, "WARN"), (6, "BLOCK")])
@pytest.mark.parametrize("value", ["12", "", True, [1], {"a": 1}, date(2024, 1, 1)])
def test_mixed_types(last, strings, severity, value):
    assert last(spoiled(orders(100), "amount", value, strings)) == {"type_mismatch amount": severity}


def test_one_string_among_48000_numbers_is_found(memory_ledger):
    values = [*range(31_337), "oops", *range(16_662)]
    issue = screen(column(values), "s", ledger=memory_ledger).issues["type_mismatch"]["x"]
    assert (issue["sample_value"], issue["observed"]) == ("oops", 1 / 48_000)
    assert issue["message"] == "0.00208% of values are text, not number (1 of 48,000)"


def test_a_missing_key_and_nan_are_null_and_whole_numbers_mix_with_fractions(last):
    rows = [{"n": n, **({"x": (1, 2.5, float("nan"))[n % 4]} if n % 4 < 3 else {})} for n in range(100)]
    assert last(rows) == {"null_rate x": "WARN"}


def test_a_null_rate_that_creeps_up_is_caught_long_before_30_percent(last):
    weeks = [last(spoiled(orders(1000, week), "email", None, 20 * week)) for week in range(8)]
    assert weeks == [{}] * 6 + [{"null_drift email": "WARN"}] * 2


@pytest.mark.parametrize("spell", [float, str])
def test_going_from_99_to_94_percent_numeric_blocks(last, spell):
    def batch(words):
        return column([spell(n % 50) for n in range(100 - words)] + ["many"] * words)

    assert last(batch(1)) == {"type_mismatch x": "WARN"}
    assert last(batch(1)) == {}
    assert last(batch(6)) == {"type_mismatch x": "BLOCK"}


def test_a_sparse_field_and_a_long_tail_are_reported_once(last):
    def batch(seed, filled=0.5):
        chance = random.Random(seed)
        return [
            {"n": n, "note": chance.random() if chance.random() < filled else None, "x": chance.lognormvariate(0, 1.6)}
            for n in range(2000)
        ]

    assert {"null_rate note", "outliers x"} <= set(last(batch(0)))
    assert [last(batch(seed)) for seed in range(1, 6)] == [{}] * 5
    assert last(batch(6, filled=0.25))["null_rate note"] == "BLOCK"


def test_a_cluster_that_the_baseline_has_is_no_outlier_when_the_fences_pass_it(last):
    def batch(spread):
        return column([100.5 + n * 7 % spread if n % 5 else 200.5 for n in range(500)])

    assert last(batch(60), batch(40)) == {}


def test_an_optional_key_may_be_absent_from_a_small_batch(last):
    first = [{"n": n, **({"coupon": "c"} if n < 5 else {})} for n in range(100)]
    last(first, rebaseline=True)
    assert last([{"n": n} for n in range(60)]) == {}


@pytest.mark.parametrize(
    ("value", "kind"),
    [(word, "placeholder") for word in ("N/A", " null ", "None", "#N/A", "\\N", "--", "?", "XXXX", "0000-00-00")]
    + [(blank, "empty_string") for blank in ("", "  ", "\t", "\u00a0")],
)
def test_stand_ins_for_a_missing_value(last, value, kind):
    assert last(spoiled(orders(), "created_at", value, 30)) == {f"{kind} created_at": "WARN"}


def test_a_key_that_stops_being_unique(last):
    assert last(orders(), spoiled(orders(seed=1), "id", 100_000, 1)) == {"duplicate_key id": "WARN"}


def test_a_field_that_was_unique_by_luck_may_repeat(last):
    assert last(orders(), spoiled(orders(seed=1), "email", "person1.0@example.com", 1)) == {}
    assert last(spoiled(orders(seed=1), "email", "person1.0@example.com", 9)) == {"duplicate_key email": "WARN"}


def test_counters_move_on_but_may_not_change_their_unit(last):
    def batch(start, unit=1):
        return [{"id": (start + n) * unit, "at": (1_700_000_000 + start + n * 37 % 90) * unit} for n in range(100)]

    assert last(batch(0), batch(5_000_000)) == {}
    assert {"distribution_shift id", "distribution_shift at"} <= set(last(batch(100, 1000)))


def test_the_mix_of_categories_shifts(last):
    found = last(column([n % 10 == 0 for n in range(200)]), column([n % 10 != 0 for n in range(200)]))
    assert found == {"distribution_shift x": "WARN"}


def test_codes_that_are_sometimes_all_digits_are_text(last):
    assert last(column(f"A{n}" if n % 2 else str(n) for n in range(100))) == {}
    assert last(column(str(n) for n in range(100))) == {}


@pytest.mark.parametrize(
    "spell",
    [lambda t: t, lambda t: t.date(), lambda t: t.isoformat(), lambda t: f"{t:%Y-%m-%d %H:%M}", lambda t: f"{t:%F}"],
)
def test_stale_and_future_times_in_any_spelling(last, spell):
    def batch(days):
        return [{"at": spell(now() + timedelta(days)), "born": date(1990, 1, 1 + n)} for n in range(5)]

    assert last(batch(0), batch(-0.5)) == {}
    assert last(batch(-4)) == {"stale_timestamp at": "WARN"}
    assert last(batch(-4), as_of=now() - timedelta(4)) == {}
    assert last(batch(-4) + batch(900)) == {"stale_timestamp at": "WARN", "future_timestamp at": "WARN"}


def test_each_signal_is_documented_with_its_limits():
    page = (Path(__file__).parents[2] / "docs/screening.md").read_text()
    spell = {"share": "{:.0%}", "factor": "{:g}", "flag": "yes"}

    def cell(signal, limit):
        if limit is None or (limit == 0 and signal.unit == "share"):
            return "" if limit is None else " any"
        return f" {limit // 3600}h" if signal.unit == "duration" else " " + spell[signal.unit].format(limit)

    assert len(SIGNALS) >= 18
    for name, each in SIGNALS.items():
        assert f"| `{name}` |{cell(each, each.warn)} |{cell(each, each.block)} |" in page
