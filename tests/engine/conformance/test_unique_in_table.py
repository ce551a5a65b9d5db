import pandas as pd

from dq_ledger import backtest, run_checks

ROWS = [(1, 1, "a"), (1, 2, "a"), (1, None, None), (2, 2, "b"), (2, 3, "A"), (2, 3, "A"), (2, None, None), (3, 4, "c")]


def ruleset(**keys):
    return {"name": "r", "rules": [{"name": "key", "check": "unique", "scope": "table", **keys}]}


def test_a_key_may_not_be_in_another_slice(engine):
    table = engine.table({"day": "int", "id": "int", "code": "text"}, ROWS)

    def failing(where, **keys):
        return run_checks(ruleset(**keys), engine.source, table=table, where=where).results[0].observed

    assert [failing(where, column="id") for where in ("day = 2", "day = 3", None)] == [2, 0, 2]
    assert [failing("day = 2", column="code"), failing("day = 2", columns=["id", "code"])] == [1, 1]
    found = backtest(ruleset(column="id"), engine.source, table=table, by="day", samples=0).rule("key")
    assert [(each.load, each.message) for each in found.firings] == [
        ("1", "1 of 3 rows fails"),
        ("2", "2 of 4 rows fail"),
    ]


def test_no_folder_is_skipped(tmp_path):
    pd.DataFrame(ROWS, columns=["day", "id", "code"]).to_parquet(tmp_path / "t", partition_cols=["day"])
    assert run_checks(ruleset(column="id"), tmp_path / "t", where="day = 1").results[0].observed == 1
