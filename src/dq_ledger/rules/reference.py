"""The reference page of the checks, generated from their classes: `python -m dq_ledger.rules.reference`."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from dq_ledger.base.scoring import Dimension
from dq_ledger.rules.checks.history import HistoryCheck
from dq_ledger.rules.checks.kinds import Measure, NullableCheck, RowCheck, TableCheck
from dq_ledger.rules.rule import CHECKS, Condition, DQRule, Review
from dq_ledger.rules.ruleset import RuleSetKeys
from dq_ledger.rules.values import as_text

_OPENING = """<!-- Generated: python -m dq_ledger.rules.reference > docs/checks.md -->
# Checks

This page lists every check and key. [Rules](rules.md) shows how to write a rule file."""
_DIMENSIONS = """A rule's default `dimension` is `validity`, except for these checks. A `change` or `anomaly` of row
counts is `volume`, and one of NULLs is `completeness`."""
Checks = Mapping[str, type[DQRule]]


def _names(names: Iterable[str], last: str = "") -> str:
    *others, final = (f"`{name}`" for name in names)
    return f"{', '.join(others)} {last} {final}" if others and last else ", ".join([*others, final])


def _keys(fields: Mapping[str, FieldInfo], optional: Collection[str] = ()) -> str:
    lines = []
    for key, field in fields.items():
        literals = [each for each in (field.annotation, *get_args(field.annotation)) if get_origin(each) is Literal]
        choices = [choice for each in literals for choice in get_args(each)]
        notes = [_names(choices, "or")] if choices else []
        if key not in optional and field.default is not None:
            notes.append("required" if field.is_required() else f"default `{as_text(field.default)}`")
        note = f" ({'; '.join(notes)})" if notes else ""
        lines.append(f"- `{key}`{note}: {field.description}")
    return "\n".join(lines)


def _own_fields(check: type[DQRule]) -> dict[str, FieldInfo]:
    return {key: field for key, field in check.model_fields.items() if key not in DQRule.model_fields}


def _section(title: str, kind: type[DQRule], checks: Checks) -> Iterator[str]:
    """The checks of one kind. Keys that they share, or that repeat an earlier check's, are described once."""
    shared = _own_fields(NullableCheck if kind is RowCheck else kind)
    refusal = f" It takes no {_names(sorted(kind.refuses), 'or')}." if kind.refuses else ""
    yield from (f"## {title}", f"{kind.__doc__}{refusal}", _keys(shared))
    listed: dict[str, set[str]] = {}
    for name, check in checks.items():
        lines = {key: _keys({key: field}) for key, field in _own_fields(check).items() if key not in shared}
        listed[name] = set(lines.values())
        notes = []
        for earlier in list(listed)[:-1]:
            if len(same := [key for key, line in lines.items() if line in listed[earlier]]) > 2:
                notes.append(f"It takes {_names(same, 'and')} as `{earlier}` does.")
                lines = {key: line for key, line in lines.items() if key not in same}
        if refused := sorted((check.refuses - kind.refuses) | (shared.keys() - check.model_fields.keys())):
            notes.append(f"It takes no {_names(refused, 'or')}.")
        yield from (f"### `{name}`", f"```yaml\n{check.example}\n```")
        yield from (" ".join([inspect.cleandoc(check.__doc__ or ""), *notes]), "\n".join(lines.values()))


def _dimensions() -> Iterator[str]:
    for dimension in get_args(Dimension):
        if dimension != DQRule.default_dimension:
            names = (name for name, check in CHECKS.items() if check.default_dimension == dimension)
            yield f"- `{dimension}`: {_names(names)}"


def reference_page() -> str:
    """The page, in Markdown."""
    kinds: dict[str, type[DQRule]] = {
        "Row checks": RowCheck,
        "Measures": Measure,
        "Table checks": TableCheck,
        "History checks": HistoryCheck,
    }
    checks = {
        title: {name: check for name, check in CHECKS.items() if issubclass(check, kind)}
        for title, kind in kinds.items()
    }
    index = [f"- {title}: " + ", ".join(f"[`{name}`](#{name})" for name in checks[title]) for title in kinds]
    parts = [_OPENING, "\n".join(index), "## Keys of a ruleset", _keys(RuleSetKeys.model_fields, ["name"])]
    parts += ["## Keys of every rule", _keys(DQRule.model_fields, ["name", "dimension"])]
    parts += ["A `condition` or `warn_condition` takes these keys:", _keys(Condition.model_fields)]
    parts += ["A `review` takes these:", _keys(Review.model_fields)]
    parts += [part for title, kind in kinds.items() for part in _section(title, kind, checks[title])]
    parts += ["## Dimensions", _DIMENSIONS, "\n".join(_dimensions())]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    print(reference_page(), end="")
