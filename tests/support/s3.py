"""A real S3 server on loopback."""

import logging
import os
from contextlib import contextmanager
from unittest import mock

from tests.support.loopback import LOOPBACK_ONLY

# Each sees every request's WSGI environment, and may answer it with a status and an error code.
INTERCEPTORS = []


@contextmanager
def loopback_s3():
    """Yields a filesystem that has the bucket `bucket`. Child processes reach the same server."""
    with mock.patch.dict(os.environ, LOOPBACK_ONLY):
        import s3fs
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        app = server._server.app

        def intercepted(request, answer):
            for status, code in filter(None, (one(request) for one in INTERCEPTORS)):
                request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
                answer(f"{status} {code}", [("Content-Type", "application/xml")])
                return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]
            return app(request, answer)

        server._server.app = intercepted
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            fs = s3fs.S3FileSystem(use_listings_cache=False)
            fs.makedirs("bucket", exist_ok=True)  # one process's servers share their contents
            yield fs
        finally:
            server.stop()
