"""Write an owner's verdicts into a rule file, and say what still stands between it and production."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from dq_ledger.authoring.editing import edit
from dq_ledger.authoring.revising import is_open, proposal
from dq_ledger.base.names import suggestion
from dq_ledger.base.times import now
from dq_ledger.errors import RuleError
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.yaml_file import read_value

Verdict = Literal["promoted", "adjusted", "rejected"]


def rule_named(ruleset: RuleSet, name: str) -> DQRule:
    """The rule that has this name or id."""
    known = {rule.uid: rule for rule in ruleset.rules} | {rule.name: rule for rule in ruleset.rules}
    if name not in known:
        raise RuleError(f"ruleset {ruleset.name!r} has no rule {name!r}{suggestion(name, known)}")
    return known[name]


def settings(pairs: Iterable[str]) -> dict[str, Any]:
    """The keys in texts like `max=500` or `condition={leq_to: 0.1}`. With no value, a key is removed."""
    keys = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (equals and key.isidentifier()):
            raise RuleError(f"{pair!r} is not a setting; write KEY=VALUE, like max=500 or 'condition={{leq_to: 0.1}}'")
        is_text = key in ("pattern", "sql", "where", "response", "description", "owner", "op")
        keys[key] = text or None if is_text else read_value(text, key)
    return keys


def decided(
    rule: DQRule, verdict: Verdict, by: str, note: str | None = None, keys: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The keys to write for a verdict. To reject a proposed change keeps the rule as it is."""
    keys, review = dict(keys or {}), {"by": by, "date": now().date()} | ({"note": note} if note else {})
    if change := proposal(rule):
        assert isinstance(rule.evidence, dict)
        notes = {key: value for key, value in rule.evidence.items() if key != "proposed"}
        if verdict == "rejected":
            return {"evidence": notes | {"declined": {**change, **review}}}
        keys, verdict = change | keys | {"evidence": notes}, "adjusted"
    keys["review"] = {"verdict": verdict, **review}
    # A default name follows the column and the check, and history follows the name.
    return keys | ({"name": rule.name} if keys.keys() & {"column", "columns", "check"} and "name" not in keys else {})


def verdicts(
    ruleset: RuleSet,
    given: Mapping[Verdict, Iterable[str] | None],
    by: str,
    note: str | None,
    keys: Mapping[str, Any],
    *,
    accept_all: bool,
) -> dict[str, dict[str, Any]]:
    """The keys to write for each rule that is named, and with `accept_all` for each other new one."""
    edits = {}
    for verdict, names in given.items():
        for rule in (rule_named(ruleset, each) for each in names or ()):
            if rule.name in edits:
                raise RuleError(f"rule {rule.name!r} is given twice; give it one verdict")
            edits[rule.name] = decided(rule, verdict, by, note, keys if verdict == "adjusted" else None)
    for rule in filter(is_open, ruleset.rules if accept_all else ()):
        # A proposal loosens a rule that is in force, perhaps to fit one bad load, so it is only taken by name.
        if not proposal(rule):
            edits.setdefault(rule.name, decided(rule, "promoted", by, note))
    return edits


def blocks(rule: DQRule) -> bool:
    """Whether a miss of the rule, once it is in force, blocks its load."""
    return rule.severity == "error" and rule.enforce and not (rule.review and rule.review.verdict == "rejected")


def lacks(rule: DQRule, ruleset: RuleSet) -> list[str]:
    """What a blocking rule must have and has not: someone to call, and something to do."""
    needs = {"owner": rule.owner or ruleset.owner, "response": rule.response}
    return [key for key, value in needs.items() if not value and blocks(rule)]


def findings(ruleset: RuleSet) -> dict[str, list[str]]:
    """The names of the rules that are open, and of the enforced, blocking ones without an owner or a response."""
    found = {"open": [rule.name for rule in ruleset.rules if is_open(rule)]}
    for key in ("owner", "response"):
        found[f"no_{key}"] = [rule.name for rule in ruleset.rules if not rule.skipped and key in lacks(rule, ruleset)]
    return found


def fill_in(path: Path, ruleset: RuleSet, given: Mapping[str, str | None], names: Iterable[str] = ()) -> RuleSet:
    """Give an owner and a response to the enforced, blocking rules that lack them; if there are `names`, to those."""
    only = set(names)
    rules = [rule for rule in ruleset.rules if not rule.skipped and (not only or rule.name in only)]
    changes = {rule.name: {key: given[key] for key in lacks(rule, ruleset) if given.get(key)} for rule in rules}
    return edit(path, {name: keys for name, keys in changes.items() if keys})
