"""Run rules over past loads, to see how they would have fared. It records nothing and enforces nothing."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from dq_ledger.authoring.backtest_report import Backtest, Firing, RuleRecord
from dq_ledger.authoring.past_loads import PastLoads, judge_over_time
from dq_ledger.authoring.revising import is_open
from dq_ledger.authoring.tuning import better_bound, is_noisy, probes
from dq_ledger.base.scoring import FailOn, as_fail_on
from dq_ledger.engine.compile import mark
from dq_ledger.engine.result import MISSED, RuleResult
from dq_ledger.engine.slices.grouped import GroupedEvaluator, Load, in_force
from dq_ledger.engine.sql.terms import identifier
from dq_ledger.errors import DQError, SourceError
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSetLike, as_ruleset
from dq_ledger.rules.values import as_text

_SAMPLE_COLUMNS = 6
Sample = tuple[dict[str, str | None], ...]


def backtest(
    ruleset: RuleSetLike,
    source: Any,
    *,
    by: str | None = None,
    fail_on: FailOn = "error",
    samples: int = 3,
    **options: Any,
) -> Backtest:
    """Try every rule, reviewed or not, on each past load, to see how often it would have fired.

    Args:
        ruleset: A rule file's path, a `RuleSet` or a dict.
        source: A path, glob or URL; a frame or a list of dicts; or, with `table`, a hook, a SQLAlchemy URL or
            `conn:ID`.
        by: The column that tells one load from another, such as its day. By default each file of a glob is a load.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never".
        samples: How many failing rows to show from each rule's worst load.
        **options: `table`, `where`, `reader` and `storage_options`, as for `run_checks`.

    Returns:
        Each rule's record over the loads. Printing it gives a table.

    Examples:
        >>> tried = backtest("orders.yaml", "orders.parquet", by="day")
        >>> len(tried.loads)
        4
    """
    given, fail_on = as_ruleset(ruleset), as_fail_on(fail_on)
    run = _Run([in_force(rule) for rule in given.rules], samples)
    loads = PastLoads(given, source, by, options).visit(run.judge, run.unreadable)
    if not loads:
        raise DQError("there are no rows to backtest on; check the source and the where condition")
    counting = [rule for rule in given.rules if not (rule.review and rule.review.verdict == "rejected")]
    blocked = judge_over_time(run.rules, counting, loads, fail_on)
    return Backtest(
        ruleset=given.name,
        loads={load.label: load.rows for load in loads},
        rules=tuple(run.record(rule, loads) for rule in given.rules),
        blocked=blocked,
        gaps=() if given.allow_empty else _gaps(loads),
        file=os.fspath(ruleset) if isinstance(ruleset, str | os.PathLike) else "RULES",
    )


@dataclass
class _Run:
    rules: list[DQRule]
    size: int
    samples: dict[str, tuple[Load, Sample]] = field(default_factory=dict)

    def judge(self, replay: GroupedEvaluator) -> list[Load]:
        # Of a file that is read by itself, it is not yet known which rules will turn out noisy.
        loads = replay.run([*self.rules, *self._probes(self.rules if replay.by is None else ())])
        if replay.by and (later := self._probes([rule for rule in self.rules if is_noisy(rule, loads)])):
            probed = {load.key: load.results for load in replay.run(later)}
            for load in loads:
                load.results |= probed.get(load.key, {})
        for rule in self.rules:
            missed = [load for load in loads if load.results[rule.name].status in MISSED]
            earlier = [self.samples[rule.name][0]] if rule.name in self.samples else []
            worst = max(earlier + missed, key=lambda load: load.failing.get(rule.name, 0), default=None)
            if worst and worst.failing.get(rule.name) and worst not in earlier:
                self.samples[rule.name] = worst, _sample(replay, rule, worst, self.size) if self.size > 0 else ()
        return loads

    def unreadable(self, label: str, why: str) -> Load:
        return Load(None, label, 0, {rule.name: RuleResult(rule, "error", message=why) for rule in self.rules})

    def _probes(self, rules: Sequence[DQRule]) -> list[DQRule]:
        names = {rule.name for rule in self.rules}
        return [probe for rule in rules for probe in probes(rule) if probe.name not in names]

    def record(self, rule: DQRule, loads: Sequence[Load]) -> RuleRecord:
        results = [(load, load.results[rule.name]) for load in loads]
        judged = [load for load, result in results if result.status in ("pass", *MISSED)]
        errors = {load.label: result.message for load, result in results if result.status == "error"}
        firings = tuple(Firing(load.label, v.status, v.message) for load, v in results if v.status in MISSED)
        worst, sample = self.samples.get(rule.name, (None, ()))
        noisy = is_noisy(rule, loads)
        return RuleRecord(
            rule=rule.name,
            severity=rule.severity,
            review="open" if is_open(rule) else rule.review.verdict if rule.review else "none",
            judged=len(judged),
            firings=firings,
            errored_on=tuple(errors),
            note=next(iter(errors.values())) if errors else None if judged else results[-1][1].message,
            sample_load=worst.label if worst else firings[-1].load if firings else None,
            sample=sample,
            noisy=noisy,
            better=better_bound(rule, loads) if noisy else None,
        )


def _sample(replay: GroupedEvaluator, rule: DQRule, load: Load, size: int) -> Sample:
    """The first failing rows: the rule's own columns, and the table's first few to know the rows by."""
    with suppress(SourceError):
        marked = mark([rule], replay.rows_of(load), replay.data.table)
        for predicate in marked.predicates.values():
            table, named = marked.rows.table, (*getattr(rule, "key", ()), rule.column, getattr(rule, "other", None))
            own = [name for name in dict.fromkeys(named) if name in table.by_name]
            names = [*dict.fromkeys([*own, *table.by_name])][: max(_SAMPLE_COLUMNS, len(own)) if own else None]
            query = marked.rows.select([identifier(table.dialect, name) for name in names], predicate)
            with closing(replay.data.source.session.stream(query, size)) as batches:
                rows = [[None if cell is None else as_text(cell) for cell in row] for row in next(batches).rows[:size]]
            return tuple(dict(zip(names, row, strict=True)) for row in rows)
    return ()


def _gaps(loads: Sequence[Load]) -> tuple[str, ...]:
    days = {day for load in loads if (day := load.day)}
    span = (max(days) - min(days)).days if days else 0
    if 2 * len(days) <= span:
        return ()
    return tuple(f"{day:%Y-%m-%d}" for n in range(span) if (day := min(days) + timedelta(days=n)) not in days)
