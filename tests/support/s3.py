"""A real S3 server on loopback."""

import logging
import os
from contextlib import contextmanager
from unittest import mock

from tests.support.loopback import LOOPBACK_ONLY


@contextmanager
def loopback_s3():
    """Yields a filesystem that has the bucket `bucket`. Child processes reach the same server."""
    with mock.patch.dict(os.environ, LOOPBACK_ONLY):
        import s3fs
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            fs = s3fs.S3FileSystem(use_listings_cache=False)
            fs.makedirs("bucket", exist_ok=True)  # one process's servers share their contents
            yield fs
        finally:
            server.stop()
