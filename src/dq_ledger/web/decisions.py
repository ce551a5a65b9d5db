"""Gates' decisions, less all that they say of assets and DAGs that the user may not read."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import orjson

from dq_ledger.errors import LedgerDamageError
from dq_ledger.gates.deciding import worded
from dq_ledger.gates.explaining import Cause, Explanation, Node, with_plan
from dq_ledger.ledger.decisions import Decision, Evidence, Reason
from dq_ledger.ledger.holds import Hold
from dq_ledger.ledger.reader import Reader
from dq_ledger.web.faults import open_faults
from dq_ledger.web.viewer import Row, Viewer, equals

COLUMNS = (
    'uid, asset, position, open, decided_at, dag_id, run_id, task_id, map_index, action, policy, reasons, "window", '
    "waived, message, event_starts_a_run, evidence"
)
_WITHHELD = "a cause is in an asset or a DAG that you may not read"

R = TypeVar("R", bound=Reason)


def decision_of(viewer: Viewer, row: Row) -> Decision:
    """The decision in a row of `gate_decisions` that has COLUMNS."""
    parsed = {name: orjson.loads(row[name]) for name in ("policy", "reasons", "window", "evidence")}
    return _decision(viewer, Decision(**row | parsed))


def explanation_of(viewer: Viewer, explanation: Explanation) -> Explanation:
    if not viewer.restricted:
        return with_plan(viewer.ledger, explanation, views=viewer.connection, holds=viewer.all_holds())
    decision, tree = _decision(viewer, explanation.decision), _node(viewer, explanation.tree)
    withheld = [Cause(**reason.model_dump()) for reason in _withheld(viewer, explanation.decision)]
    tree = tree.model_copy(update={"causes": [*tree.causes, *withheld]})
    return Explanation(decision, tree, explanation.same_as_recorded)


def gates(viewer: Viewer, of_assets: str) -> list[Row]:
    """The latest decision of each gate on those assets, in the DAGs that are seen.

    A gate that is mapped, or asked for several partitions, decides for each. The worst of its latest run stands for it.
    """
    rows = viewer.rows(f"""
        FROM (
            SELECT asset, dag_id, run_id, task_id, position, open, action, policy ->> 'min_score' AS min_score
            FROM gate_decisions WHERE {of_assets}
            WINDOW gate AS (PARTITION BY asset, dag_id, task_id ORDER BY position DESC)
            QUALIFY run_id IS NOT DISTINCT FROM first(run_id) OVER gate AND position = max(position) OVER (
                PARTITION BY asset, dag_id, task_id, run_id, map_index, task_id || (policy ->> 'partition')
            )
        )
        QUALIFY row_number() OVER (PARTITION BY asset, dag_id, task_id ORDER BY open, position DESC) = 1
        ORDER BY open, dag_id, task_id
    """)
    return [row for row in rows if viewer.may_read_dag(row["dag_id"])]


def hold_on(decision: Decision, holds: Sequence[Hold]) -> Hold | None:
    """What still holds the decision's run, if anything does."""
    keys = ("asset", "dag_id", "run_id", "task_id", "map_index")
    its = [hold for hold in holds if all(getattr(hold, key) == getattr(decision, key) for key in keys)]
    partition = decision.policy.get("partition")
    return next((hold for hold in its if hold.run_id and hold.policy.get("partition") == partition), None)


def awaited_faults(viewer: Viewer, hold: Hold | None) -> list[Row]:
    """The faults of the tasks whose asset event a held run waits for. They came after its gate had decided."""
    if not (hold and hold.failed):
        return []
    return open_faults(viewer, equals(asset=hold.asset, position=[task.position for task in hold.failed]))


def _decision(viewer: Viewer, decision: Decision) -> Decision:
    if not viewer.restricted:
        return decision
    changes = {
        "reasons": [*_reasons(viewer, decision.reasons), *_withheld(viewer, decision)],
        "more_reasons": 0,
        "policy": _policy(viewer, decision.policy),
        "waived": _waived(viewer, decision),
        "evidence": Evidence(),
        "steps": tuple(viewer.steps(decision.steps)),
    }
    return worded(decision.model_copy(update=changes))


def _withheld(viewer: Viewer, decision: Decision) -> list[Reason]:
    """One reason for each code that a hidden one has, so that they cannot be counted."""
    codes = dict.fromkeys(reason.code for reason in decision.reasons if not _is_visible(viewer, reason))
    return [Reason(code=code, asset=decision.asset, message=_WITHHELD) for code in codes]


def _is_visible(viewer: Viewer, reason: Reason) -> bool:
    return viewer.may_read_dag(reason.dag_id) and all(map(viewer.may_read, (reason.asset, *reason.path)))


def _reasons(viewer: Viewer, reasons: list[R]) -> list[R]:
    # Of an unknown asset, a gate suggests another asset's name. So that reason is worded anew.
    plain = {"message": "the ledger has no scored run that the policy counts"}
    seen = (reason for reason in reasons if _is_visible(viewer, reason))
    return [reason.model_copy(update=plain) if reason.code == "no_runs" else reason for reason in seen]


def _waived(viewer: Viewer, decision: Decision) -> list[str]:
    """Of the waivers that the decision rested on, those of an asset and a DAG that are seen."""
    positions, lines = decision.evidence.waivers, []
    reader = Reader(viewer.ledger, positions)
    for asset in filter(viewer.may_read, positions) if decision.waived else ():
        with suppress(LedgerDamageError):
            waivers = reader.waivers(asset, decision.decided_at)
            lines += [f"{asset}: {waiver}" for waiver in waivers if viewer.may_read_dag(waiver.dag_id)]
    return [line for line in decision.waived if line in lines]


def _policy(viewer: Viewer, policy: dict[str, Any]) -> dict[str, Any]:
    seen = dict(policy)
    for key, test in (("ignore", viewer.may_read), ("allow_updates_from", viewer.may_read_dag)):
        if names := list(filter(test, seen.pop(key, ()))):
            seen[key] = names
    if isinstance(seen.get("upstream"), dict):
        seen["upstream"] = _policy(viewer, seen["upstream"])
    return seen


def _node(viewer: Viewer, node: Node) -> Node:
    inputs = [_node(viewer, each) for each in node.inputs if viewer.may_read(each.asset)]
    return node.model_copy(update={"causes": _reasons(viewer, node.causes), "inputs": inputs})
