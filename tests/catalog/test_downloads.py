import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ctsdask.catalog import downloads
from ctsdask.core.errors import DownloadError

PATH = "owner/repo/abc123/data/file.rda"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    (tmp_path / "mirror" / PATH).parent.mkdir(parents=True)
    (tmp_path / "mirror" / PATH).write_bytes(b"published")
    monkeypatch.setattr(downloads, "registry", lambda: {"file.rda": (PATH, hashlib.sha256(b"published").hexdigest())})
    monkeypatch.setenv("CTSDASK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CTSDASK_MIRROR", str(tmp_path / "mirror"))
    return tmp_path / "mirror"


@pytest.fixture
def served(mirror, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("CTSDASK_MIRROR", f"http://user:secret@127.0.0.1:{server.server_port}/")
        yield mirror
        server.shutdown()


def test_a_folder_is_read_in_place_and_checked(mirror):
    assert downloads.fetch("file.rda") == mirror / PATH
    (mirror / PATH).write_bytes(b"altered")
    with pytest.raises(DownloadError, match="not the published file"):
        downloads.fetch("file.rda")


def test_a_download_is_cached(served, caplog):
    assert downloads.fetch("file.rda").read_bytes() == b"published"
    (served / PATH).unlink()
    assert downloads.fetch("file.rda").read_bytes() == b"published"
    assert "secret" not in caplog.text


@pytest.mark.parametrize(("content", "message"), [(b"altered", "not the published file"), (None, "answers 404")])
def test_a_bad_download_is_refused_and_not_kept(served, tmp_path, content, message):
    (served / PATH).write_bytes(content) if content else (served / PATH).unlink()
    with pytest.raises(DownloadError, match=message) as raised:
        downloads.fetch("file.rda")
    assert "secret" not in str(raised.value)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_with_no_network_and_no_mirror_the_message_says_how_to_get_the_file(mirror, monkeypatch):
    monkeypatch.delenv("CTSDASK_MIRROR")
    with pytest.raises(DownloadError, match=f"no connection.\nDownload https://.*/{PATH}(.|\n)*CTSDASK_MIRROR"):
        downloads.fetch("file.rda")


def test_every_registered_file_is_in_the_mirror_with_its_checksum(data):
    assert all(downloads.fetch(name).is_relative_to(data) for name in downloads.registry())
