"""SQLite, with the functions that our connection adds."""

from dq_ledger.engine.sql.dialect import Dialect

SQLITE = Dialect(
    "SQLite",
    "sqlite",
    ("sqlite",),
    fold=str,
    quote="`",
    describe="SELECT name, type FROM pragma_table_xinfo({name}, {schema}) WHERE hidden <> 1",
    listing="SELECT name FROM {prefix}sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'",
    tables="SELECT name FROM sqlite_master WHERE type IN ('table', 'view')",
    kinds={"real": "float", "float": "float"},
    loose=True,
    bare_columns=True,
    to_text="CAST({x} AS TEXT)",
    exact="{x} COLLATE BINARY",
    # Text equals its own cast only if all of it spells a number. The globs keep out tabs and long exponents.
    # A newer SQLite stops reading at a NUL, as the globs do.
    to_number="CASE WHEN TYPEOF({x}) IN ('integer', 'real', 'null') THEN {x} WHEN CAST({x} AS NUMERIC) <> {x}"
    " OR {x} GLOB '*[^0-9eE.+ -]*' OR {x} GLOB '*[eE]*[0-9][0-9][0-9][0-9]*' OR INSTR({x}, CHAR(0)) THEN NULL"
    " WHEN {x} GLOB '*[.eE]*' THEN CAST({x} AS REAL) ELSE CAST({x} AS NUMERIC) END",
    # The usual spellings, if they are in the calendar, need no call to Python.
    to_moment="CASE {x} WHEN DATETIME({x}, '+0 days') THEN {x} || '.000000'"
    " WHEN DATE({x}, '+0 days') THEN {x} || ' 00:00:00.000000' ELSE dq_moment({x}) END",
    timestamp="{x}",
    double="CAST({x} AS REAL)",
    length="LENGTH({x})",
    epoch="STRFTIME('%s', SUBSTR({x}, 1, 19)) * 1000000 + SUBSTR({x}, 21)",
    is_json="JSON_VALID({x})",
    json_value="CASE WHEN JSON_TYPE({x}, {path}) IN ('true', 'false') THEN JSON_TYPE({x}, {path})"
    " ELSE CAST(JSON_EXTRACT({x}, {path}) AS TEXT) END",
    matches="dq_matches({x}, {pattern})",
    is_blank="TRIM({x}, CHAR(32, 9, 10, 11, 12, 13, 133, 160, 5760, 8192, 8193, 8194, 8195, 8196, 8197, 8198, 8199,"
    " 8200, 8201, 8202, 8232, 8233, 8239, 8287, 12288)) = ''",
    flavor=None,
    random="RANDOM() / 18446744073709551616.0 + 0.5",
    # The high and the low 32 bits are summed apart, so that neither overflows.
    sums={"decimal": "dq_sum({x})", "integer": "dq_join(SUM({x} >> 32), SUM({x} - ({x} >> 32 << 32)))"},
    stddev="dq_stddev({x})",
    quantile="dq_quantile({x}, {q})",
    begin=("PRAGMA query_only = ON",),
)
