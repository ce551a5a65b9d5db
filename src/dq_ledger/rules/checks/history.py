"""What the checks that compare a run with earlier ones share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

from dq_ledger.base.text import counted
from dq_ledger.base.times import format_time, to_utc
from dq_ledger.rules.rule import DQRule, Observation
from dq_ledger.rules.values import Names

State = Mapping[str, Any]
"""What a run leaves for later ones to be compared with. It is recorded, so it is JSON and holds no cell's text."""

Moment = Annotated[datetime, PlainValidator(to_utc), WithJsonSchema({"type": "string"})]


@dataclass(frozen=True)
class Measurement:
    """What one history check measured in one run."""

    as_of: datetime
    state: State
    missed: bool = False
    """The run is not used as an example of good data, unless its level later becomes the new normal."""
    held: bool = False
    """The rule blocked that run."""
    waived: bool = False
    """A person has waived the miss, or the run passed by being like one that was waived."""

    @property
    def on_trial(self) -> bool:
        """Whether it passed only by being like a run that was waived."""
        return bool(self.state.get("new_level"))


SETTLED_AFTER = 7
"""A new level replaces the old one once this many runs have held it."""


class TooLittleHistoryError(Exception):
    """There is nothing to compare with yet, so the rule is skipped."""


class HistoryCheck(DQRule):
    """A history check [compares a run with earlier runs](history-checks.md) in the ledger."""

    refuses = frozenset({"group_by"})

    accept_after: int | None = Field(
        None,
        ge=1,
        le=100,
        description="Accept a new level after this many failures in a row. Warnings do so after 7.",
    )
    since: Moment | None = Field(None, description="Ignore the runs before this time.")
    across: Names | None = Field(
        None, description="Compare runs that differ in these: columns of `where`, `partition` or `source`."
    )

    @property
    def subject(self) -> tuple[str, ...]:
        """What is measured. If this changes, the rule starts a new history."""
        return self.check, self.column or ""

    @property
    def depth(self) -> int:
        """How many earlier runs it looks at, not counting the failures that only a waiver can accept."""
        return max(self.accept_after or 0, SETTLED_AFTER) + 1

    @property
    def reach(self) -> timedelta:
        """How far back it looks at least, however many runs that takes."""
        return timedelta()

    def require_sound(self) -> None:
        if any(condition and condition.is_of_time for condition in (self.condition, self.warn_condition)):
            raise ValueError(f"{self.check} observes a number, so its condition cannot be a date")

    def compare(self, now: Measurement, earlier: Sequence[Measurement]) -> tuple[Observation, State]:
        """What the check observes, given the earlier runs, oldest first; and what it adds to the run's state."""
        raise NotImplementedError

    def accepted(self, earlier: Sequence[Measurement]) -> list[Measurement]:
        """The runs that did not miss."""
        return require_runs([seen for seen in earlier if not seen.missed], 1)

    def needs_waiver(self, seen: Measurement) -> bool:
        """Whether the rule missed that run, and no number of such misses would make it normal."""
        blocks = seen.held or (self.enforce and self.severity == "error")
        return bool(seen.state.get("missed")) and blocks and not self.accept_after

    def needed(self, earlier: Sequence[Measurement], as_of: datetime) -> Sequence[Measurement]:
        """The latest runs, which a run at `as_of` is compared with. A long series of failures displaces no good run."""
        start, left = len(earlier), self.depth
        while start and (left > 0 or earlier[start - 1].as_of > as_of - self.reach):
            start -= 1
            left -= not self.needs_waiver(earlier[start])
        return earlier[start:]

    def settled(self, earlier: Sequence[Measurement]) -> list[Measurement]:
        """The earlier runs, with each new level that has lasted long enough treated as normal."""
        runs: list[Measurement] = []
        on_trial = unattended = misses = 0
        for seen in earlier:
            runs.append(seen)
            misses = misses + 1 if seen.missed else 0
            on_trial = on_trial + seen.on_trial if misses else 0
            unattended = unattended + 1 if seen.state.get("missed") and not self.needs_waiver(seen) else 0
            if on_trial >= SETTLED_AFTER:
                runs = self.moved(runs[:-misses], [each for each in runs[-misses:] if each.on_trial])
            elif unattended >= (self.accept_after or SETTLED_AFTER):
                runs = self.moved(runs[:-misses], runs[-unattended:])
            else:
                continue
            on_trial = unattended = misses = 0
        return runs

    def moved(self, before: Sequence[Measurement], level: Sequence[Measurement]) -> list[Measurement]:
        """The runs to compare with, once the failed runs of `level` are accepted as normal."""
        return [replace(seen, missed=False) for seen in level]


def require_runs(runs: Sequence[Measurement], least: int) -> list[Measurement]:
    """The runs, if there are enough of them."""
    if len(runs) < least:
        raise TooLittleHistoryError(f"it needs {counted(least, 'earlier run')} to compare with, and has {len(runs)}")
    return list(runs)


def when(seen: Measurement) -> str:
    """A run's time, for a message."""
    return format_time(seen.as_of).removesuffix(" 00:00")
