"""List a database's tables."""

from contextlib import closing
from typing import Any

from dq_ledger.engine.sources import database
from dq_ledger.engine.sources.failures import QueryError
from dq_ledger.engine.sources.opening import resolved
from dq_ledger.engine.sources.source import Limits
from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.table import name_parts
from dq_ledger.engine.sql.terms import Term, fill, identifier
from dq_ledger.errors import SourceError


def list_tables(source: Any, schema: str | None = None) -> dict[str, str]:
    """The tables and views of a schema, or of the connection's own: each one's name, and that name as a check takes it.

    >>> list_tables("sqlite:///shop.db", "main")
    {'Order Lines': 'main."Order Lines"', 'orders': 'main.orders'}
    """
    data = resolved(source, True)
    with closing((database.from_url if isinstance(data, str) else database.from_hook)(data, Limits())) as opened:
        dialect = opened.dialect
        parts = name_parts(dialect, schema) if schema else []
        holes = {
            "schema": parts[-1][0] if parts else Term(dialect.current_schema),
            "database": Term("".join(f"{sql}." for _, sql in parts[:-1])),
            "prefix": Term("".join(f"{sql}." for _, sql in parts)),
        }
        try:
            rows = opened.session.fetch(fill(dialect, dialect.listing, "other", holes).sql)
        except QueryError as error:
            raise SourceError(f"the tables cannot be listed: {error}; name their schema with --schema") from None
    names = sorted(row[0].decode() if isinstance(row[0], bytes) else row[0] for row in rows)
    return {name: f"{schema}." * bool(schema) + _as_written(dialect, name) for name in names}


def _as_written(dialect: Dialect, name: str) -> str:
    is_plain = name.isidentifier() and (dialect.fold is None or dialect.fold(name) == name)
    return name if is_plain else identifier(dialect, name)
