import sys
from datetime import date, datetime
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.file_checks import observed, refusal, report, rows

from dq_ledger.engine.sources.opening import open_source

RECORDS = [{"id": 1, "zip": "123", "day": date(2024, 1, 31)}, {"id": 2, "zip": "NA", "day": None}]
ONE, TWO = '{"id": 1, "zip": "123", "day": "2024-01-31"}', '{"zip": "NA", "id": 2}'


@pytest.mark.parametrize("name", ["data.json", "data.jsonl"])
@pytest.mark.parametrize("text", [f"[{ONE},\n{TWO}]", f"{ONE}\r\n\n{TWO}", f"\ufeff{ONE}\n{TWO}\n"])
def test_json_is_read_as_an_array_or_as_lines_and_its_strings_stay_text(saved, name, text):
    assert rows(saved(text, name)) == RECORDS


def test_a_late_key_or_type_in_json_is_not_lost(saved):
    path = saved('{"a": 1, "b": 1}\n' * 30_000 + '{"a": 1.5, "b": "broken", "c": true}\n', "data.jsonl")
    assert observed(path, "max", "a") == 1.5
    assert observed(path, "between", "b", min=0) == 1
    assert observed(path, "not_null", "c") == 30_000


def test_nested_json_has_paths_and_lists(saved):
    path = saved('{"to": {"zip": 1}, "tags": ["a", "b"], "a/b": {}}\n{"to": {"city": "x"}, "tags": []}\n', "d.jsonl")
    assert observed(path, "not_null", "to.zip") == 1
    assert observed(path, "expression", sql="len(tags) = 2") == 1
    assert observed(path, "not_null", "a/b") == 1


def test_an_envelope_is_not_taken_for_one_row(saved):
    path = saved(f'{{"count": 2, "data": [{ONE}, {TWO}]}}', "data.json")
    assert "option records to 'data'" in refusal(path)
    assert rows(path, records="data") == RECORDS
    assert "no list under 'count'" in refusal(path, records="count")


def test_a_table_by_columns_is_not_taken_for_one_row(saved):
    assert "orient='records'" in refusal(saved('{"a": {"0": 1, "1": null}}', "data.json"))


def test_an_empty_array_has_no_rows(saved):
    assert report(saved("[]", "data.json"), {"check": "not_null", "column": "a"}).results[0].message == "no rows"


def test_a_large_envelope_is_read(saved):
    path = saved('{"data": [' + ",".join([f'{{"note": "{"x" * 10_000}"}}'] * 2_000) + "]}", "data.json")
    assert observed(path, "row_count", reader={"records": "data"}) == 2_000


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'{ONE}\n{{"id": secret}}\n', "line 2, column 8"),
        (f"[{ONE}, {TWO}", "not valid JSON"),
        (f"{ONE}\n{TWO[:-3]}", "not valid JSON"),
        (f'[{ONE}, "secret"]', "record 2 of"),
        ('{"a": 1, "A": 2}', "same name"),
        ('{"a": "é"}'.encode("cp1252"), "option encoding"),
        ('{"a": ' + "[" * 200_000 + "]" * 200_000 + "}", "deep"),
    ],
    ids=range(7),
)
def test_broken_json_is_refused_without_a_cell(saved, text, said):
    why = refusal(saved(text, "data.jsonl"))
    assert said in why
    assert "secret" not in why


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(tmp_path / "data.xlsx")
    return tmp_path / "data.xlsx"


def test_the_table_of_a_workbook_is_found_and_typed(tmp_path):
    table = [["Orders"], [], [None, "id", "amount", "day", "at", "note"]]
    table += [[None, 1, 0.1 + 0.2, date(2024, 1, 31), datetime(2024, 1, 31, 10), "a\nb"], [], [None, 2.0]]
    assert rows(workbook(tmp_path, Notes=[["Read me"]], Orders=table)) == [
        {"id": 1, "amount": Decimal("0.3"), "day": date(2024, 1, 31), "at": datetime(2024, 1, 31, 10), "note": "a\nb"},
        {"id": 2, "amount": None, "day": None, "at": None, "note": None},
    ]


@pytest.mark.parametrize(
    ("above", "below", "reader"),
    [
        ([["Made by", "Ann", "Team", "Sales"], []], [], {"skip": 2}),
        ([["Made by", "Ann", "Sales"]], [], {"skip": 1}),
        ([["Made by", "Ann"], ["Printed", date(2024, 1, 31)], []], [], {"skip": 3}),
        ([], [[], ["Source", "the shop"], ["All in EUR"]], {"skip_footer": 2}),
        ([], [["Made by", "Ann"], ["Printed:", date(2024, 1, 31)]], {"skip_footer": 2}),
        ([], [["All amounts in EUR"]], {"skip_footer": 1}),
    ],
)
def test_a_note_on_a_sheet_is_neither_the_header_nor_data(tmp_path, above, below, reader):
    path = workbook(tmp_path, S=[*above, ["id", "name", "n"], [1, "a", 5], [2, "b", 6], *below])
    assert f"option {next(iter(reader))}" in refusal(path).replace("or else", "option")
    assert rows(path, **reader) == [{"id": 1, "name": "a", "n": 5}, {"id": 2, "name": "b", "n": 6}]


def test_an_error_in_a_cell_fails_its_row(tmp_path):
    assert observed(workbook(tmp_path, S=[["id", "x"], [1, 5], [2, "#DIV/0!"]]), "between", "x", min=0) == 1


def test_several_tables_need_the_option_sheet(tmp_path):
    path = workbook(tmp_path, A=[["a", "b"], [1, 2]], B=[["a", "b"], [3, 4]])
    assert "sheet to one of 'A', 'B'" in refusal(path)
    assert rows(path, sheet="b") == [{"a": 3, "b": 4}]
    assert "no sheet 'C'" in refusal(path, sheet="C")


def test_a_missing_extra_names_its_install_command(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "pip install 'airflow-dq-ledger[xlsx]'" in refusal(saved("", "data.xlsx"))


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
@pytest.mark.parametrize("content", ["", "id,secret\n" * 5])
def test_a_damaged_file_is_named(saved, name, content):
    why = refusal(saved(content, name))
    assert name in why
    assert "secret" not in why


def test_parquet_columns_that_differ_by_case_are_not_mixed_up(tmp_path):
    pq.write_table(pa.table({"id": [1], "ID": [None]}), tmp_path / "data.parquet")
    assert "same name" in refusal(tmp_path / "data.parquet")


def test_the_failing_sql_of_parquet_selects_the_later_row(tmp_path):
    pq.write_table(pa.table({"id": [1, 1], "name": ["first", "second"]}), tmp_path / "data.parquet")
    (result,) = report(tmp_path / "data.parquet", {"check": "unique", "column": "id"}).results
    assert duckdb.connect().execute(result.failing_sql).fetchall() == [(1, "second")]


def test_a_parquet_footer_says_which_columns_repeat_and_which_keys_lie_far_apart(tmp_path):
    numbers, path = range(5_000), tmp_path / "data.parquet"
    columns = {"dense": numbers, "far": [n * 10**9 for n in numbers], "few": [n % 7 for n in numbers]}
    columns |= {"code": [str(n % 7) for n in numbers], "digits": [str(n * 10**9) for n in numbers]}
    pq.write_table(pa.table(columns), path)
    with open_source(path) as data:
        assert (data.rows.table.repetitive, data.rows.table.sparse) == ({"few", "code"}, {"far"})


def test_a_formula_that_was_never_worked_out_is_not_taken_for_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "total"], [1, 5], [2, "=-A3"]):
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert refusal(path).startswith("cell B3 of")
