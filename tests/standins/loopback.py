"""An HTTP server on loopback that records requests and injects faults."""

import gzip
import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    def json(self):
        return json.loads(self.body or b"{}")


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def json_reply(value, status=200):
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def error_reply(status, message, reason="invalid"):
    """An error in the form that Google's JSON APIs share."""
    errors = [{"reason": reason, "message": message}]
    return json_reply({"error": {"code": status, "message": message, "errors": errors}}, status)


@dataclass
class Fault:
    method: str
    path: str
    containing: str
    times: float
    reply: Reply | None  # None: do the work, then hang up

    def strikes(self, request):
        return (
            self.times > 0
            and self.method in ("*", request.method)
            and re.search(self.path, request.target)
            and self.containing.encode() in request.body
        )


class LoopbackServer:
    """Serves `self.answer(request)` at `self.url` inside a `with` block."""

    def __init__(self):
        self.requests = []
        self._faults = []

    def answer(self, request):
        raise NotImplementedError

    def refuse(
        self, method, path, status, message="Refused", *, reason="invalid", times=1, containing=""
    ):
        """Answers the next matching requests with an error. `path` is a regular expression."""
        reply = error_reply(status, message, reason)
        self._faults.append(Fault(method, path, containing, times, reply))

    def lose_reply(self, method, path, *, times=1, containing=""):
        """Carries out the next matching requests, but hangs up instead of answering."""
        self._faults.append(Fault(method, path, containing, times, None))

    @property
    def unused_faults(self):
        return [fault for fault in self._faults if fault.times > 0]

    def forget(self):
        """Drops the recorded requests and the remaining faults."""
        self.requests.clear()
        self._faults.clear()

    def exchange(self, request):
        self.requests.append(request)
        fault = next((fault for fault in self._faults if fault.strikes(request)), None)
        if fault is None:
            return self.answer(request)
        fault.times -= 1
        if fault.reply is None:
            self.answer(request)
        return fault.reply

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.standin = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._is_open = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_open = False
        with socket.create_connection(self._http.server_address):
            self._thread.join()
        self._http.server_close()

    def _serve(self):
        """Ended by one last connection. `serve_forever` would poll, and each test wait for it."""
        while self._is_open:
            self._http.handle_request()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # a client may hang up once it has what it wanted
            super().handle()

    def serve(self):
        # Google's Java clients send PATCH as POST.
        method = self.headers.get("X-HTTP-Method-Override", self.command)
        request = Request(method, self.path, self.headers, self.read_body())
        reply = self.server.standin.exchange(request)
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def read_body(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = b"".join(self.chunks())
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        zipped = body and self.headers.get("Content-Encoding") == "gzip"
        return gzip.decompress(body) if zipped else body

    def chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def log_message(self, *_):
        pass


def multipart(request):
    """The parts of a multipart body, each as its header block and its content."""
    boundary = b"--" + request.headers.get_param("boundary").encode()
    parts = request.body.split(boundary)[1:-1]
    split = (re.split(rb"\r?\n\r?\n", part, maxsplit=1) for part in parts)
    return [(head, content.removesuffix(b"\r\n")) for head, content in split]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
