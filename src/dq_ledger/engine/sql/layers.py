"""Columns that look at other rows, by a window or a join. Each adds a layer to the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal

from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.engine.sql.rows import Layer, Rows, derived, select
from dq_ledger.engine.sql.terms import TRUE, Term, identifier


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
        return self.spelt(self.dialect.count.replace("{x}", prefix + "{x}"), "integer", x=term)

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
        keys = [self.spelt(self.dialect.partition_keys.get(key.kind, "{x}"), key.kind, x=key) for key in keys]
        clauses = " ".join(["PARTITION BY {keys}"] * bool(keys) + ["ORDER BY {order}"] * bool(order))
        call = replace(function, atomic=True)
        return self.spelt(f"{{call}} OVER ({clauses})", function.kind, call=call, keys=keys, order=order)

    def _sorted(self, function: Term, term: Term) -> Term:
        return self._over(function, [self("CASE WHEN {x} IS NULL THEN 1 ELSE 0 END", x=term)], term)

    def _nullable(self, term: Term) -> Term:
        return self.spelt(self.dialect.nullable, term.kind, x=term) if self.dialect.nullable else term

    def named(self, term: Term) -> Term:
        return self._add(term)[0]

    def group_total(self, term: Term) -> Term:
        """The sum over the rows in scope of each row's group."""
        return self.named(self._over(self("SUM({x})", "integer", x=term)))

    def previous(self, term: Term) -> Term:
        return self.named(self._sorted(self.spelt("LAG({x})", term.kind, x=self._nullable(term)), term))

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
        return self.spelt(template, "float", x=self.double(term), q=q)

    def quantiles(self, term: Term, *qs: Decimal) -> Sequence[Term]:
        if self.groups or self.by or not self.dialect.quantile:
            return self._add(*self._interpolated(term, qs, self._over))
        values, alias = [self._quantile(self.dialect.quantile, term, q) for q in qs], f"dq_{len(self.layers)}"
        return self._add(*values, join=lambda selected: f"CROSS JOIN {derived(self.own.select(selected), alias)}")

    def _joinable(self, term: Term) -> Term:
        return self.spelt(self.dialect.join_key, "text", x=term) if term.kind == "text" else term

    def is_elsewhere(self, key: Sequence[Term]) -> Term | None:
        if self.scope.where is TRUE and not (self.by or self.groups):
            return None
        keys, rows = [self._joinable(self.key(term)) for term in key], self._count(Term("*"))
        whole = Rows(self.table, self.where)
        if len(keys) == 1 and self.scope.where is not TRUE and self.dialect.splits:  # An index can find these.
            whole = whole.filtered(
                self.spelt("{x} IN ({own})", "boolean", x=keys[0], own=Term(self.own.select([keys[0].sql])))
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
