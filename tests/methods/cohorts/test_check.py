"""Each check finds the fault that was planted, and nothing in a sound cohort."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.methods.simulation.simulate import true_reference


@pytest.fixture
def sound():
    """40 people, with autosomes, X, Y, SNPs, and Horvath's CpGs moving with age."""
    random, clock = np.random.default_rng(0), cts.load_clock("horvath2013")
    age, female = random.uniform(25, 80, 40), np.arange(40) % 2 == 0
    weights = np.asarray(clock.weights)
    wanted = (age + random.normal(0, 3, 40) - 20) / 21 - clock.intercept - weights.sum() / 2
    islands = np.where(np.arange(500) % 3, 0.85, 0.06)[:, None] + random.normal(0, 0.03, (500, 40))
    parts = {
        "1": 0.5 + np.outer(weights / (weights @ weights), wanted),
        "2": islands[:400],
        "X": np.where(female, np.maximum(islands[400:], 0.4), islands[400:]),
        "Y": np.where(female, np.nan, random.random((25, 40))),
        "3": random.integers(0, 3, (40, 40)) * 0.45 + random.normal(0.05, 0.02, (40, 40)),
    }
    coords = {
        "cpg": [*clock.cpgs, *(f"cg9{at:07d}" for at in range(525)), *(f"rs{at}" for at in range(40))],
        "chromosome": ("cpg", np.repeat(list(parts), [len(part) for part in parts.values()])),
        "sample": [f"S{at}" for at in range(40)],
        "age": ("sample", age),
        "sex": ("sample", np.where(female, "female", "male").astype(object)),
    }
    return xr.Dataset({"beta": (("cpg", "sample"), np.vstack(list(parts.values())).astype(np.float32))}, coords)


def problems(cohort, **options):
    found = cts.check(cohort, **options).problems
    assert all(problem.remedy for problem in found)
    return {problem.check: problem.samples for problem in found}


def test_a_sound_cohort_passes_every_check(sound):
    checked = cts.check(sound)
    passed = {finding.check for finding in checked.findings if finding.status == "ok"}
    assert (checked.problems, passed) == ([], {"missing", "sheet", "duplicates", "sex", "clocks", "age"})
    assert list(checked.samples["inferred_sex"]) == list(sound.sex.values)
    np.testing.assert_allclose(checked.samples["missing"], sound.beta.isnull().mean("cpg"))


def test_all_the_faults_are_in_one_list(sound):
    sound["beta"][353:553, 1] = np.nan
    sound["sex"][2] = "male"
    sound["age"][3] += 45
    sound["beta"][-40:, 5] = sound.beta.values[-40:, 7] + 0.02
    sound["age"][9], sound["sex"][9] = np.nan, np.nan
    expected = {"missing": ("S1",), "sex": ("S2",), "age": ("S3",), "duplicates": ("S5", "S7"), "sheet": ("S9",)}
    assert problems(sound) == expected


def test_one_donors_samples_are_no_duplicates(sound):
    sound["beta"][-40:, 5] = sound.beta.values[-40:, 7]
    assert not problems(sound.assign_coords(donor=("sample", np.where(np.arange(40) == 5, 7, np.arange(40)))))


def test_a_copy_is_found_without_snp_probes(sound):
    sound["beta"][:, 5], sound["age"][5] = sound.beta.values[:, 7].round(3), sound.age.values[7]
    assert problems(sound.isel(cpg=slice(-40))) == {"duplicates": ("S5", "S7")}


@pytest.mark.parametrize(("left_out", "samples"), [("X", slice(None)), ("Y", slice(None)), ("Y", slice(0, None, 2))])
def test_sex_is_told_by_either_chromosome_and_in_a_cohort_of_one_sex(left_out, samples, sound):
    sound["sex"][2] = "male"
    assert problems(sound.isel(cpg=sound.chromosome != left_out, sample=samples))["sex"] == ("S2",)


def test_a_shuffled_sheet_and_a_clock_without_its_cpgs_are_problems(sound):
    assert "age" in problems(sound.assign_coords(age=("sample", sound.age.values[::-1])))
    assert len(problems(sound.isel(cpg=slice(200, None)))["clocks"]) == 40


def test_a_reference_without_its_markers_is_a_problem_and_an_unknown_one_an_error(truth):
    reference = true_reference(truth)
    assert "reference" not in problems(truth, reference=reference)
    assert "reference" in problems(truth.drop_sel(cpg=reference.index[5:]), reference=reference)
    with pytest.raises(cts.InputError, match="neither a name nor a file"):
        cts.check(truth, reference="blod7")


def test_rows_of_the_sheet_without_a_sample_are_a_problem_until_it_is_corrected(sound, tmp_path):
    sheet = pd.DataFrame({"id": sound.sample.values, "age": sound.age.values})
    store = tmp_path / "c.zarr"
    cts.ingest(sound.drop_vars(["age", "sex"]), to=store, samples=sheet.replace("S4", "T4"))
    messages = " ".join(problem.message for problem in cts.check(store).problems)
    assert "not in the sheet: 'S4'" in messages
    assert "without a sample: 'T4'" in messages
    assert not problems(cts.update_samples(store, sheet))


def test_the_recorded_sexes_of_real_cohorts_are_confirmed(data, real, tmp_path):
    blood = cts.ingest(data / "formats/methylation.rds", to=tmp_path / "blood.zarr")
    assert list(cts.check(blood).samples["inferred_sex"]) == list(blood.sex.values)
    assert set(cts.check(real("MethylationDataExample55.rda")).samples["inferred_sex"]) == {"male"}


def test_where_checks_what_a_cohort_of_those_samples_would(sound):
    sound["beta"].values[:, 1] = sound["beta"].values[:, 0]
    sound["beta"].values[::2, 2] = np.nan
    assert {"duplicates", "missing"} <= problems(sound).keys()
    chosen, cut = cts.check(sound, where="sample!=S1,S2"), cts.check(sound.drop_sel(sample=["S1", "S2"]))
    assert not chosen.problems
    assert chosen.findings == cut.findings
    pd.testing.assert_frame_equal(chosen.samples, cut.samples)


def test_a_clock_that_follows_age_only_in_one_cell_type_flags_swaps_and_no_one_else():
    cohort = cts.simulate(600, 400, seed=4).compute()
    age, share = cohort["age"].values, cohort["fraction"].sel(cell_type="neuronal").values
    years = 50 + (age - 50) * share / share.mean() + np.random.default_rng(0).normal(0, 2, 400)
    cohort["beta"][0] = (years + 50) / 200
    clock = cts.Clock(name="neurons", cpgs=[cohort.indexes["cpg"][0]], weights=[200], intercept=-50)

    def flagged(data, **options):
        findings = cts.check(data, clocks=clock, **options).findings
        return {sample for finding in findings if finding.check == "age" for sample in finding.samples}

    reference = cts.true_reference(cohort).drop(clock.cpgs, errors="ignore")
    assert flagged(cohort), "Without the fractions, those with few neurons seem far from their age."
    assert not flagged(cohort, reference=reference)
    pair = [np.argmin(np.where(share > 0.4, age, np.inf)), np.argmax(np.where(share > 0.4, age, 0))]
    swapped = age.copy()
    swapped[pair] = age[pair[::-1]]
    assert flagged(cohort.assign_coords(age=("sample", swapped)), reference=reference) == set(
        cohort["sample"].values[pair]
    )
