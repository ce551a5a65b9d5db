"""fakesnow's server, which emulates Snowflake on DuckDB, with the few things added that our SQL needs and it lacks."""

import sys

import duckdb
import sqlglot
import uvicorn
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.server import app
from snowflake.connector.errors import ProgrammingError
from sqlglot import exp

execute = FakeSnowflakeCursor.execute


def known(node):
    if isinstance(node, exp.Collate):  # No column has a collation here.
        return node.this.transform(known)
    return node


def adapted(cursor, sql, *args, **kwargs):
    if sql.startswith("ALTER SESSION"):
        sql = "SELECT 1"
    sql = sql.replace("CURRENT_SESSION()", "1")
    if "COLLATE(" in sql:
        sql = sqlglot.parse_one(sql, read="snowflake").transform(known).sql("snowflake")
    try:
        return execute(cursor, sql, *args, **kwargs)
    except (duckdb.Error, sqlglot.errors.SqlglotError) as error:  # The server would answer 500, and be asked again.
        raise ProgrammingError(str(error), errno=100000, sqlstate="22000") from None


if __name__ == "__main__":
    FakeSnowflakeCursor.execute = adapted
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
