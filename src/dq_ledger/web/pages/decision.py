"""One decision of a gate, explained as `dq why` explains it."""

from fastapi import APIRouter, Request, Response

from dq_ledger.errors import DQError
from dq_ledger.gates.explaining import replay
from dq_ledger.gates.message import advice
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.web.decisions import COLUMNS, decision_of, explanation_of
from dq_ledger.web.rendering import render
from dq_ledger.web.sight import Seen, equals, not_found

router = APIRouter()


@router.get("/decision")
def decision(request: Request, sight: Seen, asset: str, position: int) -> Response:
    mine = f"{sight.require(asset)} AND {equals(position=position)}"
    rows = sight.rows(f"SELECT {COLUMNS} FROM gate_decisions WHERE {mine}")
    if not rows or not sight.sees_dag(rows[0]["dag_id"]):
        raise not_found("decision")
    recorded = decision_of(sight, rows[0])
    policy = QualityPolicy(**recorded.policy)
    try:
        explanation = explanation_of(sight, replay(sight.ledger, asset, position))
    except DQError:
        explanation = None
    steps = list(advice(explanation.decision if explanation else recorded, policy)) if recorded.reasons else []
    return render(request, "decision", decision=recorded, policy=str(policy), explanation=explanation, steps=steps)
