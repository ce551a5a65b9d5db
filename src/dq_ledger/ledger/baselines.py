"""The events of the `baselines` stream: what is normal for a screened source, and its stored thresholds."""

from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field

from dq_ledger.base.redact import ENOUGH, above, below, rounded
from dq_ledger.ledger.events import Event, Record, Stream

_MOST_CATEGORIES = 100


class FieldStatistics(Record):
    """One field of one batch. Numbers are rounded, and categories are hashed."""

    # What most values are; None if there is no value.
    type: str | None = None
    # How many values there are of each type.
    types: dict[str, int] = Field(default_factory=dict)
    nulls: int = 0
    blanks: int = 0
    placeholders: int = 0
    # The rest is of the `count` values that have the field's type.
    count: int = 0
    distinct: int | None = None
    categories: dict[str, int] = Field(default_factory=dict)
    mean_length: float | None = None
    longest: int | None = None
    infinite: int = 0
    negative: int = 0
    outliers: int = 0
    whole: bool = False
    ascending: bool = False
    # Each twentieth, from the least to the greatest, and the distance between those two.
    quantiles: tuple[float, ...] = ()
    width: float = 0
    # In seconds: how far the newest time was behind the batch's `as_of`, and how far ahead of the clock.
    lag: float | None = None
    lead: float | None = None

    @property
    def is_categorical(self) -> bool:
        """Whether it has few values, which repeat."""
        return self.count >= ENOUGH and 0 < len(self.categories) <= min(_MOST_CATEGORIES, self.count / 4)

    def without_cells(self) -> Self:
        """As the ledger keeps it: with no least or greatest value, and no hash by which to guess one row's text."""
        counts = sorted(self.categories.items(), key=lambda pair: pair[1]) if self.is_categorical else []
        categories = {key if rows > 1 else f"once-{number}": rows for number, (key, rows) in enumerate(counts)}
        kept: dict[str, Any] = {"categories": categories, "quantiles": (), "width": 0}
        if self.quantiles and self.count >= ENOUGH:
            least, *inner, greatest = self.quantiles
            kept |= {"quantiles": (below(least), *inner, above(greatest)), "width": rounded(self.width, 2)}
        return self.model_copy(update=kept)


class Statistics(Record):
    """One batch."""

    rows: int
    duplicates: int = 0
    fields: dict[str, FieldStatistics] = Field(default_factory=dict)

    def without_cells(self) -> Self:
        """As the ledger keeps them."""
        return self.model_copy(update={"fields": {name: each.without_cells() for name, each in self.fields.items()}})


class Baseline(Record):
    """The batch that later ones are compared with."""

    statistics: Statistics
    run_id: str
    as_of: AwareDatetime
    # A digest of the task whose first batch this was, so that its retry is judged alike. None after a rebaseline.
    first_of: str | None = None


class BaselinesEvent(Event):
    """Any event of the `baselines` stream. Each holds all that stands after it, so a screen reads only the newest."""

    baseline: Baseline | None = None
    thresholds: dict[str, Any] = Field(default_factory=dict)


class NewBaseline(BaselinesEvent):
    """A batch became the baseline."""

    kind: Literal["baseline"] = "baseline"


class NewThresholds(BaselinesEvent):
    """The source's thresholds were replaced."""

    kind: Literal["thresholds"] = "thresholds"
    by: str


BASELINES: Stream[BaselinesEvent] = Stream("baselines", BaselinesEvent, (NewBaseline, NewThresholds))
