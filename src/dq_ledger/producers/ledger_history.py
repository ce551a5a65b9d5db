"""Find in the ledger what each history check measured in earlier runs on the same kind of rows.

Rows are of the same kind if their table, `where` and partition differ only in dates: today's rows of one region are
compared with yesterday's of that region.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from dq_ledger.base.redact import source_address
from dq_ledger.base.scoring import blocks
from dq_ledger.base.text import counted
from dq_ledger.engine.judge import judge_history, measurement_of
from dq_ledger.engine.result import Evaluation, RuleResult
from dq_ledger.engine.slices.slicing import end_of
from dq_ledger.errors import LedgerError
from dq_ledger.ledger.history import History
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.runs import Result, RunKey, TaskRun
from dq_ledger.ledger.waivers import WAIVERS, Revocation, Waiver, WaiversEvent
from dq_ledger.producers.run_context import RunContext
from dq_ledger.rules.checks.history import HistoryCheck, Measurement
from dq_ledger.rules.ruleset import RuleSet

_MONTH, _DAY = "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_TIME = r"[T _/-]?[0-2][0-9](:?[0-5][0-9]){0,2}([.][0-9]+)?(Z|[+-][0-9]{2}:?[0-9]{2})?"
_DATE = re.compile(
    rf"(?<![0-9])(19|20)[0-9]{{2}}(([-/_.]?){_MONTH}\3{_DAY}({_TIME})?|[-/_]{_MONTH}|-?W[0-5][0-9]|-?Q[1-4])(?![0-9])"
)
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute")


class CheckedData(NamedTuple):
    """What a check was given to read."""

    source: object
    table: str | None
    where: str | None


def undated(text: str, varying: Sequence[str] = ()) -> str:
    """The text without its dates and times, and without the values that it gives the `varying` columns.

    >>> undated("day = '2024-01-05' AND hour = 7 AND store = 12")
    'day = ? AND hour = ? AND store = 12'
    """
    # Not sqlglot: the text may be a path or a label, and the ledger holds hashes of exactly this spelling.
    names = "|".join(map(re.escape, (*_UNITS, *varying)))
    value = r"('[^']*'|[\w.?-]+)"
    compared = rf"""(?i)(\b(?:{names})["`\]]?\s*(?:[<>]?=|[<>]|\bIN\b|\bBETWEEN\b)\s*)"""
    return re.sub(rf"{compared}((?<=BETWEEN ){value}\s+AND\s+{value}|\([^()]*\)|{value})", r"\1?", _DATE.sub("?", text))


def rows_key(scope: CheckedData, run_context: RunContext, across: Sequence[str]) -> str:
    """A hash that is equal for two task runs of a ruleset if their rows can be compared."""
    # One task's file may have any name from load to load, but mapped instances are told apart by theirs.
    mapped = run_context.map_index not in (None, -1)
    is_path = isinstance(scope.source, str | os.PathLike)
    source = source_address(str(scope.source)) if mapped and is_path and "source" not in across else None
    table = None if "source" in across else scope.table
    partition = None if "partition" in across else run_context.partition
    parts = [" ".join(run_context.scrub(part or "").split()) for part in (source, table, scope.where, partition)]
    if mapped and not any(parts):  # Frames that a function returned.
        return digest(run_context.map_index)
    return digest(*(undated(part.replace(f"'{run_context.run.run_id}'", "?"), across) for part in parts))


MOST_OBJECTS = 5_000
_WAIVERS_READ = 20
Judge = Callable[[RuleResult, datetime, Sequence[Measurement]], RuleResult]


def with_history(
    evaluation: Evaluation,
    ruleset: RuleSet,
    run_context: RunContext,
    scope: CheckedData,
    judge: Judge = judge_history,
    *,
    by: bool = False,
) -> Evaluation:
    """The evaluation with its history checks judged. `ruleset` is as it was written, with no template rendered.

    In a check that has `by`, a day is compared with the days before it, whichever runs checked those.
    """
    results = list(evaluation.results)
    searches = {
        number: _Search(rule, run_context, scope, end_of(run_context.partition) if by else None)
        for number, rule in enumerate(ruleset.rules)
        if isinstance(rule, HistoryCheck) and results[number].state is not None
    }
    if not searches:
        return evaluation
    try:
        # The slices of one check share what they read.
        history = run_context.history if by else History(run_context.ledger, run_context.asset)
        cut_short, problem = _read_back(history, ruleset.name, list(searches.values())), None
        waivers = _waivers(run_context) if any(search.has_missed for search in searches.values()) else []
    except LedgerError as error:
        cut_short, waivers, problem = False, [], f"its history cannot be read: {error}"
    for number, search in searches.items():
        marked = replace(results[number], state={**(results[number].state or {}), **search.marks})
        results[number] = (
            replace(marked, status="error", message=problem)
            if problem
            else search.judged(marked, waivers, judge, cut_short=cut_short)
        )
    return replace(evaluation, results=tuple(results))


@dataclass
class _Search:
    """Collects one rule's earlier measurements, as the ledger is read from newest to oldest."""

    rule: HistoryCheck
    run_context: RunContext
    scope: CheckedData
    # When the slice's day is over, if it has one.
    end: datetime | None = None
    # The runs that count towards the rule's depth, each with those of its task runs that have a value.
    runs: dict[RunKey | datetime, list[tuple[TaskRun, Measurement]]] = field(default_factory=dict)
    times: list[datetime] = field(default_factory=list)
    first: int | None = None
    of_other_rows: int = 0

    def __post_init__(self) -> None:
        rule, self.as_of = self.rule, self.end or self.run_context.as_of
        self.names = {rule.uid, rule.previous_name} - {None}
        subject = digest(*(undated(re.sub(r"\s+", " ", part)) for part in (*rule.subject, rule.where or "")))
        self.marks = {"subject": subject, "scope": rows_key(self.scope, self.run_context, rule.across or ())}

    def take(self, task_run: TaskRun) -> None:
        """Look at a task run of the ruleset. They come latest first, so each rename leads to the name before it."""
        result = self._result(task_run)
        if result and result.previous_name:
            self.names.add(result.previous_name)
        day = task_run.slice_end if self.end else None
        key, as_of = day or task_run.key, day or task_run.as_of
        if key in (self.run_context.run, self.end) or as_of > self.as_of or day in self.runs:
            return
        state = result.state if result else None
        if result and result.check == self.rule.check and state is None:
            return  # The check had an error and no value, so this run does not count towards the rule's depth.
        if state and state.get("scope") != self.marks["scope"]:
            self.of_other_rows += 1
            return
        counts, found = key not in self.runs, self.runs.setdefault(key, [])
        if result and state and state.get("subject") == self.marks["subject"]:
            seen = measurement_of(as_of, state, blocked=task_run.blocked, held=blocks(result, task_run.fail_on))
            found.append((task_run, seen))
            self.first = min(self.first or task_run.run_first, task_run.run_first)
            counts = counts and not self.rule.needs_waiver(seen)
        if counts:
            self.times.append(as_of)

    def is_done(self, position: int, unread: datetime) -> bool:
        """Whether the search can stop at `position`. No record before it has an `as_of` later than `unread`."""
        if self.rule.since and unread < self.rule.since:
            return True
        whole = position <= (self.first or position) and unread <= self.as_of - self.rule.reach
        return whole and sum(time >= unread for time in self.times) >= self.rule.depth

    @property
    def has_missed(self) -> bool:
        """Whether one of the runs that were found missed."""
        return any(seen.missed for found in self.runs.values() for _, seen in found)

    def judged(self, result: RuleResult, waivers: Sequence[Waiver], judge: Judge, *, cut_short: bool) -> RuleResult:
        result = judge(result, self.as_of, self._earlier(waivers))
        if result.status == "skipped" and self.of_other_rows:
            others = f"{counted(self.of_other_rows, 'task run')} had another where, partition or table"
            return replace(result, message=f"{result.message}; {others} (if those are alike, see the key across)")
        if result.status == "skipped" and cut_short:
            return replace(result, message=f"{result.message} in the asset's latest {MOST_OBJECTS:,} records")
        return result

    def _result(self, task_run: TaskRun) -> Result | None:
        found = [result for result in task_run.results if result.rule_uid in self.names]
        return min(found, key=lambda result: result.rule_uid != self.rule.uid, default=None)

    def _earlier(self, waivers: Sequence[Waiver]) -> list[Measurement]:
        ours = (self.run_context.task_id, self.run_context.map_index)
        chosen = [pair for found in self.runs.values() for pair in found]
        # Where nothing else tells a run's task runs apart, their place in the DAG does.
        if any(found[1:] for found in self.runs.values()):
            chosen = [pair for pair in chosen if (pair[0].task_id, pair[0].map_index) == ours]
        chosen.sort(key=lambda pair: (pair[1].as_of, pair[0].position))
        return [
            replace(seen, waived=True) if seen.missed and any(self._covers(each, run) for each in waivers) else seen
            for run, seen in chosen
        ]

    def _covers(self, waiver: Waiver, task_run: TaskRun) -> bool:
        named = waiver.rule in (self.rule.name, *self.names) if waiver.rule else waiver.covers_run(task_run)
        return named and task_run.checked_at <= (waiver.expires_at or waiver.granted_at)


def _waivers(run_context: RunContext) -> list[Waiver]:
    """The asset's latest waivers, except revoked ones. An expired waiver still covers the runs that it once covered."""
    chain = run_context.ledger.chain(WAIVERS, run_context.asset)
    last, found = chain.last_position(), dict[str, Waiver]()
    for event in chain.read(range(max(last - _WAIVERS_READ, 0) + 1, last + 1)):
        # One that is damaged or gone waives nothing.
        if isinstance(event, WaiversEvent):
            found |= {waiver.id: waiver for waiver in event.standing}
        if isinstance(event, Revocation):
            found.pop(event.waiver_id, None)
    return list(found.values())


def _read_back(history: History, ruleset: str, searches: Sequence[_Search]) -> bool:
    """Give the ruleset's task runs to each search until it has enough. Returns True if `MOST_OBJECTS` came first.

    Unlike a gate's window, this includes runs without a score, such as a history check's first. It includes staged runs
    too, or a change that fails every audit could never be accepted.
    """
    slots = set()
    batch = min(max(search.rule.depth for search in searches), 64)
    for event in islice(history.backwards(history.head, batch), MOST_OBJECTS):
        if isinstance(event, TaskRun):
            if event.slot not in slots and event.ruleset == ruleset:
                for search in searches:
                    search.take(event)
            slots.add(event.slot)
        unread = event.carry.reach_before.as_of
        if isinstance(event, TaskRun) and event.staged:  # The summary that each record carries leaves out staged runs.
            unread = max(unread or event.as_of, event.as_of)
        searches = [search for search in searches if not (unread and search.is_done(event.position, unread))]
        if not searches:
            return False
    return history.head > MOST_OBJECTS
