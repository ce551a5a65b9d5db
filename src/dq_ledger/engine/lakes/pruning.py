"""Leave out the files of a table whose partition values or statistics show that `where` is true of no row."""

from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_ledger.engine.files.context import ReadContext, folded
from dq_ledger.engine.lakes.lake import Lake, LiveFile, is_text
from dq_ledger.engine.sql.user_sql import parse
from dq_ledger.rules.sql import CheckError

# The database is not locked yet, so nothing but these is run: no subquery and no function.
_CONSTANT = (
    exp.Literal,
    exp.Boolean,
    exp.Neg,
    exp.Paren,
    exp.Cast,
    exp.DataType,
    exp.Interval,
    exp.Var,
    exp.Add,
    exp.Sub,
)
# What a file's bounds must meet, for a column on the left of a comparison.
_NEEDS = {
    exp.EQ: "{low} <= {value} AND {high} >= {value}",
    exp.LT: "{low} < {value}",
    exp.LTE: "{low} <= {value}",
    exp.GT: "{high} > {value}",
    exp.GTE: "{high} >= {value}",
}
_MIRRORED: dict[Any, Any] = {exp.EQ: exp.EQ, exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}


def files_in_scope(work: ReadContext, lake: Lake, where: str | None) -> list[LiveFile]:
    """The live files that may hold a row for which `where` is true."""
    test, condition = _BoundsTest(lake.schema), "true"
    with suppress(SqlglotError, CheckError):  # The engine says what is wrong with it.
        condition = test.of(parse(where or "true", "duckdb", query=False))
    files = lake.live_files(test.columns)
    if not test.columns:
        return files
    bounds = {"file": pa.array(range(len(files)))}
    for number, name in enumerate(test.columns):
        kind = lake.schema.field(name).type
        bounds[f"low{number}"] = pa.array([file.bounds[name].low for file in files], kind)
        bounds[f"high{number}"] = pa.array([file.bounds[name].high for file in files], kind)
    work.connection.register("dq_bounds", pa.table(bounds))
    try:
        kept = work.rows(f"SELECT file FROM dq_bounds WHERE ({condition}) IS NOT FALSE ORDER BY file")
    except (duckdb.BinderException, duckdb.ConversionException):
        return files
    finally:
        work.connection.unregister("dq_bounds")
    return [files[number] for (number,) in kept]


class _BoundsTest:
    """Turns a condition on rows into one on bounds, which is false only if no row between them meets the first."""

    def __init__(self, schema: Any) -> None:
        self._fields = {folded(field.name): field for field in schema}
        self.columns: list[str] = []

    def of(self, node: Any) -> str:
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            return f"({f' {node.key} '.join(self.of(part) for part in node.flatten())})"
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            low, high = node.args["low"], node.args["high"]
            return f"({self._compared(node.this, exp.GTE, low)} AND {self._compared(node.this, exp.LTE, high)})"
        if isinstance(node, exp.In) and node.expressions:
            return f"({' OR '.join(self._compared(node.this, exp.EQ, value) for value in node.expressions)})"
        if type(node) not in _NEEDS:
            return "true"
        if node.left.find(exp.Column):
            return self._compared(node.left, type(node), node.right)
        return self._compared(node.right, _MIRRORED[type(node)], node.left)

    def _compared(self, side: Any, comparison: Any, value: Any) -> str:
        as_date = type(side) is exp.Cast and side.is_type("date")
        column = side.this if as_date else side
        field = self._fields.get(folded(column.name)) if isinstance(column, exp.Column) and not column.table else None
        if field is None or not all(isinstance(node, _CONSTANT) for node in value.walk()):
            return "true"
        # Text that is cast, to a number or a date, is no longer in the order of its bounds.
        if (is_text(field.type) and not value.is_string) or (as_date and not pa.types.is_temporal(field.type)):
            return "true"
        if field.name not in self.columns:
            self.columns.append(field.name)
        low, high = (f"{end}{self.columns.index(field.name)}{'::DATE' * as_date}" for end in ("low", "high"))
        needs = _NEEDS[comparison].format(low=low, high=high, value=exp.paren(value).sql("duckdb"))
        return f"({needs})"
