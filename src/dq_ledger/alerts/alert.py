"""An alert's words."""

from dataclasses import dataclass
from html import escape

from dq_ledger.base.text import printable


@dataclass(frozen=True)
class Alert:
    """What a notifier or a callback finds in its context as `dq`.

    >>> SlackNotifier(channel="#data", text="{{ dq.text }}")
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
