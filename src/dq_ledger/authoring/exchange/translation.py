"""What imports and exports share: the list of what was left out, and the keys that travel with a rule."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dq_ledger.engine.files.listing import kind_of
from dq_ledger.errors import DQError, RuleError
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet

_CARRIED = ("name", "id", "previous_name", "description", "dimension", "weight", "owner", "response")
_CARRIED_TOO = ("confidence", "evidence", "review")


class UntranslatableError(DQError):
    """The other side has nothing that means the same."""


@dataclass
class Translation:
    """What could not be translated: each with its `name` and `reason`, and a rule with the keys that it `carried`."""

    left_out: list[dict[str, Any]] = field(default_factory=list)
    differences: list[dict[str, Any]] = field(default_factory=list)
    """What was translated, but may get another verdict."""

    def leave_out(self, name: str, reason: object, **more: Any) -> None:
        self.left_out.append({"name": name, "reason": str(reason), **more})

    @contextmanager
    def trying(self, name: str, **more: Any) -> Iterator[None]:
        """List the thing as left out if the block cannot translate it."""
        try:
            yield
        except DQError as error:
            self.leave_out(name, error, **more)

    def listing(self, *, in_full: bool = False) -> str:
        """A line for each thing that was left out, or differs."""
        lines = [
            f"{word}: {each['asset'] + ': ' if 'asset' in each else ''}{each['name']}: {each['reason']}"
            + (f" {json.dumps(each['carried'], ensure_ascii=False)}" if in_full and "carried" in each else "")
            for word, listed in (("Left out", self.left_out), ("Differs", self.differences))
            for each in listed
        ]
        return "\n".join(lines)


@dataclass
class Export(Translation):
    """A ruleset in another tool's words."""

    text: str = ""
    exported: list[str] = field(default_factory=list)

    @contextmanager
    def of(self, rule: DQRule) -> Iterator[None]:
        """Count the rule as exported, or as left out if the block cannot translate it."""
        with self.trying(rule.name, carried=carried(rule)):
            yield
            self.exported.append(rule.name)


@dataclass
class Import(Translation):
    """Another tool's checks, as rules."""

    name: str = "imported"
    allow_empty: bool = False
    rules: list[DQRule] = field(default_factory=list)
    _uses: Counter[str] = field(default_factory=Counter)

    def add(self, keys: Mapping[str, Any], meta: object = None) -> None:
        """Add a rule, under a name of its own. `meta` may hold the keys that an export gave it."""
        own = meta.get("dq") if isinstance(meta, Mapping) else None
        kept = {key: own[key] for key in (*_CARRIED, *_CARRIED_TOO) if key in own} if isinstance(own, Mapping) else {}
        rule = DQRule(**{key: value for key, value in {**keys, **kept}.items() if value is not None})
        name, uid = rule.name, rule.id
        while self._uses[rule.name] or self._uses[rule.uid]:
            self._uses[name] += 1
            ending = f"_{self._uses[name]}"
            rule = rule.model_copy(update={"name": name + ending, "id": uid and uid + ending, "previous_name": None})
        self._uses.update({rule.name, rule.uid})
        self.rules.append(rule)

    def ruleset(self) -> RuleSet:
        """The rules, of which there must be some."""
        if not self.rules:
            raise RuleError(f"{self.name} has no check that can be made a rule\n{self.listing()}".rstrip())
        return RuleSet(name=self.name, rules=self.rules, allow_empty=self.allow_empty)


def carried(rule: DQRule) -> dict[str, Any]:
    """What another tool keeps for us: the rule's identity, its evidence and its verdict."""
    keys = rule.to_dict() | {"id": rule.uid}
    return {key: keys[key] for key in (*_CARRIED, *_CARRIED_TOO) if key in keys}


def require_exportable(rule: DQRule) -> None:
    """Refuse a rule that is not in force here, or that no other tool can judge."""
    if rule.skipped or not rule.enforce:
        raise UntranslatableError(f"it is not enforced: {rule.skipped or 'it is on trial'}")
    if rule.group_by:
        raise UntranslatableError("it is judged for each group")
    if is_templated(rule):
        raise UntranslatableError("its SQL is a template, which only Airflow renders")


def is_file(name: str) -> bool:
    """Whether what a rule refers to is a file, and not a table. `shop.tab` is likelier a table."""
    return any(kind_of(name, None)) and not name.lower().endswith(".tab")


def is_templated(rule: DQRule) -> bool:
    """Whether Airflow would render any of the rule."""
    return any(map(has_jinja, rule.sql_texts.values()))


def is_true(value: object) -> bool:
    """Whether a setting is on, however YAML spells that."""
    return str(value).lower() in ("true", "yes", "on", "1")


def quoted(name: str) -> str:
    """The column's name in SQL. Lower case stands bare, since MySQL reads double quotes as text."""
    from sqlglot.dialects.duckdb import DuckDB

    bare = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in (*DuckDB.Generator.RESERVED_KEYWORDS, "user")
    return name if bare else '"' + name.replace('"', '""') + '"'


def all_of(predicates: Iterable[str], joint: str = "AND") -> str:
    """Predicates as one."""
    parts = list(predicates)
    return f" {joint} ".join(f"({part})" for part in parts) if parts[1:] else "".join(parts)


def has_jinja(value: object) -> bool:
    """Whether Jinja would take the text, or any text in the list or dict, for code."""
    if isinstance(value, Mapping | list | tuple):
        return any(map(has_jinja, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and any(mark in value for mark in ("{{", "{%", "{#"))


def allows_no_fault(rule: DQRule) -> bool:
    """Whether a rule that counts faults passes at 0 and at nothing else."""
    bound = rule.bound
    if bound is None or rule.warn_condition or bound.is_of_time:
        return False
    counts = getattr(rule, "measure", "count") == "count" and rule.check != "null_ratio"
    return bound.limits in ([("=", 0)], [("<=", 0)]) or (counts and bound.limits == [("<", 1)] and not bound.tolerance)


def rows_rule(ruleset: RuleSet, exported: Iterable[str]) -> DQRule | None:
    """The rule that other tools need, since an empty table passes their checks and fails ours."""
    names = set(exported)
    severities = {rule.severity for rule in ruleset.rules if rule.name in names and rule.when_empty != "as usual"}
    if ruleset.allow_empty or not severities:
        return None
    keys: dict[str, Any] = {"name": "dq_has_rows", "check": "row_count", "condition": {"geq_to": 1}}
    return DQRule(**keys, severity=min(severities))


def choose(found: Mapping[str, Any], wanted: str | None, noun: str, place: object) -> str:
    """The one that was asked for, or the only one: a rule file is for one table."""
    if wanted in found or (wanted is None and len(found) == 1):
        return wanted or next(iter(found))
    if not found:
        raise RuleError(f"{place} has no {noun} with checks; is it the right file?")
    problem = f"has no {noun} {wanted!r}" if wanted else f"has checks of several {noun}s, and a rule file is for one"
    raise RuleError(f"{place} {problem}; give --{noun} with one of: {', '.join(found)}")


def write_files(files: Mapping[Path, str], *, replace: bool) -> None:
    """Write the files or, if one exists with another text and may not be replaced, none of them."""
    try:
        for path, text in files.items():
            if not replace and path.exists() and path.read_bytes() != text.encode():
                raise DQError(f"{path} exists, and would lose what it holds; write elsewhere, or give --replace")
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    except OSError as error:
        raise DQError(f"{path} cannot be written: {error.strerror}") from None
