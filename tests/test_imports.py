import subprocess
import sys

PARSED = """
import sys
from airflow.sdk import DAG, Asset, task
task.python
before = set(sys.modules)

from dq_ledger import DataQualitySensor, DQCheckOperator, DQCompactOperator, DQRule, QualityPolicy, RuleSet
from dq_ledger import DQScreenOperator, asset_quality, mark_unchecked, promote, record_lineage, require_quality
from dq_ledger import DQLearnOperator, DQProfileOperator

rules = RuleSet(name="r", rules=[DQRule(check="expression", sql="a < b"), DQRule(column="a", check="between", min=1)])
orders = asset_quality(Asset("orders"), ruleset=rules, conn_id="c", table="t")
with DAG("d"):
    DQCheckOperator(task_id="check", asset=orders, post_execute=promote(orders))
    task.dq_check(asset=orders)(lambda: None)
    require_quality(orders, QualityPolicy(min_score=1, upstream=True))
    DataQualitySensor(task_id="sense", asset=orders, min_score=1)
    DQCompactOperator(task_id="compact")
    DQProfileOperator(task_id="profile", asset=orders)
    DQLearnOperator(task_id="learn", asset=orders, draft_path="r.yaml")
    DQScreenOperator(task_id="screen", source="s", data_path="s.csv", thresholds={"null_rate_warn": 0.1})
    task.dq_screen(source="s")(lambda: None)
print("loaded:", *(set(sys.modules) - before))
"""


def loaded_by(program):
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return set(ran.stdout.rpartition("loaded:")[2].split())


def test_parsing_a_dag_loads_no_heavy_library_and_nothing_that_reaches_the_ledger():
    loaded = loaded_by(PARSED)
    assert "dq_ledger.airflow.gate_operator" in loaded
    assert loaded.isdisjoint({"duckdb", "sqlglot", "pyarrow", "fsspec", "openlineage", "dq_ledger.ledger.ledger"})


def test_a_dag_that_names_a_rule_file_loads_no_checks():
    loaded = loaded_by("""
import sys
from airflow.sdk import DAG, Asset, task
from dq_ledger import DQCheckOperator, asset_quality, require_quality
orders = asset_quality(Asset("orders"), ruleset="orders.yaml", conn_id="c", table="t")
with DAG("d"):
    DQCheckOperator(task_id="check", asset=orders) >> require_quality(orders)
    task.dq_check(asset=orders)(lambda: None)
print("loaded:", *sys.modules)
""")
    assert "dq_ledger.airflow.check_decorator" in loaded and "dq_ledger.rules" not in loaded


def test_checks_and_gates_outside_airflow_do_not_load_it(tmp_path):
    loaded = loaded_by(f"""
import sys
from dq_ledger import evaluate_gate, run_checks
rules = {{"name": "r", "rules": [{{"column": "a", "check": "not_null"}}]}}
run_checks(rules, [{{"a": 1}}], asset="a", ledger={str(tmp_path)!r})
assert evaluate_gate("a", ledger={str(tmp_path)!r}, min_score=1).open
print("loaded:", *sys.modules)
""")
    assert "duckdb" in loaded and loaded.isdisjoint({"airflow", "openlineage"})
