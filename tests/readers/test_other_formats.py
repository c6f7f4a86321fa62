"""Feather is read; a format that is not is named, with the line that converts it."""

import gzip
import io
import pickle
import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io

import ctsdask as cts
from ctsdask.readers.matrices import columnar


def arrow(table, new=pa.ipc.new_file, **options):
    table, sink = pa.Table.from_pandas(table), io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=16)
    return sink.getvalue()


ARROW = {
    "ids in the index": arrow,
    "ids in a column": lambda table: arrow(table.reset_index(names="probe"), compression="lz4"),
    "ids as a factor": lambda table: arrow(table.reset_index().astype({"index": "category"}), compression="zstd"),
    "samples in rows": lambda table: arrow(table.T),
    "float32": lambda table: arrow(table.astype("float32")),
    "a stream": lambda table: arrow(table, pa.ipc.new_stream),
}


@pytest.mark.parametrize("way", ARROW)
def test_feather_is_read_some_columns_at_a_time(way, matrix, ingested, same, monkeypatch):
    monkeypatch.setattr(columnar, "_BLOCK_VALUES", 100)
    same(ingested(ARROW[way](matrix())), matrix())


def test_a_sheet_can_be_feather(matrix, ingested):
    sheet = pd.DataFrame({"id": ["S4", "S3", "S2", "S1"], "age": [4, 3, 2, 1], "plate": pd.Categorical([*"1212"])})
    cohort = ingested(arrow(matrix()), arrow(sheet))
    assert (list(cohort.age.values), list(cohort.plate.values)) == ([1, 2, 3, 4], [*"2121"])


@pytest.mark.parametrize("way", ["ids in a column", "a stream"])
def test_feather_that_is_cut_short_is_an_error(way, matrix, ingested):
    content = ARROW[way](matrix())
    for end in (10, len(content) // 2, len(content) - 20):
        with pytest.raises(cts.InputError, match="truncated or corrupt"):
            ingested(content[:end])


def written(write):
    write(sink := io.BytesIO())
    return sink.getvalue()


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE beta (cpg TEXT)")
        return connection.serialize()


TABLE = pd.DataFrame({"S1": [0.1]}, ["cg00000029"])
SOFT = b"^SERIES = GSE1\n^SAMPLE = GSM1\n!sample_table_begin\nID_REF\tVALUE\ncg00000029\t0.1\n!sample_table_end\n"
OTHERS = {
    "SOFT": (SOFT, "SOFT.*series matrix"),
    "packed SOFT": (gzip.compress(b"^DATABASE = GeoMiame\n" + SOFT), "SOFT.*series matrix"),
    "MINiML": (b'<?xml version="1.0"?>\n\n<MINiML\n xmlns="">', "MINiML.*series matrix"),
    "h5ad": (b"\x89HDF\r\n\x1a\n" + bytes(99), r"HDF5.*anndata\.read_h5ad"),
    **{f"pickle {number}": (pickle.dumps(TABLE, number), r"pickle.*pandas\.read_pickle") for number in range(6)},
    "NumPy": (written(lambda sink: np.save(sink, np.ones(3))), r"NumPy.*cpgs="),
    "MATLAB": (written(lambda sink: scipy.io.savemat(sink, {"beta": np.ones(3)})), "MATLAB.*writetable"),
    "Stata": (written(TABLE.to_stata), "Stata.*haven::read_dta"),
    "new Stata": (written(lambda sink: TABLE.to_stata(sink, version=118)), "Stata.*haven::read_dta"),
    "SQLite": (database(), "SQLite.*sqlite3"),
    "qs": (b"\x0b\x0e\x0a\x0c" + bytes(99), "qs::qread"),
    "IDAT": (b"IDAT\x03" + bytes(99), "IDAT.*sesame"),
    "Git LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_format_that_is_not_read_is_named_with_its_conversion(name, ingested):
    content, words = OTHERS[name]
    with pytest.raises(cts.InputError, match=words):
        ingested(content)
    with pytest.raises(cts.InputError, match=words):
        ingested(TABLE, samples=content)


def test_a_pickle_is_never_loaded(ingested, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "loaded").mkdir, ()

    with pytest.raises(cts.InputError, match="pickle"):
        ingested(pickle.dumps(Trap()))
    assert not (tmp_path / "loaded").exists()


def test_the_line_for_a_pickle_converts_it(matrix, ingested, same, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix().to_pickle("it's beta.pkl")
    with pytest.raises(cts.InputError) as raised:
        ingested("it's beta.pkl")
    eval(re.search(r"pandas\.read_pickle.*", str(raised.value))[0], {"pandas": pd})
    same(ingested("converted.parquet"), matrix())


def test_a_workbook_gives_the_worksheet_with_probes_and_the_store_says_so(matrix, ingested, same, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"id": ["S1", "S2"], "age": [1, 2]}).to_excel(book, sheet_name="Ages")
        matrix().to_excel(book, sheet_name="Values")
    same(cohort := ingested(path), matrix())
    assert "and not 'Ages'" in " ".join(cts.info(cohort.attrs["store"])["readings"])
