"""Latent factors remove batches that nobody recorded, and leave the signal; a high λ is traced to them."""

import numpy as np
import pytest
import xarray as xr

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.latent import TYPES, hidden, hidden_study
from benchmarks.calibration.tally import Tally
from ctsdask.kinds.description import describe
from ctsdask.models import components, latent
from ctsdask.report.displays import fill
from ctsdask.report.section import Entry, Section
from ctsdask.report.text import printed

SMALL = {"samples": 100, "cpgs": 4000, "noise": data.normal_noise, "fractions": lambda r, n: r.dirichlet([12, 3, 6], n)}
TRUE_FACTORS = ["u0", "u1", "u2"]


def study(seed=0, recorded=False, **design):
    cohort, planted = hidden_study(np.random.default_rng(seed), **SMALL | design)
    return cohort if recorded else cohort.drop_vars(TRUE_FACTORS, errors="ignore"), planted


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"strength": 0.15},
        {"strength": 1, "reach": 0.1},
        {"one_sign": True},
        {"missing": 0.15},
        {"pairs": True, "size": 7},
        {"samples": 24, "size": 8},
        {"in_one_type": True},
        {"in_one_type": True, "by_type": True, "size": 14},
        {"factors": 0, "uneven": True},
    ],
    ids=str,
)
def test_auto_does_nearly_as_well_as_the_true_factors(design):
    found, true = Tally(), Tally()
    for seed in range(3):
        for tally, outcome in zip((found, true), hidden(np.random.default_rng(seed), **SMALL | design), strict=True):
            tally.add(*outcome)
    assert found.fdp < 0.07
    assert found.power > 0.9 * true.power > 0.3


@pytest.mark.parametrize(("pairs", "unequal"), [(False, 0), (True, 0), (False, 0.4)])
def test_with_no_factor_nothing_changes_although_samples_share_donors_or_differ_in_noise(pairs, unequal):
    cohort, _ = study(factors=0, pairs=pairs, size=0)
    cohort["beta"] = 0.5 + (cohort["beta"] - 0.5) * np.random.default_rng(0).lognormal(0, unequal, 100)
    adjusted = cts.ewas(cohort, phenotype="x", latent="auto")
    assert describe(adjusted).latent == {"": 0}
    np.testing.assert_array_equal(adjusted["p"], cts.ewas(cohort, phenotype="x")["p"])


@pytest.mark.parametrize("count", [3, 10])
def test_a_given_number_gives_the_estimates_of_the_true_factors(count):
    cohort, _ = study(recorded=True)
    found, true = (
        cts.ewas(cohort, phenotype="x", **each) for each in ({"latent": count}, {"covariates": TRUE_FACTORS})
    )
    assert describe(found).latent == {"": count}
    assert ((found["estimate"] - true["estimate"]) / true["se"]).std() < 0.2


def test_levels_m_values_and_groups_each_get_their_factors():
    cohort, _ = study(samples=240, recorded=True)
    arm = np.where(cohort["x"] > 0, np.where(np.arange(240) % 3, "high", "low"), "control")
    cohort = cohort.assign_coords(arm=("sample", arm), half=("sample", ["a", "b"] * 120))
    options = {"phenotype": "arm", "by": "half", "values": "m"}
    found, true = (cts.ewas(cohort, **options, **each) for each in ({"latent": "auto"}, {"covariates": TRUE_FACTORS}))
    assert describe(found).latent == {"a": 3, "b": 3}
    assert describe(found.sel(cohort="b")).latent == {"b": 3}
    assert ((found["t"] - true["t"]).std("cpg") < 0.25).all()


def test_chunks_order_and_the_way_to_the_components_change_only_the_rounding(monkeypatch):
    monkeypatch.setattr(latent, "_MOST_CPGS", 2000)
    (cohort, _), random = study(samples=300, missing=0.05), np.random.default_rng(0)
    expected = cts.ewas(cohort, phenotype="x", latent=3)["t"]
    monkeypatch.setattr(components, "_MOST_FOR_ONE_PASS", 10)
    shuffled = cohort.isel(cpg=random.permutation(4000), sample=random.permutation(300)).chunk(cpg=700)
    xr.testing.assert_allclose(cts.ewas(shuffled, phenotype="x", latent=3)["t"].sortby("cpg"), expected, atol=2e-3)


def test_the_residual_components_span_the_true_factors():
    cohort, _ = study(recorded=True)
    samples = np.random.default_rng(0).permutation(100)[:80]
    model = np.linalg.qr(np.column_stack([np.ones(80), cohort["x"].values[samples]]))[0]
    basis = latent.with_residual_components(model, cohort["beta"], samples, 3)
    true = np.column_stack([cohort[name].values[samples] for name in TRUE_FACTORS])
    assert basis.shape == (80, 5)
    assert (true - basis @ (basis.T @ true)).std() < 0.06


def test_the_factors_are_recorded_and_named_in_the_methods():
    effects = cts.celldmc(study(in_one_type=True)[0], phenotype="x", fractions=TYPES, latent=" Auto")
    about, section = describe(effects), Section()
    assert about.parameters["latent"] == "auto"
    assert "-latent-auto" in about.name
    fill(section, [Entry("test", "celldmc", "cohort", lambda: effects, [])])
    assert "cell fractions and 3 latent factors" in " ".join(section.methods)
    assert "chosen by parallel analysis" in " ".join(section.methods)


@pytest.mark.parametrize(
    ("value", "cpgs", "message"),
    [*((each, 500, "from 0 to 100, or auto") for each in ("many", -1, 2.5, True, 101)), (30, 500, "room for 19")],
)
def test_an_impossible_number_is_refused(value, cpgs, message):
    with pytest.raises(cts.InputError, match=message):
        cts.ewas(study(samples=24, cpgs=cpgs)[0], phenotype="x", latent=value)


def test_a_few_cpgs_are_too_few():
    with pytest.raises(cts.InputError, match="needs 100 CpGs"):
        cts.ewas(study(cpgs=50)[0], phenotype="x", latent="auto")


def test_a_high_lambda_is_traced_to_its_component_and_its_column():
    cohort, _ = study(factors=1, recorded=True, samples=500)
    text = printed("ewas", cts.ewas(cohort.drop_vars("u0"), phenotype="x"))
    assert "a component of β that is not in the model goes with x" in text
    assert "Adjust for it with --latent auto" in text
    effects = cts.ewas(cohort, phenotype="x")
    assert "--covariates 'u0'" in printed("ewas", effects)
    truth = np.corrcoef(cohort["x"], cohort["u0"])[0, 1] ** 2
    assert describe(effects).confounders[""]["r2"] == pytest.approx(truth, abs=0.03)
    for remedy in ({"latent": "auto"}, {"covariates": "u0"}):
        assert "not in the model" not in printed("ewas", cts.ewas(cohort, phenotype="x", **remedy))


def test_celldmc_traces_it_too():
    effects = cts.celldmc(study(in_one_type=True)[0], phenotype="x", fractions=TYPES)
    assert describe(effects).confounders


@pytest.mark.parametrize(("share", "age_noise"), [(0.4, 0), (0.4, 5), (0.2, 10)])
def test_true_effects_of_age_raise_no_alarm_although_people_age_at_their_own_pace(share, age_noise):
    cohort = cts.simulate(3000, 200, dmct_share=share, age_noise=age_noise, seed=1)
    effects = cts.ewas(cohort, phenotype="age", fractions=cohort["fraction"])
    assert latent.is_inflated(effects["p"].values)
    assert not describe(effects).confounders


def test_an_ordinary_lambda_reads_nothing_more(monkeypatch):
    monkeypatch.setattr(latent, "spectrum", None)
    assert not describe(cts.ewas(study(factors=0, size=0)[0], phenotype="x")).confounders
