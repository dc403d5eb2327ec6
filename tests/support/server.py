"""HTTP servers on loopback: any handler, and enough of the Hugging Face hub for its client."""

import base64
import hashlib
import json
import re
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def loopback_hub(home):
    """Yields the hub's state, and the environment that points a child process at it."""
    hub = {"files": {}, "commits": [], "private": None, "busy": 0}

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self, body, status=200):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header(
                "X-Repo-Commit",
                found[0] if (found := re.search("[0-9a-f]{40}", self.path)) else "a" * 40,
            )
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def do_GET(self):
            if match := re.search("/resolve/[^/]+/(.*)", unquote(self.path)):
                self.answer(
                    hub["files"].get(match[1], b""), 200 if match[1] in hub["files"] else 404
                )
            else:
                files = [
                    {"rfilename": name, "size": len(data)} for name, data in hub["files"].items()
                ]
                self.answer(
                    {
                        "id": "me/faces",
                        "private": hub["private"],
                        "siblings": files,
                        "sha": "a" * 40,
                    }
                )

        def do_HEAD(self):
            self.do_GET()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path.endswith("/repos/create"):
                asked = json.loads(body)
                if hub["private"] is None:
                    hub["private"] = (
                        bool(asked.get("private")) or asked.get("visibility") == "private"
                    )
                self.answer({"url": f"{url}/datasets/me/faces"})
            elif "/preupload/" in self.path:
                files = json.loads(body)["files"]
                self.answer(
                    {
                        "files": [
                            {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False}
                            for f in files
                        ]
                    }
                )
            elif "/commit/" in self.path and hub["busy"]:
                hub["busy"] -= 1
                self.answer({"error": "You have exceeded the rate limit"}, 429)
            elif "/commit/" in self.path:
                added = [
                    line["value"]
                    for line in map(json.loads, body.splitlines())
                    if line["key"] == "file"
                ]
                hub["files"] |= {file["path"]: base64.b64decode(file["content"]) for file in added}
                hub["commits"].append([file["path"] for file in added])
                self.answer(
                    {
                        "commitUrl": f"{url}/datasets/me/faces/commit/{'a' * 40}",
                        "commitOid": "a" * 40,
                    }
                )
            else:
                self.answer({})

    with serving(Handler) as url:
        settings = {
            "HF_ENDPOINT": url,
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "test",
            "HF_HUB_DISABLE_XET": "1",
        }
        yield hub, settings | {"HF_HOME": str(home), "HF_HUB_CACHE": str(home)}
