"""What minfi, sesame, wateRmelon, meffil, ChAMP and GEOquery hand back; ``fixtures/make.R`` made the files."""

import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
import rdata

import ctsdask as cts

PROBES = ["cg00000029", "cg00000108", "cg00000109", "cg00000165"]
BETA = pd.DataFrame((0.05 + 0.08 * np.arange(12)).reshape(3, 4).T, PROBES, ["S1", "S2", "S3"])
DETECTED = BETA.mask(np.isclose(BETA, 0.13))


def readings(cohort):
    return " ".join(cts.info(cohort.attrs["store"])["readings"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ExpressionSet", BETA),
        ("MethyLumiSet", DETECTED),
        ("MethyLumiM", BETA),
        ("MethylSet", BETA),
        ("RatioSet", BETA),
        ("GenomicRatioSet", BETA),
        ("ChAMP", DETECTED),
    ],
)
def test_an_experiment_gives_beta_and_its_sheet(name, expected, made, ingested, same):
    cohort = ingested(made / f"{name}.rds")
    same(cohort, expected)
    assert list(cohort.age.values) == [40, 50, 60]
    assert list(cohort.sex.values) == ["female", "male", "female"]


@pytest.mark.parametrize(("name", "expected"), [("meffil", BETA), ("vectors", BETA), ("S1", BETA[["S1"]])])
def test_lists_of_signals_and_vectors_of_beta(name, expected, made, ingested, same):
    same(ingested(made / f"{name}.rds"), expected)


def test_what_is_not_taken_is_named_and_can_be_chosen(made, ingested, same):
    cohort = ingested(made / "GenomicRatioSet.rds")
    assert "left out 'GenomicRatioSet$CN', 'GenomicRatioSet$M' and 'GenomicRatioSet$rowRanges'" in readings(cohort)
    assert "'tags' is left out" in readings(cohort)
    assert list(cohort.site.values) == ["a", "a", "b"]
    same(ingested(made / "GenomicRatioSet.rds", r_object="M"), 2 * BETA / (1 + BETA))  # Its M is 1 higher.
    signals = ingested(made / "MethyLumiSet.rds", r_object="methylated", detection_p=1)
    same(signals, (BETA * 10_000 + 500) / 10_500)
    same(ingested(made / "MethylSet.rds", r_object="MethylSet$Meth"), BETA)


@pytest.mark.parametrize("name", ["dense", "table", "text", "long"])
def test_matrices_in_other_guises_among_all_that_a_workspace_holds(name, made, ingested, same):
    same(ingested(made / "workspace.RData", r_object=name), BETA)


def test_a_matrix_column_and_a_matrix_without_column_names(made, ingested, same):
    same(ingested(made / "workspace.RData", r_object="tibble"), BETA.add_prefix("values."))
    same(ingested(made / "workspace.RData", r_object="unnamed"), BETA.set_axis(["V1", "V2", "V3"], axis=1))


def test_the_samples_of_an_experiment_can_be_chosen(made, ingested, same):
    cohort = ingested(made / "MethylSet.rds", sample_columns="S1,S3")
    same(cohort, BETA[["S1", "S3"]])
    assert list(cohort.age.values) == [40, 60]
    assert "--sample-columns lacks: 'S2'" in readings(cohort)


def workspace(path, **tables):
    rdata.write_rda(path, {name: table.set_axis(table.index.astype(object)) for name, table in tables.items()})
    return path


def test_matrices_of_other_samples_are_a_question_whatever_their_names(ingested, same, tmp_path):
    others = BETA.add_prefix("other ")
    for name in ("betas", "mvals", "batch2"):
        path = workspace(tmp_path / f"{name}.rda", beta=BETA, **{name: others})
        with pytest.raises(cts.InputError, match=rf"'beta \(4 × 3\)' and '{name} \(4 × 3\)'.*--object"):
            ingested(path)
    same(ingested(path, r_object="batch2"), others)


def test_meth_without_unmeth_is_beta(ingested, same, tmp_path):
    same(ingested(workspace(tmp_path / "one.rda", meth=BETA)), BETA)


def test_the_platforms_in_the_list_of_geoquery_make_one_cohort(made, ingested):
    cohort = ingested(made / "getGEO.rds")
    np.testing.assert_allclose(cohort.beta, [[0.1, 0.2, 0.5, 0.6], [0.3, 0.4, 0.7, 0.8]])
    assert list(cohort.age.values) == [10, 20, 30, 40]
    assert list(cohort.sex.values) == ["female", "male"] * 2
    assert "left out 'getGEO$GSE1-GPL570_series_matrix.txt.gz$exprs'" in readings(cohort)
    one = ingested(made / "getGEO.rds", r_object="GSE1-GPL29753_series_matrix.txt.gz")
    assert list(one.sample.values) == ["GSM3", "GSM4"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("RGChannelSet", r"class RGChannelSet.*minfi::preprocessNoob\(x\)"),
        ("DelayedMatrix", r"class DelayedMatrix.*with 'DelayedMatrix' as x.*as\.matrix"),
        ("SigDF", r"class SigDF.*sesame::openSesame\(x\)"),
        ("getGEO_empty", "samples but no values.*--samples"),
    ],
)
def test_an_object_that_is_not_read_is_named_with_what_to_do(name, words, made, ingested):
    with pytest.raises(cts.InputError, match=words):
        ingested(made / f"{name}.rds")


@pytest.mark.parametrize("name", ["MethyLumiSet", "GenomicRatioSet"])
def test_an_experiment_that_is_cut_short_anywhere_is_an_error(name, made, ingested):
    content = lzma.decompress((made / f"{name}.rds").read_bytes())
    for end in [*range(20, len(content), len(content) // 25), len(content) - 1]:
        with pytest.raises(cts.InputError, match="truncated or corrupt"):
            ingested(gzip.compress(content[:end]))
