"""Principal components, against a full SVD and planted truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr

import ctsdask as cts
from ctsdask.models import components


def planted(cpgs=1500, samples=90, seed=0):
    """A batch of a fifth of the samples, and then age, make the first two components."""
    random = np.random.default_rng(seed)
    run, age = np.arange(samples) % 5 == 0, random.uniform(20, 80, samples)
    beta = random.uniform(0.3, 0.7, (cpgs, 1)) + random.normal(0, 0.02, (cpgs, samples))
    beta += np.outer(random.normal(0, 0.08, cpgs), run) + np.outer(random.normal(0, 0.0008, cpgs), age - 50)
    sheet = {"run": np.where(run, "late", "early"), "age": age, "group": random.choice(list("abc"), samples)}
    coords = {name: ("sample", values) for name, values in sheet.items()}
    coords |= {"sample": [f"s{each}" for each in range(samples)], "cpg": [f"cg{each:08d}" for each in range(cpgs)]}
    return xr.Dataset({"beta": (("cpg", "sample"), beta.astype(np.float32))}, coords)


def full_svd(beta):
    beta = np.asarray(beta, dtype=float)
    _, sizes, directions = np.linalg.svd(beta - beta.mean(axis=1, keepdims=True), full_matrices=False)
    return directions.T * sizes, sizes**2 / (sizes**2).sum()


def assert_same_scores(found, expected, tolerance):
    found, expected = np.asarray(found), expected[:, : found.shape[1]]
    signs = np.sign((found * expected).sum(axis=0))
    assert (np.linalg.norm(found * signs - expected, axis=0) < tolerance * np.linalg.norm(expected, axis=0)).all()


@pytest.mark.parametrize("cpgs", [1500, 40])
def test_agrees_with_a_full_svd(cpgs):
    cohort = planted(cpgs)
    scores, shares = full_svd(cohort["beta"])
    found = cts.pca(cohort.chunk(cpg=256), components=12)
    assert_same_scores(found["pc_score"], scores, 1e-3)
    np.testing.assert_allclose(found["variance_share"], shares[:12], rtol=1e-4)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_many_samples_give_the_same_without_their_square_matrix(monkeypatch, missing):
    cohort = planted(samples=400)
    cohort["beta"].values[np.random.default_rng(0).random(cohort["beta"].shape) < missing] = np.nan
    whole = cts.pca(cohort, components=2)
    monkeypatch.setattr(components, "_MOST_FOR_ONE_PASS", 10)
    monkeypatch.setattr(components, "_gram", None)
    found = cts.pca(cohort.chunk(cpg=400), components=2)
    np.testing.assert_allclose(found["pc_score"], whole["pc_score"], atol=1e-4)
    np.testing.assert_allclose(found["variance_share"], whole["variance_share"], rtol=1e-5)


def test_chunks_and_order_change_only_the_rounding():
    cohort, random = planted(), np.random.default_rng(1)
    shuffled = cohort.isel(cpg=random.permutation(1500), sample=random.permutation(90)).chunk(cpg=100)
    one, other = (cts.pca(each, components=3) for each in (cohort, shuffled))
    xr.testing.assert_allclose(one, other.sel(sample=one["sample"]), atol=1e-3, rtol=1e-3)


def test_a_sample_with_many_missing_values_stays_in_its_place():
    cohort = planted()
    scores, shares = full_svd(cohort["beta"])
    rates = np.where(np.arange(90) % 2, 0, 0.4)
    cohort["beta"].values[np.random.default_rng(0).random((1500, 90)) < rates] = np.nan
    found = cts.pca(cohort, components=2)
    assert_same_scores(found["pc_score"], scores, 0.08)  # Filling in each CpG's mean is out by 0.28.
    np.testing.assert_allclose(found["variance_share"], shares[:2], rtol=0.05)
    np.testing.assert_allclose(found["coverage"], 1 - rates, atol=0.08)
    assert not found["outlier"].any()


def test_a_sample_without_values_has_no_scores():
    cohort = planted()
    cohort["beta"][:, 3] = cohort["beta"][7] = np.nan
    found = cts.pca(cohort, components=2)
    assert list(np.flatnonzero(found["pc_score"].isnull().any("component"))) == [3]
    assert found["r2"].sel(sheet_column="run", component="PC1") > 0.9


def test_associations_are_those_of_statsmodels():
    cohort = planted().assign_coords(name=("sample", [f"n{each}" for each in range(90)]), one=("sample", ["x"] * 90))
    cohort["age"].values[:9] = np.nan
    shares = np.random.default_rng(0).dirichlet([5, 5], 90)
    found = cts.pca(cohort, components=3, fractions=pd.DataFrame(shares, cohort.indexes["sample"], ["nk", "b"]))
    assert list(found["sheet_column"].values) == ["run", "age", "group", "nk fraction", "b fraction"]
    table = cts.to_table(found, details=True).assign(nk=shares[:, 0])
    for column in ("run", "age", "group", "nk fraction"):
        for component in ("PC1", "PC2", "PC3"):
            fit = smf.ols(f"{component} ~ {column.split()[0]}", table).fit()
            own = found.sel(sheet_column=column, component=component)
            assert own["r2"] == pytest.approx(max(fit.rsquared_adj, 0), abs=1e-9)
            assert own["p"] == pytest.approx(fit.f_pvalue, rel=1e-6)


@pytest.mark.parametrize("count", [1, 20])
def test_outliers_are_lone_samples_and_not_a_small_batch(count):
    cohort, random = planted(), np.random.default_rng(2)
    assert not cts.pca(cohort, components=count)["outlier"].any()
    cohort["beta"][:, 11] += random.normal(0, 0.05, 1500)
    cohort["beta"][:, [22, 23]] += random.normal(0, 0.1, (1500, 1))
    assert list(np.flatnonzero(cts.pca(cohort, components=count)["outlier"])) == [11, 22, 23]


def test_samples_probes_and_scale_are_as_chosen():
    cohort = planted()
    found = cts.pca(cohort, components=2, where="run=early", exclude=list(cohort["cpg"].values[:500]), values="m")
    beta = cohort["beta"].values[500:, cohort["run"].values == "early"]
    assert_same_scores(found["pc_score"], full_svd(np.log2(beta / (1 - beta)))[0], 1e-3)


def test_there_are_no_more_components_than_the_data_has():
    assert cts.pca(planted(samples=6), components=20).sizes["component"] == 5
    with pytest.raises(cts.InputError, match="3 samples or more"):
        cts.pca(planted(samples=2))
    with pytest.raises(cts.InputError, match="No CpG varies"):
        cts.pca(planted().assign(beta=lambda cohort: cohort["beta"] * 0 + 0.3))


def test_the_command_prints_saves_writes_and_draws(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    cohort = planted().assign_coords(outlier=("sample", ["no", "yes"] * 45), PC1=("sample", np.arange(90)))
    cohort["beta"][:, 11] += np.random.default_rng(0).normal(0, 0.05, 1500)
    cts.ingest(cohort, to="c.zarr", quiet=True)
    done = command("pca", "c.zarr", "--components", 4, "--out", "pcs.csv", "--out-associations", "r2.csv")
    assert "and goes with run. Outliers: 1 sample." in done.output
    assert list(pd.read_csv("pcs.csv")) == ["sample", "PC1", "PC2", "PC3", "PC4"]
    assert list(pd.read_csv("r2.csv")) == ["sheet_column", "component", "r2", "p", "variance_share"]
    saved = cts.open_result("c.zarr", "pca")
    assert list(saved["sample"][saved["outlier"]].values) == ["s11"]
    assert cts.plots.component_associations(saved).axes[0].get_yticklabels()[0].get_text() == "run"
    titles = [axes.get_title("left") for axes in cts.plots.component_scores(saved).axes]
    assert titles[0] == "By run"
