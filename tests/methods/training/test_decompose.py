import numpy as np
import pytest

import ctsdask as cts


def blood(scenario, seed):
    return cts.simulate(300, 150, scenario=scenario, seed=seed).compute()


def decomposed(scenario, **options):
    training, *others = (blood(scenario, seed) for seed in range(4))
    fractions = cts.deconvolve(cts.combine(training, *others), reference=cts.true_reference(training))
    panels = {"three": fractions, "two": cts.merge_types(fractions, "mononuclear=monocyte+lymphocyte")}
    validation = dict(zip("abc", others, strict=True))
    return cts.decompose(training, validation=validation, fractions=panels, **options), training, others, fractions


def test_the_share_is_the_ratio_of_two_clocks_r2():
    result, training, others, fractions = decomposed("ii", controls="age>35")
    r2 = []
    for given in (None, fractions):
        clock = cts.train(training, features="all", kind="intrinsic", fractions=given)
        ages = cts.predict(others[1], clocks=clock, fractions=given, where="age>35")
        r2.append(np.corrcoef(ages["dnam_age"][:, 0], ages["age"])[0, 1] ** 2)
    one = result.sel(panel="three", cohort="b")
    assert [one["r2_unadjusted"], one["intrinsic"], one["n"]] == pytest.approx([r2[0], r2[1] / r2[0], len(ages.sample)])
    np.testing.assert_allclose(result["mean_extrinsic"], 1 - result["intrinsic"].mean("cohort"))
    assert ((result["low"] < result["intrinsic"]) & (result["intrinsic"] < result["high"])).all()
    assert len(cts.to_table(result)) == 6


def test_accuracy_is_extrinsic_only_where_the_mixture_changes_with_age():
    steady, rising = (decomposed(scenario)[0].sel(panel="three") for scenario in ("i", "ii"))
    assert steady["mean_low"] < 1 < steady["mean_high"] + 0.02
    # The lymphocytes' share explains 52% of the variance of age, and the adjusted clock loses all of that.
    assert 0.3 < rising["mean_low"] < rising["mean_intrinsic"] < rising["mean_high"] < 0.6


def test_validating_on_training_samples_is_refused():
    cohort = blood("i", 0)
    with pytest.raises(cts.InputError, match="has training samples"):
        cts.decompose(cohort, validation=cohort, fractions=cohort)
