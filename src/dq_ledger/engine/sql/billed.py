"""Rules on an engine that bills each scan. All of them can share two: one of the rows, and one of their values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from hashlib import sha256

from dq_ledger.engine.sql.asks import Aggregate, Ask
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Layer, Rows
from dq_ledger.engine.sql.terms import TRUE, Term


@dataclass(frozen=True, kw_only=True)
class Shareable(Aggregate):
    """An aggregate that has the same value over all rows of the check, with any other rule's layers on them."""

    scope: Rows
    within: Term = TRUE
    """The rows that make groups, for a rule that has them."""


class BilledBuilder(Builder):
    """Asks for values such that the planner can put those of any rules in one query."""

    def _name(self, *parts: str) -> str:
        return "dq_" + sha256(repr(parts).encode()).hexdigest()[:10]

    def _ask(self, value: Term, *, counts: bool = False, sorts: bool = False) -> Aggregate:
        ask = super()._ask(value, counts=counts, sorts=sorts)
        return Shareable(**vars(ask), scope=self.scope) if self.layers or self.groups else ask

    def finish(self, asks: Mapping[str, Ask]) -> dict[str, Ask]:
        return {
            name: replace(ask, within=self.where) if isinstance(ask, Shareable) and ask.groups else ask
            for name, ask in super().finish(asks).items()
        }

    @property
    def _alone(self) -> bool:
        """Whether a window would hold all rows."""
        return not (self.groups or self.by)

    def repeats(self, key: Sequence[Term]) -> Ask:
        if len(key) == 1:
            return super().repeats(key)
        present = self.any([self("{x} IS NOT NULL", x=term) for term in key])
        return self.count(self.all([present, self("{n} > 1", n=self.occurrence(key))]))

    def quantile(self, term: Term, q: Decimal) -> Ask:
        if self.dialect.quantile or not self._alone:
            return super().quantile(self._only(term), q)
        return self._ask(self("MAX({x})", "float", x=self.quantiles(term, q)[0]))

    def quantiles(self, term: Term, *qs: Decimal) -> Sequence[Term]:
        if not self._alone:
            return super().quantiles(term, *qs)
        # The rows are numbered from 0, and `place` is how many have a value up to this one.
        at = "{q} * ({total} - 1)"
        low = f"MIN(CASE WHEN {{place}} > {at} THEN {{x}} END)"
        high = f"MIN(CASE WHEN {{place}} - 1 >= {at} THEN {{x}} END)"
        part = f"MAX(CASE WHEN {{x}} IS NOT NULL THEN {at} - FLOOR({at}) END)"
        between = f"CASE WHEN {low} = {high} THEN {low} ELSE {low} + {part} * ({high} - {low}) END"
        return [self._of_values(self.double(term), between, q=q) for q in qs]

    def gaps(self, term: Term, is_gap: Callable[[Term, Term], Term]) -> Ask:
        if not self._alone:
            return super().gaps(term, is_gap)
        name = self._name(self._only(term).sql)
        gap = is_gap(Term(name, term.kind), Term(f"{name}_before", term.kind))
        count = self._of_values(term, "COUNT(CASE WHEN {gap} THEN 1 END)", gap=gap)
        return self._ask(self("MAX({x})", "integer", x=count), counts=True)

    def _of_values(self, term: Term, template: str, **parts: object) -> Term:
        """An aggregate over the term's different values, beside each row. `ranked` says what the holes are."""
        value = self._only(term)
        name = self._name(value.sql)
        holes = {"x": name, "place": "dq_place", "total": "dq_total"}
        found = self(template, **{hole: Term(sql) for hole, sql in holes.items()}, **parts)
        alias = self._name(found.sql)
        self._append(Layer((f"{found.sql} AS {alias}",), values=(name, value.sql)))
        return Term(alias, "float", written=value.written)
