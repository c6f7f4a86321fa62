"""Real files, against the values that pandas or rdata alone reads from them."""

import warnings

import numpy as np
import pandas as pd
import pytest
import rdata

import ctsdask as cts

CONTROLS = ["GSE104812", "GSE111629", "GSE59065", "GSE61496", "GSE74432", "GSE81961", "GSE97362"]


def _r(path):
    with warnings.catch_warnings(action="ignore"):
        return (rdata.read_rds if path.suffix == ".rds" else rdata.read_rda)(path)


@pytest.mark.parametrize(
    "name", ["GSE110554_signals_test.txt", "GSE53045_matrix_signal_GEO_test.txt", "GSE72354_test.csv"]
)
def test_geo_signals(name, data, ingested, same):
    table = pd.read_csv(data / "formats" / name, sep=None, engine="python", index_col="ID_REF")
    m, u, p = (
        table.filter(like=word).rename(columns=lambda name, word=word: name.partition(word)[0])
        for word in (" Methylated", " Unmethylated", " Detection")
    )
    same(ingested(data / "formats" / name), (m / (m + u + 100)).mask(p > 0.01))


def test_geo_processed(data, ingested, same):
    path = data / "formats/GSE50660_matrix_processed_test.csv"
    same(ingested(path), pd.read_csv(path, sep="\t", index_col=0))


def test_a_series_matrix_gives_beta_and_the_sheet(data, ingested, same):
    path = data / "formats/GSE41169_series_matrix_cut.txt"
    cohort = ingested(path)
    same(cohort, pd.read_csv(path, sep="\t", comment="!", index_col=0))
    assert list(cohort.age.values) == [32, 24, 65, 25, 32]
    assert list(cohort.sex.values) == ["male"] * 4 + ["female"]


def test_an_empty_series_matrix_is_the_sheet_of_its_supplement(data, ingested, matrix):
    path = data / "formats/GSE87571_series_matrix.txt"
    with pytest.raises(cts.InputError, match="--samples"):
        ingested(path)
    cohort = ingested(matrix(5, 3).set_axis(["X3", "X1", "X2"], axis=1), path)
    assert list(cohort.geo_accession.values) == ["GSM2333903", "GSM2333901", "GSM2333902"]
    assert list(cohort.age.values) == [23, 72, 55]


def test_legacy_tcga(data, ingested, same):
    path = data / "formats/tcga_legacy_27k.txt.gz"
    same(ingested(path), pd.read_csv(path, sep="\t", skiprows=[1], index_col=0, usecols=[0, 1]))


@pytest.mark.parametrize("name", ["minfiData_SampleSheet.csv", "minfiDataEPIC_SampleSheet.csv"])
def test_illumina_sheets(name, data, ingested, matrix):
    sheet = pd.read_csv(data / "formats" / name, skiprows=7, dtype=str)[::-1]
    table = matrix(5, len(sheet)).set_axis(sheet.Sentrix_ID + "_" + sheet.Sentrix_Position, axis=1)
    assert list(ingested(table, data / "formats" / name).Sample_Name.values) == list(sheet.Sample_Name)


@pytest.mark.parametrize("series", CONTROLS)
def test_blood_cohorts(series, mirrored, ingested, same):
    path = mirrored(f"{series}_horvath_clock_beta_values.csv")
    same(ingested(path), pd.read_csv(path, index_col=0))


@pytest.mark.parametrize(
    ("name", "sheet", "ids", "age"),
    [
        ("GSE111629_horvath_clock_beta_values.csv", "GSE111629_samples.csv", "sample", "age"),
        ("betas_for_probes_hannum_controls.csv", "controls_data_downstream.tsv", "GEO_sample", "Age_years"),
    ],
)
def test_cohorts_with_their_sheets(name, sheet, ids, age, data, mirrored, ingested, same):
    path, table = next(data.rglob(sheet)), pd.read_csv(mirrored(name), index_col=0).dropna(how="all")
    cohort = ingested(mirrored(name), path)
    same(cohort, table)
    expected = (
        pd.read_csv(path, sep=None, engine="python", index_col=ids).loc[table.columns].rename(columns={"Sex": "sex"})
    )
    np.testing.assert_allclose(cohort.age, expected[age])
    assert list(cohort.sex.values) == list(expected["sex"].str.lower())


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("MurphyGSE88890.rda", ["beta.m"]),
        ("PaiGSE112179.rda", ["beta.m"]),
        ("ExampleData_Liver.rda", []),
        ("LiuDataSub.m.rda", []),
        ("DummyBeta.m.rda", []),
        ("RA_100samples.RData", ["RA_100samples", "Y_raw"]),
        ("omniager_lung_inv.rds", ["bmiq_m"]),
    ],
)
def test_r_matrices(name, keys, data, ingested, same):
    expected = _r(path := next(data.rglob(name)))
    for key in keys or [next(key for key, value in expected.items() if np.ndim(value) == 2)]:
        expected = expected[key]
    same(ingested(path, r_object="Y_raw" if "Y_raw" in keys else None), expected.to_pandas())


@pytest.mark.parametrize("name", ["TestDataset.rda", "MethylationDataExample55.rda"])
def test_r_data_frames(name, data, ingested, same):
    (table,) = _r(path := next(data.rglob(name))).values()
    same(ingested(path), table.set_index(table.columns[0]))


def test_r_files_bring_their_sheets_and_ask_among_matrices(mirrored, ingested):
    murphy = mirrored("MurphyGSE88890.rda")
    np.testing.assert_array_equal(ingested(murphy).age, _r(murphy)["phenotype.df"]["Age"])
    with pytest.raises(cts.InputError, match=r"Y_raw.*Blood_ref.*--object"):
        ingested(mirrored("RA_100samples.RData"))
    horvath = ingested(mirrored("MethylationDataExample55.rda"), mirrored("SampleAnnotationExample55.csv"))
    assert (list(horvath.age.values[:2]), set(horvath.sex.values)) == ([60, 39], {"male"})


def test_a_summarized_experiment_of_m_values(data, ingested, same):
    experiment = _r(path := data / "formats/methylation.rds")
    m = experiment.assays.data.listData[0].to_pandas()
    cohort = ingested(path)
    same(cohort, 2**m / (1 + 2**m))
    np.testing.assert_array_equal(cohort.age, experiment.colData.listData["Age"])
