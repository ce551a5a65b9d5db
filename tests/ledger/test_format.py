"""docs/ledger-format.md is enough to read a ledger, and a ledger of each format version is readable for ever.

The ledgers under fixtures/ are never written again: a new format version adds one.
"""

import re
import shutil
from hashlib import sha256
from pathlib import Path

import duckdb
import pytest
from support.damage import edit, file_of, lines_of, reseal
from support.histories import record, results

from dq_ledger import connect, evaluate_gate, waive
from dq_ledger.ledger import baselines, decisions, profiles, repair, runs, waivers
from dq_ledger.ledger.events import FORMAT_VERSION, Record
from dq_ledger.ledger.verify import verify

FIXTURES = Path(__file__).with_name("fixtures")
SPEC = (Path(__file__).parents[2] / "docs/ledger-format.md").read_text()
QUERIES = dict(re.findall(r'```sql title="(\w+)\.sql"\n(.*?)```', SPEC, re.DOTALL))
# Each run of the fixtures, with its score. The failed first attempt of r1 is superseded, and r4 is only staged.
SCORES = {"c1": 1.0, "r0": 1.0, "r1": 0.875, "r2": 1.0, "r3": 0.5}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request, ledger, monkeypatch):
    shutil.copytree(FIXTURES / f"format-{request.param}", ledger.location)
    monkeypatch.chdir(Path(ledger.location).parent)
    return ledger


def plain(name):
    with duckdb.connect() as database:
        return database.execute(QUERIES[name]).fetchall()


def test_an_old_ledger_is_whole_and_has_every_kind(old):
    assert [audit.problems for audit in verify(old)] == [[]] * 4
    kinds = {line["kind"] for file in Path(old.location).rglob("*.jsonl") for line in lines_of(file.read_bytes())}
    first = "decision lineage load_failure repair result retirement revocation task_run waiver"
    added = "check_skip check_start upgrade" if Path(old.location, "faults").exists() else ""
    assert kinds == {*first.split(), *added.split()}


def test_an_old_ledger_is_judged_and_appended_to(old):
    decision = evaluate_gate("orders", ledger=old, min_score=0.95, last=3, record=True)
    assert [(run.run_id, run.score) for run in decision.window] == [("r1", 0.875), ("r2", 1.0), ("r3", 0.5)]
    assert (decision.open, decision.position) == (False, 3)
    last = old.chain(runs.RUNS, "orders").last_position()
    assert record(old, "new").position == last + 1
    waive("orders", before="2025-01-01", reason="the lost object is older", ledger=old)
    assert evaluate_gate("orders", ledger=old, min_score=0.95).open


def test_plain_duckdb_reads_what_the_views_show(old):
    assert {run_id: score for _, _, run_id, score, _ in plain("runs")} == SCORES
    record(old, "new", results(blocking=1))
    with connect(old) as views:
        assert set(plain("runs")) == set(views.sql("SELECT asset, dag_id, run_id, score, blocked FROM runs").fetchall())
        shown = views.sql("SELECT asset, position, run_id, rule, status, observed FROM rule_history").fetchall()
    assert len(plain("results")) >= 37
    assert set() < set(shown) <= set(plain("results"))


def test_plain_duckdb_checks_the_hashes(old):
    assert plain("edited") == []
    edit(file_of(old, 4))
    assert [Path(name).resolve() for (name,) in plain("edited")] == [file_of(old, 4).resolve()]


def test_paths_are_as_the_spec_says(old):
    key = "asset_key=kunden-" + sha256("Kunden/顧客".encode()).hexdigest()[:16]
    assert Path("ledger/runs", key, "block=0000000/0000000001.jsonl").exists()
    assert Path("ledger/run_starts", key, sha256(b'[null,"c1"]').hexdigest()[:20]).read_text() == "1\n"


def test_the_spec_names_every_field_and_kind():
    values = [
        value for module in (runs, decisions, waivers, baselines, profiles, repair) for value in vars(module).values()
    ]
    models = [value.model_fields for value in values if isinstance(value, type) and issubclass(value, Record)]
    kinds = {fields["kind"].default for fields in models if "uid" in fields and not fields["kind"].is_required()}
    assert {name for name in kinds.union(*models) if f"`{name}`" not in SPEC} == set()


def test_a_later_releases_reason_code_or_action_is_no_damage(ledger):
    evaluate_gate("orders", ledger=ledger, min_score=1, record=True)
    reason = {"code": "too_costly", "cause": "too_costly", "asset": "orders", "message": "new"}
    reseal(file_of(ledger, 1, stream=decisions.DECISIONS), reasons=[reason], action="escalate")
    assert evaluate_gate("orders", ledger=ledger, min_score=1, record=True).position == 2
    assert [audit.problems for audit in verify(ledger)] == [[]]
