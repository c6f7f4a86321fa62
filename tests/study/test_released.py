"""The fixture has a study's folder, a clock file and a summary file, as each format was first released.

It is never written again.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ctsdask as cts


@pytest.fixture
def released(unpacked):
    return unpacked("study1.tar.gz")


def pooled_by_hand(folder):
    fits = []
    for name in "ab":
        age = pd.read_csv(folder / f"{name}-sheet.csv")["age"]
        fits.append([stats.linregress(age, y) for y in pd.read_csv(folder / f"{name}.csv", index_col=0).to_numpy()])
    slope, se = (np.array([[getattr(fit, key) for fit in own] for own in fits]) for key in ("slope", "stderr"))
    return np.average(slope, axis=0, weights=se**-2)


def test_the_study_opens_whole_and_is_reported_again(released):
    study = cts.open_study(released / "study1")
    assert set(study.steps["status"]) == {"ran"}
    np.testing.assert_allclose(study.result("meta")["estimate"], pooled_by_hand(released), rtol=1e-5)
    assert any("Pooled over 2 cohorts" in line for line in cts.write_report(study, released / "report.html"))


def test_its_plan_runs_again_on_the_stores_that_it_has(released):
    steps = cts.run_study(released / "study.toml").steps
    assert set(steps.query("run == 'ingest'")["status"]) == {"up to date"}


def test_the_clock_gives_the_ages_that_it_gave(released):
    cohort = cts.open_cohort(released / "study1/cohorts/b.zarr")
    ages = cts.predict(cohort, clocks=released / "study1/clocks/clock.json", scale="training")
    np.testing.assert_allclose(ages["dnam_age"][:3, 0], [32.53018719, 22.25796991, 34.85966744])


def test_the_summary_pools_with_a_new_result(released):
    new = cts.ewas(cts.open_cohort(released / "study1/cohorts/a.zarr"), phenotype="age", classic=True)
    pooled = cts.meta([new, released / "summary1.parquet"], model="fixed")
    np.testing.assert_allclose(pooled["estimate"], pooled_by_hand(released), rtol=1e-5)
