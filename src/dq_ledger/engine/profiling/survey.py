"""Put many small questions to a table at once, and read their answers by name."""

from collections.abc import Generator, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, TypeVar, cast

from dq_ledger.engine.compile import request_of
from dq_ledger.engine.plan import QueryPlan, Request, fetch
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.engine.sql.asks import Aggregate, Ask, Known, Single
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Layer, Rows, each_set
from dq_ledger.engine.sql.terms import Term
from dq_ledger.errors import SourceError
from dq_ledger.rules import statistics
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.sql import CheckError

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Values = dict[str, Any]
Question = tuple[Term | None, Mapping[Any, Request]]
"""Requests for counts, and the term for each of whose values they are wanted, if any."""
Asking = Generator[Sequence[Question], list[dict[Any, dict[Any, Values]]], T]
"""Yields its questions once, is sent each one's answer as `ask_by` gives it, and returns what it makes of them."""


@dataclass
class Survey:
    """Some rows. A question that the engine cannot answer becomes a note, and spoils no other."""

    data: Opened
    rows: Rows
    notes: list[str] = field(default_factory=list)

    @property
    def sql(self) -> Builder:
        """A new builder."""
        return Builder(self.rows, tables=self.data.table)

    def of_rule(self, **keys: Any) -> Request:
        """What a rule would ask, so that a rule drafted from the answer agrees with it. Empty if it cannot."""
        with suppress(CheckError):
            return request_of(DQRule(**keys), self.rows, self.data.table)
        return {}

    def ask(self, requests: Mapping[K, Request]) -> dict[K, Values]:
        """The values of each request that has an answer."""
        return self.ask_by(None, requests).get(None, {})

    def ask_by(self, by: Term | None, requests: Mapping[K, Request]) -> dict[Any, dict[K, Values]]:
        """The same for each value of a term."""
        asked = {key: request for key, request in requests.items() if request}
        if not asked:
            return {}
        # Queries of their own need no count of the rows beside them, which would be one more scan.
        alone = not by and all(isinstance(ask, Single) for request in asked.values() for ask in request.values())
        plan = QueryPlan([{} if alone else {"rows": self.sql.count()}, *asked.values()], by)
        answers = fetch(plan, self.data.source, self.data.connection)
        self.data.source.limits.cancel.raise_if_cancelled()
        if error := answers.error(0):
            raise SourceError(f"the rows cannot be read: {error}")
        errors = {key: answers.error(number) for number, key in enumerate(asked, 1)}
        self.notes += [f"{key!r} could not be measured: {error}" for key, error in errors.items() if error]
        return {
            group: {key: answers.groups(number, group)[0][0] for number, key in enumerate(asked, 1) if not errors[key]}
            for group in ([None] if alone else answers.keys(0))
        }

    def together(self, *askings: Asking[Any]) -> list[Any]:
        """What each returns. Where scans are billed, one scan answers them all."""
        asked = [next(asking) for asking in askings]
        questions = [question for each in asked for question in each]
        if self.rows.table.dialect.billed:
            answers = iter(self._in_one_scan(questions))
        else:
            answers = (self.ask_by(*question) for question in questions)
        found = []
        for asking, own in zip(askings, asked, strict=True):
            try:
                asking.send([next(answers) for _ in own])
            except StopIteration as end:
                found.append(end.value)
        return found

    def repeated(self, times: int) -> Rows:
        """The rows that many times over, numbered in `dq_set`."""
        return replace(self.rows, layers=(Layer(join=each_set(times)),))

    def _in_one_scan(self, questions: Sequence[Question]) -> list[dict[Any, dict[Any, Values]]]:
        """The rows are repeated for each way of grouping them. A group's value comes back as text."""
        sql, terms = self.sql, list(dict.fromkeys([None, *(by for by, _ in questions)]))
        asks = (ask for _, requests in questions for request in requests.values() for ask in request.values())
        counts = list(dict.fromkeys(ask.value.sql for ask in [sql.count(), *asks] if isinstance(ask, Aggregate)))
        cases = " ".join(f"WHEN {n} THEN {sql.text(by).sql}" for n, by in enumerate(terms) if by)
        keys = ["dq_set", f"CASE dq_set {cases} END"] if cases else ["dq_set"]
        selected = [f"{each} AS dq_{n}" for n, each in enumerate([*keys, *counts])]
        query = Single(self.repeated(len(terms)).select(selected, group=keys), listing=True)
        rows = self.ask({"counts": {"rows": query}}).get("counts", {}).get("rows") or ()
        places = {each: n for n, each in enumerate(counts, len(keys))}

        def values(request: Request, row: Sequence[Any]) -> Values:
            known = {name: ask.value for name, ask in request.items() if isinstance(ask, Known)}
            return {
                name: int(row[places[ask.value.sql]] or 0) if isinstance(ask, Aggregate) else known[name]
                for name, ask in request.items()
            }

        return [
            {
                row[1] if by else None: {key: values(request, row) for key, request in requests.items() if request}
                for row in rows
                if terms[row[0]] == by
            }
            for by, requests in questions
        ]

    def cell(self, value: Any) -> Any:
        """A value that was fetched as an exact key, as it is in its cell."""
        value = bytes(value).decode(errors="replace") if isinstance(value, bytes | bytearray | memoryview) else value
        return value.removesuffix(self.rows.table.dialect.text_end) if isinstance(value, str) else value


def ask_of(sql: Builder, column: str, *names: str) -> dict[str, Ask]:
    """The asks of a column's statistics, which `dq_ledger.rules.statistics` defines."""
    return cast(dict[str, Ask], statistics.ask_of(cast(statistics.Measuring, sql), column, *names))


def usable(sql: Builder, column: str) -> Term:
    """The column's numbers, with NULL for the odd ones."""
    return cast(Term, statistics.usable(cast(statistics.Measuring, sql), column))


def asking(requests: Mapping[K, Request]) -> Asking[dict[K, Values]]:
    """What `Survey.ask` gives, for use with `yield from`."""
    [answers] = yield [(None, requests)]
    return answers.get(None, {})


def plain_number(value: int | float | Decimal) -> int | float:
    """A number that JSON can hold, whole if it is whole."""
    whole = abs(float(value)) < (2**53 if isinstance(value, float) else 2**63) and value == int(value)
    return int(value) if whole else float(value)
