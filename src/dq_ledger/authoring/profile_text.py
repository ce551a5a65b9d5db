"""A profile, for people."""

from collections.abc import Iterator
from datetime import datetime

from dq_ledger.base.text import counted, printable, table
from dq_ledger.base.times import format_time
from dq_ledger.ledger.profiles import ColumnProfile, Profile

_BARS = "▁▂▃▄▅▆▇█"


def percent(part: float, whole: float = 1) -> str:
    """A share, which is 0% or 100% only if it is exactly that."""
    share = 100 * part / whole if whole else 0
    return "<0.1%" if 0 < share < 0.1 else ">99.9%" if 99.9 < share < 100 else f"{round(share, 1):g}%"


def brief(value: float | datetime | None) -> str:
    """A number or a time, in few characters."""
    if isinstance(value, datetime):
        return format_time(value).removesuffix(" 00:00")
    return f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e5 else f"{value:.0f}" if value else "0"


def clipped(text: str, length: int = 24) -> str:
    """The text, or its start."""
    return text if len(text) <= length else text[: length - 1] + "…"


def describe(profile: Profile) -> str:
    """A line for each column, and then how they relate."""
    rows = [
        (each.name, each.type.lower(), percent(each.nulls, profile.rows), each.distinct, *_values(each, profile.rows))
        for each in profile.columns
    ]
    columns = table(("column", "type", "null", "distinct", "range", "values"), rows)
    relations = "\n".join(printable(line) for line in _relations(profile))
    version = f", in version {profile.table_version} of the table" if profile.table_version else ""
    return (
        f"{counted(profile.rows, 'row')}, {counted(len(rows), 'column')}{version}\n\n{columns}\n\n{relations}".rstrip()
    )


def _values(column: ColumnProfile, rows: int) -> tuple[str, str]:
    present = rows - column.nulls
    top = ", ".join(f"{clipped(each.value)} {percent(each.rows, present)}" for each in column.top[:3] if each.value)
    odd = f"; {column.odd:,} unreadable" * bool(column.odd)
    if column.earliest and column.latest:
        return f"{column.earliest:%Y-%m-%d} to {column.latest:%Y-%m-%d}", odd.lstrip("; ")
    if column.quantiles:
        most = max((each.rows for each in column.histogram), default=0)
        bars = "".join(_BARS[7 * each.rows // most] if each.rows else " " for each in column.histogram)
        spread = top if not bars else f"{bars:<12} median {brief(column.quantiles['0.5'])}"
        return f"{brief(column.min)} to {brief(column.max)}", spread + odd
    if column.shortest is None:
        return "", top
    shape, matching = max((column.formats | column.patterns).items(), key=lambda pair: pair[1], default=("", 0))
    shapes = f"{shape} {percent(matching, present)}" if 2 * matching > present and not column.categories else top
    return f"length {column.shortest} to {column.longest}", shapes + f"; {column.blanks:,} blank" * bool(column.blanks)


def _relations(profile: Profile) -> Iterator[str]:
    for key in profile.keys:
        yield f"key:        {', '.join(key)}"
    if loads := profile.loads:
        yield f"loads:      {loads.count:,} by {loads.by}, of about {counted(loads.median_rows, 'row')}"
    for each in profile.references:
        orphans = f"{counted(each.orphans, 'orphan')} ({percent(each.orphans, each.rows)})"
        yield f"reference:  {each.column} -> {each.to}:{each.to_column}, {orphans}"
    for order in profile.orders:
        yield f"order:      {order.column} <= {order.other}"
    for group in profile.null_together:
        yield f"null alike: {', '.join(group)}"
    shares: dict[tuple[str, str], dict[str, float]] = {}
    for kind in profile.record_types:
        for name, nulls in kind.nulls.items():
            shares.setdefault((name, kind.column), {})[clipped(kind.value or kind.hash)] = nulls / kind.rows
    for (name, by), found in shares.items():
        if max(found.values()) - min(found.values()) > 0.5 and min(found.values()) == 0:
            yield f"null by type: {name} by {by}: {', '.join(f'{key} {percent(n)}' for key, n in found.items())}"
    for note in profile.notes:
        yield f"note:       {note}"
