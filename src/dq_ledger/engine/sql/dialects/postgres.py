"""Postgres."""

from dq_ledger.engine.sql.dialect import Dialect, Hashing
from dq_ledger.rules.patterns import Flavor

# Before version 16 Postgres cannot try a cast. So strings become \1 and other values \2, and brackets are folded.
_POSTGRES_IS_JSON = r"""{x} !~ '[\u0001\u0002]' AND EXISTS (WITH RECURSIVE dq_json(rest) AS (
SELECT REGEXP_REPLACE(REGEXP_REPLACE(REGEXP_REPLACE({x},
'"([^"\\\u0001-\u001f]|\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})*"', CHR(1), 'g'),
'true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?', CHR(2), 'g'), '[ \t\n\r]', '', 'g')
UNION SELECT REGEXP_REPLACE(rest,
'\[([\u0001\u0002](,[\u0001\u0002])*)?\]|\{(\u0001:[\u0001\u0002](,\u0001:[\u0001\u0002])*)?\}', CHR(2), 'g')
FROM dq_json) SELECT 1 FROM dq_json WHERE rest IN (CHR(1), CHR(2)))""".replace("\n", " ")

POSTGRES = Dialect(
    "Postgres",
    "postgres",
    ("postgres", "postgresql"),
    fold=str.lower,
    # A partitioned table is listed once, without its parts.
    listing="SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE nspname = {schema} AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition",
    describe="""
        WITH RECURSIVE a AS (
            SELECT attrelid, attnum, attname, atttypid, atttypmod FROM pg_catalog.pg_attribute
            WHERE attrelid = TO_REGCLASS({quoted}) AND attnum > 0 AND NOT attisdropped
            UNION ALL SELECT attrelid, attnum, attname, typbasetype, GREATEST(atttypmod, typtypmod)
            FROM a JOIN pg_catalog.pg_type t ON t.oid = atttypid WHERE typtype = 'd')
        SELECT a.attname, FORMAT_TYPE(t.oid, a.atttypmod),
            (SELECT BOOL_AND(s.n_distinct BETWEEN 1 AND 100000) FROM pg_catalog.pg_stats s
             WHERE s.schemaname = n.nspname AND s.tablename = c.relname AND s.attname = a.attname),
            CASE t.typtype WHEN 'e' THEN 'enum' WHEN 'c' THEN 'row' END
        FROM a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
            JOIN pg_catalog.pg_class c ON c.oid = a.attrelid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE t.typtype <> 'd' ORDER BY a.attnum""",
    kinds={"citext": "text", "money": "other", "bit": "other"},
    read_as={
        "money": ("decimal", "CAST({x} AS NUMERIC)"),
        "oid": ("integer", "CAST({x} AS BIGINT)"),
        '"char"': ("text", "CAST({x} AS TEXT)"),
    },
    # A literal takes the type of what it is compared with, and unlike a cast is not cut to fit.
    literals=dict.fromkeys(("time", "timetz", "interval", "ip", "mac", "bits", "binary"), "{x}"),
    to_text="CAST({x} AS TEXT)",
    texts={"inet": "ABBREV({x})", "timestamptz": "CAST({x} AS TEXT) || '+00'"},
    exact='CAST({x} AS TEXT) COLLATE "C"',
    to_number="CASE WHEN {valid} THEN CAST({x} AS DOUBLE PRECISION) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN CAST({x} AS NUMERIC) END",
    to_moment="CASE WHEN {valid} THEN CASE WHEN SUBSTR({x}, 17) COLLATE \"C\" ~ '[Z+-]'"
    " THEN TIMEZONE('UTC', CAST({x} AS TIMESTAMPTZ)) ELSE CAST({x} AS TIMESTAMP) END END",
    utc="TIMEZONE('UTC', {x})",
    timestamptz="TIMESTAMPTZ {x}",
    bytes="OCTET_LENGTH(CAST({x} AS TEXT))",
    length="CHAR_LENGTH(CAST({x} AS TEXT))",
    epoch="EXTRACT(EPOCH FROM {x}) * 1000000",
    is_nan={"float": "{x} = 'NaN'", "decimal": "{x} = 'NaN'"},
    is_json=_POSTGRES_IS_JSON,
    json_value="JSONB_EXTRACT_PATH_TEXT(CAST({x} AS JSONB), {keys})",
    matches='CAST({x} AS TEXT) COLLATE "default" ~ {pattern}',
    contains='STRPOS(CAST({x} AS TEXT) COLLATE "C", {text}) > 0',
    starts_visibly="ASCII(CAST({x} AS TEXT)) BETWEEN 33 AND 126",
    flavor=Flavor(looks_around=True),
    hashing=Hashing(
        hash="CAST(CAST('x' || MD5(CONVERT_TO({x}, 'UTF8')) AS BIT(60)) AS BIGINT)",
        decimal="CAST(TRIM_SCALE(CAST({x} AS NUMERIC)) AS TEXT)",
        float="CAST({x} AS TEXT)",
        hex="ENCODE({x}, 'hex')",
        # The same bytes are other text in another encoding, so that is the seed.
        own_hash="HASHTEXTEXTENDED({x}, (SELECT PG_CHAR_TO_ENCODING(GETDATABASEENCODING()))) & 1152921504606846975",
    ),
    count_if="COUNT(*) FILTER (WHERE {x})",
    quantile="PERCENTILE_CONT({q}) WITHIN GROUP (ORDER BY {x})",
    width=1600,
    splits=True,
    connections=3,
    begin=(
        "SET TRANSACTION READ ONLY; SET LOCAL DateStyle = 'ISO'; SET LOCAL jit = off;"
        " SET LOCAL standard_conforming_strings = on; SET LOCAL extra_float_digits = 1;"
        " SET LOCAL statement_timeout = {milliseconds}",
    ),
    autocommit=False,
    declare=("DECLARE dq_rows NO SCROLL CURSOR FOR {query}", "FETCH {count} FROM dq_rows"),
)
