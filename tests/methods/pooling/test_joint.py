"""The cell types of CellDMC, pooled together."""

import numpy as np
import pytest
import xarray as xr
from scipy.stats import chi2

import ctsdask as cts

TYPES = ["a", "b", "c", "d"]
JOINT = ["joint_estimate", "joint_se", "joint_p", "joint_fdr", "joint_widening", "correlation"]


def drawn(truth, sizes=(80, 150, 300, 500), shift=0.0, by_type=0.0, seed=0):
    """Results as least squares gives them in cohorts of other fractions; and each one's covariance at every CpG."""
    random, results, covariances = np.random.default_rng(seed), [], []
    noise = random.lognormal(0, 0.5, len(truth))
    for number, size in enumerate(sizes):
        fractions = random.dirichlet(np.array([30, 10, 6, 3]) * random.lognormal(0, 0.2, 4), size)
        own, sd = np.linalg.inv(fractions.T @ fractions), noise * random.lognormal(0, 0.2, len(truth))
        errors = np.sqrt(np.diag(own))
        moved = random.normal(0, shift, (len(truth), 1)) + random.normal(0, by_type, truth.shape)
        error = random.multivariate_normal(np.zeros(4), own, len(truth))
        variables = {
            "estimate": (("cpg", "cell_type"), truth + noise[:, None] * moved + sd[:, None] * error),
            "se": (("cpg", "cell_type"), sd[:, None] * errors),
            "correlation": (("cell_type", "other_type"), own / np.outer(errors, errors)),
        }
        coords = {"cpg": [f"cg{at:08d}" for at in range(len(truth))], "cell_type": TYPES, "other_type": TYPES}
        results.append(xr.Dataset(variables, coords, {"cohort": f"c{number}"}))
        covariances.append(sd[:, None, None] ** 2 * own)
    return results, np.array(covariances)


def whitened(pooled, truth):
    """The errors of the joint estimates, as standard normals if all is well. The last is the most precise direction."""
    variances, directions = np.linalg.eigh(pooled["correlation"].values)
    z = (pooled["joint_estimate"].values - truth) / pooled["joint_se"].values
    return (z @ directions / np.sqrt(variances))[:, ::-1]


def test_a_classic_fixed_effect_is_generalised_least_squares():
    results, covariances = drawn(np.zeros((300, 4)))
    precisions = np.linalg.inv(covariances)
    precisions[0, :40] = 0
    score = np.einsum("igab,igb->ga", precisions, np.array([each["estimate"] for each in results]))
    expected = np.linalg.solve(precisions.sum(axis=0), score[..., None])[..., 0]
    results[0] = results[0].isel(cpg=slice(40, None))
    results[1] = results[1].isel(cell_type=[2, 0, 3, 1], cpg=slice(None, None, -1))
    pooled = cts.meta(results, model="fixed", classic=True)
    np.testing.assert_allclose(pooled["joint_estimate"], expected, rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(pooled["joint_p"], chi2.sf(np.vecdot(expected, score), 4), rtol=1e-7)
    exact = np.sqrt(np.diagonal(np.linalg.inv(precisions.sum(axis=0)), axis1=1, axis2=2))
    # All CpGs are given one correlation, so each one's errors are only near its own.
    low, middle, high = np.quantile(pooled["joint_se"] / exact, [0.05, 0.5, 0.95])
    assert 0.95 < low < middle < 1.03
    assert high < 1.1


@pytest.mark.parametrize(("shift", "by_type"), [(0, 0), (0.2, 0), (0, 0.6)])
def test_errors_follow_the_correlation_in_every_direction_and_the_joint_test_holds_its_level(shift, by_type):
    truth = np.zeros((6000, 4))
    truth[:300, 1] = 6
    pooled = cts.meta(drawn(truth, shift=shift, by_type=by_type)[0])
    z = whitened(pooled, truth)
    assert 0.8 < z.var(axis=0).min() < z.var(axis=0).max() < 1.1
    assert (z[:300].var(axis=0) < 1.2).all()
    assert 0.003 < (pooled["joint_p"][300:] < 0.01).mean() < 0.013
    assert (pooled["joint_fdr"][:300] < 0.05).mean() >= (pooled["fdr"][:300, 1] < 0.05).mean() - 0.03


def test_the_types_own_columns_do_not_change_and_a_cohort_without_correlation_leaves_out_the_rest():
    results, _ = drawn(np.zeros((400, 4)))
    joint, apart = cts.meta(results), cts.meta([results[0].drop_vars("correlation"), *results[1:]])
    xr.testing.assert_equal(joint.drop_vars([*JOINT, "other_type"]), apart)
    assert "joint_p" not in cts.meta([results[0].sel(cell_type=["a", "b"]), *results[1:]])
    # The correlation of a pooled result is not that of its estimates.
    assert "joint_p" not in cts.meta([cts.meta(results[:2]), *results[2:]])


def test_subgroups_are_pooled_as_if_alone_and_too_few_cohorts_give_nothing():
    results, _ = drawn(np.zeros((400, 4)))
    pooled = cts.meta(results, subgroups={"c0": "x", "c1": "y", "c2": "x", "c3": "y"})
    xr.testing.assert_allclose(pooled[JOINT].sel(subgroup="x", drop=True), cts.meta(results[::2])[JOINT])
    results[0]["se"][:10] = np.nan
    strict = cts.meta(results, min_cohorts=4)
    assert strict["joint_p"].isnull().sum() == 10
    assert strict["joint_estimate"][:10].isnull().all()


def test_a_correction_keeps_the_precise_sum_of_the_types():
    truth = np.zeros((6000, 4))
    results, _ = drawn(truth)
    plain = cts.meta(results, model="fixed")
    for each in results:  # A batch moves all the types alike, which hardly shows in any one of them.
        each["estimate"] = 1.3 * each["estimate"] + 0.1 * each["se"].isel(cell_type=0, drop=True)
    z = whitened(corrected := cts.meta(results, model="fixed", correct="bacon"), truth)
    uncorrected = whitened(cts.meta(results, model="fixed"), truth)
    assert np.abs(z.mean(axis=0)).max() < np.abs(uncorrected.mean(axis=0)).max() / 2
    assert 0.85 < z.var(axis=0).min() < z.var(axis=0).max() < 1.12
    np.testing.assert_allclose(corrected["correlation"], plain["correlation"], atol=0.03)
