import pytest
from openlineage.client.naming import dataset as named

from dq_ledger.lineage.naming import dataset_of

SNOWFLAKE = named.Snowflake("acme", "main", "SHOP", "SALES", "ORDERS")
TRINO = named.Trino("db", "8080", "shop", "sales", "orders")
BIGQUERY = named.BigQuery("my-shop", "sales", "Orders")
REDSHIFT = named.Redshift("main", "eu-west-1", "5439", "shop", "public", "orders")


@pytest.mark.parametrize(
    ("url", "table", "expected"),
    [
        ("snowflake://ann:secret@acme-main/shop/sales?warehouse=small", "orders", SNOWFLAKE),
        ("snowflake://ann@ACME-main.snowflakecomputing.com/shop", 'sales."ORDERS"', SNOWFLAKE),
        ("snowflake://ann@acme-main", "shop.sales.orders", SNOWFLAKE),
        ("trino://ann@db/shop/sales", "Orders", TRINO),
        ("trino://ann@db:8080/shop", "sales.orders", TRINO),
        ("bigquery://my-shop/sales", "Orders", BIGQUERY),
        ("bigquery://", "`my-shop.sales.Orders`", BIGQUERY),
        ("bigquery://my-shop", "sales.Orders", BIGQUERY),
        ("redshift+redshift_connector://ann@main.abc.eu-west-1.redshift.amazonaws.com/shop", "Orders", REDSHIFT),
    ],
)
def test_a_warehouses_table_has_the_name_that_openlineage_gives_it(url, table, expected):
    found = dataset_of(url, table)
    assert (found.namespace, found.name) == (expected.get_namespace(), expected.get_name())


def test_a_snowflake_locator_is_completed_as_airflows_provider_does():
    assert dataset_of("snowflake://xy123.eu-west-1/a/b", "c").namespace == "snowflake://xy123.eu-west-1.aws"
