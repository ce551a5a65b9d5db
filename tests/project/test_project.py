"""dq init, dq review and dq run."""

import io
import json
import os
from uuid import uuid4
from xml.etree import ElementTree

import pytest
from sqlalchemy import create_engine, text
from support.schema import DIMENSIONS, FACTS, Schema

from dq_ledger import evaluate_gate
from dq_ledger.engine.sources.catalog import list_tables
from dq_ledger.project.drafting import _without_password
from dq_ledger.project.file import Project, ProjectError

UNIQUE = "[{column: id, check: unique}]"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Schema("sqlite:///shop.db")


def project(tmp_path, text):
    (tmp_path / "dq.yaml").write_text(text)
    return tmp_path / "dq.yaml"


def test_from_a_schema_to_a_blocked_load(dq, shop, ledger, tmp_path):
    shop.execute("CREATE TABLE gone (a)", "CREATE VIEW broken AS SELECT a FROM gone", "DROP TABLE gone")
    done = dq("init", shop.url, "-o", "quality", "--json").json
    assert (done["added"], list(done["unreadable"])) == (sorted(FACTS + DIMENSIONS), ["broken"])
    found = Project("quality")
    assert found["orders"].check_arguments() == {"by": "day", "every": "1d"}
    assert found["stores"].check_arguments() == {}
    assert {"monitor", "unique", "references"} <= {rule.check for rule in found["orders"].ruleset().rules}
    assert "orders.id_unique" in dq("review", "quality/dq.yaml", "--check", "--json").json["open"]
    accepted = ("--accept-all", "--reject", "stores.id_unique", "--owner", "data", "--response", "Call.", "--check")
    assert dq("review", "quality/dq.yaml", *accepted).status == 0
    assert max(len(file.read_text().splitlines()) for file in tmp_path.glob("quality/rules/*")) < 30
    ran = dq("run", "--project", "quality/dq.yaml", "--json")
    assert (ran.status, [report["score"] for report in ran.json]) == (0, [1] * 8)
    shop.execute(shop.load("orders", 1, factor=100))
    ran = dq("run", "orders", "stores", "--project", "quality", "--junit", "junit.xml", "--markdown", "pr.md")
    assert (ran.status, "amount" in ran.out) == (1, True)
    assert len(ElementTree.parse("junit.xml").findall(".//failure")) == 1
    assert "orders" in (tmp_path / "pr.md").read_text()
    assert [bool(evaluate_gate(asset, ledger=ledger)) for asset in ("orders", "stores")] == [False, True]


@pytest.mark.parametrize(
    "written",
    [
        "assets:\n    mine: {table: stores}  # Mine.\n\n# The end.\ndefaults: {owner: ann}\n",
        "assets:\r\n  mine:\r\n    table: stores",
        "\ufeffassets: {mine: {table: stores}}\n",
    ],
)
def test_init_again_adds_only_new_tables_and_loses_no_edit(dq, shop, tmp_path, written):
    (tmp_path / "dq.yaml").write_bytes(written.encode())
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/regions.yaml").write_text("taken out of the project")
    done = dq("init", shop.url, "--tables", "stores,regions", "--tables", "CAR*", "--json").json
    assert (done["added"], done["kept"], done["removed"]) == (["carriers"], ["mine"], ["regions"])
    assert sorted(Project(".").names) == ["carriers", "mine"]
    now = iter((tmp_path / "dq.yaml").read_bytes().decode())
    assert all(character in now for character in written)
    assert (tmp_path / "rules/regions.yaml").read_text() == "taken out of the project"


def test_init_starts_from_a_dbt_project(dq, shop, tmp_path):
    (tmp_path / "shop/models").mkdir(parents=True)
    (tmp_path / "shop/dbt_project.yml").write_text("name: shop")
    (tmp_path / "shop/models/customers.sql").write_text("select 1")
    (tmp_path / "shop/models/orders.sql").write_text("select * from {{ ref('customers') }}")
    (tmp_path / "shop/models/schema.yml").write_text("models: [{name: orders, columns: [{name: id, tests: [unique]}]}]")
    assert dq("init", shop.url, "--dbt", "shop").status == 0
    orders = Project(".")["orders"]
    assert (orders.upstream, orders.keys["by"]) == (["customers"], "day")
    rules = [(rule.check, bool(rule.skipped)) for rule in orders.ruleset().rules]
    assert rules[:2] == [("unique", False), ("monitor", True)] and ("unique", True) not in rules
    shop.execute("UPDATE orders SET id = 1 WHERE id IN (97000, 98000)")
    assert dq("run", "orders").status == 1


def test_no_secret_of_the_url_is_written():
    url = "postgresql://ann:hunter2@db/shop?sslmode=require&sslpassword=hunter3"
    assert _without_password(url) == "postgresql://ann@db/shop?sslmode=require"


def test_run_goes_on_past_an_asset_that_it_cannot_check_and_records_lineage(dq, shop, tmp_path, ledger):
    (tmp_path / "raw.csv").write_text("id\n1\n1\n")
    project(
        tmp_path,
        f"""
        conn_id: elsewhere
        defaults: {{owner: ann}}
        assets:
          stores: {{upstream: [raw], rules: {UNIQUE}}}
          lost: {{rules: missing.yaml}}
          untested:
          raw: {{data_path: raw.csv, rules: {UNIQUE}}}
        """,
    )
    ran = dq("run", "--source", shop.url, "--as-of", "2024-01-05", "--json")
    assert [(each["asset"], each["blocked"], bool(each["unreachable"])) for each in ran.json] == [
        ("lost", False, True),
        ("raw", True, False),
        ("stores", False, False),
    ]
    [reason] = evaluate_gate("stores", upstream=True, ledger=ledger).reasons
    assert (reason.asset, reason.faults[0].owner) == ("raw", "ann")
    assert dq("run", "lost").status == 2
    assert "did you mean 'stores'" in dq("run", "store").err


def test_run_says_that_an_earlier_day_is_still_blocked_and_when_it_heals(dq, shop, tmp_path, caplog):
    shop.execute("CREATE TABLE t (day DATE, id INTEGER)", "INSERT INTO t VALUES ('2024-01-01', 1), ('2024-01-01', 1)")
    project(tmp_path, f"source: {shop.url}\nassets:\n  t: {{by: day, rules: {UNIQUE}}}")
    assert dq("run", "--as-of", "2024-01-01", "--run-id", "first").status == 1
    shop.execute("INSERT INTO t VALUES ('2024-01-02', 2)")
    ran = dq("run", "--as-of", "2024-01-02", "--markdown", "pr.md")
    assert (ran.status, "STILL BLOCKED" in ran.out, "passed" in ran.out) == (0, True, False)
    assert "An earlier run blocked 2024-01-01" in ran.out
    assert "still blocked" in (tmp_path / "pr.md").read_text()
    shop.execute("UPDATE t SET id = 3 WHERE rowid = 1")
    with caplog.at_level("INFO"):
        ran = dq("run", "--as-of", "2024-01-03")
    assert "t: Checked slice 2024-01-01 of run first again: it passes" in ran.out
    assert "BLOCKED" not in ran.out and "again" not in caplog.text


def test_run_names_an_input_that_looks_misspelt(dq, shop, tmp_path):
    stores = f"stores: {{upstream: [regoins, weather], rules: {UNIQUE}}}"
    project(tmp_path, f"source: {shop.url}\nassets:\n  regions:\n  {stores}")
    notes = dq("run").err
    assert "'regoins' of stores is not in the project or the ledger (did you mean 'regions'?)" in notes
    assert "weather" not in notes


def test_a_review_at_a_terminal_goes_from_file_to_file_until_it_is_quit(dq, shop, monkeypatch):
    dq("init", shop.url, "--tables", "carriers,regions,stores")
    first = len(Project(".")["carriers"].ruleset().rules)
    typed = io.StringIO("r\n\n" * (first + 1) + "q\nr\n\n")
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    dq("review", "dq.yaml")
    reviewed = [sum(bool(rule.review) for rule in entry.ruleset().rules) for entry in Project(".").entries()]
    assert reviewed == [first, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "list the assets by name"),
        ("assets: [a]", "list the assets by name"),
        ("conn: a\nassets: {}", r"dq.yaml:1: unknown key 'conn'; did you mean 'conn_id'"),
        ("assets:\n  a: {tabel: t}", r"dq.yaml:2: asset 'a': unknown key 'tabel'; did you mean 'table'"),
        ("assets:\n  a:\n    every: 1", r"dq.yaml:3: asset 'a': every is 1; it takes a period"),
        ("defaults: {every: daily}\nassets: {}", r"dq.yaml:1: defaults: every: 'daily' is not a duration"),
        ("assets:\n  a: a.yaml", r"dq.yaml:2: asset 'a': give keys"),
        ("assets:\n  a: {}\n  a: {}", r"dq.yaml:3: the key 'a' is also on line 2"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(ProjectError, match=message):
        Project(project(tmp_path, text)).entries()


@pytest.mark.service
@pytest.mark.parametrize("variable", ["DQ_TEST_POSTGRES_URL", "DQ_TEST_MARIADB_URL"])
def test_a_server_lists_a_schemas_tables_by_names_that_a_check_takes(dq, tmp_path, variable):
    url, schema = os.environ[variable], f"dq_{uuid4().hex[:8]}"
    engine, odd = create_engine(url), json.dumps("Order Lines").replace('"', "`" if "MARIADB" in variable else '"')
    with engine.begin() as connection:
        connection.execute(text(f"CREATE SCHEMA {schema}"))
        connection.execute(text(f"CREATE TABLE {schema}.{odd} (id INTEGER)"))
    try:
        assert list_tables(url, schema) == {"Order Lines": f"{schema}.{odd}"}
        assert "Order Lines" not in list_tables(url)
        assert dq("init", url, "--schema", schema, "-o", tmp_path, "--json").json["added"] == ["Order Lines"]
    finally:
        with engine.begin() as connection:
            connection.execute(text(f"DROP SCHEMA {schema}" + " CASCADE" * ("POSTGRES" in variable)))
        engine.dispose()


def test_run_fails_and_says_so_while_an_asset_has_no_rule_in_force(dq, shop, tmp_path):
    drafted = "[{column: id, check: unique, confidence: observed}]"
    project(tmp_path, f"source: {shop.url}\nassets:\n  regions: {{rules: {UNIQUE}}}\n  stores: {{rules: {drafted}}}")
    for assets in (["stores"], []):
        ran = dq("run", *assets)
        assert ran.status == 2 and "no rule is in force for stores," in ran.err and "dq review" in ran.err
    assert dq("run", "regions").status == 0
