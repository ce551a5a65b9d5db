"""The options that name the data that a command reads."""

from typing import Annotated, Any

import typer

from dq_ledger.cli.options import pairs
from dq_ledger.host import host

SourceArgument = Annotated[
    str,
    typer.Argument(metavar="SOURCE", help="A path, glob or fsspec URL; with --table, a SQLAlchemy URL or conn:ID."),
]
TableOption = Annotated[str | None, typer.Option("--table", metavar="NAME", help="The table, in a database SOURCE.")]
WhereOption = Annotated[str | None, typer.Option("--where", metavar="SQL", help="Read only these rows.")]
ReaderOption = Annotated[
    list[str] | None,
    typer.Option("--reader", metavar="KEY=VALUE", help="How files are read, like encoding=cp1252. Repeatable."),
]
TimeoutOption = Annotated[str | None, typer.Option(metavar="1h", help="The time limit of each query.")]


def reader_options(given: list[str] | None) -> dict[str, str]:
    """What the engine takes for the --reader options."""
    return pairs(given, "--reader", "KEY=VALUE", "encoding=cp1252")


def reading(table: str | None, where: str | None, reader: list[str] | None, timeout: str | None) -> dict[str, Any]:
    """The keywords that say which rows to read, and how."""
    how = {"reader": reader_options(reader), "connections": database_hook, "query_timeout": timeout}
    return {"table": table, "where": where, **how}


def open_source(source: str, table: str | None) -> Any:
    """What the engine takes for a SOURCE argument."""
    from dq_ledger.engine.sources.opening import resolved

    return resolved(source, table is not None)


def database_hook(conn_id: str) -> Any:
    """The hook of an Airflow connection. Airflow is imported only if a command needs one."""
    return host().database_hook(conn_id)
