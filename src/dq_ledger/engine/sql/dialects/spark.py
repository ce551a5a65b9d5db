"""Spark and Databricks."""

from dataclasses import replace

from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.rules.patterns import PERL

SPARK = Dialect(
    "Spark",
    "spark",
    fold=str,
    to_text="CAST({x} AS STRING)",
    unpadded="RTRIM({x})",
    exact="{x} COLLATE UTF8_BINARY",
    to_number="CASE WHEN {valid} THEN TRY_CAST({x} AS DOUBLE) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN TRY_CAST({x} AS DECIMAL(38, 18)) END",
    to_moment="CASE WHEN {valid} THEN TRY_CAST(REGEXP_REPLACE({x}, '^(.{16})([Z+-])', '$1:00$2') AS TIMESTAMP) END",
    double="CAST({x} AS DOUBLE)",
    epoch="UNIX_MICROS(CAST({x} AS TIMESTAMP))",
    is_nan={"float": "ISNAN({x})"},
    # Its parser stops after the first value, and so takes "1 2". No such text is valid in both kinds of brackets.
    is_json="""TRY_PARSE_JSON('[' || {x} || ']') IS NOT NULL AND TRY_PARSE_JSON('{"a":' || {x} || '}') IS NOT NULL""",
    json_value="TRY_VARIANT_GET(PARSE_JSON(CAST({x} AS STRING)), {brackets}, 'STRING')",
    matches="{x} COLLATE UTF8_BINARY RLIKE {pattern}",
    flavor=PERL,
    sums={"integer": "SUM(CAST({x} AS DECIMAL(38, 0)))"},
    quantile="PERCENTILE({x}, {q})",
    splits=True,  # Spark copies each row once for each COUNT(DISTINCT) of a query.
    connections=3,
)

DATABRICKS = replace(
    SPARK,
    name="Databricks",
    sqlglot="databricks",
    aliases=("databricks",),
    describe="DESCRIBE TABLE {table}",  # DESCRIBE QUERY calls CHAR(n) a string.
    escape=(r"\$\{", r"$\\{"),  # It would be substituted, and a warehouse cannot be told not to.
    splits=False,
    billed=True,
    connections=1,
    begin=("SET TIME ZONE 'UTC'",),
)
