"""Each fault gets an error that says where it is. The fixture ``ingested`` asserts that no store is left."""

import gzip
import pickle
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import ctsdask as cts
from ctsdask.readers.matrices import matrix as limits
from ctsdask.readers.matrices import spill

GOOD = "id,A,B\ncg1,0.1,0.2\ncg2,0.3,0.4\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "cg3,0.5\n", r"file\d.txt, line 4, column 3: the row has 2 cells"),
        (GOOD + "cg3,0.5,0.6,0.7\n", "line 4, column 4: the row has 4 cells"),
        (GOOD + "cg", "line 4, column 2"),
        (GOOD + "\0" * 500, "line 4"),
        (GOOD + "cg3,0.5,oops\n", r"line 4, column 3 \(B\): 'oops' is not a number"),
        (GOOD + "cg3,0.5,0.1.2\n", "'0.1.2' is not a number"),
        (GOOD + "cg3,-999,0.5\n", "line 4, column 2 is -999"),
        (GOOD + "cg3,0.5,Inf\n", "line 4, column 3 is inf"),
        (GOOD + ",0.5,0.6\n", "line 4: the row has values, but '' is not a probe id"),
        (GOOD + "id,B,A\ncg3,0.1,0.2\n", "line 4: a second header"),
        ("id,A,B\ncg1,0,1,0,2\ncg2,0,3,0,4\n", "line [12]"),
        ("id,cg1,cg2\nA,0.1,0.2\nB,0.3\n", "line 3, column 3"),
        ("id,cg1,cg2\nA,0.1,0.2\nB,x,0.3\n", r"line 3, column 2 \(cg1\)"),
        ('id,cg1,cg2\nA,0.1,0.2\n"B b\nc",0.2,0.3\n', "line 3: a quotation mark"),
        ("sample,cpg,beta\nA,cg1,.1\nA,cg2,.2\nB,cg1,.3\nB,cg2,.4\n", "not a long table"),
        (GOOD + GOOD.replace("A,B", "C,D"), "batches one under another"),
        ("id,A,A.p\n" + "".join(f"cg{at},0.5,1e-9\n" for at in range(30)), "as detection p-values are"),
        ("id,A,A\ncg1,0.1,0.2\n", "more than once: 'A'"),
        ("id,cg1,cg2\nA,0.1,0.2\nA,0.3,0.4\n", "more than once: 'A'"),
        ("id,A,\ncg1,0.1,0.2\n", "column 3: there are values but no sample id"),
        ("cg1,0.1,0.2\ncg2,0.3,0.4\n", "no header"),
        ("gene,A,B\nTP53,0.1,0.2\n", "no probe ids"),
        ("id,A,B\n", "no probe ids"),
        ("id,A,B\ncg1,NA,NA\n", "Every value is missing"),
        ("id,A,Detection Pval,B\ncg1,0.1,0,0.2\n", "no detection p column for 'B'"),
        ("!Sample_geo_accession\tA\n!series_matrix_table_begin\nID_REF\tA\ncg1\t0.5\n", "cut short"),
        (b"", "is empty"),
        (b"IDAT\x03\0\0\0", "sesame, minfi or pylluminator"),
        (b"PAR1 and no more", "truncated or corrupt"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "truncated or corrupt"),
    ],
)
def test_the_error_names_the_place_and_the_cause(content, message, ingested):
    with pytest.raises(cts.InputError, match=message):
        ingested(content)


def test_a_fault_far_into_a_file_has_its_line(matrix, ingested):
    table = matrix(30_000, 20).astype(object)
    table.iat[29_000, 6] = "x"
    with pytest.raises(cts.InputError, match=r"line 29002, column 8 \(S7\)"):
        ingested(table.to_csv())


def test_no_thread_outlives_a_fault(ingested):
    before = set(threading.enumerate())
    with pytest.raises(cts.InputError) as kept:
        ingested(GOOD + "cg3,0.5\n")
    assert kept.value.__traceback__
    assert set(threading.enumerate()) <= before


def test_damage_to_a_compressed_file_is_found(matrix, ingested):
    content = gzip.compress(matrix(8000, 20).to_csv().encode(), 1)
    for damaged in (content[:-9000], content[:-4], content[:-8] + bytes(4) + content[-4:]):
        with pytest.raises(cts.InputError, match="truncated or corrupt"):
            ingested(damaged)


def test_a_sample_in_two_files_is_refused(ingested, tmp_path):
    for name in ("one.csv", "two.csv"):
        (tmp_path / name).write_text(GOOD)
    with pytest.raises(cts.InputError, match=r"'A' and 'B', in .*two.csv and in .*one.csv"):
        ingested([tmp_path / "one.csv", tmp_path / "two.csv"])


def test_a_sheet_that_matches_no_sample_is_refused_before_the_values_are_read(ingested):
    with pytest.raises(cts.InputError, match="never by position"):
        ingested(GOOD + "cg3,oops,0\n", "sample,age\nC,40\nD,50\n")


def test_sizes_past_the_limits_are_refused(matrix, ingested, monkeypatch):
    assert limits.MOST_CPGS >= 5_000_000
    assert limits.MOST_SAMPLES >= 1_000_000
    monkeypatch.setattr(limits, "MOST_CPGS", 20)
    monkeypatch.setattr(limits, "MOST_SAMPLES", 5)
    for table, message in ((matrix(21, 2), "more than 20 CpGs"), (matrix(9, 6), "more than 5 samples")):
        for source in (table.to_csv(), table.T.to_csv(), table.to_parquet(), table.T):
            with pytest.raises(cts.InputError, match=message):
                ingested(source)


def test_an_r_file_too_large_for_memory_is_refused(ingested, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**6))
    with pytest.raises(cts.InputError, match="has to be loaded whole"):
        ingested(gzip.compress(b"X\n\0\0\0" + bytes(10**6)))


@pytest.mark.parametrize(("lazy", "message"), [(False, "--scratch"), (True, "free space")])
def test_a_full_disk_is_reported_and_leaves_nothing(lazy, message, matrix, truth, tmp_path):
    resource = pytest.importorskip("resource")
    source, before = truth if lazy else matrix(600, 80), resource.getrlimit(resource.RLIMIT_FSIZE)
    script = (
        "import pickle, resource, sys, ctsdask; source, ingest = pickle.load(sys.stdin.buffer), ctsdask.ingest\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, {before[1]})); ingest(source, to=sys.argv[1])"
    )
    command = [sys.executable, "-B", "-c", script, tmp_path / "full.zarr"]
    last = subprocess.run(command, input=pickle.dumps(source), capture_output=True).stderr.decode().splitlines()[-1]
    assert "StoreError" in last
    assert message in last
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("step", ["_write", "_read"])
def test_ctrl_c_leaves_nothing(step, matrix, command, tmp_path, monkeypatch):
    matrix(300, 20).to_csv(tmp_path / "beta.csv")
    original = getattr(spill.Spill, step)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(spill.Spill, step, interrupted)
    assert "Aborted" in command("ingest", tmp_path / "beta.csv", "--to", tmp_path / "new.zarr", code=1).output
    assert [path.name for path in tmp_path.iterdir()] == ["beta.csv"]


def test_an_existing_store_is_not_harmed(store, truth, matrix):
    with pytest.raises(cts.StoreError, match="never overwrites"):
        cts.ingest(matrix(), to=store)
    np.testing.assert_array_equal(cts.open_cohort(store).beta, truth.beta)


@pytest.mark.parametrize("start", [b"", b"\x89PNG\r\n\x1a\n"])
def test_a_binary_file_is_called_that_and_nothing_else_is_said(ingested, start, caplog):
    with pytest.raises(cts.InputError, match="is not text"):
        ingested(start + np.random.default_rng(0).bytes(100_000))
    assert not caplog.records
