"""Stop an evaluation from another thread or a signal handler."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

from dq_ledger.errors import DQError

T = TypeVar("T")
_SECONDS_TO_STOP = 5


def thread_for(work: Callable[[], T], name: str) -> tuple[Thread, Future[T]]:
    """An unstarted thread for the work, and its future. Unlike a pool's thread, it cannot keep the process alive."""
    result: Future[T] = Future()

    def settle() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    return Thread(target=copy_context().run, args=(settle,), name=name, daemon=True), result


class CancelledError(DQError):
    """The evaluation was cancelled, and has no results."""


class Cancellation:
    """Pass one to `evaluate`. After `cancel()` its queries are stopped, and it raises `CancelledError`.

    >>> cancellation = Cancellation()
    >>> cancellation.cancel()
    >>> cancellation.cancelled
    True
    """

    # No lock: a signal handler would deadlock on it, and operators that hold one of these are deep-copied.
    def __init__(self) -> None:
        self.cancelled = False
        self._stops: list[Callable[[], None]] = []

    def cancel(self) -> None:
        """Stop the queries that are running, and start no more."""
        self.cancelled = True
        for stop in list(self._stops):
            with suppress(Exception):  # One dead connection must not keep the others running.
                stop()

    def raise_if_cancelled(self) -> None:
        """Raise `CancelledError` once `cancel` has been called."""
        if self.cancelled:
            raise CancelledError("the checks were cancelled before they ended")

    def run(self, work: Callable[[], T]) -> T:
        """Do work in a thread of its own, and cancel it if this one is interrupted.

        Signals, and so Ctrl-C and a task's kill or timeout, reach only the main thread. Inside a driver it would
        not see them, or the driver would swallow what they raise.
        """
        thread, result = thread_for(work, "dq-checks")
        try:
            thread.start()
            # A signal that lands on another thread does not end a wait here, so each wait is short.
            while not wait([result], 0.1).done:
                pass
        except BaseException:
            self.cancel()
            with suppress(BaseException):
                result.exception(_SECONDS_TO_STOP)
            raise
        return result.result()

    @contextmanager
    def stopping(self, stop: Callable[[], None]) -> Iterator[None]:
        """Call `stop` if `cancel` is called during the block."""
        self._stops.append(stop)
        try:
            self.raise_if_cancelled()
            yield
        finally:
            self._stops.remove(stop)
