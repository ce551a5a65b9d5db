"""The errors that users see, and the commands that they name when a package is missing.

Each message says what happened, where, and what to do.
"""

from typing import Any


class DQError(Exception):
    """The base of every error that dq-ledger raises on purpose.

    Examples:
        >>> try:
        ...     run_checks("missing.yaml", "orders.parquet")
        ... except DQError as error:
        ...     print(type(error).__name__)
        RuleError
    """


class RuleError(DQError, ValueError):
    """A rule or a rule file is wrong."""


class SourceError(DQError):
    """The data to check cannot be reached or read."""


class PolicyError(DQError, ValueError):
    """A gate's policy is wrong."""


class LedgerError(DQError):
    """The ledger cannot be read or written."""


class LedgerDamageError(LedgerError):
    """An object of the ledger is missing, or is not as it was written."""


class DataQualityError(DQError):
    """The data was blocked.

    Args:
        message: What blocked it.
        report: The `Report` or `ScreenReport`. It is kept as the attribute `report`.

    Examples:
        >>> try:
        ...     run_checks("orders.yaml", [{"id": 1, "amount": -5}]).raise_on_block()
        ... except DataQualityError as error:
        ...     print(error.report.failed_rules)
        ['amount_between']
    """

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class GateClosedError(DQError):
    """A gate is closed, and its task was told to fail."""


class NoSuchFileError(SourceError):
    """A path names no file."""


_OURS = "'airflow-dq-ledger[{}]'"
# Where a package is not named after its module.
_DRIVERS = {
    "psycopg": _OURS.format("postgres"),
    "pymysql": _OURS.format("mysql"),
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
    "redshift_connector": "redshift-connector",
    "snowflake": "snowflake-connector-python",
    "databricks": "databricks-sql-connector",
}
# The URL schemes that SQLAlchemy learns from another package.
_SCHEMES = {
    "snowflake": "snowflake-sqlalchemy",
    "bigquery": "sqlalchemy-bigquery",
    "redshift": "sqlalchemy-redshift",
    "databricks": "databricks-sqlalchemy",
    "trino": "'trino[sqlalchemy]'",
    "clickhousedb": "'clickhouse-connect[sqlalchemy]'",
    "clickhouse": "clickhouse-sqlalchemy",
}
_PROVIDERS = {
    **{name: name for name in ("mysql", "sqlite", "duckdb", "snowflake", "databricks", "trino", "odbc", "jdbc")},
    "mssql": "microsoft-mssql",
    "redshift": "amazon",
    "gcpbigquery": "google",
    "google_cloud_platform": "google",
    "clickhouse": "clickhousedb",
}


def install_extra(extra: str) -> str:
    return f"pip install {_OURS.format(extra)}"


def install_driver(module: str) -> str:
    return f"pip install {_DRIVERS.get(module, module)}"


def install_scheme(scheme: str) -> str:
    return f"pip install {_SCHEMES[scheme]}" if scheme in _SCHEMES else "correct the URL, or install its driver"


def install_provider(conn_type: str) -> str:
    if conn_type == "postgres":
        return install_extra("postgres")
    if conn_type in _PROVIDERS:
        return f"pip install apache-airflow-providers-{_PROVIDERS[conn_type]}"
    return "correct the type, or install its provider"
