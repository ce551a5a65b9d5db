"""The object through which a check asks for values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from dq_ledger.engine.sql.asks import Aggregate, Ask, Differences, Known, Single
from dq_ledger.engine.sql.comparison import compare
from dq_ledger.engine.sql.layers import Layers
from dq_ledger.engine.sql.rows import Layer, Rows, derived, select
from dq_ledger.engine.sql.table import Table
from dq_ledger.engine.sql.tallies import tally_sql
from dq_ledger.engine.sql.terms import FALSE, TRUE, Term
from dq_ledger.engine.sql.written import read
from dq_ledger.rules import sql as contract
from dq_ledger.rules.sql import CheckError

Tables = Callable[[str, str | None], Table]
"""Finds another table by its name and connection."""

_STAR = Term("*")


class Builder(Layers):
    """Builds the asks of one rule. `dq_ledger.rules.sql.Sql` says what each method means."""

    def __init__(
        self,
        rows: Rows,
        *,
        where: str | None = None,
        group_by: Sequence[str] = (),
        by: Term | None = None,
        tables: Tables | None = None,
        layers: Sequence[Layer] = (),
    ) -> None:
        super().__init__(rows, where=where, group_by=group_by, by=by, layers=layers)
        self.query: str | None = None
        """The user's query, if it selects the failing rows by itself."""
        self._tables = tables
        self._grouped = {name.lower() for name in group_by}

    def is_aggregate(self, sql: str) -> bool:
        parsed = read(self.dialect, sql, query=False)
        if parsed.aggregates and self.dialect.bare_columns and (bare := parsed.bare - self._grouped):
            raise CheckError(
                f"column {min(bare)!r} stands beside an aggregate, so only one row would be judged; "
                "put the aggregate in a subquery, like (SELECT AVG(x) FROM {table})"
            )
        return parsed.aggregates

    def other(self, table: str, conn_id: str | None = None, where: str | None = None) -> "Builder":
        if self._tables is None:
            raise CheckError("this check reads another table, and there is none here")
        return Builder(Rows(self._tables(table, conn_id), conn_id=conn_id).where_written(where))

    def _only(self, term: Term) -> Term:
        """The term, or NULL outside the rule's `where`, so that rules with different ones share a scan."""
        if self.where is not TRUE:
            term = self("CASE WHEN {where} THEN {x} END", term.kind, where=self.where, x=term)
        return self.named(term) if self._needs_layer(term) else term

    def _needs_layer(self, term: Term) -> bool:
        """Whether it may hold a subquery, on an engine that takes none inside an aggregate."""
        return term.written and not self.dialect.aggregates_subqueries and "SELECT" in term.sql.upper()

    def within(self, predicate: Term) -> Term:
        """The predicate, which is not even tried outside the rule's `where`, where it might raise an error."""
        if self.where is TRUE or predicate is TRUE:
            return self.all([self.where, predicate])
        nested = "CASE WHEN {where} THEN CASE WHEN {x} THEN 1 END END = 1"
        return self(nested, where=self.where, x=predicate) if predicate.written else self.all([self.where, predicate])

    def _ask(self, value: Term, *, counts: bool = False, sorts: bool = False) -> Aggregate:
        rows = replace(self.own, layers=tuple(self.layers)) if self.layers else self.scope
        return Aggregate(value, rows, counts=counts, sorts=sorts)

    def count(self, predicate: Term | None = None) -> Ask:
        if predicate is FALSE:
            return Known(0)
        if (counted := self.within(predicate or TRUE)) is TRUE:
            return self._ask(self._count(_STAR), counts=True)
        if self._needs_layer(counted):
            counted = self("{x} = 1", x=self.named(self("CASE WHEN {x} THEN 1 END", "integer", x=counted)))
        ask = self._ask(self.spelt(self.dialect.count_if, "integer", x=counted), counts=True)
        return replace(ask, predicate=counted if predicate else None)

    def aggregate(self, function: contract.Aggregate, term: Term) -> Ask:
        value = self._only(term)
        if function == "nulls":
            rows = self._count(_STAR if self.where is TRUE else self._only(Term("1")))
            ask = self._ask(self("{a} - {b}", "integer", a=rows, b=self._count(value)), counts=True)
            return replace(ask, predicate=self.within(self("{x} IS NULL", x=term)))
        if function == "count":
            return self._ask(self._count(value), counts=True)
        if function == "distinct":
            return self._ask(self._count(self._only(self.key(term)), "DISTINCT "), counts=True, sorts=True)
        value = self._nullable(value)
        if function == "stddev":
            return self._ask(self.spelt(self.dialect.stddev, "float", x=self.double(value)))
        template = function.upper() + "({x})"
        if function == "sum":
            template = self._template(self.dialect.sums, term, template)
        return self._ask(self.spelt(template, term.kind, x=value))

    def quantile(self, term: Term, q: Decimal) -> Ask:
        if self.dialect.quantile:
            return self._ask(self._quantile(self.dialect.quantile, self._nullable(self._only(term)), q), sorts=True)
        return self._ask(self._interpolated(term, [q], lambda aggregate: aggregate)[0])

    def gaps(self, term: Term, is_gap: Callable[[Term, Term], Term]) -> Ask:
        value = term if term.column else self.named(term)
        return self.count(is_gap(value, self.previous(value)))

    def repeats(self, key: Sequence[Term]) -> Ask:
        keys, alone = [self.key(term) for term in key], not (self.groups or self.by)
        present, rows = self.any([self("{x} IS NOT NULL", x=term) for term in key]), self._count(_STAR)
        if len(key) > 1 and not alone:
            return self.count(self.all([present, self("{n} > 1", n=self.occurrence(key))]))
        if len(key) > 1:
            return self._total(self("{n} - 1", n=rows), present, keys)
        dense = key[0].kind == "integer" and not key[0].reads & self.table.sparse
        if alone and dense and self.dialect.bitmap and not self.table.small:
            surplus = self("{n} - {distinct}", n=rows, distinct=self.spelt(self.dialect.bitmap, "integer", x=key[0]))
            return self._total(surplus, present, [self.spelt("{x} >> 6", "integer", x=key[0])])
        value = self._only(keys[0])
        surplus = self("{a} - {b}", "integer", a=self._count(value), b=self._count(value, "DISTINCT "))
        return self._ask(surplus, counts=True, sorts=True)

    def _total(self, each: Term, where: Term, group: Sequence[Term]) -> Single:
        groups = self.own.select([f"{each.sql} AS dq_n"], where, [term.sql for term in group])
        return self._single(select(self.dialect, ["SUM(dq_n) AS dq_n"], derived(groups)), counts=True)

    def _single(self, sql: str, *, counts: bool = False) -> Single:
        if self.by:
            raise CheckError("this check runs a query of its own, so it cannot be judged for many loads at once")
        return Single(sql, self.scope.conn_id, counts)

    def tally(self, term: Term, size: int, *, ordered: bool) -> Ask:
        return Single(tally_sql(self.own, self.by, term, size, ordered=ordered), listing=True)

    def whole(self, term: Term) -> Ask:
        return Aggregate(term, self.own)

    def value_of(self, query: str) -> Ask:
        return self._single(self.own.written(query, query=True).sql)

    def rows_of(self, query: str) -> Ask:
        self.query = self.own.written(query, query=True).sql
        return self._single(
            select(self.dialect, [f"{self._count(_STAR).sql} AS dq_n"], derived(self.query)), counts=True
        )

    def differences(self, other: "Builder", key: Sequence[str], *names: Sequence[str] | None) -> Ask:
        comparison = compare(self.own, other.own, key, *names)
        if other.scope.conn_id or not comparison.can_group:
            ours, theirs = (comparison.first_query(side) for side in (0, 1))
            return Differences(self._single(ours), other._single(theirs), comparison)
        counted = [f"{self._count(_STAR).sql} AS dq_n"]
        return self._single(select(self.dialect, counted, derived(comparison.unmatched_keys)), counts=True)

    def known(self, value: object) -> Ask:
        return Known(value)

    def finish(self, asks: Mapping[str, Ask]) -> dict[str, Ask]:
        """The asks as the planner takes them. Those of a rule with groups must all be of the same rows."""
        if self.by and any(isinstance(ask, Aggregate) and ask.rows.table is not self.table for ask in asks.values()):
            raise CheckError("this check reads another table, so it cannot be judged for many loads at once")
        if not self.groups:
            return dict(asks)
        rows, groups = replace(self.own, layers=tuple(self.layers)), tuple(term.sql for term in self.groups)
        return {
            name: replace(ask, rows=rows, groups=groups, predicate=None, sorts=False)
            if isinstance(ask, Aggregate)
            else ask
            for name, ask in asks.items()
        }
