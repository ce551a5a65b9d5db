"""Redshift."""

from dq_ledger.engine.sql.dialect import Dialect, shortest
from dq_ledger.rules.patterns import PERL

REDSHIFT = Dialect(
    "Redshift",
    "redshift",
    ("redshift",),
    fold=str.lower,
    # Only the first view has late-binding views, and only the second has other databases, such as shared ones.
    describe="SELECT column_name, data_type FROM (SELECT column_name, data_type, ordinal_position FROM svv_columns"
    " WHERE table_name = {name} AND table_schema = COALESCE({schema}, CURRENT_SCHEMA())"
    " AND COALESCE({database}, CURRENT_DATABASE()) = CURRENT_DATABASE()"
    " UNION ALL SELECT column_name, data_type, ordinal_position FROM svv_all_columns WHERE table_name = {name}"
    " AND schema_name = {schema} AND database_name = {database} AND database_name <> CURRENT_DATABASE()"
    ") dq_columns ORDER BY ordinal_position",
    kinds={"super": "other"},
    to_text="CAST({x} AS VARCHAR(65535))",
    texts={"boolean": "CASE WHEN {x} THEN 'true' WHEN NOT {x} THEN 'false' END"},
    unpadded="RTRIM(CAST({x} AS VARCHAR(4096)))",
    exact="COLLATE({x}, 'case_sensitive') || '.'",
    text_end=".",
    to_number="CASE WHEN {valid} THEN CAST({x} AS DOUBLE PRECISION) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN CAST({x} AS DECIMAL(38, 18)) END",
    to_moment="CASE WHEN {valid} THEN CASE WHEN {x} ~ ':.*[Z+-]' THEN TIMEZONE('UTC', CAST({x} AS TIMESTAMPTZ))"
    " ELSE CAST({x} AS TIMESTAMP) END END",
    utc="TIMEZONE('UTC', {x})",
    timestamptz="TIMESTAMPTZ {x}",
    widen=shortest("DOUBLE PRECISION", "REAL", "LOG"),
    epoch="DATEDIFF(MICROSECOND, TIMESTAMP '1970-01-01', CAST({x} AS TIMESTAMP))",
    is_nan={"float": "{x} = 'NaN'"},
    is_json="CAN_JSON_PARSE({x})",
    json_value=None,  # JSON_EXTRACT_PATH_TEXT promises nothing for an array's items or for JSON's null.
    matches="REGEXP_INSTR(COLLATE({x}, 'case_sensitive'), {pattern}, 1, 1, 0, 'p') > 0",
    skips_empty=True,
    flavor=PERL,
    sums={"integer": "SUM(CAST({x} AS DECIMAL(38, 0)))"},
    billed=True,
    begin=("SET statement_timeout TO {milliseconds}", "BEGIN READ ONLY"),
    autocommit=True,
    session_id="SELECT PG_BACKEND_PID()",
    kill="SELECT PG_CANCEL_BACKEND({id})",
)
