"""The examples in docstrings run, and each public name lists the arguments that it takes."""

import dataclasses
import doctest
import inspect
import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pytest
from airflow.sdk import DAG, Asset, task
from deltalake import write_deltalake
from pyarrow import parquet
from pydantic import BaseModel

import dq_ledger
from dq_ledger.airflow.check_decorator import dq_check
from dq_ledger.airflow.screen_operator import dq_screen

SOURCE = Path(dq_ledger.__file__).parent
PUBLIC = {name: getattr(dq_ledger, name) for name in dq_ledger.__all__} | {"dq_check": dq_check, "dq_screen": dq_screen}
# Users are given these, and do not make them.
RESULTS = ("Alert", "Decision", "Profile", "Report", "ScreenReport", "Waiver")
# Arguments that an operator inherits, but that mean nothing to it.
NOT_FOR = {
    "DQScreenOperator": """asset ruleset rules column_mapping checks accept_none table database hook_params
        partition_clause query_timeout staged whole recheck every reads view quarantine quarantine_conn_id
        quarantine_limit diagnose"""
}
# Arguments that are taken by way of `**`.
HANDED_ON = {
    "require_quality": inspect.signature(dq_ledger.DQGateOperator.__init__).parameters,
    "DataQualitySensor": ["on_close"],
    "RuleSet": ["name", "owner", "allow_empty", "include"],
}
EXAMPLES = [
    found
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text()
    for found in doctest.DocTestFinder().find(import_module(".".join(path.relative_to(SOURCE.parent).parts)[:-3]))
    if found.examples
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with the files that examples name."""
    folder = tmp_path_factory.mktemp("examples")
    rows = [{"id": n, "day": date(2024, 1, 1 + n // 50), "customer_id": n % 20, "amount": n % 40} for n in range(200)]
    parquet.write_table(pa.Table.from_pylist(rows), folder / "orders.parquet")
    parquet.write_table(pa.table({"id": range(20)}), folder / "customers.parquet")
    write_deltalake(folder / "lake/orders", pa.Table.from_pylist(rows))
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript('CREATE TABLE orders (id INT); CREATE TABLE "Order Lines" (id INT)')
    (folder / "orders.yaml").write_text(
        "rules: [{column: id, check: unique}, {column: amount, check: between, min: 0}]"
    )
    (folder / "dq.yaml").write_text("assets: {orders: {data_path: orders.parquet, rules: orders.yaml}}")
    (folder / "target").mkdir()
    for name, artifact in dbt_artifacts().items():
        (folder / "target" / name).write_text(json.dumps(artifact))
    return folder


def dbt_artifacts():
    def metadata(schema):
        return {
            "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{schema}.json",
            "generated_at": "2024-01-05T00:00:00Z",
            "invocation_id": "build-1",
            "adapter_type": "duckdb",
            "project_name": "shop",
        }

    nodes = {
        f"model.shop.{name}": {
            "unique_id": f"model.shop.{name}",
            "resource_type": "model",
            "package_name": "shop",
            "name": name,
            "schema": "main",
            "config": {"materialized": "table"},
            "depends_on": {"nodes": inputs},
        }
        for name, inputs in {"raw_orders": [], "orders": ["model.shop.raw_orders"]}.items()
    }
    results = [{"unique_id": node, "status": "success"} for node in nodes]
    return {
        "manifest.json": {"metadata": metadata("manifest/v12"), "nodes": nodes, "sources": {}},
        "run_results.json": {"metadata": metadata("run-results/v6"), "args": {"which": "build"}, "results": results},
    }


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name.removeprefix("dq_ledger."))
def test_the_example_runs_and_gives_what_it_shows(example, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("DQ_LEDGER", "ledger")
    orders = dq_ledger.asset_quality(Asset("orders"), ruleset="orders.yaml", conn_id="warehouse", table="orders")
    example.globs |= PUBLIC | {"Asset": Asset, "DAG": DAG, "task": task, "orders": orders}
    assert not doctest.DocTestRunner(verbose=False).run(example).failed


def section(thing, title):
    """The entries under a Google-style heading, by name."""
    found = re.search(rf"^{title}:\n((?:    .*\n?)+)", inspect.getdoc(thing), re.MULTILINE)
    return dict(re.findall(r"^    \**(\w+): (.*(?:\n        .*)*)", found[1], re.MULTILINE)) if found else {}


def parameters(thing):
    """What a function takes; for a class, also what it hands on to its bases in this package."""
    if not inspect.isclass(thing):
        return dict(inspect.signature(thing).parameters)
    found = dict.fromkeys(thing.model_fields) if issubclass(thing, BaseModel) else {}
    for base in thing.__mro__:
        if base.__module__.startswith("dq_ledger.") and "__init__" in vars(base):
            found |= inspect.signature(base.__init__).parameters
    return {name: each for name, each in found.items() if name != "self"}


def documented(thing):
    """Its own arguments, and those of each public name that its `**` entry refers to."""
    own = section(thing, "Args")
    referred = [PUBLIC[name] for name in re.findall(r"`(\w+)`", own.get("kwargs", "")) if name in PUBLIC]
    return set(own).union(*map(documented, referred))


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - RESULTS))
def test_args_lists_what_the_signature_takes(name):
    taken, listed = parameters(PUBLIC[name]), section(PUBLIC[name], "Args")
    named = {key for key, each in taken.items() if each is None or each.kind is not each.VAR_KEYWORD}
    assert not named - documented(PUBLIC[name]) - set(NOT_FOR.get(name, "").split())
    assert not listed.keys() - taken.keys() - {"kwargs", *HANDED_ON.get(name, ())}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_lists_attributes_that_it_has(name):
    result = PUBLIC[name]
    fields = (
        result.model_fields if issubclass(result, BaseModel) else [each.name for each in dataclasses.fields(result)]
    )
    listed = section(result, "Attributes")
    assert listed and not listed.keys() - {*fields, *dir(result)}


def test_each_public_name_but_an_error_has_an_example():
    lacking = [name for name, thing in PUBLIC.items() if "Examples:" not in thing.__doc__]
    assert all(name.endswith(("Error", "Warning")) for name in lacking), lacking
