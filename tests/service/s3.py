"""A real S3 server for tests, and a proxy that counts its requests and makes it fail.

`python -m tests.service.s3 COMMAND...` runs a command with one server that all its tests share.
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

BUCKET, ACCESS_KEY, SECRET_KEY = "plugat-tests", "tests", "secret-of-the-tests"
SHARED_PORT = "TEST_S3_PORT"


def variables(port):
    """All that boto3 needs, so that it never looks for the machine's own settings or credentials."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def use(monkeypatch, port):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in variables(port).items():
        monkeypatch.setenv(name, value)


@contextmanager
def seaweedfs(weed="weed"):
    """Yields the port of a server on loopback that has an empty BUCKET."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        ports = [listener.getsockname()[1] for listener in listeners]
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = {
            **dict(zip(names, ports, strict=True)),
            **{"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"},
            **{"master.peers": "none", "master.volumeSizeLimitMB": 512, "volume.max": 32},
            **{"s3": "true", "s3.config": f"{folder}/s3.json", "s3.port.iceberg": 0},
            **{"s3.localSocket": f"{folder}/s3.sock", "filer.localSocket": f"{folder}/filer.sock"},
        }
        command = [
            weed,
            f"-logdir={folder}",
            "server",
            *(f"-{name}={value}" for name, value in flags.items()),
        ]
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
            try:
                _make_bucket(ports[0], lambda: server.poll() is None, Path(log.name))
                yield ports[0]
            finally:
                server.kill()


def _make_bucket(port, is_running, log):
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with mock.patch.dict(os.environ, others | variables(port), clear=True):
        client = boto3.Session().client("s3", config=Config(proxies={}, retries={"total_max_attempts": 1}))
    deadline = time.monotonic() + 120
    while is_running() and time.monotonic() < deadline:
        with suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket=BUCKET)
        with suppress(BotoCoreError, ClientError):
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            return
        time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")


class Proxy(ThreadingHTTPServer):
    """Set `fault` to a function of a request's method, path and headers. It returns what goes wrong:

    None, a status or (status, body) to answer with, "drop" or "hang" (before S3 sees it),
    "lose reply" or "cut reply".
    """

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream, self.port, self.requests = upstream, self.server_address[1], []
        self.fault = None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def fail(self, how, *, times=None, method=None, path=""):
        """For the requests that match: every one, or the next so many."""
        left = iter(range(times if times is not None else sys.maxsize))

        def fault(actual_method, actual_path, _):
            matches = method in (None, actual_method) and path in actual_path
            return how if matches and next(left, None) is not None else None

        self.fault = fault

    def handle_error(self, *_):
        """Clients that are killed are part of the tests."""

    def close(self):
        self.fault = None
        self.shutdown()
        self.server_close()


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault
        how = fault and fault(self.command, self.path, self.headers)
        while how == "hang" and self.server.fault is fault:
            time.sleep(0.05)
        status, headers, content = how, [("Content-Length", "0")], b""
        if isinstance(how, tuple):
            status, content = how
            headers = [("Content-Length", len(content))]
        if how in (None, "lose reply", "cut reply"):
            with closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                status, content = response.status, response.read()
                headers = [each for each in response.getheaders() if each[0].lower() != "transfer-encoding"]
                headers += [] if response.getheader("Content-Length") else [("Content-Length", len(content))]
        self.close_connection = isinstance(how, str)
        if how not in ("drop", "hang", "lose reply"):
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if how == "cut reply" else content)

    do_GET = do_PUT = do_HEAD = do_DELETE = forward


if __name__ == "__main__":
    with seaweedfs() as shared:
        code = subprocess.run(sys.argv[1:], env={**os.environ, SHARED_PORT: str(shared)}).returncode
    sys.exit(code)
