"""BigQuery."""

from dq_ledger.engine.sql.dialect import UNCOLLATED_IN_FULL, Dialect

BIGQUERY = Dialect(
    "BigQuery",
    "bigquery",
    ("bigquery", "gcpbigquery", "google_cloud_platform"),
    fold=str,
    listing="SELECT table_name FROM {prefix}INFORMATION_SCHEMA.TABLES",
    quotes_paths=True,
    hides_columns=True,
    describe="SELECT column_name, data_type FROM {prefix}INFORMATION_SCHEMA.COLUMNS"
    " WHERE table_name = {name} AND is_hidden = 'NO' ORDER BY ordinal_position",
    to_text="CAST({x} AS STRING)",
    texts=dict.fromkeys(("json", "struct"), "TO_JSON_STRING({x})"),
    exact="COLLATE({x}, '')",
    partition_keys={"float": "CAST({x} + 0 AS STRING)"},  # Adding 0 takes the sign off -0.
    to_number="CASE WHEN {valid} THEN SAFE_CAST(TRIM({x}) AS FLOAT64) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN SAFE_CAST(TRIM({x}) AS BIGNUMERIC) END",
    to_moment=f"CASE WHEN {{valid}} THEN SAFE_CAST({UNCOLLATED_IN_FULL} AS TIMESTAMP) END",
    moment="CAST({x} AS TIMESTAMP)",
    double="CAST({x} AS FLOAT64)",
    epoch="UNIX_MICROS({x})",
    is_nan={"float": "IS_NAN({x})"},
    is_json="SAFE.PARSE_JSON({x}, wide_number_mode => 'round') IS NOT NULL",
    to_json="PARSE_JSON({x}, wide_number_mode => 'round')",
    # FORMAT spells SQL's NULL as the text NULL.
    json_value="COALESCE(JSON_VALUE({x}, {path}),"
    " NULLIF(NULLIF(FORMAT('%t', JSON_QUERY({x}, {path})), 'NULL'), 'null'))",
    matches="REGEXP_CONTAINS(COLLATE({x}, ''), {pattern})",
    md5="TO_HEX(MD5({x}))",
    sums={"integer": "SUM(CAST({x} AS BIGNUMERIC))"},
    billed=True,
)
