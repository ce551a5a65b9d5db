import resource
import subprocess
import sys
from pathlib import Path

import pytest
from support.histories import record
from support.views import file_of


def test_compact_says_what_it_did(dq, ledger):
    record(ledger, "r1")
    assert "now cover 1 event of 1 asset" in dq("compact").out
    assert "Nothing is new" in dq("compact").out
    record(ledger, "r2")
    assert dq("compact", "--json").json.items() >= {"assets": 1, "events": 2, "damage": []}.items()


def test_compact_tells_of_damage(dq, ledger):
    record(ledger, "r1")
    record(ledger, "r2")
    file_of(ledger, 1).write_text("")
    assert "0000000001.jsonl is truncated" in dq("compact").err


def test_a_ledger_that_takes_no_segments_gets_a_message(dq, ledger):
    record(ledger, "r1")
    Path(ledger.location, "segments").touch()
    ran = dq("compact")
    assert (ran.status, "Traceback" in ran.err) == (2, False)


@pytest.mark.parametrize("room", [100, 2_000])
def test_a_full_temporary_disk_gets_a_message(ledger, room):
    record(ledger, "r1")
    ran = subprocess.run(
        [Path(sys.executable).with_name("dq"), "compact", "--ledger", ledger.location],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, "Traceback" in ran.stderr) == (2, False)
    assert "point TMPDIR at one that has room" in ran.stderr
