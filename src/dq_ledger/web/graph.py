"""Lay an asset's lineage out in columns: its ancestors to the left, and what is built from it to the right."""

from collections import defaultdict
from typing import NamedTuple

from dq_ledger.query.database import literals
from dq_ledger.query.gauges import statuses
from dq_ledger.web.viewer import Row, Viewer

WIDTH, HEIGHT = 196, 48
_ACROSS, _DOWN = WIDTH + 48, HEIGHT + 14
_LEVELS, _IN_A_COLUMN = 3, 8


class Box(NamedTuple):
    x: float
    y: float
    asset: str
    status: Row | None


class Graph(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    edges: list[tuple[Box, Box]]
    # Whether there is more than is drawn.
    cut: bool


def lineage(viewer: Viewer, asset: str) -> Graph | None:
    """By the inputs that each DAG last recorded. It neither shows nor passes through an asset that is hidden."""
    inputs, outputs = defaultdict(list), defaultdict(list)
    for edge in viewer.rows("""
        SELECT DISTINCT asset, upstream FROM stored.inputs JOIN (
            SELECT asset, max(event) AS event FROM stored.executions WHERE staged IS NOT true GROUP BY asset, dag_id
        ) USING (event) SEMI JOIN stored.chains ON stored.in_chain(event, chains)
    """):
        inputs[edge["asset"]].append(edge["upstream"])
        outputs[edge["upstream"]].append(edge["asset"])
    levels, cut = {asset: 0}, False
    for step, neighbours in ((-1, inputs), (1, outputs)):
        reached = [asset]
        for level in range(1, _LEVELS + 2):
            found = sorted(
                filter(viewer.may_read, {other for each in reached for other in neighbours[each]} - set(levels))
            )
            reached = found[:_IN_A_COLUMN] if level <= _LEVELS else []
            cut = cut or len(reached) < len(found)
            levels |= dict.fromkeys(reached, step * level)
    if len(levels) == 1:
        return None
    # An input that is also an input's input goes behind it, so that arrows point one way.
    for _ in range(_LEVELS):
        for name in [name for name in levels if levels[name] < 0]:
            behind = [levels[each] - 1 for each in outputs[name] if levels.get(each, 1) < 0]
            levels[name] = max(min([levels[name], *behind]), -_LEVELS)
    query = f"SELECT asset, status, score FROM {statuses(())} WHERE asset IN {literals(levels)}"
    standing = {row["asset"]: row for row in viewer.rows(query)}
    columns = [[name for name in levels if levels[name] == level] for level in sorted(set(levels.values()))]
    tallest = max(map(len, columns))
    boxes = {
        name: Box(across * _ACROSS, (down + (tallest - len(column)) / 2) * _DOWN, name, standing.get(name))
        for across, column in enumerate(columns)
        for down, name in enumerate(column)
    }
    edges = [(boxes[source], box) for name, box in boxes.items() for source in inputs[name] if source in boxes]
    return Graph((len(columns) - 1) * _ACROSS + WIDTH, (tallest - 1) * _DOWN + HEIGHT, list(boxes.values()), edges, cut)
