"""Measure a batch. Each figure is of all rows: nothing is sampled."""

from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_ledger.base.redact import rounded
from dq_ledger.base.times import TimeError, now, to_utc
from dq_ledger.errors import DQError, SourceError
from dq_ledger.ledger.baselines import FieldStatistics, Statistics
from dq_ledger.ledger.layout import digest
from dq_ledger.screening.arrays import is_usable, percentiles, statistic
from dq_ledger.screening.batches import opened
from dq_ledger.screening.cells import (
    BOOLEAN,
    NUMBER,
    NUMERIC_TEXT,
    TEXT,
    TIMESTAMP,
    Cells,
    as_type,
    comparable,
    parted,
    sort_cells,
)

_ONCE = pa.scalar(1)


class Duplicates:
    """Keeps only the rows that equal another in each field so far, which are soon few."""

    def __init__(self, rows: int) -> None:
        self.count = max(rows - 1, 0)
        """How many rows repeat an earlier one, in the fields so far."""
        self.rows: Any = None
        """The positions of the rows that are left; None before the first field."""
        self._groups: Any = None

    def part_by(self, values: Any) -> None:
        """Take in one more field's values, in the rows that are left."""
        codes = pc.dictionary_encode(values, null_encoding="encode")
        if self._groups is not None:
            width = pa.scalar(len(codes.dictionary), pa.int64())
            codes = pc.dictionary_encode(pc.add(pc.multiply(self._groups, width), codes.indices))
        self.count = len(codes) - len(codes.dictionary)
        # Codes and counts are both in the order of first appearance.
        repeated = pc.greater(pc.value_counts(codes.indices).field(1), _ONCE).take(codes.indices)
        self.rows = pc.indices_nonzero(repeated) if self.rows is None else self.rows.filter(repeated)
        self._groups = codes.indices.filter(repeated)


_MOST_CATEGORIES = 200
_TWENTIETHS = range(0, 101, 5)
_SENTINELS = pa.array([-999.0, -9999.0, -99999.0, 9999.0, 99999.0, 999999.0, 9999999.0, 99999999.0])
_DAY = 86_400
# A time without a zone may be local, and no zone is further ahead of UTC.
_EASTMOST = 14 * 3_600
_TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class Measured:
    """A batch's statistics, and apart from them the cells that show what they count, by field."""

    statistics: Statistics
    samples: Mapping[str, Mapping[str, Any]]
    table_version: str | None = None


def measure(
    data: Any, asset: str, as_of: datetime, options: Mapping[str, Any], known: Callable[[], Container[str]] = tuple
) -> Measured:
    """Raises `SourceError` if the data is no batch. `known` gives the names that are sure to be no cells."""
    fields, samples, clock = {}, {}, now().timestamp()
    try:
        with opened(data, options, known) as batch:
            duplicates = Duplicates(batch.rows)
            for column in batch.fields:
                cells = sort_cells(column)
                found = _of_field(cells, (asset, column.name), as_of.timestamp(), clock)
                fields[column.name], samples[column.name] = found, cells.samples
                if found.distinct == batch.rows:
                    duplicates.count = 0
                elif duplicates.count and (found.distinct, found.count) != (1, batch.rows):
                    duplicates.part_by(comparable(column, cells, duplicates.rows))
    except DQError:
        raise
    except (pa.ArrowException, ValueError, TypeError, ArithmeticError) as error:  # Its words may quote a cell.
        raise SourceError(f"this {type(data).__name__} cannot be read as a table ({type(error).__name__})") from None
    if batch.rows and not fields:
        raise SourceError("the rows have no fields: each of them is empty")
    return Measured(
        Statistics(rows=batch.rows, duplicates=duplicates.count, fields=fields), samples, batch.table_version
    )


def _of_field(cells: Cells, salt: tuple[str, str], as_of: float, clock: float) -> FieldStatistics:
    found: dict[str, Any] = {key: getattr(cells, key) for key in ("type", "types", "nulls", "blanks", "placeholders")}
    if cells.type is None or cells.typed is None:
        return FieldStatistics(**found)
    values = cells.typed
    counted = pc.value_counts(values) if cells.counted is None else cells.counted
    found |= {"count": len(values), "distinct": len(counted)}
    if len(counted) < len(values) and cells.type != TIMESTAMP:
        most = pc.index(counted.field(1), pc.max(counted.field(1))).as_py()
        cells.samples["commonest"] = counted.field(0)[most].as_py()
    if cells.type in (TEXT, BOOLEAN) and len(counted) <= _MOST_CATEGORIES:
        texts = counted.field(0).to_pylist()
        hashes = [digest(*salt, str(text)) for text in texts]
        found["categories"] = dict(sorted(zip(hashes, counted.field(1).to_pylist(), strict=True)))
        cells.samples |= zip(hashes, texts, strict=True)
    if cells.type == TEXT:
        lengths = pc.utf8_length(values)
        found |= {"longest": statistic("longest", length=lengths)}
        found["mean_length"] = round(statistic("characters", length=lengths) / len(values), 2)
    elif cells.type in (NUMBER, NUMERIC_TEXT):
        found |= _of_numbers(as_type(values, pa.float64()), cells)
    elif cells.type == TIMESTAMP:
        found |= _of_times(counted.field(0), as_of, clock)
    return FieldStatistics(**found)


def _of_numbers(numbers: Any, cells: Cells) -> dict[str, Any]:
    finite = parted(numbers, is_usable(numbers))[0]
    found: dict[str, Any] = {"infinite": len(numbers) - len(finite)}
    if not len(finite):
        return found
    quantiles = percentiles(finite, _TWENTIETHS)
    least, lower, upper, greatest = (quantiles[index] for index in (0, 5, 15, 20))
    cells.samples |= {"least": least, "greatest": greatest}
    found["whole"] = not statistic("fractions", number=finite)
    found["ascending"] = not pc.less(finite[1:], finite[:-1]).true_count
    found["negative"] = least < 0 and statistic("negative", number=finite)
    if least <= -999 or greatest >= 9999:
        sentinels = finite.filter(pc.is_in(finite, _SENTINELS))
        if len(sentinels) > 1:  # One is as likely a row's number.
            found["placeholders"] = cells.placeholders + len(sentinels)
            cells.samples["placeholder"] = sentinels[0].as_py()
    if upper > lower:
        reach = 1.5 * (upper - lower)
        low, high = pa.scalar(lower - reach, pa.float64()), pa.scalar(upper + reach, pa.float64())
        found["outliers"] = pc.less(finite, low).true_count + pc.greater(finite, high).true_count
        cells.samples["outliers"] = greatest if greatest - upper > lower - least else least
    return found | {"quantiles": tuple(map(rounded, quantiles)), "width": rounded(greatest - least)}


def _of_times(times: Any, as_of: float, clock: float) -> dict[str, Any]:
    is_text = pa.types.is_large_string(times.type)
    is_day = pa.types.is_date(times.type) or (is_text and pc.max(pc.binary_length(times)).as_py() == len("2024-01-31"))
    times = _parsed(times) if is_text else times.cast(pa.timestamp("s"), safe=False) if is_day else times
    if not len(times):
        return {}
    seconds = pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), pa.scalar(_TICKS[times.type.unit]))
    newest = pc.max(seconds).as_py()
    lead = newest - clock - (0 if times.type.tz else _EASTMOST)
    if newest > clock + _DAY:  # One mistyped year must not make a batch fresh.
        newest = pc.max(seconds.filter(pc.less_equal(seconds, pa.scalar(clock + _DAY)))).as_py()
    lag = None if newest is None else _roughly(as_of - newest - is_day * _DAY)
    return {"lag": lag, "lead": _roughly(lead)}


def _roughly(seconds: float) -> float:
    """An exact age would give the newest row's time away, be it a birthday."""
    return round(rounded(max(seconds, 0) / _DAY, 2) * _DAY)


def _parsed(texts: Any) -> Any:
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(pa.timestamp("us", zone))  # Arrow would go on through them all, slowly, after a failure.
            return texts.cast(pa.timestamp("us", zone))
    moments = []
    for text in texts.to_pylist():
        with suppress(TimeError):
            moments.append(to_utc(text))
    return pa.array(moments, pa.timestamp("us"))
