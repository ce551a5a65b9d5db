"""Tell which task runs checked the same kind of rows: today's of one region are like yesterday's of that region."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from dq_ledger.base.redact import source_address
from dq_ledger.ledger.layout import digest
from dq_ledger.producers.occasion import Occasion

_MONTH, _DAY = "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_TIME = r"[T _/-]?[0-2][0-9](:?[0-5][0-9]){0,2}([.][0-9]+)?(Z|[+-][0-9]{2}:?[0-9]{2})?"
_DATE = re.compile(
    rf"(?<![0-9])(19|20)[0-9]{{2}}(([-/_.]?){_MONTH}\3{_DAY}({_TIME})?|[-/_]{_MONTH}|-?W[0-5][0-9]|-?Q[1-4])(?![0-9])"
)
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute")


class Scope(NamedTuple):
    """What a check was given to read."""

    source: object
    table: str | None
    where: str | None


def undated(text: str, varying: Sequence[str] = ()) -> str:
    """The text without its dates and times, and without the values that it gives the `varying` columns.

    >>> undated("day = '2024-01-05' AND hour = 7 AND store = 12")
    'day = ? AND hour = ? AND store = 12'
    """
    names = "|".join(map(re.escape, (*_UNITS, *varying)))
    value = r"('[^']*'|[\w.?-]+)"
    compared = rf"""(?i)(\b(?:{names})["`\]]?\s*(?:[<>]?=|[<>]|\bIN\b|\bBETWEEN\b)\s*)"""
    return re.sub(rf"{compared}((?<=BETWEEN ){value}\s+AND\s+{value}|\([^()]*\)|{value})", r"\1?", _DATE.sub("?", text))


def rows_key(scope: Scope, occasion: Occasion, across: Sequence[str]) -> str:
    """What two task runs of a ruleset share if their rows can be compared."""
    # One task's file may have any name from load to load, but mapped instances are told apart by theirs.
    mapped = occasion.map_index not in (None, -1)
    is_path = isinstance(scope.source, str | os.PathLike)
    source = source_address(str(scope.source)) if mapped and is_path and "source" not in across else None
    table = None if "source" in across else scope.table
    partition = None if "partition" in across else occasion.partition
    parts = [" ".join(occasion.scrub(part or "").split()) for part in (source, table, scope.where, partition)]
    if mapped and not any(parts):  # Frames that a function returned.
        return digest(occasion.map_index)
    return digest(*(undated(part.replace(f"'{occasion.run.run_id}'", "?"), across) for part in parts))
