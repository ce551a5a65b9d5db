"""Airflow connections as fsspec options."""

import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from support import s3
from support.histories import record

from dq_ledger import DQError, Ledger
from dq_ledger.airflow import settings
from dq_ledger.times import now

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


@pytest.mark.parametrize(
    ("url", "conn_type", "fields", "words"),
    [
        ("s3://b", "postgres", {"login": "ann"}, "is of type 'postgres'"),
        ("s3://b", "aws", {}, "half a key"),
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
