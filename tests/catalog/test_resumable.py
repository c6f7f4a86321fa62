"""Against a loopback server that fails in each way that it is told to."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from ctsdask.catalog import resumable
from ctsdask.core.errors import DownloadError

PIECE = 2**16
OLD, NEW = (gzip.compress(np.random.default_rng(seed).bytes(10 * PIECE), mtime=0) for seed in (0, 1))


class Handler(BaseHTTPRequestHandler):
    """Each request takes the next of the server's ``faults``, on top of those that it has ``always``."""

    def do_GET(self):
        fault = self.server.always | (self.server.faults.pop(0) if self.server.faults else {})
        self.server.content = content = fault.get("becomes", self.server.content)
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.asked.append(asked)
        start = fault.get("start", asked)
        status = fault.get("status", 416 if start >= len(content) else 206 if start else 200)
        body = content[start : fault.get("last")] if status < 300 else b""
        headers = {"Content-Length": len(body), "ETag": f'"{hash(content)}"'}
        if status == 206:
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(content)}"
        self.send_response(status)
        for name, value in (headers | fault.get("headers", {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if "meet" in fault:
            self.wfile.write(body[: 3 * PIECE])
            fault["meet"].wait(10)
            body = body[3 * PIECE :]
        self.wfile.write(body[: fault.get("drops_after")])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.faults, server.always, server.asked, server.pauses = OLD, [], {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/file.gz"
        server.handle_error = lambda *arguments: None  # The client hangs up on an answer that it cannot use.
        monkeypatch.setattr(resumable, "sleep", server.pauses.append)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetched(server, tmp_path):
    def fetch():
        resumable.download(server.url, tmp_path / "file.gz")
        assert [path.name for path in tmp_path.iterdir()] == ["file.gz"]
        return (tmp_path / "file.gz").read_bytes()

    return fetch


DROP = {"drops_after": 3 * PIECE}


def test_a_download_goes_on_where_it_broke_off_for_as_long_as_it_gets_further(server, fetched):
    server.always = {"drops_after": PIECE}
    assert fetched() == OLD
    assert server.asked == [at * PIECE for at in range(11)]


def test_a_later_run_goes_on_with_what_an_earlier_one_got(server, fetched, tmp_path):
    server.faults = [DROP, *[{"status": 503}] * 6]
    with pytest.raises(DownloadError, match="7 tries: the server answers 503"):
        fetched()
    assert not (tmp_path / "file.gz").exists()
    assert server.pauses == [1, 2, 4, 8, 15, 30]
    assert fetched() == OLD
    assert server.asked[-1] == 3 * PIECE


@pytest.mark.parametrize("new", [NEW, NEW + NEW, gzip.compress(b"short")], ids=["same size", "longer", "shorter"])
@pytest.mark.parametrize("also", [{}, {"start": 0}], ids=["with ranges", "without"])
def test_a_file_that_changes_between_tries_is_fetched_anew(new, also, server, fetched):
    server.faults = [DROP, {"becomes": new} | also]
    assert fetched() == new


@pytest.mark.parametrize(
    "fault",
    [
        {"start": 0},
        {"start": PIECE},
        {"start": 5 * PIECE},
        {"last": 5 * PIECE},
        {"headers": {"Content-Range": None}},
        {"status": 416},
        {"drops_after": 0},
        {"status": 200, "start": 0, "last": 99, "headers": {"Content-Type": "text/html"}},
    ],
    ids=["ignores Range", "starts early", "starts late", "ends early", "no range named", "416", "nothing", "a page"],
)
def test_a_wrong_answer_to_a_range_does_no_harm(fault, server, fetched):
    server.faults = [DROP, fault]
    assert fetched() == OLD


@pytest.mark.parametrize("lacking", ["ETag", "Content-Length"])
def test_a_file_whose_version_or_size_is_not_given_is_fetched_from_its_start(lacking, server, fetched):
    server.always, server.faults = {"headers": {lacking: None}}, [DROP, {"becomes": NEW}]
    assert fetched() == NEW
    assert server.asked == [0, 0]


def test_a_file_that_is_called_encoded_is_kept_as_it_is_sent(server, fetched):
    server.always, server.faults = {"headers": {"Content-Encoding": "gzip"}}, [DROP]
    assert fetched() == OLD


def test_a_server_that_never_gets_further_is_given_up(server, fetched):
    server.always = DROP | {"start": 0}
    with pytest.raises(DownloadError, match="the connection failed"):
        fetched()
    assert len(server.asked) == 7


def test_a_busy_server_is_waited_for_and_a_refusal_is_final(server, fetched):
    server.faults = [{"status": 429, "headers": {"Retry-After": 20}}, {"status": 403}]
    with pytest.raises(DownloadError, match="answers 403"):
        fetched()
    assert server.pauses == [20]


def test_several_downloads_of_one_file_at_once_all_get_it_whole(server, fetched, tmp_path):
    server.faults = [{"meet": threading.Barrier(4)}] * 4
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(resumable.download, [server.url] * 4, [tmp_path / "file.gz"] * 4))
    assert fetched() == OLD
