"""What a diagnosis says, in words and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dq_ledger.base.text import table
from dq_ledger.engine.diagnosis.cells import json_value, shown
from dq_ledger.engine.diagnosis.segments import Part, Segment, Span
from dq_ledger.engine.sources.opening import Opened


@dataclass(frozen=True)
class Diagnosis:
    """Where one rule's failing rows lie. For a change of volume, a segment's `failing` are its rows too few or many."""

    summary: str
    """One sentence, which holds no cell."""
    segments: Sequence[Segment] = ()
    sample: Sequence[dict[str, Any]] = ()
    count: str = "{failing:,} of its {rows:,} rows fail"
    """How a segment's counts are worded."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "diagnosis": self.summary,
            "segments": list(map(_as_json, self.segments)),
            "sample": json_value(self.sample),
        }

    def __str__(self) -> str:
        lines = [
            f"{' and '.join(map(_worded, each.parts))}: {self.count.format(failing=each.failing, rows=each.rows)}"
            for each in self.segments
        ]
        if self.sample:
            rows = [[f"{shown(value):.60}" for value in row.values()] for row in self.sample]
            lines += ["Some of the failing rows:", *table(list(self.sample[0]), rows).splitlines()]
        return "\n  ".join([self.summary, *lines])


def _as_json(segment: Segment) -> dict[str, Any]:
    names = [name for name, _ in segment.parts]
    values = [json_value({"from": it[0], "to": it[1]} if isinstance(it, Span) else it) for _, it in segment.parts]
    column, value = (names, values) if names[1:] else (names[0], values[0])
    return {"column": column, "value": value, "failing": segment.failing, "rows": segment.rows}


def _worded(part: Part) -> str:
    name, value = part
    if isinstance(value, Span):
        return f"{name} from {value.first} to {value.last}"
    return f"{name} is NULL" if value is None else f"{name} = {shown(value)}"


def set_apart_by(data: Opened, segment: Segment) -> str:
    """Describe a segment by its columns, without their values. A column name that may be data is left out."""
    columns = data.rows.table.columns
    hidden = {each.name: f"column {n}" for n, each in enumerate(columns, 1) if each.unconfirmed}
    sorts = [("span" if isinstance(value, Span) else "value", hidden.get(name, name)) for name, value in segment.parts]
    return " and ".join(f"one {sort} of {name}" for sort, name in sorts)
