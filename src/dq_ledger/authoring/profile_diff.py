"""What moved between two profiles. Small profile_changes, and those that chance explains, are left out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from dq_ledger.authoring.profile_text import brief, clipped, percent
from dq_ledger.base.redact import rounded
from dq_ledger.base.text import counted, table
from dq_ledger.ledger.profiles import ColumnProfile, Profile
from dq_ledger.rules.roles import is_calendar, is_label


@dataclass(frozen=True)
class ProfileChange:
    """One measure, of a column or of the table, as it was and as it is."""

    column: str | None
    measure: str
    before: str
    after: str


def profile_changes(before: Profile, after: Profile) -> list[ProfileChange]:
    """What moved."""
    found = list(_of_table(before, after))
    old, new = ({column.name: column for column in each.columns} for each in (before, after))
    for name in new | old:
        if name in old and name in new:
            found += [ProfileChange(name, *move) for move in _of_column(old[name], before.rows, new[name], after.rows)]
        else:
            found.append(
                ProfileChange(name, "column", *(each[name].type if name in each else "absent" for each in (old, new)))
            )
    return found


def describe_changes(found: list[ProfileChange]) -> str:
    """The moves as a table."""
    rows = [(move.column, move.measure, move.before, move.after) for move in found]
    return table(("column", "measure", "before", "now"), rows) if rows else "Nothing has moved."


def _of_table(before: Profile, after: Profile) -> Iterator[ProfileChange]:
    if abs(after.rows - before.rows) > before.rows / 5:
        yield ProfileChange(None, "rows", f"{before.rows:,}", f"{after.rows:,}")
    for key in before.keys:
        if not any(set(each) <= set(key) for each in after.keys):
            yield ProfileChange(", ".join(key), "key", "unique", "not found")
    earlier = {(each.column, each.to_column): each for each in before.references}
    for new in after.references:
        if old := earlier.get((new.column, new.to_column)):
            for move in _share("orphans", old.orphans, old.rows, new.orphans, new.rows):
                yield ProfileChange(new.column, *move)


def _share(measure: str, old: int, old_of: int, new: int, new_of: int) -> Iterator[tuple[str, str, str]]:
    """A share that left none or all, or moved by two points and by three standard errors."""
    if old_of and new_of:
        pooled = (old + new) / (old_of + new_of)
        chance = 3 * math.sqrt(pooled * (1 - pooled) * (1 / old_of + 1 / new_of))
        was, now = old / old_of, new / new_of
        if (was in (0, 1) and now != was) or abs(now - was) > max(0.02, chance):
            yield measure, percent(was), percent(now)


def _of_column(old: ColumnProfile, old_rows: int, new: ColumnProfile, rows: int) -> Iterator[tuple[str, str, str]]:
    if old.type != new.type:
        yield "type", old.type, new.type
    yield from _share("null", old.nulls, old_rows, new.nulls, rows)
    had, has = old_rows - old.nulls, rows - new.nulls
    yield from _share("blank", old.blanks, had, new.blanks, has)
    yield from _share("unreadable", old.odd, had, new.odd, has)
    for name, count in (old.formats | old.patterns).items():
        if (now := (new.formats | new.patterns).get(name)) is not None:
            yield from _share(name, count, had, now, has)
        elif count == had and has and name in old.formats and new.holds == "text":
            yield name, "100%", "few"
    if old.longest and new.longest and not old.longest / 2 <= new.longest <= old.longest * 2:
        yield "longest", str(old.longest), str(new.longest)
    if old.quantiles and new.quantiles:
        yield from () if is_label(new.name) or is_calendar(new.name) else _of_numbers(old, new)
    elif old.categories and new.categories:
        yield from _of_categories(old, had, new, has)
    elif old.categories and (new.distinct or 0) > len(old.categories):
        yield "distinct", str(old.distinct), str(new.distinct)


def _of_numbers(old: ColumnProfile, new: ColumnProfile) -> Iterator[tuple[str, str, str]]:
    assert old.min is not None and old.max is not None and new.min is not None and new.max is not None
    was, now, span = old.quantiles, new.quantiles, old.max - old.min
    # A recorded profile has only two digits.
    if abs(rounded(now["0.5"], 2) - rounded(was["0.5"], 2)) > ((was["0.75"] - was["0.25"]) or span / 4) / 2:
        yield "median", brief(was["0.5"]), brief(now["0.5"])
    if new.min < old.min - span / 4 or new.min < 0 <= old.min:
        yield "min", brief(old.min), brief(new.min)
    if new.max > old.max + span / 4:
        yield "max", brief(old.max), brief(new.max)


def _of_categories(old: ColumnProfile, had: int, new: ColumnProfile, has: int) -> Iterator[tuple[str, str, str]]:
    earlier: dict[str | None, int] = {each.hash: each.rows for each in old.categories if each.hash}
    # A recorded profile does not know its values of one row again.
    unknown = len(earlier) < len(old.categories)
    for each in (
        each for each in new.categories if each.hash and (each.hash in earlier or each.rows > 1 or not unknown)
    ):
        name = f"value {clipped(each.value)!r}" if each.value is not None else f"value #{each.hash}"
        yield from _share(name, earlier.pop(each.hash, 0), had, each.rows, has)
    if earlier:
        yield f"{counted(len(earlier), 'value')} gone", percent(sum(earlier.values()), had), "0%"
