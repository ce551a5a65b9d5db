import json
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.batches import orders, raised, spoiled

from dq_ledger import DQError, run_checks, screen
from dq_ledger.engine.rejects.dead_letter import read_dead_letter

BAD = spoiled(orders(), "email", None, 190)
RULES = {"name": "r", "rules": [{"column": "email", "check": "not_null"}]}


@pytest.fixture(params=["screen", "check"])
def block(request, ledger, tmp_path):
    """Screens or checks the data, with a dead letter."""

    def run(data, dead_letter=tmp_path / "dead"):
        if request.param == "screen":
            return screen(data, "s", ledger=ledger, dead_letter=dead_letter)
        return run_checks(RULES, data, asset="a", ledger=ledger, dead_letter=dead_letter)

    return run


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_only_a_blocked_batch_is_kept(block, tmp_path):
    assert block(orders()).dead_letter is None and not (tmp_path / "dead").exists()
    report = block(iter(BAD))
    assert lines(report.dead_letter) == BAD and report.task_run.dead_letter == report.dead_letter
    assert Path(report.dead_letter).stat().st_mode & 0o777 == 0o600


def test_a_dead_letter_replays_to_the_same_verdict(ledger, tmp_path):
    first = screen(BAD, "s", ledger=ledger, dead_letter=tmp_path / "dead")
    assert raised(screen(first.dead_letter, "s", ledger=ledger)) == raised(first) == {"null_rate email": "BLOCK"}


def test_rows_that_are_ragged_or_no_dicts_are_kept_too(block):
    rows = [{"a": Decimal("1.10"), (1, 2): date(2024, 1, 2)}, "stray", {"b": [{"c": "\ud800"}]}]
    assert lines(block(rows).dead_letter) == [{"a": "1.10", "1_2": "2024-01-02"}, "stray", rows[2]]


@pytest.mark.parametrize("folder", ["dead", "memory://typed"])
def test_values_come_back_with_their_types(block, tmp_path, folder):
    values = [Decimal("1.10"), "1.10", date(2024, 1, 2), "2024-01-02", datetime(2024, 1, 2, 3, tzinfo=UTC), time(1)]
    values += [timedelta(-1, 5, 7), b"\xff", UUID(int=1), 1, 1.0, True, float("inf"), [{"at": datetime(2024, 1, 2)}]]
    rows = [{"email": None, "x": value, "": 1} for value in values]
    assert repr(read_dead_letter(block(rows, folder if ":" in folder else tmp_path / folder).dead_letter)) == repr(rows)


def test_a_huge_number_does_not_cost_the_dead_letter(block):
    rows = [{"email": None, "x": 10**5000}]
    assert read_dead_letter(block(rows).dead_letter) == rows


def test_an_edited_dead_letter_keeps_its_edits_and_gives_no_row_anothers_types(block):
    path = Path(block([{"email": None, "x": Decimal(n)} for n in (1, 2)]).dead_letter)
    assert block(path.parent).task_run.rows == 2
    path.write_text(path.read_text().replace('"2"', '"two"'))
    assert [row["x"] for row in read_dead_letter(path)] == [Decimal(1), "two"]
    path.write_text(path.read_text().splitlines()[1])
    with pytest.raises(DQError, match="had 2 rows and has 1"):
        read_dead_letter(path)


@pytest.mark.parametrize(
    ("data", "kept"),
    [
        ({"a": "xy", "b": "zw"}, [{"a": "xy", "b": "zw"}]),
        ({"a": [1, 2], "b": [1]}, [{"a": [1, 2], "b": [1]}]),
        ({"email": [None, None]}, [{"email": None}] * 2),
        ([{1: 1, "1": 2}], [{"1_": 1, "1": 2}]),
    ],
)
def test_no_value_of_an_odd_dict_is_lost(block, data, kept):
    assert lines(block(data).dead_letter) == kept


def test_a_frame_with_a_mixed_column_keeps_what_tells_its_values_apart(block):
    rows = [{"id": n, "email": None, "amount": "12" if n % 2 else 12} for n in range(4)]
    assert read_dead_letter(block(pd.DataFrame(rows).set_index("id")).dead_letter) == rows


def test_an_iterator_that_breaks_off_is_recorded_and_what_it_gave_is_kept(block, ledger, tmp_path):
    def rows():
        yield from BAD[:3]
        raise ConnectionError("secret")

    with suppress(ConnectionError):
        block(rows())
    [kept], record = (tmp_path / "dead").iterdir(), max(Path(ledger.location, "runs").rglob("*.jsonl"))
    assert lines(kept) == BAD[:3]
    assert "broke off after 3 rows (ConnectionError)" in record.read_text() and "secret" not in record.read_text()


def test_a_screen_passes_the_iterators_error_on(ledger):
    with pytest.raises(ZeroDivisionError):
        screen(({"a": 1 / n} for n in (1, 0)), "s", ledger=ledger)


@pytest.mark.parametrize(
    "text", ['[{"email": "secret"}]', ' {"email": "secret"}', "id,email\r\n1,secret", "<a>secret</a>"]
)
def test_data_given_as_text_is_not_recorded_as_a_path(block, ledger, text):
    with pytest.raises(DQError, match="looks like the data itself") as caught:
        block(text)
    assert "secret" not in str(caught.value) and not list(Path(ledger.location).rglob("*.jsonl"))


class ReadOnce:
    def __init__(self, rows):
        self.__arrow_c_stream__ = pa.Table.from_pylist(rows).to_reader(7).__arrow_c_stream__


@pytest.mark.parametrize("form", [pd.DataFrame, ReadOnce, lambda rows: pa.Table.from_pylist(rows).to_reader(7)])
def test_a_frame_is_kept_as_parquet(block, form):
    assert pq.read_table(block(form(BAD)).dead_letter).to_pylist() == BAD


def test_files_are_copied_as_they_are_and_are_no_part_of_the_next_batch(block, tmp_path):
    files = {"day=1/a.csv": b"id;email\r\n1;\r\n", "day=2/a.csv": b"id;email\r\n2;\r\n"}
    for name, text in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        (tmp_path / "in" / name).write_bytes(text)
    for _ in range(2):
        copy = Path(block(tmp_path / "in", tmp_path / "in/dead").dead_letter)
        assert {str(file.relative_to(copy)): file.read_bytes() for file in copy.rglob("*.csv")} == files
    assert block(copy).task_run.rows == 2
    assert Path(block(tmp_path / "in/day=1/a.csv").dead_letter).read_bytes() == files["day=1/a.csv"]


def test_it_may_be_at_a_url(block):
    assert fsspec.filesystem("memory").cat(block(BAD, "memory://dead").dead_letter).count(b"\n") == len(BAD)


def test_a_dead_letter_that_cannot_be_written_loses_no_verdict(block, tmp_path):
    (tmp_path / "dead").write_text("a file")
    report = block(BAD)
    assert (report.task_run.blocked, report.dead_letter) == (True, None)
    assert "The dead letter was not written" in str(report)


def test_it_may_not_lie_in_the_ledger(block, ledger):
    with pytest.raises(DQError, match="lies in the ledger"):
        block(BAD, f"{ledger.location}/dead")


def test_a_table_has_none(tmp_path):
    with pytest.raises(DQError, match="use quarantine"):
        run_checks(RULES, "sqlite://", table="t", dead_letter=tmp_path)
