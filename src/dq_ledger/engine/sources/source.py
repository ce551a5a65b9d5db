"""What the engine needs of a place that holds data."""

import math
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from queue import SimpleQueue
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from dq_ledger.base.times import format_duration
from dq_ledger.engine.cancel import Cancellation
from dq_ledger.engine.sources.failures import QueryError, explained
from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.table import Table
from dq_ledger.errors import DQError, SourceError

DEFAULT_TIMEOUT = timedelta(hours=1)
BATCH_ROWS = 10_000
_PULSE = 0.5
T = TypeVar("T")


class Batch(NamedTuple):
    """Some rows of a query, with its columns' names."""

    names: list[str]
    rows: list[Sequence[Any]]


@dataclass(frozen=True)
class Limits:
    """What each query says of itself, how long it may take, and what may stop it."""

    tag: Mapping[str, str] = field(default_factory=dict)
    timeout: timedelta | None = DEFAULT_TIMEOUT
    cancel: Cancellation = field(default_factory=Cancellation)

    @property
    def label(self) -> str:
        """The tag, in characters that mean nothing to SQL or to a driver."""
        pairs = [f"{key}={value}"[:300] for key, value in self.tag.items()]
        return " ".join(["dq-ledger", *(re.sub(r"[^\w=.+-]", "_", pair) for pair in pairs)])

    @property
    def server_seconds(self) -> int:
        """The server's own limit, for when we are killed. It is a little later than ours; 0 is none."""
        return min(math.ceil(self.timeout.total_seconds()) + 2, 604_800) if self.timeout else 0


class Session(ABC):
    """Runs one query at a time."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    @abstractmethod
    def _batches(self, sql: str, size: int, streamed: bool) -> Generator[Batch, None, None]:
        """The query's rows. There is a first batch even if there are no rows."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running query. It is called from another thread."""

    def close(self) -> None:  # noqa: B027 - not every session holds something.
        """Let go of the connection."""

    def batches(self, sql: str, *, size: int = BATCH_ROWS, streamed: bool = False) -> Generator[Batch, None, None]:
        """The rows of a query that is tagged, timed and can be cancelled. Raises `QueryError`."""
        with self.guarded(sql), closing(self._batches(f"/* {self.limits.label} */ {sql}", size, streamed)) as batches:
            yield from batches

    def stream(self, sql: str, size: int = BATCH_ROWS) -> Generator[Batch, None, None]:
        """The rows of a query, of which only one batch at a time is in memory. Close it to stop early."""
        return self.batches(sql, size=size, streamed=True)

    def fetch(self, sql: str) -> list[Sequence[Any]]:
        """All rows of a query."""
        return [row for batch in self.batches(sql) for row in batch.rows]

    @contextmanager
    def guarded(self, sql: str) -> Iterator[None]:
        """Hold work on this session to the limits, and turn its errors into ones that may be recorded."""
        timeout, late, done = self.limits.timeout, threading.Event(), threading.Event()

        def watch() -> None:
            left = timeout.total_seconds() if timeout else math.inf
            while not done.wait(pause := min(left, _PULSE) if left > 0 else _PULSE):
                if (left := left - pause) <= 0:
                    late.set()
                # Again and again, since a driver ignores it between two statements.
                if late.is_set() or self.limits.cancel.cancelled:
                    with suppress(Exception):
                        self.interrupt()

        threading.Thread(target=watch, daemon=True).start()
        try:
            with self.limits.cancel.stopping(self.interrupt):
                yield
        except DQError:
            raise
        except Exception as error:
            self.limits.cancel.raise_if_cancelled()
            if timeout and late.is_set():
                message = f"the query took over {format_duration(timeout)}; raise the timeout, or check fewer rows"
                raise QueryError(message, timed_out=True) from None
            raise explained(error, sql) from None
        finally:
            done.set()


class Source(ABC):
    """A place that holds tables. It connects when it is first used."""

    dialect: Dialect
    version: str | None = None
    """Which version of a Delta or Iceberg table is read. It is known once the table is open."""
    left_out: Mapping[str, int] = MappingProxyType({})
    """How many rows of files were left out as no data, by where they lie."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._sessions: list[Session] = []

    @abstractmethod
    def table(self, name: str | None) -> Table:
        """The table of that name, or for None the data that the source was made of. Raises `SourceError`."""

    @abstractmethod
    def _connect(self) -> Session:
        """A new session. Raises `SourceError`."""

    @property
    def session(self) -> Session:
        """The first session."""
        if not self._sessions:
            self._sessions.append(self._connect())
        return self._sessions[0]

    def each(self, items: Sequence[T], work: Callable[[T, Session], None]) -> None:
        """Do work on each item, on as many sessions at once as the dialect wants."""
        first = self.session
        with suppress(SourceError):  # A server that allows no more connections still does the work on fewer.
            while len(self._sessions) < min(self.dialect.connections, len(items)):
                self._sessions.append(self._connect())
        if len(self._sessions) == 1:
            for item in items:
                work(item, first)
            return
        idle: SimpleQueue[Session] = SimpleQueue()
        for session in self._sessions:
            idle.put(session)

        def on_idle_session(item: T) -> None:
            session = idle.get()
            try:
                work(item, session)
            finally:
                idle.put(session)

        with ThreadPoolExecutor(len(self._sessions), "dq-query") as pool:
            try:
                for future in as_completed([pool.submit(on_idle_session, item) for item in items]):
                    future.result()
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                for session in self._sessions:
                    with suppress(Exception):
                        session.interrupt()
                raise

    def close(self) -> None:
        """Close each session."""
        while self._sessions:
            with suppress(Exception):  # The results are in hand, and a dead connection changes none of them.
                self._sessions.pop().close()
