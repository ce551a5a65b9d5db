import io
import json
import tempfile
from datetime import date
from pathlib import Path
from uuid import uuid4

import duckdb
import fsspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support import s3
from support.file_checks import ANY, observed, refusal, report, rows
from support.s3 import bucket  # noqa: F401

from dq_ledger.engine.cancel import Cancellation, CancelledError

FORMATS = pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])


def content(ending, *records):
    if ending == "jsonl":
        return "\n".join(map(json.dumps, records)).encode()
    write = pq.write_table if ending == "parquet" else pyarrow.csv.write_csv
    write(pa.Table.from_pylist(records), buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_glob_that_matches_nothing_is_named(tmp_path):
    assert f"no file matches {tmp_path}/*.csv" in refusal(f"{tmp_path}/*.csv")


@FORMATS
def test_a_column_that_one_file_lacks_is_null_there(saved, tmp_path, ending):
    saved(content(ending, {"id": 1, "k": "a"}), f"a.{ending}")
    saved(content(ending, {"email": "x", "k": "b", "id": 2.5}), f"b.{ending}")
    assert observed(f"{tmp_path}/*.{ending}", "not_null", "email") == 1
    assert observed(tmp_path, "sum", "id") == 3.5


@FORMATS
def test_hive_folders_are_columns_and_those_out_of_scope_are_not_read(saved, tmp_path, ending):
    saved(content(ending, {"id": 1}), f"run=7/t/day=2024-01-01/country=NA/0.{ending}")
    saved(content(ending, {"id": 2}), f"run=7/t/day=2024-01-02/country=__HIVE_DEFAULT_PARTITION__/0.{ending}")
    for name in ("_SUCCESS", "README.md", f"_temporary/0.{ending}", f"day=2024-01-01/.0.{ending}.crc"):
        saved("junk", f"run=7/t/{name}")
    first = {"id": 1, "day": date(2024, 1, 1), "country": "NA"}
    both = [first, {"id": 2, "day": date(2024, 1, 2), "country": None}]
    assert rows(tmp_path / "run=7/t") == rows(f"{tmp_path}/run=7/t/day=*") == both
    assert rows(tmp_path / "run=7/t", "day = '2024-01-02' OR id = 1") == both
    assert rows(tmp_path / "run=7/t", "day = '2030-01-01'") == []
    saved(b'"\xff', f"run=7/t/day=2024-01-03/country=DE/0.{ending}")
    assert rows(tmp_path / "run=7/t", "id > 0 AND day < DATE '2024-01-02'") == [first]
    assert "day=2024-01-03" in refusal(tmp_path / "run=7/t")


def test_the_failing_sql_of_a_hive_folder_runs_in_plain_duckdb(saved, tmp_path):
    for day in (1, 2):
        saved(content("parquet", {"id": -day}), f"day={day}/0.parquet")
    (result,) = report(tmp_path, {"check": "between", "column": "id", "min": 0}, where="day = 2").results
    assert duckdb.connect().execute(result.failing_sql).fetchall() == [(-2, 2)]


@FORMATS
def test_a_name_with_brackets_is_that_file(saved, ending):
    saved(content(ending, {"id": 1, "k": "a"}), f"it's {{a}}1.{ending}")
    assert observed(saved(content(ending, {"id": 2, "k": "a"}), f"it's {{a}}[1].{ending}"), "max", "id") == 2


@pytest.mark.parametrize("name", ["b.xls", "b.avro", "a.csv.1"])
def test_data_in_a_folder_that_cannot_be_read_is_not_left_out(saved, tmp_path, name):
    saved("id\n1\n", "a.csv")
    saved("id\n1\n", name)
    assert f"{name} in {tmp_path} is data that cannot be read" in refusal(tmp_path)


def test_folders_that_are_no_plain_table_are_refused(saved, tmp_path):
    saved(content("parquet", {"id": 1}), "a.parquet")
    saved("id\n1\n", "b.csv")
    assert "choose with a glob" in refusal(tmp_path)
    saved("{}", "_delta_log/0.json")
    assert "Delta" in refusal(tmp_path)


@FORMATS
def test_rule_sql_reads_no_other_file_and_writes_none(saved, tmp_path, ending):
    data, other = saved(content(ending, {"id": 1}), f"data.{ending}"), saved("n\n1\n", "other.csv")
    before = Path(data).read_bytes()
    queries = [
        f"SELECT COUNT(*) FROM read_csv('{other}')",
        f"SELECT COUNT(*) FROM glob('{tmp_path}/*')",
        f"COPY (SELECT 1) TO '{data}'",
        f"SELECT COUNT(*) FROM query('COPY (SELECT 1) TO ''{data}''')",
        f"SELECT COUNT(*) FROM enable_logging(storage = 'file', storage_path = '{data}')",
    ]
    for source in (data, [{"id": 1}]):
        results = report(source, *({"check": "custom_sql", "sql": query, **ANY} for query in queries)).results
        assert [result.status for result in results] == ["error"] * len(queries)
    assert Path(data).read_bytes() == before


def test_a_related_file_that_is_missing_fails_its_own_rule(saved):
    rules = [{"check": "references", "column": "id", "to": to} for to in (saved("id\n1\n", "a.csv"), "/no/b.csv")]
    assert [result.status for result in report([{"id": 1}], *rules).results] == ["pass", "error"]


def test_a_file_larger_than_the_memory_limit_is_checked_and_leaves_nothing_behind(tmp_path, monkeypatch):
    path, scratch = tmp_path / "big.csv", tmp_path / "scratch"
    duckdb.connect().execute(
        f"COPY (SELECT range AS id, range || REPEAT('x', 500) AS k FROM range(250000)) TO '{path}'"
    )
    assert path.stat().st_size > 120_000_000
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    spilt = {"check": "custom_sql", "sql": "SELECT COUNT(*) FROM duckdb_temporary_files()", "condition": {"geq_to": 1}}
    results = report(path, {"check": "unique", "column": "id"}, spilt, reader={"memory_limit": "100MB"})
    path.unlink()
    assert (results.rows, results.passed, list(scratch.iterdir())) == (250_000, 2, [])


def test_loading_stops_when_it_is_cancelled(saved):
    cancellation = Cancellation()
    cancellation.cancel()
    with pytest.raises(CancelledError):
        report(saved("id\n1\n"), {"check": "unique", "column": "id"}, cancel=cancellation)


def test_loading_has_the_time_limit_of_a_query(saved):
    path = saved("a, b\n" + "1, 2\n" * 1_000_000)
    assert "took over" in report(path, {"check": "unique", "column": "a"}, query_timeout="0.05s").unreachable


def exercise(url, options):
    """A Hive folder of each format at the URL is checked, and its failing rows are put beside it."""
    fs, root = fsspec.url_to_fs(url, **options)
    for ending in ("parquet", "csv"):
        for day in (1, 2):
            fs.pipe_file(f"{root}/{ending}/day={day}/0.{ending}", content(ending, {"id": day, "k": "a"}))
        rule = {"check": "between", "column": "id", "max": 1}
        for source in (f"{url}/{ending}", f"{url}/{ending}/*/*.{ending}"):
            found = report(source, rule, storage_options=options, quarantine=f"{url}/bad")
            assert (found.rows, found.results[0].observed, found.quarantine_note) == (2, 1, None)
            assert "dq-" not in found.results[0].failing_sql
            bad = pq.read_table(io.BytesIO(fs.cat_file(found.quarantine))).to_pylist()
            assert bad == [{"id": 2, "k": "a", "day": 2, "dq_failed_rules": ["r0"]}]
    fs.pipe_file(f"{root}/csv/day=3/0.csv", b"id,k\n3,a\n")
    assert report(f"{url}/csv", rule, storage_options=options).rows == 3
    assert report(f"{url}/csv/day=3/0.csv", rule, storage_options=options).rows == 1
    assert "no file matches" in report(f"{url}/none.csv", rule, storage_options=options).unreachable


def test_files_at_any_fsspec_url():
    exercise(f"memory://{uuid4().hex}", {})


@pytest.mark.service
def test_files_on_s3(bucket):
    options = s3.options(s3.endpoint())
    exercise(bucket.url, options)
    rule, wrong = {"check": "unique", "column": "id"}, options | {"secret": "hunter2"}
    why = report(f"{bucket.url}/csv/day=3/0.csv", rule, storage_options=wrong).unreachable
    assert "cannot be read" in why
    assert "hunter2" not in why


def test_an_unknown_protocol_is_named():
    assert "nowhere" in refusal("nowhere://bucket/data.csv")
