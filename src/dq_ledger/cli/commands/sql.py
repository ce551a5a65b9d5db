"""dq sql"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger
from dq_ledger.errors import DQError


def sql(
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="A query in DuckDB's SQL. Without one, a prompt opens.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write all the views as tables of a DuckDB file.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let --export write over a file.")] = False,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Query the ledger's views, such as `dq sql "FROM asset_scores"`."""
    import duckdb

    from dq_ledger.cli import sql_shell
    from dq_ledger.cli.viewing import open_views
    from dq_ledger.query.connection import export as write_file
    from dq_ledger.query.database import view_names

    if json and csv:
        raise DQError("give --json or --csv, not both")
    if export and (query or csv):
        raise DQError("--export writes all the views and takes no query; for one query's rows, use --csv > FILE")
    source = open_ledger(ledger)
    say = sql_shell.say_json if json else sql_shell.say_csv if csv else sql_shell.say_table

    def answer(connection: duckdb.DuckDBPyConnection, statement: str) -> None:
        try:
            if not connection.extract_statements(statement):
                raise DQError('the query is empty; try `dq sql "FROM asset_status"`')
            sql_shell.run(connection, statement, say)
        except duckdb.Error as error:
            unknown = isinstance(error, duckdb.CatalogException)
            hint = f"\nThe views are {', '.join(view_names(connection))}" if unknown else ""
            raise DQError(f"{error}{hint}") from None

    if export:
        connection = open_views(source)
        with output.working(f"Writing {export}"):
            write_file(connection, export.expanduser(), replace=replace)
        if json:
            output.say_json({"file": str(export), "tables": view_names(connection)})
        else:
            output.say(f"Wrote {export}")
    elif query is not None:
        answer(open_views(source), query)
    elif (json or csv) and not sys.stdin.isatty():
        answer(open_views(source), sys.stdin.read())
    else:
        sql_shell.prompt(lambda: open_views(source), answer)
