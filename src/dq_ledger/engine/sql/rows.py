"""The rows that a query aggregates: a table, filtered, with columns added in layers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.table import Table
from dq_ledger.engine.sql.terms import TRUE, Term, joined
from dq_ledger.engine.sql.written import read
from dq_ledger.rules.sql import CheckError


def select(
    dialect: Dialect,
    values: Iterable[str],
    source: str,
    where: Term = TRUE,
    group: Sequence[str] = (),
    having: Term = TRUE,
) -> str:
    """One SELECT, from pieces that are in the dialect already."""
    tree = exp.Select(expressions=[exp.Var(this=value) for value in values], from_=exp.From(this=exp.Var(this=source)))
    if where != TRUE:
        tree.set("where", exp.Where(this=exp.Var(this=where.sql)))
    if group:
        tree.set("group", exp.Group(expressions=[exp.Var(this=key) for key in group]))
    if having != TRUE:
        tree.set("having", exp.Having(this=exp.Var(this=having.sql)))
    return tree.sql(dialect.sqlglot, copy=False)


def derived(query: str, alias: str = "dq_rows") -> str:
    """A query, for a FROM clause. Not every engine takes AS there."""
    return f"({query}) {alias}"


def first_rows(dialect: Dialect, query: str, count: int) -> str:
    """At most `count` of a query's rows."""
    tree = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Var(this=derived(query))))
    return tree.limit(count, copy=False).sql(dialect.sqlglot, copy=False)


def each_set(count: int) -> str:
    """A join that repeats each row, numbered in `dq_set`, so that one scan can be grouped in several ways."""
    numbers = " UNION ALL ".join(f"SELECT {number} AS dq_set" for number in range(count))
    return f"CROSS JOIN {derived(numbers, 'dq_sets')}"


@dataclass(frozen=True)
class Layer:
    """Columns to add to each row, by expressions or by a join that never adds or drops a row."""

    columns: tuple[str, ...] = ()
    join: str = ""
    values: tuple[str, str] | None = None
    """A name and an expression on the table, if the columns are aggregates over that one's different values."""


@dataclass(frozen=True)
class Rows:
    """Some rows of a table."""

    table: Table
    where: Term = TRUE
    layers: tuple[Layer, ...] = ()
    conn_id: str | None = None
    """The connection that has the table, if it is not the source."""

    def filtered(self, where: Term) -> "Rows":
        """Those for which this is true too."""
        return self if where is TRUE else replace(self, where=joined("AND", [self.where, where]))

    def select(self, values: Iterable[str], where: Term = TRUE, group: Sequence[str] = ()) -> str:
        """A query over the rows. Its own `where` may use the layers' columns."""
        table, source, inner = self.table, self.table.relation, self.where
        layers = [layer for layer in self.layers if not layer.values]
        if len(layers) < len(self.layers):
            layers.insert(0, Layer(join=f"CROSS JOIN {derived(self._of_values(), 'dq_values')}"))
        if layers and layers[0].join and inner is not TRUE:  # Unqualified, `where` must see one table.
            source, inner = derived(select(table.dialect, ["*"], source, inner), table.alias), TRUE
        for layer in layers:
            query = select(table.dialect, ["*", *layer.columns], f"{source} {layer.join}".rstrip(), inner)
            source, inner = derived(query, table.alias), TRUE
        return select(table.dialect, values, source, joined("AND", [inner, where]), group)

    def _of_values(self) -> str:
        """One row with the columns of all layers that have `values`, from one scan. Only different values are sorted.

        Each has its value under its name, the next lower as `NAME_before`, the number of rows up to it as
        `dq_place`, and that of all rows that have a value as `dq_total`.
        """
        dialect, values = self.table.dialect, dict(layer.values for layer in self.layers if layer.values)
        apart = [f"CASE WHEN dq_set = {n} THEN {sql} END AS {name}" for n, (name, sql) in enumerate(values.items())]
        rows = replace(self, layers=(Layer(join=each_set(len(values))),)).select(["dq_set", *apart])
        keys, present = ["dq_set", *values], joined("OR", [Term(f"{name} IS NOT NULL") for name in values])
        counts = select(dialect, [*keys, "COUNT(*) AS dq_n"], derived(rows), present, keys)
        ordered = f"PARTITION BY dq_set ORDER BY {', '.join(values)}"
        windows = [f"LAG({name}) OVER ({ordered}) AS {name}_before" for name in values]
        windows += [f"SUM(dq_n) OVER ({ordered} ROWS UNBOUNDED PRECEDING) AS dq_place"]
        placed = select(
            dialect, [*values, *windows, "SUM(dq_n) OVER (PARTITION BY dq_set) AS dq_total"], derived(counts)
        )
        return select(
            dialect, [each for layer in self.layers if layer.values for each in layer.columns], derived(placed)
        )

    def written(self, sql: str, *, query: bool = False) -> Term:
        """A user's expression or query, in which `{table}` stands for these rows."""
        table, parsed = self.table, read(self.table.dialect, sql, query=query)
        for column in table.columns if parsed.ordered else ():
            if column.doubt and column.name.lower() in parsed.ordered:
                raise CheckError(column.doubt)
            if column.mixed and column.name.lower() in parsed.ordered:
                problem = f"column {column.name!r} is text, since not all of its cells are plain numbers or dates"
                raise CheckError(f"{problem}; use the check between or compare, or cast it in the SQL")
        if name := next((name for name in parsed.shadows if name == table.relation.strip('"`[]').lower()), None):
            raise CheckError(f"WITH {name} hides the table that {{table}} stands for; give it another name")
        text = parsed.pieces[0]
        if parsed.uses:
            rows = self.select([table.visible if table.hides else "*"])
            spelt = {"table": derived(rows, table.alias), "aliased": f"({rows})", "qualifier": table.alias}
            text += "".join(spelt[use] + piece for use, piece in zip(parsed.uses, parsed.pieces[1:], strict=True))
        return Term(text, atomic=False, written=True)

    def where_written(self, sql: str | None) -> "Rows":
        """Those for which a user's predicate, if there is one, is true."""
        return self.filtered(self.written(sql)) if sql and sql.strip() else self
