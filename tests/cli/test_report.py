from datetime import UTC, datetime, timedelta

from freezegun import freeze_time
from support.histories import record, result
from support.views import file_of
from support.web import words

from dq_ledger import waive

START = datetime(2024, 3, 1, tzinfo=UTC)


def at(hours):
    return freeze_time(START + timedelta(hours=hours))


def test_it_gives_time_free_of_faults_time_to_mend_and_the_noisiest_rules(dq, ledger, tmp_path):
    def check(hour, day, status, asset="orders"):
        with at(hour):
            record(ledger, day, [result("ids", status), result("a|<b>", "warn")], asset=asset, table="t", partition=day)

    # The period is hours 0 to 100. Faults last from -4 to 2, 10 to 20, and 15 to 30 when it is waived.
    for step in [(-50, "old", "fail"), (-40, "old", "pass"), (-4, "a", "fail"), (2, "a", "pass"), (10, "b", "fail")]:
        check(*step)
    check(15, "c", "fail")
    check(20, "b", "pass")
    with at(30):
        waive("orders", run_id="c", reason="a holiday", ledger=ledger)
    check(60, "a", "pass", "late")
    check(90, "b", "fail", "late")
    with at(100):
        text = dq("report", "--since", "100h").out
        assert dq("report", "--since", "2024-03-01", "-o", tmp_path / "week.html").status == 0
    assert "Faults: 2 mended, 1 waived, 1 still open. The median time to mend was 8h." in text
    assert "| late | 75.0% | 1 | 0 | 0 |  |  |\n| orders | 78.0% | 0 | 2 | 1 | 8h | 10h |" in text
    assert "|\n| orders | main | a\\|\\<b\\> |  | 0 | 4 | 4 |\n| orders | main | ids |  | 2 | 0 | 4 |" in text
    html = (tmp_path / "week.html").read_text()
    assert "orders 78.0% 0 2 1 8h 10h" in words(html)
    assert not any(part in html for part in ("<b>", "href=", "src=", "url("))


def test_it_vouches_for_no_ledger_that_is_empty_or_damaged(dq, ledger):
    assert "is that the right ledger" in dq("report").err
    for run in ("r1", "r2"):
        record(ledger, run)
    file_of(ledger, 2).write_bytes(b"spoilt")
    assert "| orders | unknown: run dq verify" in dq("report").out
    for options in (["--since", "soon"], ["--since", "2999-01-01"], ["-o", "week.pdf"]):
        assert dq("report", *options).status == 2
