"""MySQL and MariaDB, which share a connection type and a driver."""

from dataclasses import replace

from dq_ledger.engine.sql.dialect import MOST_WARNINGS, Dialect, Hashing, shortest
from dq_ledger.rules.patterns import PERL

# MariaDB's JSON_VALID takes 1. and "\x", so each token is held against this. Only MariaDB reads a /*M! comment.
_JSON_TOKENS = (
    r"""(?-i)^(?:[][{},: \t\n\r]++|true|false|null|-?[0-9]++(?:[.][0-9]++)?+(?:[eE][+-]?[0-9]++)?+"""
    r"""|"(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})*+")*+\z"""
).replace("\\", "\\\\")

MYSQL = Dialect(
    "MySQL",
    "mysql",
    ("mysql", "mariadb"),
    fold=str,
    current_schema="DATABASE()",
    describe="SHOW COLUMNS FROM {table}",
    kinds={"year": "integer", "enum": "text", "bit": "other"},
    read_as={"bit": ("integer", "CAST({x} AS UNSIGNED)")},
    literals={"time": "CAST({x} AS TIME(6))", "ip": "{x}", "binary": "{x}"},
    bare_columns=True,
    to_text="CAST({x} AS CHAR)",
    exact="CAST(CONVERT({x} USING utf8mb4) AS BINARY)",
    join_key="CAST(UNHEX(SHA2({x}, 256)) AS BINARY(32))",
    to_number="CASE WHEN {valid} THEN CAST({x} AS DOUBLE) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN CAST({x} AS DECIMAL(65, 18)) END",
    # Its casts drop a zone, so the offset is taken off by hand.
    to_moment="CASE WHEN {valid} THEN CAST(CONCAT(LEFT({x}, 10), ' ', REGEXP_SUBSTR(CONCAT(SUBSTRING({x}, 12), '0'),"
    " '^[0-9:.]*(?=.)')) AS DATETIME(6)) - INTERVAL COALESCE(TIME_TO_SEC(CAST(RPAD(REPLACE(NULLIF("
    "REGEXP_SUBSTR(SUBSTRING({x}, 12), '[+-].*'), ''), ':', ''), 7, '0') AS SIGNED)), 0) SECOND END",
    # Of a TIMESTAMP column, this is the number that is stored, whatever the zone. 0000-00-00 has none.
    utc="TIMESTAMP '1970-01-01 00:00:00' + INTERVAL COALESCE(UNIX_TIMESTAMP({x}), IF({x} IS NULL, NULL, 0)) SECOND",
    double="CAST({x} AS DOUBLE)",
    widen=shortest("DOUBLE", "FLOAT").replace("INTEGER", "SIGNED"),
    epoch="TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {x})",
    is_json=f"JSON_VALID({{x}}) /*M! AND {{x}} REGEXP '{_JSON_TOKENS}' */",
    json_value="CASE WHEN JSON_TYPE(JSON_EXTRACT({x}, {path})) <> 'NULL'"
    " THEN JSON_UNQUOTE(JSON_EXTRACT({x}, {path})) END",
    matches="CONVERT({x} USING utf8mb4) REGEXP {pattern}",
    flavor=replace(PERL, prefix="(?-i)"),
    hashing=Hashing(
        hash="CAST(CONV(LEFT(MD5({x}), 15), 16, 10) AS SIGNED)",
        decimal="TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM CAST({x} + 0.0 AS CHAR)))",
        float="CAST(CAST({x} AS DOUBLE) AS CHAR)",
        hex="LOWER(HEX({x}))",
        line="CONVERT({x} USING utf8mb4)",
        exact_text=r"(time|set|uuid|inet[46])\b.*",
    ),
    sums={"float": "SUM({x}) + 0"},  # By itself, a sum that has overflowed comes back as 0.
    splits=True,
    connections=3,
    begin=(
        "SET NAMES utf8mb4, sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')"
        f", sql_notes = 0, max_error_count = {MOST_WARNINGS} /*!50708 , max_execution_time = {{milliseconds}} */"
        " /*M! , max_statement_time = {seconds}, join_cache_level = 4, max_sort_length = 65535 */",
        "START TRANSACTION READ ONLY",
    ),
    warnings=(
        "SHOW WARNINGS",
        {
            "^Warning 1139 ": "the engine gave up on the pattern for a long value; make the pattern simpler",
            "^Warning (1300|1977|3854) ": "a value has bytes that are no text; check it with expression",
            "^Warning 40.*'json_extract'": "a value is not valid JSON; find it with format: json",
        },
    ),
    session_id="SELECT CONNECTION_ID()",
    kill="KILL QUERY {id}",
)
