"""The limits of the signals: the defaults, under the source's stored ones, under the call's."""

import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from dq_ledger.base.names import suggestion
from dq_ledger.base.times import parse_duration
from dq_ledger.errors import DQError, RuleError
from dq_ledger.screening import shape_signals, value_signals  # noqa: F401 - they fill SIGNALS.
from dq_ledger.screening.signal import SIGNALS, Signal

_LEVELS = ("warn", "block")
_KEYS = {f"{name}_{level}": signal for name, signal in SIGNALS.items() for level in _LEVELS}
_ADVICE = {
    "share": "a share from 0 to 1, such as 0.3 for 30%, or None for off",
    "factor": "a number above 0, or None for off",
    "duration": "a duration such as 36h, or None for off",
    "flag": "True or False",
}


def checked(given: Mapping[str, Any] | None, fail_on: str | None = None) -> dict[str, Any]:
    """Thresholds as a user wrote them, in the form that is stored. Raises `RuleError`."""
    found = _mapping({} if given is None else given, "thresholds") | ({} if fail_on is None else {"fail_on": fail_on})
    fields, rest = _mapping(found.pop("fields", {}), "fields"), {}
    if "fail_on" in found and (rest := {"fail_on": found.pop("fail_on")})["fail_on"] not in ("error", "warn"):
        raise RuleError(f"fail_on is {rest['fail_on']!r}; a screen takes 'error', or 'warn' to block on warnings too")
    if fields:
        rest["fields"] = {str(name): _limits(each, str(name)) for name, each in fields.items()}
    return _limits(found, None) | rest


class Thresholds:
    """Layers of checked thresholds, of which a later one wins. A field's own limit wins over any general one."""

    def __init__(self, *layers: Mapping[str, Any]) -> None:
        self._general: dict[str, Any] = {}
        self.fields: dict[str, dict[str, Any]] = {}
        for layer in layers:
            self._general |= layer
            for name, limits in layer.get("fields", {}).items():
                self.fields[name] = self.fields.get(name, {}) | limits
        self.warnings_block: bool = self._general.get("fail_on") == "warn"

    def limit(self, signal: Signal, level: str, field: str | None) -> tuple[float | None, bool]:
        """The limit, and whether it is absolute: one that is tighter than the default holds whatever the baseline."""
        key, default = f"{signal.name}_{level}", getattr(signal, level)
        limit = self.fields.get(field or "", {}).get(key, self._general.get(key, default))
        return limit, limit is not None and (default is None or limit < default)


def _mapping(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise RuleError(f"{what} must be a dict, like {{'null_rate_warn': 0.1, 'fields': {{'note': {{...}}}}}}")
    return dict(value)


def _limits(given: object, field: str | None) -> dict[str, float | None]:
    limits = {}
    for key, value in _mapping(given, f"the thresholds of field {field!r}").items():
        if key not in _KEYS:
            advice = (
                "thresholds for one field go under 'fields'" if isinstance(value, Mapping) else "see docs/screening.md"
            )
            raise RuleError(f"there is no threshold {key!r}{suggestion(str(key), _KEYS)}; {advice}")
        if field is not None and _KEYS[key].of_batch:
            raise RuleError(f"threshold {key} applies to the whole batch, so it cannot be set for field {field!r}")
        try:
            limits[key] = _limit(value, _KEYS[key].unit)
        except (DQError, ValueError, KeyError):
            raise RuleError(f"threshold {key} is {value!r}; it must be {_ADVICE[_KEYS[key].unit]}") from None
    return limits


def _limit(value: Any, unit: str) -> float | None:
    word = str(value).strip().lower()
    if word in ("none", "null", "off", "false"):
        return None
    if unit == "duration":
        return parse_duration(value if isinstance(value, timedelta) else word).total_seconds()
    if unit == "flag":
        return {"true": 0.0, "on": 0.0}[word]
    number = float(word[:-1]) / 100 if unit == "share" and word.endswith("%") else float(word)
    if not 0 <= number <= (1 if unit == "share" else sys.float_info.max):
        raise ValueError
    return number
