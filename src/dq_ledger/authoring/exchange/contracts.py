"""What the readers of data contracts share. A contract bounds the number of rows that break any of some limits."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from dq_ledger.authoring.exchange.translation import Import, UntranslatableError, has_jinja
from dq_ledger.rules.rule import Condition
from dq_ledger.rules.values import as_number

Keys = dict[str, Any]


def condition_of(bounds: Mapping[str, Any], scale: int | Decimal = 1) -> Keys:
    """A condition from bounds under its own keys, each times `scale`."""
    numbers = {key: as_number(bound) for key, bound in bounds.items()}
    if not numbers or None in numbers.values():
        raise UntranslatableError("its threshold is no number" if numbers else "it has no threshold")
    return {key: number * scale for key, number in numbers.items() if number is not None}


def counting(checks: Sequence[Keys], limits: Keys, *, percent: bool) -> list[Keys]:
    """Row checks, with `limits` on the number or percentage of the rows that fail any of them."""
    if not checks:
        raise UntranslatableError("it does not say which values are wrong")
    conditions = {key: limits[key] for key in ("condition", "warn_condition") if key in limits}
    rest = {key: value for key, value in limits.items() if key not in conditions}
    if all(Condition(**each).limits in ([("=", 0)], [("<=", 0)]) for each in conditions.values()):
        return [check | rest for check in checks]
    if len(checks) > 1:
        raise UntranslatableError("its threshold is on the rows that break any of several limits; give each its own")
    if not percent:
        return [checks[0] | limits]
    shares = {key: condition_of(each, Decimal("0.01")) for key, each in conditions.items()}
    return [checks[0] | rest | shares | {"measure": "ratio"}]


def missing(column: str, values: Sequence[Any] | None) -> Keys:
    """The check that a value is neither NULL nor one that stands for it."""
    listed = [each for each in values or () if each is not None]
    return {"column": column} | (
        {"check": "forbidden_values", "values": [None, *listed]} if listed else {"check": "not_null"}
    )


def without_jinja(sql: object) -> str:
    """SQL of a contract, which no template engine is to see."""
    if has_jinja(sql):
        raise UntranslatableError("Airflow would take its SQL for a template")
    return str(sql).strip()


def settle_empty(found: Import) -> None:
    """No row breaks a limit in an empty table, so that passes; but it has no newest row to be fresh."""
    found.allow_empty = not any(rule.check == "freshness" for rule in found.rules)
