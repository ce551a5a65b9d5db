"""What those who know deltalake or PyIceberg try first, and what they are told."""

import pyarrow as pa
import pytest
from support.lakes import Delta, Iceberg

from dq_ledger import run_checks

RULES = {"name": "orders", "rules": [{"column": "id", "check": "unique"}]}


@pytest.mark.parametrize(
    ("url", "option", "instead"),
    [
        ("s3://lake/orders", "AWS_SECRET_ACCESS_KEY", "key, secret"),
        ("s3://lake/orders/*.parquet", "aws_secret_access_key", "key, secret"),
        ("s3://lake/orders", "s3.secret-access-key", "key, secret"),
        ("gs://lake/orders", "google_service_account_key", "token"),
        ("gs://lake/orders", "gcs.oauth2.token", "token"),
        ("abfs://lake/orders", "azure_storage_account_key", "account_key"),
        ("abfs://lake/orders", "adls.account-key", "account_key"),
    ],
)
def test_a_table_librarys_options_are_refused_before_a_client_is_made(monkeypatch, url, option, instead):
    monkeypatch.setattr("fsspec.url_to_fs", lambda *_, **__: pytest.fail("a client was made"))
    told = run_checks(RULES, url, storage_options={option: "hunter2"}).unreachable
    assert f"storage_options has {option}, but takes fsspec's names" in told
    assert instead in told
    assert "hunter2" not in told


def test_a_catalog_or_a_scan_is_told_to_be_a_table(tmp_path):
    table = Iceberg(tmp_path, pa.table({"id": [1]})).table
    for source in (table.catalog, table.scan()):
        assert "give a table, as from catalog.load_table" in run_checks(RULES, source).unreachable


@pytest.mark.parametrize(("make", "log"), [(Delta, "_delta_log"), (Iceberg, "metadata/")])
def test_a_tables_log_is_not_checked_as_its_rows(tmp_path, make, log):
    lake = make(tmp_path, pa.table({"id": [1]}))
    rules = {"name": "orders", "rules": [{"name": "some", "check": "row_count", "condition": {"geq_to": 1}}]}
    assert (
        "is a table's log, not its rows; give the folder above" in run_checks(rules, f"{lake.path}/{log}").unreachable
    )
