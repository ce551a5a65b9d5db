"""Find a source's slices, and evaluate a ruleset on some of them.

Each slice has a *mark*: a hash of its row count or of its files, which changes when its rows do.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from dq_ledger.engine.compile import failing_sql
from dq_ledger.engine.profiling.loads import LoadKey, label_of, load_key
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.result import MISSED, Evaluation, RuleResult
from dq_ledger.engine.slices.grouped import GroupedEvaluator, Load
from dq_ledger.engine.slices.slicing import MOST_SLICES, Slicing, SlicingError, first_day, is_since, time_of
from dq_ledger.engine.sources.failures import QueryError
from dq_ledger.engine.sources.opening import Opened, is_in_files, open_source
from dq_ledger.engine.sources.source import DEFAULT_TIMEOUT, Limits
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import first_rows
from dq_ledger.engine.sql.terms import FALSE, Term
from dq_ledger.errors import SourceError
from dq_ledger.ledger.layout import digest
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.sql import CheckError

# The most groups that are fetched to find the slices, old ones and each file's among them.
_MOST_GROUPS = 200_000
# Past this many slices, a condition that names each costs more than it saves.
_MOST_NAMED = 64

Afterwards = Callable[[str, Opened, Evaluation], Evaluation]
"""Called with a slice's label, rows and evaluation while the source is open. Returns the evaluation to keep."""


@dataclass(frozen=True)
class FoundSlices:
    """The slices since some day."""

    marks: dict[str, str]
    """By label."""
    files: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of the slices that each file holds rows of, by the file's mark."""


@dataclass(frozen=True)
class SliceEvaluation:
    """How the rules fared on one slice."""

    evaluation: Evaluation
    condition: str | None
    """The SQL that picks its rows; None if it has none."""
    of_timestamps: bool = False
    """`by` is a timestamp, so the slice may still grow until its day is over."""


class Slices:
    """The slices of one source. Use it in a `with`, and from one thread. `options` are those of `evaluate`."""

    def __init__(
        self,
        ruleset: RuleSet,
        source: Any,
        slicing: Slicing,
        table: str | None,
        where: str | None,
        options: Mapping[str, Any],
    ) -> None:
        self._ruleset, self._source, self._slicing, self._table, self._where = ruleset, source, slicing, table, where
        self._options = dict(options)
        given = {name: self._options.pop(name, None) for name in ("tag", "cancel")}
        timeout = self._options.pop("timeout", DEFAULT_TIMEOUT)
        self.limits = Limits(timeout=timeout, **{name: value for name, value in given.items() if value})
        self.in_files = not table and is_in_files(source)
        self._stored: Any = None
        self._holding: dict[str, tuple[str, ...]] = {}
        self._keys: dict[str, Any] = {}
        self._data: Opened | None = None
        self._key: LoadKey | None = None

    @contextmanager
    def opened(self) -> Iterator["Slices"]:
        """Keep a table or a frame open. Files are opened for each step, and only those that it needs."""
        if self.in_files:
            yield self
            return
        with self._open() as self._data:
            yield self

    def find(self, since: datetime | None, known: Mapping[str, Sequence[str]]) -> FoundSlices:
        """The slices of that day or later, and those that have none. The `known` files, by mark, are not read."""
        if not self.in_files:
            assert self._data
            groups = self._groups(self._data, since, self._counts)
            return FoundSlices({label: digest(*map(str, values))[:12] for label, values in groups})
        if self._slicing.changed is not None:
            raise SlicingError("changed is for tables; leave it out, since a file that is written again is noticed")
        from dq_ledger.engine.slices.stored import stored  # A database's checks need none of it.

        self._stored = stored(self._source, self._slicing.by, since, self._options)
        marks: dict[str, str] = self._stored.marks
        labels = {path: set(known.get(mark, ())) for path, mark in marks.items()}
        if new := {path for path, mark in marks.items() if mark not in known}:
            with self._open(new) as data:
                origins = data.rows.table.origins
                for label, (number,) in self._groups(data, since, _file_number, grouped=True):
                    for path in [origins[number]] if data.rows.table.order else new:
                        labels[path].add(label)
        self._holding = {path: tuple(sorted(x for x in held if is_since(x, since))) for path, held in labels.items()}
        files_of = defaultdict(list)
        for path, held in self._holding.items():
            for label in held:
                files_of[label].append(marks[path])
        return FoundSlices(
            {label: digest(*sorted(files))[:12] for label, files in files_of.items()},
            {marks[path]: held for path, held in self._holding.items()},
        )

    def evaluate(
        self, moments: Mapping[str, datetime], afterwards: Afterwards | None = None
    ) -> dict[str, SliceEvaluation]:
        """Evaluate the rules on these slices, each with the moment from which its freshness counts.

        `afterwards` is called for the last of them first.
        """
        if self._data:
            return self._evaluate(self._data, moments, afterwards)
        reads_all = self._ruleset.reads_whole_table
        paths = {path for path, held in self._holding.items() if not moments.keys().isdisjoint(held)}
        with self._open(None if reads_all else paths, prune=not reads_all) as data:
            self._groups(data, _oldest(moments), lambda sql: [])  # For the values that the labels stand for.
            return self._evaluate(data, moments, afterwards)

    def _open(self, paths: Collection[str] | None = None, *, prune: bool = True) -> Any:
        self._key = None
        only = None if paths is None else self._stored.only(paths)
        how: dict[str, Any] = {"related": self._ruleset.related, "limits": self.limits, "only": only, "prune": prune}
        return open_source(self._source, self._table, self._where, **how, **self._options)

    def _by(self, data: Opened) -> LoadKey:
        if self._key is None:
            try:
                self._key = load_key(Survey(data, data.rows), self._slicing.by, counted=False)
            except SourceError as error:
                raise SlicingError(str(error).replace("loads cannot", "slices cannot", 1)) from None
        return self._key

    def _counts(self, sql: Builder) -> list[str]:
        """What tells whether a table's slice has changed."""
        count, changed = sql.in_dialect(sql.dialect.count, "integer", x=Term("*")).sql, self._slicing.changed
        try:
            return [count] if changed is None else [count, f"MAX({sql.key(sql.column(changed)).sql})"]
        except CheckError as error:
            raise SlicingError(f"changed cannot be {changed!r}: {error}") from None

    def _groups(
        self, data: Opened, since: datetime | None, values: Callable[[Builder], list[str]], *, grouped: bool = False
    ) -> list[tuple[str, Sequence[Any]]]:
        """The label of each slice since that day, with some values, which are aggregates unless `grouped` by."""
        if not data.rows.table.columns:
            return []
        key, sql, cell = self._by(data), Builder(data.rows), Survey(data, data.rows).cell
        rows, selected = key.since(data.rows, since) if since else data.rows, [key.term.sql, *values(sql)]
        named = [f"{each} AS dq_{number}" for number, each in enumerate(selected)]
        query = rows.select(named, group=selected if grouped and data.rows.table.order else selected[:1])
        try:
            found = data.source.session.fetch(first_rows(sql.dialect, query, _MOST_GROUPS + 1))
        except QueryError as error:
            raise SourceError(f"the slices by {key.by} cannot be read: {error}") from None
        if len(found) > _MOST_GROUPS:
            raise too_many(key.by, f"over {_MOST_GROUPS:,}")
        labels = {row[0]: label_of(cell(row[0])) for row in found}
        self._keys = {label: value for value, label in labels.items() if is_since(label, since)}
        return [(labels[row[0]], list(map(cell, row[1:]))) for row in found if labels[row[0]] in self._keys]

    def _evaluate(
        self,
        data: Opened,
        moments: Mapping[str, datetime],
        afterwards: Afterwards | None,
    ) -> dict[str, SliceEvaluation]:
        rules, empty = [rule for rule in self._ruleset.rules if not rule.skipped], self._ruleset.allow_empty
        present = {label: self._keys[label] for label in moments if label in self._keys}
        done: dict[str, SliceEvaluation] = {}
        if present:
            key, oldest = self._by(data), _oldest(present)
            # An index on a timestamp finds a range of it, but not its day.
            ranged = oldest and (key.of_timestamps or len(present) > _MOST_NAMED)
            some = replace(data, rows=key.since(data.rows, oldest)) if oldest and ranged else data
            evaluator = GroupedEvaluator(
                some, key.term, label_of, empty, moments=moments, progress=self._slicing.progress
            )
            if len(present) <= _MOST_NAMED:
                evaluator.among = Builder(data.rows).any([evaluator.condition(value) for value in present.values()])
            loads = {load.label: load for load in evaluator.run(rules)}
            for load in (loads[label] for label in reversed(present) if label in loads):
                evaluation = self._evaluation(evaluator, load)
                if afterwards:
                    evaluation = afterwards(load.label, replace(data, rows=evaluator.rows_of(load)), evaluation)
                done[load.label] = SliceEvaluation(evaluation, evaluator.condition(load.key).sql, key.of_timestamps)
        if gone := moments.keys() - done.keys():
            nothing = GroupedEvaluator(replace(data, rows=data.rows.filtered(FALSE)), allow_empty=empty)
            done |= dict.fromkeys(gone, SliceEvaluation(self._evaluation(nothing, nothing.run(rules)[0]), None))
        return done

    def _evaluation(self, evaluator: GroupedEvaluator, load: Load) -> Evaluation:
        results, data = [], evaluator.data
        for rule in self._ruleset.rules:
            result = load.results.get(rule.name) or RuleResult(rule, "skipped", message=rule.skipped)
            missed = load.rows and result.status in MISSED
            sql = failing_sql(rule, evaluator.rows_of(load), data.table) if missed else None
            results.append(replace(result, failing_sql=sql, groups=load.groups.get(rule.name, ())))
        return Evaluation(
            load.rows, tuple(results), tuple(evaluator.queries), None, data.source.version, data.source.left_out
        )


def too_many(by: str, count: str) -> SlicingError:
    """The refusal of more slices than the limit."""
    return SlicingError(
        f"by {by} there are {count} slices, and the limit is {MOST_SLICES:,}; "
        "go by a date, or by an expression that gives one, or shorten the lookback"
    )


def _file_number(sql: Builder) -> list[str]:
    """A row's number in files has its file's in the upper bits."""
    return [f"{sql.table.order} >> 40" if sql.table.order else "MIN(0)"]


def _oldest(labels: Collection[str]) -> datetime | None:
    times = [time for label in labels if (time := time_of(label))]
    return first_day((), min(times)) if times else None
