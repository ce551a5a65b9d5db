"""Messages are recorded, so names that may be data stay out of them."""

import gzip
import shutil
from types import SimpleNamespace

import pytest
from support.file_checks import observed, refusal, report

from dq_ledger import Ledger, profile, screen


def test_the_first_row_of_a_file_without_a_header_is_not_listed_as_its_columns(tmp_path):
    (path := tmp_path / "patients.csv").write_text("Ann Lee,diabetes\nBob Ray,asthma\n")
    assert observed(path, "not_null", "patient") == (
        "there is no column 'patient'; if the file has no header, name its columns with the reader option columns"
    )


@pytest.mark.parametrize("text", ["Ann Lee,diabetes\nBob Ray,asthma\n", "Ann Lee,NA\nBob Ray,7\n"])
def test_the_first_row_of_a_file_without_a_header_stays_out_of_the_ledger(tmp_path, text):
    rules = [
        {"check": "schema", "columns": ["patient"], "allow_extra": False, "severity": "warn"},
        {"check": "schema_drift"},
    ]
    keys = {"asset": "patients", "ledger": Ledger(tmp_path / "ledger")}
    for day, each in enumerate((text, text.replace("Ann", "Eve")), 1):
        (path := tmp_path / "patients.csv").write_text(each)
        schema, drift = report(path, *rules, as_of=f"2024-01-0{day}", **keys).results
    assert "column 2 is not expected; if the file has no header" in schema.message
    assert (schema.observed, drift.observed) == (3, 2)
    recorded = [each.read_text() for each in (tmp_path / "ledger").rglob("*.jsonl")]
    assert recorded
    assert "Lee" not in "".join(recorded)


@pytest.mark.parametrize(
    "text",
    [
        "Ann Smith,Berlin,unknown\nBob Ray,Paris,34\nCy Doe,Rome,51\n",
        "Ann Smith,Berlin,withheld\nBob Ray,Paris,2024-01-01\n",
        "ANN SMITH,BERLIN,N.A.\nBOB RAY,PARIS,34\n",
        "Ann Smith,Berlin,Secret\nBob Ray,Berlin,34\n",
        "Ann Smith,Berlin\nBob Ray,Paris\n",
        "Ann Smith,Berlin\n",
        "Smith,Berlin,Withheld\nRay,Paris,34\n",
        "smith,berlin,refused\nray,paris,34\n",
        "Smith,Berlin,No value\nRay,Paris,34\n",
    ],
)
def test_no_cell_is_recorded_as_a_name_by_a_check_a_screen_or_a_profile(saved, tmp_path, text):
    path, ledger = saved(text), Ledger(tmp_path / "ledger")
    rules = [{"check": "schema", "columns": ["a"], "allow_extra": False}, {"check": "not_null", "column": "a"}]
    report(path, *rules, {"check": "schema_drift"}, asset="people", ledger=ledger)
    screen(path, source="people", ledger=ledger)
    profile(path, asset="people", ledger=ledger)
    recorded = "".join(each.read_text() for each in (tmp_path / "ledger").rglob("*.jsonl")).lower()
    assert "column_2" in recorded
    assert "smith" not in recorded and "berlin" not in recorded


def test_a_screen_keeps_the_names_that_its_baseline_has(saved, tmp_path):
    path, keys = saved("name,city\nAnn,Oslo\nBob,Rome\n"), {"source": "people", "ledger": Ledger(tmp_path / "ledger")}
    screen(path, reader={"skip": 0}, **keys)
    assert not screen(path, **keys).issues


def test_names_are_told_once_the_header_is_known_for_one(tmp_path):
    (path := tmp_path / "a.csv").write_text("name,age\nAnn,7\n")
    rules = [
        {"check": "schema", "columns": ["name"], "allow_extra": False, "severity": "warn"},
        {"check": "schema_drift"},
    ]
    keys = {"asset": "a", "ledger": Ledger(tmp_path / "ledger")}
    assert "'age' is not expected" in report(path, *rules, as_of="2024-01-01", **keys).results[0].message
    path.write_text("name,town\nAnn,Bonn\n")
    schema, drift = report(path, *rules, **keys).results
    assert "'town' is not expected" in schema.message
    assert drift.message.count("'age' is gone, column 2 is new") == 1


@pytest.mark.parametrize("before", [1, 300])
def test_a_line_that_is_too_long_is_named(tmp_path, before):
    (path := tmp_path / "a.csv").write_text("a,b\n" + "1,2\n" * before + "1," + "x" * 17_000_000 + "\n")
    assert f"line {before + 2} of {path} has over 16,000,000 characters" in refusal(path)


def test_unpacking_stops_before_the_disk_is_full(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a\n" * 2**20))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    assert "TMPDIR" in refusal(path)


@pytest.mark.parametrize("names", ["Name,Town,Height", "who,town,unit_price", "customerId,town,spent", "a,b,c"])
def test_a_row_with_a_usual_name_is_a_header_even_above_one_column_of_numbers(saved, names):
    assert names.replace(",", ", ") in observed(saved(f"{names}\nAnn,Oslo,7\n"), "not_null", "zzzz")


@pytest.mark.parametrize(
    "text",
    ["id,a\n1,2\n2,3\n3,4\n,9\n", "id;a\n1;1.000,5\n2;3,25\n3;-4\n;999,75\n", 'id,a\nx,.1\ny,.2\nz,999.7\n,"1,000"\n'],
)
def test_totals_without_a_label_are_not_checked_as_data(saved, text):
    assert "looks like totals" in refusal(saved(text))
    assert observed(saved(text), "row_count", reader={"skip_footer": 0}) == 4


@pytest.mark.parametrize("text", ["id,a\n1,2\n2,3\n3,4\n,8\n", "id,a\n1,0\n2,0\n3,5\n,5\n", "id,a\n1,1\n2,2\n,3\n"])
def test_a_last_row_that_only_lacks_its_key_is_data(saved, text):
    assert observed(saved(text), "not_null", "id") == 1


def test_a_record_with_a_key_twice_is_named(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"a": 1, "b": {"a": 1}}\n{"a": 1, "a": -1}\n')
    assert f"record 2 of {path} has a key twice" in refusal(path)
