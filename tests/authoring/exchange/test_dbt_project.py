"""A whole dbt project, imported in one call."""

import json

import pytest
import yaml
from support.peers import run_dbt, write_dbt_project

from dq_ledger import DQError, run_checks
from dq_ledger.authoring.exchange.from_dbt import import_dbt_project

PROJECT = {
    "dbt_project.yml": """
name: shop
profile: shop
flags: {send_anonymous_usage_stats: false}
models: {shop: {mart: {+schema: marts}}}
data_tests: {shop: {+severity: warn}}
""",
    "seeds/raw.csv": "id,amount\n1,10\n2,-3\n2,8\n",
    "models/staged.sql": "select * from {{ ref('raw') }} {# not {{ ref('mart') }} #}",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('staged') }}",
    "models/mart.sql": "{{ config(alias='Sales') }} select * from {{ ref('inlined') }} where amount > 0",
    "macros/is_even.sql": "{% test is_even(model, column_name) %}"
    "select * from {{ model }} where {{ column_name }} % 2 = 1{% endtest %}",
    "macros/looped.sql": "{% test looped(model) %}select 1 {% if true %}where false{% endif %}{% endtest %}",
    "tests/no_row_is_lost.sql": "{{ config(severity='error') }} -- by id\n"
    "select id, amount from {{ ref('staged') }} except select id, amount from {{ ref('mart') }}",
    "models/empty.yml": "",
    "models/schema.yml": """
sources: [{name: shop, schema: main, tables: [{name: feed, identifier: raw}]}]
models:
  - name: staged
    data_tests: [looped]
    columns:
      - {name: id, data_tests: [{unique: {name: once, config: {severity: error}}}, not_null, is_even]}
      - {name: amount, data_tests: [{relationships: {arguments: {to: "ref('mart')", field: amount}}}]}
  - {name: inlined, columns: [{name: id, data_tests: [not_null]}]}
  - name: mart
    columns: [{name: id, data_tests: [{relationships: {arguments: {to: "source('shop', 'feed')", field: id}}}]}]
""",
}


@pytest.mark.service
def test_a_parsed_project_gives_tables_lineage_and_dbts_verdicts(dq, tmp_path):
    target = run_dbt(tmp_path, PROJECT, {"run": ["build", "--exclude-resource-type", "test"], "test": ["test"]})["test"]
    told = dq("import", "dbt", tmp_path, "-o", tmp_path / "quality", "--json").json
    assets = yaml.safe_load((tmp_path / "quality/dq.yaml").read_text())["assets"]
    assert assets == {
        "raw": {"table": "main.raw"},
        "shop.feed": {"table": "main.raw"},
        "staged": {"table": "main.staged", "upstream": ["raw"], "rules": "rules/staged.yaml"},
        "mart": {"table": 'main_marts."Sales"', "upstream": ["staged"], "rules": "rules/mart.yaml"},
    }
    assert [each["name"] for each in told["left_out"]] == ["the tests of inlined", "looped()"]
    ours = {
        (name, result.rule): result.status
        for name in ("staged", "mart")
        for result in run_checks(
            tmp_path / "quality" / assets[name]["rules"],
            f"duckdb:///{tmp_path}/shop.duckdb",
            table=assets[name]["table"],
        ).results
    }
    results = json.loads((target / "run_results.json").read_text())["results"]
    theirs = {each["unique_id"].split(".")[2].split("__")[0]: each["status"] for each in results}
    assert ours == {
        ("staged", "once"): theirs["once"],
        ("staged", "id_not_null"): theirs["not_null_staged_id"],
        ("staged", "id_is_even"): theirs["is_even_staged_id"],
        ("staged", "amount_references"): theirs["relationships_staged_amount"],
        ("mart", "id_references"): theirs["relationships_mart_id"],
        ("mart", "no_row_is_lost"): theirs["no_row_is_lost"],
    }
    assert set(ours.values()) == {"pass", "warn", "fail"}
    (tmp_path / "models/schema.yml").touch()
    assert import_dbt_project(tmp_path).left_out[-1]["name"] == "the changes to schema.yml"


def test_a_project_that_dbt_has_not_parsed_is_read_from_its_files(tmp_path):
    write_dbt_project(tmp_path, PROJECT)
    found = import_dbt_project(tmp_path)
    assert {name: (asset.upstream, len(asset.found.rules)) for name, asset in found.assets.items()} == {
        "raw": ([], 0), "shop.feed": ([], 0), "staged": (["raw"], 3), "inlined": (["staged"], 1),
        "mart": (["inlined"], 1),
    }  # fmt: skip
    assert found.assets["mart"].found.rules[0].to == "main.raw"
    assert all("run `dbt parse`" in each["reason"] for each in found.left_out) and len(found.left_out) == 3


def test_importing_again_loses_no_edit(tmp_path):
    write_dbt_project(tmp_path, PROJECT)
    for _ in range(2):
        import_dbt_project(tmp_path, tmp_path / "quality")
    edited, removed = tmp_path / "quality/dq.yaml", tmp_path / "quality/rules/mart.yaml"
    edited.write_text("conn_id: warehouse\n" + edited.read_text())
    removed.unlink()
    with pytest.raises(DQError, match=r"dq\.yaml exists"):
        import_dbt_project(tmp_path, tmp_path / "quality")
    assert edited.read_text().startswith("conn_id") and not removed.exists()
