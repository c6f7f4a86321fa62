"""The elastic net against glmnet, and the one-pass cross-validation against a plain loop."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import ElasticNet, Ridge

import ctsdask as cts
from ctsdask.methods.training import matrix, path


@pytest.fixture(scope="module")
def parkinsons(data, mirrored, tmp_path_factory):
    beta = pd.read_csv(mirrored("GSE111629_horvath_clock_beta_values.csv"), index_col=0)
    sheet = pd.read_csv(data / "sheets" / "GSE111629_samples.csv", index_col=0).loc[beta.columns, ["age"]]
    sheet["fold"] = np.arange(len(sheet)) % 10
    return beta, cts.ingest(beta, samples=sheet, to=tmp_path_factory.mktemp("pd") / "pd.zarr")


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_it_gives_glmnets_lambda_curve_and_predictions(data, parkinsons, alpha):
    beta, cohort = parkinsons
    curve, weights = (
        pd.read_csv(data / "expected" / f"glmnet_gse111629_{name}.csv").query(f"alpha == {alpha}")
        for name in ("path", "weights")
    )
    clock = cts.train(cohort, features="all", alpha=alpha, folds="fold")
    ours = pd.DataFrame(clock.accuracy["path"])[: len(curve)]
    np.testing.assert_allclose(ours["lambda"], curve["lambda"], rtol=1e-5)
    np.testing.assert_allclose(ours["rmse"] ** 2, curve["cv_mse"], rtol=1e-3)
    assert clock.accuracy["lambda"] == pytest.approx(weights["lambda"].iloc[0], rel=1e-5)
    weights = weights.set_index("term")["weight"]
    expected = weights["(Intercept)"] + weights[beta.index] @ beta
    predicted = cts.predict(cohort, clocks=clock)["dnam_age"].isel(clock=0).to_series()
    assert (predicted - expected).abs().max() < 0.05


def plain_fit(beta, design, y, training, alpha, lambdas):
    """Predictions (λ × sample) by scikit-learn, with everything learned on ``training``."""
    x = np.zeros(beta.shape)
    for row, values in zip(x, beta.astype(float), strict=True):
        known = training & np.isfinite(values)
        row[:] = np.nan_to_num(values - design @ np.linalg.lstsq(design[known], values[known])[0])
        row /= np.sqrt((row[training] ** 2).mean())
    sd, predictions = y[training].std(), []
    for penalty in lambdas / sd:
        model = ElasticNet(penalty, l1_ratio=alpha, tol=1e-10, max_iter=10**5, selection="random", random_state=0)
        model = model if alpha else Ridge(penalty * training.sum())
        predictions.append(model.fit(x.T[training], y[training] / sd).predict(x.T) * sd)
    return np.array(predictions)


def dealt(cpgs, samples, **options):
    cohort = cts.simulate(cpgs, samples, correlation=0.6, age_noise=3, dmct_share=0.3, **options).compute()
    return cohort.assign_coords(fold=("sample", np.arange(samples) % 4))


@pytest.mark.parametrize(
    ("features", "kind", "missing", "donors"),
    [
        ("dmct", "semi-intrinsic", 0, False),
        ("dmct", "intrinsic", 0.05, False),
        ("dmct", "intrinsic", 0.05, True),
        ("dmc", "semi-intrinsic", 0.05, False),
    ],
)
def test_one_pass_nested_cross_validation_equals_a_loop_over_folds(features, kind, missing, donors):
    cohort = dealt(500, 120, missing=missing)
    if donors:
        cohort = cohort.assign_coords(donor=("sample", np.arange(120) % 80))
    options = {"fractions": cohort["fraction"].to_pandas(), "covariates": "sex"}
    glial = {"cell_type": "glial"} if features == "dmct" else {}
    clock = cts.train(cohort, features=features, kind=kind, folds="fold", **glial, **options)

    parts = [cohort["fold"].values != fold for fold in range(5)]  # the last is all the samples
    test = partial(cts.celldmc if glial else cts.ewas, classic=True)
    tests = [test(cohort.isel(sample=part), phenotype="age", **options).sel(glial) for part in parts]
    hits = [int((each["fdr"] < 0.05).sum()) for each in tests]
    assert clock.provenance["selection"] == {"hits": hits, "used": min(hits[:-1])}

    curve, y = clock.accuracy["path"], cohort["age"].values
    lambdas = np.array([*curve["lambda"][:60:12], clock.accuracy["lambda"]])
    design = cohort["fraction"].values if kind == "intrinsic" else np.ones((120, 1))
    held_out = np.empty((len(lambdas), 120))
    for part, each in zip(parts, tests, strict=True):
        best = np.argsort(each["p"].values)[: min(hits[:-1])]
        predictions = plain_fit(cohort["beta"].values[best], design, y, part, 0.5, lambdas)
        held_out[:, ~part] = predictions[:, ~part]
    expected = np.sqrt(((held_out - y) ** 2).mean(axis=1))
    np.testing.assert_allclose([*curve["rmse"][:60:12], clock.accuracy["rmse"]], expected, rtol=1e-4)
    for scale in ("cohort", "training"):
        ages = cts.predict(cohort, clocks=clock, fractions=options["fractions"], scale=scale, min_coverage=0)
        np.testing.assert_allclose(ages["dnam_age"][:, 0], predictions[-1], atol=0.005)


@pytest.mark.parametrize("alpha", [0, 0.05, 1])
@pytest.mark.parametrize("kind", ["semi-intrinsic", "intrinsic"])
def test_screening_block_by_block_loses_no_cpg(monkeypatch, alpha, kind):
    monkeypatch.setattr(matrix, "HELD_BYTES", 0)
    monkeypatch.setattr(path, "_CANDIDATES", 3)
    cohort = dealt(240, 60, missing=0.15)
    chosen = cohort.isel(sample=slice(48))
    options = {"features": "all", "folds": "fold", "where": {"number": range(48)}, "fractions": cohort}
    lazy = cohort.assign_coords(number=("sample", np.arange(60))).chunk(cpg=130)
    curve = cts.train(lazy, alpha=alpha, kind=kind, **options).accuracy["path"]

    y, lambdas = chosen["age"].values, np.array(curve["lambda"][::22])
    design = chosen["fraction"].values if kind == "intrinsic" else np.ones((48, 1))
    held_out = np.empty((len(lambdas), 48))
    for part in (chosen["fold"].values != fold for fold in range(4)):
        held_out[:, ~part] = plain_fit(chosen["beta"].values, design, y, part, alpha, lambdas)[:, ~part]
    np.testing.assert_allclose(curve["rmse"][::22], np.sqrt(((held_out - y) ** 2).mean(axis=1)), rtol=2e-4)


def test_a_ridge_clock_has_scikit_learns_weights():
    cohort = dealt(150, 50, missing=0.05)
    clock = cts.train(cohort, features="all", alpha=0)
    y, lambdas = cohort["age"].values, np.array([clock.accuracy["lambda"]])
    expected = plain_fit(cohort["beta"].values, np.ones((50, 1)), y, np.ones(50, bool), 0, lambdas)
    np.testing.assert_allclose(cts.predict(cohort, clocks=clock)["dnam_age"].T, expected, atol=1e-3)


def test_nested_cross_validation_reads_the_store_once_and_then_only_the_chosen_rows(store, truth, monkeypatch):
    from ctsdask.store.arrays import StoredArray

    read, take = [], StoredArray.take
    monkeypatch.setattr(StoredArray, "take", lambda self, rows: read.append(len(rows)) or take(self, rows))
    cts.train(store, features="dmct", cell_type="neuronal", fractions=truth, top=10)
    assert 600 < sum(read) < 650


@pytest.mark.parametrize("noise", ["shuffled ages", "pure noise"])
@pytest.mark.parametrize("options", [{"features": "dmc", "top": 30}, {"features": "all"}], ids=["chosen", "all"])
def test_without_a_signal_no_held_out_skill_appears(noise, options):
    """Choosing the 30 CpGs on all the samples instead would show half the error of guessing."""
    ratios = []
    for seed in range(4):
        cohort, random = cts.simulate(2000, 80, seed=seed, dmct_share=0.1).compute(), np.random.default_rng(seed)
        if noise == "pure noise":
            cohort["beta"] = xr.DataArray(random.random((2000, 80), dtype="f4"), dims=("cpg", "sample"))
        else:
            cohort = cohort.assign_coords(age=("sample", random.permutation(cohort["age"].values)))
        try:
            accuracy = cts.train(cohort, **options).accuracy
            ratios.append(accuracy["rmse"] / accuracy["baseline_rmse"])
        except cts.InputError as error:
            ratios.append(1 if "do not predict age" in str(error) else np.nan)
    assert np.mean(ratios) > 0.96


def test_ending_the_path_once_it_has_overfitted_changes_no_choice(monkeypatch):
    cohort = cts.simulate(600, 700, correlation=0.6, age_noise=3).compute()
    short = cts.train(cohort, features="all", folds=4)
    monkeypatch.setattr(path, "_PAST_LEAST", np.inf)
    whole = cts.train(cohort, features="all", folds=4)
    errors = short.accuracy["path"]["rmse"]
    assert len(errors) < len(whole.accuracy["path"]["rmse"]) - 10
    np.testing.assert_allclose(errors, whole.accuracy["path"]["rmse"][: len(errors)], rtol=1e-4)
    assert (short.accuracy["lambda"], short.cpgs) == (whole.accuracy["lambda"], whole.cpgs)
