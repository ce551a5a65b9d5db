"""What is not installed is named, with its command. .ci/wheel tries the extras where they are really missing."""

import sys

import pytest

from dq_ledger import DQError
from dq_ledger.airflow.hooks import database_hook


@pytest.mark.parametrize(
    ("scheme", "module", "remedy"),
    [
        ("postgresql", "psycopg", "pip install 'airflow-dq-ledger[postgres]'"),
        ("mysql+mysqldb", "MySQLdb", "pip install mysqlclient"),
        ("mssql+pymssql", "pymssql", "pip install pymssql"),
        ("snowflake", "snowflake", "pip install snowflake-sqlalchemy"),
        ("postgers", "postgers", "correct the URL"),
    ],
)
def test_a_missing_driver_is_named_as_pip_knows_it(dq, tmp_path, monkeypatch, scheme, module, remedy):
    monkeypatch.setitem(sys.modules, module, None)
    (rules := tmp_path / "rules.yaml").write_text("name: r\nrules: [{column: id, check: not_null}]")
    ran = dq("check", rules, f"{scheme}://127.0.0.1:9/shop", "--table", "orders")
    assert ran.status == 2 and remedy in ran.err


@pytest.mark.parametrize(
    ("conn_type", "remedy"),
    [("mssql", "pip install apache-airflow-providers-microsoft-mssql"), ("postgers", "correct the type")],
)
def test_a_connection_without_its_provider_names_it(monkeypatch, conn_type, remedy):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", f"{conn_type}://127.0.0.1:9/shop")
    with pytest.raises(DQError, match=remedy):
        database_hook("warehouse")
