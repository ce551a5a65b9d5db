"""Fill the templates. Everything that is put into one is escaped."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Query, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from dq_ledger import links
from dq_ledger.text import counted, printable, score_text
from dq_ledger.times import format_duration, now

PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Span = Literal["30", "90", "365"]

# Worst first. Each has a sign of its own, so that colour is never alone.
SIGNS = {
    "damaged": "?",
    "blocked": "■",
    "unchecked": "○",
    "tainted": "◆",
    "overdue": "◷",
    "error": "!",
    "fail": "✕",
    "warn": "▲",
    "pass": "✓",
}
SIGNS["skipped"] = "–"
RANK = {status: rank for rank, status in enumerate(SIGNS)}
# The statuses of a result that missed.
MISSED = ("error", "fail", "warn")


def render(request: Request, template: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    def with_query(**changes: object) -> str:
        return "?" + urlencode({name: value for name, value in {**request.query_params, **changes}.items() if value})

    page = _templates.get_template(f"{template}.html").render(root=root(request), with_query=with_query, **values)
    return HTMLResponse(page, status_code)


def root(request: Request) -> str:
    """The path under which the app is mounted."""
    return str(request.scope.get("root_path", ""))


def verdict(run: dict[str, Any]) -> str:
    """The status of a run or a task run."""
    missed = "fail" if run["failed"] or run["errored"] else "warn" if run["warned"] else "pass"
    return "blocked" if run["blocked"] else "skipped" if run["score"] is None else missed


def _sparkline(scores: Sequence[float]) -> str:
    """The points of a line in a box of 100 by 20, which reaches from 1 down to 0.8 or the lowest score."""
    depth, scores = 1 - min(0.8, *scores), scores if scores[1:] else [*scores, *scores]
    return " ".join(f"{n * 100 / (len(scores) - 1):.0f},{(1 - s) / depth * 20:.1f}" for n, s in enumerate(scores))


def _observed(result: dict[str, Any]) -> Markup:
    """A long fraction is cut short, never rounded, and is whole in its tooltip."""
    text = printable(result["observed_text"] or "")
    if long := re.fullmatch(r"(-?\d+\.0*\d{4})\d{3,}", text):
        return Markup('<span title="{}">{}…</span>').format(text, long[1])
    return escape(text)


def _ago(moment: datetime) -> str:
    return f"{format_duration(now() - moment)} ago"


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"links": links, "signs": SIGNS, "missed_statuses": MISSED}
_templates.filters |= {
    "ago": _ago,
    "counted": counted,
    "minute": lambda moment: f"{moment:%Y-%m-%d %H:%M}",
    "number": lambda value: "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.6g}",
    "observed": _observed,
    "score": lambda score: "–" if score is None else score_text(score),
    "sparkline": _sparkline,
    "verdict": verdict,
}
