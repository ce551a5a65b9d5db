"""Open a source for work other than a check, with the options that a check takes."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.times import parse_duration
from dq_ledger.engine.cancel import Cancellation
from dq_ledger.engine.sources.opening import Opened, open_source
from dq_ledger.engine.sources.source import DEFAULT_TIMEOUT, Limits
from dq_ledger.errors import SourceError

T = TypeVar("T")


def read(
    work: Callable[[Opened], T],
    source: Any,
    related: Sequence[str],
    *,
    table: str | None = None,
    where: str | None = None,
    query_timeout: str | timedelta | None = None,
    timeout: timedelta | None = DEFAULT_TIMEOUT,
    tag: Mapping[str, str] | None = None,
    cancel: Cancellation | None = None,
    **options: Any,
) -> T:
    """Do the work while the source is open. Ctrl-C, or a task's kill, stops its queries."""
    limits = Limits(tag or {}, parse_duration(query_timeout) if query_timeout else timeout, cancel or Cancellation())

    def opened() -> T:
        with open_source(source, table, where, related=list(dict.fromkeys(related)), limits=limits, **options) as data:
            return work(data)

    try:
        return limits.cancel.run(opened)
    except SourceError as error:
        raise SourceError(without_secrets(str(error))) from None
