"""Run a plan. A query that fails is split until only the values at fault are without an answer."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from dq_ledger.engine.diff.search import Differ
from dq_ledger.engine.plan import PlannedQuery, QueryPlan, Unit
from dq_ledger.engine.sources.failures import QueryError
from dq_ledger.engine.sources.source import Session, Source
from dq_ledger.engine.sql.asks import Aggregate, Differences, Single
from dq_ledger.engine.sql.unknown import Proof
from dq_ledger.errors import SourceError

Group = tuple[dict[str, Any], int]
"""A request's values, and the number of groups that have them. Without `group_by`, all rows are one group."""


@dataclass
class Answers:
    """The values of a plan's requests."""

    plan: QueryPlan
    timings: list[tuple[PlannedQuery, float]] = field(default_factory=list)
    """Each query that was run, with its milliseconds."""
    values: dict[Unit, dict[Any, list[tuple[Sequence[Any], int]]]] = field(default_factory=dict)
    errors: dict[Unit, str] = field(default_factory=dict)

    def error(self, request: int) -> str | None:
        """Why a request has no answer, if it has none."""
        return next((self.errors[unit] for _, unit in self.plan.parts[request] if unit in self.errors), None)

    def keys(self, request: int) -> list[Any]:
        """The values of the plan's `by` for which a request has rows."""
        return list(dict.fromkeys(key for _, unit in self.plan.parts[request] for key in self.values[unit]))

    def groups(self, request: int, key: Any = None) -> list[Group]:
        """A request's answer, for one value of the plan's `by`."""
        values = dict(self.plan.known[request])
        for names, unit in self.plan.parts[request]:
            found, first = self.values[unit].get(key, []), unit.asks[0]
            if isinstance(first, Aggregate) and first.groups:
                return [(values | dict(zip(names, row, strict=True)), count) for row, count in found]
            values[names[0]] = found[0][0][0] if found else _typed(first, None)
        return [(values, 1)]


def fetch(plan: QueryPlan, source: Source, others: Callable[[str], Source] | None = None) -> Answers:
    """Run the plan's queries, at the same time where that is quicker. `others` finds another connection.

    Raises `SourceError` if the rows of the first request cannot even be counted.
    """
    run = _Run(Answers(plan), source, others)
    source.each([query for query in plan.queries if not _is_elsewhere(query)], run.settle)
    for query in filter(_is_elsewhere, plan.queries):
        run.source_of(query.conn_id).each([query], run.settle)
    return run.answers


def _is_elsewhere(query: PlannedQuery) -> bool:
    return bool(query.conn_id) or isinstance(query.units[0].asks[0], Differences)


def _typed(ask: Aggregate | Single | Differences, value: Any) -> Any:
    """Drivers give counts as decimals, and sums of no rows as NULL."""
    if isinstance(ask, Differences) or ask.counts:
        return int(value or 0)
    whole = isinstance(value, Decimal) and isinstance(ask, Aggregate) and ask.value.kind == "integer"
    return int(value) if whole else value


@dataclass
class _Run:
    answers: Answers
    source: Source
    others: Callable[[str], Source] | None

    def source_of(self, conn_id: str | None) -> Source:
        return self.others(conn_id) if conn_id and self.others else self.source

    def settle(self, query: PlannedQuery, session: Session) -> None:
        """Give each of the query's units its values or its error."""
        started = time.perf_counter()
        try:
            rows = self._rows(query, session)
        except QueryError as error:
            self.answers.timings.append((query, (time.perf_counter() - started) * 1000))
            if not error.timed_out:
                self._require_readable(query, session, error)
            if error.final or len(query.units) == 1:
                self.answers.errors.update(dict.fromkeys(query.units, str(error)))
            else:
                for half in query.halves():
                    self.settle(half, session)
        else:
            self.answers.timings.append((query, (time.perf_counter() - started) * 1000))
            self._store(query, rows)

    def _require_readable(self, query: PlannedQuery, session: Session, failure: QueryError) -> None:
        """Raise if it is the rows themselves that cannot be read, rather than split a query in vain."""
        if query.scan and query is self.answers.plan.queries[0]:
            if failure.final:
                raise SourceError(f"the rows cannot be read: {failure}")
            try:
                session.fetch(query.scan.rows.select(["COUNT(*) AS dq_n"]))
            except QueryError as error:
                raise SourceError(f"the rows cannot be read: {error}") from None

    def _rows(self, query: PlannedQuery, session: Session) -> list[Sequence[Any]]:
        ask = query.units[0].asks[0]
        if isinstance(ask, Differences):
            theirs = self.source_of(ask.theirs.conn_id).session
            return [[sum(1 for _ in Differ(ask.comparison, (session, theirs)).by_key())]]
        if not isinstance(ask, Single) or ask.listing:
            return session.fetch(query.sql)
        with closing(session.batches(query.sql, size=2)) as batches:
            names, rows = next(batches)
        if len(names) != 1 or len(rows) > 1:
            raise QueryError(f"the query must return one value, but it has several {'rows' if rows[1:] else 'columns'}")
        return rows

    def _store(self, query: PlannedQuery, rows: list[Sequence[Any]]) -> None:
        if isinstance(first := query.units[0].asks[0], Single) and first.listing:
            by, listed = bool(self.answers.plan.by), dict[Any, list[Any]]()
            for row in rows:
                listed.setdefault(row[0] if by else None, []).append(row[by:])
            self.answers.values[query.units[0]] = {key: [([each], 1)] for key, each in listed.items()}
            return
        start = int(bool(query.by))
        for unit in query.units:
            found = self.answers.values[unit] = {}
            for row, groups in query.rows_of(unit, rows):
                values = [_typed(ask, value) for ask, value in zip(unit.asks, row[start:], strict=False)]
                if isinstance(proof := unit.asks[0], Proof):
                    if values[0] is not None and not proof.holds(values[0]):
                        self.answers.errors[unit] = proof.refusal
                    values = [None]
                found.setdefault(row[0] if query.by else None, []).append((values, groups))
            start += len(unit.asks)
