"""What the stand-ins for warehouses' servers share."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from urllib.parse import parse_qsl, urlsplit


def http_server(answer, port=0):
    """A server on loopback. `answer(path, parameters, headers, body)` gives a status, a body and headers."""
    one_at_a_time = Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with one_at_a_time:
                status, reply, headers = answer(url.path, dict(parse_qsl(url.query)), self.headers, body)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(reply)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)
