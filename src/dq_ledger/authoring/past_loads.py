"""Find the past loads of a source, by a key or by file, and judge them in order as checks would have."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from dq_ledger.base.scoring import FailOn, Severity, Status, blocks
from dq_ledger.engine.files.context import reader_options
from dq_ledger.engine.files.filesystems import is_local
from dq_ledger.engine.files.listing import File, Listing, find
from dq_ledger.engine.judge import judge_history, measurement_of
from dq_ledger.engine.lakes.lake import open_lake
from dq_ledger.engine.profiling.loads import MOST_LOADS, label_of, load_key
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.result import RuleResult
from dq_ledger.engine.slices.grouped import GroupedEvaluator, Load
from dq_ledger.engine.sources.opening import Opened, run_on_source
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Rows
from dq_ledger.engine.sql.terms import Term
from dq_ledger.errors import DQError, SourceError
from dq_ledger.rules.checks.history import HistoryCheck, Measurement
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.sql import CheckError
from dq_ledger.rules.values import as_text

Work = Callable[[GroupedEvaluator], list[Load]]
Unreadable = Callable[[str, str], Load]
_BATCH_FILES, _BATCH_BYTES = 24, 64_000_000
_OWN_NAME = re.compile(r"(?i)\bdata\b")
_NEEDS_BY = "name the column that tells loads apart, like --by day, or give a glob with one file for each load"


@dataclass
class PastLoads:
    """A source, and how to read it."""

    ruleset: RuleSet
    source: Any
    by: str | None
    options: Mapping[str, Any]

    def visit(self, work: Work, unreadable: Unreadable) -> list[Load]:
        """The loads that `work` gives, oldest first. It is called for each file, if they must be read apart."""
        if self.by:
            loads = self._read(self.source, lambda data: work(self._by_key(data)))
            return sorted(loads, key=_place)
        listing = self._listing()
        loads = self._read(self.source, lambda data: work(self._by_file(data, listing))) if _alike(listing) else []
        for batch in () if loads else self._batches(listing):
            loads += self._apart(batch, work, unreadable)
        return sorted(loads, key=lambda load: (as_text(load.day or ""), load.label))

    def _read(self, source: Any, work: Callable[[Opened], list[Load]], beside: Sequence[str] = ()) -> list[Load]:
        related = [name for rule in self.ruleset.rules for name in rule.related]
        prune = not any(rule.reads_whole_table for rule in self.ruleset.rules)
        return run_on_source(work, source, [*related, *beside], prune=prune, **self.options)

    def _batches(self, listing: Listing) -> Iterator[list[File]]:
        """Small files share a database, since opening one takes as long as reading them. Each is its own table."""
        reader = reader_options(self.options.get("reader"))
        written = [
            self.options.get("where"),
            *(text for rule in self.ruleset.rules for text in rule.sql_texts.values()),
        ]
        # All but the first are opened as related files: under other names, and without the options of layout.
        shares = reader.for_related() == reader and not _OWN_NAME.search(" ".join(filter(None, written)))
        batch, room = list[File](), _BATCH_BYTES
        for file in listing.files:
            size = listing.fs.size(file.path) if shares and is_local(listing.fs) else _BATCH_BYTES
            if batch and (size >= room or len(batch) == _BATCH_FILES):
                yield batch
                batch, room = [], _BATCH_BYTES
            batch.append(file if is_local(listing.fs) else replace(file, path=listing.fs.unstrip_protocol(file.path)))
            room -= size
        yield batch

    def _apart(self, files: list[File], work: Work, unreadable: Unreadable) -> list[Load]:
        def one(data: Opened, file: File) -> list[Load]:
            if file is not files[0]:
                table = data.table(file.path)
                data = replace(
                    data, rows=Rows(table).where_written(self.options.get("where") if table.columns else None)
                )
            return work(self._replay(data, None, lambda _: file.name))

        def each(data: Opened) -> list[Load]:
            return [load for file in files for load in one(data, file)]

        try:
            return self._read(files[0].path, each, [file.path for file in files[1:]])
        except (SourceError, CheckError) as error:
            if files[1:]:
                return [load for file in files for load in self._apart([file], work, unreadable)]
            return [unreadable(files[0].name, str(error))]

    def _replay(
        self, data: Opened, by: Term | None, label: Callable[[Any], str], keys: Sequence[Any] = ()
    ) -> GroupedEvaluator:
        return GroupedEvaluator(data, by, label, self.ruleset.allow_empty, keys)

    def _by_key(self, data: Opened) -> GroupedEvaluator:
        if not data.rows.table.columns:
            raise DQError("there are no rows to backtest on; check the source")
        return self._replay(data, load_key(Survey(data, data.rows), str(self.by)).term, label_of)

    def _by_file(self, data: Opened, listing: Listing) -> GroupedEvaluator:
        if not data.rows.table.order:
            raise DQError(_NEEDS_BY)
        # A row's number in Parquet files has its file's in the upper bits.
        number = Builder(data.rows).in_dialect("{x} >> 40", "integer", x=Term(data.rows.table.order))
        return self._replay(data, number, lambda key: listing.files[key].name, range(len(listing.files)))

    def _listing(self) -> Listing:
        if self.options.get("table") or not isinstance(self.source, str | os.PathLike):
            raise DQError(_NEEDS_BY)
        if open_lake(self.source, self.options.get("storage_options")):
            raise DQError(_NEEDS_BY)
        given = reader_options(self.options.get("reader")).format
        listing = find(os.fspath(self.source), self.options.get("storage_options") or {}, given)
        if keys := next((file.keys for file in listing.files if file.keys), None):
            raise DQError(f"name the folder key that tells the loads apart, like --by {','.join(keys)}")
        if len(listing.files) > MOST_LOADS:
            problem = f"{listing.location} has {len(listing.files):,} files, and the limit is {MOST_LOADS:,}"
            raise DQError(f"{problem}; narrow the glob")
        if len(listing.files) < 2:
            raise DQError(_NEEDS_BY)
        return listing


def _alike(listing: Listing) -> bool:
    """Whether the files are Parquet of one schema. Read as one table, others would hide a load's missing column."""
    if any(file.format != "parquet" or file.compression for file in listing.files):
        return False
    from pyarrow import ArrowException
    from pyarrow.parquet import read_schema

    try:
        first, *others = (read_schema(file.path, filesystem=listing.fs) for file in listing.files)
    except (ArrowException, OSError):
        return False
    return all(first.equals(other) for other in others)


def _place(load: Load) -> tuple[str, Any, str]:
    number = load.key if isinstance(load.key, int | float) else 0
    return as_text(load.day or ""), number, load.label


@dataclass(frozen=True)
class _Scored:
    rule: str
    status: Status
    severity: Severity
    weight: float
    enforce: bool


def judge_over_time(
    rules: Sequence[DQRule], counting: Sequence[DQRule], loads: Sequence[Load], fail_on: FailOn
) -> dict[str, list[str]]:
    """Judge the history and freshness rules, each load by those before it. Gives each blocked load's rules."""
    pasts: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    timed = [rule for rule in rules if isinstance(rule, HistoryCheck) or rule.check == "freshness"]
    blocked = {}
    for number, load in enumerate(loads):
        day, series, states = load.day, load.series, {}
        # Loads without a date are taken to be a day apart.
        as_of = (day or datetime(2000, 1, 1, tzinfo=UTC) + timedelta(days=number)) + timedelta(days=1)
        for rule in timed:
            found = load.results[rule.name]
            if isinstance(rule, HistoryCheck):
                waiting = replace(found, definition=rule, status="skipped" if found.state else found.status)
                judged = judge_history(waiting, as_of, pasts[series, rule.name])
                state = judged.state if rule.check == "monitor" else found.state  # It has the moves.
                load.results[rule.name] = replace(judged, state=state)
                states[rule.name] = judged.state
            elif not day and found.status != "error":
                why = "freshness cannot be judged, since the loads have no dates"
                load.results[rule.name] = RuleResult(rule, "skipped", message=why)
        results = [_Scored(r.name, load.results[r.name].status, r.severity, r.weight, r.enforce) for r in counting]
        if blocking := [result.rule for result in results if blocks(result, fail_on)]:
            blocked[load.label] = blocking
        for name, state in states.items():
            pasts[series, name] += [measurement_of(as_of, dict(state), blocked=bool(blocking))] if state else []
    return blocked
