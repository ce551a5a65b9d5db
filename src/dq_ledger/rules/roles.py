"""What a column is for, as far as its name tells."""

import re
from functools import lru_cache

CALENDAR = {"month": (1, 12), "day": (1, 31), "hour": (0, 23), "minute": (0, 59), "quarter": (1, 4), "week": (0, 53)}
_LABELS = {"id", "key", "pk", "sk", "uuid", "guid", "no", "nr", "number", "num", "code", "zip", "phone"}
_GLUED = re.compile(r"(?!(?:tur|mon|don|hoc|joc|whis)key)([a-z]{3,})(key|number|code)")


def words(name: str) -> list[str]:
    """The words of a name.

    >>> words("CustomerID"), words("l_suppkey")
    (['customer', 'id'], ['l', 'supp', 'key'])
    """
    *first, last = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)] or [name]
    return [*first, *(glued.groups() if (glued := _GLUED.fullmatch(last)) else [last])]


@lru_cache(maxsize=8192)
def is_label(name: str) -> bool:
    """Whether its values name things, so that their size means nothing."""
    return words(name)[-1] in _LABELS


@lru_cache(maxsize=8192)
def is_calendar(name: str) -> bool:
    """Whether it is a part of a date, of which a few months' data has seen only some values."""
    return words(name)[-1] in (*CALENDAR, "year", "date", "weekday", "epoch", "ts", "timestamp", "at")
