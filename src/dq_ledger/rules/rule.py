"""A rule: its check, the condition that the observed value must meet, and the errors for a wrong key."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator, model_validator

from dq_ledger.base.names import nearest, nearest_or_all
from dq_ledger.base.scoring import Dimension, Severity
from dq_ledger.base.text import brief
from dq_ledger.base.times import to_utc
from dq_ledger.errors import RuleError
from dq_ledger.rules.sql import Ask, CheckError, Sql, may_select_all_rows
from dq_ledger.rules.values import (
    MAX_NAME,
    Bound,
    Day,
    Name,
    Names,
    Number,
    Observed,
    Prose,
    Text,
    as_moment,
    as_number,
    as_text,
    is_nan,
    json_safe,
)


class KeyedError(RuleError):
    """A mistake, with the keys that lead to it, from which a rule file finds the line."""

    def __init__(self, message: str, keys: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.keys = keys


class Model(BaseModel):
    """A part of a rule file."""

    # Validators are built on first use, so that parsing a DAG file pays only for the checks that it names.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, /, **keys: Any) -> None:
        known = type(self).model_fields
        # A misspelt key also makes the right one missing, so report the misspelling first.
        if (unknown := next((key for key in keys if key not in known), None)) is not None:
            raise KeyedError(f"unknown key {brief(unknown)}; {nearest_or_all(unknown, known, 'keys')}", (unknown,))
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise self._mistake(error.errors(include_url=False)[0]) from None
        except RecursionError:
            raise KeyedError("a value is nested too deep, or holds itself") from None

    @classmethod
    def _mistake(cls, error: Mapping[str, Any]) -> KeyedError:
        keys, kind, context = tuple(error["loc"]), error["type"], error.get("ctx", {})
        key, cause = keys[0] if keys else None, context.get("error")
        if kind == "missing":
            about = cls.model_fields[str(key)].description or ""
            return KeyedError(f"add the key {key!r}: {about[:1].lower()}{about[1:]}".rstrip(".: "), keys)
        if cause is not None:
            text = str(cause)
        elif kind == "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            text = f"unknown value {brief(error['input'])}; {nearest_or_all(error['input'], choices, 'choices')}"
        elif error["input"] is None:
            text = "a value is missing; give one, or remove the key"
        elif kind == "too_long":
            way_out = "; keep them in a table, and check it with references" if key == "values" else ""
            text = f"list at most {context['max_length']:,}{way_out}"
        elif kind == "model_type":
            text = "write it with keys, like " + ("{leq_to: 5}" if "condition" in str(key) else "{verdict: promoted}")
        else:
            text = error["msg"].replace("Input", "it").replace("Tuple", "the list").replace("valid tuple", "list")
            text = f"{text.replace(' after validation', '')} (got {brief(error['input'])})"
        return KeyedError(f"{key}: {text}" if key else text, keys + getattr(cause, "keys", ()))

    def to_dict(self) -> dict[str, Any]:
        """The keys that differ from their defaults, in JSON's types and with nothing rounded."""
        return {
            key: value.to_dict() if isinstance(value, Model) else json_safe(value)
            for key, field in type(self).model_fields.items()
            if (value := getattr(self, key)) != field.default
        }


Limit = tuple[str, int | Decimal | date]
"""An operator and its bound, like `("<=", 5)`."""

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


def limits_of(*pairs: tuple[str, int | Decimal | date | None]) -> list[Limit]:
    """The limits that were given."""
    return [(sign, bound) for sign, bound in pairs if bound is not None]


def describe(limits: Sequence[Limit]) -> str:
    """Limits as short text, like `>= 1 and <= 5`."""
    return " and ".join(f"{sign} {as_text(bound)}" for sign, bound in limits)


def require_satisfiable(limits: Sequence[Limit], keys: str, tolerance: int | Decimal = 0) -> None:
    """Refuse limits that are missing, of mixed kinds, or that no value can meet."""
    if not limits:
        raise ValueError(f"give a bound: any of {keys}")
    if len({isinstance(bound, date) for _, bound in limits}) > 1:
        raise ValueError("the bounds mix a number and a date; use one kind")
    edges = _edges(limits, tolerance)
    for low_sign, low in (edge for edge in edges if ">" in edge[0]):
        for high_sign, high in (edge for edge in edges if "<" in edge[0]):
            if not (_OPERATORS[low_sign](high, low) and _OPERATORS[high_sign](low, high)):
                raise ValueError(f"no value is {describe(limits)}; are the bounds swapped?")


def _edges(limits: Sequence[Limit], tolerance: int | Decimal) -> list[tuple[str, int | Fraction | datetime]]:
    edges: list[tuple[str, int | Fraction | datetime]] = []
    for written, bound in limits:
        for sign in (">=", "<=") if written == "=" else (written,):
            if isinstance(bound, date):
                edges.append((sign, to_utc(bound)))
            else:
                slack = abs(Fraction(bound)) * Fraction(tolerance)
                edge = Fraction(bound) + (slack if "<" in sign else -slack)
                edges.append((sign, int(edge) if edge.denominator == 1 else edge))  # Integers compare sooner.
    return edges


class Condition(Model):
    """Bounds on an observed value. Comparison is exact.

    Args:
        equal_to: The value equals this. It takes no other bound.
        greater_than: The value is above this.
        geq_to: The value is at least this.
        less_than: The value is below this.
        leq_to: The value is at most this.
        tolerance: Widens each bound by this fraction of its absolute value.

    Examples:
        >>> Condition(geq_to=100, tolerance=0.1).holds(90)
        True
    """

    equal_to: Bound | None = Field(None, description="The value equals this. It excludes other bounds.")
    greater_than: Bound | None = Field(None, description="The value is above this.")
    geq_to: Bound | None = Field(None, description="The value is at least this.")
    less_than: Bound | None = Field(None, description="The value is below this.")
    leq_to: Bound | None = Field(None, description="The value is at most this.")
    tolerance: Number | None = Field(None, description="Widens each bound by this fraction of its absolute value.")

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.equal_to is not None and len(self.limits) > 1:
            raise ValueError("equal_to stands alone; for a range use geq_to and leq_to")
        if self.tolerance is not None and (self.tolerance < 0 or self.is_of_time):
            raise ValueError("tolerance is a fraction of a numeric bound, 0 or more, like 0.05")
        require_satisfiable(self.limits, "equal_to, greater_than, geq_to, less_than, leq_to", self.tolerance or 0)
        return self

    @property
    def limits(self) -> list[Limit]:
        """The bounds as they were written."""
        lower = ((">", self.greater_than), (">=", self.geq_to))
        return limits_of(("=", self.equal_to), *lower, ("<", self.less_than), ("<=", self.leq_to))

    @property
    def is_of_time(self) -> bool:
        """Whether the bounds are dates or timestamps."""
        return any(isinstance(bound, date) for _, bound in self.limits)

    @cached_property
    def _widened(self) -> list[tuple[str, int | Fraction | datetime]]:
        return _edges(self.limits, self.tolerance or 0)

    @property
    def edges(self) -> Sequence[tuple[str, int | Fraction | datetime]]:
        """The exact bounds in force, with the tolerance."""
        return self._widened

    def holds(self, observed: Observed) -> bool:
        """Whether the value meets every bound. NULL and NaN meet none."""
        if observed is None or is_nan(observed):
            return False
        value = self._comparable(observed)
        return all(_OPERATORS[sign](value, edge) for sign, edge in self._widened)

    def _comparable(self, observed: Observed) -> object:
        if isinstance(self._widened[0][1], datetime):
            if (moment := as_moment(observed)) is None:
                raise CheckError("the condition's bounds are dates, but the value is no date or timestamp")
            return moment
        if isinstance(observed, int | Fraction):
            return observed
        if isinstance(observed, float | Decimal) and Decimal(observed).is_infinite():
            return float(observed)
        if (number := as_number(observed)) is None:
            raise CheckError("the condition's bounds are numbers, but the value is no number")
        return Fraction(number)

    def __str__(self) -> str:
        slack = f" ± {as_text((Decimal(self.tolerance) * 100).normalize())}%" if self.tolerance else ""
        return describe(self.limits) + slack


CHECKS: "dict[str, type[DQRule]]" = {}
"""Every check's class, by the name that a rule gives as `check`."""


class Review(Model):
    """The owner's verdict on a suggested rule."""

    verdict: Literal["promoted", "adjusted", "rejected"] = Field(description="What was decided.")
    by: Text | None = Field(None, description="Who decided.")
    date: Day | None = Field(None, description="When.")
    note: Prose | None = Field(None, description="Why.")


@dataclass(frozen=True)
class Observation:
    """What a check observed, worked out from the values that it asked for."""

    value: Observed
    detail: str | None = None
    """The message to show if the rule does not pass."""
    misses: bool = False
    """The rule fails whatever its condition is, or warns if that is its severity."""
    state: Mapping[str, Any] | None = None
    """What a history check compares with earlier runs."""
    warns: bool = False
    """The rule warns, unless it fails."""


class DQRule(Model):
    """One rule: a check, what it applies to, and its bounds.

    Args:
        check: What to check, such as "not_null".
        column: The column, or a path into a struct or JSON, such as `address.zip`.
        name: A name that is unique within the ruleset. By default the column and the check, such as `id_not_null`.
        id: The rule's identity in history. By default its name.
        previous_name: Its earlier name, whose history it carries on.
        description: What the rule is for.
        severity: Whether a miss fails ("error", the default) or only warns ("warn").
        dimension: What kind of quality it measures, such as "completeness". Each check has a default.
        weight: Its share of the score. By default 1.
        enforce: `False` makes it a trial, which is recorded but is not scored and does not block. By default `True`.
        owner: Who answers for it. By default the ruleset's owner.
        response: What to do when it fires.
        where: SQL that limits the rule to some rows.
        group_by: Columns by which to group. Each group is judged, and the rule observes how many miss.
        condition: The bounds on the observed value, as a `Condition` or a dict.
        warn_condition: Tighter bounds, which only warn.
        evidence: The measurement that a suggested rule rests on. It is never recorded.
        confidence: "observed" marks a rule that was inferred from data, which is skipped until it is reviewed.
            "invariant" marks one that is known to hold.
        review: The owner's verdict on a suggested rule.
        **keys: The keys of that check, such as `min` and `max` for "between".

    Examples:
        >>> DQRule(column="id", check="not_null").name
        'id_not_null'
    """

    default_dimension: ClassVar[Dimension] = "validity"
    when_empty: ClassVar[Literal["pass", "skip", "observe", "as usual"]] = "observe"
    """What the check does on no rows if that is allowed. If not, it fails, unless this is `as usual`."""
    refuses: ClassVar[frozenset[str]] = frozenset()
    """The common keys that mean nothing to this check."""
    example: ClassVar[str] = ""
    """A rule in YAML, for the reference page."""

    name: Name = Field(description="Unique within the ruleset. By default the column and the check: `id_not_null`.")
    check: str = Field(description="What to check.")
    column: Name | None = Field(None, description="The column or a path like `address.zip`. Most checks need one.")
    id: Name | None = Field(None, description="Identifies the rule in the ledger. By default its name.")
    previous_name: Name | None = Field(None, description="The name before a rename, which keeps the history.")
    description: Prose | None = Field(None, description="What the rule is for.")
    severity: Severity = Field("error", description="Whether a broken rule fails or only warns.")
    dimension: Dimension = Field(description="The kind of quality that it measures.")
    weight: float = Field(
        1.0, gt=0, le=1e6, description="How much it counts in the score: up to 1,000,000, with 6 decimals."
    )
    enforce: bool = Field(True, description="With `false`, the result is recorded but neither scores nor blocks.")
    owner: Prose | None = Field(None, description="Who is responsible for it.")
    response: Prose | None = Field(None, description="What to do when it fails.")
    where: Prose | None = Field(None, description="SQL that limits the rule to some rows.")
    group_by: Names | None = Field(None, description="Check each group separately, and count the groups that fail.")
    condition: Condition | None = Field(None, description="The bounds on the observed value.")
    warn_condition: Condition | None = Field(None, description="Tighter bounds, which only warn.")
    evidence: JsonValue = Field(None, description="The measurement behind a suggested rule. It is never recorded.")
    confidence: Literal["invariant", "observed"] | None = Field(
        None, description="An `observed` rule was inferred from data, and is skipped until it is reviewed."
    )
    review: Review | None = Field(None, description="The owner's decision on a suggested rule.")

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        for name in get_args(cls.model_fields["check"].annotation):
            CHECKS.setdefault(name, cls)

    def __new__(cls, /, **keys: Any) -> Any:
        if cls is not DQRule:
            return super().__new__(cls)
        check = keys.get("check")
        if check is None:
            near = next((key for key in keys if nearest(key, ["check"])), None)
            raise _naming(keys, f"unknown key {near!r}; did you mean 'check'?" if near else _NO_CHECK, near or "check")
        if not isinstance(check, str) or check not in CHECKS:
            raise _naming(
                keys, f"unknown check {brief(check)}; {nearest_or_all(_word(check), CHECKS, 'checks')}", "check"
            )
        return super().__new__(CHECKS[check])

    def __init__(self, /, **keys: Any) -> None:
        if "partition_clause" in keys and (clause := keys.pop("partition_clause")) is not None:
            if keys.get("where") is not None:
                raise _naming(keys, "where and partition_clause are the same key; keep one", "partition_clause")
            keys["where"] = clause
        if refused := sorted(key for key in self.refuses if keys.get(key) is not None):
            raise _naming(keys, f"{keys.get('check')} takes no {refused[0]!r}; remove it", refused[0])
        defaults = {"name": _default_name(keys), "dimension": self.default_dimension}
        try:
            super().__init__(**keys | {key: value for key, value in defaults.items() if keys.get(key) is None})
        except KeyedError as error:
            raise _naming(keys, str(error), *error.keys) from None

    @field_validator("weight")
    @classmethod
    def _has_few_decimals(cls, weight: float) -> float:
        if Decimal(repr(weight)) % Decimal("0.000001"):
            raise ValueError("give it at most 6 decimals")
        return weight

    @field_validator("evidence", mode="before")
    @classmethod
    def _is_json(cls, evidence: object) -> object:
        return json_safe(evidence)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        self.require_sound()
        return self

    @property
    def uid(self) -> str:
        """The rule's identity within its asset and ruleset."""
        return self.id or self.name

    @property
    def skipped(self) -> str | None:
        """Why the rule is not evaluated, if it is not."""
        if self.review:
            return "rejected in review" if self.review.verdict == "rejected" else None
        return "observed in the data, and not yet reviewed" if self.confidence == "observed" else None

    @property
    def bound(self) -> Condition | None:
        """The condition in force: the rule's, or its check's default."""
        return self.condition

    @property
    def expected(self) -> str:
        """The bound on the observed value as short text, like `<= 0.05`."""
        return "= 0" if self.group_by else str(self.bound or self.warn_condition)

    @property
    def holds_for_every_row(self) -> bool:
        """Whether the rule allows no failing row, so that passing on a table means passing on any part of it."""
        return False

    @property
    def related(self) -> tuple[str, ...]:
        """The other tables or files that the rule reads beside the source."""
        return ()

    @property
    def reads_whole_table(self) -> bool:
        """Whether it looks at rows that the check's `where` leaves out, so that no file may be skipped."""
        return any(map(may_select_all_rows, self.sql_texts.values()))

    def definition(self) -> dict[str, Any]:
        """The rule as the ledger keeps it: JSON's types, nothing rounded, and no evidence."""
        return {key: value for key, value in self.to_dict().items() if key != "evidence"}

    @property
    def sql_texts(self) -> dict[str, str]:
        """The SQL that the user wrote, by its key."""
        return {key: text for key in ("where", "sql", "to_where") if (text := getattr(self, key, None))}

    def rendered(self, render: Callable[[str], str]) -> Self:
        """The rule with its SQL passed through a template engine."""
        try:
            changes = {key: done for key, text in self.sql_texts.items() if (done := str(render(text))) != text}
        except Exception as error:
            raise RuleError(f"rule {self.name!r}: its template cannot be rendered: {error}") from error
        return self.model_copy(update=changes) if changes else self

    def require_sound(self) -> None:
        """Raise ValueError if the keys contradict each other."""

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        """The values that the check needs. It is given `rows`, the number of rows in scope, without asking."""
        raise NotImplementedError

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        """What the check observes in the values that it asked for."""
        return Observation(values["value"])


_NO_CHECK = "add the key 'check', like check: not_null"


def _default_name(keys: Mapping[str, Any]) -> str:
    columns = keys.get("column") or (keys.get("check") != "schema" and keys.get("columns")) or []
    parts = [*columns] if isinstance(columns, list | tuple) else [columns]
    return "_".join(map(_word, [*parts, keys.get("check") or "?"]))[:MAX_NAME]


def _word(value: object) -> str:
    return brief(value) if isinstance(value, list | tuple | dict) else as_text(value)


def _naming(keys: Mapping[str, Any], message: str, *path: str | int) -> KeyedError:
    return KeyedError(f"rule {_word(keys.get('name') or _default_name(keys))!r:.120}: {message}", path)
