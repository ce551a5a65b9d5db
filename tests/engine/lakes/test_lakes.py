"""Delta and Iceberg tables as sources. The right rows are known, and each format's own library must agree."""

import json
import shutil
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.table import DataScan
from pyiceberg.transforms import DayTransform
from pyiceberg.types import LongType, StringType
from support import clouds
from support.lakes import Delta, Iceberg, rows_of

from dq_ledger import DQError, SourceError, backtest, profile, run_checks, screen
from dq_ledger.engine.files.context import SMALL_ROWS
from dq_ledger.engine.files.filesystems import filesystem
from dq_ledger.engine.lakes.lake import open_lake
from dq_ledger.engine.sources.opening import open_source
from dq_ledger.ledger.runs import RUNS

RULES = {
    "name": "orders",
    "rules": [{"column": "id", "check": "unique"}, {"column": "amount", "check": "between", "min": 0}],
}
START = datetime(2024, 1, 1, 23, 59, 59, 999_999, tzinfo=UTC)


def orders(ids):
    rows = [
        {
            "id": n,
            "day": date(2024, 1, 1 + n // 3),
            "at": START + timedelta(days=n // 3),
            "shop": [None, "a b%/:'[x]", "9", "10"][n // 3 % 4],
            "note": "x" * 80 + str(n),
            "amount": Decimal(n - 1),
        }
        for n in ids
    ]
    kinds = pa.int64(), pa.date32(), pa.timestamp("us", "UTC"), pa.string(), pa.string(), pa.decimal128(9, 2)
    return pa.Table.from_pylist(rows, pa.schema(zip(("id", "day", "at", "shop", "note", "amount"), kinds, strict=True)))


def agree(lake, expected):
    assert sorted(lake.theirs(), key=lambda row: row["id"]) == expected
    assert rows_of(lake.path) == rows_of(lake.table) == expected


@pytest.fixture(params=[Delta, Iceberg])
def make(request, tmp_path):
    return lambda *arguments: request.param(tmp_path, *arguments)


def test_only_live_rows_are_read_with_their_partitions(make):
    lake = make(orders(range(12)), ["day", "shop"])
    lake.delete("id = 4 or id >= 9")
    agree(lake, orders([0, 1, 2, 3, 5, 6, 7, 8]).to_pylist())


def test_rows_that_are_only_marked_as_deleted_are_left_out(make):
    lake = make(orders(range(3)))
    lake.append(orders(range(3, 30)))
    before = open_lake(lake.path).live_files()
    lake.mark_deleted([0, 7, 8, 26])
    agree(lake, orders(n for n in range(30) if n not in (3, 10, 11, 29)).to_pylist())
    assert 27 in [file.rows for file in open_lake(lake.path).live_files() if file not in before]


def test_an_equality_delete_takes_the_older_rows_with_its_key(tmp_path):
    lake = Iceberg(tmp_path, orders(range(9)))
    lake.mark_deleted([8])
    lake.delete_keys({"id": [3, 4, 50]})
    before = open_lake(lake.path).live_files()
    lake.append(orders([4, 5, 50]))
    lake.delete_keys({"id": [1, 2, 5], "shop": [None, "9", None]})
    with lake.table.update_schema() as schema:
        schema.rename_column("shop", "key")
    for source in (lake.path, lake.table):
        assert [row["id"] for row in rows_of(source)] == [0, 2, 4, 5, 5, 6, 7, 50]
    assert [row["id"] for row in rows_of(lake.path, "id < 4")] == [0, 2]
    assert before[0] not in open_lake(lake.path).live_files()


def test_an_upsert_keeps_the_rows_of_its_own_commit(tmp_path):
    lake = Iceberg(tmp_path, pa.table({"id": [1, 2, 3], "try": [1] * 3}))
    for number, ids in ((2, [1, 2]), (3, [2])):
        lake.append(pa.table({"id": ids, "try": [number] * len(ids)}))
        lake.delete_keys({"id": ids}, upsert=True)
    assert [(row["id"], row["try"]) for row in rows_of(lake.path)] == [(1, 2), (2, 3), (3, 1)]


def test_a_catalog_that_plans_scans_is_asked_for_the_version_that_is_recorded(tmp_path, monkeypatch):
    lake = Iceberg(tmp_path, orders([1]))
    table, version = lake.table.catalog.load_table(lake.table.name()), lake.version
    lake.append(orders([2]))

    def on_the_server(scan):
        return lake.table.scan(snapshot_id=scan.snapshot_id)._plan_files_local()

    monkeypatch.setattr(DataScan, "plan_files", on_the_server)
    report = run_checks(RULES, table)
    assert (report.table_version, report.rows) == (version, 1)


def test_an_equality_delete_keeps_to_its_partition_if_it_has_one(tmp_path):
    lake = Iceberg(tmp_path, pa.table({"id": [1, 2, 3] * 2, "shop": list("aaabbb")}), ["shop"])
    lake.delete_keys({"id": [1]}, "a")
    lake.delete_keys({"id": [2]}, "b")
    with lake.table.update_spec() as spec:
        spec.remove_field("shop")
    lake.delete_keys({"id": [3]})
    assert rows_of(lake.path) == [{"id": 1, "shop": "b"}, {"id": 2, "shop": "a"}]


def test_a_missing_file_of_equality_deletes_is_no_pass(tmp_path):
    lake = Iceberg(tmp_path, orders([1, 2]))
    lake.delete_keys({"id": [1]})
    Path(open_lake(lake.path).live_files()[0].deletes[0]).unlink()
    assert "is missing" in run_checks(RULES, lake.path).unreachable


def test_sql_that_selects_from_the_whole_table_sees_the_files_that_where_rules_out(make):
    lake = make(orders(range(6)), ["day"])
    assert_all_rows_are_seen(lake.path, 6, "day = '2024-01-02'")


def test_so_does_such_sql_on_parquet(tmp_path):
    rows = pa.table({"id": range(SMALL_ROWS), "day": [1] * (SMALL_ROWS - 3) + [2] * 3})
    pq.write_table(rows, tmp_path / "one.parquet")
    pq.write_to_dataset(rows, tmp_path / "hive", ["day"])
    for source in ("one.parquet", "hive"):
        assert_all_rows_are_seen(tmp_path / source, SMALL_ROWS, "day = 2")


def assert_all_rows_are_seen(source, count, last_three):
    def observed(rule, where):
        return run_checks({"name": "orders", "rules": [{"name": "r", **rule}]}, source, where=where).results[0].observed

    alone = {"check": "expression", "sql": "(SELECT COUNT(*) FROM data) = 3"}
    assert observed(alone, last_three) == 3
    rows = {"check": "row_count", "condition": {"geq_to": 0}}
    assert observed(rows, f"{last_three} AND (SELECT COUNT(*) FROM data) = {count}") == 3


def test_a_new_column_is_null_in_older_rows(make):
    lake = make(pa.table({"id": [1], "to": [{"zip": "1"}]}))
    lake.append(pa.table({"id": [2], "to": [{"zip": "2", "city": "b"}], "new": ["x"]}))
    old, new = {"zip": "1", "city": None}, {"zip": "2", "city": "b"}
    agree(lake, [{"id": 1, "to": old, "new": None}, {"id": 2, "to": new, "new": "x"}])


def nested(a, b):
    pair = {"b": 1, "a": 2} if (a, b) == ("b", "a") else {"a": 1, "b": 2}
    return {"id": 1, **pair, "s": pair, "l": [pair, None], "m": [("k", pair)]}


def nested_table():
    pair = pa.struct({"a": pa.int32(), "b": pa.int32()})
    kinds = {"id": pa.int32(), "a": pa.int32(), "b": pa.int32(), "s": pair, "l": pa.list_(pair)}
    return pa.Table.from_pylist([nested("a", "b")], pa.schema(kinds | {"m": pa.map_(pa.string(), pair)}))


def test_iceberg_columns_go_by_id_at_any_depth(tmp_path):
    lake = Iceberg(tmp_path, nested_table())
    for old, new in (("a", "c"), ("b", "a"), ("c", "b")):
        with lake.table.update_schema() as schema:
            for owner in ("", "s.", "l.element.", "m.value."):
                schema.rename_column(owner + old, new)
    agree(lake, [nested("b", "a")])
    with lake.table.update_schema() as schema:
        schema.delete_column("a").update_column("id", LongType())
    with lake.table.update_schema() as schema:
        schema.add_column("a", StringType())
    lake.table.append(pa.table({"id": [2**40], "a": ["new"]}))
    assert [(row["id"], row["a"]) for row in rows_of(lake.path, "id > 0")] == [(1, None), (2**40, "new")]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_columns_go_by_their_mapping_at_any_depth(tmp_path, mode):
    lake = Delta(tmp_path, nested_table(), ["a"], configuration={"delta.columnMapping.mode": mode})
    about = lake.last("metaData")
    swapped = about["schemaString"].replace('"name":"a"', "\0").replace('"name":"b"', '"name":"a"')
    lake.commit({"metaData": about | {"schemaString": swapped.replace("\0", '"name":"b"'), "partitionColumns": ["b"]}})
    agree(lake, [nested("b", "a")])
    assert rows_of(lake.path, "b = 1 AND a = 2") == [nested("b", "a")]


def test_iceberg_files_from_elsewhere_go_by_the_name_mapping(tmp_path):
    rows = pa.table({"id": [1], "key": pa.array([UUID(int=5).bytes], pa.uuid()), "old": ["x"]})
    lake = Iceberg(tmp_path, rows)
    pq.write_table(pa.table({"old": ["y"], "id": [2]}), tmp_path / "added.parquet")
    lake.table.add_files([str(tmp_path / "added.parquet")])
    with lake.table.update_schema() as schema:
        schema.rename_column("old", "new")
    assert rows_of(lake.path) == [{"id": 1, "key": str(UUID(int=5)), "new": "x"}, {"id": 2, "key": None, "new": "y"}]


def test_iceberg_partitions_may_be_hidden_and_may_change(tmp_path):
    lake = Iceberg(tmp_path, orders(range(6)), ["shop"])
    with lake.table.update_spec() as spec:
        spec.remove_field("shop").add_field("at", DayTransform())
    lake.table.append(orders(range(6, 12)))
    agree(lake, orders(range(12)).to_pylist())
    assert (
        rows_of(lake.path, "shop = '9' OR CAST(\"at\" AS DATE) = '2024-01-01'")
        == orders([0, 1, 2, 6, 7, 8]).to_pylist()
    )


WHERES = {
    "day = '2024-01-02'": [3, 4, 5],
    "DATE '2024-01-03' <= DAY AND id <> 7": [6, 8, 9, 10, 11],
    "day BETWEEN '2024-01-02' AND DATE '2024-01-02' + INTERVAL 1 DAY": [3, 4, 5, 6, 7, 8],
    "id IN (1, 10) OR (id > 11)": [1, 10],
    "\"at\" >= '2024-01-04 23:59:59.999999'": [9, 10, 11],
    "\"at\"::DATE = '2024-01-01'": [0, 1, 2],
    "shop = '10'": [9, 10, 11],
    "id < 0": [],
}
KEEPING_ALL = {
    f"note = '{'x' * 80}11'": [11],
    "NOT (id < 9)": [9, 10, 11],
    "shop IS NULL": [0, 1, 2],
    "id > 5 AND TRY_CAST(shop AS INTEGER) > 9": [9, 10, 11],
    "id = 1 OR amount = 9": [1, 10],
    "id < 3 AND id + 11 = (SELECT MAX(id) FROM data)": [0],
}


@pytest.mark.parametrize("partition", [None, ["day"]])
def test_where_opens_no_file_that_it_rules_out(make, partition):
    lake = make(orders(range(3)), partition)
    for first in (3, 6, 9):
        lake.append(orders(range(first, first + 3)))
    for where, ids in KEEPING_ALL.items():
        assert rows_of(lake.path, where) == orders(ids).to_pylist(), where
    files = open_lake(lake.path).live_files(["id", "day"])
    assert sorted(file.bounds["day"] for file in files) == [(date(2024, 1, n),) * 2 for n in (1, 2, 3, 4)]
    for where, ids in WHERES.items():
        needed = {n // 3 for n in ids} | ({0} if where.startswith("shop") else set())  # NULLs have no bounds.
        others = [Path(file.path) for file in files if file.bounds["id"].low // 3 not in needed]
        for path in others:
            path.rename(f"{path}.gone")
        assert rows_of(lake.path, where) == orders(ids).to_pylist(), where
        for path in others:
            Path(f"{path}.gone").rename(path)


@pytest.mark.parametrize("given", ["path", "table"])
def test_checks_quarantines_splits_profiles_and_screens_take_a_table(make, tmp_path, ledger, given):
    lake = make(orders([0, 1, 2, 2, 3, 3]))
    lake.delete("id = 3")
    source = getattr(lake, given)
    report = run_checks(RULES, source, quarantine=tmp_path / "bad")
    assert (report.rows, report.failed_rules) == (4, ["id_unique", "amount_between"])
    assert pq.read_table(report.quarantine)["id"].to_pylist() == [0, 2]
    assert report.split().good["id"].to_pylist() == [1, 2]
    profiled = profile(source).without_text()
    assert (profiled.rows, profiled.table_version) == (4, lake.version)
    screened = screen(source, source="orders", ledger=ledger).task_run
    assert (screened.rows, screened.table_version) == (4, lake.version)


@pytest.mark.parametrize("given", ["path", "table"])
def test_the_version_that_was_checked_is_recorded(make, ledger, given):
    lake = make(orders(range(1, 3)))
    for first in (3, 6):
        lake.append(orders(range(first, first + 3)))
        report = run_checks(RULES, getattr(lake, given), asset="orders", ledger=ledger)
        assert report.to_dict()["table_version"] == ledger.chain(RUNS, "orders").head().table_version == lake.version


def test_a_tables_files_are_neither_loads_nor_a_dead_letter(make, tmp_path):
    lake = make(orders(range(6)), ["day"])
    assert "use quarantine" in run_checks(RULES, lake.path, dead_letter=tmp_path / "dead").dead_letter_note
    with pytest.raises(DQError, match="--by"):
        backtest(RULES, lake.path)
    assert len(backtest(RULES, lake.path, by="day").loads) == 2


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_older_slices_are_checked_again_when_a_column_takes_anothers_name(kind, tmp_path, memory_ledger):
    rows = pa.table({"day": [date(2024, 1, 1), date(2024, 1, 2)], "a": [1, 1], "b": [None, 1]})
    mapping = {"configuration": {"delta.columnMapping.mode": "name"}} if kind is Delta else {}
    lake, rules = kind(tmp_path, rows, **mapping), {"name": "orders", "rules": [{"column": "a", "check": "not_null"}]}

    def check():
        report = run_checks(rules, lake.path, asset="orders", ledger=memory_ledger, by="day", as_of=date(2024, 1, 3))
        return len(report.to_dict()["slices"]), report.blocked

    assert (check(), check()) == ((2, False), (1, False))
    lake.replace_column("a", "b")
    assert check() == (2, True)


def test_a_memory_limit_leaves_room_for_what_duckdb_does_not_count(make):
    with open_source(make(orders(range(3))).path, reader={"memory_limit": "1000MiB"}) as data:
        assert data.source.session.fetch("SELECT current_setting('memory_limit')") == [("800.0 MiB",)]


def test_a_rule_may_refer_to_a_table(make):
    lake = make(orders(range(3)))
    lake.delete("id = 1")
    rule = {"name": "known", "column": "id", "check": "references", "to": lake.path}
    [result] = run_checks({"name": "r", "rules": [rule]}, [{"id": 0}, {"id": 1}]).results
    assert (result.status, result.observed) == ("fail", 1)


def test_a_table_without_rows_keeps_its_columns(make):
    lake = make(orders([]))
    assert rows_of(lake.path) == []
    assert [column.name for column in profile(lake.path).columns][:2] == ["id", "day"]


@pytest.mark.parametrize("part", ["**/*.parquet", "{data}", "{data}/*.parquet", "../*/**/*.parquet", ".."])
@pytest.mark.parametrize("partition", [None, ["day"]])
def test_the_files_of_a_table_are_not_read_as_plain_parquet(make, part, partition):
    lake = make(orders(range(3)), partition)
    folder = Path(open_lake(lake.path).live_files()[0].path).parent.relative_to(lake.path)
    if (source := f"{lake.path}/{part.format(data=folder)}".replace("/./", "/")).endswith("/."):
        source += "/part-*"
    assert "deleted rows too; give the table's folder" in run_checks(RULES, source).unreachable


def test_a_missing_file_is_no_pass_and_its_partition_is_not_named(make):
    lake = make(orders(range(6)), ["day"])
    Path(open_lake(lake.path).live_files()[0].path).unlink()
    why = run_checks(RULES, lake.path).unreachable
    assert "is missing, damaged or may not be read" in why
    assert "2024" not in why


def test_a_copy_of_a_table_is_read_where_it_lies(make, tmp_path):
    lake = make(orders(range(3)))
    shutil.move(lake.path, tmp_path / "a [copy] é")
    assert rows_of(tmp_path / "a [copy] é") == orders(range(3)).to_pylist()


def test_an_iceberg_folder_whose_newest_version_is_in_doubt_is_refused(tmp_path):
    lake = Iceberg(tmp_path, orders(range(3)))
    current = lake.table.metadata_location
    shutil.copy(current, current.replace(".metadata.json", "0.metadata.json"))
    assert "does not tell which version" in run_checks(RULES, lake.path).unreachable
    assert run_checks(RULES, current).rows == 3


def test_what_cannot_be_honoured_is_refused(tmp_path):
    iceberg, delta = Iceberg(tmp_path, orders(range(3))), Delta(tmp_path, orders(range(3)))
    iceberg.delete_keys({"note": ["x"]})
    with iceberg.table.update_schema() as schema:
        schema.delete_column("note")
    assert "equality deletes by a column that is nested or was dropped" in run_checks(RULES, iceberg.path).unreachable
    features = {"readerFeatures": ["fromTheFuture"], "writerFeatures": ["fromTheFuture"]}
    Path(delta.path, f"_delta_log/{1:020d}.json").write_text(
        json.dumps({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    )
    assert "fromTheFuture" in run_checks(RULES, delta.path).unreachable


def test_a_missing_extra_names_its_command(make, monkeypatch):
    lake = make(orders(range(3)))
    extra = type(lake).__name__.lower()
    monkeypatch.delitem(sys.modules, f"dq_ledger.engine.lakes.{extra}", raising=False)
    for module in ("deltalake", "pyiceberg.io"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SourceError, match=rf"pip install 'airflow-dq-ledger\[{extra}\]'"):
        open_lake(lake.path)


@pytest.mark.parametrize("cloud", clouds.NAMES)
def test_a_table_in_a_bucket_is_read_with_the_options_of_files(make, cloud):
    lake = make(orders(range(6)), ["shop"]) if cloud == "s3" else make(orders(range(6)))
    if cloud != "s3":
        lake.mark_deleted([1])
    expected = sorted(lake.theirs(), key=lambda row: row["id"])
    if cloud == "s3" and isinstance(lake, Iceberg):
        lake.delete_keys({"id": [expected.pop(0)["id"]]}, None)
    with clouds.new_bucket(cloud) as bucket:
        fs, root = filesystem(bucket.url, bucket.options() if cloud != "azure" else {"connection_string": bucket.owner})
        for file in filter(Path.is_file, Path(lake.path).rglob("*")):
            fs.pipe_file(f"{root}/{file.relative_to(lake.path)}", file.read_bytes())
        shutil.rmtree(lake.path)
        assert rows_of(bucket.url, storage_options=bucket.options()) == expected
        assert rows_of(f"{bucket.url}/", "id > 9", storage_options=bucket.options()) == []
        refused = run_checks(RULES, f"{bucket.url}/**/*.parquet", storage_options=bucket.options())
        assert "deleted rows too" in refused.unreachable


@pytest.mark.service
def test_a_table_object_reads_with_its_own_credentials(tmp_path):
    with clouds.new_bucket("s3") as bucket:
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "aws_region": "us-east-1"}
        keys |= {"aws_endpoint_url": bucket.endpoint, "aws_allow_http": "true"}
        write_deltalake(bucket.url, orders(range(6)), partition_by=["shop"], storage_options=keys)
        assert rows_of(DeltaTable(bucket.url, storage_options=keys)) == orders(range(6)).to_pylist()
        assert len(rows_of(bucket.url, storage_options={"endpoint_url": bucket.endpoint})) == 6  # The environment's.
        keys = {"s3.access-key-id": "dummy", "s3.secret-access-key": "dummy", "s3.region": "us-east-1"}
        keys |= {"s3.endpoint": bucket.endpoint, "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
        iceberg = Iceberg(tmp_path, orders(range(6)), ["day"], warehouse=f"{bucket.url}-iceberg", **keys)
        assert rows_of(iceberg.table) == orders(range(6)).to_pylist()


def test_where_finds_its_rows_in_a_long_file_whatever_the_statistics_leave_out(make):
    lake = make(pa.table({"id": range(150_000), "x": [float("nan") if n == 140_000 else 1.0 for n in range(150_000)]}))
    lake.mark_deleted([130_001])
    assert [row["id"] for row in rows_of(lake.path, "id BETWEEN 130000 AND 130002")] == [130_000, 130_002]
    assert [row["id"] for row in rows_of(lake.path, "x > 5")] == [140_000]
