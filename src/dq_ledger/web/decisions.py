"""Gates' decisions, less all that they say of assets and DAGs that the user may not read."""

import re
from typing import Any, TypeVar

import orjson

from dq_ledger.gates.deciding import worded
from dq_ledger.gates.explaining import Cause, Explanation, Node
from dq_ledger.ledger.decisions import Decision, Evidence, Reason
from dq_ledger.query.gates import latest_decisions
from dq_ledger.web.sight import Row, Sight

COLUMNS = (
    'uid, asset, position, open, decided_at, dag_id, run_id, task_id, map_index, action, policy, reasons, "window", '
    "waived, message, event_starts_a_run"
)
_WITHHELD = "a cause lies in an asset or a DAG that you may not read"

R = TypeVar("R", bound=Reason)


def decision_of(sight: Sight, row: Row) -> Decision:
    """The decision in a row of `gate_decisions` that has COLUMNS."""
    parsed = {name: orjson.loads(row[name]) for name in ("policy", "reasons", "window")}
    return _decision(sight, Decision(**row | parsed))


def explanation_of(sight: Sight, explanation: Explanation) -> Explanation:
    if not sight.restricted:
        return explanation
    decision, tree = _decision(sight, explanation.decision), _node(sight, explanation.tree)
    withheld = [Cause(**reason.model_dump()) for reason in decision.reasons if reason.message == _WITHHELD]
    tree = tree.model_copy(update={"causes": [*tree.causes, *withheld]})
    return Explanation(decision, tree, explanation.same_as_recorded)


def gates(sight: Sight, of_assets: str) -> list[Row]:
    """The latest decision of each gate on those assets, in the DAGs that are seen."""
    rows = sight.rows(latest_decisions(of_assets))
    return [row for row in rows if sight.sees_dag(row["dag_id"])]


def _decision(sight: Sight, decision: Decision) -> Decision:
    if not sight.restricted:
        return decision
    # One for each code, so that they cannot be counted.
    codes = dict.fromkeys(reason.code for reason in decision.reasons if not _is_seen(sight, reason))
    withheld = [Reason(code=code, asset=decision.asset, message=_WITHHELD) for code in codes]
    changes = {
        "reasons": [*_reasons(sight, decision.reasons), *withheld],
        "policy": _policy(sight, decision.policy),
        "waived": [line for line in decision.waived if _is_seen_waiver(sight, line)],
        "evidence": Evidence(),
        "steps": ()
        if withheld
        else tuple(s for s in decision.steps if sight.sees(s.asset) and sight.sees_dag(s.dag_id)),
    }
    return worded(decision.model_copy(update=changes))


def _is_seen(sight: Sight, reason: Reason) -> bool:
    return sight.sees_dag(reason.dag_id) and all(map(sight.sees, (reason.asset, *reason.path)))


def _reasons(sight: Sight, reasons: list[R]) -> list[R]:
    def without_suggestion(reason: R) -> R:
        # Of an unknown asset, the gate suggests another asset's name.
        return reason.model_copy(update={"message": reason.message.partition(" (did you mean ")[0]})

    return [without_suggestion(each) if each.code == "no_runs" else each for each in reasons if _is_seen(sight, each)]


def _is_seen_waiver(sight: Sight, line: str) -> bool:
    """The line starts with its asset and a colon, and an asset's name may have a colon itself."""
    pieces = line.split(": ")
    assets = [name for end in range(1, len(pieces)) if (name := ": ".join(pieces[:end])) in sight.recorded]
    dags = re.findall(r" of (\S+) is waived by ", line)
    return bool(assets) and all(map(sight.sees, assets)) and all(map(sight.sees_dag, dags))


def _policy(sight: Sight, policy: dict[str, Any]) -> dict[str, Any]:
    seen = dict(policy)
    for key, test in (("ignore", sight.sees), ("allow_updates_from", sight.sees_dag)):
        if names := list(filter(test, seen.pop(key, ()))):
            seen[key] = names
    if isinstance(seen.get("upstream"), dict):
        seen["upstream"] = _policy(sight, seen["upstream"])
    return seen


def _node(sight: Sight, node: Node) -> Node:
    inputs = [_node(sight, each) for each in node.inputs if sight.sees(each.asset)]
    return node.model_copy(update={"causes": _reasons(sight, node.causes), "inputs": inputs})
