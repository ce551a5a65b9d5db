"""The newest runs of an asset as of some position, found without reading the rest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from dq_ledger.ledger.history import History, Run, Selector, everything, pool
from dq_ledger.ledger.runs import Reach

# Given the scored runs seen so far, newest first: the `as_of` and position of the oldest run that the question needs,
# or None if it needs more runs than these.
Horizon = Callable[[list[Run]], tuple[datetime, int] | None]


@dataclass(frozen=True)
class Tail:
    """Scored runs, newest first. Those at or after the horizon are whole."""

    runs: list[Run]
    # Objects that could hold runs within the horizon are gone.
    cut_short: bool


def read_tail(
    history: History,
    at: int,
    horizon: Horizon,
    *,
    select: Selector = everything,
    partitions: Iterable[str] = (),
    batch: int = 1,
    moment: datetime,
) -> Tail:
    """Go back from `at` until no earlier object can change the runs within the horizon.

    `partitions` are the only ones that `select` lets through, if it is that narrow. `batch` is a first guess at how
    many objects it takes, and `moment` is the present.
    """
    lowest_partition = min(partitions, default=None)
    first, wanted = at + 1, at + 1 - batch
    while True:
        wanted = max(wanted, 1)
        gone = not history.whole(wanted, at)
        first = _after_last_gap(history, wanted, at) if gone else wanted
        runs = pool(history.events(first, at), select, moment)
        scored = [run for run in runs if run.scored]
        if first == 1:
            return Tail(scored, cut_short=False)
        if first > at:
            return Tail([], cut_short=True)
        reach, edge = history.reach_before(first), horizon(scored)
        earlier = reach.latest(moment)
        if earlier is None or _is_past_partition(reach, lowest_partition):
            return Tail(scored, cut_short=False)
        doubled = first - (at + 1 - first)
        if edge is not None and earlier <= edge[0]:
            # A run that could be within the horizon, once its unread objects are counted, must be read whole.
            wanted = min((run.first for run in runs if (max(run.as_of, earlier), run.position) >= edge), default=first)
            if wanted >= first:
                return Tail(scored, cut_short=False)
            wanted = max(wanted, doubled - 1)
        else:
            wanted = doubled
        if gone:
            return Tail(scored, cut_short=True)


def _after_last_gap(history: History, first: int, last: int) -> int:
    return 1 + max(position for position in range(first, last + 1) if history.event(position) is None)


def _is_past_partition(earlier: Reach, lowest_partition: str | None) -> bool:
    return lowest_partition is not None and (earlier.partition is None or earlier.partition < lowest_partition)
