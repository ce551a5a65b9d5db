import re
import sqlite3
from contextlib import closing
from itertools import product

import duckdb
import pytest
from support.file_checks import report

from dq_ledger.engine.sql.dialects import SQLITE
from dq_ledger.rules.formats import BLANK
from dq_ledger.rules.patterns import MAX_PATTERN, require_valid
from dq_ledger.rules.values import NUMBER


@pytest.fixture
def plain(tmp_path):
    with closing(sqlite3.connect(tmp_path / "s.db", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE orders (id INT, n REAL, word TEXT)")
        connection.execute("INSERT INTO orders VALUES (1, 1, '1'), (2, -1, CHAR(160)), (3, '3x', '-2.5')")
        yield connection


@pytest.mark.parametrize(
    ("rule", "ids"),
    [
        ({"check": "between", "column": "n", "min": 0}, [2, 3]),
        ({"check": "between", "column": "word", "max": 0}, [1, 2]),
        ({"check": "not_blank", "column": "word"}, [2]),
        ({"check": "compare", "column": "n", "op": ">=", "other": "id"}, [2, 3]),
        ({"check": "accepted_values", "column": "n", "values": [1, 3]}, [2, 3]),
    ],
)
def test_the_failing_sql_runs_in_plain_sqlite(plain, tmp_path, rule, ids):
    result = report(f"sqlite:///{tmp_path}/s.db", rule, table="orders").results[0]
    assert ([row[0] for row in plain.execute(result.failing_sql)], result.value) == (ids, len(ids))


def test_text_is_a_number_just_where_the_pattern_says(plain):
    texts = ["".join(each) for size in range(5) for each in product("10.e+- \tx", repeat=size)]
    query = "SELECT " + SQLITE.to_number.format(x="?1")
    for text in [*texts, "1e999", "1e1000", "1E-0001", "0x10", "1\0", "Inf", "9" * 30, " -1.5e+2 "]:
        expected = float(text) if re.fullmatch(f" *{NUMBER} *", text) else None
        assert plain.execute(query, [text]).fetchone() == (expected,), text
    assert plain.execute(query, [b"1"]).fetchone() == (None,)
    assert plain.execute(query, [str(2**53 + 1)]).fetchone() == (2**53 + 1,)


def test_text_is_blank_just_where_the_pattern_says(plain):
    query = "SELECT " + SQLITE.is_blank.format(x="?1")
    for text in ["", " a ", "\U0010ffff", *map(chr, range(0x3100))]:
        assert plain.execute(query, [text]).fetchone()[0] == bool(re.fullmatch(BLANK, text, re.ASCII)), ascii(text)


def test_a_misspelt_table_is_offered_the_near_one(plain, tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as other:
        other.execute("CREATE TABLE orders (id INT)")
    for url in (f"sqlite:///{tmp_path}/s.db", f"duckdb:///{tmp_path}/d.duckdb"):
        assert "did you mean 'orders'?" in report(url, {"check": "unique", "column": "id"}, table="ordrs").unreachable


def test_a_pattern_that_repeats_a_repeat_ends(sqlite):
    table = sqlite.table({"x": "text"}, ["a" * 60 + "!", "Ann Lee", "Ann\n\n"])
    patterns = [r"^(\w+\s?)+$", r"(?i)^(A|a|n|\b Lee)*$", r"^(?=.)(a+)+$"]
    outcomes = sqlite.evaluate(
        table, *({"column": "x", "check": "matches", "pattern": each} for each in patterns)
    ).results
    assert [each.value for each in outcomes] == [2, 2, None]
    assert "does not take the pattern" in outcomes[2].message


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("[" * MAX_PATTERN, "is not closed"),
        ("[]", "is not closed"),
        (r"[a\]", "is not closed"),
        ("a" * (MAX_PATTERN + 1), "accepted_values"),
        (r"(?i)(a)\1", "back-reference"),
    ],
    ids=range(5),
)
def test_a_pattern_that_cannot_be_used_is_refused(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        require_valid(pattern)
