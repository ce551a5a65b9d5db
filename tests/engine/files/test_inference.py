from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pytest
from support.file_checks import observed, report, rows

MANY = 30_000


def column(cells, delimiter=","):
    return "".join(f"k{delimiter}{cell}\n" for cell in ["x", *cells])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9007199254740993", "-1"], [9007199254740993, -1]),
        (["12345678901234567890123", "1"], [12345678901234567890123, 1]),
        (["0.1", "2", " 3 "], [Decimal("0.1"), 2, 3]),
        (["1e3", "0.30000000000000004"], [1000.0, 0.30000000000000004]),
        (["00123", "10115"], ["00123", "10115"]),
        (["+4930123", "+4940123"], ["+4930123", "+4940123"]),
        (["192.168.100.200", "10.100.200.250"], ["192.168.100.200", "10.100.200.250"]),
        (["TRUE", "false"], [True, False]),
        (["2024-01-01T10:00:00+02:00"], [datetime(2024, 1, 1, 8, tzinfo=UTC)]),
        (["2024-01-01", "2024-01-01 10:30"], [datetime(2024, 1, 1), datetime(2024, 1, 1, 10, 30)]),
        (["1/31/2024 2:05 PM", "2/1/2024 0:00"], [datetime(2024, 1, 31, 14, 5), datetime(2024, 2, 1)]),
        (["2024-01-01", "2024-02-30"], ["2024-01-01", "2024-02-30"]),
        (["NA", "NA"], [None, None]),
    ],
)
def test_a_column_gets_the_type_that_loses_nothing(saved, cells, values):
    assert [row["x"] for row in rows(saved(column(cells)))] == values


def test_a_late_fraction_is_not_rounded(saved):
    assert observed(saved(column(["1"] * MANY + ["1.7"])), "max", "x") == 1.7


def test_a_late_value_in_an_empty_column_is_typed(saved):
    assert rows(saved(column([""] * MANY + ["5"])), "x > 1") == [{"k": "k", "x": 5}]


@pytest.mark.parametrize(("number", "delimiter"), [("9", ","), ("9,5", ";")])
def test_a_late_word_fails_its_own_row_and_text_is_never_put_in_order(saved, number, delimiter):
    path = saved(column([number] * MANY + ["NA", "broken"], delimiter))
    between = {"check": "between", "column": "x", "min": 0, "max": 10}
    results = report(path, between, {"check": "not_null", "column": "x"}, {"check": "expression", "sql": "x < 10"})
    assert [(each.status, each.observed) for each in results.results] == [("fail", 1), ("fail", 1), ("error", None)]


def test_a_date_in_another_spelling_than_the_rest_fails(saved):
    path = saved(column(["2024-01-01", "2024-01-02", "31/01/2024"]))
    assert observed(path, "between", "x", min=date(2024, 1, 1)) == 1


def test_text_checks_see_the_cell_as_it_was_typed(saved):
    assert observed(saved(column(["00123"])), "length", "x", min=5) == 0
    assert observed(saved(column(["1,50", "2,00"], ";")), "matches", "x", pattern=",[0-9]{2}$") == 0
    assert observed(saved(column(["1,50", "2,00"], ";")), "format", "x", format="number") == 0


def test_the_option_text_keeps_versions_apart(saved):
    assert observed(saved(column(["1.1", "1.10"])), "unique", "x", reader={"text": "x"}) == 0


def test_na_is_missing_among_numbers_and_namibia_among_countries(saved):
    path = saved("n,country,name\n1,DE,Ann\nNA,NA,NA\n2,FR,Bob\n")
    assert rows(path)[1] == {"n": None, "country": "NA", "name": None}
    assert rows(path, null_values="")[1] == {"n": "NA", "country": "NA", "name": "NA"}
    assert rows(path, null_values=["NA", "DE"])[0]["country"] is None
    assert rows(saved("n,name\n1,Ann\n2,NA\n"))[1]["name"] == "NA"


@pytest.mark.parametrize(
    ("cells", "delimiter", "reader", "greatest"),
    [
        (["1.234", "5"], ";", {"decimal": ","}, 1234),
        (["1,234", "5"], "\t", {"decimal": "."}, 1234),
        (['"7,5"', "5"], ",", {"decimal": ","}, 7.5),
        (["01/02/2024", "03/01/2024"], ",", {"date_format": "%d/%m/%Y"}, "2024-02-01"),
        (["13/02/2024", "02/14/2024"], ",", {"date_format": "%m/%d/%Y"}, None),
        (["31.01.24"], ",", {"date_format": "%d.%m.%y"}, "2024-01-31"),
    ],
)
def test_an_ambiguous_column_is_the_error_of_the_rules_that_need_it(saved, cells, delimiter, reader, greatest):
    path, (option,) = saved(column(cells, delimiter)), reader
    bound = {"condition": {"geq_to": date(2000, 1, 1) if option == "date_format" else 0}}
    assert f"set the reader option {option}" in observed(path, "max", "x", **bound)
    assert observed(path, "not_null", "x") == 0
    if greatest:
        assert str(observed(path, "max", "x", reader=reader, **bound)).startswith(str(greatest))


def test_one_late_cell_settles_an_ambiguous_column(saved):
    late = saved(column(["01/02/2024"] * MANY + ["13/02/2024"]))
    assert observed(late, "between", "x", min=date(2024, 2, 1), max=date(2024, 2, 13)) == 0
    assert observed(saved(column(["1.234"] * MANY + ["0,5"], ";")), "sum", "x") == 1234 * MANY + 0.5


def test_no_column_settles_another(saved):
    for delimiter in ";\t":
        path = saved("id;price;lat\n1;7,25;52.520\n".replace(";", delimiter))
        assert "option decimal" in observed(path, "max", "lat")
        assert observed(path, "max", "price") == 7.25
    assert "option decimal" in observed(saved('a,b\n0.5,"1,234"\n'), "max", "b")
    assert "date_format" in observed(saved("a,b\n31/01/2024,01/02/2024\n"), "between", "b", min=date(2024, 1, 1))


@pytest.mark.parametrize("marker", ["NaN", "nan", "<NA>", ""])
def test_a_frame_and_its_csv_miss_the_same_values(saved, marker):
    frame = pd.DataFrame({"id": [1, 2], "amount": [1.5, None], "name": ["Ann", None]})
    for source in (frame, saved(frame.to_csv(index=False, na_rep=marker))):
        assert (observed(source, "not_null", "amount"), observed(source, "not_null", "name")) == (1, 1)


def test_a_date_format_of_digits_alone_leaves_other_numbers_be(saved):
    assert rows(saved("a,b\n20240131,1012011\n"), date_format="%Y%m%d") == [{"a": date(2024, 1, 31), "b": 1012011}]


def test_sql_that_computes_with_a_spoilt_column_says_why_it_cannot(saved):
    assert "not all of its cells are plain numbers" in observed(
        saved(column(["1", "x"])), "expression", sql="x * 2 = 2"
    )


def test_amounts_with_a_currency_say_so(saved):
    assert "unit or currency" in observed(saved(column(["$5.00", "$7"])), "between", "x", min=0)


def test_a_column_without_values_contradicts_no_schema(tmp_path):
    (tmp_path / "a.csv").write_text("id,coupon\n1,\n2,\n")
    (tmp_path / "a.jsonl").write_text('{"id": 1, "coupon": null}\n')
    for source in (tmp_path / "a.csv", tmp_path / "a.jsonl", [{"id": 1, "coupon": None}]):
        assert observed(source, "schema", columns={"id": "integer", "coupon": "number"}) == 0
        assert observed(source, "schema", columns={"id": "date", "coupon": "text"}) == 1
