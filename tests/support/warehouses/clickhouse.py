"""ClickHouse's own engine, chDB, behind as much of its HTTP interface as clickhouse-connect uses."""

import re
import sys
from base64 import b64decode
from collections import OrderedDict

from chdb.session import Session
from support.warehouses.serving import http_server

sessions = OrderedDict()


def session_of(name, user):
    if name not in sessions:
        sessions[name] = Session("data")
        # Not UTC, so that SQL which leans on the server's zone is found out.
        sessions[name].query("SET session_timezone = 'Asia/Tokyo'")
        sessions[name].query(f"SET readonly = {int(user == 'reader')}")
        if len(sessions) > 50:
            sessions.popitem(last=False)[1].close()
    sessions.move_to_end(name)
    return sessions[name]


def answer(path, parameters, headers, body):
    user, password = b64decode(headers.get("Authorization", "Basic Og==")[6:]).decode().split(":")
    try:
        if password != "dummy":
            raise RuntimeError(f"Code: 516. DB::Exception: {user}: Authentication failed. (AUTHENTICATION_FAILED)")
        query = parameters.get("query") or body.decode()
        result = session_of(parameters.get("session_id"), user).query(query, "TabSeparated")
    except RuntimeError as error:
        return 500, str(error).encode(), {"X-ClickHouse-Exception-Code": re.search(r"[0-9]+", str(error))[0]}
    return 200, result.bytes() if result else b"", {}


if __name__ == "__main__":
    http_server(answer, int(sys.argv[1])).serve_forever()
