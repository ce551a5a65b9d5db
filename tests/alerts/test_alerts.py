import json
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from support.dag_runs import airflow  # noqa: F401
from support.histories import record, result
from support.views import file_of

from dq_ledger import DQCheckOperator, DQError, evaluate_gate
from dq_ledger.alerts.alert import Routes
from dq_ledger.alerts.consumers import alert_on_decision
from dq_ledger.alerts.results import alert_on_results
from dq_ledger.ledger.reader import Reader
from examples.demo.local_airflow import free_port

CONTEXT = {"ti": SimpleNamespace(dag_id="d", task_id="check", map_index=-1)}


@pytest.fixture
def inbox(monkeypatch):
    """The mail that a real SMTP server on loopback has received."""
    mail = []

    class Keep:
        async def handle_DATA(self, server, session, envelope):
            mail.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    server = Controller(Keep(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost", ready_timeout=30)
    extra = {"disable_ssl": True, "disable_tls": True, "from_email": "dq@example.com"}
    connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": server.port, "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://airflow.example.com/")
    server.start()
    yield mail
    server.stop()


def test_three_identical_failures_send_one_mail_and_the_recovery_another(airflow, inbox):
    airflow.define("""
        from airflow.providers.smtp.notifications.smtp import SmtpNotifier

        mail = SmtpNotifier(to="oncall@example.com")
        rule = {"column": "email", "check": "not_null", "owner": "crm", "response": "ask for <b>{{ 6*7 }}</b>"}
        with DAG("d"):
            check = DQCheckOperator(
                task_id="check", asset="orders", conn_id="warehouse", table="orders", rules=[rule],
                on_fail=mail, on_recover=mail,
            )
            check >> require_quality("orders", min_score=1, trigger_rule="all_done", on_close={"crm": mail})
    """)
    for day in ("2024-01-01", "2024-01-02", "2024-01-03"):
        assert airflow.run("d", day) == {"check": "failed", "require_quality": "skipped"}
    airflow.execute("DELETE FROM orders WHERE email IS NULL")
    assert set(airflow.run("d", "2024-01-04").values()) == {"success"}
    assert [mail["Subject"] for mail in inbox] == [
        "[dq] orders fails: email_not_null",
        "[dq] d is held by orders: email_not_null",
        "[dq] orders has recovered: email_not_null",
    ]
    failure, held, _ = (mail.get_body().get_content() for mail in inbox)
    for part in ("1 of 6 rows", "owner: crm", "since 2024-01-01", "ask for &lt;b&gt;{{ 6*7 }}&lt;/b&gt;"):
        assert part in failure and part in held
    assert 'href="https://airflow.example.com/dq/run?asset=orders&amp;dag_id=d' in failure
    assert "/dq/decision?asset=orders&amp;position=1" in held


def test_a_notifier_that_fails_changes_no_verdict_of_a_check_a_screen_or_a_gate(airflow, tmp_path):
    airflow.define(f"""
        def broken(context):
            with open({str(tmp_path / "calls")!r}, "a") as calls:
                print(context["dq"].kind, context["dq"].asset, file=calls)
            raise SystemExit(1)

        with DAG("d"):
            rules = [{{"column": "email", "check": "not_null", "severity": "warn"}}]
            (
                DQCheckOperator(task_id="check", conn_id="warehouse", table="orders", rules=rules, on_warn=broken)
                >> DQScreenOperator(task_id="screen", source="s", rows=[{{"a": 1}}, {{"a": None}}], on_warn=broken)
                >> require_quality("warehouse/orders", min_score=1, on_block="warn", on_close=broken)
            )
    """)
    assert set(airflow.run("d").values()) == {"success"}
    assert (tmp_path / "calls").read_text().splitlines() == [
        "warn warehouse/orders",
        "warn source/s",
        "close warehouse/orders",
    ]


class Series:
    """Records runs of one task, and collects their alerts."""

    def __init__(self, ledger, kinds=("warn", "fail", "recover"), repeat=False, **targets):
        self.ledger, self.day, self.alerts = ledger, 0, []
        self.routes = Routes.of(repeat, **dict.fromkeys(kinds, self.keep) | targets)

    def keep(self, context):
        self.alerts.append(context["dq"])

    def run(self, *results, on=None, **fields):
        self.day += on is None
        day, self.alerts = self.day if on is None else on, []
        task_run = record(self.ledger, f"r{day}", results, on=day, dag_id="d", task_id="check", **fields)
        alert_on_results(CONTEXT, self.routes, self.ledger, task_run)
        return [(alert.kind, *alert.rules) for alert in self.alerts]


def test_only_a_change_alerts(ledger, dq):
    series = Series(ledger)
    statuses = ["pass", "warn", "warn", "fail", "error", "skipped", "fail", "pass", "pass", "fail"]
    sent = [series.run(result("a", status), result("b")) for status in statuses]
    assert sent == [[], [("warn", "a")], [], [("fail", "a")], [], [], [], [("recover", "a")], [], [("fail", "a")]]
    assert series.run(result("a", "fail"), result("b", "fail"), result("c", "fail", enforce=False)) == [("fail", "b")]
    assert series.run(result("z", "fail", previous_name="a"), result("b", "fail")) == []
    assert dq("verify").status == 0


def test_alerts_can_repeat(ledger):
    series = Series(ledger, repeat=True)
    assert [series.run(result("a", "fail")) for _ in range(2)] == [[("fail", "a")]] * 2
    assert "since 2024-01-02 00:00 (2 runs)" in series.alerts[0].text


def test_an_old_day_that_passes_is_no_recovery(ledger):
    series = Series(ledger)
    series.run(result("a", "fail"))
    assert series.run(result("a"), on=-5) == []
    assert [series.run(result("a", status), on=-4) for status in ("fail", "pass")] == [
        [("fail", "a")],
        [("recover", "a")],
    ]
    assert series.run(result("a", "fail")) == []


def test_nobody_hears_of_a_recovery_from_what_they_were_not_told(ledger):
    series = Series(ledger, kinds=("fail", "recover"))
    assert [series.run(result("a", status)) for status in ("warn", "pass")] == [[], []]


def test_an_alert_that_could_not_be_sent_is_sent_by_the_next_run(ledger):
    def flaky(context):
        assert series.day > 1
        series.keep(context)

    series = Series(ledger, fail=flaky)
    assert [series.run(result("a", "fail")) for _ in range(3)] == [[], [("fail", "a")], []]


def test_each_owner_gets_their_own_rules(ledger):
    got = []
    to = {name: lambda context, name=name: got.append((name, context["dq"].rules)) for name in ("crm", "*")}
    Series(ledger, fail=to).run(result("a", "fail", owner="crm"), result("b", "fail", owner="ops"), result("c", "fail"))
    assert got == [("crm", ("a",)), ("*", ("b", "c"))]


def test_a_name_cannot_add_a_header(ledger):
    series = Series(ledger)
    series.run(result("a\r\nBcc: x@example.com", "fail"))
    assert len(series.alerts[0].subject.splitlines()) == 1


def test_a_gate_alerts_when_it_closes_and_for_each_new_cause(ledger):
    sent = []
    routes = Routes.of(False, close=lambda context: sent[-1].extend(context["dq"].rules))
    for day, (a, b) in enumerate(
        [("fail", "pass"), ("fail", "pass"), ("fail", "fail"), ("pass", "pass"), ("fail", "pass")]
    ):
        record(ledger, f"r{day}", [result("a", a), result("b", b)], on=day)
        sent.append([])
        alert_on_decision(CONTEXT, routes, Reader(ledger), evaluate_gate("orders", ledger=ledger, min_score=1))
    assert sent == [["a"], [], ["b"], [], ["a"]]


def test_a_target_that_cannot_be_called_is_refused_when_the_dag_is_parsed():
    with pytest.raises(DQError, match="on_fail takes a notifier"):
        DQCheckOperator(task_id="check", data_path="a.csv", ruleset="a.yaml", on_fail="oncall@example.com")


def test_a_target_that_failed_gets_the_alert_later_though_another_took_it(ledger):
    paged = []

    def pager(context):
        assert series.day > 2
        paged.append((series.day, *context["dq"].rules))

    series = Series(ledger, fail=[pager, lambda context: series.keep(context)])
    assert [series.run(result("a", "fail")) for _ in range(4)] == [[("fail", "a")], [], [], []]
    assert paged == [(3, "a")]
    assert series.run(result("a")) == [("recover", "a")]


def test_an_outage_and_a_failure_do_not_hide_each_other(ledger):
    series, headlines = Series(ledger), []
    for unreachable in (True, True, False, False, True):
        series.run(result("a", "error" if unreachable else "fail"), unreachable=unreachable)
        headlines += [alert.headline for alert in series.alerts]
    assert headlines == ["orders could not be checked", "orders fails: a", "orders could not be checked"]


def test_an_async_callback_is_awaited(ledger):
    async def callback(context):
        series.keep(context)

    series = Series(ledger, fail=callback)
    assert series.run(result("a", "fail")) == [("fail", "a")]


def test_a_name_that_is_used_again_after_a_rename_does_not_recover_by_the_renamed_rule(ledger):
    series = Series(ledger)
    sent = [series.run(result("z", previous_name="a"), result("a", "fail")) for _ in range(3)]
    assert sent == [[("fail", "a")], [], []]


def test_damage_in_old_history_does_not_cost_a_gate_its_alert(ledger):
    for day in range(6):
        record(ledger, f"r{day}", [result("a", "fail")], on=day)
    file_of(ledger, 2).write_bytes(b"spoilt")
    sent = []
    routes = Routes.of(False, close=lambda context: sent.extend(context["dq"].rules))
    alert_on_decision(CONTEXT, routes, Reader(ledger), evaluate_gate("orders", ledger=ledger, min_score=1))
    assert sent == ["a"]


def test_a_target_that_hangs_does_not_time_the_task_out(airflow):
    airflow.define("""
        from datetime import timedelta
        from threading import Event

        with DAG("d"):
            DQCheckOperator(
                task_id="check", conn_id="warehouse", table="orders", execution_timeout=timedelta(seconds=20),
                rules=[{"column": "email", "check": "not_null", "severity": "warn"}],
                on_warn=lambda context: Event().wait(),
            )
    """)
    assert airflow.run("d") == {"check": "success"}


@pytest.mark.parametrize(("kinds", "kind"), [(("warn", "fail"), "fail"), (("warn",), "warn")])
def test_a_warning_that_fails_the_task_alerts_as_a_failure_if_anyone_hears_of_those(ledger, kinds, kind):
    assert Series(ledger, kinds).run(result("a", "warn"), fail_on="warn") == [(kind, "a")]


def test_another_partition_that_passes_is_no_recovery(ledger):
    series = Series(ledger)
    turns = [("eu/2024-01-01", "fail"), ("us/2024-01-01", "pass"), ("eu/2024-01-02", "fail"), ("eu/2024-01-03", "pass")]
    sent = [series.run(result("a", status), partition=label) for label, status in turns]
    assert sent == [[("fail", "a")], [], [], [("recover", "a")]]


def test_an_owner_that_no_target_takes_is_logged(ledger, caplog):
    Series(ledger, fail={"crm": print}).run(result("a", "fail", owner="CRM"))
    assert "Nobody is alerted to a" in caplog.text


@pytest.mark.parametrize(
    ("wheres", "left"),
    [
        (("day = 1", "day = 2", "day = 3"), "runs r1, r2"),
        (("day = 1", "day = 2", "day = 2"), "run r1"),
        (("day = 1", None), ""),
    ],
)
def test_a_pass_on_other_rows_names_the_runs_that_are_still_at_fault(ledger, wheres, left):
    series = Series(ledger)
    for where in wheres[:-1]:
        series.run(result("a", "fail", every_row=True), where=where)
    assert series.run(result("a", every_row=True), where=wheres[-1]) == [("recover", "a")]
    [alert] = series.alerts
    assert ("has recovered" in alert.headline, f"Still at fault: {left}\n" in alert.text) == (not left, bool(left))


def test_a_diagnosis_names_the_column_in_an_alert_and_not_its_value(airflow, inbox, tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("region,amount\n" + "atlantis,\n" * 20 + "eu,5\n" * 200)
    airflow.define(f"""
        from airflow.providers.smtp.notifications.smtp import SmtpNotifier

        with DAG("d"):
            DQCheckOperator(
                task_id="check", asset="orders", data_path={str(path)!r}, diagnose=True,
                rules=[dict(column="amount", check="not_null")], on_fail=SmtpNotifier(to="oncall@example.com"),
            )
    """)
    assert airflow.run("d", "2024-01-01") == {"check": "failed"}
    text = inbox[0].get_body().get_content()
    assert "20 of the 20 failing rows lie in one value of region" in text
    assert "atlantis" not in text
