"""Enough of S3, in memory, with each connection held to one rate as AWS's are.

The tests use moto, which would take a third of a core from what is being timed.
"""

import multiprocessing
import os
import re
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.loopback import LOOPBACK_ONLY

BYTES_A_SECOND, LATENCY_S, STEP = 50e6, 0.02, 2**20
FILES, UPLOADS = {}, {}  # a file is a list of pieces of STEP bytes


def paced(pieces):
    due = time.monotonic()
    for piece in pieces:
        due += len(piece) / BYTES_A_SECOND
        time.sleep(max(due - time.monotonic(), 0))
        yield piece


def size(key):
    return sum(map(len, FILES[key]))


def listing(prefix):
    keys = [key for key in list(FILES) if key.startswith(prefix) and "/" not in key[len(prefix) :]]
    return "".join(f"<Contents><Key>{k}</Key><Size>{size(k)}</Size></Contents>" for k in keys)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def answer(self, status=200, xml="", pieces=None):
        pieces = [f"<Result>{xml}</Result>".encode()] * bool(xml) if pieces is None else pieces
        self.send_response(status)
        self.send_header("Content-Length", str(sum(map(len, pieces))))
        self.send_header("ETag", '"0"')
        self.end_headers()
        for piece in paced([] if self.command == "HEAD" else pieces):
            self.wfile.write(piece)

    def serve(self):
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        key, query = unquote(url.path).removeprefix("/bucket")[1:], dict(parse_qsl(url.query, True))
        body = list(paced(self.rfile.read(min(STEP, n)) for n in range(length, 0, -STEP)))
        time.sleep(LATENCY_S)
        if "delete" in query:
            for name in re.findall("<Key>(.*?)</Key>", b"".join(body).decode()):
                FILES.pop(name, None)
            self.answer(xml=" ")
        elif not key:
            self.answer(xml=" " + listing(query.get("prefix", "")) * ("uploads" not in query))
        elif "uploads" in query:
            UPLOADS[key] = {}
            self.answer(xml="<UploadId>0</UploadId>")
        elif "partNumber" in query:
            UPLOADS[key][int(query["partNumber"])] = body
            self.answer()
        elif self.command == "DELETE":
            FILES.pop(key, None)
            self.answer(204)
        elif self.command in ("PUT", "POST"):
            parts = UPLOADS.pop(key, {1: body})
            if "If-None-Match" in self.headers and key in FILES:
                return self.answer(412)
            FILES[key] = [piece for number in sorted(parts) for piece in parts[number]]
            self.answer(xml=" " * (self.command == "POST"))
        elif key not in FILES:
            self.answer(404)
        else:
            first, last = map(int, re.findall(r"\d+", self.headers.get("Range", f"0-{size(key)}")))
            pieces = zip(range(0, size(key), STEP), map(memoryview, FILES[key]), strict=True)
            cut = (one[max(first - at, 0) : max(last + 1 - at, 0)] for at, one in pieces)
            self.answer(pieces=list(filter(len, cut)))
        return None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve  # noqa: N815


@contextmanager
def slow_s3():
    """This process and its children find it as `s3://bucket`."""
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        address = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        try:
            with mock.patch.dict(os.environ, LOOPBACK_ONLY | address):
                yield
        finally:
            process.kill()
