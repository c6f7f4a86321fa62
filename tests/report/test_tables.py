import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.methods.simulation.simulate import true_reference
from ctsdask.report import tables

READERS = {"csv": pd.read_csv, "csv.gz": pd.read_csv, "TSV": pd.read_table, "parquet": pd.read_parquet}


@pytest.mark.parametrize("extension", READERS)
def test_effects_are_written_in_full_precision_a_row_a_test(truth, tmp_path, extension, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_AT_A_TIME", 500)
    effects = cts.celldmc(truth, phenotype="diagnosis", fractions=truth, by="sex")
    cts.export(effects, tmp_path / f"out.{extension}")
    table = READERS[extension](tmp_path / f"out.{extension}")
    assert list(table)[:10] == ["cohort", "cpg", "cell_type", "estimate", "se", "t", "df", "p", "fdr", "n"]
    assert set(table["contrast"]) == {"case vs control"}
    expected = (
        effects.drop_vars("detectable")
        .drop_dims("other_type")
        .to_dataframe(["cohort", "cpg", "cell_type"])
        .reset_index()
    )
    pd.testing.assert_frame_equal(table[list(expected)], expected, check_dtype=False, rtol=1e-14, atol=0)


def test_fractions_have_a_column_a_cell_type_and_their_quality_on_request(truth):
    fractions = cts.deconvolve(truth, reference=true_reference(truth))
    assert list(cts.to_table(fractions)) == ["sample", "neuronal", "glial", "endothelial_stromal"]
    assert {"coverage", "fit_error", "age"} <= set(cts.to_table(fractions, details=True))


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_exported_beta_and_samples_ingest_to_the_same_cohort(tmp_path, extension):
    cohort = cts.simulate(300, 9, missing=0.1).assign_coords(sample=["=cmd()", "-x", "007", *"abcdef"])
    cts.export(cohort, tmp_path / f"beta.{extension}")
    cts.export(cohort, tmp_path / f"samples.{extension}", samples=True)
    again = cts.ingest(
        tmp_path / f"beta.{extension}", to=tmp_path / "a.zarr", samples=tmp_path / f"samples.{extension}"
    )
    for name in ("beta", "sample", "age", "sex"):
        np.testing.assert_array_equal(again[name], cohort[name])


def test_text_that_a_spreadsheet_would_run_stays_text(truth, tmp_path):
    values = ["=cmd()", "@x", "+A1", "-", "-1.5", "ok"]
    cohort = (
        truth.isel(sample=slice(6)).drop_vars(["age", "sex", "diagnosis"]).assign_coords({"=h": ("sample", values)})
    )
    cts.export(cohort, tmp_path / "sheet.csv", samples=True)
    assert pd.read_csv(tmp_path / "sheet.csv")["'=h"].tolist() == ["'=cmd()", "'@x", "'+A1", "-", "-1.5", "ok"]


def test_a_failed_export_leaves_the_old_file(store, tmp_path):
    (tmp_path / "beta.csv").write_text("precious")
    (store / "beta/c/0/0").unlink()
    with pytest.raises(cts.DamageError):
        cts.export(cts.open_cohort(store), tmp_path / "beta.csv")
    assert (tmp_path / "beta.csv").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("extension", ["csv", "csv.gz", "parquet"])
def test_a_table_is_the_same_in_frames_of_any_height(extension, truth, tmp_path, monkeypatch):
    monkeypatch.setattr("ctsdask.report.files._VALUES_AT_A_TIME", 1000)
    monkeypatch.setattr("ctsdask.report.export.BLOCK_BYTES", 1)
    monkeypatch.setattr("ctsdask.report.export._FRAME_BYTES", 64 * 4 * 40)
    cts.export(truth.chunk(cpg=50), path := tmp_path / f"beta.{extension}", where="sex=male")
    table = (pd.read_parquet if extension == "parquet" else pd.read_csv)(path).set_index("cpg")
    expected = truth["beta"].isel(sample=truth["sex"] == "male").to_pandas()
    pd.testing.assert_frame_equal(table.astype("float32"), expected, check_names=False)
