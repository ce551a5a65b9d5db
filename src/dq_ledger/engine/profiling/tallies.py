"""Find many columns' commonest values and percentiles, in as few queries as suits the engine."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.sql.asks import Single
from dq_ledger.engine.sql.table import derived, select
from dq_ledger.engine.sql.terms import Term
from dq_ledger.rules.sql import NUMBERS

COMMONEST = 50
_ALL_VALUES, _FEW_ROWS, _SHARED_BY = 500, 20_000, 100


class Tallied(NamedTuple):
    """One value of a column."""

    value: Any
    rows: int
    rank: int
    """1 for the commonest."""
    place: int
    """The rows that have this value or a lower one."""
    distinct: int
    """How many different values the column has."""


def tallies(survey: Survey, terms: Mapping[str, Term], rows: int) -> dict[str, list[Tallied]]:
    """Of each term, the commonest values and, of numbers, each that is a percentile. A tiny table gives all.

    Terms share a query where scans are billed, and where the table is so small that a query costs more than a scan.
    """
    names, billed = list(terms), survey.rows.table.dialect.billed
    size = max(len(names), 1) if billed else _SHARED_BY if rows <= _FEW_ROWS else 1
    groups = [tuple(names[start : start + size]) for start in range(0, len(names), size)]
    most = rows if rows <= _ALL_VALUES else COMMONEST
    found: dict[str, list[Tallied]] = {}
    while groups:
        notes = len(survey.notes)
        answers = survey.ask(
            {group[0]: {"rows": _ask(survey, [terms[name] for name in group], most)} for group in groups}
        )
        for group in (group for group in groups if group[0] in answers):
            found |= {name: [] for name in group}
            for number, count, rank, place, distinct, *values in answers[group[0]]["rows"] or ():
                value = survey.cell(next(each for each in values if each is not None))
                found[group[number]].append(Tallied(value, int(count), int(rank), int(place), int(distinct)))
        # One column that cannot be read must not spoil the others.
        groups = [(name,) for group in groups if group[1:] and group[0] not in answers for name in group]
        del survey.notes[notes if groups else len(survey.notes) :]
    return found


def _ask(survey: Survey, terms: list[Term], most: int) -> Single:
    """Each row is repeated for each term, whose value is set in the one column that has its type."""
    sql, dialect, cases = survey.sql, survey.rows.table.dialect, defaultdict(list)
    for number, term in enumerate(terms):
        own_type = term.column.type if term.column else term.kind if term.kind in ("text", "float") else str(number)
        cases[own_type].append(f"WHEN {number} THEN {term.sql}")
    values = [f"dq_value_{n}" for n in range(len(cases))]
    selected = [
        f"CASE dq_set {' '.join(each)} END AS {name}" for each, name in zip(cases.values(), values, strict=True)
    ]
    if terms[1:]:
        stacked = survey.repeated(len(terms)).select(["dq_set", *selected])
    else:
        stacked = survey.rows.select(["0 AS dq_set", f"{terms[0].sql} AS {values[0]}"])
    present = sql.any([sql("{x} IS NOT NULL", x=Term(name)) for name in values])
    count = sql.in_dialect(dialect.count, "integer", x=Term("*")).sql
    counts = select(dialect, ["dq_set", *values, f"{count} AS dq_n"], derived(stacked), present, ["dq_set", *values])
    order, numbers = ", ".join(values), [n for n, term in enumerate(terms) if term.kind in NUMBERS]
    windows = [f"ROW_NUMBER() OVER (PARTITION BY dq_set ORDER BY dq_n DESC, {order}) AS dq_rank"]
    windows.append(f"{count} OVER (PARTITION BY dq_set) AS dq_distinct")
    kept = f"dq_rank <= {most}"
    if numbers:
        windows.append(f"SUM(dq_n) OVER (PARTITION BY dq_set ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS dq_place")
        windows.append("SUM(dq_n) OVER (PARTITION BY dq_set) AS dq_total")
        parts = {name: Term(f"dq_{name}") for name in ("set", "place", "total", "n")}
        reaches = sql("{set} IN ({numbers}) AND ({place} * 100) % {total} < {n} * 100", numbers=numbers, **parts)
        kept += f" OR ({reaches.sql})"
    placed = select(dialect, ["dq_set", *values, "dq_n", *windows], derived(counts))
    columns = ["dq_set", "dq_n", "dq_rank", "dq_place" if numbers else "0 AS dq_place", "dq_distinct", *values]
    return Single(select(dialect, columns, derived(placed), Term(kept)), listing=True)
