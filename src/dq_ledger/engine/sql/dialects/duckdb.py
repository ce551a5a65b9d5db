"""DuckDB: a user's database, and our own over files and frames."""

from dataclasses import replace

from dq_ledger.engine.sql.dialect import Cost, Dialect, Hashing

_TRIMMED = r"REGEXP_REPLACE(CAST({x} AS VARCHAR), '\.0*$|(\.\d*[1-9])0+$', '\1')"

DUCKDB = Dialect(
    "DuckDB",
    "duckdb",
    ("duckdb",),
    fold=str,
    describe="SELECT column_name, column_type FROM (DESCRIBE SELECT * FROM {table})",
    tables="SELECT table_name FROM information_schema.tables",
    kinds={"bit": "other", "bignum": "other", "timestamptz_ns": "timestamptz"},
    read_as={"bignum": ("integer", "CAST(CAST({x} AS VARCHAR) AS HUGEINT)")},
    # A literal takes the type of what it is compared with.
    literals=dict.fromkeys(("time", "timetz", "interval", "bits", "binary"), "{x}"),
    table_functions=r"range|generate_series|unnest|repeat|glob|json_each|json_tree|pragma_table_info"
    r"|(read|duckdb|parquet)_\w+|\w+_scan",
    to_text="CAST({x} AS VARCHAR)",
    texts={"timestamptz": "CAST({x} AS VARCHAR) || '+00'"},
    exact='{x} COLLATE "binary"',
    to_number="CASE WHEN {valid} THEN TRY_CAST({x} AS DOUBLE) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN TRY_CAST({x} AS DECIMAL(38, 18)) END",
    # Its parser wants seconds before a zone.
    to_moment="CASE WHEN {valid} THEN CASE WHEN REGEXP_MATCHES({x}, ':.*[Z+-]') THEN MAKE_TIMESTAMP(EPOCH_US("
    r"TRY_CAST(REGEXP_REPLACE({x}, '^(.{16})([Z+-])', '\1:00\2') AS TIMESTAMPTZ))) "
    "ELSE TRY_CAST({x} AS TIMESTAMP) END END",
    utc="TIMEZONE('UTC', {x})",
    timestamptz="TIMESTAMPTZ {x}",
    length="LENGTH({x})",
    bytes="STRLEN({x})",
    epoch="EPOCH_US({x})",
    is_nan={"float": "ISNAN({x})"},
    # Its parser also takes trailing commas, NaN and Infinity, so those are sought outside strings.
    is_json=r"""JSON_VALID({x}) AND NOT REGEXP_MATCHES({x}, '(?i)^([^"]|"([^"\\]|\\.)*")*(,\s*[\]}]|nan|inf)')""",
    json_value="JSON_EXTRACT_STRING({x}, {path})",
    matches="REGEXP_MATCHES({x}, {pattern})",
    starts_visibly="ASCII({x}) BETWEEN 33 AND 126",
    hashing=Hashing(
        hash="CAST('0x' || LEFT(MD5({x}), 15) AS BIGINT)", decimal=_TRIMMED, float=_TRIMMED, hex="LOWER(HEX({x}))"
    ),
    count_if="COUNT_IF({x})",
    sums=dict.fromkeys(("hugeint", "uhugeint", "bignum"), "SUM(CAST({x} AS BIGNUM))"),
    quantile="QUANTILE_CONT({x}, {q})",
    bitmap="BIT_COUNT(BIT_OR(CAST(1 AS UBIGINT) << CAST({x} & 63 AS UBIGINT)))",
    splits=True,
    per_value=Cost.LIST,
    begin=("BEGIN TRANSACTION READ ONLY",),
)

LOCAL = replace(DUCKDB, aliases=(), exact="{x}", begin=())
"""Our own DuckDB over files and frames, which have no collations."""
