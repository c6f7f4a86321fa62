"""Real servers on loopback, for the tests and the benchmark. .ci/servers installs the programs."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote

import psutil
import requests

ROOT = Path(__file__).resolve().parents[2]
HOME = Path(os.environ.get("CTSDASK_SERVERS", ROOT / ".servers"))
HOST = "127.0.0.1"
BUCKET = "cohorts"


def program(name):
    folders = [Path(sys.executable).parent, HOME / "bin", HOME / "node_modules/.bin", os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, what, seconds=90, pause=0.2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(pause)
    raise TimeoutError(f"Waited in vain for {what}.")


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    return []


def listening(process):
    """The hosts on which a process and its children take connections."""
    hosts = set()
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            hosts |= {each.laddr.ip for each in member.net_connections() if each.status == psutil.CONN_LISTEN}
    return {host.removeprefix("::ffff:") for host in hosts}


@contextmanager
def started(command, log, env=None):
    """A process, which is ended afterwards together with its children."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, cwd=log.parent, env={**os.environ, **(env or {})}
        )
    try:
        yield process
    finally:
        for member in family(process) if process.poll() is None else []:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
        process.wait()


class Relay:
    """Stands before a server, to count what passes and to take the server away for a while."""

    def __init__(self, port):
        self.target, self.away, self.received, self.requests = port, False, 0, 0
        self._listener, self._open = socket.create_server((HOST, 0)), set()
        self.url = f"http://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection((HOST, self.target)) as far:
            self._open.add(near)
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._pass, args=(far, near, True), daemon=True)
            answers.start()
            self._pass(near, far, False)
            answers.join()
        self._open.discard(near)

    def _pass(self, source, sink, is_answer):
        with suppress(OSError):
            while (content := source.recv(2**18)) and not self.away:
                self.received += len(content) * is_answer
                self.requests += not is_answer and content.startswith((b"GET ", b"HEAD "))
                sink.sendall(content)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        for end in [self._listener, *self._open]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class S3:
    """``env`` gives full access and ``read_only`` less. The keys are random, so that a leak of one can be found."""

    def __init__(self, port):
        self.port, self.process = port, None
        common = {"AWS_ENDPOINT_URL": f"http://{HOST}:{port}", "AWS_REGION": "us-east-1"}
        common |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}
        self.env, self.read_only = (
            {**common, "AWS_ACCESS_KEY_ID": secrets.token_hex(10), "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20)}
            for _ in range(2)
        )

    def relay(self):
        return closing(Relay(self.port))


def weed_ports():
    """A free port for S3, and the options that give it and all of SeaweedFS's others."""
    parts = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(parts))
    sockets = ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    return ports[0], [*sockets, *(f"{part}={port}" for part, port in zip(parts, ports, strict=True))]


@contextmanager
def seaweedfs(folder):
    port, ports = weed_ports()
    server = S3(port)
    identities = [
        {
            "name": actions[0],
            "credentials": [{"accessKey": env["AWS_ACCESS_KEY_ID"], "secretKey": env["AWS_SECRET_ACCESS_KEY"]}],
            "actions": actions,
        }
        for env, actions in ((server.env, ["Admin", "Read", "List", "Write"]), (server.read_only, ["Read", "List"]))
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    command = [program("weed"), "server", "-s3", f"-dir={folder}", "-s3.config=s3.json", "-master.telemetry=false"]
    command += [f"-ip={HOST}", f"-ip.bind={HOST}", "-s3.port.iceberg=0", "-master.peers=none", "-volume.max=64"]
    command += ["-master.volumeSizeLimitMB=1024", *ports]
    with started(command, folder / "weed.log", {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}) as server.process:
        wait_for(lambda: put(server.env, BUCKET), "SeaweedFS")
        yield server


def put(env, path):
    """An empty object, or a bucket."""
    return _signed(env, "PUT", f"/{path}").ok


def _signed(env, method, path, content=b"", headers=None):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    request = AWSRequest(method, env["AWS_ENDPOINT_URL"] + path, headers, content)
    keys = Credentials(env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"])
    S3SigV4Auth(keys, "s3", "us-east-1").add_auth(request)
    return requests.request(method, request.url, data=content, headers=dict(request.headers), timeout=60)


@contextmanager
def signing_front(env):
    """The URL of a server that signs each request and passes it on to S3."""

    class Front(BaseHTTPRequestHandler):
        def forward(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path, _, query = self.path.partition("?")
            path = quote(unquote(path)) + (f"?{query}" if query else "")
            answer = _signed(env, self.command, path, content, {k: v for k, v in self.headers.items() if k == "range"})
            self.send_response(answer.status_code)
            for header in answer.headers.items():
                if header[0] != "Transfer-Encoding":
                    self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_HEAD = do_PUT = do_DELETE = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Front) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


class Cluster:
    """A ``dask scheduler``, and ``dask worker`` processes of one thread."""

    def __init__(self, folder, stack, env):
        self.folder, self.env, (port, self.dashboard) = folder, env, free_ports(2)
        self.address, self.file = f"tcp://{HOST}:{port}", folder / "scheduler.json"
        command = [program("dask"), "scheduler", "--host", HOST, "--port", port, "--scheduler-file", self.file]
        command += ["--dashboard-address", f"{HOST}:{self.dashboard}"]
        self.scheduler = stack.enter_context(started(command, folder / "scheduler.log"))

    def worker(self, *options, env=None):
        command = [program("dask"), "worker", self.address, "--host", HOST, "--nthreads", 1, "--no-nanny"]
        command += ["--dashboard-address", f"{HOST}:0", "--no-dashboard", "--local-directory", self.folder, *options]
        return started(command, self.folder / "workers.log", {**self.env, **(env or {})})

    def wait(self, workers):
        from distributed import Client

        with Client(self.address, timeout=90, set_as_default=False) as client:
            wait_for(lambda: len(client.nthreads()) == workers, f"{workers} workers")


@contextmanager
def dask_cluster(folder, workers, env=None):
    with ExitStack() as stack:
        cluster = Cluster(folder, stack, env or {})
        cluster.workers = [stack.enter_context(cluster.worker()) for _ in range(workers)]
        cluster.wait(workers)
        yield cluster
