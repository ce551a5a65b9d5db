"""One decision of a gate, explained as `dq why` explains it."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from dq_ledger.errors import DQError
from dq_ledger.gates.explaining import replay
from dq_ledger.gates.message import advice
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.web.decisions import COLUMNS, awaited_faults, decision_of, explanation_of, hold_on
from dq_ledger.web.faults import plan
from dq_ledger.web.rendering import render
from dq_ledger.web.viewer import CurrentViewer, equals, not_found

router = APIRouter()
_OTHER_WAYS = ("wait", "retire", "accept")


@router.get("/decision")
def decision(request: Request, viewer: CurrentViewer, asset: str, position: int) -> Response:
    mine = f"{viewer.require(asset)} AND {equals(position=position)}"
    rows = viewer.rows(f"SELECT {COLUMNS} FROM gate_decisions WHERE {mine}")
    if not rows or not viewer.may_read_dag(rows[0]["dag_id"]):
        raise not_found("decision")
    recorded = decision_of(viewer, rows[0])
    policy = QualityPolicy(**recorded.policy)
    try:
        explanation = explanation_of(viewer, replay(viewer.ledger, asset, position))
    except DQError:
        explanation = None
    holds = viewer.holds()
    hold = hold_on(recorded, holds)
    # A consumer that never started is known by its gate's latest decision.
    missing = next(
        (each for each in holds if (each.asset, each.decision, each.run_id) == (asset, position, None)), None
    )
    is_over = bool(recorded.dag_id) and not recorded.open and hold is None
    if explanation and is_over:
        explanation = replace(explanation, decision=explanation.decision.model_copy(update={"steps": ()}))
    stands = not recorded.open and not is_over
    return render(
        request,
        "decision",
        decision=recorded,
        policy=str(policy),
        explanation=explanation,
        hold=hold or missing,
        awaited=awaited_faults(viewer, hold or missing),
        is_over=is_over,
        plan=plan(viewer, asset, explanation.plan if explanation else None) if stands or missing else None,
        other_ways=[
            pair for pair in advice(recorded, policy, request.app.state.ledger_option) if pair[0] in _OTHER_WAYS
        ]
        if stands
        else [],
    )
