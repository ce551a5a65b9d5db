"""What an alert says, and who gets it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from dq_ledger.base.names import listed
from dq_ledger.base.text import printable
from dq_ledger.errors import DQError


@dataclass(frozen=True)
class Alert:
    """An alert, which a notifier or a callback finds in its context as `dq`.

    In a notifier's template, write `{{ dq.subject }}`, `{{ dq.text }}` or `{{ dq.html }}`.

    Attributes:
        kind: "fail", "warn", "recover" or "close".
        asset: The asset's name.
        run_id: The run that the alert is about.
        owner: The owner by which the alert was routed, or `None` if it was not routed by owner.
        rules: The names of the rules that it is about.
        headline: What happened, in one sentence.
        lines: The details, and what to do.
        link: The address of its page in Airflow, under `[api] base_url`.
        subject: The headline as one line, for the subject of an email.
        text: The whole alert in plain text.
        html: The whole alert in HTML, with users' text escaped.

    Examples:
        >>> def page_on_call(context):
        ...     print(context["dq"].subject, context["dq"].link)
        >>> check = DQCheckOperator(task_id="check", asset=orders, on_fail=page_on_call)
    """

    # `warn`, `fail`, `recover` or `close`.
    kind: str
    asset: str
    run_id: str
    # The owner that it was routed by; None if it went to everyone else.
    owner: str | None
    # The rules that it is about.
    rules: tuple[str, ...]
    headline: str
    lines: tuple[str, ...]
    link: str

    @property
    def subject(self) -> str:
        """One line."""
        return _one_line(f"[dq] {self.headline}")[:200]

    @property
    def text(self) -> str:
        return "\n".join(map(_one_line, (self.headline, *self.lines, self.link)))

    @property
    def html(self) -> str:
        body = escape("\n".join(map(_one_line, self.lines)))
        return (
            f'<p><b>{escape(_one_line(self.headline))}</b></p>\n<pre style="white-space: pre-wrap">{body}</pre>\n'
            f'<p><a href="{escape(self.link)}">See why</a></p>'
        )

    def __str__(self) -> str:
        return self.text


def _one_line(text: str) -> str:
    return " ".join(printable(text).splitlines())


Target = Callable[[Any], object]
# A notifier or a callback, several, or those by the rule's owner.
Targets = Target | Sequence[Target] | Mapping[str, Target | Sequence[Target]] | None

EVERYONE_ELSE = "*"


@dataclass(frozen=True)
class Routes:
    """A task's targets, by kind of alert and then by owner."""

    targets: dict[str, dict[str, list[Target]]]
    repeat: bool

    @classmethod
    def of(cls, repeat: bool, **given: Targets) -> "Routes | None":
        """The routes of a task's `on_` arguments, or None if it has none."""
        targets = {}
        for kind, value in given.items():
            by_owner = value if isinstance(value, Mapping) else {EVERYONE_ELSE: value}
            if value:
                targets[kind] = {owner: listed(each) for owner, each in by_owner.items()}
                if not all(callable(target) for each in targets[kind].values() for target in each):
                    raise DQError(f"on_{kind} takes a notifier or a function, a list of them, or a dict by owner")
        return cls(targets, repeat) if targets else None

    def owners(self, kind: str) -> set[str]:
        """The owners who have targets of their own."""
        return self.targets.get(kind, {}).keys() - {EVERYONE_ELSE}

    def route(self, kind: str, owner: str | None) -> str | None:
        """The key under which this owner's alerts of that kind go, if they go anywhere."""
        return next((key for key in (owner, EVERYONE_ELSE) if key in self.targets.get(kind, {})), None)
