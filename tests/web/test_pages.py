import html
import re

from support.histories import build, day, fail_load, record, result
from support.views import file_of
from support.web import decide, fill, links, page, words

from dq_ledger import waive
from dq_ledger.alerts.links import asset_path, decision_path, rule_path, run_path
from dq_ledger.authoring.profiling import profile
from dq_ledger.gates.deciding import assess, record_decision
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.ledger.reader import Reader


def attention(client, asset="orders"):
    return words(re.search(r"Needs attention(.*?)</section>", page(client, asset_path(asset)), re.S)[1])


def test_assets_come_worst_first_and_a_new_run_shows_on_the_next_load(client, ledger):
    assert "dq check RULES" in page(client, "/")
    record(ledger, "r1", asset="a/good")
    record(ledger, "r1", [result("r", "warn")], asset="b/doubtful")
    assert links(page(client, "/"), "assets") == [asset_path("b/doubtful"), asset_path("a/good")]
    record(ledger, "r2", [result("r", "fail")], asset="a/good")
    decide(ledger, "a/good")
    listed = page(client, "/")
    assert links(listed, "assets") == [asset_path("a/good"), asset_path("b/doubtful")]
    assert links(listed, "decision") == [decision_path("a/good", 1)]
    assert links(page(client, "/?q=DOUBT"), "assets") == [asset_path("b/doubtful")]
    assert "No asset matches" in page(client, "/?q=nothing")
    record(ledger, "r3", asset="a/good")
    decide(ledger, "a/good")
    assert links(page(client, "/"), "decision") == []


def test_markup_stays_text_on_every_page_and_every_link_works(client, ledger):
    evil = "<img src=x>\"'&/%?#"
    fields = dict.fromkeys(("message", "owner", "response", "failing_sql", "expected", "dimension"), evil)
    outcomes = [result(evil, "fail", definition={evil: evil}, **fields), result(evil * 2, "fail", **fields)]
    names = {"ruleset": evil, "dag_id": evil, "task_id": evil, "quarantine": evil, "partition": evil}
    record(ledger, evil, outcomes, asset=evil, **names)
    build(ledger, "s3://bucket/a b", evil, [evil])
    decide(ledger, "s3://bucket/a b", evil, upstream=True)
    waive(evil, rule=evil, duration="1d", reason=evil, by=evil, ledger=ledger)
    profile([{evil: 1}, {evil: 2}], asset=evil, ledger=ledger)
    seen, due = (
        set(),
        ["/", client.get("/dag-run", params={"dag_id": evil, "run_id": evil}).request.url.raw_path.decode()],
    )
    while due:
        if (path := due.pop()) not in seen and not path.startswith(("/api", "/static", "/metrics")):
            seen.add(path)
            text = page(client, path)
            assert "<img src=x" not in text and evil in words(text), path
            due += links(text)
    assert {re.match(r"/[a-z-]*", path)[0] for path in seen} == {
        "/",
        "/assets",
        "/fault",
        "/run",
        "/rule",
        "/decision",
        "/dag-run",
    }


def test_an_asset_names_the_misses_of_its_current_runs_however_old(client, ledger):
    record(ledger, "old", [result("mended", "fail")], ruleset="hourly", on=0)
    record(ledger, "daily", [result("still_bad", "fail")], ruleset="daily", on=1)
    for number in range(2, 34):
        record(ledger, f"h{number}", [result("mended")], ruleset="hourly", on=number)
    assert "still_bad" in attention(client) and "mended" not in attention(client)
    record(ledger, "backfill", [result("late", "fail")], ruleset="hourly", on=-1)
    assert "late" in attention(client)


def test_an_asset_without_runs_or_with_damage_says_what_to_do(client, ledger):
    for number in range(3):
        record(ledger, f"r{number}")
    decide(ledger, "orders", last=3)
    file_of(ledger, 2).write_bytes(b"spoilt")
    fail_load(ledger, "r1", asset="unloaded")
    assert "dq verify" in attention(client)
    assert "cannot be decided again" in page(client, decision_path("orders", 1))
    assert "Load and check run r1 again" in attention(client, "unloaded")


def test_a_run_shows_the_results_that_count_and_each_attempt(client, ledger):
    task = {"dag_id": "load", "task_id": "check"}
    record(ledger, "r", [result("a", "error", message="no table")], try_number=1, **task)
    failed = result("a", "fail", observed_text="0.0500000001", expected="<= 0.05", failing_sql="SELECT 1 FROM t")
    record(ledger, "r", [failed], try_number=2, quarantine="s3://bad/rows.parquet", **task)
    text = words(page(client, run_path("orders", "load", "r")))
    assert all(part in text for part in ("0.05000… <= 0.05", "SELECT 1 FROM t", "s3://bad/rows.parquet", "superseded"))
    assert "no table" not in text and "no table" in page(client, run_path("orders", "load", "r") + "&attempt=1")
    assert client.get(run_path("orders", None, "r")).status_code == 404


def test_a_rule_keeps_its_history_over_a_rename_and_marks_a_new_definition(client, ledger):
    record(ledger, "r1", [result("old", definition={"max": 1})], on=1)
    record(ledger, "r2", [result("new", "fail", previous_name="old", definition={"max": 2})], on=2)
    record(ledger, "r3", [result("new", "error", observed=None, definition={"max": 2})], on=3)
    record(ledger, "r4", [result("new", observed=1e308, definition={"max": 2})], on=4)
    text = page(client, rule_path("orders", "main", "old"))
    assert text == page(client, rule_path("orders", "main", "new")).replace("rule=new", "rule=old")
    assert "From run r2 max 1 → 2" in words(text) and "Missed 2 of 4" in words(text)
    assert text.count("<circle") == 3 and '<g class="mark"><path' in text and f"{day(1):%Y-%m-%d}" in text


def test_a_decision_shows_what_dq_why_shows(client, ledger, dq):
    fill(ledger)
    text = page(client, decision_path("shop/mart", 1))
    assert html.unescape(re.search(r'<pre id="why">(.*?)</pre>', text, re.S)[1]) == dq(
        "why", "shop/mart", "--decision", 1
    ).out.rstrip("\n")
    assert rule_path("shop/raw", "main", "id_present") in links(text)


def test_bad_addresses_get_a_message(client, ledger):
    record(ledger, "r")
    for path in ("/assets/a%00b", "/rule?asset=orders&ruleset=x&rule=%27", decision_path("orders", 10**30), "/docs"):
        assert client.get(path).status_code == 404, path
    assert "position" in words(client.get("/decision?asset=orders&position=x").text)
    assert "No check or gate" in page(client, "/dag-run?dag_id=d&run_id=r&task_id=t&map_index={MAP_INDEX}")


def test_a_partition_that_passes_does_not_hide_one_that_missed_in_the_same_run(client, ledger):
    for index, (partition, status) in enumerate([("eu", "fail"), ("us", "pass")]):
        task = {"dag_id": "load", "task_id": "check", "map_index": index, "partition": partition}
        record(ledger, "r", [result("a", status)], on=1, **task)
    text = words(page(client, rule_path("orders", "main", "a")))
    assert "a ✕ fail" in text and "Missed now" in text


def test_a_mapped_gate_that_opens_does_not_hide_one_that_closed(client, ledger):
    record(ledger, "r1", [result("a", "fail")], partition="eu")
    record(ledger, "r2", [result("a")], partition="us")
    assert [decide(ledger, "orders", partition=[name]).open for name in ("eu", "us")] == [False, True]
    tab = "/dag-run?dag_id=report&run_id=held"
    assert links(page(client, tab), "decision") == [decision_path("orders", 1), decision_path("orders", 2)]
    assert links(page(client, "/"), "decision") == [decision_path("orders", 1)]
    record(ledger, "r3", [result("a")], partition="eu")
    assert decide(ledger, "orders", partition=["eu"]).open
    assert links(page(client, "/"), "decision") == []


def test_mapped_gates_on_the_same_data_each_show_their_own_decision(client, ledger):
    record(ledger, "r1", [result("a", "warn", severity="warn")])
    assert [decide(ledger, "orders", map_index=n, min_score=bar).open for n, bar in enumerate((1, 0))] == [False, True]
    tab = "/dag-run?dag_id=report&run_id=held&task_id=gate"
    assert links(page(client, tab), "decision") == [decision_path("orders", 1), decision_path("orders", 2)]
    assert links(page(client, f"{tab}&map_index=1"), "decision") == [decision_path("orders", 2)]
    assert links(page(client, "/"), "decision") == [decision_path("orders", 1)]


def test_the_page_does_not_advise_a_second_run_of_a_consumer_that_the_mend_will_start(client, ledger):
    record(ledger, "r1", [result("a", "fail")], dag_id="load", task_id="check", wiring={"checks": {"check": True}})
    task = {"dag_id": "report", "run_id": "held", "task_id": "gate", "action": "skip", "event_starts_a_run": True}
    record_decision(ledger, assess(Reader(ledger), "orders", QualityPolicy()).decision(**task))
    assert "Do not clear run held" in words(page(client, decision_path("orders", 1)))
