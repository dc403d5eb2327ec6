"""A real Ray cluster whose nodes are processes on loopback."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}
SMALL = {"object_store_memory": 500_000_000}


@contextmanager
def loopback_cluster(**head):
    # Ray's socket paths need a short folder.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # This file stops the head from asking the clouds' metadata addresses where it runs.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        with mock.patch.dict(os.environ, LOOPBACK_ONLY, HOME=home, RAY_TMPDIR=home):
            from ray.cluster_utils import Cluster

            quick = {"health_check_period_ms": 1000, "health_check_failure_threshold": 3}
            head |= {"include_dashboard": False, "_system_config": quick}
            cluster = Cluster(initialize_head=True, head_node_args=SMALL | head)
            try:
                yield cluster
            finally:
                cluster.shutdown()
