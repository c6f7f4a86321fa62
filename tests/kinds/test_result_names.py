import itertools

import numpy as np
import pytest

import ctsdask as cts
from ctsdask.core.result_names import default_name
from ctsdask.methods.save import check_name


@pytest.fixture(scope="module")
def cohort():
    sheet = {"study": np.repeat(["a", "b"], 40), "dose": np.resize([0.5, 1.5, 2.5, 7], 80)}
    return cts.simulate(600, 80, dmct_share=0.05).assign_coords(
        {name: ("sample", values) for name, values in sheet.items()}
    )


def name(result):
    return result.attrs["name"]


@pytest.mark.parametrize(
    ("options", "spelt"),
    [
        ({"covariates": "SEX", "by": "study"}, "adj-sex-by-study"),
        ({"covariates": "sex,dose", "categorical": "dose,sex"}, "adj-dose-sex-categorical-dose"),
        ({"where": ["sex=female", "age>=30"]}, "where-age-from-30-where-sex-female"),
        ({"where": "study=b,a", "classic": True}, "classic-where-study-a-or-b"),
    ],
)
def test_options_are_spelt_out(cohort, options, spelt):
    assert name(cts.ewas(cohort, phenotype="age", **options)) == f"ewas-age-{spelt}"


def test_names_built_on_names_stay_readable(cohort):
    by_study = cts.ewas(cohort, phenotype="diagnosis", by="study")
    assert name(cts.meta(by_study)) == "meta-ewas-diagnosis-by-study-in-a-b"
    assert name(cts.meta(by_study, model="fixed")) == "meta-ewas-diagnosis-by-study-in-a-b-model-fixed"
    assert name(cts.validate(by_study, classic=True)) == "overlap-ewas-diagnosis-by-study-classic-in-a-b"
    found = cts.enrich(by_study.sel(cohort="a"), sets={"mine": ["cg00000001"]}, classic=True, direction="hyper")
    assert name(found).endswith("-classic-of-a-direction-hyper")


def test_a_choice_of_samples_that_scores_and_tests_is_said_once():
    cohort = cts.simulate(cts.load_clock("horvath2013").cpgs, 60)
    options = {"phenotype": "diagnosis", "by": "sex"}
    assert name(cts.associate(cohort, clocks="horvath2013", **options)) == "associate-diagnosis-horvath2013-by-sex"
    ages = cts.predict(cohort, clocks="horvath2013")
    assert name(cts.associate(ages, **options)) == "associate-diagnosis-horvath2013-scored_together-by-sex"
    assert name(cts.accel(cohort, clocks="horvath2013", by="sex")).endswith("-horvath2013-by-sex")


def test_what_cannot_be_spelt_takes_one_hash_however_deep_it_lies():
    inner = default_name(["ages", "mine"], {"own": ["f" * 32]})
    outer = default_name(["associate", "age", inner.removeprefix("ages-")], {"subset": "e" * 32, "by": "sex"})
    assert (inner[:-6], outer[:-6]) == ("ages-mine-", "associate-age-mine-by-sex-")


def test_different_options_never_share_a_name_and_each_name_can_be_saved():
    columns = ["a", "b", "A", "a-b", "a b", "a_b", "by", "adj", "or", "where", "x" * 40, "x" * 41, "β/é"]
    lists = [[], *([each] for each in columns), *map(list, itertools.combinations(columns[:8], 2)), ["a", "by", "b"]]
    wheres = [[], ["a=b"], ["a!=b"], ["a=not-b"], ["a=a,b"], ["a=a-or-b"], ["a>=1"], ["a>1"], ["a>-1"], ["a=b", "b=a"]]
    cases = list(itertools.product(["age", "age-adj-a", "age-by-b"], lists, wheres, [None, *columns[:7]]))
    names = {default_name(["ewas", of], {"covariates": adj, "where": where, "by": by}) for of, adj, where, by in cases}
    assert len(names) == len(cases)
    for each in [*names, default_name(["ewas", "y" * 200], {"covariates": ["z" * 25] * 9})]:
        check_name(each)
