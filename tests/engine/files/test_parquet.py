"""What a Parquet file says of itself may be wrong, and changes no result."""

import io
import os
import struct
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import s3
from support.file_checks import ANY, observed, refusal, report, rows
from support.s3 import bucket  # noqa: F401

from dq_ledger import profile

LOW, USUAL = 111_111, 222_222


def written(table, **options):
    pq.write_table(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def lying(count):
    """A file with one low value, which its statistics and page index deny."""
    table = pa.table({"a": [LOW] + [USUAL] * (count - 1), "b": [None] + [1] * (count - 1)})
    data = written(table, write_page_index=True, row_group_size=50_000)
    last = (footer := pq.read_metadata(io.BytesIO(data))).row_group(footer.num_row_groups - 1).column(1)
    end = last.dictionary_page_offset + last.total_compressed_size
    assert struct.pack("<q", LOW) in data[end:]
    return data[:end] + data[end:].replace(struct.pack("<q", LOW), struct.pack("<q", USUAL))


@pytest.mark.parametrize("count", [3, 120_000])
def test_wrong_statistics_change_no_result(saved, count):
    path, bound = saved(lying(count), "data.parquet"), {"check": "between", "column": "a", "min": USUAL}
    joined = f"SELECT COUNT(*) FROM {{table}} JOIN (VALUES ({LOW})) t(a) USING (a)"
    found = report(
        path,
        bound,
        {"check": "min", "column": "a", **ANY},
        {"check": "not_null", "column": "b", "where": f"a = {LOW}"},
        {"check": "unique", "column": "a"},
        {"check": "custom_sql", "sql": f"SELECT COUNT(*) FROM {{table}} WHERE a < {USUAL}", **ANY},
        {"check": "custom_sql", "sql": joined, **ANY},
    )
    assert [result.observed for result in found.results] == [1, LOW, 1, count - 2, 1, 1]
    assert duckdb.connect().execute(found.results[0].failing_sql).fetchall() == [(LOW, None)]
    assert rows(path, f"a < {USUAL}") == [{"a": LOW, "b": None}]
    assert report(path, bound).split().bad.num_rows == 1


def test_nan_counts_though_statistics_leave_it_out(saved):
    path = saved(written(pa.table({"x": [1.0, float("nan"), 2.0]})), "data.parquet")
    assert len(rows(path, "x > 5")) == len(rows(pa.table({"x": [1.0, float("nan"), 2.0]}), "x > 5")) == 1


def test_a_wrong_count_of_rows_is_refused(saved):
    data = written(pa.table({"a": ["x"] * 41}))
    before, _, after = data.rpartition(b"\x16\x52")  # The row group's 41, as Thrift spells it.
    assert "two numbers of rows" in refusal(saved(before + b"\x16\x20" + after, "data.parquet"))


@pytest.mark.parametrize(
    ("where", "count"),
    [("day = 3", 40_001), ("day = 9", 0), ("day >= 1 + 1 AND n % 2 = 0", 40_001), ("n < 5 OR day = 2", 40_005)],
)
def test_skipping_row_groups_keeps_each_row_in_scope(saved, tmp_path, where, count):
    for file in range(2):
        numbers = range(file * 80_000, (file + 1) * 80_000)
        days = [3 if n == 2 else n // 40_000 for n in numbers]
        saved(written(pa.table({"n": numbers, "day": days}), row_group_size=10_000), f"{file}.parquet")
    assert report(tmp_path, {"check": "unique", "column": "n"}, where=where).rows == count


@pytest.mark.service
def test_the_public_test_files_of_the_format():
    folder = Path(os.environ["DQ_TEST_PARQUET_FILES"])
    partial = folder / "datapage_v1-uncompressed-checksum.parquet"
    assert report(partial, {"check": "not_null", "column": "a"}, where="a > 0").rows == 2_560
    assert report(partial, {"check": "between", "column": "a", "max": 0}).split().bad.num_rows == 2_560
    assert profile(partial).rows == 5_120
    assert observed(folder / "fixed_length_decimal.parquet", "between", "value", min=2) == 1


@pytest.mark.service
def test_on_s3_only_the_used_columns_and_row_groups_are_fetched_and_each_once(bucket):
    count = 200_000
    noise = {name: [os.urandom(16).hex() for _ in range(count)] for name in ("used", "unused")}
    data = written(pa.table({"day": [n // 20_000 for n in range(count)], **noise}), row_group_size=20_000)
    bucket.client.put_object(Bucket=bucket.name, Key="dq/a.parquet", Body=data)
    rules = [{"check": "unique", "column": "used"}, {"check": "length", "column": "used", "min": 32}]
    for where, share in ((None, 1), ("day = 4", 0.1)):
        with s3.Proxy() as proxy:
            found = report(f"{bucket.url}/a.parquet", *rules, where=where, storage_options=s3.options(proxy.endpoint))
        assert (found.rows, found.passed) == (count * share, 2)
        assert sum(proxy.sizes) < 1.3 * share * len(data) / 2


@pytest.mark.service
@pytest.mark.parametrize("body", [b"", b"id\n1\n" * 9])
def test_a_damaged_file_on_s3_is_named(bucket, body):
    bucket.client.put_object(Bucket=bucket.name, Key="dq/a.parquet", Body=body)
    found = report(bucket.url, {"check": "row_count", **ANY}, storage_options=s3.options(s3.endpoint()))
    assert "a.parquet is empty, cut off or no Parquet file" in found.unreachable


@pytest.mark.service
def test_a_file_that_goes_while_it_is_read_passes_no_rule(bucket):
    data = written(pa.table({"a": [os.urandom(16).hex() for _ in range(20_000)]}))
    bucket.client.put_object(Bucket=bucket.name, Key="dq/a.parquet", Body=data)

    def delete_after_footer(request):
        if [each.method for each in proxy.requests].count("GET") > 1:
            bucket.client.delete_object(Bucket=bucket.name, Key="dq/a.parquet")

    with s3.Proxy(delete_after_footer) as proxy:
        rule = {"check": "not_null", "column": "a"}
        found = report(f"{bucket.url}/a.parquet", rule, storage_options=s3.options(proxy.endpoint))
    assert found.results[0].status == "error"
    assert "could not be fetched" in found.results[0].message


@pytest.mark.parametrize(("kind", "exact"), [(pa.float64(), 2**53), (pa.float32(), 2**24)])
def test_integers_are_not_rounded_to_the_floats_of_another_file(tmp_path, kind, exact):
    pq.write_table(pa.table({"id": pa.array([1.0, None], kind), "n": [1, 2]}), tmp_path / "floats.parquet")
    pq.write_table(pa.table({"id": [exact - 1, exact], "n": [3, 4]}), tmp_path / "whole.parquet")
    assert observed(tmp_path, "unique", "id") == 0
    pq.write_table(pa.table({"ID": [-exact, -exact - 1], "n": [5, 6]}), tmp_path / "x.parquet")
    assert "'id' has floats in some files" in observed(tmp_path, "unique", "id")
    assert observed(tmp_path, "sum", "n") == 21
