"""Snowflake."""

from dq_ledger.engine.sql.dialect import UNCOLLATED_IN_FULL, Dialect, zoned

_UTC = "CAST(CONVERT_TIMEZONE('UTC', {x}) AS TIMESTAMP_NTZ)"
_PARSED = "TRY_TO_TIMESTAMP_TZ({}, 'AUTO')".format(zoned(UNCOLLATED_IN_FULL, r"\\"))

SNOWFLAKE = Dialect(
    "Snowflake",
    "snowflake",
    ("snowflake",),
    fold=str.upper,
    describe="DESCRIBE TABLE {table}",
    kinds={"object": "json", "array": "json"},
    to_text="TO_VARCHAR({x})",
    exact="COLLATE({x}, '')",
    to_number="CASE WHEN {valid} THEN TRY_TO_DOUBLE(TRIM({x})) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN TRY_TO_DECIMAL(TRIM({x}), 38, 18) END",
    to_moment=f"CASE WHEN {{valid}} THEN {_UTC.format(x=_PARSED)} END",
    utc=_UTC,
    timestamptz="CAST({x} AS TIMESTAMP_TZ)",
    timestamp="CAST({x} AS TIMESTAMP_NTZ)",
    length="LENGTH({x})",
    epoch="DATE_PART(EPOCH_MICROSECOND, CAST({x} AS TIMESTAMP_NTZ))",
    is_nan={"float": "{x} = 'NaN'"},
    is_json=None,  # CHECK_JSON takes what is not JSON, such as {'a': 1}.
    json_value="JSON_EXTRACT_PATH_TEXT(TO_VARCHAR({x}), {bare})",
    matches="REGEXP_INSTR(COLLATE({x}, ''), {pattern}, 1, 1, 0, 'c') > 0",  # REGEXP_LIKE anchors the pattern.
    skips_empty=True,
    random="UNIFORM(0::FLOAT, 1::FLOAT, RANDOM())",
    quantile="PERCENTILE_CONT({q}) WITHIN GROUP (ORDER BY {x})",
    billed=True,
    begin=("ALTER SESSION SET STATEMENT_TIMEOUT_IN_SECONDS = {seconds}",),
    session_id="SELECT CURRENT_SESSION()",
    kill="SELECT SYSTEM$CANCEL_ALL_QUERIES({id})",
)
