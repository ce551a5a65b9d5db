import pytest
from support.histories import gate, record, results


def test_a_waiver_is_granted_listed_and_revoked(dq, ledger):
    record(ledger, "r1", results(blocking=1))
    waiver = dq("waive", "orders", "--rule", "r0", "--for", "3d", "--reason", "known", "--by", "ann", "--json").json
    assert gate(ledger).open
    assert dq("waive", "--list", "--json").json == [waiver]
    assert "rule r0 is waived by ann" in dq("waive", "orders", "--list").out
    assert dq("waive", "orders", "--revoke", waiver["id"]).status == 0
    assert not gate(ledger).open
    assert dq("waive", "--list").out == "No waiver is in force.\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("orders",), "say what to do"),
        (("orders", "--list", "--rule", "r0"), "say what to do"),
        (("--rule", "r0"), "name the asset"),
        (("orders", "--rule", "r0", "--for", "1d"), "needs --reason"),
        (("orders", "--rule", "r0", "--reason", "known"), "needs an end"),
        (("orders", "--run", "r1", "--reason", "..."), "needs a reason"),
    ],
)
def test_an_incomplete_request_is_refused(dq, options, message):
    ran = dq("waive", *options)
    assert (ran.status, message in ran.err) == (2, True)
