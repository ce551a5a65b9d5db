"""Trino."""

from dq_ledger.engine.sql.dialect import Dialect, in_full, zoned
from dq_ledger.rules.patterns import PERL

_UTC = "CAST(AT_TIMEZONE({x}, 'UTC') AS TIMESTAMP(6))"
_PARSED = f"FROM_ISO8601_TIMESTAMP_NANOS({zoned(in_full('{x}', '$'), '$')})"

TRINO = Dialect(
    "Trino",
    "trino",
    ("trino",),
    fold=str.lower,
    current_schema="CURRENT_SCHEMA",
    describe="DESCRIBE {table}",
    to_text="CAST({x} AS VARCHAR)",
    texts={"json": "JSON_FORMAT({x})"},
    unpadded="TRIM(TRAILING ' ' FROM CAST({x} AS VARCHAR))",
    to_number="CASE WHEN {valid} THEN TRY_CAST(TRIM({x}) AS DOUBLE) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN TRY_CAST(TRIM({x}) AS DECIMAL(38, 18)) END",
    to_moment=f"CASE WHEN {{valid}} THEN {_UTC.format(x=_PARSED)} END",
    utc=_UTC,
    timestamptz="TIMESTAMP {x}",
    length="LENGTH({x})",
    # DATE_DIFF stops at milliseconds.
    epoch="DATE_DIFF('second', TIMESTAMP '1970-01-01 00:00:00', DATE_TRUNC('second', CAST({x} AS TIMESTAMP(6))))"
    " * 1000000 + CAST(SUBSTR(CAST(CAST({x} AS TIMESTAMP(6)) AS VARCHAR), 21) AS BIGINT)",
    is_nan={"float": "IS_NAN({x})"},
    is_json="TRY(JSON_PARSE({x})) IS NOT NULL",
    to_json="JSON_PARSE({x})",
    json_value="COALESCE(JSON_EXTRACT_SCALAR({x}, {brackets}),"
    " NULLIF(JSON_FORMAT(JSON_EXTRACT({x}, {brackets})), 'null'))",
    matches="REGEXP_LIKE({x}, {pattern})",
    flavor=PERL,
    md5="TO_HEX(MD5(TO_UTF8({x})))",
    sums={"integer": "SUM(CAST({x} AS DECIMAL(38, 0)))"},
    billed=True,
    limit="SET SESSION query_max_execution_time = '{seconds}s'",
)
