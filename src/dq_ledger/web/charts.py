"""Values over time against their bounds, drawn by pygal as SVG that static/style.css colours."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pygal
from markupsafe import Markup
from pygal.etree import etree
from pygal.style import Style

from dq_ledger.web.rendering import MISSED, number

_BAD = ("blocked", *MISSED)
_X_LABELS = 7
# Beyond this, the arithmetic of an axis overflows.
_LARGEST = 1e150


class ChartPoint(NamedTuple):
    at: datetime
    value: float | None
    status: str
    label: str
    href: str


# A line's CSS class, and its corners. A corner without a value breaks it.
Line = tuple[str, Sequence[tuple[datetime, float | None]]]


def chart(
    points: Sequence[ChartPoint], lines: Sequence[Line], marks: Sequence[datetime] = (), *, of_scores: bool = False
) -> Markup | None:
    """The points, oldest first, with the lines, and an upright line at each mark.

    A point that missed and has no value is an upright line too. None if there is nothing to draw.
    """
    values = [point.value for point in points if _drawable(point.value) and point.value is not None]
    gaps = [point for point in points if point.status in _BAD and not _drawable(point.value)]
    if not values and not gaps:
        return None
    values += [value for _, corners in lines for _, value in corners if value is not None and _drawable(value)]
    low, high = min(values, default=0), max(values, default=1)
    labels = None
    if of_scores:
        # From 1 down, in round steps.
        step = next(step for step in (1, 2, 5, 10, 20) if 100 - 5 * step <= low * 100)
        labels = [percent / 100 for percent in range(100, -1, -step) if percent > min(low * 100, 98) - step]
        low, high = labels[-1], 1
    elif high - low <= abs(high) * 1e-9:
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    first, last = points[0].at.timestamp(), points[-1].at.timestamp()
    first, last = (first, last) if first < last else (first - 3600, last + 3600)
    drawing = pygal.XY(
        width=1180,
        height=250,
        margin=12,
        margin_right=30,
        css=[],
        js=[],
        style=Style(label_font_size=12, major_label_font_size=12),
        show_legend=False,
        allow_interruptions=True,
        range=(low, high),
        xrange=(first, last),
        x_labels=_time_labels(first, last),
        y_labels=labels,
        truncate_label=-1,
        min_scale=3,
        max_scale=6,
        value_formatter=lambda value: number(value) if high - low > 10 else f"{value:,.10g}",
    )
    all_lines = [*lines, *(("mark", [(at, low), (at, high)]) for at in marks)]
    all_lines += [(f"gap {point.status}", [(point.at, low), (point.at, high)]) for point in gaps]
    for _, corners in all_lines:
        drawing.add("", [_xy(at, value) for at, value in corners], show_dots=False)
    drawing.add("", [_dot(point, small=len(points) > 120) for point in points])
    drawing.add("", [_dot(point._replace(value=low), small=False) for point in gaps], stroke=False)
    return _plain(drawing.render_tree(), [*(name for name, _ in all_lines), "values", "gaps"])


def _drawable(value: float | None) -> bool:
    return value is not None and math.isfinite(value) and abs(value) < _LARGEST


def _xy(at: datetime, value: float | None) -> tuple[float, float | None]:
    return at.timestamp(), value if _drawable(value) else None


def _dot(point: ChartPoint, *, small: bool) -> dict[str, Any]:
    radius = (
        6.5 if point.status in ("blocked", "error", "fail") else 4 if point.status in MISSED else 1.5 if small else 2.5
    )
    return {
        "value": _xy(point.at, point.value),
        "label": "".join(filter(str.isprintable, point.label)),
        # The tables have the same links, for the keyboard.
        "xlink": {"href": point.href, "target": "_self", "tabindex": "-1"},
        "node": {"r": radius, "class": f"dot {point.status}"},
    }


def _time_labels(first: float, last: float) -> list[dict[str, Any]]:
    days = (last - first) / 86_400
    form = "%Y-%m-%d" if days >= _X_LABELS else "%m-%d %H:%M" if days > 0.01 else "%H:%M:%S"
    moments = [first + (last - first) * step / (_X_LABELS - 1) for step in range(_X_LABELS)]
    return [{"value": at, "label": f"{datetime.fromtimestamp(at, UTC):{form}}"} for at in moments]


def _plain(svg: Any, series: list[str]) -> Markup:
    """The drawing without pygal's own script and styles, which the content security policy forbids."""
    del svg.attrib["id"]
    for parent in list(svg.iter()):
        for child in list(parent):
            kind = child.get("class") or ""
            if child.tag == "desc" and kind == "label":
                child.tag = "title"
            elif child.tag in ("defs", "desc", "title") or not isinstance(child.tag, str) or "tooltip-overlay" in kind:
                parent.remove(child)
            elif serie := re.match(r"series serie-(\d+)", kind):
                child.set("class", series[int(serie[1])])
    return Markup(etree.tostring(svg, encoding="unicode"))
