"""SeaweedFS as an S3 server on loopback.

`python tests/support/s3_server.py WEED COMMAND...` runs a command with ROCAL_TEST_S3 set to its
endpoint.
"""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

KEY, SECRET = "made-up-key", "made-up-secret"
_START_SECONDS = 60
_GRPC = 10000  # Each service also listens this far above its port.


def storage_options(endpoint):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    region = {"region_name": "us-east-1"}
    return {"key": KEY, "secret": SECRET, "endpoint_url": endpoint, "client_kwargs": region}


def s3_client(endpoint):
    import botocore.session
    from botocore.config import Config

    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return botocore.session.get_session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(signature_version="s3v4", request_checksum_calculation="when_required"),
    )


def _free_ports(count):
    while True:
        ports = random.sample(range(10000, 20000), count)
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for port in (*ports, *(port + _GRPC for port in ports)):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return ports


def _answers(endpoint):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(endpoint, timeout=1)
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError) and error.code == 403
    return False


@contextlib.contextmanager
def s3_server(weed):
    """Yields the endpoint and the process."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # So that it is stopped too.
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log:
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        ports = dict(zip(("master", "volume", "filer", "s3"), _free_ports(4), strict=True))
        command = [os.path.abspath(weed), "server", "-s3", f"-dir={folder}", "-s3.config=s3.json"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=64"]
        command += ["-s3.port.iceberg=0"]
        command += [f"-{service}.port={port}" for service, port in ports.items()]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            endpoint, deadline = f"http://127.0.0.1:{ports['s3']}", time.time() + _START_SECONDS
            while not _answers(endpoint):
                if server.poll() is not None or time.time() > deadline:
                    sys.exit(f"SeaweedFS did not start:\n{Path(log.name).read_text()[-3000:]}")
                time.sleep(0.1)
            yield endpoint, server
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    with s3_server(sys.argv[1]) as (endpoint, _):
        sys.exit(subprocess.call(sys.argv[2:], env=os.environ | {"ROCAL_TEST_S3": endpoint}))
