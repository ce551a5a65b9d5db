"""fakesnow's server, which emulates Snowflake on DuckDB, with the few things added that our SQL needs and it lacks."""

import sys

import duckdb
import sqlglot
import uvicorn
from fakesnow import transforms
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
        sql = sql.replace("TRY_TO_TIMESTAMP_TZ(", "TRY_CAST(").replace(", 'AUTO')", " AS TIMESTAMP_TZ)")
        sql = sqlglot.parse_one(sql, read="snowflake").transform(known).sql("snowflake")
    try:
        return execute(cursor, sql, *args, **kwargs)
    except ProgrammingError as error:
        if "Referenced column" in error.msg:
            raise ProgrammingError(error.msg.partition("Binder Error: ")[2], errno=904, sqlstate="42000") from None
        raise
    except (duckdb.Error, sqlglot.errors.SqlglotError) as error:  # The server would answer 500, and be asked again.
        raise ProgrammingError(str(error), errno=100000, sqlstate="22000") from None


if __name__ == "__main__":
    FakeSnowflakeCursor.execute = adapted
    transforms.numeric_agg_implicit_cast = lambda node: node  # It would make a float of every sum.
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
