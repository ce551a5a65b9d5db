"""Draft rules from a profile, and choose the few that are worth an owner's time. Nothing here touches the data."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from dq_ledger.authoring.column_drafts import Draft, of_column, severity, tolerating
from dq_ledger.authoring.profile_text import brief, percent
from dq_ledger.authoring.rounding import round_down, round_up
from dq_ledger.base.text import counted
from dq_ledger.base.times import format_duration
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.ledger.profiles import Profile, RecordType
from dq_ledger.rules.roles import is_label
from dq_ledger.rules.sql import NUMBERS, Column
from dq_ledger.rules.values import as_number

_MOST_VALUES, _MOST_COUNTED = 500, 8
_STALE = timedelta(days=7)
_FADING = 0.9
"""Each further rule of one kind is worth this much of the one before, so that every kind gets its turn."""


def drafts(profile: Profile, sql: Expressions, now: datetime) -> list[Draft]:
    """Every rule that the profile supports, the most valuable first."""
    conditional = list(_conditional(profile, sql))
    settled = {draft.keys["column"] for draft in conditional}
    found = [
        _monitor(profile),
        *_of_table(profile, sql),
        *_freshness(profile, now),
        *_of_relations(profile),
        *conditional,
        *(draft for column in profile.columns for draft in of_column(column, profile, column.name in settled)),
    ]
    seen, worth = Counter[str](), {}
    for draft in sorted(found, key=lambda draft: -draft.worth):
        worth[draft] = draft.worth * _FADING ** seen[draft.kind]
        seen[draft.kind] += 1
    return sorted(worth, key=lambda draft: -worth[draft])


def _monitor(profile: Profile) -> Draft:
    counted_by_value = [
        each.name
        for each in sorted(profile.columns, key=lambda each: each.distinct or 0)
        if 0 < (each.distinct or 0) <= min((profile.rows - each.nulls) / 5, _MOST_VALUES)
        if each.holds == "text" or (each.holds == "numbers" and is_label(each.name))
    ][:_MOST_COUNTED]
    loads = profile.loads
    keys = {"check": "monitor", **({"by": loads.by} if loads else {}), "categories": counted_by_value}
    evidence = f"it can learn from {counted(loads.count, 'load')}" if loads else "it will learn from the first 7 checks"
    return Draft("monitor", 11, "monitor", evidence, keys)


def _family(column: Column, has_values: bool) -> str | None:
    """The type that a schema rule asks for. A text file's types are guessed anew in each load, so it gets no more."""
    if not has_values or column.kind in ("any", "other"):
        return None
    return "number" if column.kind in NUMBERS else column.kind.removesuffix("tz")


def _of_table(profile: Profile, sql: Expressions) -> Iterator[Draft]:
    # In one load of a text file, a column that is often empty may have nothing to guess its type from.
    typed = {each.name: 2 * each.nulls < profile.rows for each in profile.columns}
    columns = {column.name: _family(column, typed[column.name] or not column.text) for column in sql.columns}
    evidence = f"the table has these {counted(len(columns), 'column')}"
    yield Draft("schema", 10, "schema", evidence, {"check": "schema", "columns": columns, "severity": "error"})
    if loads := profile.loads:
        bounds = {"geq_to": max(int(round_down(loads.fewest_rows / 2)), 1)}
        evidence = (
            f"a load by {loads.by} has about {counted(loads.median_rows, 'row')}, "
            f"and 19 in 20 have at least {loads.fewest_rows:,}"
        )
    else:
        bounds = {"geq_to": max(int(round_down(profile.rows / 2)), 1), "leq_to": int(round_up(profile.rows * 3))}
        evidence = f"{counted(profile.rows, 'row')}, taken as one load"
    keys = {"name": "volume", "check": "row_count", "condition": bounds, "severity": "warn"}
    seen = (loads.fewest_rows, loads.median_rows) if loads else (profile.rows, profile.rows)
    yield Draft("volume", 10, "volume", evidence, keys, seen)


def _freshness(profile: Profile, now: datetime) -> Iterator[Draft]:
    """For the column that tells when rows arrive. Old data says nothing of how fresh it should be."""
    ages = {each.name: now - each.latest for each in profile.columns if each.latest and not each.odd}
    recent = [name for name, age in ages.items() if timedelta() <= age <= _STALE]
    by = profile.loads.by if profile.loads else None
    for name in sorted(recent, key=lambda name: (name != by, profile.column(name).nulls))[:1]:
        keys = {"column": name, "check": "freshness", "max_age": f"{math.ceil(ages[name] / timedelta(days=1)) + 1}d"}
        evidence = f"the newest value, {brief(profile.column(name).latest)}, was {format_duration(ages[name])} old"
        yield Draft("freshness", 10, f"{name}_freshness", evidence, keys | {"severity": "warn"})


def _of_relations(profile: Profile) -> Iterator[Draft]:
    rows, firm = profile.rows, severity(profile.rows)
    for key in profile.keys:
        first = profile.column(key[0])
        # Amounts, times and free text can all differ by chance.
        meant = key[1:] or is_label(key[0]) or first is profile.columns[0]
        if meant or (rows >= 100 and rows in (first.formats | first.patterns).values()):
            keys: dict[str, object] = {"columns": list(key)} if key[1:] else {"column": key[0]}
            keys |= {"check": "unique", "severity": firm if meant else "warn"}
            keys |= {"scope": "table"} if profile.loads and profile.loads.by not in key else {}
            yield Draft("key", 10 if meant else 5, f"{'_'.join(key)}_unique", f"no repeat in {rows:,} rows", keys)
    for each in profile.references:
        link = {"column": each.column, "check": "references", "to": each.to, "to_column": each.to_column}
        evidence = f"{counted(each.orphans, 'orphan')} in {each.rows:,} rows ({percent(each.orphans, each.rows)})"
        if each.orphans < 0.6 * rows:
            yield Draft("reference", 9, f"{each.column}_references", evidence, link | tolerating(each.orphans, rows))
    for order in profile.orders:
        of_time = profile.column(order.column).holds == "times"
        pair = {"column": order.column, "check": "compare", "op": "<=", "other": order.other}
        name, evidence = f"{order.column}_up_to_{order.other}", f"true in all {order.rows:,} rows that have both"
        pair |= {"name": name, "severity": severity(order.rows) if of_time else "warn"}
        yield Draft("order", 8 if of_time else 6, name, evidence, pair)


def _conditional(profile: Profile, sql: Expressions) -> Iterator[Draft]:
    """Columns that are required only for some record types, or only where another column is filled."""
    found: dict[str, tuple[str, str, str]] = {}
    for first, *others in profile.null_together:
        evidence = f"NULL in just the {profile.column(first).nulls:,} rows where {first} is"
        found |= dict.fromkeys(others, (first, f"{sql.column(first).sql} IS NOT NULL", evidence))
    kinds, explained = defaultdict(list), Counter[str]()
    for kind in profile.record_types:
        kinds[kind.column].append(kind)
    for by, types in kinds.items():
        for name in types[0].nulls:
            always = _always_filled(types, name)
            rows = sum(kind.rows for kind in always)
            missing = profile.column(name).nulls / max(profile.rows - rows, 1)
            # It must be common enough elsewhere that chance would have left ten of these rows without.
            if missing >= 0.2 and missing * rows >= 10 and rows > explained[name]:
                explained[name] = rows
                where = _is_one_of(sql, by, profile.column(by).holds, [str(kind.value) for kind in always])
                found[name] = (
                    by,
                    where,
                    f"never NULL in these {rows:,} rows, but NULL in {percent(missing)} of the others",
                )
    for name, (by, where, evidence) in found.items():
        if not re.search(r"[{}]", where):  # Airflow would run a cell's text as a template.
            keys = {"name": f"{name}_required_by_{by}", "column": name, "check": "not_null", "where": where}
            yield Draft("conditional", 8, keys["name"], evidence, keys | {"severity": severity(profile.rows)})


def _always_filled(types: list[RecordType], name: str) -> list[RecordType]:
    return [kind for kind in types if not kind.nulls[name] and kind.rows >= 10 and "\0" not in str(kind.value)]


def _is_one_of(sql: Expressions, name: str, holds: str, texts: list[str]) -> str:
    column = sql.column(name)
    if holds == "booleans":
        return sql("{x}" if texts == ["true"] else "NOT {x}" if texts == ["false"] else "{x} IS NOT NULL", x=column).sql
    values = [as_number(text) if holds == "numbers" else text for text in texts]
    return sql("{x} IN ({values})" if values[1:] else "{x} = {values}", x=column, values=values).sql
