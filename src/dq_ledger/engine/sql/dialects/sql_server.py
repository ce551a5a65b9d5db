"""SQL Server."""

from dq_ledger.engine.sql.dialect import Dialect, shortest


def _shape(text: str, letter: str, same_as: str) -> str:
    """Text with each digit as 0 and + as -. Its casts take many more spellings, and patterns need version 2025."""
    exact = f"CAST({text} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2"
    return f"TRANSLATE({exact}, '123456789+{letter}', '000000000-{same_as}')"


def _among(text: str, shapes: list[str]) -> str:
    """The end is marked, since comparisons ignore trailing spaces."""
    return f"CONCAT({text}, '|') IN ({', '.join(repr(shape + '|') for shape in shapes)})"


_NUMBER = _shape("TRIM({x})", "E", "e")
_MARKS = [sign + point + power for sign in ("", "-") for point in ("", ".") for power in ("", "e", "e-")]
_MISPLACED = ("%-", "%e", "e%", "-e%", ".e%", "-.e%", "%0-%", "%e%0000%")
_IS_NUMBER = " AND ".join(
    [
        _among(f"REPLACE({_NUMBER}, '0', '')", _MARKS),
        f"{_NUMBER} LIKE '%0%'",
        *(f"{_NUMBER} NOT LIKE '{each}'" for each in _MISPLACED),
    ]
)
_TIMES = ["00:00", "00:00:00", *("00:00:00." + "0" * digits for digits in range(1, 10))]
_MOMENTS = [f"0000-00-00 {time}{zone}" for time in _TIMES for zone in ("", "Z", "-00", "-0000", "-00:00")]
_IS_MOMENT = _among(_shape("{x}", "T", " "), ["0000-00-00", *_MOMENTS])
# Its cast wants a zone like +01:00, and seconds after a T.
_WITH_FULL_ZONE = (
    "CASE WHEN {x} LIKE '%:%+__' OR {x} LIKE '%:%-__' THEN CONCAT({x}, ':00')"
    " WHEN {x} LIKE '%:%+____' OR {x} LIKE '%:%-____' THEN CONCAT(LEFT({x}, LEN({x}) - 2), ':', RIGHT({x}, 2))"
    " ELSE REPLACE({x}, 'Z', '+00:00') END"
)

SQL_SERVER = Dialect(
    "SQL Server",
    "tsql",
    ("mssql",),
    fold=str,
    current_schema="SCHEMA_NAME()",
    describe="SELECT name, system_type_name FROM sys.dm_exec_describe_first_result_set("
    "N'SELECT * FROM ' + {quoted}, NULL, 0) WHERE name IS NOT NULL ORDER BY column_ordinal",
    kinds={"float": "float", "bit": "integer", "timestamp": "other"},
    read_as={"bit": ("integer", "CAST({x} AS INT)")},  # No aggregate takes a bit.
    to_text="CONVERT(NVARCHAR(MAX), {x}, 126)",
    unpadded="RTRIM({x})",
    exact="(CAST({x} AS NVARCHAR(MAX)) + N'.') COLLATE Latin1_General_100_BIN2",
    text_end=".",
    to_number=f"CASE WHEN {_IS_NUMBER} THEN TRY_CAST(TRIM({{x}}) AS FLOAT) END",
    number_kind="float",
    # Only a float takes an exponent.
    to_decimal=f"CASE WHEN {_IS_NUMBER} THEN COALESCE(TRY_CAST(TRIM({{x}}) AS DECIMAL(38, 18)),"
    " TRY_CAST(TRY_CAST(TRIM({x}) AS FLOAT) AS DECIMAL(38, 18))) END",
    to_moment=f"CASE WHEN {_IS_MOMENT} THEN TRY_CAST(REPLACE({_WITH_FULL_ZONE}, 'T', ' ') AS DATETIMEOFFSET) END",
    moment="CAST(SWITCHOFFSET(CAST({x} AS DATETIMEOFFSET), 0) AS DATETIME2)",
    timestamp="CAST({x} AS DATETIME2)",
    text="N{x}",
    escape=(
        r"\\(?=\r?\n)",
        "\\\\\\\\\n",
    ),  # It drops a backslash with the line break after it, so it gets a spare pair.
    widen=shortest("FLOAT", "REAL"),
    length="LEN((CAST({x} AS NVARCHAR(MAX)) + N'.') COLLATE Latin1_General_100_CI_AS_SC) - 1",
    epoch="DATEDIFF_BIG(MICROSECOND, '1970-01-01', {x})",
    is_json="ISJSON({x}, VALUE) = 1",
    # A value of over 4,000 characters would pass as NULL. Read strictly, it is an error.
    json_value="COALESCE(JSON_QUERY({x}, {path}), JSON_VALUE({x}, {path}), CASE WHEN LEN(CAST({x} AS NVARCHAR(MAX)))"
    " - LEN(JSON_MODIFY(CAST({x} AS NVARCHAR(MAX)), {path}, NULL)) > 4000"
    " THEN JSON_VALUE({x}, N'strict ' + {path}) END)",
    matches="REGEXP_LIKE({x}, {pattern}, 'c')",
    random="RAND(CHECKSUM(NEWID()))",
    count="COUNT_BIG({x})",
    count_if="COUNT_BIG(CASE WHEN {x} THEN 1 END)",
    sums={"integer": "SUM(CAST({x} AS DECIMAL(38, 0)))"},
    aggregates_subqueries=False,
    stddev="STDEV({x})",
)
