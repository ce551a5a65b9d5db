"""An alert's words."""

from dataclasses import dataclass
from html import escape

from dq_ledger.base.text import printable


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
