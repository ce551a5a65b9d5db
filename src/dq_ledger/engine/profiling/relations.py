"""Profile how a table's columns relate: keys, order between fields, and when values are missing."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, islice, permutations

from dq_ledger.engine.plan import Request
from dq_ledger.engine.profiling.survey import Asking, Survey, ask_of, asking
from dq_ledger.ledger.profiles import ColumnProfile, Order, RecordType
from dq_ledger.rules.distances import category_hash
from dq_ledger.rules.roles import is_calendar, is_label
from dq_ledger.rules.values import as_text

_KEY_COLUMNS = 100
_KEYS_TRIED, _ORDERS_TRIED, _TYPE_COLUMNS, _MOST_TYPES = 6, 200, 5, 12
# Two times are usually in order for a reason, and two numbers often by accident.
_ENOUGH_ROWS = {"times": 10, "numbers": 100}


def candidate_keys(survey: Survey, columns: Sequence[ColumnProfile], rows: int) -> Asking[list[tuple[str, ...]]]:
    """The columns, or else the pair of columns, that tell all rows apart. No measurement is a key."""
    whole = {
        each.name: each.distinct
        for each in columns
        if each.distinct and not each.nulls and all(isinstance(value, int) for value in each.quantiles.values())
    }
    keys: list[tuple[str, ...]] = [(name,) for name, distinct in whole.items() if distinct == rows > 1]
    whole = {} if keys else dict(sorted(whole.items(), key=lambda pair: not is_label(pair[0]))[:_KEY_COLUMNS])
    places = {each.name: n for n, each in enumerate(columns)}
    # With many more combinations than rows, a pair would be unique by chance.
    sizes = {(a, b): whole[a] * whole[b] for a, b in combinations(sorted(whole, key=places.__getitem__), 2)}
    # The rows of one column's commonest value must all differ in the other.
    most = {each.name: max((top.rows for top in each.top), default=1) for each in columns}
    sizes = {(a, b): size for (a, b), size in sizes.items() if most[a] <= whole[b] and most[b] <= whole[a]}
    pairs = sorted((pair for pair, size in sizes.items() if rows <= size <= rows**2 / 20), key=sizes.__getitem__)
    named = sorted(pairs, key=lambda pair: -sum(map(is_label, pair)))
    tried = dict.fromkeys([*named[: _KEYS_TRIED // 2], *pairs[: _KEYS_TRIED // 2]])
    answers = yield from asking({pair: _ask_repeats(survey, pair) for pair in tried})
    return [*keys, *[pair for pair, values in answers.items() if not values["failing"]][:1]]


def _ask_repeats(survey: Survey, pair: tuple[str, str]) -> Request:
    sql = survey.sql
    if not sql.dialect.billed:
        return survey.of_rule(check="unique", columns=pair)
    # As one text, the pair needs no scan of its own.
    first, second = (sql.text(sql.column(name)) for name in pair)
    both = sql("{size} || ':' || {a} || {b}", "text", size=sql.text(sql.length(first)), a=first, b=second)
    return {"failing": sql.repeats([both])}


def _could_be_either_way(low: ColumnProfile, high: ColumnProfile) -> bool:
    """Whether `low` might be at most `high` in each row, though their ranges alone would not make it so."""
    if low.latest and high.earliest:
        return low.latest > high.earliest
    if not (low.quantiles and high.quantiles) or any(is_label(c.name) or is_calendar(c.name) for c in (low, high)):
        return False
    return low.quantiles["0.5"] <= high.quantiles["0.5"] and low.quantiles["0.95"] > high.quantiles["0.25"]


def orders(survey: Survey, columns: Sequence[ColumnProfile]) -> Asking[list[Order]]:
    """The pairs of columns of which one is never above the other, but for those that others imply."""
    usable = sorted((c for c in columns if (c.latest or c.quantiles) and not c.odd), key=lambda c: c.holds != "times")
    pairs = ((a.name, b.name) for a, b in permutations(usable, 2) if _could_be_either_way(a, b))
    sql = survey.sql
    answers = yield from asking(
        {
            (a, b): {
                **survey.of_rule(column=a, check="compare", op="<=", other=b),
                "both": sql.count(sql("{a} IS NOT NULL AND {b} IS NOT NULL", a=sql.column(a), b=sql.column(b))),
            }
            for a, b in islice(pairs, _ORDERS_TRIED)
        }
    )
    held = {pair: got["both"] for pair, got in answers.items() if got.get("failing") == 0}
    enough = {column.name: _ENOUGH_ROWS.get(column.holds, 0) for column in columns}
    held = {(a, b): rows for (a, b), rows in held.items() if rows >= enough[a] and (b, a) not in held}
    always = [column.name for column in columns if not column.nulls]
    return [
        Order(column=a, other=b, rows=rows)
        for (a, b), rows in held.items()
        if not any((a, between) in held and (between, b) in held for between in always)
    ]


def null_together(survey: Survey, columns: Sequence[ColumnProfile], rows: int) -> Asking[list[tuple[str, ...]]]:
    """The groups of columns that are NULL in just the same rows."""
    sql, alike = survey.sql, defaultdict(list)
    for column in columns:
        if 3 <= column.nulls < rows:
            alike[column.nulls].append(column.name)
    answers = yield from asking(
        {
            (first, other): {
                "apart": sql.count(sql("{a} IS NULL AND {b} IS NOT NULL", a=sql.column(first), b=sql.column(other)))
            }
            for first, *others in alike.values()
            for other in others
        }
    )
    groups = defaultdict(list)
    for (first, other), values in answers.items():
        if not values["apart"]:
            groups[first].append(other)
    return [(first, *others) for first, others in groups.items()]


def record_types(survey: Survey, columns: Sequence[ColumnProfile], rows: int) -> Asking[list[RecordType]]:
    """Completeness by each value of the few columns that could say what kind of record a row is."""
    sql, found = survey.sql, []
    sparse = [column.name for column in columns if 0 < column.nulls < rows]
    kinds = [each for each in columns if 1 < len(each.categories) <= _MOST_TYPES and each.holds != "times"]
    kinds = [each for each in kinds if not is_calendar(each.name)]
    kinds = sorted(kinds, key=lambda each: (each.holds == "numbers", each.distinct))[:_TYPE_COLUMNS]
    kinds = [kind for kind in kinds if set(sparse) - {kind.name}]
    nulls = {name: ask_of(sql, name, "nulls")["nulls"] for name in sparse}
    answered = yield [
        (
            sql.key(sql.column(kind.name)),
            {"rows": {"rows": sql.count()}, "nulls": {name: ask for name, ask in nulls.items() if name != kind.name}},
        )
        for kind in kinds
    ]
    for kind, groups in zip(kinds, answered, strict=True):
        texts = {as_text(survey.cell(value)): answers for value, answers in groups.items() if value is not None}
        found += [
            RecordType(
                column=kind.name, value=text, hash=category_hash(kind.name, text), **got["rows"], nulls=got["nulls"]
            )
            for text, got in sorted(texts.items())
            if "nulls" in got
        ]
    return found
