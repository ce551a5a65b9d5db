"""Say why a query failed without repeating a cell, which engines quote in their errors."""

import re
from collections.abc import Iterable

from dq_ledger.base.redact import without_secrets
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import without_keys

# Errors that an engine finds before it reads a row: by SQLSTATE, by class or name, by number, by their words.
_STATES = ("42", "0A", "25006", "3F", "2201B")
_CLASSES = {"BinderException", "CatalogException", "ParserException", "AnalysisException", "ParseException"}
_CLASSES |= {"SYNTAX_ERROR", "PERMISSION_DENIED", "AMBIGUOUS_NAME", "TYPE_MISMATCH", "EXPRESSION_NOT_AGGREGATE"}
_CLASSES |= {f"{thing}_NOT_FOUND" for thing in ("CATALOG", "SCHEMA", "TABLE", "COLUMN", "FUNCTION")}
_CLASSES |= {f"UNKNOWN_{thing}" for thing in ("IDENTIFIER", "DATABASE", "TABLE", "FUNCTION")}  # ClickHouse
_CLASSES |= {"ACCESS_DENIED", "NOT_AN_AGGREGATE", "ILLEGAL_AGGREGATION", "ILLEGAL_TYPE_OF_ARGUMENT"}
_NUMBERS = {102, 130, 156, 195, 207, 208, 209, 229, 4104, 4145, 8120}  # SQL Server
_NUMBERS |= {1052, 1054, 1060, 1064, 1111, 1139, 1142, 1143, 1146, 1241, 1267, 1305, 1582, 1630, 1792}  # MySQL
_BIGQUERY = r"4[0-9][0-9] (?:\w+ \S+: )?"
_WORDS = re.compile(
    r"no such |near |ambiguous |misuse of |wrong number |unrecognized token|too many |parser stack"  # SQLite
    r"|[0-9]{6} \(\w{5}\): (\S+: )?SQL compilation error"  # Snowflake
    rf"|{_BIGQUERY}(Unrecognized name|Syntax error|No matching signature|Function not found|Not found|Access Denied"
    r"|Table .* must be qualified|SELECT list expression|Invalid project ID|Invalid dataset ID)"
)
# A warehouse's troubles, which no smaller query would escape: by the error's class or code, or how its words start.
_TROUBLES = {
    r"RefreshError |Unauthorized |\S+ (AUTHENTICATION_FAILED|28...|18456) |\S+ \S* (error 401|39011[0-4])\b": (
        "the login was refused or has expired; check the connection's user and its password, key or token"
    ),
    r"\S+ \S* 000606\b": "no warehouse is selected, or the role may not use it; set warehouse in the connection",
    r"\S+ \S* 09010[56]\b": (
        "no database or schema is selected; set them in the connection, or name the table like shop.public.orders"
    ),
    r"\S+ \S* 090073\b": "the warehouse has used up the credits of its resource monitor; raise its quota",
    rf"\S+ \S* ({_BIGQUERY}|500 )Query exceeded limit for bytes|\S+ (EXCEEDED_SCAN_LIMIT|TOO_MANY_(ROWS|BYTES)) ": (
        "the query would read more than the login may; check fewer rows with where, or raise the limit"
    ),
    rf"\S+ \S* {_BIGQUERY}(Quota exceeded|Custom quota exceeded|Exceeded rate limits|Job exceeded rate limits)"
    r"|\S+ (QUOTA_EXCEEDED|QUERY_QUEUE_FULL|TOO_MANY_SIMULTANEOUS_QUERIES) ": (
        "a quota or a limit on queries is used up; try again later, or raise it"
    ),
    rf"\S+ \S* ({_BIGQUERY}Billing has not been enabled)": "the project has no billing; enable it, or use another",
    r"\S+ (EXCEEDED_(TIME|CPU)_LIMIT|TIMEOUT_EXCEEDED) |\S+ \S* 000630\b": (
        "the warehouse stopped the query at its own time limit; check fewer rows with where, or raise that limit"
    ),
    r"\S+ (SERVER_STARTING_UP|SERVER_SHUTTING_DOWN|NO_NODES_AVAILABLE) |(TrinoConnection|Transport)Error ": (
        "the warehouse cannot be reached or is not ready; check its address, or try again later"
    ),
}
_UNFILTERED = re.compile(rf"\S+ \S* {_BIGQUERY}Cannot query over table|\S+ (QUERY_REJECTED Filter req|INDEX_NOT_USED )")
_CAUSES = {
    r"permission error|disabled by configuration": "the SQL may read only the data that is checked",
    r"\Atraceback": "a part of a remote file could not be fetched; see that it is still there, and run the check again",
    r"read.?only": "checks only read",
    r"timeout exceeded in regular|backtrack stack": "the engine gave up on the pattern for a long value",
    r"invalid perl operator|invalid escape|invalid regular|invalid repetition": "the engine does not take the pattern",
    r"user-defined function raised": "a value is no valid text, or the engine does not take the pattern",
    r"out of memory|outofmemory|no space left|disk full|resources exceeded|memory limit": (
        "the engine ran out of memory or disk, so check fewer rows with where, or give it more"
    ),
    r"deadlock|serializable isolation": "the query clashed with a write, so try again",
    r"connection|server has gone|terminat": "the connection was lost, so try again",
    r"locked": "the database is locked, so try again when its writer has finished",
    r"cancel|interrupt": "the query was cancelled",
    r"divi\w+.by.zero": "a value was divided by zero",
    r"overflow|out of range": "a value is out of range for its type",
    r"more than (one|1) row": "a subquery returned more than one row",
    r"json": "a value is not valid JSON",
    r"csv|parquet": "a file is damaged, or is not of the format that its name says",
    r"conver|cast|invalid input|pars": "a value could not be converted to the type that the SQL needs",
}
_QUOTED = re.compile(r"""(["'`])(.*?)\1""")


class QueryError(SourceError):
    """A query failed. The message may be recorded."""

    def __init__(self, message: str, *, timed_out: bool = False, final: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        self.final = final or timed_out
        """Whether it would be in vain to try the query's parts one by one."""


def _said(error: BaseException) -> tuple[int | str | None, str]:
    """An error's number or SQLSTATE and its words, wherever its driver keeps them."""
    match error.args:
        case [{"C": str(state), "M": str(text)}]:  # Redshift
            return state, text
        case [int(number), bytes(text)] | [(int(number), bytes(text))]:  # pymssql
            return number, text.decode(errors="replace").partition("DB-Lib error")[0]
        case [int(code), str(text), *_]:
            return code, text
        case [str(state), str(text)] if len(state) == 5:  # ODBC
            return state, text
    if hasattr(error, "error_name"):  # Trino
        return error.error_name, str(getattr(error, "message", ""))
    if found := re.search(r"(?s)Code: [0-9]+\. DB::Exception: (.*)\(([A-Z_]+)\)", str(error)):  # ClickHouse
        # It goes on to quote the query, in which it has put the values of subqueries.
        return found[2], re.split(r"(?i)\.? in scope|: while ", found[1])[0]
    # Snowflake gives the cause on a second line, and Databricks its SQLSTATE among the words.
    text = re.sub(r"^(.*SQL compilation error.*)\n", r"\1 ", str(error))
    return found[1] if (found := re.match(r"\[[A-Z_.]+\] .* SQLSTATE: (\w{5})", text)) else None, text


def first_line(error: BaseException, secrets: Iterable[str | None] = ()) -> str:
    """The start of an error that cannot hold a cell, such as one from connecting, without credentials."""
    text = _said(error)[1].strip() or type(error).__name__
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return without_secrets(text.splitlines()[0])[:400]


def explained(error: Exception, sql: str) -> QueryError:
    """The engine's own words if the SQL is at fault, and only the kind of fault if a value is."""
    code = _said(error)[0]
    state = str(
        getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or (isinstance(code, str) and code) or ""
    )
    name, text = type(error).__name__, first_line(error)
    signed = f"{name} {state or code or ''} {text}"
    if _UNFILTERED.match(signed):
        return QueryError(
            "the table may only be read with a filter on its partition column; "
            "put one in the check's where, or for another table in the rule's to_where"
        )
    if state in ("MISSING_CATALOG_NAME", "MISSING_SCHEMA_NAME"):  # Trino
        return QueryError(
            "no catalog or schema is selected; set them in the connection, or name the table like hive.shop.orders"
        )
    for sign, trouble in _TROUBLES.items():
        if re.match(sign, signed):
            return QueryError(trouble, final=True)
    if state.startswith(_STATES) or {name, state} & _CLASSES or code in _NUMBERS or _WORDS.match(text):
        # Even these can quote a cell, as when one is cast to a table's name. What the query does not hold is hidden.
        known = sql.lower()
        return QueryError(
            _QUOTED.sub(lambda quoted: quoted[0] if _is_in(quoted[2], known) else "…", without_keys(text))
        )
    words = _QUOTED.sub("", text.lower())
    cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, words)), "the query failed")
    kind = " ".join(str(part) for part in (name, code or state) if part)
    return QueryError(
        f"{cause} ({kind}); the engine's words may quote data, so see them by running the SQL of --explain"
    )


def _is_in(quoted: str, sql: str) -> bool:
    return all(word in sql for word in re.findall(r"\w+", quoted.lower()))
