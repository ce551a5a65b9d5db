import csv
import json
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pendulum
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from freezegun import freeze_time
from hypothesis import given, settings
from hypothesis import strategies as st
from support.batches import orders, raised, spoiled

from dq_ledger import screen
from dq_ledger.base.times import now
from dq_ledger.errors import SourceError
from dq_ledger.screening.statistics import measure


def as_csv(rows, folder, delimiter=","):
    with (folder / "batch.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return folder / "batch.csv"


def as_jsonl(rows, folder):
    (folder / "batch.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "batch.jsonl"


def as_parquet(rows, folder):
    pq.write_table(pa.Table.from_pylist(rows), folder / "batch.parquet")
    return folder / "batch.parquet"


LOOSE = {
    "generator": lambda rows, _: iter(rows),
    "columns": lambda rows, _: {key: [row[key] for row in rows] for key in rows[0]},
    "pandas": lambda rows, _: pd.DataFrame(rows),
    "csv": as_csv,
    "jsonl": as_jsonl,
}
TYPED = {
    "categorical": lambda rows, _: pd.DataFrame(rows).astype({"status": "category"}),
    "polars": lambda rows, _: pl.DataFrame(rows),
    "lazy": lambda rows, _: pl.DataFrame(rows).lazy(),
    "reader": lambda rows, _: pa.Table.from_pylist(rows).to_reader(50),
    "parquet": as_parquet,
}


def statistics(data):
    return measure(data, "source/s", now(), {}).statistics


@pytest.mark.parametrize("form", LOOSE | TYPED)
def test_each_form_has_the_statistics_of_the_dicts(form, tmp_path):
    rows = spoiled(orders(), "email", None, 70)
    rows = spoiled(rows, "amount", "twelve", 3 * (form in LOOSE)) + rows[:4]
    ticking = {"fields": {"created_at": {"lag"}}}
    found = statistics((LOOSE | TYPED)[form](rows, tmp_path))
    assert found.model_dump(exclude=ticking) == statistics(rows).model_dump(exclude=ticking)
    assert (found.duplicates, found.fields["email"].nulls) == (4, 70)


def test_a_number_in_quotes_is_text_in_pandas_too(memory_ledger):
    frame = pd.DataFrame(spoiled(orders(), "amount", "12", 1)).set_index("id")
    assert raised(screen(frame, "s", ledger=memory_ledger)) == {"type_mismatch amount": "WARN"}


def test_subclasses_of_times_are_times():
    values = [pd.Timestamp("2024-01-01"), pendulum.datetime(2024, 1, 1), datetime(2024, 1, 1), date(2024, 1, 1), pd.NaT]
    with freeze_time("2024-01-02"):
        found = statistics([{"at": value} for value in values]).fields["at"]
    assert (found.types, found.nulls, found.lag) == ({"timestamp": 4}, 1, 86_400)


def test_a_file_in_another_spelling_keeps_its_types(memory_ledger, tmp_path):
    def batch(day):
        return as_csv([{"id": n, "day": f"{day}/02/2024", "sum": f"{n},5"} for n in range(30)], tmp_path, ";")

    days = [screen(batch(day), "s", ledger=memory_ledger, as_of=f"2024-02-{day}") for day in ("12", "13")]
    assert [raised(report) for report in days] == [{}, {}]


CYCLE = []
CYCLE.append(CYCLE)
ODD = [
    *(
        10**30,
        10**5000,
        -1e308,
        1e-320,
        Decimal("1.5"),
        Decimal("NaN"),
        Decimal("sNaN"),
        Decimal("1e999"),
        float("inf"),
    ),
    *("x" * 1_000_000, "\ud800", "\0", "2024-02-30", "2024-01-01T25:00", "1e999", "9" * 400, b"\xff", UUID(int=1)),
    *(datetime.max, datetime.min.replace(tzinfo=UTC), date.max, time(1), timedelta.max, timedelta(1), 1j, object()),
    *(np.float32(1), np.datetime64("2024-01-01"), np.arange(3), pd.NA, pd.NaT, {1, 2}, (1, "a"), {"a": {"b": [{}]}}),
]


@pytest.mark.parametrize("value", ODD, ids=lambda value: type(value).__name__)
def test_an_odd_value_gets_a_verdict(memory_ledger, value):
    for values in ([value] * 25, [value, *range(24)], [value, value, "a", None], [value, value, 0.5]):
        report = screen([{"x": each} for each in values], "s", ledger=memory_ledger)
        assert report.task_run.rows == len(values), report.summary()
        json.dumps(report.to_dict(), allow_nan=False)


def test_odd_keys_are_fields(memory_ledger):
    row = dict.fromkeys([None, 1, ("a", "b"), "", "A", "a", "line\nbreak", "\ud800", "k" * 100_000])
    report = screen([row], "s", ledger=memory_ledger)
    assert len(report.issues["null_rate"]) == 9 and max(map(len, report.issues["null_rate"])) == 120
    assert "\n" not in screen([{"line\nbreak": None}], "t", ledger=memory_ledger).decision.reason


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ([{"a": 1}, "cell"], "row 2 is of type str"),
        ([{}, {}], "no fields"),
        ([{1: 1, "1": 2}], "both called '1'"),
        ([dict.fromkeys(range(5001))], "5,000"),
        ([{"a": CYCLE}] * 2, "holds itself"),
        ({"a": 1}, "put it in a list"),
        (None, "a list of dicts"),
        ("missing.csv", "no file matches"),
        ("sqlite:///shop.db", "table"),
    ],
)
def test_what_is_no_batch_is_blocked_with_the_cause(memory_ledger, data, said):
    report = screen(data, "s", ledger=memory_ledger)
    assert (report.status, report.health_score, report.task_run.unreachable) == ("BLOCK", 0, True)
    assert said in report.decision.reason


def test_the_error_of_a_frame_quotes_no_cell():
    with pytest.raises(SourceError) as caught:
        statistics(pl.LazyFrame({"a": ["secret"]}).select(pl.col("a").cast(pl.Int64)))
    assert "secret" not in str(caught.value)


@settings(max_examples=80)
@given(
    st.lists(
        st.dictionaries(st.sampled_from("abc"), st.sampled_from([None, 2, 3, "x", "", (2,)]), min_size=1), max_size=25
    )
)
def test_nulls_types_and_duplicates_are_exact(rows):
    found = statistics(rows)
    assert found.duplicates == len(rows) - len({tuple(map(row.get, "abc")) for row in rows})
    for name, field in found.fields.items():
        kinds = Counter(type(row.get(name)) for row in rows)
        assert (field.nulls, field.types.get("number", 0)) == (kinds[type(None)], kinds[int])
        assert field.types.get("text", 0) + field.blanks == kinds[str]
