"""Judge rules on many loads of one table at once, in grouped queries."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.times import now
from dq_ledger.engine.cancel import CancelledError
from dq_ledger.engine.compile import request_of
from dq_ledger.engine.judge import judge
from dq_ledger.engine.plan import Group, QueryPlan, Request, fetch
from dq_ledger.engine.profiling.loads import day_in, series_of
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.result import MISSED, QueryRun, RuleResult
from dq_ledger.engine.slices.slicing import DAY
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Rows
from dq_ledger.engine.sql.terms import TRUE, Term
from dq_ledger.errors import DQError, SourceError
from dq_ledger.rules.checks.kinds import RowCheck
from dq_ledger.rules.checks.tables import Schema
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.values import as_text

# In a grouped query, such SQL would see the rows of all loads. A false match only costs a query for each load, so
# this needs no parser.
_LOOKS_AT_OTHER_ROWS = re.compile(r"(?i)\{\s*table\s*\}|\bover\s*\(")


@dataclass
class Load:
    """One past load, and how each rule fared on it, by name."""

    key: Any
    label: str
    rows: int
    results: dict[str, RuleResult] = field(default_factory=dict)
    failing: dict[str, int] = field(default_factory=dict)
    """For each row check, the rows that fail, of those in its `scope`."""
    scope: dict[str, int] = field(default_factory=dict)
    groups: dict[str, list[Group]] = field(default_factory=dict)
    """For each rule that missed or has a state, the values that it was judged from."""

    @cached_property
    def day(self) -> datetime | None:
        return day_in(self.label)

    @property
    def series(self) -> str:
        return series_of(self.label)


@dataclass
class GroupedEvaluator:
    """The loads of an open source: one for each value of `by`, or without it just one."""

    data: Opened
    by: Term | None = None
    label: Callable[[Any], str] = as_text
    allow_empty: bool = False
    keys: Sequence[Any] = ()
    """The loads that count even if they have no rows."""
    moments: Mapping[str, datetime] | None = None
    """If only some loads are wanted: by its label, the moment from which each one's freshness counts."""
    among: Term = TRUE
    """A condition that the rows of all wanted loads meet."""
    progress: Callable[[str], None] | None = None
    queries: list[QueryRun] = field(default_factory=list)
    """The queries that loads have shared."""
    _failed: set[str] = field(default_factory=set)

    def run(self, rules: Sequence[DQRule]) -> list[Load]:
        """Each load's results. A rule that runs a query of its own runs it once for each load."""
        grouped, apart, shared = dict[str, Request](), list[DQRule](), self.data.rows.filtered(self.among)
        for rule in rules:
            request = self._request(rule, shared, self.by)
            written = f"{rule.where} {getattr(rule, 'sql', '')}"
            if isinstance(request, RuleResult) or (self.by and _LOOKS_AT_OTHER_ROWS.search(written)):
                apart.append(rule)
            else:
                grouped[rule.name] = request
        loads = self._judged([rule for rule in rules if rule.name in grouped], grouped, shared, None)
        if self.moments and loads:
            # The SQL may have failed on just one load's rows, so run it again for each load.
            apart += [rule for rule in rules if rule.name in self._failed]
        for count, load in enumerate(loads if apart else (), 1):
            if self.progress:
                self.progress(f"Running the queries of slice {count:,} of {len(loads):,}")
            rows = self.rows_of(load)
            requests = {rule.name: self._request(rule, rows, None) for rule in apart}
            load.results |= {name: found for name, found in requests.items() if isinstance(found, RuleResult)}
            if asked := {name: found for name, found in requests.items() if not isinstance(found, RuleResult)}:
                self._judged([rule for rule in apart if rule.name in asked], asked, rows, load)
        return loads

    def rows_of(self, load: Load) -> Rows:
        """The rows of one load."""
        return self.data.rows.filtered(self.condition(load.key))

    def condition(self, key: Any) -> Term:
        """What is true of just the rows that have this value of `by`."""
        if self.by is None:
            return TRUE
        sql, key = Builder(self.data.rows), Survey(self.data, self.data.rows).cell(key)
        value = sql.key_of(key) if isinstance(key, str) and self.by.kind == "text" else key
        if isinstance(key, bool):
            return sql("{x}" if key else "NOT {x}", x=self.by)
        # A day is written as a timestamp, which BigQuery does not compare with a date.
        by = sql.moment(self.by) if self.by.kind == "date" and not sql.dialect.loose else self.by
        return sql("{x} IS NULL" if key is None else "{x} = {key}", x=by, key=value)

    def _request(self, rule: DQRule, rows: Rows, by: Term | None) -> Request | RuleResult:
        try:
            return request_of(rule, rows, self.data.table, by)
        except CancelledError:
            raise
        except DQError as error:
            return RuleResult(rule, "error", message=without_secrets(str(error)))

    def _judged(self, rules: list[DQRule], requests: dict[str, Request], rows: Rows, only: Load | None) -> list[Load]:
        by = None if only else self.by
        plan = QueryPlan([{"rows": Builder(rows).count()}, *(requests[rule.name] for rule in rules)], by)
        answers = fetch(plan, self.data.source, self.data.connection)
        self.data.source.limits.cancel.raise_if_cancelled()
        if error := answers.error(0):
            raise SourceError(f"the rows cannot be read: {error}")
        cell, keys = Survey(self.data, rows).cell, [*dict.fromkeys([*self.keys, *answers.keys(0)])] if by else [None]
        if by and self.moments is not None:
            keys = [key for key in keys if self.label(cell(key)) in self.moments]
        for query, milliseconds in () if only else answers.timings:
            self.queries.append(QueryRun(tuple(rules[n - 1].name for n in query.requests if n), milliseconds))
        loads = [only or Load(key, self.label(cell(key)), answers.groups(0, key)[0][0]["rows"]) for key in keys]
        for number, rule in enumerate(rules, 1):
            if error := answers.error(number):
                self._failed |= {rule.name} if keys[1:] else set()
                for load in loads:
                    load.results[rule.name] = RuleResult(rule, "error", message=error)
            else:
                self._judge(rule, [(load, answers.groups(number, key)) for load, key in zip(loads, keys, strict=True)])
        return loads

    def _judge(self, rule: DQRule, found: list[tuple[Load, list[Group]]]) -> None:
        name, present = rule.name, now()
        counts_faults = isinstance(rule, RowCheck | Schema) and not rule.group_by
        # Most loads have no failing row, and can share one result. Judging each can take longer than the query.
        clean_pass = None
        for load, groups in found:
            values = groups[0][0] if counts_faults else {}
            if "failing" in values:
                load.failing[name], load.scope[name] = values["failing"] + values.get("nulls", 0), values["rows"]
            clean = counts_faults and values["rows"] and sum(map(bool, values.values())) == 1
            if clean and clean_pass:
                load.results[name] = clean_pass
                continue
            # A day's load is checked when its day is over.
            moment = min(load.day, present - DAY) + DAY if load.day else present
            moment = (self.moments or {}).get(load.label, moment)
            result = load.results[name] = judge(rule, groups, rows=load.rows, allow_empty=self.allow_empty, now=moment)
            if self.moments and (result.state or result.status in MISSED):
                load.groups[name] = groups
            clean_pass = result if clean and result.status == "pass" else clean_pass


def in_force(rule: DQRule) -> DQRule:
    """The rule as it would be once it was promoted."""
    return rule.model_copy(update={"confidence": None, "review": None})


def results_on(data: Opened, rules: Sequence[DQRule]) -> dict[str, RuleResult]:
    """How the rules, reviewed or not, fare on all the rows."""
    return GroupedEvaluator(data).run([in_force(rule) for rule in rules])[0].results
