"""Let a monitor learn from the earlier loads in the table itself, when the ledger has too few."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from dq_ledger.base.times import now
from dq_ledger.engine.cancel import CancelledError
from dq_ledger.engine.compile import request_of
from dq_ledger.engine.judge import judge_history
from dq_ledger.engine.profiling.loads import LoadKey, day_in, load_key, series_of, split_where
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.result import Evaluation, RuleResult
from dq_ledger.engine.slices.slicing import DAY
from dq_ledger.engine.sources.opening import Opened, run_on_source
from dq_ledger.engine.sql.table import Rows
from dq_ledger.errors import DQError, SourceError
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.runs import reads_clock
from dq_ledger.producers.ledger_history import CheckedData, undated
from dq_ledger.rules.checks.history import Measurement, State
from dq_ledger.rules.checks.monitor import Monitor

# With this many loads in the ledger, the table is not read. It is also the most of the table's that are recorded.
_ENOUGH = 28
_MOST_RECORDED_COLUMNS = 200
_PARTS = re.compile(r"(?i)\b(year|month|day)\W{0,2}\s*=\s*'?([0-9]+)")
_OF_DAY = re.compile(r"(?i)\bhour\b|[T ](?!00:00|23:59)[0-9]{2}:[0-9]{2}")


@dataclass(frozen=True)
class TableHistory:
    """The data that a check read, with the engine's options for opening it again.

    The slices of one check come oldest first, and have the same `shared`. Only the first reads the table's earlier
    loads. Each later slice reuses those, and gets the slices in between from its `earlier` runs.
    """

    scope: CheckedData
    partition: str | None
    options: Mapping[str, Any]
    shared: dict[object, list[State]] = field(default_factory=dict)

    def judge(self, result: RuleResult, as_of: datetime, earlier: Sequence[Measurement]) -> RuleResult:
        """Like `judge_history`, which judges all but monitors."""
        rule = result.definition
        if not isinstance(rule, Monitor) or result.state is None:
            return judge_history(result, as_of, earlier)
        state = {**result.state, **self._name()}
        known = rule.known(Measurement(as_of, state), earlier)
        where = self.scope.where or ""
        by_clock = reads_clock({"where": where}, {})
        # Only a `where` with a literal date says which load this is without a look at the table.
        is_named = undated(where) != where and not by_clock
        series = (rule.name, undated(where), series_of(self.partition))
        is_dated = is_named and "at" in state
        is_shared = is_dated and series in self.shared
        if is_shared:
            state["learned"] = self.shared[series]
        elif not _suffices(known, state, as_of) if is_named else rule.by or by_clock:
            try:
                state = self._read(rule, state, is_named)
            except CancelledError:
                raise
            except DQError as error:
                if rule.by:
                    return replace(result, status="error", message=f"its past loads cannot be read: {error}")
            if is_dated and "learned" in state:
                self.shared[series] = state["learned"]
        judged = judge_history(replace(result, state=state), as_of, earlier)
        state = dict(judged.state or {})
        if learned := state.pop("learned", None):
            worth_keeping = is_named and not is_shared and len(state["columns"]) <= _MOST_RECORDED_COLUMNS
            state |= {"learned": learned[-_ENOUGH:]} if worth_keeping else {}
        return replace(judged, state=state)

    def without_ledger(self, evaluation: Evaluation, as_of: datetime) -> Evaluation:
        """The evaluation with its monitors judged by the table alone."""
        results = (
            self.judge(each, as_of, ()) if isinstance(each.definition, Monitor) else each for each in evaluation.results
        )
        return replace(evaluation, results=tuple(results))

    def _name(self) -> dict[str, str]:
        """The keys that identify this load: `load` and, if it is one day's, `at`."""
        source, table, where = self.scope
        path = os.fspath(source) if isinstance(source, str | os.PathLike) and not table else None
        for text in filter(None, (where, self.partition, path, table)):
            parts = {name.lower(): int(value) for name, value in _PARTS.findall(text)}
            day = day_in("{year}{month:02}{day:02}".format(**parts)) if len(parts) == 3 else day_in(text)
            if day and not _OF_DAY.search(text):
                return _of_day(day)
            if undated(text) != text:
                return {"load": digest(text)}
        return {}

    def _read(self, rule: Monitor, state: dict[str, Any], is_named: bool) -> dict[str, Any]:
        source, table, where = self.scope

        def work(data: Opened) -> dict[str, Any]:
            by, of_load, rest = split_where(data.rows.table, where, rule.by)
            if is_named and not of_load:  # The `where` filters on another date column than the rule's `by`.
                by, of_load, rest = split_where(data.rows.table, where, None)
            if not (by and data.rows.table.columns):
                return state
            data = replace(data, rows=data.rows.where_written(rest))
            key = load_key(Survey(data, data.rows), by, counted=False)
            if of_load:
                return _with_earlier_loads(data, rule, key, data.rows.where_written(of_load), state, is_named)
            return _newest_load(data, rule, key, state)

        return run_on_source(work, source, (), table=table, **self.options)


def _of_day(day: datetime) -> dict[str, str]:
    return {"load": f"{day:%Y-%m-%d}", "at": day.isoformat()}


def _suffices(known: Sequence[Measurement], state: State, as_of: datetime) -> bool:
    """Whether the ledger has enough loads, and no long gap since."""
    if len(known) < _ENOUGH:
        return False
    at = datetime.fromisoformat(state["at"]) if "at" in state else as_of
    return at - known[-1].as_of <= max((known[-1].as_of - known[-_ENOUGH].as_of) / 4, DAY)


def _with_earlier_loads(
    data: Opened, rule: Monitor, key: LoadKey, ours: Rows, state: dict[str, Any], is_named: bool
) -> dict[str, Any]:
    """The state with the loads before it, if the rows that were checked are just one whole load."""
    first, last = _ends(data, ours, key)
    if first != last or (own_day := day_in(last)) is None:
        return state
    states = _states(data, rule, key, last, own_day)
    if states.pop(own_day, {}).get("rows") != state["rows"]:
        return state
    # A where may name the day after its load. The table's loads are then named likewise, to match the ledger's.
    at = datetime.fromisoformat(state["at"]) if is_named and "at" in state else own_day
    return state | _of_day(at) | {"learned": [each | _of_day(at - (own_day - day)) for day, each in states.items()]}


def _newest_load(data: Opened, rule: Monitor, key: LoadKey, state: dict[str, Any]) -> dict[str, Any]:
    """The state of the newest load, with those before it, if the rows that were checked are of several."""
    first, last = _ends(data, data.rows, key)
    if first == last or (day := day_in(last)) is None:
        return state
    # Today's timestamps are still arriving, and a row with a mistyped future year is not a load.
    states = _states(data, rule, key, last, min(day, now() - DAY if key.of_timestamps else now() + DAY))
    loads = [each | _of_day(day) for day, each in states.items()]
    return state | loads[-1] | {"learned": loads[:-1]} if loads else state


def _ends(data: Opened, rows: Rows, key: LoadKey) -> tuple[Any, Any]:
    survey = Survey(data, rows)
    ends = survey.ask({key.by: {name: survey.sql.aggregate(name, key.term) for name in ("min", "max")}})
    return (survey.cell(ends[key.by]["min"]), survey.cell(ends[key.by]["max"])) if ends else (None, None)


def _states(data: Opened, rule: Monitor, key: LoadKey, like: Any, last: datetime) -> dict[datetime, dict[str, Any]]:
    """What the monitor sees in the loads up to the `last` day, oldest first. Only recent rows are read."""
    found: dict[datetime, dict[str, Any]] = {}
    # Weekly and monthly loads lie further back than daily ones.
    for days in (rule.runs, 7 * rule.runs, 31 * rule.runs):
        first, fewer = last - timedelta(days), len(found)
        survey = Survey(data, key.around(data.rows, first, last))
        groups = survey.ask_by(key.term, {rule.name: request_of(rule, survey.rows, data.table, key.term)})
        if survey.notes:
            raise SourceError(survey.notes[0])
        for value, answers in ((survey.cell(value), answers) for value, answers in groups.items()):
            day = day_in(value)
            is_ours = day and first <= day <= last and series_of(value) == series_of(like)
            if day and is_ours and (state := rule.observe(answers[rule.name], now()).state):
                found[day] = dict(state)
        if len(found) > min(_ENOUGH, rule.runs // 2) or len(found) == fewer > 0:
            break
    return dict(sorted(found.items()))
