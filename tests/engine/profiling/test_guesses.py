"""What a profile finds in a table of order lines, whose names carry the table's initial."""

from random import Random

import pandas as pd
import pytest

from dq_ledger import profile
from dq_ledger.rules.roles import is_label


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    random, orders = Random(1), tmp_path_factory.mktemp("shop") / "orders.parquet"
    sizes = {"l_partkey": 900, "l_suppkey": 100, "l_quantity": 50, "l_days": 45, "l_bin": 48, "l_tax": 9}
    rows = [
        {"l_orderkey": order, "l_linenumber": line} | {name: random.randrange(size) for name, size in sizes.items()}
        for order in range(1000)
        for line in range(random.randint(1, 7))
    ]
    pd.DataFrame({"o_orderkey": range(1000), "o_custkey": [1, 2] * 500}).to_parquet(orders)
    return profile(rows, related=[str(orders)])


def test_a_key_of_two_columns_is_found_among_many_pairs(lines):
    assert lines.keys == (("l_orderkey", "l_linenumber"),)


def test_names_that_differ_by_the_tables_initial_refer(lines):
    assert [(each.column, each.to_column, each.orphans) for each in lines.references] == [
        ("l_orderkey", "o_orderkey", 0)
    ]


def test_each_of_a_few_evenly_spread_values_has_its_own_bin(lines):
    tax = lines.column("l_tax")
    assert {each.low: each.rows for each in tax.histogram} == {int(each.value): each.rows for each in tax.top}


def test_a_word_that_ends_like_a_label_need_not_be_one():
    assert list(map(is_label, ["custkey", "ZIPCODE", "turkey", "price"])) == [True, True, False, False]
