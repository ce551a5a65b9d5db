"""The object through which a check asks for values, and the windows and joins that some values need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from dq_ledger.engine.sql.asks import Aggregate, Ask, Differences, Known, Single
from dq_ledger.engine.sql.comparison import compare
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.engine.sql.ranks import commonest, ranked
from dq_ledger.engine.sql.table import Layer, Rows, Table, derived, select
from dq_ledger.engine.sql.terms import FALSE, TRUE, Term, identifier
from dq_ledger.engine.sql.user_sql import parse_user_sql
from dq_ledger.rules import sql as contract
from dq_ledger.rules.sql import CheckError


def tally_sql(rows: Rows, by: Term | None, term: Term, size: int, *, ordered: bool) -> str:
    """The SQL of `dq_ledger.rules.sql.Sql.tally`. With `by`, each row opens with that term's value."""
    sql, dialect = Expressions(rows), rows.table.dialect
    named = {"dq_by": by.sql} if by else {}
    keys, within = list(named), "PARTITION BY dq_by " if by else ""
    selected = [f"{value} AS {name}" for name, value in (named | {"dq_value": term.sql}).items()]
    values = rows.select(selected, sql("{x} IS NOT NULL", x=term))
    count = sql.in_dialect(dialect.count, "integer", x=Term("*")).sql
    counts = select(dialect, [*keys, "dq_value", f"{count} AS dq_n"], derived(values), group=[*keys, "dq_value"])
    if ordered:
        place = f"SUM(dq_n) OVER ({within}ORDER BY dq_value ROWS UNBOUNDED PRECEDING)"
        # The least value, and each whose rows reach another `size`th of all.
        kept = "{place} = {n} OR ({place} * {size}) % {total} < {n} * {size}"
    else:
        place, kept = f"ROW_NUMBER() OVER ({within}ORDER BY dq_n DESC, dq_value)", "{place} <= {size}"
    columns = [*keys, "dq_value", "dq_n"]
    windows = [f"{place} AS dq_place", f"SUM(dq_n) OVER ({within}) AS dq_total"]
    if dialect.billed:
        placed = ranked(dialect, counts, keys, ["dq_value"]) if ordered else commonest(dialect, counts, keys, size)
    else:
        placed = select(dialect, [*columns, *windows], derived(counts))
    where = sql(kept, size=size, **{name: Term(f"dq_{name}") for name in ("place", "n", "total")})
    return select(dialect, [*columns, "dq_place", "dq_total"], derived(placed), where)


class Layers(Expressions):
    """Builds terms on the rows of one rule. `dq_ledger.rules.sql.Sql` says what each method means.

    With `by`, the rows of each value of that term are as a table of their own.
    """

    def __init__(
        self,
        rows: Rows,
        *,
        where: str | None = None,
        group_by: Sequence[str] = (),
        by: Term | None = None,
        layers: Sequence[Layer] = (),
    ) -> None:
        super().__init__(rows)
        self.where = rows.written(where) if where and where.strip() else TRUE
        self.groups = tuple(self.key(self.column(name)) for name in group_by)
        self.by = by
        self.layers = list(layers)

    @property
    def own(self) -> Rows:
        """The rows in the rule's scope."""
        return self.scope.filtered(self.where)

    def written(self, sql: str) -> Term:
        return self.own.written(sql)

    def _count(self, term: Term, prefix: str = "") -> Term:
        return self.in_dialect(self.dialect.count.replace("{x}", prefix + "{x}"), "integer", x=term)

    def _name(self, *parts: str) -> str:
        """A name for the next layer, which is made of these pieces of SQL."""
        return f"dq_{len(self.layers)}"

    def _append(self, layer: Layer) -> None:
        if layer not in self.layers:
            self.layers.append(layer)

    def _add(self, *terms: Term, join: Callable[[list[str]], str] | None = None, alias: str = "") -> list[Term]:
        alias = alias or self._name(*(term.sql for term in terms))
        names = [f"{alias}_{index}" for index in range(len(terms))]
        selected = [f"{term.sql} AS {name}" for term, name in zip(terms, names, strict=True)]
        self._append(Layer(join=join(selected)) if join else Layer(tuple(selected)))
        return [Term(name, term.kind, written=term.written) for term, name in zip(terms, names, strict=True)]

    def _over(self, function: Term, partition: Sequence[Term] = (), order: Term | None = None) -> Term:
        inside = [self("CASE WHEN {x} THEN 1 ELSE 0 END", x=self.where)] if self.where is not TRUE else []
        keys = list(map(self._joinable, [*filter(None, [self.by]), *self.groups, *inside, *partition]))
        keys = [self.in_dialect(self.dialect.partition_keys.get(key.kind, "{x}"), key.kind, x=key) for key in keys]
        clauses = " ".join(["PARTITION BY {keys}"] * bool(keys) + ["ORDER BY {order}"] * bool(order))
        call = replace(function, atomic=True)
        return self.in_dialect(f"{{call}} OVER ({clauses})", function.kind, call=call, keys=keys, order=order)

    def _sorted(self, function: Term, term: Term) -> Term:
        return self._over(function, [self("CASE WHEN {x} IS NULL THEN 1 ELSE 0 END", x=term)], term)

    def _nullable(self, term: Term) -> Term:
        return self.in_dialect(self.dialect.nullable, term.kind, x=term) if self.dialect.nullable else term

    def named(self, term: Term) -> Term:
        return self._add(term)[0]

    def group_total(self, term: Term) -> Term:
        """The sum over the rows in scope of each row's group."""
        return self.named(self._over(self("SUM({x})", "integer", x=term)))

    def previous(self, term: Term) -> Term:
        return self.named(self._sorted(self.in_dialect("LAG({x})", term.kind, x=self._nullable(term)), term))

    def occurrence(self, key: Sequence[Term]) -> Term:
        keys = [self.key(term) for term in key]
        order = Term(identifier(self.dialect, self.table.order)) if self.table.order else self._joinable(keys[0])
        return self.named(self._over(Term("ROW_NUMBER()", "integer"), keys, order))

    def _interpolated(self, term: Term, qs: Sequence[Decimal], spread: Callable[[Term], Term]) -> list[Term]:
        """Quantiles from the rank of each value, for engines that have none or none for each group."""
        value = self.double(term)
        rank, count = self._add(self._sorted(Term("ROW_NUMBER()"), term), self._over(self._count(term)))
        results = []
        for q in qs:
            # With a point, since MySQL's ranks are unsigned and may not be taken from a whole number.
            ahead = self("{q} * ({count} - 1) + 1.0 - {rank}", "decimal", q=q, count=count, rank=rank)
            # Each sum is of one row. MIN and MAX would do, but over a window MariaDB takes quadratic time for them.
            below = "SUM(CASE WHEN {ahead} >= 0 AND {ahead} < 1 AND {x} IS NOT NULL THEN {picked} END)"
            low, part = (spread(self(below, ahead=ahead, x=value, picked=picked)) for picked in (value, ahead))
            high = spread(self("SUM(CASE WHEN {ahead} > -1 AND {ahead} <= 0 THEN {x} END)", ahead=ahead, x=value))
            between = "CASE WHEN {low} = {high} THEN {low} ELSE {low} + {part} * ({high} - {low}) END"
            results.append(self(between, "float", low=low, high=high, part=part))
        return results

    def _quantile(self, template: str, term: Term, q: Decimal) -> Term:
        return self.in_dialect(template, "float", x=self.double(term), q=q)

    def quantiles(self, term: Term, *qs: Decimal) -> Sequence[Term]:
        if self.groups or self.by or not self.dialect.quantile:
            return self._add(*self._interpolated(term, qs, self._over))
        values, alias = [self._quantile(self.dialect.quantile, term, q) for q in qs], f"dq_{len(self.layers)}"
        return self._add(*values, join=lambda selected: f"CROSS JOIN {derived(self.own.select(selected), alias)}")

    def _joinable(self, term: Term) -> Term:
        return self.in_dialect(self.dialect.join_key, "text", x=term) if term.kind == "text" else term

    def is_elsewhere(self, key: Sequence[Term]) -> Term | None:
        if self.scope.where is TRUE and not (self.by or self.groups):
            return None
        keys, rows = [self._joinable(self.key(term)) for term in key], self._count(Term("*"))
        whole = Rows(self.table, self.where)
        if len(keys) == 1 and self.scope.where is not TRUE and self.dialect.splits:  # An index can find these.
            whole = whole.filtered(
                self.in_dialect("{x} IN ({own})", "boolean", x=keys[0], own=Term(self.own.select([keys[0].sql])))
            )
        alias = self._name("elsewhere", whole.select(term.sql for term in keys))
        on = self.all([self("{a} = {b}", a=Term(f"{alias}_{n}"), b=term) for n, term in enumerate(keys)])

        def join(selected: list[str]) -> str:
            counts = whole.select(selected, group=[term.sql for term in keys])
            repeated = select(self.dialect, ["*"], derived(counts), Term(f"{alias}_{len(keys)} > 1"))
            return f"LEFT JOIN {derived(repeated, alias)} ON {on.sql}"

        in_table = self._add(*keys, rows, join=join, alias=alias)[-1]
        return self("COALESCE({all}, 0) > {own}", all=in_table, own=self.named(self._over(rows, [*map(self.key, key)])))

    def is_missing_from(self, other: "Layers", pairs: Sequence[tuple[Term, Term]]) -> Term:
        pairs = [(self._joinable(our), self._joinable(their)) for our, their in pairs]
        theirs = [their for _, their in pairs]
        alias = self._name(other.own.select(term.sql for pair in pairs for term in pair))
        on = self.all([self("{a} = {b}", a=Term(f"{alias}_{n}"), b=our) for n, (our, _) in enumerate(pairs)])

        def join(selected: list[str]) -> str:
            keys = other.own.select(selected, group=[their.sql for their in theirs])
            return f"LEFT JOIN {derived(keys, alias)} ON {on.sql}"

        # Where an outer join finds no row, ClickHouse and its like give each type's default instead of NULL.
        found = self._add(*theirs, other._count(Term("*")), join=join, alias=alias)[-1]
        return self("COALESCE({x}, 0) = 0", x=found)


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
        builders: Callable[[Rows], type["Builder"]] = lambda _: Builder,
        layers: Sequence[Layer] = (),
    ) -> None:
        super().__init__(rows, where=where, group_by=group_by, by=by, layers=layers)
        self.query: str | None = None
        """The user's query, if it selects the failing rows by itself."""
        self._tables, self._builders = tables, builders
        self._others: list[Builder] = []
        self._grouped = {name.lower() for name in group_by}

    def is_aggregate(self, sql: str) -> bool:
        parsed = parse_user_sql(self.dialect, sql, query=False)
        if parsed.aggregates and self.dialect.bare_columns and (bare := parsed.bare - self._grouped):
            raise CheckError(
                f"column {min(bare)!r} stands beside an aggregate, so only one row would be judged; "
                "put the aggregate in a subquery, like (SELECT AVG(x) FROM {table})"
            )
        return parsed.aggregates

    def other(self, table: str, conn_id: str | None = None, where: str | None = None) -> "Builder":
        if self._tables is None:
            raise CheckError("this check reads another table, and there is none here")
        rows = Rows(self._tables(table, conn_id), conn_id=conn_id).where_written(where)
        self._others.append(self._builders(rows)(rows))
        return self._others[-1]

    def _only(self, term: Term) -> Term:
        """The term, or NULL outside the rule's `where`, so that rules with different ones share a scan."""
        if self.where is not TRUE:
            term = self("CASE WHEN {where} THEN {x} END", term.kind, where=self.where, x=term)
        return self.named(term) if self._needs_layer(term) else term

    def _needs_layer(self, term: Term) -> bool:
        """Whether it may hold a subquery, on an engine that takes none inside an aggregate.

        The word is enough: mistaking it costs only a layer, and a term is a fragment that sqlglot may not parse.
        """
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
        ask = self._ask(self.in_dialect(self.dialect.count_if, "integer", x=counted), counts=True)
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
            return self._ask(self.in_dialect(self.dialect.stddev, "float", x=self.double(value)))
        template = function.upper() + "({x})"
        if function == "sum":
            template = self._template(self.dialect.sums, term, template)
        return self._ask(self.in_dialect(template, term.kind, x=value))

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
            surplus = self(
                "{n} - {distinct}", n=rows, distinct=self.in_dialect(self.dialect.bitmap, "integer", x=key[0])
            )
            return self._total(surplus, present, [self.in_dialect("{x} >> 6", "integer", x=key[0])])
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

    def _proofs(self) -> Sequence[Aggregate]:
        """The values that show whether the engine takes the rule's SQL as we mean it. A known engine needs none."""
        return ()

    def finish(self, asks: Mapping[str, Ask]) -> dict[str, Ask]:
        """The asks as the planner takes them. Those of a rule with groups must all be of the same rows."""
        needed = (proof for builder in (self, *self._others) for proof in builder._proofs())
        proofs: dict[str, Ask] = {f"dq_proof_{index}": proof for index, proof in enumerate(needed)}
        every = {**asks, **proofs}
        if self.by and any(isinstance(ask, Aggregate) and ask.rows.table is not self.table for ask in every.values()):
            raise CheckError("this check reads another table, so it cannot be judged for many loads at once")
        if not self.groups:
            return every
        rows, groups = replace(self.own, layers=tuple(self.layers)), tuple(term.sql for term in self.groups)
        return {
            name: replace(ask, rows=rows, groups=groups, predicate=None, sorts=False)
            if isinstance(ask, Aggregate)
            else ask
            for name, ask in asks.items()
        } | proofs
