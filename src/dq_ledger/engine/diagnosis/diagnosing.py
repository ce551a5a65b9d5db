"""Ask the source where the rows of failed rules lie.

All row checks share two scans. The first samples their failing rows and the others, and the second counts the few
segments that the samples point to.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from heapq import nlargest
from itertools import chain, islice
from typing import Any

from dq_ledger.base.text import counted
from dq_ledger.engine.cancel import CancelledError
from dq_ledger.engine.compile import mark, request_of
from dq_ledger.engine.diagnosis import segments
from dq_ledger.engine.diagnosis.asking import count_each, draw, holds, other_columns, sample_size, selected_columns
from dq_ledger.engine.diagnosis.earlier_loads import against_earlier_loads
from dq_ledger.engine.diagnosis.findings import Diagnosis, set_apart_by
from dq_ledger.engine.diagnosis.segments import Candidate, Sample, Segment
from dq_ledger.engine.judge import judge
from dq_ledger.engine.rejects.drop_folder import cause_of
from dq_ledger.engine.result import MISSED, Evaluation, RuleResult
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.engine.sql.asks import Aggregate, Known
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Rows, Table, derived, select
from dq_ledger.engine.sql.terms import TRUE, Term, identifier
from dq_ledger.rules.checks.history_measures import OfMeasure
from dq_ledger.rules.checks.reconcile import is_by_key
from dq_ledger.rules.checks.rows import FailingRows, Unique
from dq_ledger.rules.formats import BLANK
from dq_ledger.rules.rule import DQRule

SHOWN_ROWS, MOST_GROUPS = 5, 10
_SAMPLED_FAILING = 1_000
_AS_ROW_CHECK = {"null_count": "not_null", "null_ratio": "not_null", "unique_violations": "unique"}
# The rows that each of a monitor's shares counts.
_SHARES: dict[str, dict[str, Any]] = {
    "nulls": {"check": "not_null"},
    "blanks": {"check": "not_matches", "pattern": BLANK},
    "zeros": {"check": "forbidden_values", "values": [0]},
    "negative": {"check": "between", "min": 0},
}


def diagnose(data: Opened, evaluation: Evaluation, now: datetime) -> dict[str, Diagnosis]:
    """The diagnosis of each rule that failed or warned, by its name. Only a cancellation raises: results come first."""
    found, subjects, rows = dict[str, Diagnosis](), list[_Subject](), evaluation.rows or 0

    @contextmanager
    def attempt(*names: str) -> Iterator[None]:
        try:
            yield
        except CancelledError:
            raise
        except Exception as error:
            found.update(dict.fromkeys(names, Diagnosis(f"It could not be diagnosed: {cause_of(error)}")))

    for result in (each for each in evaluation.results if each.status in MISSED):
        with attempt(result.rule):
            if subject := _subject(data, result) if rows else None:
                subjects.append(subject)
            if result.definition.group_by or not subject:
                found[result.rule] = _of_rule(data, result, rows, now)
    names = [each.rule.name for each in subjects]
    with attempt(*names):
        for name, each in zip(names, _of_row_checks(data, subjects) if subjects else (), strict=True):
            found[name] = replace(found.get(name, each), sample=each.sample)
    return {each.rule: found[each.rule] for each in evaluation.results if each.rule in found}


def _of_rule(data: Opened, result: RuleResult, rows: int, now: datetime) -> Diagnosis:
    """Diagnose a rule that has no failing rows of its own, such as a measure."""
    rule, move = result.definition, _first_move(result)
    if not rows:
        return Diagnosis("There are no rows to look at.")
    if rule.group_by:
        return _of_groups(data, rule, rows, now)
    figure = move.get("figure") or _measure(rule)
    if figure in ("row_count", "rows", "repeats"):
        return against_earlier_loads(data, rule, "volume")
    if column := move.get("column") or rule.column:
        if figure.endswith("categories") or figure == "distribution_drift":
            return against_earlier_loads(data, rule, "values", column)
        if figure in ("level", "spread", "mean", "sum", "quantile"):
            return against_earlier_loads(data, rule, "level", column)
    if isinstance(rule, FailingRows):
        query = data.rows.where_written(rule.where).written(rule.sql, query=True).sql
        with closing(data.source.session.stream(query, SHOWN_ROWS)) as batches:
            names, some = next(batches)
        sample = [dict(zip(names, row, strict=True)) for row in some]
        return Diagnosis("The rule's own query selects the failing rows, so they are not searched.", sample=sample)
    if is_by_key(rule):
        return Diagnosis("`dq diff` names the keys and the columns that differ.")
    return Diagnosis("The rule judges all rows together, so there are none to point at.")


def _measure(rule: DQRule) -> str:
    return rule.of if isinstance(rule, OfMeasure) else rule.check


def _first_move(result: RuleResult) -> Mapping[str, Any]:
    """What moved most, if the rule is a monitor."""
    return next(iter((result.state or {}).get("moves", ())), {})


@dataclass(eq=False)
class _Subject:
    """A row check whose failing rows are sought, and its rows in the sample."""

    rule: DQRule
    failing: int
    """An estimate will do, until the rows are sampled."""
    rows: int
    fails: Term = TRUE
    scope: Term = TRUE
    sampled_failing: set[int] = field(default_factory=set)
    sampled_passing: set[int] = field(default_factory=set)
    whole: bool = False
    """The sample has all of its failing rows."""


def _subject(data: Opened, result: RuleResult) -> _Subject | None:
    """The rule as a row check, if it is one or counts what one would."""
    rule, move = result.definition, _first_move(result)
    rows = sum(values["rows"] * count for values, count in result.groups)
    if move.get("figure") in _SHARES and move["after"] > move["before"] and Builder(data.rows).find(move["column"]):
        keys = {"name": rule.name, "column": move["column"], "where": rule.where, **_SHARES[move["figure"]]}
        return _Subject(DQRule(**keys), math.ceil(move["after"] * rows), rows)
    if not rule.group_by and (check := _AS_ROW_CHECK.get(_measure(rule))):
        keys = {key: value for key in ("column", "columns", "where") if (value := getattr(rule, key, None))}
        rule = DQRule(name=rule.name, check=check, **keys)
    if not mark([rule], data.rows, data.table).predicates:
        return None
    failing = sum(_failing(values) * count for values, count in result.groups)
    return _Subject(rule, failing, rows) if failing else None


def _failing(values: Any) -> int:
    """The failing rows among the values that a row check, or a count of NULLs or repeats, asked for."""
    return sum(int(values.get(name) or 0) for name in ("failing", "nulls", "value"))


def _of_row_checks(data: Opened, subjects: Sequence[_Subject]) -> list[Diagnosis]:
    sql, names = Builder(data.rows), [column.name for column in data.rows.table.columns]
    few_repeats = [each for each in subjects if _has_few_repeats(data, each)]
    marked = mark([each.rule for each in subjects if each not in few_repeats], data.rows, data.table)
    layers = list(marked.rows.layers)
    for each in subjects:
        own = Builder(data.rows, where=each.rule.where, layers=layers)
        each.scope = own.where
        each.fails = _shares_its_key(own, each.rule) if each in few_repeats else marked.predicates[each.rule.name]
        layers = own.layers
    rows, share = _sampled(data, replace(data.rows, layers=tuple(layers)), subjects, few_repeats)
    sample = Sample(dict(zip(names, zip(*rows, strict=True), strict=False)), share)
    found = [
        segments.candidates(sample, other_columns(data, each.rule), each.sampled_failing, each.sampled_passing)
        if each.sampled_failing and not each.rule.group_by
        else []
        for each in subjects
    ]
    searched = [(each, candidates) for each, candidates in zip(subjects, found, strict=True) if candidates]
    uncounted = [each.fails for each, _ in searched if not each.whole]
    asked = [term for each, candidates in searched for it in candidates for term in _to_count(sql, each, it)]
    # Some checks need costly windows and joins. Leave those out if the sample has all their failing rows.
    counts, diagnoses = count_each(data, marked.rows if uncounted else data.rows, [*uncounted, *asked]), []
    for each, candidates in zip(subjects, found, strict=True):
        each.failing, both = counts.get(each.fails.sql, each.failing), []
        for candidate in candidates:
            inside, *failing = (counts[term.sql] for term in _to_count(sql, each, candidate))
            if inside:
                both.append(
                    (candidate, Segment(candidate.parts, failing[0] if failing else len(candidate.failing), inside))
                )
        best = segments.chosen(both, len(each.sampled_failing), each.failing, each.rows)
        some = [dict(zip(names, rows[number], strict=False)) for number in sorted(each.sampled_failing)[:SHOWN_ROWS]]
        diagnoses.append(Diagnosis(_summary(data, each, best), best, some))
    return diagnoses


def _has_few_repeats(data: Opened, subject: _Subject) -> bool:
    """Whether a `unique` rule has so few duplicates that a join finds them faster than a window would."""
    rule = subject.rule
    plain = isinstance(rule, Unique) and rule.nulls == "pass" and not (rule.group_by or rule.reads_whole_table)
    plain = plain and rule.column in data.rows.table.by_name
    return bool(plain) and subject.failing <= sample_size(data) // 2 and subject.rows > sample_size(data)


def _shares_its_key(sql: Builder, rule: DQRule) -> Term:
    key = sql.key(sql.column(rule.column or ""))
    suspect = sql("{x} IS NOT NULL", x=key)
    if sql.dialect.bitmap and key.kind == "integer" and not key.reads & sql.table.sparse:  # As the check itself does.
        block, distinct = (
            sql.in_dialect("{x} >> 6", "integer", x=key),
            sql.in_dialect(sql.dialect.bitmap, "integer", x=key),
        )
        blocks = f"{sql.own.select([block.sql], suspect, [block.sql])} HAVING COUNT(*) > {distinct.sql}"
        suspect = sql("{x} IN ({blocks})", x=block, blocks=Term(blocks))
    keys = sql.own.select([f"{key.sql} AS dq_key"], suspect)
    repeated = select(sql.dialect, ["dq_key"], derived(keys), group=["dq_key"], having=Term("COUNT(*) > 1"))
    other = Builder(Rows(Table(sql.dialect, derived(repeated), "dq_rows", ())))
    return sql.within(sql("NOT {x}", x=sql.is_missing_from(other, [(key, Term("dq_key", key.kind))])))


def _sampled(
    data: Opened, rows: Rows, subjects: Sequence[_Subject], few_repeats: Sequence[_Subject]
) -> tuple[list[Sequence[Any]], float]:
    """Sample each rule's failing and passing rows in one scan. Also returns the lowest sampling rate of any rule."""
    sql, size = Builder(data.rows), sample_size(data)
    failing = max(100, min(_SAMPLED_FAILING, size // len(subjects)))
    shares = {each.scope: min(1, size / each.rows) for each in subjects}
    least = min(shares.values())
    for each in subjects:
        wanted = 1 if each in few_repeats else max(failing / each.failing, shares[each.scope])
        shares[each.fails] = max(shares.get(each.fails, 0), min(1, wanted))
    draws = [
        term if share == 1 else sql.all([sql("{x} < {share}", x=draw(sql), share=float(share)), term])
        for term, share in shares.items()
    ]
    flags = [f"CASE WHEN {term.sql} THEN 1 ELSE 0 END AS dq_is_{n}" for n, term in enumerate(shares)]
    # A key's first row passes, so the rows come in their own order where they have one.
    order = f" ORDER BY {identifier(sql.dialect, rows.table.order)}" if rows.table.order and few_repeats else ""
    query = rows.select([*selected_columns(sql), *flags], sql.any(draws)) + order
    with closing(data.source.session.stream(query)) as batches:  # The table may have grown since it was checked.
        fetched = list(islice(chain.from_iterable(batch.rows for batch in batches), 2 * size * len(shares)))
    # A row that breaks several rules is more likely to be drawn. Drop some of those, so each sample is uniform.
    dice, places, by_flags = random.Random(0), {term: n for n, term in enumerate(shares)}, dict[Any, list[int]]()
    for number, row in enumerate(fetched):
        by_flags.setdefault(tuple(row[-len(shares) :]), []).append(number)
    for marks, numbers in by_flags.items():
        drawn = 1 - math.prod(1 - share for share, flag in zip(shares.values(), marks, strict=True) if flag)
        for each in subjects:
            term = each.fails if marks[places[each.fails]] else each.scope
            if marks[places[term]]:
                kept = shares[term] / drawn
                into = each.sampled_failing if term is each.fails else each.sampled_passing
                into.update(numbers if kept > 0.999 else (number for number in numbers if dice.random() < kept))
    for each in subjects:
        if each in few_repeats:
            place = list(rows.table.by_name).index(each.rule.column or "")
            firsts = {repr(fetched[number][place]): number for number in sorted(each.sampled_failing, reverse=True)}
            each.sampled_failing -= set(firsts.values())
        each.whole = shares[each.fails] == 1
        each.failing = len(each.sampled_failing) if each.whole else each.failing
    return fetched, least


def _to_count(sql: Builder, subject: _Subject, candidate: Candidate) -> list[Term]:
    """A segment's rows and, unless the sample has them all, its failing rows."""
    inside = holds(sql, candidate.parts)
    return [sql.all([inside, term]) for term in (subject.scope, subject.fails)[: 2 - subject.whole]]


def _summary(data: Opened, subject: _Subject, best: Sequence[Segment]) -> str:
    if best:
        return f"{best[0].failing:,} of the {subject.failing:,} failing rows lie in {set_apart_by(data, best[0])}."
    if subject.failing == subject.rows:
        return "Every row fails, so no segment stands out."
    if subject.failing < 5:
        return "Too few rows fail for a segment to stand out."
    return "The failing rows are spread evenly: no value, pair of values or span of time stands out."


def _of_groups(data: Opened, rule: DQRule, rows: int, now: datetime) -> Diagnosis:
    """The groups that miss. A measure's group fails as a whole."""
    request, names = request_of(rule, data.rows, data.table), rule.group_by or ()
    asks = {name: ask for name, ask in request.items() if isinstance(ask, Aggregate)}
    known = {name: ask.value for name, ask in request.items() if isinstance(ask, Known)}
    first, sql = next(iter(asks.values())), Builder(data.rows)
    selected = [f"{value} AS dq_{n}" for n, value in enumerate([*first.groups, *(a.value.sql for a in asks.values())])]
    is_text = [sql.column(name).kind in ("text", "json", "any") for name in names]

    @lru_cache(maxsize=10_000)
    def counts_if_missed(*measured: Any) -> tuple[int, int] | None:
        values: dict[str, Any] = dict(known)
        for (name, ask), value in zip(asks.items(), measured, strict=True):
            values[name] = int(value or 0) if ask.counts else value
        if judge(rule, [(values, 1)], rows=rows, allow_empty=False, now=now).status == "pass":
            return None
        return _failing(values) if "failing" in values else values["rows"], values["rows"]

    def missing() -> Iterator[Segment]:
        for batch in data.source.session.stream(first.rows.select(selected, group=first.groups)):
            for row in batch.rows:
                if counts := counts_if_missed(*row[len(names) :]):
                    key = [_key_text(sql, value) if text else value for value, text in zip(row, is_text, strict=False)]
                    yield Segment(tuple(zip(names, key, strict=True)), *counts)

    worst = nlargest(MOST_GROUPS + 1, missing(), key=lambda each: each.failing)
    summary = f"{counted(len(worst), 'group')} by {', '.join(names)} missed."
    if len(worst) > MOST_GROUPS:
        summary = f"Over {MOST_GROUPS} groups by {', '.join(names)} missed; these have the most failing rows."
    found = Diagnosis(summary, worst[:MOST_GROUPS])
    return found if "failing" in request else replace(found, count="{rows:,} rows")


def _key_text(sql: Builder, value: Any) -> Any:
    """The text that `Builder.key` was given."""
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return value.removesuffix(sql.dialect.text_end) if isinstance(value, str) else value
