"""A Ray cluster that keeps to this machine's loopback address."""

import os
import sys
import tempfile
from contextlib import contextmanager
from unittest import mock

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, actors starve beside other tests.
    # Listens on loopback, rather than on the address that has a route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def local_ray(cpus, store_bytes):
    environment = _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
    # Sockets need a shorter path than pytest's folders have.
    with mock.patch.dict(os.environ, environment), tempfile.TemporaryDirectory() as folder:
        import ray
        from ray._private import node, ray_constants

        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # Read on import.
            # Even with the dashboard and usage statistics off, it probes clouds' metadata servers.
            mock.patch.object(node.Node, "start_api_server"),
        ):
            ray.init(
                "local",
                num_cpus=cpus,
                num_gpus=0,
                resources={"TPU": 0},  # Or Ray may ask a metadata server about them.
                object_store_memory=store_bytes,
                include_dashboard=False,
                _temp_dir=folder,
            )
            try:
                yield ray
            finally:
                ray.shutdown()
