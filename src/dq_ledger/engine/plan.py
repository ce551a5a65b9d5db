"""Pack the values that rules ask for into a few quick queries, and run those.

A query that fails is split in halves until only the values at fault are left without an answer.
"""

import time
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from dq_ledger.engine.diff.search import Differ
from dq_ledger.engine.sources.failures import QueryError
from dq_ledger.engine.sources.source import Session, Source
from dq_ledger.engine.sql.asks import Aggregate, Ask, Differences, Known, Single
from dq_ledger.engine.sql.billed import Shareable
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.engine.sql.table import Layer, Rows, derived, each_set, select
from dq_ledger.engine.sql.terms import TRUE, Term, joined
from dq_ledger.engine.sql.unknown import Proof
from dq_ledger.errors import SourceError

Request = Mapping[str, Ask]
"""The values that one rule asks for, by name. They are only useful together."""


@dataclass(eq=False)
class Unit:
    """Values that one query fetches, and that fail together. A unit has several only if the rule has `group_by`."""

    asks: tuple[Aggregate | Single | Differences, ...]
    requests: list[int] = field(default_factory=list)

    @property
    def aggregates(self) -> list[Aggregate]:
        return [ask for ask in self.asks if isinstance(ask, Aggregate)]

    @property
    def grouping(self) -> tuple[tuple[str, ...], Term]:
        """The keys that its rows are grouped by, and the condition that picks its rows from a shared scan."""
        first = self.aggregates[0]
        return first.groups, first.within if isinstance(first, Shareable) else TRUE


@dataclass(frozen=True)
class Scan:
    """One pass over some rows. Aggregates with an equal `Scan` share a query."""

    rows: Rows
    groups: tuple[str, ...] = ()
    apart: Hashable = None
    """Set to give an aggregate a query of its own, where it would slow the others down."""
    per_value: str | None = None
    """A column with few distinct values. The query groups by it, and tests each value once and not each row."""


@dataclass(frozen=True, eq=False)
class PlannedQuery:
    """One query of a plan.

    Each row of its result has the value of `by` if there is one, then the value of each ask, and with `group_by` the
    number of groups that have those values. If the query has several `groupings`, the index of the row's grouping comes
    just before that number.
    """

    units: tuple[Unit, ...]
    scan: Scan | None = None
    by: Term | None = None

    @property
    def conn_id(self) -> str | None:
        ask = self.units[0].asks[0]
        return ask.conn_id if isinstance(ask, Single) else self.scan.rows.conn_id if self.scan else None

    @cached_property
    def requests(self) -> list[int]:
        """The requests that it serves."""
        return sorted({request for unit in self.units for request in unit.requests})

    @cached_property
    def groupings(self) -> list[tuple[tuple[str, ...], Term]]:
        """The different `group_by`s of its rules. There are several only on engines that bill for each scan."""
        return list(dict.fromkeys(unit.grouping for unit in self.units)) if self.scan else []

    def rows_of(self, unit: Unit, rows: list[Sequence[Any]]) -> list[tuple[Sequence[Any], int]]:
        """The result's rows that belong to a unit, each with the number of groups that it stands for."""
        if len(self.groupings) > 1:
            place = self.groupings.index(unit.grouping)
            rows = [row for row in rows if row[-2] == place]
        return [(row, int(row[-1]) if self.scan and unit.grouping[0] else 1) for row in rows]

    @cached_property
    def sql(self) -> str:
        if self.scan:
            asks = [ask for unit in self.units for ask in unit.aggregates]
            rows = asks[0].rows
            if any(ask.rows != rows for ask in asks):
                layers = dict.fromkeys(layer for ask in asks for layer in ask.rows.layers)
                rows = replace(self.scan.rows, layers=tuple(layers))
            if len(self.groupings) > 1:
                return self._grouped_in_each_way(rows)
            scan = replace(self.scan, rows=rows, groups=asks[0].groups)
            return _select(scan, asks, self.by, TRUE if rows is asks[0].rows else self.groupings[0][1])
        ask = self.units[0].asks[0]
        if isinstance(ask, Differences):
            place = f"-- On connection {ask.theirs.conn_id!r}:\n" if ask.theirs.conn_id else ""
            return f"{ask.ours.sql};\n{place}{ask.theirs.sql}"
        assert isinstance(ask, Single)
        return ask.sql

    def _grouped_in_each_way(self, rows: Rows) -> str:
        def only(place: int, sql: str) -> str:
            return f"CASE WHEN dq_set = {place} THEN {sql} END"

        ways, by = list(enumerate(self.groupings)), {"dq_by": self.by.sql} if self.by else {}
        values = [
            only(self.groupings.index(unit.grouping), ask.value.sql) for unit in self.units for ask in unit.aggregates
        ]
        named = by | {f"dq_{index}": value for index, value in enumerate(values)} | {"dq_way": "dq_set"}
        keys = [*by.values(), "dq_set", *(only(place, key) for place, (keys, _) in ways for key in keys)]
        where = joined("OR", [joined("AND", [Term(f"dq_set = {place}"), within]) for place, (_, within) in ways])
        rows = replace(rows, layers=(*rows.layers, Layer(join=each_set(len(ways)))))
        query = rows.select([f"{value} AS {name}" for name, value in named.items()], where, keys)
        return select(rows.table.dialect, [*named, "COUNT(*) AS dq_n"], derived(query), group=list(named))

    def halves(self) -> list["PlannedQuery"]:
        """Split the query in two, to find the value that makes it fail. SQL that users wrote is set apart first."""
        suspects = [unit for unit in self.units if any(ask.value.written for ask in unit.aggregates)]
        ordered = (*suspects, *(unit for unit in self.units if unit not in set(suspects)))
        cut = len(suspects) if 0 < len(suspects) < len(ordered) else len(ordered) // 2
        return [replace(self, units=ordered[:cut]), replace(self, units=ordered[cut:])]


def _select(scan: Scan, asks: list[Aggregate], by: Term | None, within: Term) -> str:
    rows, dialect = scan.rows, scan.rows.table.dialect
    names = [f"dq_{index}" for index in range(len(asks))]
    predicates = [ask.predicate for ask in asks if ask.predicate]
    if scan.per_value:
        column = Expressions(rows).column(scan.per_value)
        exact = Expressions(rows).key(column).sql
        values = rows.select([f"{exact} AS {column.sql}", "COUNT(*) AS dq_n"], group=[exact])
        sums = [
            f"SUM(CASE WHEN {each.sql} THEN dq_n END) AS {name}" for each, name in zip(predicates, names, strict=True)
        ]
        return select(dialect, sums, derived(values))
    selected = [f"{ask.value.sql} AS {name}" for ask, name in zip(asks, names, strict=True)]
    if by:
        selected, names = [f"{by.sql} AS dq_by", *selected], ["dq_by", *names]
    query = rows.select(selected, within, [*([by.sql] if by else []), *scan.groups])
    # Groups with the same values come back once, and no group's key ever does.
    return select(dialect, [*names, "COUNT(*) AS dq_n"], derived(query), group=names) if scan.groups else query


def _scan(ask: Aggregate, by: Term | None, needed: Container[Scan] = ()) -> Scan:
    """The scan for an aggregate. A cheap test joins a per-value scan only if that is `needed` anyway."""
    table, predicate = ask.rows.table, ask.predicate
    if ask.groups or ask.rows.layers or table.small or not table.dialect.splits:
        return Scan(ask.rows, ask.groups)
    if ask.sorts:
        return Scan(ask.rows, apart=ask.value.reads)
    if predicate is None or predicate.written or by or len(predicate.reads) != 1 or predicate.reads - table.repetitive:
        return Scan(ask.rows)
    per_value = Scan(ask.rows, per_value=min(predicate.reads))
    return per_value if predicate.cost >= table.dialect.per_value or per_value in needed else Scan(ask.rows)


def _shared_scan(unit: Unit, *, reads_twice: bool) -> Scan | None:
    """The scan that all rules share on an engine that bills for each scan, or None on other engines.

    Each grouping repeats the work of everything else in its query. So grouped rules get a second scan, unless the table
    is read twice already.
    """
    first = unit.asks[0]
    if not isinstance(first, Shareable) or not all(isinstance(ask, Shareable) for ask in unit.asks):
        return None
    return Scan(first.scope, apart="groups" if first.groups and not reads_twice else None)


class QueryPlan:
    """The queries that answer some requests. What several of them ask for is fetched once."""

    def __init__(self, requests: Sequence[Request], by: Term | None = None) -> None:
        self.by = by
        self.known = [{name: ask.value for name, ask in each.items() if isinstance(ask, Known)} for each in requests]
        self.parts: list[list[tuple[tuple[str, ...], Unit]]] = [[] for _ in requests]
        """For each request, the units that answer it, with the names of their values."""
        units: dict[object, Unit] = {}
        for index, request in enumerate(requests):
            fetched = {name: ask for name, ask in request.items() if not isinstance(ask, Known)}
            grouped = any(isinstance(ask, Aggregate) and ask.groups for ask in fetched.values())
            together = tuple(name for name, ask in fetched.items() if grouped and not isinstance(ask, Proof))
            for names in [together] * grouped + [(name,) for name in fetched if name not in together]:
                asks = tuple(fetched[name] for name in names)
                unit = units.setdefault(asks, Unit(asks))
                unit.requests.append(index)
                self.parts[index].append((names, unit))
        self.queries = list(self._pack(list(units.values())))

    def _pack(self, units: list[Unit]) -> Iterator[PlannedQuery]:
        scans: dict[Scan, list[Unit]] = {}
        needed = {_scan(unit.aggregates[0], self.by) for unit in units if unit.aggregates}
        twice = any(layer.values for unit in units for ask in unit.aggregates for layer in ask.rows.layers)
        for unit in units:
            if unit.aggregates:
                scan = _shared_scan(unit, reads_twice=twice) or _scan(unit.aggregates[0], self.by, needed)
                scans.setdefault(scan, []).append(unit)
        for scan, members in scans.items():
            dialect, batch, width, size = scan.rows.table.dialect, list[Unit](), 0, 0
            for unit in members:
                length = sum(len(ask.value.sql) for ask in unit.aggregates)
                if batch and (width + len(unit.asks) > dialect.width or size + length > dialect.size):
                    yield PlannedQuery(tuple(batch), scan, self.by)
                    batch, width, size = [], 0, 0
                batch.append(unit)
                width, size = width + len(unit.asks), size + length
            yield PlannedQuery(tuple(batch), scan, self.by)
        yield from (PlannedQuery((unit,)) for unit in units if not unit.aggregates)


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
        """Raise `SourceError` if the rows cannot be read at all, since splitting the query would not help then."""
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
