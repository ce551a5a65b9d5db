"""The base of the rule models: frozen, strict about keys, and with errors that say what to do."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from dq_ledger.base.names import nearest_or_all
from dq_ledger.base.text import brief
from dq_ledger.errors import RuleError
from dq_ledger.rules.values import json_safe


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
        # A misspelt key is the cause of a missing one, so it is named first.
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
