"""GoogleSQL's reference engine behind as much of BigQuery's REST API as its clients use for queries.

The engine stores nothing, so each table is a WITH before the query. It has no collations and no partitions.
"""

import json
import re
import sys
from base64 import b64encode
from datetime import date, datetime, timedelta
from decimal import Decimal

import sqlglot
from support.warehouses.serving import http_server
from zetasql.core.exceptions import ServerError
from zetasql.core.local_service import ZetaSqlLocalService
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.public import options_pb2 as options
from zetasql.wasi._pb2.zetasql.public.type_pb2 import TypeKind

FEATURES = """ANALYTIC_FUNCTIONS NUMERIC_TYPE BIGNUMERIC_TYPE JSON_TYPE CIVIL_TIME WITH_ON_SUBQUERY INTERVAL_TYPE
SAFE_FUNCTION_CALL NAMED_ARGUMENTS JSON_VALUE_EXTRACTION_FUNCTIONS JSON_ARRAY_FUNCTIONS ORDER_BY_IN_AGGREGATE
LIMIT_IN_AGGREGATE NULL_HANDLING_MODIFIER_IN_AGGREGATE SELECT_STAR_EXCEPT_REPLACE ADDITIONAL_STRING_FUNCTIONS
EXTENDED_DATE_TIME_SIGNATURES DATE_TIME_CONSTRUCTORS DATE_ARITHMETICS IS_DISTINCT QUALIFY GROUPING_SETS DECIMAL_ALIAS
NULLS_FIRST_LAST_IN_ORDER_BY GROUP_BY_STRUCT GROUP_BY_ARRAY JSON_STRICT_NUMBER_PARSING""".split()  # noqa: SIM905
NAMES = {"INT64": "INTEGER", "DOUBLE": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
tables, jobs = {}, {}


def evaluated(sql):
    """The columns and rows of a query, as the API spells them."""
    request = service.EvaluateQueryRequest(sql=sql)
    for language in (
        request.options.language_options,
        request.simple_catalog.builtin_function_options.language_options,
    ):
        language.product_mode = options.PRODUCT_EXTERNAL
        language.enabled_language_features.extend(
            number
            for name, number in options.LanguageFeature.items()
            if re.sub(r"^FEATURE_(V_1_\d_)?", "", name) in FEATURES
        )
    request.options.default_timezone = "UTC"
    client = ZetaSqlLocalService.get_instance().wasm_client
    reply = client.call_grpc_func("ZetaSqlLocalService_EvaluateQuery", request, service.EvaluateQueryResponse)
    columns = reply.prepared.columns
    rows = [record(row.cell, [column.type for column in columns]) for row in reply.content.table_data.row]
    return [field(re.sub(r"^\$col", "f_", column.name), column.type) for column in columns], rows


def field(name, type):
    kind = TypeKind.Name(type.type_kind).removeprefix("TYPE_")
    if kind == "ARRAY":
        return field(name, type.array_type.element_type) | {"mode": "REPEATED"}
    members = [field(each.field_name, each.field_type) for each in type.struct_type.field]
    return {"name": name, "type": NAMES.get(kind, kind), "mode": "NULLABLE"} | ({"fields": members} if members else {})


def record(values, types):
    return {"f": [{"v": cell(value, type)} for value, type in zip(values, types, strict=True)]}


def cell(value, type):
    if not (which := value.WhichOneof("value")):
        return [] if type.HasField("array_type") else None
    found = getattr(value, which)
    match which.removesuffix("_value"):
        case "array":
            return [{"v": cell(each, type.array_type.element_type)} for each in found.element]
        case "struct":
            return record(found.field, [each.field_type for each in type.struct_type.field])
        case "numeric" | "bignumeric":
            scale = 9 if which == "numeric_value" else 38
            number = Decimal(f"{int.from_bytes(found, 'little', signed=True)}e-{scale}")
            return f"{number:f}".rstrip("0").rstrip(".")
        case "date":
            return str(date(1970, 1, 1) + timedelta(found))
        case "timestamp":
            return Instant(found.ToMicroseconds())
        case "datetime":
            bits = found.bit_field_datetime_seconds
            parts = [
                bits >> shift & mask for shift, mask in ((26, 16383), (22, 15), (17, 31), (12, 31), (6, 63), (0, 63))
            ]
            return datetime(*parts, found.nanos // 1000).isoformat()
        case "time":
            return f"{found >> 42:02}:{found >> 36 & 63:02}:{found >> 30 & 63:02}"
        case "bytes":
            return b64encode(found).decode()
        case "bool" | "double":
            return json.dumps(found)
    return str(found)


class Instant:
    """A timestamp, which each client asks for in a unit of its own."""

    def __init__(self, microseconds):
        self.microseconds = microseconds


def run(sql):
    sql = re.sub(r"`?\bshop`?\.", "", sql)  # The one dataset.
    if made := re.fullmatch(r"(?s)CREATE TABLE `?(.+?)`? (\(.*\))", sql):
        columns = sqlglot.parse_one(f"CREATE TABLE t {made[2]}", read="bigquery").this.expressions
        tables[made[1]] = [(each.this.sql("bigquery"), each.name, each.kind.sql("bigquery")) for each in columns], []
    elif added := re.fullmatch(r"(?s)INSERT INTO `?(.+?)`? VALUES (.*)", sql):
        rows = sqlglot.parse_one(f"INSERT INTO t VALUES {added[2]}", read="bigquery").expression.expressions
        columns, stored = tables[added[1]]
        for row in rows:
            pairs = zip(row.expressions, columns, strict=True)
            cells = [f"CAST({value.sql('bigquery')} AS {type})" for value, (_, _, type) in pairs]
            stored.append(f"STRUCT({', '.join(cells)})")
    elif dropped := re.fullmatch(r"DROP TABLE (?:IF EXISTS )?`?(.+?)`?", sql):
        tables.pop(dropped[1], None)
    else:
        return evaluated(with_tables(without_collations(sql)))
    return [], []


def without_collations(sql):
    """COLLATE(x, '') is x where no column has a collation. This function has the same shape."""
    return sql.replace("COLLATE(", "CONCAT(")


def with_tables(sql):
    used = {name: table for name, table in tables.items() if re.search(rf"\b{re.escape(name)}\b", sql)}
    if "INFORMATION_SCHEMA.COLUMNS" in sql:
        names = ("table_name", "column_name", "data_type", "is_hidden")
        listed = [
            repr((table, name, type, "NO", place))
            for table, (columns, _) in used.items()
            for place, (_, name, type) in enumerate(columns)
        ]
        used = {"columns": ([*((name, name, "STRING") for name in names), ("ordinal_position", "", "INT64")], listed)}
        sql = sql.replace("INFORMATION_SCHEMA.COLUMNS", "columns")
    named = [
        f"`{name}` AS (SELECT * FROM UNNEST(ARRAY<STRUCT<{', '.join(f'{c[0]} {c[2]}' for c in columns)}>>"
        f"[{', '.join(rows)}]))"
        for name, (columns, rows) in used.items()
    ]
    return f"WITH {', '.join(named)} ({sql})" if named else sql


def failure(status, reason, message):
    return status, {"error": {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}}


def reply_to(path, parameters, body):
    if path.endswith("/jobs"):
        job = json.loads(body)
        query = job["configuration"]["query"]
        job["jobReference"]["location"], job["status"] = "US", {"state": "DONE"}
        try:
            if query.get("useLegacySql", True):
                return failure(400, "invalidQuery", "This server knows no legacy SQL")
            jobs[job["jobReference"]["jobId"]] = job, *run(query["query"])
        except ServerError as error:
            problem = {"reason": "invalidQuery", "message": error.message}
            job["status"] |= {"errorResult": problem, "errors": [problem]}
            jobs[job["jobReference"]["jobId"]] = job, [], []
        return 200, job
    job, fields, rows = jobs[path.rpartition("/")[2]]
    if "/jobs/" in path:
        return 200, job
    start = int(parameters.get("pageToken") or 0)
    end = start + min(int(parameters.get("maxResults", 1000)), 1000)
    page = {"rows": rows[start:end]} | ({"pageToken": str(end)} if end < len(rows) else {})
    known = {"jobReference": job["jobReference"], "jobComplete": True, "totalRows": str(len(rows))}
    return 200, known | {"schema": {"fields": fields}} | page


def answer(path, parameters, headers, body):
    status, reply = reply_to(path, parameters, body)
    whole = parameters.get("formatOptions.useInt64Timestamp", "").lower() == "true"
    text = json.dumps(reply, default=lambda at: str(at.microseconds if whole else Decimal(at.microseconds) / 10**6))
    return status, text.encode(), {"Content-Type": "application/json"}


if __name__ == "__main__":
    evaluated("SELECT 1")  # The engine is compiled at its first query.
    http_server(answer, int(sys.argv[1])).serve_forever()
