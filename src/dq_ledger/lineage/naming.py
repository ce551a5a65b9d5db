"""Name checked data as OpenLineage's naming conventions do, so that it is the node which other tools write."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from dq_ledger.base.redact import source_address
from dq_ledger.ledger.runs import Dataset

# By SQLAlchemy's name: OpenLineage's scheme, the default port and the default schema.
_DATABASES = {
    "postgresql": ("postgres", 5432, "public"),
    "postgres": ("postgres", 5432, "public"),
    "mysql": ("mysql", 3306, None),
    "mariadb": ("mysql", 3306, None),
    "mssql": ("mssql", 1433, "dbo"),
    "redshift": ("redshift", 5439, "public"),
    "trino": ("trino", 8080, None),
    "clickhousedb": ("clickhouse", 8123, None),
}
_BUCKETS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "abfs": "abfss", "abfss": "abfss"}
_CLUSTER = re.compile(r"([^.]+)\.[^.]+\.([^.]+)\.redshift(?:-serverless)?\.amazonaws\.com(?:\.cn)?")
_PART = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^]]+)\]|([^.]+)')


def dataset_of(source: object, table: str | None) -> Dataset | None:
    """The name of a path, a URL or a table at a database URL. None for any other source. It asks no server."""
    if table and (isinstance(source, str) or type(source).__module__.startswith("sqlalchemy.engine.url")):
        return _at_url(source, table)
    return _file(os.fspath(source)) if isinstance(source, str | os.PathLike) else None


def asset_dataset(asset: str) -> Dataset:
    """What stands in for data that has no name of its own, such as a frame."""
    return Dataset(namespace="dq-ledger", name=asset)


def table_parts(table: str) -> list[str]:
    """The parts of a dotted name, without their quotes."""
    return ["".join(groups).strip() for groups in _PART.findall(table)]


def table_dataset(namespace: str, table: str, *defaults: str | None) -> Dataset:
    """`defaults` are the database and the schema that the table is in unless its name says otherwise."""
    parts, known = table_parts(table), [default for default in defaults if default]
    return Dataset(namespace=namespace, name=".".join([*known[: max(len(known) + 1 - len(parts), 0)], *parts]))


def _at_url(source: object, table: str) -> Dataset | None:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(source_address(str(source)))
    except (ArgumentError, ValueError):
        return None
    backend = url.get_backend_name()
    if backend in ("sqlite", "duckdb"):
        return table_dataset(f"{backend}:{Path(url.database or '').absolute()}", table)
    if backend == "bigquery":  # The host is the project, and one pair of quotes may hold a whole name.
        return table_dataset("bigquery", table.replace("`", ""), url.host, url.host and (url.database or "default"))
    scheme, port, schema = _DATABASES.get(backend, (backend, None, None))
    host, defaults = url.host or "localhost", [url.database, schema]
    if backend in ("snowflake", "trino"):
        database, _, schema = (url.database or "").partition("/")
        defaults = [database, schema or ("public" if backend == "snowflake" else "default")] if database else []
    if backend == "databricks":
        defaults = [url.normalized_query.get(key, (None,))[0] for key in ("catalog", "schema")]
    if backend == "snowflake":
        defaults = [each and each.upper() for each in defaults]
        return table_dataset(f"snowflake://{_account(host)}", _folded(table, str.upper), *defaults)
    if backend == "redshift" and (cluster := _CLUSTER.fullmatch(host)):
        host = ".".join(cluster.groups())
    authority = ":".join(str(part) for part in (host, url.port or port) if part)
    table = _folded(table, str.lower) if scheme in ("postgres", "redshift", "trino") else table
    return table_dataset(f"{scheme}://{authority}", table, *defaults)


def _folded(table: str, fold: Callable[[str], str]) -> str:
    """The name as an engine keeps it that folds the case of what is not in quotes."""
    return _PART.sub(lambda part: fold(part[0]) if part[4] else part[0], table)


def _account(host: str) -> str:
    """Snowflake's organization-account, or else its locator.region.cloud, as Airflow's provider completes it."""
    parts = host.lower().removesuffix(".snowflakecomputing.com").removesuffix(".privatelink").split(".")
    if len(parts) == 1 and re.search("[-_]", parts[0]):
        return parts[0]
    return ".".join([*parts, *("us-west-1", "aws")[len(parts) - 1 :]])


def _file(location: str) -> Dataset:
    location = source_address(location)
    scheme, is_url, rest = location.partition("://")
    if not is_url or scheme in ("file", "local"):
        # pathlib would keep "..", or follow links, and it raises for a name like ~draft.csv.
        return Dataset(namespace="file", name=os.path.abspath(os.path.expanduser(rest or location)))  # noqa: PTH100, PTH111
    authority, _, path = rest.partition("/")
    if scheme in _BUCKETS:
        return Dataset(namespace=f"{_BUCKETS[scheme]}://{authority}", name=path or "/")
    # A user's name or a query may be a credential.
    host = authority.partition("?")[0].rpartition("@")[2]
    return Dataset(namespace=f"{scheme}://{host}", name=f"/{path.partition('?')[0]}")
