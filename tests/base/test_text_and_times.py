import subprocess
import sys
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dq_ledger import DQError
from dq_ledger.base.text import score_text, table
from dq_ledger.base.times import parse_duration, to_utc


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1H 30m", 5400), (" 1.5 days", 129_600), ("2w", 1_209_600)]
)
def test_durations_are_read_as_people_type_them(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "24", "-1h", "0s", "3 months", "1h30", "1e9d", "99999w", "3M", 90])
def test_a_duration_that_is_ambiguous_or_absurd_is_refused(text):
    with pytest.raises(DQError, match="duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    "text", ["2024-01-31+02:00", "2024-01-31T06.30", "2024-01-31T06:30.5", "20240131106", "31.1.24"]
)
def test_a_time_that_python_would_misread_is_refused(text):
    with pytest.raises(DQError, match="is not a date or time"):
        to_utc(text)


@given(
    st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)),
    st.integers(-1439, 1439),
    st.sampled_from("T "),
)
def test_any_iso_time_is_read_exactly(local, minutes, separator):
    moment = local.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert to_utc(moment.isoformat(separator)) == moment


@given(st.text("0123456789.-:+ TZwdhmsé٣", max_size=30))
def test_any_text_gives_a_value_or_our_error(text):
    with suppress(DQError):
        assert parse_duration(text) > timedelta(0)
    with suppress(DQError):
        assert to_utc(text).utcoffset() == timedelta(0)


def test_a_score_that_misses_a_bound_never_prints_as_that_bound():
    assert [score_text(score) for score in (1, 0, 0.95, 0.949999, 0.29)] == ["1.00", "0.00", "0.95", "0.9499", "0.29"]


def test_a_cell_cannot_steer_the_terminal_or_forge_a_row():
    assert table(["name"], [["a\x1b[2J\nb"]]).splitlines()[2:] == ["a\\x1b[2J b"]


def test_freezing_time_loads_none_of_the_package():
    script = "import sys, dq_ledger, freezegun; freezegun.freeze_time('2024-01-05').start(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith("dq_ledger")] == ["dq_ledger"]
