"""Send the alerts that are news, and remember them. Nothing that goes wrong here changes a verdict."""

import asyncio
import copy
import inspect
import logging
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

from dq_ledger.alerts.alert import EVERYONE_ELSE, Alert, Routes
from dq_ledger.engine.cancel import thread_for
from dq_ledger.ledger.alerts import ALERTS, Alerts, SentAlert
from dq_ledger.ledger.events import Event
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.producers.ledger_history import undated

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 60.0
# A partition that is never checked again never recovers. To forget one costs at most a repeated alert.
_MOST_REMEMBERED = 5_000

# Given to a notifier that has such a field and leaves it empty, as SmtpNotifier may.
_DEFAULT_FIELDS = {"subject": "{{ dq.subject }}", "html_content": "{{ dq.html }}"}


@contextmanager
def log_errors(what: str) -> Iterator[None]:
    """Log whatever goes wrong in the block, and go on."""
    try:
        yield
    except (Exception, SystemExit):
        log.exception("%s failed. That does not change this task's result, and the next run tries again.", what)


class Outbox:
    """One task's alerts on one asset, and what it has told people before."""

    def __init__(self, context: Any, routes: Routes, ledger: Ledger, asset: str, *labels: str) -> None:
        """Runs with other `labels` are followed apart. Their dates are overlooked: a region's days are one series."""
        ti, series = context["ti"], sorted(set(map(undated, labels)))
        self._context, self._routes, self._asset = context, routes, asset
        self._chain = ledger.chain(ALERTS, asset)
        self.sender = digest(ti.dag_id, ti.task_id, ti.map_index, *series)
        self.before: dict[str, SentAlert] = {}
        # News that some targets took and others did not is also kept for each of the others, under this sender.
        self._debtor = digest(self.sender, "owed")
        self._owed_before: set[tuple[str, str]] = set()
        self._owed: list[SentAlert] = []
        # Better an alert too many than none.
        with log_errors("Reading the earlier alerts"):
            standing = _standing(self._chain.head())
            self.before = {told.subject: told for told in standing if told.sender == self.sender}
            self._owed_before = {(told.subject, told.level) for told in standing if told.sender == self._debtor}
        self.standing = dict(self.before)

    def send(
        self, kind: str, facts: Iterable[SentAlert], write: Callable[[str | None, list[SentAlert]], Alert]
    ) -> set[SentAlert]:
        """Send each owner's targets one alert, of the facts that are news to them. Returns the news that got out."""
        by_route: dict[str, list[SentAlert]] = {}
        for told in facts:
            if (route := self._routes.route(kind, told.owner)) is not None:
                by_route.setdefault(route, []).append(told)
            elif kind in self._routes.targets:
                log.warning(
                    'Nobody is alerted to %s: on_%s has no entry for its owner, %r, and none for "*"',
                    told.name,
                    kind,
                    told.owner,
                )
        reached: set[SentAlert] = set()
        for route, each in by_route.items():
            fresh = {told for told in each if kind == "recover" or self.is_news(told)}
            missed = []
            for number, target in enumerate(self._routes.targets[kind][route]):
                due = [told for told in each if told in fresh or self._is_owed(told, number)]
                if due and self._deliver(target, write(None if route == EVERYONE_ELSE else route, due)):
                    reached |= fresh
                elif kind != "recover":
                    missed += [(told, number) for told in due]
            self._owed += [self._debt(told, number) for told, number in missed if told in reached or told not in fresh]
        return reached

    def is_news(self, told: SentAlert) -> bool:
        return self._routes.repeat or told.subject not in self.before or self.before[told.subject].level != told.level

    def remember(self) -> None:
        def alerts(head: Event | None) -> Alerts:
            others = (told for told in _standing(head) if told.sender not in (self.sender, self._debtor))
            standing = (*others, *self.standing.values(), *self._owed)
            return Alerts(asset=self._asset, standing=standing[-_MOST_REMEMBERED:])

        if self.standing != self.before or {(told.subject, told.level) for told in self._owed} != self._owed_before:
            self._chain.append(alerts)

    def _debt(self, told: SentAlert, target: int) -> SentAlert:
        return told.model_copy(update={"sender": self._debtor, "subject": f"{target} {told.subject}"})

    def _is_owed(self, told: SentAlert, target: int) -> bool:
        return (self._debt(told, target).subject, told.level) in self._owed_before

    def _deliver(self, target: Callable[[Any], object], alert: Alert) -> bool:
        with log_errors(f"Sending the alert {alert.subject!r}"):
            if fields := getattr(target, "template_fields", None):
                # A notifier renders its templates in place, and adds them to its context.
                target = copy.copy(target)
                for name in (name for name in _DEFAULT_FIELDS if name in fields and getattr(target, name) is None):
                    setattr(target, name, _DEFAULT_FIELDS[name])
            _call_with_time_limit(target, {**self._context, "dq": alert})
            return True
        return False


def _call_with_time_limit(target: Callable[[Any], object], context: Any) -> None:
    """A target that hangs must not run the task into its `execution_timeout`, which is this timer."""
    left, _ = signal.getitimer(signal.ITIMER_REAL)
    patience = min(PATIENCE_SECONDS, left / 4) if left else PATIENCE_SECONDS

    def call() -> None:
        if inspect.iscoroutine(returned := target(context)):
            asyncio.run(returned)

    thread, ended = thread_for(call, "dq-alert")
    thread.start()
    if not wait([ended], patience).done:
        raise TimeoutError(f"no answer in {patience:.3g} s")
    ended.result()


def _standing(head: Event | None) -> tuple[SentAlert, ...]:
    return head.standing if isinstance(head, Alerts) else ()
