"""Give the checked data an address, by which two checks of the same table or file are recognised as such."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from dq_ledger.base.redact import source_address
from dq_ledger.ledger.layout import digest

_USUAL_PORTS = (5432, 3306)
# What tells one database from another, besides a connection's host and schema.
_EXTRAS = ("account", "project", "catalog", "database")
# What differs between two signed links to one object, on S3, GCS and Azure.
_SIGNING = re.compile(r"(?i)x-(amz|goog)-.*|awsaccesskeyid|googleaccessid|expires|signature|sig|s[eiprtv]|spr|sk.{1,3}")


def address_of(source: Any, table: str | None) -> dict[str, str | None]:
    """The `source`, `location` and `table` of a slice. A frame has none of them."""
    if isinstance(source, str | os.PathLike):
        given = os.fspath(source)
        name = source_address(given)
        return {"source": name, "location": _database(name) if table else _file(given, name), "table": table}
    if table and hasattr(source, "get_conn_id"):
        return {"source": source.get_conn_id(), "location": _hooked(source), "table": table}
    if table and hasattr(source, "url"):  # A SQLAlchemy engine.
        return address_of(str(source.url), table)
    return {"source": None, "location": None, "table": table}


def can_be_reopened(source: str | None, location: str | None) -> bool:
    """Whether a file's recorded name is all that it takes to read it."""
    return source is not None and "***" not in source and "#" not in (location or "")


def _file(given: str, name: str) -> str:
    if "://" not in given:
        return str(Path(name).absolute()) if "***" in name else os.path.normpath(Path(name).absolute())
    # A web address's query may choose the data, and is not recorded.
    query = urlsplit(given).query if given.lower().startswith(("http:", "https:")) else ""
    chosen = [pair for pair in parse_qsl(query, keep_blank_values=True) if not _SIGNING.fullmatch(pair[0])]
    return f"{name}#{digest(repr(chosen))[:8]}" if query else name


def _database(url: str) -> str | None:
    scheme, found, rest = url.partition("://")
    if not found or "***" in rest:
        return None
    if rest.startswith("/") and scheme.startswith(("sqlite", "duckdb")):
        return os.path.normpath(Path(rest[1:]).absolute())
    host, _, database = rest.partition("/")
    for port in _USUAL_PORTS:
        host = host.removesuffix(f":{port}")
    return "/".join(filter(None, (host, database)))


def _hooked(hook: Any) -> str | None:
    try:
        connection = hook.connection
    except Exception:  # The check will hit the same error, and report it.
        return None
    chosen = vars(hook).get("database") or vars(hook).get("schema")
    if connection.conn_type in ("sqlite", "duckdb"):
        path = connection.host or connection.schema
        return path and os.path.normpath(Path(source_address(path)).absolute())
    host = source_address(connection.host or "")
    host += f":{connection.port}" if connection.port and connection.port not in _USUAL_PORTS else ""
    parts = [host, *(connection.extra_dejson.get(key) for key in _EXTRAS), chosen or connection.schema]
    return "/".join(dict.fromkeys(str(part) for part in parts if part)) or None
