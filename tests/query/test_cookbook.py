"""Each query of docs/cookbook.md, on one history whose answers were worked out from its story."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from support.histories import record, result

from dq_ledger import Decision, Ledger, connect
from dq_ledger.base.times import now
from dq_ledger.ledger.decisions import DECISIONS, Reason
from dq_ledger.ledger.runs import Pin

PAGE = Path(__file__).parents[2] / "docs" / "cookbook.md"
QUERIES = dict(re.findall(r"^## ([^\n]*).*?```sql\n(.*?)```", PAGE.read_text(), re.MULTILINE | re.DOTALL))
NOW, DAY = now(), timedelta(days=1)

ANSWERS = {
    "What is failing now, and since when?": [("orders", "email", "crm", "1", "= 0", NOW - 4 * DAY)],
    "What changed yesterday?": [
        ("orders", "id", "0 ago", "fail", "pass", False),
        ("orders", "volume", "0 ago", "pass", "pass", True),
    ],
    "Which rules are the flakiest?": [
        ("orders", "main", "id", 4, 6),
        ("orders", "main", "trial", 2, 6),
        ("orders", "main", "email", 1, 6),
    ],
    "How long does recovery take?": [("orders", 2, 2, 3.5 * DAY, 4 * DAY)],
    "Which assets are getting worse?": [("orders", 0.8056, 0.8472)],
    "Which assets are no longer being checked?": [("users", NOW - 10 * DAY, DAY)],
    "Which consumers were held, and why?": [("revenue", "orders", 2, 1, ["blocked", "low_score"])],
    "What was built from a blocked run?": [("mart", "m1", "orders", "12 ago")],
    "What bound should this rule have?": [
        ("orders", "main", "email", "= 0", 0, 0.5, 1),
        ("orders", "main", "id", "= 0", 0, 0, 1),
        ("orders", "main", "trial", "= 0", 0, 0, 1),
        ("orders", "main", "volume", "> 0", 100, 106, 115),
    ],
    "Is a trial rule ready to be enforced?": [("orders", "main", "trial", 6, 1)],
}


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    ledger = Ledger(tmp_path_factory.mktemp("cookbook"))

    def check(asset, ago, outcomes, run_id=None, **fields):
        moment = NOW - ago * DAY
        record(ledger, run_id or f"{ago} ago", outcomes, asset=asset, as_of=moment, checked_at=moment, **fields)

    # `id` blocks twice, `email` starts to warn, `rows` is renamed and later gets a new bound.
    for ago in (15, 12, 8, 4, 3, 0):
        name = {"rule": "rows"} if ago == 15 else {"rule": "volume", "previous_name": "rows"}
        outcomes = [
            result("id", "fail" if ago in (12, 3) else "pass"),
            result("email", "warn" if ago <= 4 else "pass", owner="crm"),
            result(**name, observed=100 + ago, expected="> 0", definition={"min": int(ago == 0)}),
            result("trial", "fail" if ago == 8 else "pass", enforce=False),
        ]
        check("orders", ago, outcomes)
    check("orders", 0, [result("id", "fail")], "audit", staged=True)
    for ago in (12, 11, 10):
        check("users", ago, [result("id")])
    for run_id, position in (("m1", 2), ("m2", 3)):
        pin = Pin(asset="orders", first=position, last=position, pinned_at=NOW)
        check("mart", 3 - position, [result("id")], run_id, inputs=[pin])
    for run_id, ago, code in [("c0", 9, "stale"), ("c1", 3, "blocked"), ("c1", 2, None), ("c2", 1, "low_score")]:
        reasons = [Reason(code=code, asset="orders", message="")] if code else []
        fields = {"asset": "orders", "dag_id": "revenue", "run_id": run_id, "policy": {}, "reasons": reasons}
        decision = Decision(open=not code, decided_at=NOW - ago * DAY, **fields)
        ledger.chain(DECISIONS, "orders").append(lambda _, decision=decision: decision)
    return connect(ledger)


@pytest.mark.parametrize("question", QUERIES | ANSWERS)
def test_the_query_answers_its_question(views, question):
    assert views.execute(QUERIES[question]).fetchall() == ANSWERS[question]
