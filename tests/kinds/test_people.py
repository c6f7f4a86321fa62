import numpy as np
import pytest

import ctsdask as cts
from ctsdask.inputs.people import People
from ctsdask.inputs.seen import people_hashes

IDS, AGES = [f"S{number}" for number in range(12)], np.arange(30.0, 42)


@pytest.mark.parametrize(
    ("ids", "other_ages", "other_store", "same"),
    [
        (IDS, AGES + 1, "one", True),
        (IDS, AGES + 1, "two", False),
        (IDS, np.full(12, np.nan), "two", False),
        (IDS, AGES, "two", True),
        ([f"GSM{1000000 + number}" for number in range(12)], AGES + 1, "two", True),
    ],
)
def test_an_id_is_one_persons_by_its_store_its_age_or_its_form(ids, other_ages, other_store, same):
    one, other = People.of(ids, AGES, ["one"]), People.of(ids[:6], other_ages[:6], [other_store])
    assert one.also_in(other) == other.also_in(one) == (ids[:6] if same else [])


def test_the_hashes_are_those_that_released_files_hold():
    sheet = {"sample": IDS, "age": ("sample", [*AGES[:11], np.nan]), "donor": ("sample", list("aabbccddeeff"))}
    cohort = cts.simulate(50, 12).assign_coords(sheet).assign_attrs(cohort_id="store")

    def hashes(cohort):
        group = cts.ewas(cohort, phenotype="sex", age_model="none").attrs["sampling"]["groups"][""]
        return [group["fingerprints"][kind] for kind in ("sample", "donor")]

    assert hashes(cohort) == ["87ed563712defec9ffbbc9456847dfa7", "f1f090dfeb1a79d54f3a5f04d230e5b3"]
    assert hashes(cohort.drop_vars("age")) == ["8490f88ab5afba4c0fafbd1f368fdd84", "7ad71837211f15bcea0b18dd178aa118"]
    assert people_hashes(cohort) == ["089a18be6277b143a72e17558eb7284d"]


def named_alike(seed):
    return cts.simulate(50, 12, seed=seed).assign_coords(sample=IDS).assign_attrs(cohort=f"c{seed}")


def test_combining_sees_a_sample_twice_through_the_prefix_of_an_earlier_combining(tmp_path):
    both = cts.combine(named_alike(0), named_alike(1))
    with pytest.raises(cts.InputError, match="would count twice"):
        cts.combine(both, named_alike(0).assign_attrs(cohort="again"))
    stored = cts.ingest(both, to=tmp_path / "both.zarr")
    assert cts.combine(stored.isel(sample=slice(12)), stored.isel(sample=slice(12, None))).sizes["sample"] == 24


def test_a_clock_is_not_tuned_on_its_training_people_from_another_store(truth):
    again = truth.assign_attrs(cohort_id="ingested again")
    with pytest.raises(cts.InputError, match="It has training samples"):
        cts.train(truth, features="all", kind="semi-intrinsic", select_on=again)
