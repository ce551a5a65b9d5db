"""The `key=value` folders of a Hive layout: their columns, and which of them a partition's `where` rules out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import duckdb
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_ledger.engine.files.context import ReadContext, ReaderOptions, describe, quoted, sql
from dq_ledger.engine.files.inference import Inference
from dq_ledger.engine.files.listing import File
from dq_ledger.engine.files.raw_table import RawTable
from dq_ledger.engine.sql.user_sql import parse
from dq_ledger.rules.sql import CheckError

# The connection can still open any file, so only these nodes are run: no subquery, and no function call.
_SIMPLE = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Neg, exp.Paren, exp.Cast, exp.DataType),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In, exp.Between, exp.Is, exp.And, exp.Or, exp.Not),
    *(exp.Add, exp.Sub, exp.Interval, exp.Var, exp.DateTrunc, exp.TimestampTrunc),
)


@dataclass(frozen=True)
class Partitions:
    """The files that can hold rows in scope, and the type of each key."""

    files: list[File]
    types: dict[str, str]

    def column(self, key: str, number: str) -> str:
        """The SQL of a key's value, given that of a file's place among `files`."""
        values = [file.keys.get(key) for file in self.files]
        value = sql("{x}", x=values[0]) if len(set(values)) == 1 else f"{sql('[{x}]', x=values)}[{number} + 1]"
        return f"CAST({value} AS {self.types[key]}) AS {quoted(key)}"


def partitions(context: ReadContext, files: list[File], where: str | None, name: str) -> Partitions:
    """Type the keys as cells are typed, and leave out the files whose keys fail a part of `where`."""
    keys = list({key.lower(): key for file in files for key in file.keys}.values())
    raw = RawTable(replace(context, options=ReaderOptions(null_values=())), f"{name}_keys")
    lists = (sql("UNNEST([{x}])", x=[file.keys.get(key) for file in files]) for key in keys)
    raw.add(keys, f"SELECT UNNEST(RANGE({len(files)})), {', '.join(lists)}")
    typed = Inference(raw).typed()
    found = describe(context.connection, f"(SELECT {', '.join(typed.selected)} FROM {raw.table})")
    types = {
        key: described.type if column.text and not column.plain else "VARCHAR"
        for key, column, described in zip(keys, typed.columns, found, strict=False)
    }
    every, kept = Partitions(files, types), set(range(len(files)))
    columns = ", ".join(every.column(key, "dq_file") for key in keys)
    for condition in simple_conditions(where):
        with suppress(duckdb.BinderException, duckdb.ConversionException):  # It is about other columns.
            query = f"SELECT dq_file FROM (SELECT dq_file, {columns} FROM {raw.table}) {name} WHERE {condition}"
            kept &= {row[0] for row in context.rows(query)}
    # If no file is left, keep one, so that the table still has its columns.
    return Partitions([files[number] for number in sorted(kept)] or files[-1:], types)


def simple_conditions(where: str | None, about: Sequence[str] | None = None) -> list[str]:
    """The parts of `where` that each row must meet, and that are safe to run. With `about`, those on these columns."""
    try:
        tree = parse(where or "true", "duckdb", query=False).unnest()
    except (SqlglotError, CheckError):
        return []  # The engine says what is wrong with it.
    parts = list(tree.flatten()) if isinstance(tree, exp.And) else [tree]
    if about is not None:
        names = {name.lower() for name in about}
        parts = [part for part in parts if names & {column.name.lower() for column in part.find_all(exp.Column)}]
    return [part.sql("duckdb") for part in parts if all(isinstance(node, _SIMPLE) for node in part.walk())]
