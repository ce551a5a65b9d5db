from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.file_checks import ANY, observed, refusal, report, rows

from dq_ledger import DQError, check_stream, run_checks

COLUMNS = {"id": [1, 1, 3], "name": ["a", None, "c"]}
NAN = float("nan")
KINDS = {
    "dicts": lambda: pa.table(COLUMNS).to_pylist(),
    "generator": lambda: (OrderedDict(row) for row in pa.table(COLUMNS).to_pylist()),
    "dict of lists": lambda: COLUMNS,
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas index": lambda: pd.DataFrame(COLUMNS).set_index("id"),
    "pandas categories": lambda: pd.DataFrame(COLUMNS).astype("category"),
    "pandas objects": lambda: pd.DataFrame(COLUMNS).astype(object),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars categories": lambda: pl.DataFrame(COLUMNS, {"id": pl.Int128, "name": pl.Categorical}),
    "polars lazy": lambda: pl.LazyFrame(COLUMNS).with_columns(pl.col("name").cast(pl.Categorical)),
    "table": lambda: pa.table(COLUMNS),
    "batch": lambda: pa.record_batch(COLUMNS),
    "reader": lambda: pa.table(COLUMNS).to_reader(1),
    "dataset": lambda: ds.dataset(pa.table(COLUMNS)),
    "scanner": lambda: ds.dataset(pa.table(COLUMNS)).scanner(),
    "relation": lambda: duckdb.connect().from_arrow(pa.table(COLUMNS)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_frame_gives_the_same_results(kind):
    found = report(
        KINDS[kind](),
        {"check": "unique", "column": "id"},
        {"check": "not_null", "column": "name"},
        {"check": "accepted_values", "column": "name", "values": ["a"]},
        {"check": "custom_sql", "sql": "SELECT SUM(id) FROM {table}", **ANY},
        {"check": "schema", "columns": ["id", "name"], "allow_extra": False},
    )
    assert [result.observed for result in found.results] == [1, 1, 1, 5, 0]


def test_nan_is_missing_in_pandas_and_in_dicts_and_a_value_elsewhere():
    for source, missing in ((pd.DataFrame, 1), (pl.DataFrame, 0), (pa.table, 0), (dict, 1)):
        assert observed(source({"x": [1.0, NAN]}), "not_null", "x") == missing
        assert observed(source({"x": [1.0, NAN]}), "between", "x", min=0) == 1 - missing


@pytest.mark.parametrize("column", [[1.5, None], [1, None], ["a", None], [pd.Timestamp(0), None], [None, NAN]])
def test_a_frame_and_its_records_get_the_same_verdicts(column):
    frame = pd.DataFrame({"x": column})
    rules = [{"column": "x", "check": check} for check in ("not_null", "not_blank", "unique")]
    rules += [{"column": "x", "check": "accepted_values", "values": [1, 1.5, "a", "1970-01-01"]}]
    results = [report(source, *rules).results for source in (frame, frame.to_dict("records"), frame.to_dict("list"))]
    gaps = frame["x"].isna().sum()
    assert [[each.observed for each in found] for found in results] == [[gaps, gaps, 0, 0]] * 3


def test_a_key_that_no_row_has_is_the_rules_error():
    source = [{"a": {"amount": -1, "items": [{"sku": "x"}]}, "none": None}, {"a": {}}]
    assert observed(source, "between", "a.amount", min=0) == 1
    assert "did you mean 'amount'?" in observed(source, "between", "a.amout", min=0)
    assert "did you mean 'sku'?" in observed(source, "length", "a.items[0].skuu", min=2)
    assert "a path leads only into" in observed(source, "between", "a.amount.net", min=0)
    assert observed(source, "not_null", "none.amount") == 2


def test_an_object_column_of_mixed_types_fails_only_its_odd_rows():
    frame = pd.DataFrame({"x": [1, 2.5, "broken", None, NAN, pd.NA, pd.NaT]})
    assert observed(frame, "between", "x", min=0) == 1
    assert observed(frame, "not_null", "x") == 4
    assert "is text" in observed(frame, "expression", sql="x > 0")


def test_other_types_of_pandas():
    frame = pd.DataFrame(
        {
            "at": pd.to_datetime(["2024-01-01 12:00"]).tz_localize("America/New_York"),
            "month": pd.period_range("2024-01", periods=1, freq="M"),
            "half": np.array([1.5], "float16"),
            7: pd.arrays.SparseArray([2]),
        }
    )
    assert rows(frame) == [{"at": datetime(2024, 1, 1, 17, tzinfo=UTC), "month": "2024-01", "half": 1.5, "7": 2}]


class Color(Enum):
    RED = "red"


NOON, BERLIN = datetime(2024, 1, 1, 12), timezone(timedelta(hours=1))


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ([1, True], ["1", "true"]),
        ([2**63, 1], [2**63, 1]),
        ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ([10**50], [str(10**50)]),
        ([Decimal("0.1"), 0.25, 1], [Decimal("0.1"), Decimal("0.25"), 1]),
        ([date(2024, 1, 1), NOON], [datetime(2024, 1, 1), NOON]),
        ([NOON, NOON.replace(tzinfo=BERLIN)], [NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=BERLIN)]),
        (["a", NAN], ["a", None]),
        (["\ud800"], ["\\ud800"]),
        ([Color.RED, UUID(int=0)], ["red", str(UUID(int=0))]),
        ([np.int64(0), np.float32(1.5)], [0.0, 1.5]),
        ([np.datetime64("2024-01-01T12", "ns"), pd.Timestamp(NOON)], [NOON, NOON]),
        ([{"a": 1}, {"a": "x", "b": [1]}, None], [{"a": "1", "b": None}, {"a": "x", "b": [1]}, None]),
        ([[1, 2], (), None], [[1, 2], [], None]),
        ([{"a": 1}, 5, {}], ['{"a": 1}', "5", "{}"]),
    ],
    ids=range(15),
)
def test_python_values_are_kept_or_become_text_but_are_never_bent(given, read):
    assert [row["x"] for row in rows([{"x": value} for value in given])] == read


def test_a_key_that_a_row_lacks_is_null():
    assert rows([{"a": 1, "b": 2}, {"a": 3, 4: 5}]) == [{"a": 1, "b": 2, "4": None}, {"a": 3, "b": None, "4": 5}]


def test_rows_without_keys_fail():
    assert report([{}, {}], {"check": "not_null", "column": "id"}).blocked


def test_what_is_no_table_is_refused_without_a_cell():
    circular = {}
    circular["x"] = circular
    for source, said in [
        ([{"a": 1}, "secret"], "row 2 is of type str"),
        ({"a": "secret"}, "put it in a list"),
        ([{"id": 1, "ID": 2}], "same name"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "same name"),
        ([{number: 1} for number in range(6_000)], "limit"),
        ([circular], "holds itself"),
        (None, "cannot be checked"),
        (pl.LazyFrame({"a": ["secret"]}).cast(pl.Int64), "cannot be read"),
    ]:
        why = refusal(source)
        assert said in why
        assert "secret" not in why


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.binary(max_size=2)
LEAVES |= st.decimals() | st.dates() | st.datetimes() | st.times() | st.timedeltas()
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner))


@settings(max_examples=40)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_values_get_a_verdict(values):
    found = report([{"x": value} for value in values], {"check": "not_null", "column": "x"})
    gaps = [value is None or (isinstance(value, float | Decimal) and Decimal(value).is_nan()) for value in values]
    assert found.results[0].observed == sum(gaps)


def test_batches_of_one_schema_each_get_their_own_results_also_in_threads():
    def failing(count):
        return observed([{"x": number} for number in range(count)], "between", "x", max=0)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(failing, range(1, 41))) == list(range(40))


def test_the_clock_runs_on_between_batches():
    rule = {"check": "expression", "sql": "x <= now()"}
    assert [report([{"x": datetime.now(UTC)}], rule).failed for _ in range(3)] == [0, 0, 0]


def test_integers_that_pandas_made_floats_read_as_integers():
    rules = [
        {"check": "format", "column": "q", "format": "integer"},
        {"check": "length", "column": "q", "max": 1},
        {"check": "matches", "column": "q", "pattern": "^[0-9]$"},
        {"check": "schema", "columns": {"q": "float"}},
    ]
    for values, faults in ([1, None], 0), ([1.5, None], 1), ([float("inf"), None], 1), ([1.0], 1):
        found = report(pd.DataFrame({"q": values}), *rules)
        assert [each.observed for each in found.results] == [faults, faults, faults, 0]
    chunks = [pd.DataFrame({"q": [2]}), pd.DataFrame({"q": [1, None]})]
    assert check_stream({"name": "r", "rules": rules[:3]}, chunks).score == 1


def test_a_database_file_and_swapped_arguments_are_told_the_way_out():
    rule = {"check": "not_null", "column": "id"}
    assert report("s.db", rule, table="t").unreachable.endswith("give sqlite:///s.db")
    for data in ("orders.CSV", "orders.jsonl.gz", "sqlite:///s.db"):
        with pytest.raises(DQError, match="give the rule file first"):
            run_checks(data, "orders.yaml")
