"""Airflow connections as fsspec options."""

import json
import os
import sqlite3
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from support import s3
from support.histories import record

from dq_ledger import DQError, Ledger, run_checks
from dq_ledger.airflow import settings
from dq_ledger.base.times import now

bucket = s3.bucket


@pytest.fixture
def options(monkeypatch):
    def read(url, conn_type, extra=None, **fields):
        monkeypatch.setenv("AIRFLOW_CONN_STORE", json.dumps({"conn_type": conn_type, "extra": extra or {}, **fields}))
        return settings.storage_options(url, "store")

    return read


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {}),
        ({"login": "id", "password": "s"}, {"key": "id", "secret": "s"}),
        (
            {"extra": {"aws_access_key_id": "id", "aws_secret_access_key": "s", "aws_session_token": "t"}},
            {"key": "id", "secret": "s", "token": "t"},
        ),
        (
            {"extra": {"profile_name": "prod", "region_name": "eu-west-1", "verify": False}},
            {"profile": "prod", "client_kwargs": {"region_name": "eu-west-1", "verify": False}},
        ),
        ({"extra": {"endpoint_url": "a", "service_config": {"s3": {"endpoint_url": "b"}}}}, {"endpoint_url": "b"}),
    ],
)
def test_s3(options, fields, expected):
    assert options("s3://b/dq", "aws", **fields) == expected


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({}, {"token": "google_default"}),
        ({"key_path": __file__, "project": "p"}, {"token": __file__, "project": "p"}),
        ({"extra__google_cloud_platform__keyfile_dict": '{"a": 1}'}, {"token": {"a": 1}}),
    ],
)
def test_gcs(options, extra, expected):
    assert options("gs://b/dq", "google_cloud_platform", extra) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"login": "acct", "password": "k"}, {"account_name": "acct", "account_key": "k"}),
        ({"login": "acct", "extra": {"connection_string": "c"}}, {"connection_string": "c"}),
        ({"login": "acct", "extra": {"sas_token": "?sig=s"}}, {"account_name": "acct", "sas_token": "sig=s"}),
        (
            {"extra": {"sas_token": "https://acct.blob.example/?sig=s"}},
            {"account_name": "acct", "account_host": "acct.blob.example", "sas_token": "sig=s"},
        ),
        (
            {"host": "acct", "login": "app", "password": "s", "extra": {"tenant_id": "t"}},
            {"account_name": "acct", "tenant_id": "t", "client_id": "app", "client_secret": "s"},
        ),
    ],
)
def test_azure(options, fields, expected):
    assert options("abfs://c/dq", "wasb", **fields) == expected


@pytest.mark.parametrize(("conn_type", "tenant"), [("azure", "tenantId"), ("azure_data_lake", "tenant")])
def test_an_azure_application_is_a_service_principal(options, conn_type, tenant):
    found = options("abfs://c/dq", conn_type, {tenant: "t", "account_name": "acct"}, login="app", password="s")
    assert found == {"account_name": "acct", "tenant_id": "t", "client_id": "app", "client_secret": "s"}
    assert options("abfs://c@acct.dfs.core.windows.net/dq", conn_type, login="app") == {}


@pytest.mark.parametrize(
    ("url", "conn_type", "fields", "words"),
    [
        ("s3://b", "postgres", {"login": "ann"}, "is of type 'postgres'"),
        ("s3://b", "aws", {}, "half a key"),
        ("abfs://c", "azure", {"login": "app"}, "part of a service principal"),
        ("abfs://c", "azure_data_lake", {"login": "app"}, "part of a service principal"),
        ("abfs://c", "wasb", {"extra": {"tenant_id": "t"}}, "part of a service principal"),
        ("abfs://c", "azure", {"extra": {"key_json": "hunter2"}}, "uses key_json"),
        ("sftp://b", "sftp", {}, "only for s3://"),
        ("gs://b", "google_cloud_platform", {"extra": {"keyfile_dict": "{hunter2"}}, "not JSON"),
        ("gs://b", "google_cloud_platform", {"extra": {"key_path": "hunter2"}}, "no file"),
        ("gs://b", "google_cloud_platform", {"extra": {"impersonation_chain": "a"}}, "uses impersonation_chain"),
    ],
)
def test_a_connection_that_would_sign_in_as_someone_else_is_refused(options, url, conn_type, fields, words):
    with pytest.raises(DQError, match=words) as refusal:
        options(url, conn_type, password="hunter2", **fields)
    assert "hunter2" not in str(refusal.value)


def test_a_folder_needs_no_connection():
    assert settings.storage_options("/var/dq", "none_such") == settings.storage_options("s3://b", None) == {}


def test_python_calls_take_a_connections_id_as_commands_do(monkeypatch, tmp_path):
    sqlite3.connect(tmp_path / "shop.db").executescript("CREATE TABLE orders AS SELECT NULL AS id").connection.close()
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "shop.db")}))
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "server")
    rules = {"name": "r", "rules": [{"column": "id", "check": "not_null"}]}
    assert [result.status for result in run_checks(rules, "conn:shop", table="orders").results] == ["fail"]
    assert "say which table" in run_checks(rules, "conn:shop").unreachable


def test_a_command_that_a_task_starts_does_without_airflows_database(ledger):
    record(ledger, "r1")
    hidden = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "airflow-db-not-allowed:///"}

    def verify(**settings):
        settings = {f"AIRFLOW__DQ__{name.upper()}": value for name, value in settings.items()}
        command = [Path(sys.executable).with_name("dq"), "verify", "--json"]
        return subprocess.run(command, env=os.environ | hidden | settings, capture_output=True, text=True)

    assert json.loads(verify(results_path=ledger.location).stdout)["chains"][0]["position"] == 1
    said = verify(results_path="s3://bucket/dq", results_conn_id="store").stderr
    assert """env={'AIRFLOW_CONN_STORE': "{{ conn.get('store').as_json() }}"}""" in said
    assert "Traceback" not in said


class Sts(s3.Loopback):
    def answer(self, request, headers, body):
        keys = "<AccessKeyId>dummy</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey><SessionToken/>"
        # Soon enough to be renewed at each use.
        expiry = f"<Expiration>{(now() + timedelta(minutes=5)).isoformat()}</Expiration>"
        return (
            200,
            {},
            f"<R><AssumeRoleResult><Credentials>{keys}{expiry}</Credentials></AssumeRoleResult></R>".encode(),
        )


@pytest.mark.service
def test_a_role_is_assumed_and_renewed(options, bucket):
    with Sts() as sts:
        extra = {
            "role_arn": "arn:aws:iam::000000000000:role/ledger",
            "region_name": "us-east-1",
            "endpoint_url": s3.endpoint(),
            "service_config": {"sts": {"endpoint_url": sts.endpoint}},
        }
        ledger = Ledger(bucket.url, options(bucket.url, "aws", extra, login="no-access", password="to-s3"))
        assert record(ledger, "r1").position == 1
        assert len(sts.requests) > 1


@pytest.mark.service
def test_the_command_line_reaches_s3_by_a_connection_in_airflows_database(bucket, tmp_path):
    record(bucket.ledger(), "r1")
    environment = os.environ | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__DQ__RESULTS_PATH": bucket.url,
        "AIRFLOW__DQ__RESULTS_CONN_ID": "store",
        "AWS_SECRET_ACCESS_KEY": "not this one",
    }
    stored = {"conn_type": "aws", "login": "dummy", "password": "dummy", "extra": {"endpoint_url": s3.endpoint()}}

    def run(program, *arguments):
        command = [Path(sys.executable).with_name(program), *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run("airflow", "db", "migrate").returncode == 0
    assert "no connection 'store'" in run("dq", "verify").stderr
    assert run("airflow", "connections", "add", "store", "--conn-json", json.dumps(stored)).returncode == 0
    assert json.loads(run("dq", "verify", "--json").stdout)["chains"][0]["position"] == 1
