"""Several levels, interactions and M-values, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from numpy.testing import assert_allclose

import ctsdask as cts
from ctsdask.kinds.description import describe

SAMPLES, TYPES = 120, ["a", "b", "c"]
SMOKING = "C(smoking, Treatment('never'))"


@pytest.fixture(scope="module")
def sheet():
    rng = np.random.default_rng(0)
    columns = {
        "smoking": rng.choice(["never", "former", "current"], SAMPLES),
        "diagnosis": np.repeat(rng.choice(["case", "control"], SAMPLES // 2), 2),
        "sex": np.repeat(rng.choice(["female", "male"], SAMPLES // 2), 2),
        "age": np.repeat(rng.uniform(30, 80, SAMPLES // 2), 2),
        "code": np.arange(SAMPLES) // 2,
        "visit": np.arange(SAMPLES) % 2 + 1,
    }
    table = pd.DataFrame(columns, pd.Index([f"s{i}" for i in range(SAMPLES)], name="sample"))
    return table.assign(**dict(zip(TYPES, rng.dirichlet([4, 3, 2], SAMPLES).T, strict=True)))


def cohort_of(sheet, change=0.0, cpgs=150):
    """The first 20 CpGs have the ``change``; the second CpG has missing values."""
    beta = np.random.default_rng(1).normal(0.4, 0.02, (cpgs, len(sheet)))
    beta[:20] += np.asarray(change)
    beta[1, ::9] = np.nan
    coords = {name: ("sample", column.to_numpy()) for name, column in sheet.items()}
    coords |= {"cpg": [f"cg{i:08}" for i in range(cpgs)], "sample": list(sheet.index)}
    return xr.Dataset({"beta": (("cpg", "sample"), beta.astype(np.float32))}, coords)


def fitted(formula, sheet, values):
    return smf.ols(f"y ~ {formula}", sheet.assign(y=np.asarray(values, float))).fit()


def agrees(result, fit, names):
    se = fit.bse[names].to_numpy()
    assert_allclose(result["estimate"].values.ravel() / se, fit.tvalues[names], atol=1e-4)
    assert_allclose(result["se"].values.ravel(), se, rtol=1e-4)
    if "joint_p" in result:
        restricted = np.eye(len(fit.params))[fit.params.index.get_indexer(names)]
        assert_allclose(result["joint_p"], fit.f_test(restricted).pvalue, rtol=1e-3)


CLASSIC = {"classic": True, "age_model": "linear"}
LEVELS = [f"{SMOKING}[T.current]", f"{SMOKING}[T.former]"]


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize(
    ("options", "formula", "names"),
    [
        ({"phenotype": "smoking"}, SMOKING, LEVELS),
        (
            {"phenotype": "smoking", "interaction": "sex"},
            f"{SMOKING} * sex",
            [f"{each}:sex[T.male]" for each in LEVELS],
        ),
        ({"phenotype": "smoking", "interaction": "age"}, f"{SMOKING} * age", [f"{each}:age" for each in LEVELS]),
        ({"phenotype": "age", "interaction": "sex"}, "age * sex", ["age:sex[T.male]"]),
        (
            {"phenotype": "diagnosis", "interaction": "visit", "covariates": "code", "categorical": "code"}
            | {"donor": "code"},
            "C(code) + visit + visit:I(1.0 * (diagnosis == 'case')) - age",
            ["visit:I(1.0 * (diagnosis == 'case'))"],
        ),
    ],
)
def test_a_classic_ewas_is_that_of_statsmodels(sheet, row, options, formula, names):
    cohort = cohort_of(sheet, cpgs=3)
    result = cts.ewas(cohort, **options, **CLASSIC)
    agrees(result.isel(cpg=row), fitted(f"age + {formula}", sheet, cohort["beta"][row]), names)


def test_classic_celldmc_has_each_level_and_interaction_in_each_type(sheet):
    cohort = cohort_of(sheet, cpgs=3)
    coded = sheet.assign(male=1.0 * (sheet["sex"] == "male"), **pd.get_dummies(sheet["smoking"], dtype=float))
    main = "0 + age + a + b + c + (a + b + c):(current + former)"
    result = cts.celldmc(cohort, phenotype="smoking", fractions=sheet[TYPES], **CLASSIC)
    assert result["p"].dims == ("cpg", "cell_type", "term")
    names = [f"{kind}:{level}" for kind in TYPES for level in ("current", "former")]
    agrees(result.isel(cpg=1), fitted(main, coded, cohort["beta"][1]), names)
    result = cts.celldmc(cohort, phenotype="smoking", interaction="sex", fractions=sheet[TYPES], **CLASSIC)
    fit = fitted(f"{main} + (a + b + c):male + (a + b + c):(current + former):male", coded, cohort["beta"][1])
    agrees(result.isel(cpg=1), fit, [f"{name}:male" for name in names])
    assert list(result["term"]) == ["current:sex", "former:sex"]


def test_associate_tests_levels_with_hc2(sheet):
    cohort = cohort_of(sheet).drop_vars("sex")
    options = {"phenotype": "smoking", "fractions": sheet[TYPES], "age_model": "linear"}
    fit = fitted(f"age + {SMOKING}", sheet, sheet["b"])
    agrees(cts.associate(cohort, classic=True, **options).sel(cell_type="b"), fit, LEVELS)
    assert_allclose(cts.associate(cohort, **options)["se"].sel(cell_type="b"), fit.HC2_se[LEVELS], rtol=1e-5)


def test_m_values_are_tested_and_the_result_says_so(sheet):
    cohort = cohort_of(sheet, cpgs=3)
    cohort["beta"][2, :2] = [0, 1]
    result, beta = cts.ewas(cohort, phenotype="age", values="m", classic=True), cohort["beta"][1].astype(float)
    agrees(result.isel(cpg=1), fitted("age", sheet, np.log2(beta / (1 - beta))), ["age"])
    assert result["n"][2] == SAMPLES
    plain = describe(cts.ewas(cohort, phenotype="age", classic=True))
    assert (describe(result).scale, plain.scale) == ("m", "beta")
    assert describe(result).name != plain.name
    assert describe(result).fingerprint != plain.fingerprint
    with pytest.raises(cts.InputError, match="weighted by their fractions"):
        cts.celldmc(cohort, phenotype="age", fractions=sheet[TYPES], values="m")


def test_the_joint_test_finds_any_level_whatever_the_baseline(sheet):
    cohort = cohort_of(sheet, 0.03 * (sheet["smoking"] == "former"))
    result, other = (cts.ewas(cohort, phenotype="smoking", baseline=each) for each in (None, "former"))
    assert (result["joint_fdr"][:20] < 0.05).all()
    assert (result["joint_fdr"][20:] < 0.05).sum() <= 3
    assert_allclose(result["joint_p"], other["joint_p"], rtol=1e-6)
    one = describe(result.sel(term="former"))
    assert (one.level, one.baseline, one.contrast) == ("former", "never", "former vs never")


def test_a_group_that_lacks_a_level_has_no_test_of_it(sheet):
    sheet = sheet[(sheet["sex"] == "male") | (sheet["smoking"] != "current")]
    cohort, options = cohort_of(sheet), {"phenotype": "smoking", "fractions": sheet[TYPES]}
    women = cts.celldmc(cohort, by="sex", **options).sel(cohort="female")
    assert women["p"].sel(term="current").isnull().all()
    alone = cts.celldmc(cohort, where="sex=female", **options)
    for name in ("p", "correlation"):
        assert_allclose(women[name].sel(term="former"), alone[name], rtol=1e-6)


def test_a_change_over_visits_is_found_under_large_differences_between_donors(sheet):
    sheet = sheet.assign(age=sheet["age"] + 2 * sheet["visit"])
    cohort = cohort_of(sheet, 0.04 * (sheet["diagnosis"] == "case") * sheet["visit"])
    cohort["beta"] += np.random.default_rng(2).normal(0, 0.06, (150, SAMPLES // 2)).repeat(2, axis=1)
    result = cts.ewas(cohort, phenotype="diagnosis", interaction="visit", donor="code")
    assert (result["fdr"][:20] < 0.05).sum() >= 18
    assert result["estimate"][:20].mean() == pytest.approx(0.04, rel=0.1)
    assert describe(result).terms == {"diagnosis:visit": "case vs control × 2 vs 1"}


def test_an_effect_of_age_in_one_sex_does_not_pass_for_an_interaction(sheet):
    sheet = sheet.assign(age=sheet["age"] + 25 * (sheet["diagnosis"] == "case"))
    cohort = cohort_of(sheet, 0.003 * (sheet["age"] - 60) * (sheet["sex"] == "male"))
    ours, classic = (cts.ewas(cohort, phenotype="diagnosis", interaction="sex", classic=each) for each in (False, True))
    assert (classic["fdr"] < 0.05).sum() >= 15
    assert not (ours["fdr"] < 0.05).any()


def test_the_smallest_cell_decides_how_few_people_an_effect_rests_on(sheet):
    sheet = sheet.assign(smoking=np.where(np.arange(SAMPLES) < 3, "pipe", sheet["smoking"]))
    assert describe(cts.ewas(cohort_of(sheet), phenotype="smoking")).sampling["groups"][""]["fewest"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phenotype": "typed"}, "'Never' and 'never', which differ only in letter case"),
        ({"phenotype": "code", "categorical": "code"}, "60 levels"),
        ({"phenotype": "dose", "numeric": "dose", "baseline": 0}, "has no --baseline"),
        ({"phenotype": "sex", "interaction": "sex"}, "is the phenotype"),
        ({"phenotype": "smoking", "interaction": "sex", "by": "sex"}, "each group of --by"),
        ({"phenotype": "sex", "interaction": "pregnant"}, "both sex = male and pregnant = yes"),
    ],
)
def test_a_model_that_cannot_be_meant_is_refused(sheet, options, message):
    pregnant = np.where((sheet["sex"] == "female") & (sheet["age"] < 50), "yes", "no")
    sheet = sheet.assign(typed=["Never", *sheet["smoking"][1:]], pregnant=pregnant, dose=sheet["code"] % 3)
    with pytest.raises(cts.InputError, match=message):
        cts.ewas(cohort_of(sheet, cpgs=3), **options)


def test_each_term_s_hits_are_replicated_by_that_term_and_compared_with_the_others(sheet):
    change = 0.04 * (sheet["smoking"] == "current") - 0.03 * (sheet["smoking"] == "former")
    found = cts.ewas(cohort_of(sheet, change), phenotype="smoking")
    others = sheet.assign(age=sheet["age"] + 3).rename(index="other-{}".format)
    whole = cts.validate(found, cohorts=cohort_of(others, change), fdr=1e-3).squeeze("cohort")
    assert whole["estimate"].sel(term="current", direction="hyper") == pytest.approx(0.04, rel=0.1)
    assert whole["estimate"].sel(term="former", direction="hypo") == pytest.approx(-0.03, rel=0.1)
    part = cts.validate(found, cohorts=cohort_of(others, change), where="smoking=never,former", fdr=1e-3)
    assert part["p"].sel(term="current").isnull().all()
    assert part["agrees"].sel(term="former", direction="hypo").item()
    enriched = cts.enrich(found, sets={"planted": list(found["cpg"].values[:20])}, classic=True)
    assert (enriched["overlap"].sel(term="current").max() == 20).item()


def test_tables_and_plots_name_each_term_s_contrast_and_the_scale(sheet):
    result = cts.ewas(cohort_of(sheet), phenotype="smoking", values="m")
    table = cts.to_table(result)
    assert list(table["contrast"][:2]) == ["current vs never", "former vs never"]
    assert set(table["values"]) == {"m"}
    assert [axes.get_xlabel() for axes in cts.plots.volcano(result).axes] == [
        f"ΔM, {each}" for each in table["contrast"][:2]
    ]
    assert set(cts.to_table(cts.ewas(cohort_of(sheet), phenotype="diagnosis", interaction="sex"))["term"]) == {
        "diagnosis:sex"
    }


def test_visits_that_are_levels_are_replicated_as_levels(sheet):
    sheet = sheet.assign(visit=np.arange(SAMPLES) % 3)
    change = 0.08 * (sheet["diagnosis"] == "case") * (sheet["visit"] == 2)
    found = cts.ewas(cohort_of(sheet, change), phenotype="diagnosis", interaction="visit", categorical="visit")
    others = cohort_of(sheet.assign(age=sheet["age"] + 3).rename(index="other-{}".format), change)
    again = cts.validate(found, cohorts=others, fdr=1e-3).sel(term="diagnosis:2", direction="hyper")
    assert again["estimate"].item() == pytest.approx(0.08, rel=0.1)


def test_the_overlap_of_hits_is_term_by_term_also_beside_a_cohort_of_two_levels(sheet):
    change = 0.04 * (sheet["smoking"] == "current")
    others = cohort_of(sheet.assign(age=sheet["age"] + 3).rename(index="other-{}".format), change)
    effects = {
        "three": cts.ewas(cohort_of(sheet, change), phenotype="smoking"),
        "two": cts.ewas(others, phenotype="smoking", where="smoking=never,current", baseline="current"),
    }
    table = cts.to_table(cts.validate(effects, classic=True, fdr=1e-3))
    pairs = table[["cohort_b", "term_a", "term_b", "concordant"]].values.tolist()
    assert pairs == [["three", "current", "former", 0], ["two", "current", "current", 20]]
