"""The value that a series leads one to expect next: a level, a trend and a season, each of them a median.

- The level is the median of the last 13 good values, without their trend and season.
- The trend is the median of the slopes between runs a season apart, if most of them point the same way.
- The season is how far that weekday lies from the week around it, once the weekday has been seen twice.

A day of the month that stood out in two of the last three months may do so again, unless it fell to under a fifth.
Days are counted from the month's start and from its end, with and without weekends.

The usual error comes from how far each earlier run was from its own forecast. A weekday that varies more than the
others has its own error, learnt from three times as many runs. However calm the history, the error is at least a
count's square root (or 5% of a count under 400), and 0.1% of any other measure. Noise never takes the range of a
positive measure down to zero, unless it counts NULLs or duplicates.
"""

import math
from calendar import monthrange
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple
from zoneinfo import ZoneInfo

# The median and the 90th percentile of a standard normal variable's absolute value.
_MEDIAN_ERROR, _HIGH_ERROR = 0.6745, 1.645
_FEWEST_FOR_LEVEL, _MOST_FOR_LEVEL = 5, 13
_HOUR, _DAILY = 3_600, 12.5 * 3_600
_SUMMER_TIMES = ("Europe/London", "America/New_York", "Australia/Sydney", "Pacific/Auckland", "America/Santiago")
"""One zone for each of the common pairs of days on which clocks change."""
_DEEPEST_DIP = 0.2
"""A value under this share of the usual one is an outage, however many months in a row it comes."""


class SeriesPoint(NamedTuple):
    """A value of the series."""

    at: datetime
    value: float
    odd: bool = False
    """It is an outlier, and is left out of the level."""
    foreseen: float | None = None
    """What was forecast for it at the time."""
    distrusted: bool = False
    """It is left out of the weekly and daily patterns too."""


class Forecast(NamedTuple):
    """The least and the greatest value to expect, which differ where the past can be read in several ways."""

    usual: float
    least: float
    greatest: float
    error: float
    misfit: float
    """The mean of the past errors, which unlike their median shows a few great ones."""
    runs: int
    """How many points it rests on."""
    floor: float
    """Half of the first decile of those points."""

    def range(self, errors: float, *, to_zero: bool) -> tuple[float, float]:
        """The values within that many usual errors. Unless `to_zero`, noise takes no positive series to zero."""
        low = self.least - errors * self.error
        if not to_zero and min(self.least, self.floor) > 0:
            low = max(low, min(self.least * math.exp(-errors * self.error / self.least), self.floor))
        return low, self.greatest + errors * self.error

    def allowing(self, values: Sequence[float]) -> "Forecast":
        """The forecast, widened to expect these too."""
        return self._replace(least=min([self.least, *values]), greatest=max([self.greatest, *values]))


def forecast(history: Sequence[SeriesPoint], at: datetime, *, recent: int, counts: bool) -> Forecast:
    """The forecast for `at` from points of which five or more are not odd, oldest first.

    It rests on the `recent` latest. Older ones tell how hard `at`'s season is to foresee, and how months go.
    """
    usual = [n for n, point in enumerate(history) if not point.odd]
    points = [point for point in history[usual[-recent:][0] : usual[-1] + 1] if not point.distrusted]
    gap = median((later.at - point.at).total_seconds() for point, later in pairwise(points))
    if gap >= _DAILY:
        zone = _zone_of_days(points, at)
        history, at = _local(history, zone), at.astimezone(zone)
        found = _forecast(history, _local(points, zone), at, gap, counts)
        return found.allowing(_by_month(history, at, found))
    # The data's time zone is unknown. So try each zone whose clocks changed lately, and keep those that fit best.
    zones: list[tzinfo] = [UTC]
    zones += [zone for zone in map(ZoneInfo, _SUMMER_TIMES) if _offset(points[0].at, zone) != _offset(at, zone)]
    tried = [_forecast(_local(history, zone), _local(points, zone), at.astimezone(zone), gap, counts) for zone in zones]
    best = min(tried, key=lambda each: each.misfit)
    fitting = [each for each in tried if each.misfit <= 1.25 * best.misfit]
    return best._replace(error=max(each.error for each in fitting)).allowing([each.usual for each in fitting])


def _offset(at: datetime, zone: tzinfo) -> timedelta:
    return at.astimezone(zone).utcoffset() or timedelta()


def _local(points: Sequence[SeriesPoint], zone: tzinfo) -> list[SeriesPoint]:
    return [point._replace(at=point.at.astimezone(zone)) for point in points]


def _zone_of_days(points: Sequence[SeriesPoint], at: datetime) -> tzinfo:
    """A zone whose midnight is far from the runs. A run at London's midnight is at 23:00 UTC for half of the year."""
    hours = sorted({at.hour, *(point.at.hour for point in points)})
    pause, last = max((later - hour, hour) for hour, later in pairwise([*hours, hours[0] + 24]))
    middle = (last + (pause + 24) / 2 + 2) % 24 - 2
    return timezone(timedelta(hours=12 - middle)) if pause >= 12 else UTC


def _forecast(
    history: Sequence[SeriesPoint], points: Sequence[SeriesPoint], at: datetime, gap: float, counts: bool
) -> Forecast:
    # Runs that are minutes apart follow no calendar, so they are only counted.
    timed = gap >= _HOUR / 4
    points = _without_exceptions(points, _season(points, at, gap) if timed else _no_season)
    times = [(point.at - at).total_seconds() / gap if timed else n - len(points) for n, point in enumerate(points)]
    season = _season(points, at, gap) if timed else _no_season
    seasons: dict[Hashable, list[int]] = defaultdict(list)
    for n, point in enumerate(points):
        seasons[season(point.at)].append(n)

    slope = _slope(points, times, list(seasons.values()))
    flat = [point.value - slope * time for point, time in zip(points, times, strict=True)]
    effects = _effects(flat, seasons) if len(seasons) > 1 else dict.fromkeys(seasons, 0.0)
    levels = [value - effects[season(point.at)] for point, value in zip(points, flat, strict=True) if not point.odd]
    expected = median(levels[-_MOST_FOR_LEVEL:]) + effects[season(at)]

    # Each point's error is that of the level before it, so it is an error of forecasting and not of fitting.
    start = min(_FEWEST_FOR_LEVEL, len(levels) - 4)
    errors = [abs(levels[n] - median(levels[max(n - _MOST_FOR_LEVEL, 0) : n])) for n in range(start, len(levels))]
    error = max(median(errors) / _MEDIAN_ERROR, _spread(errors))
    # A season's effect was fitted to its own points, and the fewer there are of anything the less is known.
    peers = len(seasons[season(at)])
    error *= math.sqrt((peers + 1) / (peers - 1)) * (1 + 2 / len(errors))
    # One weekday may vary far more than the others, and a few weeks hold too few of it to show that.
    if len(seasons) > 1:
        alike = [point for point in history if season(point.at) == season(at) and not point.odd]
        alike = [point for point in alike if point.foreseen is not None and not _stands_out(point, error)]
        error = max(error, _spread([abs(each.value - (each.foreseen or 0)) for each in alike]))
    # A history that happens to be calm promises no less than a count's own noise, or 0.1% of another measure.
    size = abs(expected)
    error = max(error, min(math.sqrt(size), size / 20) if counts else size / 1000)
    # A trend may or may not have gone on through a pause.
    paused = expected + slope * min(times[-1] + 1, 0)
    floor = sorted(point.value for point in points if not point.odd)[len(levels) // 10] / 2
    return Forecast(expected, min(expected, paused), max(expected, paused), error, fmean(errors), len(levels), floor)


def _without_exceptions(points: Sequence[SeriesPoint], season: Callable[[datetime], Hashable]) -> list[SeriesPoint]:
    """The points less the odd ones, unless most of their season are odd, which shows that the season has changed."""
    counts = Counter((season(point.at), point.odd) for point in points)
    return [each for each in points if not each.odd or counts[season(each.at), True] > counts[season(each.at), False]]


def _stands_out(point: SeriesPoint, error: float) -> bool:
    """Whether it passed though it was far off, as the peak of a month does."""
    return abs(point.value - (point.foreseen or 0)) > 10 * error


def _places_in_month(day: date) -> tuple[int, ...]:
    """How many days, and how many working days, come before it and after it. A weekend has no working place."""
    first, length = monthrange(day.year, day.month)
    if day.weekday() >= 5:
        return day.day, length - day.day
    working = [n for n in range(1, length + 1) if (first + n - 1) % 7 < 5]
    return day.day, length - day.day, working.index(day.day), len(working) - working.index(day.day)


def _by_month(history: Sequence[SeriesPoint], at: datetime, found: Forecast) -> list[float]:
    """What to expect if this day stood out to the same side in two of the last three months."""
    earlier = [(point, _places_in_month(point.at)) for point in history if at - point.at > timedelta(20)]
    values = []
    for way, place in enumerate(_places_in_month(at)):
        peers = [point for point, places in earlier if places[way : way + 1] == (place,)][-3:]
        pairs = [(peer.value, usual) for peer in peers if (usual := _ordinary(peer, history)) is not None]
        above = [(value, usual) for value, usual in pairs if value - usual > 3 * found.error]
        below = [(value, usual) for value, usual in pairs if usual * _DEEPEST_DIP <= value < usual - 3 * found.error]
        for value, usual in (pair for side in (above, below) if side[1:] for pair in side):
            # The day may add to what is usual or multiply it, and a peak has more noise.
            factor = value / usual if usual > 0 else 1
            scaled = found.usual * factor + 3 * found.error * max(factor - 1, 0)
            values += [value, scaled, max(found.usual + value - usual, min(value, scaled))]
    return values


def _ordinary(peer: SeriesPoint, history: Sequence[SeriesPoint]) -> float | None:
    """The value of that weekday in the weeks around."""
    near = [point for point in history if timedelta() < abs(point.at - peer.at) < timedelta(25) and not point.odd]
    values = [point.value for point in near if point.at.weekday() == peer.at.weekday()]
    return median(values) if values else None


def _spread(errors: Sequence[float]) -> float:
    """The standard deviation that the ninth decile of absolute errors stands for."""
    return sorted(errors)[len(errors) * 9 // 10] / _HIGH_ERROR if errors else 0.0


def _no_season(_: datetime) -> Hashable:
    return None


def _season(points: Sequence[SeriesPoint], at: datetime, gap: float) -> Callable[[datetime], Hashable]:
    """The finest season in which the slot of `at`, such as its weekday, has been seen twice before."""
    candidates: list[tuple[Callable[[datetime], Hashable], int]] = [(datetime.weekday, 7)]
    if gap < _DAILY:
        candidates = [(lambda time: (time.weekday(), time.hour), 7), (lambda time: time.hour, 1), *candidates]
    for season, days in candidates:
        rounds = {round((at - point.at) / timedelta(days)) for point in points if season(point.at) == season(at)}
        if len(rounds - {0}) >= 2 and gap < days * 86_400 / 1.5:
            return season
    return _no_season


def _slope(points: Sequence[SeriesPoint], times: Sequence[float], seasons: Sequence[list[int]]) -> float:
    """The median slope between nearby points of one season, if it is more than chance. A single step gives no slope."""
    lag = 1 if len(seasons) > 1 else max(min(len(points) // 4, 7), 1)
    slopes = [
        (points[later].value - points[n].value) / (times[later] - times[n])
        for members in seasons
        for n, later in zip(members, members[lag:], strict=False)
        if times[later] > times[n]
    ]
    lead = abs(sum((slope > 0) - (slope < 0) for slope in slopes))
    return median(slopes) if slopes and lead >= math.sqrt(len(slopes)) else 0.0


def _effects(values: Sequence[float], seasons: dict[Hashable, list[int]]) -> dict[Hashable, float]:
    """How far each season's values lie from those of the round that is centred on them."""
    length = len(seasons)
    starts = (min(max(n - length // 2, 0), len(values) - length) for n in range(len(values)))
    around = [median(values[start : start + length]) for start in starts]
    return {key: median(values[n] - around[n] for n in members) for key, members in seasons.items()}
