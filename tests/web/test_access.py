import subprocess
import sys

from fastapi.testclient import TestClient
from support.histories import record, result
from support.web import OPEN_PATHS, SECRET_PATHS, all_paths, assert_nothing_secret, decide, fill

from dq_ledger.query.connection import Views
from dq_ledger.web.app import create_app
from dq_ledger.web.faults import plan
from dq_ledger.web.standalone import standalone_app
from dq_ledger.web.viewer import Viewer

TOKEN = "0123456789abcdef"


class NoSecrets:
    def dag(self, dag_id):
        return "secret" not in dag_id

    def asset(self, name, *, has_dag):
        return "secret" not in name


def test_a_user_sees_nothing_of_what_they_may_not_read(ledger, client):
    fill(ledger)
    views = Views(ledger)
    guest = TestClient(create_app(lambda: views, NoSecrets))
    assert_nothing_secret(guest)
    totals = [guest.get(f"/api/{name}").json()["total"] for name in ("assets", "runs", "task-runs", "decisions")]
    assert totals == [3, 2, 2, 2]
    assert "<b>3</b> all" in guest.get("/").text
    assert [client.get(path).status_code for path in SECRET_PATHS] == [200] * len(SECRET_PATHS)
    assert "secret_table" in client.get(OPEN_PATHS[2]).text


def test_with_a_token_no_route_is_open(ledger):
    app = standalone_app(Views(ledger), TOKEN)
    client = TestClient(app, base_url="http://localhost")
    paths = all_paths(app)
    assert "/api/openapi.json" in paths
    for path in paths:
        assert client.get(path).status_code == client.get(path, auth=("me", "wrong")).status_code == 401, path
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert client.get("/api/assets", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_a_foreign_host_is_refused(client):
    hosts = ("localhost:8765", "[::1]:8765", "example.test", "localhost.example.test")
    assert [client.get("/", headers={"Host": host}).status_code for host in hosts] == [200, 200, 400, 400]
    policy = client.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'self'" in policy and "unsafe" not in policy


def test_the_plugin_is_light_and_links_every_check_and_gate():
    program = """if True:
        import sys
        import airflow.sdk.plugins_manager
        from airflow.sdk import BaseOperatorLink
        before = set(sys.modules)
        from dq_ledger.airflow.plugin import QualityPlugin
        plugin = QualityPlugin()
        assert not {"fastapi", "duckdb", "pygal", "dq_ledger.producers"} & (set(sys.modules) - before)

        import dq_ledger
        from dq_ledger.airflow.gate_operator import GateTask
        from dq_ledger.airflow.check_task import CheckTask
        public = [getattr(dq_ledger, name) for name in dq_ledger.__all__]
        tasks = {each for each in public if isinstance(each, type) and issubclass(each, (CheckTask, GateTask))}
        assert tasks and tasks <= set(plugin.operator_extra_links[0].operators), tasks
    """
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_a_plan_whose_steps_are_all_for_a_hidden_consumer_is_not_called_done(ledger):
    record(ledger, "r0", [result("ids", "fail")], table="t", dag_id="load", task_id="check")
    decide(ledger, "orders", "secret_report")
    record(ledger, "r0", [result("ids")], table="t", dag_id="load", task_id="check", try_number=2)
    with Views(ledger).connection() as connection:
        everyone, guest = (plan(Viewer(ledger, connection, rights), "orders") for rights in (None, NoSecrets()))
    assert [step.dag_id for step in everyone.steps] == ["secret_report"] and not everyone.partial
    assert not guest.steps and guest.partial
