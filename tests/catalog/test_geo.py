"""Against a loopback server with GEO's folders."""

import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import ctsdask as cts
from ctsdask.model.errors import DownloadError

ROWS = '"cg01"\t0.1\t0.2\n'


def series(rows, first=1):
    ids = f'"GSM{first}"\t"GSM{first + 1}"\n'
    return (
        f'!Sample_title\t"Sample {first}"\t"Sample {first + 1}"\n!Sample_geo_accession\t{ids}'
        '!Sample_characteristics_ch1\t"age: 30"\t"age: 40"\n'
        f'!series_matrix_table_begin\n"ID_REF"\t{ids}{rows}!series_matrix_table_end\n'
    )


class Handler(SimpleHTTPRequestHandler):
    breaks_off = False

    def copyfile(self, source, target):
        target.write(source.read(20 if self.breaks_off and self.path.endswith(".gz") else -1))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("CTSDASK_GEO_URL", f"http://127.0.0.1:{server.server_port}/geo")
        monkeypatch.setenv("CTSDASK_CACHE", str(tmp_path / "cache"))

        def put(name, text, folder="GSE12nnn/GSE12345"):
            path = tmp_path / "geo/series" / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(text.encode()))
            return path

        yield put
        server.shutdown()


@pytest.mark.parametrize(("accession", "folder"), [("GSE12345", "GSE12nnn"), ("GSE123", "GSEnnn")])
def test_a_series_is_fetched_once(accession, folder, publish, command, tmp_path):
    served = publish(f"matrix/{accession}_series_matrix.txt.gz", series(ROWS), f"{folder}/{accession}")
    command("ingest", accession.lower(), "--to", tmp_path / "one.zarr")
    served.unlink()
    cohort = cts.ingest(accession, to=tmp_path / "two.zarr")
    np.testing.assert_allclose(cohort.beta, [[0.1, 0.2]])
    assert (cohort.attrs["cohort"], list(cohort.age.values)) == (accession, [30, 40])


def test_an_empty_table_takes_the_processed_supplement(publish, tmp_path):
    publish("matrix/GSE12345_series_matrix.txt.gz", series(""))
    publish("suppl/GSE12345_Matrix_processed.txt.gz", "ID_REF\tSAMPLE 2\tSAMPLE 1\ncg01\t0.2\t0.1\n")
    for other in ("GSE12345_Matrix_signal_intensities.txt.gz", "GSE12345_RAW.tar", "filelist.txt"):
        publish(f"suppl/{other}", "not this one")
    cohort = cts.ingest("GSE12345", to=tmp_path / "c.zarr")
    np.testing.assert_allclose(cohort.beta, [[0.2, 0.1]])
    assert (list(cohort.geo_accession.values), list(cohort.age.values)) == (["GSM2", "GSM1"], [40, 30])


def test_of_several_platforms_those_of_methylation_are_taken(publish, tmp_path):
    for platform, first in (("GPL13534", 1), ("GPL21145", 3), ("GPL570", 5)):
        publish(f"matrix/GSE12345-{platform}_series_matrix.txt.gz", series(ROWS, first))
    assert list(cts.ingest("GSE12345", to=tmp_path / "all.zarr").sample.values) == ["GSM1", "GSM2", "GSM3", "GSM4"]
    assert list(cts.ingest("GSE12345-GPL21145", to=tmp_path / "one.zarr").sample.values) == ["GSM3", "GSM4"]


def test_a_series_with_only_idat_files_says_what_to_do(publish, tmp_path):
    publish("matrix/GSE12345_series_matrix.txt.gz", series(""))
    publish("suppl/GSE12345_RAW.tar", "")
    with pytest.raises(cts.InputError, match="sesame"):
        cts.ingest("GSE12345", to=tmp_path / "c.zarr")


def test_an_unknown_series_is_reported(publish, tmp_path):
    with pytest.raises(DownloadError, match=r"404\. Check the accession"):
        cts.ingest("GSE99999", to=tmp_path / "c.zarr")


def test_a_download_that_breaks_off_is_not_kept(publish, tmp_path, monkeypatch):
    publish("matrix/GSE12345_series_matrix.txt.gz", series(ROWS))
    monkeypatch.setattr(Handler, "breaks_off", True)
    with pytest.raises(DownloadError, match="Try again"):
        cts.ingest("GSE12345", to=tmp_path / "c.zarr")
    monkeypatch.setattr(Handler, "breaks_off", False)
    assert cts.ingest("GSE12345", to=tmp_path / "c.zarr").sizes["sample"] == 2
