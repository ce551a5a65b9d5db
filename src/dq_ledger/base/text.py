"""Plain text for task logs and terminals."""

import re
import reprlib
import shlex
from collections.abc import Iterable, Sequence
from fractions import Fraction

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlevel = 2


def brief(value: object) -> str:
    """A user's value as a message quotes it: short, however long or deep the value is."""
    return _BRIEF.repr(value)


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, one line a row. None is an empty cell."""
    # Not a library: every check logs a table. For 2,000 rows tabulate took 5 times as long, and 70 ms to import;
    # rich took over 100 times as long.
    lines = [["" if cell is None else " ".join(printable(str(cell)).splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(headers, *lines, strict=True)]
    ruled = [list(headers), ["-" * min(width, 80) for width in widths], *lines]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in ruled)


def dq_command(*words: str, ledger: str | None = None) -> str:
    """A command that can be pasted into a shell. Give `ledger` if the command would not find it by itself."""
    return shlex.join(["dq", *words, *(("--ledger", ledger) if ledger else ())])


def score_text(score: float | Fraction | None) -> str:
    """A score to four places, rounded down: one that misses a bound must never print as that bound."""
    if score is None:
        return "none"
    return f"{Fraction(str(score)) * 10_000 // 1 / 10_000:.4f}".rstrip("0").ljust(4, "0")


def counted(count: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
