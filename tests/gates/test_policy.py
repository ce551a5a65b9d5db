import re
from datetime import timedelta

import pytest
from support.histories import record, results

from dq_ledger import PolicyError, QualityPolicy, evaluate_gate


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"min_score": 95}, "write 95% as 0.95"),
        ({"min_score": -1}, "min_score is -1"),
        ({"min_score": float("nan")}, "min_score is nan"),
        ({"min_score": "high"}, "min_score is 'high'"),
        ({"lats": 3}, "no key 'lats' (did you mean 'last'?)"),
        ({"last": 0}, "last is 0"),
        ({"last": 10**6}, "10000"),
        ({"aggregate": "avg"}, "'min' or 'mean'"),
        ({"within": "yesterday"}, "within: 'yesterday' is not a duration"),
        ({"max_age": 24}, "max_age: 24 is not a duration"),
        ({"within": "1d", "last": 2}, "not both"),
        ({"last": 2, "min_runs": 3}, "can never hold"),
        ({"dimensions": {"completness": 1}}, "'completeness'"),
        ({"ignore": ["raw"]}, "add upstream=True"),
        ({"upstream": ["raw"]}, "inputs are named on the check"),
        ({"upstream": {"lost": 2}}, "upstream: a policy has no key"),
        ({"reads": "newest"}, 'give "all", "new", or a period'),
        ({"upstream": True, "depth": 0}, "depth is 0"),
    ],
)
def test_a_wrong_policy_is_refused_with_its_cause(keys, message):
    with pytest.raises(PolicyError, match=re.escape(message)):
        QualityPolicy(**{"min_score": 0.9, **keys})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["orders", 0.9], "min_score=0.9"), ([[], {"min_score": 1}], "one asset")],
)
def test_a_wrong_call_is_refused(ledger, arguments, message):
    with pytest.raises(PolicyError, match=message):
        evaluate_gate(*arguments, ledger=ledger)


def test_a_policy_survives_being_recorded():
    policy = QualityPolicy(
        min_score=0.95,
        within=timedelta(days=400, microseconds=1),
        must_pass="a",
        dimensions={"volume": 1},
        upstream=QualityPolicy(min_score=0.5, max_age="26h"),
        ignore="raw",
    )
    assert QualityPolicy(**policy.to_dict()) == policy


def test_keys_are_laid_over_a_shared_policy(ledger):
    record(ledger, "r1", results(failed=1))
    strict = QualityPolicy(min_score=1)
    assert not evaluate_gate("orders", strict, ledger=ledger)
    assert evaluate_gate("orders", strict, ledger=ledger, min_score=0.95)
