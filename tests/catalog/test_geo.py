"""Against a loopback server with GEO's folders."""

import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import ctsdask as cts
from ctsdask.catalog import resumable
from ctsdask.catalog.geo_files import are_parts, likeliest
from ctsdask.core.errors import DownloadError

ROWS = '"cg01"\t0.1\t0.2\n'


def series(rows, first=1, lines=""):
    ids = f'"GSM{first}"\t"GSM{first + 1}"\n'
    return (
        f'!Sample_title\t"Sample {first}"\t"Sample {first + 1}"\n!Sample_geo_accession\t{ids}'
        f'!Sample_characteristics_ch1\t"age: 30"\t"age: 40"\n{lines}'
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
        monkeypatch.setattr(resumable, "PAUSES", (0, 0))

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


def readings(cohort):
    return " ".join(cts.info(cohort.attrs["store"])["readings"])


def test_every_platform_with_probes_is_taken_and_the_others_are_named(publish, tmp_path):
    for at, platform in enumerate(["GPL13534", "GPL18809", "GPL29753", "GPL34394", "GPL99999"]):
        publish(f"matrix/GSE12345-{platform}_series_matrix.txt.gz", series(ROWS, 2 * at + 1))
    publish("matrix/GSE12345-GPL570_series_matrix.txt.gz", series('"1007_s_at"\t7.1\t8.2\n', 21))
    sequenced = '!Sample_type\t"SRA"\t"SRA"\n!Sample_description\t"bisulfite"\t"bisulfite"\n'
    publish("matrix/GSE12345-GPL11154_series_matrix.txt.gz", series("", 31, sequenced))
    for store in ("fetched.zarr", "cached.zarr"):
        cohort = cts.ingest("GSE12345", to=tmp_path / store)
        assert list(cohort.sample.values) == [f"GSM{number}" for number in range(1, 11)]
        assert "Left out the 2 samples of GSE12345-GPL570: its rows, such as '1007_s_at'" in readings(cohort)
        assert "Left out the 2 samples of GSE12345-GPL11154" in readings(cohort)
    assert list(cts.ingest("GSE12345-GPL18809", to=tmp_path / "one.zarr").sample.values) == ["GSM3", "GSM4"]


def test_an_unknown_array_with_an_empty_table_is_not_passed_over(publish, tmp_path):
    described = '!Sample_data_processing\t"beta values from minfi"\t"beta values from minfi"\n'
    publish("matrix/GSE12345-GPL13534_series_matrix.txt.gz", series(ROWS))
    publish("matrix/GSE12345-GPL99999_series_matrix.txt.gz", series("", 3, described))
    with pytest.raises(cts.InputError, match=r"one by one.*'GSE12345-GPL13534' and 'GSE12345-GPL99999'"):
        cts.ingest("GSE12345", to=tmp_path / "c.zarr")
    publish("suppl/GSE12345_GPL13534_betas.txt.gz", "ID_REF\tGSM1\tGSM2\ncg01\t0.1\t0.2\n")
    publish("suppl/GSE12345_GPL99999_betas.txt.gz", "ID_REF\tGSM3\tGSM4\ncg01\t0.3\t0.4\n")
    np.testing.assert_allclose(cts.ingest("GSE12345-GPL99999", to=tmp_path / "c.zarr").beta, [[0.3, 0.4]])


@pytest.mark.parametrize(
    ("taken", "beside"),
    [
        ("GEO_procData.csv", "GEO_rawData.csv jaffe_onlineTable2_meQTLs_allPairs.csv"),
        ("normalizedBetas.csv", "rawBetas.csv methylatedIntensities.csv unmethylatedIntensities.csv detectionP.csv"),
        ("normalisedBetas.csv", "rawBetas.csv detectionP.csv"),
        ("matrix1of2.txt matrix2of2.txt", "additional_sample_chararcteristics.xlsx"),
        ("normalized_betas.txt", "unmethylated_methylated_signal_intensities.txt"),
        ("beta_values.txt", "signals.txt"),
        ("beta_QN_normalisation.txt", "detection_pvalues.txt"),
        ("MatrixProcessed.csv", "MatrixSignalIntensities.csv"),
        ("Matrix_processed_dasen_betas.txt", "Matrix_processed_dasen_Mvalues.txt Matrix_signal.txt"),
        ("methylome_normalized.txt", "methylome_non-normalized.txt sample_key.txt"),
        ("processed_with_detection_pvals.txt", "unprocessed.txt"),
        ("rawBetas.csv", "signal_intensities.txt"),
        ("signal_intensities.txt", "normal_and_tumour_list.txt"),
    ],
)
def test_the_most_processed_supplement_is_found(taken, beside):
    def names(text):
        return [f"GSE1_{name}.gz" for name in text.split()]

    found = likeliest(sorted([*names(taken), *names(beside), "GSE1_RAW.tar", "filelist.txt"]))
    assert found == names(taken)
    assert are_parts(found)


def test_supplements_that_leave_doubt_are_a_question_that_words_answer(publish, tmp_path):
    publish("matrix/GSE12345_series_matrix.txt.gz", series(""))
    publish("suppl/GSE12345_processed_cases.txt.gz", "ID_REF\tGSM1\ncg01\t0.1\n")
    publish("suppl/GSE12345_processed_controls.txt.gz", "ID_REF\tGSM2\ncg01\t0.2\n")
    with pytest.raises(cts.InputError, match=r"Say which, as 'GSE12345#processed_cases\.txt\.gz'"):
        cts.ingest("GSE12345", to=tmp_path / "c.zarr")
    with pytest.raises(cts.InputError, match="has 'beta' in its name"):
        cts.ingest("GSE12345#beta", to=tmp_path / "c.zarr")
    both = cts.ingest("GSE12345#processed", to=tmp_path / "both.zarr")
    np.testing.assert_allclose(both.beta, [[0.1, 0.2]])
    assert (both.attrs["cohort"], list(both.age.values)) == ("GSE12345", [30, 40])
    cases = cts.ingest("GSE12345#cases", to=tmp_path / "cases.zarr")
    assert "Left out its other supplementary files: 'GSE12345_processed_controls.txt.gz'" in readings(cases)
    assert "1 row without a sample: 'GSM2'" in readings(cases)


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
