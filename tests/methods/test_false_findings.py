"""Ordinary designs and slips in which an analysis could report what is not there."""

import numpy as np
import pytest
import xarray as xr

import ctsdask as cts
from benchmarks.calibration.studies import as_cohort, cases
from ctsdask.inputs.hits_only import cpgs_tested
from ctsdask.kinds.description import describe
from ctsdask.report.text import printed

TYPES = ["a", "b", "c"]


def study(seed, change=lambda rng, x: (0, {}), cpgs=2000, samples=200):
    """Noise, and what ``change`` adds to β and to the sheet. Half are cases."""
    rng, x = np.random.default_rng(seed), cases(samples // 2, samples)
    added, sheet = change(rng, x)
    sheet = {"x": x, **dict(zip(TYPES, rng.dirichlet([12, 4, 6], samples).T, strict=True)), **sheet}
    cohort = as_cohort(rng.normal(0.5, 0.02, (cpgs, samples)) + added, sheet)
    return cohort.assign_coords(sample=[f"{seed}-{number}" for number in range(samples)])


def in_rows(rows, values, cpgs=2000):
    return (np.arange(cpgs) < rows)[:, None] * values


def more_women_among_cases(rng, x):
    female = rng.random(len(x)) < 0.35 + 0.35 * x
    sheet = {"sex": np.where(female, "female", "male").astype(object), "years": rng.exponential(1 + female)}
    return in_rows(60, 0.2 * female), sheet


def chips(rng, x):
    """Each has only cases or only controls, and matters more at some CpGs than at others."""
    chip = np.arange(len(x)) // 8
    shifts = rng.normal(0, 0.05, (2000, chip.max() + 1)) * rng.random((2000, 1)) ** 2
    return shifts[:, chip], {"chip": np.char.mod("chip %d", chip)}


def hits(result, fdr="fdr"):
    return int((result[fdr] < 0.05).sum())


@pytest.mark.parametrize(
    ("test", "options"),
    [
        (cts.ewas, {"phenotype": "x"}),
        (cts.celldmc, {"phenotype": "x", "fractions": TYPES}),
        (cts.ewas, {"time": "years", "event": "x"}),
    ],
)
def test_sex_is_in_the_model_just_as_if_it_were_named(test, options):
    cohort = study(0, more_women_among_cases)
    found = test(cohort, **options)
    assert describe(found).covariates == ["sex"]
    xr.testing.assert_allclose(found["t"], test(cohort, covariates="sex", **options)["t"], atol=1e-4)
    assert hits(found) == 0


def test_sex_costs_no_sample_and_stays_out_where_it_is_tested_or_the_test_is_classic():
    cohort = study(0, more_women_among_cases)
    assert hits(cts.ewas(cohort, phenotype="x", classic=True)) >= 60
    assert hits(cts.ewas(cohort.assign_coords(gender=cohort["sex"]), phenotype="gender")) >= 60
    cohort["sex"].values[::40] = None
    found = cts.ewas(cohort, phenotype="x")
    assert (found["n"] == 200).all()
    assert hits(found) == 0


def test_a_batch_in_few_cpgs_is_found_although_lambda_is_ordinary():
    cohort = study(1, lambda rng, x: (in_rows(60, 0.03 * (rng.normal(size=200) + x)), {}))
    effects = cts.ewas(cohort, phenotype="x")
    assert describe(effects).confounders[""]["explained"] > 0.8
    assert "of the strongest hits arise because a component" in printed("ewas", effects)
    assert not describe(cts.ewas(study(1, lambda rng, x: (in_rows(60, 0.02 * x), {})), phenotype="x")).confounders


def test_a_component_that_goes_with_age_is_not_called_a_batch():
    def ageing(rng, x):
        age = rng.normal(50, 10, 200)
        return rng.normal(0, 0.001, (2000, 1)) * (age + rng.normal(0, 10, 200) - 50), {"age": age}

    text = printed("ewas", cts.ewas(study(2, ageing), phenotype="age"))
    assert "may be ageing itself" in text
    assert "may be false" not in text


@pytest.fixture(scope="module")
def on_chips():
    return [cts.celldmc(study(seed, chips, samples=320), phenotype="x", fractions=TYPES) for seed in range(2)]


def test_the_joint_pooling_allows_for_each_cpgs_own_noise_between_chips(on_chips, tmp_path):
    files = [tmp_path / f"{number}.parquet" for number in range(2)]
    for effects, file in zip(on_chips, files, strict=True):
        cts.share(effects, file)
    pooled = cts.meta(on_chips, model="fixed")
    assert hits(pooled, "joint_fdr") == 0
    assert hits(cts.meta([each.drop_vars("bulk_widening") for each in on_chips], model="fixed"), "joint_fdr") > 10
    np.testing.assert_allclose(cts.meta(files, model="fixed", allow="overlap")["joint_p"], pooled["joint_p"])


def test_so_does_pinpoint(on_chips, tmp_path):
    cts.share(on_chips[0], tmp_path / "site.parquet")
    found = cts.pinpoint(on_chips[0])
    assert hits(found) == 0
    assert hits(cts.pinpoint(on_chips[0].drop_vars("bulk_widening"))) > 30
    np.testing.assert_allclose(cts.pinpoint(tmp_path / "site.parquet")["lfsr"], found["lfsr"], atol=1e-4)


def test_pinpoint_only_notes_a_component_whose_link_could_be_chance():
    cohort = study(1, lambda rng, x: (in_rows(60, 0.03 * (rng.normal(size=200) + x)), {}))
    effects = cts.celldmc(cohort, phenotype="x", fractions=TYPES)
    weak = effects.assign_attrs(confounders={"": effects.attrs["confounders"][""] | {"p": 0.01}})
    assert any("--latent auto" in note for note in cts.pinpoint(weak).attrs["provenance"]["notes"])


def test_pinpoint_takes_a_result_with_a_hidden_batch_only_once_that_is_in_the_model():
    cohort = study(1, lambda rng, x: (in_rows(60, 0.03 * (rng.normal(size=200) + x)), {}))
    confounded = cts.celldmc(cohort, phenotype="x", fractions=TYPES)
    with pytest.raises(cts.InputError, match="again with --latent auto"):
        cts.pinpoint(confounded)
    assert hits(cts.pinpoint(confounded, allow_component=True)) > 30
    assert hits(cts.pinpoint(cts.celldmc(cohort, phenotype="x", fractions=TYPES, latent="auto"))) == 0


def test_the_fdr_of_pooled_top_lists_counts_all_that_was_tested():
    whole = [cts.ewas(study(seed), phenotype="x") for seed in range(2)]
    tops = {str(at): cts.to_table(each).query("p < 0.05") for at, each in enumerate(whole)}
    assert hits(cts.meta(tops)) == 0
    assert cpgs_tested(whole[0].isel(cpg=whole[0]["p"].values < 0.05)) == pytest.approx(2000, rel=0.3)
    assert cpgs_tested(whole[0].isel(cpg=slice(30))) == 30


def test_a_score_is_not_tested_where_it_was_trained(tmp_path):
    cohort = study(3, lambda rng, x: (in_rows(30, 0.02 * x, 300), {"half": ["one", "two"] * 100}), cpgs=300)
    cohort = cts.ingest(cohort, to=tmp_path / "cohort.zarr")
    score = cts.train(cohort, target="x", features="all", where="half=one")
    found, rest = (cts.associate(cohort, clocks=score, phenotype="x", where=each) for each in (None, "half=two"))
    xr.testing.assert_allclose(found[["estimate", "se", "n"]], rest[["estimate", "se", "n"]])
    assert "trained_on" not in found
    with pytest.raises(cts.InputError, match="was trained on these samples"):
        cts.associate(cohort, clocks=score, phenotype="x", where="half=one")


@pytest.mark.parametrize("classic", [False, True])
def test_a_clock_trained_on_the_controls_does_not_compare_them_with_the_cases(classic):
    cohort = cts.simulate(300, 100, dmct_share=0.2)
    clock = cts.train(cohort, features="all", where="diagnosis=control", folds=3)
    with pytest.raises(cts.InputError, match="all of one side"):
        cts.associate(cohort, clocks=clock, phenotype="diagnosis", classic=classic)
    found = cts.associate(cohort, clocks=clock, phenotype="sex", classic=classic)
    assert found["n"].item() == (cohort["diagnosis"] == "case").sum()


def test_an_interaction_is_replicated_as_one_whatever_its_baseline_and_name():
    def in_men(rng, x):
        male = rng.random(200) < 0.5
        return in_rows(30, 0.04 * x * male, 300), {"sex": np.where(male, "male", "female")}

    found, other = cts.ewas(study(4, in_men, 300), phenotype="x", interaction="sex"), study(5, in_men, 300)
    expected = cts.validate(found, cohorts=other).sel(direction="hyper")
    turned = cts.validate(found, cohorts=other, baseline=1).sel(direction="hyper")
    renamed = cts.validate(found, cohorts=other.rename(x="y"), phenotype="y").sel(direction="hyper")
    assert expected["agrees"].item() is turned["agrees"].item() is True
    assert renamed["t"].item() == pytest.approx(expected["t"].item()) == pytest.approx(-turned["t"].item())


@pytest.fixture(scope="module")
def placed():
    cohort = study(6, lambda rng, x: (in_rows(30, 0.02 * x), {}))
    places = np.arange(2000) * 50 + np.arange(2000) // 10 * 5000 + 1
    cohort = cohort.assign_coords(chromosome=("cpg", ["1"] * 2000), position=("cpg", places))
    return cohort, cts.ewas(cohort, phenotype="x")


def test_nothing_is_learned_from_the_hits_alone(placed, on_chips):
    cohort, effects = placed
    with pytest.raises(cts.InputError, match="Give it every CpG that was tested"):
        cts.regions(cts.to_table(effects).query("p < 0.05"), correlations=cohort)
    with pytest.raises(cts.InputError, match="Give it every CpG that was tested"):
        cts.pinpoint(on_chips[0].isel(cpg=on_chips[0]["joint_p"].values < 0.08))


def test_regions_are_not_pooled_by_their_numbers(placed):
    found = cts.regions(placed[1], correlations=placed[0])
    with pytest.raises(cts.InputError, match="run regions last"):
        cts.meta([found, found.copy()])
