"""Fill the templates. Everything that is put into one is escaped."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Query, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from dq_ledger.alerts import links
from dq_ledger.base.names import first_few
from dq_ledger.base.scoring import WORST_FIRST
from dq_ledger.base.text import counted, dq_command, printable, score_text
from dq_ledger.base.times import format_duration, format_time, now

PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Span = Literal["30", "90", "365"]

# Each status has a sign of its own, so that colour is never alone.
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
    "skipped": "–",
}
RANK = {status: rank for rank, status in enumerate(WORST_FIRST)}
# The statuses of a result that missed.
MISSED = ("error", "fail", "warn")
# For each kind of fault: the status that it is drawn as, its word, and what happened.
KINDS = {
    "blocked": ("blocked", "blocked", "A rule blocked"),
    "failed": ("fail", "fail", "A rule failed"),
    "unreachable": ("blocked", "unreachable", "The check could not read its rows"),
    "running": ("unchecked", "running", "The check is under way"),
    "died": ("error", "died", "The check ended without a result"),
    "stopped": ("error", "stopped", "The check stopped before the end of its stream"),
    "failed_load": ("error", "failed load", "A load failed, and the asset has not been checked since"),
    "lost": ("damaged", "lost", "Part of the ledger was lost, and it may have held faults"),
    "overdue": ("overdue", "overdue", "The asset is overdue"),
    "skipped": ("skipped", "skipped", "The check was skipped"),
}


def render(request: Request, template: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    values |= {"root": root(request), "airflow_url": request.app.state.airflow_url}
    values |= {"warnings": getattr(request.state, "warnings", ()), "with_query": partial(with_query, request)}
    values |= {"dq": partial(dq_command, ledger=request.app.state.ledger_option)}
    return HTMLResponse(templates.get_template(f"{template}.html").render(values), status_code)


def with_query(request: Request, **changes: object) -> str:
    """The request's query with those values changed, and without those that are empty."""
    kept = [pair for pair in request.query_params.multi_items() if pair[0] not in changes]
    return "?" + urlencode([(name, value) for name, value in (*kept, *changes.items()) if value])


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
    """A number as people read it: cut short, never rounded, and whole in its tooltip."""
    text = short = printable(result["observed_text"] or "")
    if parts := re.fullmatch(r"(-?\d{1,40})(?:(\.0*\d{4})\d{3,}|(\.\d+))?", text):
        whole, cut, fraction = parts.groups()
        short = (f"{int(whole):,}" if whole[4:] else whole) + (f"{cut}…" if cut else fraction or "")
        if result.get("check") == "freshness" and float(text) >= 60:
            short = format_duration(timedelta(seconds=min(float(text), 1e12)))
    return escape(text) if short == text else Markup('<span title="{}">{}</span>').format(text, short)


def number(value: float | None) -> str:
    """A number with its thousands parted, and without an exponent unless it is huge or tiny."""
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.0f}" if 1e6 <= abs(value) < 1e18 else f"{value:,.6g}"


def _ago(moment: datetime) -> str:
    return f"{format_duration(now() - moment)} ago"


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"links": links, "signs": SIGNS, "missed_statuses": MISSED, "kinds": KINDS}
templates.filters |= {
    "ago": _ago,
    "counted": counted,
    "minute": format_time,
    "first_few": first_few,
    "number": number,
    "observed": _observed,
    "score": lambda score: "–" if score is None else score_text(score),
    "sparkline": _sparkline,
    "verdict": verdict,
}
