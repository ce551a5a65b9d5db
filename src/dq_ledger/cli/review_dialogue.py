"""The questions of `dq review` at a terminal."""

from pathlib import Path
from typing import Any

from dq_ledger.authoring import reviewing
from dq_ledger.authoring.editing import edit
from dq_ledger.authoring.revising import is_open, proposal
from dq_ledger.authoring.rule_file import inline, keys_of, rule_text
from dq_ledger.cli import output
from dq_ledger.errors import RuleError
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet

_VERDICTS: dict[str, reviewing.Verdict] = {"p": "promoted", "a": "adjusted", "r": "rejected"}


def walk(path: Path, ruleset: RuleSet, by: str, last: dict[str, str]) -> bool:
    """Ask for a verdict on each open rule of the file. Each is saved at once. False if the person left early.

    `last` has the answers that are offered again.
    """
    waiting = [rule for rule in ruleset.rules if is_open(rule)]
    try:
        for number, rule in enumerate(waiting, 1):
            _show(rule, f"{number} of {len(waiting)} in {ruleset.name}")
            while (choice := _ask("[p]romote, [a]djust, [r]eject, [s]kip or [q]uit? ")[:1].lower()) not in ("s", "q"):
                try:
                    if choice in _VERDICTS:
                        edit(path, {rule.name: _decide(rule, ruleset, _VERDICTS[choice], by, last)})
                        break
                except RuleError as error:
                    output.say(error)
            if choice == "q":
                return False
    except (EOFError, KeyboardInterrupt):
        output.say()
        return False
    finally:
        if waiting:
            output.say()
    return True


def _ask(question: str) -> str:
    return output.ask(question).strip()


def _show(rule: DQRule, place: str) -> None:
    keys = {key: value for key, value in keys_of(rule).items() if key not in ("id", "name", "confidence")}
    output.say(f"\n{rule.name} ({place}): {'blocks' if reviewing.blocks(rule) else 'does not block'} when it fires")
    output.say("  " + rule_text(keys | {"evidence": rule.evidence}, 0)[2:].rstrip())
    if change := proposal(rule):
        output.say(f"Proposed change: {inline(change)}. If you reject it, the rule stays as it is.")


def _decide(
    rule: DQRule, ruleset: RuleSet, verdict: reviewing.Verdict, by: str, last: dict[str, str]
) -> dict[str, Any]:
    if verdict == "rejected":
        return reviewing.decided(rule, verdict, by, _ask("Why? (Enter for no note) "))
    keys: dict[str, Any] = {}
    while verdict == "adjusted" and (pair := _ask("Set KEY=VALUE, like max=500 (Enter when done): ")):
        keys |= reviewing.settings([pair])
    if verdict == "adjusted" and not keys:
        raise RuleError("Nothing was set.")
    adjusted = DQRule(**{key: value for key, value in (rule.to_dict() | keys).items() if value is not None})
    questions = {"owner": "Who is called when it blocks?", "response": "What should they do?"}
    for key in reviewing.lacks(adjusted, ruleset):
        if answer := _ask(f"{questions[key]} [{last.get(key, 'decide later')}] ") or last.get(key):
            keys[key] = last[key] = answer
    return reviewing.decided(rule, verdict, by, keys=keys)
