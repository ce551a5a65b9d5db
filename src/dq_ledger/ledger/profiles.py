"""A table's profile, and the events of the `profiles` stream."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import AwareDatetime, Field

from dq_ledger.base.redact import ENOUGH, above, below, rounded
from dq_ledger.ledger.events import Event, Record, Stream

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger

Number = int | float
Holds = Literal["numbers", "times", "text", "booleans", "other"]


class Frequency(Record):
    """One of a column's commonest values. Of a column that has few, each also has a hash, to be known again by."""

    value: str | None = None
    hash: str | None = None
    rows: int


class Bin(Record):
    """The rows from `low` up to, but not including, `high`. The last bin includes it."""

    low: Number
    high: Number
    rows: int


class ColumnProfile(Record):
    """What one column holds. Only the measures that suit it are filled in."""

    name: str
    type: str
    holds: Holds
    nulls: int = 0
    distinct: int | None = None
    top: tuple[Frequency, ...] = ()
    # Of numbers, leaving out the `odd` ones: NaN, infinity and stray text.
    min: Number | None = None
    max: Number | None = None
    mean: float | None = None
    stddev: float | None = None
    quantiles: dict[str, Number] = Field(default_factory=dict)
    histogram: tuple[Bin, ...] = ()
    odd: int = 0
    # Of times.
    earliest: AwareDatetime | None = None
    latest: AwareDatetime | None = None
    # Of text. Formats and patterns are given with the rows that match them.
    shortest: int | None = None
    longest: int | None = None
    blanks: int = 0
    formats: dict[str, int] = Field(default_factory=dict)
    patterns: dict[str, int] = Field(default_factory=dict)

    @property
    def categories(self) -> tuple[Frequency, ...]:
        """All of its values, if it has few."""
        return self.top if self.top and self.top[0].hash else ()

    def without_cells(self, rows: int) -> Self:
        """With no text, no hash of one row's value, bounds in place of its extremes, and other figures rounded."""
        top = tuple(Frequency(hash=each.hash if each.rows > 1 else None, rows=each.rows) for each in self.top)
        kept: dict[str, Any] = dict.fromkeys(("min", "max", "mean", "stddev", "earliest", "latest"))
        kept |= {"top": top, "quantiles": {}, "histogram": ()}
        if rows - self.nulls - self.odd < ENOUGH:
            return self.model_copy(update=kept)
        if self.earliest and self.latest:
            kept |= {"earliest": _new_year(self.earliest, 0), "latest": _new_year(self.latest, 1)}
        if self.min is not None and self.max is not None:
            low, high = below(self.min), above(self.max)
            quantiles = {share: rounded(value, 2) for share, value in self.quantiles.items()}
            kept |= {"min": low, "max": high, "quantiles": quantiles, "histogram": _coarse(self.histogram, low, high)}
            kept |= {"mean": self.mean and rounded(self.mean, 2), "stddev": self.stddev and rounded(self.stddev, 2)}
        return self.model_copy(update=kept)


def _new_year(moment: datetime, years_on: int) -> datetime:
    return datetime(min(moment.year + years_on, 9999), 1, 1, tzinfo=moment.tzinfo)


def _coarse(bins: tuple[Bin, ...], low: float, high: float) -> tuple[Bin, ...]:
    """The bins between these bounds, joined wherever an edge has more than two digits or would single out a row."""
    joined, rows = list[Bin](), 0
    for each in bins:
        rows += each.rows
        if each is bins[-1] or (rows != 1 and each.high == rounded(each.high, 2) and each.high < bins[-1].high):
            start = joined[-1].high if joined else low
            joined, rows = [*joined, Bin(low=start, high=high if each is bins[-1] else each.high, rows=rows)], 0
    return tuple(joined)


class RecordType(Record):
    """The rows that have one value of `column`, and the NULLs that other columns have there."""

    column: str
    value: str | None = None
    hash: str
    rows: int
    nulls: dict[str, int]


class Order(Record):
    """`column` is never above `other`, in the rows that have both."""

    column: str
    other: str
    rows: int


class Reference(Record):
    """Of the rows that have a value in `column`, the `orphans` have one that is not in the other table."""

    column: str
    to: str
    to_column: str
    rows: int
    orphans: int


class Loads(Record):
    """How the rows divide into loads. The figures leave out the rarest twentieth of the loads."""

    by: str
    count: int
    fewest_rows: int
    median_rows: int
    null_ratios: dict[str, float] = Field(default_factory=dict)


class Profile(Record):
    """What a table holds, and how its columns relate.

    Attributes:
        rows: The number of rows.
        columns: Each column's type, NULLs, distinct values and range. `column(name)` gives one.
        keys: The columns, or pairs of columns, whose values are unique.
        record_types: Which columns are filled for each value of a column that tells kinds of rows apart.
        null_together: Groups of columns that are NULL in exactly the same rows.
        orders: Pairs of columns of which one never exceeds the other.
        references: Columns that refer to another table's key, each with its number of `orphans`.
        loads: With `by`, how many loads there are and how large they are.
        notes: What could not be measured, and why.
        table_version: The version of a Delta table, or the snapshot of an Iceberg table.

    Examples:
        >>> measured = profile("orders.parquet")
        >>> measured.rows, measured.keys
        (200, (('id',),))
    """

    rows: int
    columns: tuple[ColumnProfile, ...]
    keys: tuple[tuple[str, ...], ...] = ()
    record_types: tuple[RecordType, ...] = ()
    # Columns that are NULL in just the same rows.
    null_together: tuple[tuple[str, ...], ...] = ()
    orders: tuple[Order, ...] = ()
    references: tuple[Reference, ...] = ()
    loads: Loads | None = None
    # What could not be measured, and why.
    notes: tuple[str, ...] = ()
    # Of a Delta or Iceberg table.
    table_version: str | None = None

    def column(self, name: str) -> ColumnProfile:
        """The column of that name."""
        return {column.name: column for column in self.columns}[name]

    def to_dict(self) -> dict[str, Any]:
        """The profile in JSON's types."""
        return self.model_dump(mode="json")

    def without_text(self) -> Self:
        """The profile as the ledger keeps it: with no text from any cell, and no single row's value."""
        columns = tuple(column.without_cells(self.rows) for column in self.columns)
        kinds = tuple(each.model_copy(update={"value": None}) for each in self.record_types if each.rows > 1)
        return self.model_copy(update={"columns": columns, "record_types": kinds})


class UnconfirmedProfile(Profile):
    """The profile of a file whose first row may be data, so that its columns' names may be cells."""

    def without_text(self) -> Self:
        """The profile as the ledger keeps it, in which the columns have only numbers."""
        columns = enumerate(super().without_text().columns, 1)
        numbered = tuple(each.model_copy(update={"name": f"column_{number}"}) for number, each in columns)
        note = "columns are numbered, as the first row may be data; if it is not, set the reader option skip to 0"
        return type(self)(rows=self.rows, columns=numbered, notes=(note,))


class ProfileEvent(Event):
    """A table was profiled."""

    kind: Literal["profile"] = "profile"
    dag_id: str | None = None
    run_id: str | None = None
    table: str | None = None
    where: str | None = None
    profile: Profile


PROFILES: Stream[Event] = Stream("profiles", Event, (ProfileEvent,))


def record_profile(ledger: "Ledger", asset: str, profile: Profile, **fields: Any) -> ProfileEvent:
    """Append the profile, without its cells."""
    event = ProfileEvent(asset=asset, profile=profile.without_text(), **fields)
    return ledger.chain(PROFILES, asset).append(lambda _: event)


def newest_profile(ledger: "Ledger", asset: object, *, until: int | None = None) -> ProfileEvent | None:
    """The asset's last profile, or the last up to the position `until`."""
    chain = ledger.chain(PROFILES, asset)
    head = chain.head()
    if head is None:
        return None
    for position in range(min(until or head.position, head.position), 0, -1):
        if not head.accepts_loss_of(position):
            event = head if position == head.position else chain.at(position)
            if isinstance(event, ProfileEvent):
                return event
    return None
