"""Spark and Databricks."""

from dataclasses import replace

from dq_ledger.engine.sql.dialect import Dialect, in_full, zoned
from dq_ledger.rules.patterns import PERL

# A cast between TIMESTAMP and TIMESTAMP_NTZ would go by the session's zone, in which some times come twice or never.
_EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
_UTC = f"{_EPOCH} + UNIX_MICROS({{x}}) * INTERVAL '0.000001' SECOND"
_PARSED = f"TRY_CAST({zoned(in_full('{x} COLLATE UTF8_BINARY', '$'), '$')} AS TIMESTAMP)"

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
    to_moment=f"CASE WHEN {{valid}} THEN {_UTC.format(x=_PARSED)} END",
    utc=_UTC,
    timestamp="TIMESTAMP_NTZ {x}",
    timestamptz="TIMESTAMP {x}",
    double="CAST({x} AS DOUBLE)",
    epoch=f"CAST(CAST(CAST({{x}} AS TIMESTAMP_NTZ) - {_EPOCH} AS DECIMAL(20, 6)) * 1000000 AS BIGINT)",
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
)
