"""Set new drafts against the rules that exist: what to add, and what the data has outgrown."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dq_ledger.authoring.column_drafts import Draft, Span
from dq_ledger.authoring.rounding import round_up
from dq_ledger.engine.result import RuleResult
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.values import as_number, as_text, json_safe

_ALIKE = {
    **dict.fromkeys(("not_blank", "null_count", "null_ratio"), "not_null"),
    **dict.fromkeys(("accepted_values", "matches", "format", "min", "max"), "between"),
    "unique_violations": "unique",
}
_BOUNDS = ("min", "max", "values", "pattern", "max_age", "measure", "condition")


@dataclass
class Revision:
    """`edits` is what to write, and `changed` what that proposes."""

    added: list[Draft] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    edits: dict[str, dict[str, Any]] = field(default_factory=dict)
    changed: dict[str, dict[str, Any]] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)


def proposal(rule: DQRule) -> dict[str, Any]:
    """The change that awaits the owner's verdict. It is kept in the evidence, so the rule runs on as it was."""
    found = rule.evidence.get("proposed") if isinstance(rule.evidence, dict) else None
    # Only a rule in force has one: to accept it must not bring a rejected rule back.
    return found if isinstance(found, dict) and not rule.skipped else {}


def is_open(rule: DQRule) -> bool:
    """Whether the rule, or a change to it, awaits a verdict."""
    return bool(rule.skipped and not rule.review) or bool(proposal(rule))


def revise(rules: Sequence[DQRule], results: Mapping[str, RuleResult], drafts: Sequence[Draft], limit: int) -> Revision:
    """Of the best `limit` drafts, those on a subject that no rule has are added. A rejected rule keeps its subject."""
    revision, drafted = Revision(), {draft: DQRule(**json_safe(draft.entry)) for draft in drafts}
    subjects, names = {_subject(rule) for rule in rules}, {name for rule in rules for name in (rule.name, rule.uid)}
    for number, (candidate, new) in enumerate(drafted.items()):
        if _subject(new) in subjects or not names.isdisjoint((new.name, new.uid)):
            continue
        if number < limit:
            revision.added.append(candidate)
        else:
            revision.left_out.append(new.name)
    successors = {_question(new): draft for draft, new in drafted.items()}
    for rule in rules:
        result = results[rule.name]
        if result.status in ("pass", "skipped") or (rule.review and rule.review.verdict == "rejected"):
            continue
        draft = None if rule.group_by else successors.get(_question(rule))
        keys = _loosened(rule, drafted[draft], draft.seen) if draft else {}
        notes = rule.evidence if isinstance(rule.evidence, dict) else {"before": rule.evidence} if rule.evidence else {}
        declined = notes.get("declined")
        if not draft or not keys or (isinstance(declined, dict) and all(declined.get(k) == keys[k] for k in keys)):
            revision.missing[rule.name] = str(result.message)
            continue
        revision.changed[rule.name] = keys
        # Nobody has vouched for an unreviewed rule, so it is simply drafted again.
        proposed = {"evidence": notes | {"now": draft.evidence, "proposed": keys}}
        revision.edits[rule.name] = keys | {"evidence": draft.evidence} if rule.skipped else proposed
    return revision


def _subject(rule: DQRule) -> tuple[object, ...]:
    columns = {rule.column, getattr(rule, "other", None), *getattr(rule, "key", ())} - {None}
    check = _ALIKE.get(rule.check, rule.check)
    return check, frozenset(str(name).lower() for name in columns), bool(rule.where)


def _question(rule: DQRule) -> tuple[object, ...]:
    """What two rules must share for the bound of one to suit the other."""
    particulars = (getattr(rule, key, None) for key in ("format", "op", "other", "to", "to_key"))
    return _subject(rule), rule.check, rule.where, *particulars


def _loosened(rule: DQRule, new: DQRule, seen: Span) -> dict[str, Any]:
    """The keys that let the rule pass today's data too, and still all that it passed before."""
    old, wanted = rule.to_dict(), new.to_dict()
    if rule.check == "schema":
        columns = {name: wanted["columns"][name] for name in old["columns"] if name in wanted["columns"]}
        wanted = {"columns": columns if old.get("allow_extra", True) and columns else wanted["columns"]}
        return wanted if wanted["columns"] != old["columns"] else {}
    if "values" in old:
        known = set(map(as_text, old["values"]))
        wanted["values"] = old["values"] + [value for value in wanted["values"] if as_text(value) not in known]
    if rule.check == "between":
        if "above" in old or "below" in old:
            return {}
        wanted = _outer(old, wanted, ("min", "max"), seen)
    if rule.check == "row_count":
        if not set() < set(old.get("condition", ())) <= {"geq_to", "leq_to"}:
            return {}
        wanted["condition"] = _outer(old["condition"], wanted["condition"], ("geq_to", "leq_to"), seen)
    keys = {key: wanted[key] for key in _BOUNDS if key in wanted and wanted[key] != old.get(key)}
    return {} if rule.warn_condition and "condition" in keys else keys


def _outer(old: Mapping[str, Any], new: Mapping[str, Any], ends: tuple[str, str], seen: Span) -> dict[str, Any]:
    """The bounds that were there, with the new one in place of each that the data has crossed."""
    bounds = {key: old[key] for key in ends if key in old}
    for key, value, crossed in zip(ends, seen, (operator.lt, operator.gt), strict=True):
        if (bound := as_number(old.get(key))) is not None and crossed(value, bound):
            bounds[key] = new.get(key) or (round_up(2 * value) if key == "leq_to" else 0)
    return bounds
