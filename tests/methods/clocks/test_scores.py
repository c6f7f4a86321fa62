"""A score that is not an age is never shown or treated as one."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import ctsdask as cts
from ctsdask.core.errors import InputError

VERSION_2 = Path(__file__).parents[2] / "catalog" / "fixtures" / "score_version2.json"
WEIGHTS = {"cpgs": ["cg00000003", "cg00000009"], "weights": [80, 40]}
AGE = cts.Clock(name="mine", **WEIGHTS)
PACK_YEARS = cts.Clock(name="packs", target="pack years", unit="years", is_age=False, **WEIGHTS)


@pytest.fixture(scope="module")
def cohort():
    return cts.simulate(300, 60).load()


def test_a_version_2_file_gives_a_probability_called_score(cohort):
    result = cts.predict(cohort, clocks=VERSION_2)
    first, second = cohort["beta"].sel(cpg=WEIGHTS["cpgs"]).values.astype(float)
    np.testing.assert_allclose(result["score"].values[:, 0], expit(3 * first - 2 * second - 1))
    assert "dnam_age" not in result
    assert list(cts.to_table(result))[:3] == ["sample", "clock", "score"]
    assert "age" not in cts.plots.dnam_ages(result).axes[0].get_ylabel()


@pytest.mark.parametrize(
    ("fields", "is_age", "unit"),
    [
        ({}, True, "years"),
        ({"target": "gestational age", "unit": "weeks"}, True, "weeks"),
        ({"target": "damage", "unit": "years"}, True, "years"),
        ({"target": "bmi"}, False, "arbitrary units"),
        ({"unit": "kg"}, False, "kg"),
        ({"is_age": False, "unit": "years"}, False, "years"),
    ],
)
def test_only_an_age_is_written_in_the_version_that_older_releases_read(fields, is_age, unit, tmp_path):
    clock = cts.Clock(name="one", **WEIGHTS, **fields)
    clock.save(tmp_path / "one.json")
    written = json.loads((tmp_path / "one.json").read_text())
    assert (clock.is_age, clock.unit) == (is_age, unit)
    assert (written["version"], "is_age" in written) == ((1, False) if is_age else (2, True))
    assert cts.load_clock(tmp_path / "one.json") == clock


def test_beside_ages_each_keeps_its_own_column(cohort):
    result = cts.predict(cohort, clocks=[AGE, PACK_YEARS])
    assert result["is_age"].values.tolist() == [True, False]
    assert result["dnam_age"].count("sample").values.tolist() == [60, 0]
    np.testing.assert_array_equal(result["score"].sel(clock="packs"), result["dnam_age"].sel(clock="mine"))
    assert len(cts.plots.bland_altman(result).axes) == 1
    assert cts.accel(result, measure="delta").indexes["clock"].tolist() == ["mine"]


@pytest.mark.parametrize("analysis", [cts.accel, cts.diagnose])
def test_what_is_held_against_age_refuses_a_score(cohort, analysis):
    with pytest.raises(InputError, match="'packs': a score is not an age"):
        analysis(cohort, clocks=[AGE, PACK_YEARS])


def test_telomere_length_has_a_residual_but_no_difference_from_age(cohort):
    clock = cts.Clock(name="length", target="telomere length", unit="kilobases", **WEIGHTS)
    result = cts.accel(cohort, clocks=clock)
    assert (list(result), result["formula"].item()) == (["acceleration", "score"], "residual of score on age")
    assert "score" in cts.diagnose(cohort, clocks=clock)
    with pytest.raises(InputError, match="no delta"):
        cts.accel(cohort, clocks=clock, measure="delta")


def test_a_score_is_tested_as_it_is_and_needs_no_age(cohort):
    scores = cts.predict(cohort, clocks=PACK_YEARS)
    values, case = scores["score"].values[:, 0], cohort["diagnosis"].values == "case"
    for data, options in ((scores, {"age_model": "none"}), (scores.drop_vars("age").sel(clock="packs"), {})):
        effects = cts.associate(data, phenotype="diagnosis", classic=True, **options)
        assert effects["estimate"].item() == pytest.approx(values[case].mean() - values[~case].mean())
        assert effects.attrs["outcome"] == "score"


def test_meta_pools_tests_of_a_score():
    effects = [cts.associate(cts.simulate(300, 60, seed=n), clocks=VERSION_2, phenotype="diagnosis") for n in (1, 2)]
    weights = [each["se"].item() ** -2 for each in effects]
    expected = np.average([each["estimate"].item() for each in effects], weights=weights)
    assert cts.meta(effects, model="fixed", classic=True)["estimate"].item() == pytest.approx(expected)


def test_a_column_called_score_can_still_be_tested(cohort):
    rated = cohort.assign_coords(score=("sample", np.random.default_rng(0).normal(size=60)))
    direct = cts.associate(rated, clocks=PACK_YEARS, phenotype="score")
    later = cts.associate(cts.predict(rated, clocks=PACK_YEARS).sel(clock="packs"), phenotype="score")
    assert later["p"].item() == pytest.approx(direct["p"].item())
