from pathlib import Path

import pytest


@pytest.fixture
def batch(tmp_path):
    def write(missing):
        lines = [f"{n},{'' if n < missing else f'secret{n}'}" for n in range(100)]
        (tmp_path / "batch.csv").write_text("\n".join(["id,e.mail", *lines]))
        return tmp_path / "batch.csv"

    return write


def test_it_exits_with_1_only_on_block(dq, batch, tmp_path):
    ran = [dq("screen", batch(n), "--name", "s", "--json", "--dead-letter", tmp_path / "dead") for n in (0, 12, 90)]
    assert [(each.status, each.json["status"]) for each in ran] == [(0, "PASS"), (0, "WARN"), (1, "BLOCK")]
    told = ran[2].json
    assert {"health_score", "decision", "drift", "latency_ms"} < told.keys() and told["asset"] == "source/s"
    assert told["issues"]["null_rate"]["e.mail"]["observed"] == 0.9
    assert Path(told["dead_letter"]).read_text() == batch(90).read_text()
    assert dq("gate", "source/s", "--min-score", "0.5").status == 1


def test_a_blocked_first_batch_can_be_accepted(dq, batch):
    first = dq("screen", batch(90), "--name", "s")
    assert first.status == 1 and "--rebaseline" in first.out
    assert "now the baseline" in dq("screen", batch(90), "--name", "s", "--rebaseline").out
    assert dq("screen", batch(90), "--name", "s").status == 0


def test_a_batch_is_recorded_with_what_it_was_built_from(dq, batch):
    dq("screen", batch(5), "--name", "s", "--upstream", "crm")
    assert dq("sql", "SELECT asset, upstream FROM lineage_edges", "--json").json == [
        {"asset": "source/s", "upstream": "crm"}
    ]


def test_thresholds_hold_for_one_call_unless_they_are_saved(dq, batch):
    def status(*more):
        return dq("screen", batch(5), "--name", "s", *more).status

    strict = ("--threshold", "e.mail.null_rate_warn=1%", "--fail-on", "warn")
    assert [status(*strict), status(), status(*strict, "--save-thresholds"), status()] == [1, 0, 1, 1]


@pytest.mark.parametrize(("more", "said"), [((), "no file matches"), (("--threshold", "x"), "KEY=VALUE")])
def test_it_exits_with_2_if_it_cannot_run(dq, tmp_path, more, said):
    ran = dq("screen", tmp_path / "none.csv", "--name", "s", *more)
    assert (ran.status, ran.out) == (2, "") and said in ran.err
