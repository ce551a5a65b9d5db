"""Stand-ins that speak enough of a warehouse's protocol for its real driver, in front of another engine.

They show that a hook connects, sends SQL and reads replies. They show nothing of the warehouse's own SQL.
"""

import re
import socket
import struct
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from uuid import uuid4

import duckdb
import pyarrow as pa
import sqlglot
from support.warehouses.serving import http_server


@contextmanager
def running(server):
    """The port of a server that runs meanwhile."""
    server.daemon_threads = True
    Thread(target=server.serve_forever, daemon=True).start()
    with server:
        yield server.server_address[1]
        server.shutdown()


def _tcp_server(talk):
    handler = type("Handler", (StreamRequestHandler,), {"handle": talk, "rbufsize": -1})
    return ThreadingTCPServer(("127.0.0.1", 0), handler)


def databricks(spark):
    """Databricks' Thrift interface, in front of Spark."""
    from databricks.sql.thrift_api.TCLIService import TCLIService
    from databricks.sql.thrift_api.TCLIService import ttypes as t
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.transport.TTransport import TMemoryBuffer

    ok = t.TStatus(t.TStatusCode.SUCCESS_STATUS)
    types = {"int64": t.TTypeId.BIGINT_TYPE, "double": t.TTypeId.DOUBLE_TYPE}

    def handle():
        return t.THandleIdentifier(uuid4().bytes, uuid4().bytes)

    def column(field):
        entry = t.TPrimitiveTypeEntry(types.get(str(field.type), t.TTypeId.STRING_TYPE))
        return t.TColumnDesc(field.name, t.TTypeDesc([t.TTypeEntry(primitiveEntry=entry)]), 0)

    class Warehouse:
        def OpenSession(self, request):
            version = t.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V7
            return t.TOpenSessionResp(ok, version, t.TSessionHandle(handle(), version))

        def CloseSession(self, request):
            return t.TCloseSessionResp(ok)

        def ExecuteStatement(self, request):
            try:
                table = spark.sql(request.statement).toArrow()
            except Exception as error:
                return t.TExecuteStatementResp(t.TStatus(t.TStatusCode.ERROR_STATUS, errorMessage=str(error)))
            schema = t.TGetResultSetMetadataResp(ok, t.TTableSchema(list(map(column, table.schema))))
            schema.resultFormat, schema.lz4Compressed = t.TSparkRowSetType.ARROW_BASED_SET, False
            schema.arrowSchema = table.schema.serialize().to_pybytes()
            batches = [t.TSparkArrowBatch(each.serialize().to_pybytes(), len(each)) for each in table.to_batches()]
            results = t.TSparkDirectResults(
                t.TGetOperationStatusResp(ok, t.TOperationState.FINISHED_STATE),
                schema,
                t.TFetchResultsResp(ok, False, t.TRowSet(0, [], arrowBatches=batches)),
                t.TCloseOperationResp(ok),
            )
            return t.TExecuteStatementResp(ok, t.TOperationHandle(handle(), 0, True), results)

    def answer(path, parameters, headers, body):
        if headers["Authorization"] != "Bearer dummy":
            return 403, b"", {"x-databricks-reason-phrase": "Invalid access token."}
        reply = TMemoryBuffer()
        TCLIService.Processor(Warehouse()).process(TBinaryProtocol(TMemoryBuffer(body)), TBinaryProtocol(reply))
        return 200, reply.getvalue(), {"Content-Type": "application/x-thrift"}

    return running(http_server(answer))


def redshift(postgres_port):
    """Postgres, without the settings that Redshift's driver opens with and only Redshift knows."""

    def pass_on(source, target):
        with suppress(OSError):
            while data := source(65536):
                # The driver takes only digits for a version.
                target(re.sub(rb"(server_version\0[0-9.]+)([^\0]*)", lambda m: m[1] + b"0" * len(m[2]), data))

    def talk(client):
        (length,) = struct.unpack("!i", client.rfile.read(4))
        opening = client.rfile.read(length - 4)
        words = opening[4:].split(b"\0")
        kept = b"".join(
            b"%s\0%s\0" % pair
            for pair in zip(words[::2], words[1::2], strict=False)
            if pair[0] in (b"user", b"database")
        )
        with socket.create_connection(("127.0.0.1", postgres_port)) as server:
            server.sendall(struct.pack("!i", len(kept) + 9) + opening[:4] + kept + b"\0")
            Thread(target=pass_on, args=(server.recv, client.wfile.write), daemon=True).start()
            pass_on(client.rfile.read1, server.sendall)

    return running(_tcp_server(talk))


def sql_server(path):
    """SQL Server's protocol, TDS 7.4, in front of a DuckDB file. Only whole numbers and text come back."""

    def text(value, size="B"):
        return struct.pack(f"<{size}", len(value)) + value.encode("utf-16-le")

    def token(kind, body):
        return struct.pack("<BH", kind, len(body)) + body

    def done(status=0, rows=0):
        return struct.pack("<BHHQ", 0xFD, status, 0, rows)

    def failure(number, message):
        return token(0xAA, struct.pack("<iBB", number, 1, 16) + text(message, "H") + bytes(6)) + done(2)

    def cell(value, is_text):
        if is_text:
            return struct.pack("<H", 2 * len(value)) + value.encode("utf-16-le")
        return b"\0" if value is None else struct.pack("<Bq", 8, int(value))

    def result(sql):
        if "SELECT" not in sql:
            return done()
        described = re.search(r"first_result_set.*\[(\w+)\]", sql)
        with duckdb.connect(path) as database:
            if described:
                columns = f"SELECT column_name, column_type FROM (DESCRIBE {described[1]})"
                found = database.sql(f"SELECT column_name, REPLACE(column_type, 'BOOLEAN', 'bit') FROM ({columns})")
            else:
                found = database.sql(sqlglot.transpile(sql, read="tsql", write="duckdb")[0])
            table = found.to_arrow_table()
        texts = [field.type == pa.string() for field in table.schema]
        reply = struct.pack("<BH", 0x81, len(texts))
        for number, is_text in enumerate(texts):
            type = b"\xe7\x40\x1f\x09\x04\xd0\x00\x34" if is_text else b"\x26\x08"
            reply += struct.pack("<IH", 0, 1) + type + text(table.schema.names[number][:30])
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
            reply += b"\xd1" + b"".join(map(cell, row, texts))
        return reply + done(0x10, len(table))

    def reply_to(kind, body):
        if kind == 0x12:  # Before the login: a version, and no encryption.
            return bytes.fromhex("00000b0006 0100110001 ff 100003e80000 02")
        if kind == 0x10:
            start, length = struct.unpack_from("<HH", body, 44)
            masked = [byte ^ 0xA5 for byte in body[start : start + 2 * length]]
            if bytes((byte << 4 | byte >> 4) & 255 for byte in masked).decode("utf-16-le") != "dummy":
                return failure(18456, "Login failed for user 'tests'.")
            return token(0xAD, b"\x01\x74\0\0\x04" + text("Microsoft SQL Server") + b"\x10\0\x03\xe8") + done()
        if kind == 0x01:
            return result(body[struct.unpack_from("<I", body)[0] :].decode("utf-16-le"))
        return done(0x20)  # A cancellation.

    def talk(client):
        body = b""
        while header := client.rfile.read(8):
            kind, is_last, length = struct.unpack_from("!BBH", header)
            body += client.rfile.read(length - 8)
            if is_last & 1:
                reply, body = reply_to(kind, body), b""
                client.wfile.write(struct.pack("!BBH4x", 4, 1, len(reply) + 8) + reply)

    return running(_tcp_server(talk))
