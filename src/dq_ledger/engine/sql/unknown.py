"""Rules on an engine that has no dialect. Its types and collations are not known, so the scan has to show them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from dq_ledger.engine.sql.asks import Aggregate, Ask
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.terms import Term
from dq_ledger.rules import sql as contract

_WAY_OUT = "use expression, or set dialect in the connection's extra if the engine is one that has a dialect"


@dataclass(frozen=True, kw_only=True)
class Proof(Aggregate):
    """A value that shows whether a rule's SQL means what we think. It may be a cell, so it is looked at and dropped."""

    holds: Callable[[Any], bool]
    refusal: str
    """The rule's error if it does not hold."""


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not math.isnan(value)


def _is_moment(value: Any) -> bool:
    """A timestamp that has a zone would be compared in the session's."""
    return isinstance(value, date) and not (isinstance(value, datetime) and value.tzinfo)


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Decimal) and value.as_tuple().exponent == 0)


def _is_no_text(value: Any) -> bool:
    return _is_number(value) or isinstance(value, date)


def _cannot_overflow(value: Any) -> bool:
    return not isinstance(value, int) or abs(value) < 2**32


def _is_zero(value: Any) -> bool:
    return not value


class UnknownEngineBuilder(Builder):
    """Beside a rule's own values, asks for the least and the greatest of each column that it relies on.

    Text is refused wherever an engine that ignores case, accents or trailing spaces could pass a bad row.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._needs: list[tuple[Term, Callable[[Any], bool], str]] = []
        super().__init__(*arguments, **options)

    def _need(self, term: Term, holds: Callable[[Any], bool], what: str) -> None:
        if term.column:
            refusal = f"on an engine that is not known, this check is sure only of {what}"
            self._needs.append((term, holds, f"{refusal}, and column {term.column.name!r} has others; {_WAY_OUT}"))

    def number(self, term: Term, **options: Any) -> Term:
        self._need(term, _is_number, "values that are numbers")
        return super().number(term, **options)

    def moment(self, term: Term, **options: Any) -> Term:
        self._need(term, _is_moment, "dates, and timestamps without a zone")
        return replace(term, kind="timestamp") if term.column else super().moment(term, **options)

    def text(self, term: Term) -> Term:
        self._need(term, _is_whole, "values that are whole numbers")
        return super().text(term)

    def key(self, term: Term) -> Term:
        self._need(term, _is_no_text, "values that are numbers or times")
        return super().key(term)

    def repeats(self, key: Sequence[Term]) -> Ask:
        """An engine that takes more values for equal finds more repeats, never fewer."""
        needs = list(self._needs)
        ask = super().repeats(key)
        self._needs = needs
        return ask

    def aggregate(self, function: contract.Aggregate, term: Term) -> Ask:
        if function == "sum":  # Some engines wrap around.
            for each in [each for each, holds, _ in self._needs if holds is _is_number]:
                self._need(each, _cannot_overflow, "whole numbers of up to 32 bits")
        return super().aggregate(function, term)

    def _nullable(self, term: Term) -> Term:
        """Some engines make 0 of the least of no values, unless those could be NULL."""
        return self("CASE WHEN {x} IS NOT NULL THEN {x} END", term.kind, x=term)

    def _proofs(self) -> list[Proof]:
        proofs = []
        for term, holds, refusal in self._needs:
            value = self._only(term)
            found = [(self(f"{function}({{x}})", "any", x=value), holds) for function in ("MIN", "MAX")]
            # Where NaN does not equal itself, MIN and MAX may pass over it.
            found.append((self("COUNT(CASE WHEN {x} <> {x} THEN 1 END)", x=value), _is_zero))
            proofs += [Proof(each, self.scope, holds=test, refusal=refusal) for each, test in found]
        return proofs
