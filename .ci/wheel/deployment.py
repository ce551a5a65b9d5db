"""Airflow as teams deploy it: the FAB auth manager with a role for some DAGs, a path prefix, and a ledger on S3 whose
credentials are in Airflow's database alone. A gate waits in the triggerer, and `dq` runs in a shell.

`run` starts this in an empty folder. It needs the FAB provider, the extra `s3` and $DQ_TEST_S3_ENDPOINT.
"""

import json
import os
import re
import sys
from contextlib import closing
from html import unescape
from pathlib import Path
from urllib.parse import urljoin
from uuid import uuid4

import httpx
import s3fs

sys.path.append(str(Path(__file__).resolve().parents[2]))

from examples.demo.local_airflow import LocalAirflow

RULES = "name: keys\nrules: [{name: id_present, column: id, check: not_null}]"
DAGS = """
from pathlib import Path
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset
from dq_ledger import DQCheckOperator, require_quality

here, orders = Path(__file__).parent, Asset("orders")
rules, rows = str(here / "rules.yaml"), str(here / "rows.csv")
with DAG("load_orders"):
    DQCheckOperator(task_id="check", asset=orders, ruleset=rules, data_path=rows)
with DAG("revenue"):
    require_quality(orders, min_score=1, on_block="wait", poke_interval=1) >> EmptyOperator(task_id="publish")
with DAG("load_salaries"):
    BashOperator(task_id="check", bash_command=f"dq check {rules} {rows} --asset salaries")
"""
READER = ("Website", "Assets", "DAG Runs", "Task Instances", "DAG:load_orders", "DAG:revenue")


class Deployment(LocalAirflow):
    def __init__(self, ledger):
        super().__init__("home", "dags", triggerer=True)
        self.url = self._client.base_url = f"{self.url}/team/airflow"
        self.env |= {
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
            "AIRFLOW__DQ__RESULTS_PATH": ledger,
            "AIRFLOW__DQ__RESULTS_CONN_ID": "ledger",
            "AWS_ACCESS_KEY_ID": "wrong",
            "AWS_SECRET_ACCESS_KEY": "wrong",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def cli(self, *arguments):
        """The first user is made as soon as there is a database."""
        ran = super().cli(*arguments)
        if arguments == ("db", "migrate") and not ran.returncode:
            names = ("-u", "admin", "-f", "A", "-l", "A", "-e", "admin@example.com")
            return super().cli("users", "create", "--role", "Admin", "--password", self.password, *names)
        return ran

    def client(self, user=None):
        client = httpx.Client(base_url=self.url, trust_env=False, timeout=120)
        if user:
            token = client.post("/auth/token", json={"username": user, "password": self.password}).raise_for_status()
            client.headers["Authorization"] = f"Bearer {token.json()['access_token']}"
        return closing(client)


def a_gate_waits_in_the_triggerer(airflow):
    airflow.trigger("revenue", "waiting")
    logs = airflow.home / "logs"
    airflow.until(lambda: list(logs.glob("dag_id=revenue/**/*.trigger.*")), "the trigger to run")
    # Several looks at the ledger pass while another run is done.
    airflow.trigger("load_salaries", "by_shell")
    assert airflow.finish("load_salaries", "by_shell") == {"check": "success"}
    assert airflow.states("revenue", "waiting")["require_quality"] == "deferred"
    airflow.trigger("load_orders", "monday")
    assert airflow.finish("revenue", "waiting")["publish"] == "success"
    assert not any("could not be watched" in log.read_text() for log in logs.glob("**/*.trigger.*"))


def pages_from(client):
    """The text of each of our pages that links lead to. No link may leave the prefix."""
    prefix, pages, waiting = str(client.base_url), {}, [f"{client.base_url}dq/"]
    while waiting:
        if (url := waiting.pop()) not in pages:
            pages[url] = client.get(url).raise_for_status().text
            links = [urljoin(url, unescape(link)) for link in re.findall(r'(?:href|src|action)="([^"#]+)', pages[url])]
            assert all(link.startswith(prefix) for link in links), (url, links)
            waiting += [link for link in links if link.startswith(f"{prefix}dq/")]
    return pages


def each_user_sees_the_pages_of_their_dags(airflow):
    with airflow.client("admin") as admin:
        rights = [{"action": {"name": "can_read"}, "resource": {"name": name}} for name in READER]
        admin.post("/auth/fab/v1/roles", json={"name": "shop", "actions": rights}).raise_for_status()
        ann = {"username": "ann", "first_name": "A", "last_name": "B", "email": "ann@example.com"}
        ann |= {"password": airflow.password, "roles": [{"name": "shop"}]}
        admin.post("/auth/fab/v1/users", json=ann).raise_for_status()
        salaries = [url for url in pages_from(admin) if "salaries" in url]
    with airflow.client("ann") as reader, airflow.client() as stranger:
        text = "".join(pages_from(reader).values())
        assert "id_present" in text and "monday" in text and "revenue" in text
        assert "salaries" not in text
        assert salaries and {reader.get(url).status_code for url in salaries} == {404}
        assert stranger.get("/dq/").status_code == 401
        login = stranger.get("/dq/", headers={"Accept": "text/html"}).headers["Location"]
        assert urljoin(airflow.url, login).startswith(f"{airflow.url}/api/v2/auth/login"), login


def main():
    Path("dags").mkdir()
    for name, text in {"shop.py": DAGS, "rules.yaml": RULES, "rows.csv": "id\n1\n2\n"}.items():
        Path("dags", name).write_text(text)
    endpoint, bucket = os.environ["DQ_TEST_S3_ENDPOINT"], f"test-{uuid4().hex}"
    store = s3fs.S3FileSystem(key="dummy", secret="dummy", endpoint_url=endpoint)
    store.mkdir(bucket)
    try:
        with Deployment(f"s3://{bucket}/dq") as airflow:
            login = {"login": "dummy", "password": "dummy", "extra": json.dumps({"endpoint_url": endpoint})}
            airflow.api("POST", "connections", json={"connection_id": "ledger", "conn_type": "aws", **login})
            airflow.await_dags("load_orders", "revenue", "load_salaries")
            a_gate_waits_in_the_triggerer(airflow)
            each_user_sees_the_pages_of_their_dags(airflow)
    finally:
        store.rm(bucket, recursive=True)


if __name__ == "__main__":
    main()
