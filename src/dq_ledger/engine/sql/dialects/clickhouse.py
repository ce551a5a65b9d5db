"""ClickHouse. Its SQL here needs no setting, since a login that may only read can change none."""

from dq_ledger.engine.sql.dialect import Dialect

# Text that ends in a zone is read in that one. Other times are in UTC, whatever the server's or the column's zone.
_PARSED = "parseDateTime64BestEffortOrNull({x}, 6, 'UTC')"
_FOUND = "JSON_QUERY(toString({x}), {path}), 1"

CLICKHOUSE = Dialect(
    "ClickHouse",
    "clickhouse",
    ("clickhouse", "clickhousedb"),
    fold=str,
    listing="SELECT name FROM system.tables WHERE database = {schema}",
    current_schema="currentDatabase()",
    describe="SELECT name, replaceRegexpOne(replaceRegexpOne(type, '^LowCardinality[(](.*)[)]$', '\\\\1'),"
    " '^Nullable[(](.*)[)]$', '\\\\1') FROM system.columns"
    " WHERE table = {name} AND database = COALESCE({schema}, currentDatabase()) ORDER BY position",
    tables="SELECT name FROM system.tables WHERE database = currentDatabase()",
    kinds={
        **dict.fromkeys(("datetime", "datetime64"), "timestamptz"),
        **dict.fromkeys(("enum8", "enum16"), "other"),
        "fixedstring": "text",
        "date32": "date",
    },
    read_as={"fixedstring": ("text", "toString({x})")},  # That drops the zero bytes which fill it.
    to_text="toString({x})",
    texts={"json": "toJSONString({x})"},
    to_number="CASE WHEN {valid} THEN toFloat64OrNull(trimBoth({x})) END",
    number_kind="float",
    to_decimal="CASE WHEN {valid} THEN toDecimal256OrNull(trimBoth({x}), 18) END",
    to_moment=f"CASE WHEN {{valid}} THEN {_PARSED} END",
    moment="toDateTime64({x}, 6, 'UTC')",
    timestamp="toDateTime64({x}, 6, 'UTC')",
    double="toFloat64({x})",
    length="lengthUTF8({x})",
    epoch="toUnixTimestamp64Micro({x})",
    is_nan={"float": "isNaN({x})"},
    is_json="isValidJSON({x}) = 1",
    to_json="if(throwIf(ifNull(isValidJSON({x}), 1) = 0, 'no valid JSON') = 0, {x}, NULL)",
    # JSON_VALUE gives empty text for what is missing.
    json_value=f"CASE WHEN JSONType({_FOUND}) = 'String' THEN JSONExtractString({_FOUND})"
    f" WHEN JSONType({_FOUND}) <> 'Null' THEN JSONExtractRaw({_FOUND}) END",
    matches="match({x}, {pattern}) = 1",
    nullable="toNullable({x})",
    count_if="countIf({x})",
    sums={"integer": "SUM(toInt256({x}))"},
    stddev="stddevSampStable({x})",
    quantile="quantileExactInclusive({q})({x})",
    size=100_000,  # By default it parses 256 KiB of SQL.
    limit="SET max_execution_time = {seconds}, timeout_overflow_mode = 'throw'",
)
