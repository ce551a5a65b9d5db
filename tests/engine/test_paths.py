import json

import pandas as pd
import polars as pl
import pytest
from support.file_checks import observed, report

ROWS = [
    {"items": [{"sku": "a", "n": [1, 2], "gap": None}, {"sku": "b", "n": [], "gap": None}], "none": []},
    {"items": [{"sku": None, "n": [3], "gap": None}], "none": []},
    {"items": [], "none": []},
    {"items": None, "none": None},
]
NULLS = {"items[0].sku": 3, "items[1].sku": 3, "items[2].sku": 4, "items[0].n[0]": 2, "items[0].n[1]": 3, "items[0]": 2}
NULLS |= dict.fromkeys(["items[0].gap", "none[0].sku"], 4)


@pytest.mark.parametrize("kind", ["text", "dicts", "pandas", "polars", "jsonl", "parquet"])
def test_a_path_into_lists_means_the_same_in_each_source(tmp_path, kind):
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    pl.DataFrame(ROWS).write_parquet(tmp_path / "t.parquet")
    text = [{name: json.dumps(value) for name, value in row.items()} for row in ROWS]
    frames = {"text": text, "dicts": ROWS, "pandas": pd.DataFrame(ROWS), "polars": pl.DataFrame(ROWS)}
    source = frames.get(kind, tmp_path / f"t.{kind}")
    found = report(source, *({"check": "not_null", "column": path} for path in NULLS))
    assert dict(zip(NULLS, (each.observed for each in found.results), strict=True)) == NULLS
    assert observed(source, "sum", "items[0].n[0]") == 4
    assert observed(source, "accepted_values", "items[1].sku", values=["a"]) == 1
    assert observed(source, "length", "items[0].gap", max=1) == 0
    for path in ("items[0].skuu", "items.other"):
        assert repr(path) in observed(source, "length", path, max=1)


@pytest.mark.parametrize("key", ["secret_4111", "secret@example.org"])
def test_nested_keys_stay_out_of_results(key):
    rules = [
        {"check": "not_null", "column": "m.secre_4111"},
        {"check": "between", "column": "m", "min": 0},
        {"check": "schema", "columns": {"m": "text", "many": "text"}},
        *({"check": "expression", "sql": sql} for sql in ("m > 1", "m + 1 > 0", "m.zip = 1", "many = 1", "m")),
    ]
    found = report([{"m": {key: 1}, "many": [{key: 1}]}], *rules)
    assert [each.status for each in found.results] == ["error", "error", "fail", *["error"] * 5]
    assert not [each for each in found.results if "secret" in repr(each)]
