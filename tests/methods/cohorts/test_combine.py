import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.engine.blocks import read_rows
from ctsdask.engine.source import source_of


@pytest.fixture
def member(tmp_path):
    """Makes a store of random values; gives the cohort and those values."""

    def make(name, cpgs, samples, suffix="", tissue=None, **sheet):
        values = np.random.default_rng(list(name.encode())).random((len(cpgs), len(samples)), np.float32)
        table = pd.DataFrame(values, [f"cg{number:08d}" for number in cpgs], samples)
        sheet = pd.DataFrame(sheet, index=samples) if sheet else None
        source = table.add_suffix(suffix, axis=0)
        return cts.ingest(source, to=tmp_path / f"{name}.zarr", samples=sheet, tissue=tissue), table

    return make


def test_arrays_join_lazily_by_plain_id_on_their_shared_cpgs(member):
    old, old_values = member("450k", range(0, 3000, 2), ["a", "b"], tissue="blood")
    new, new_values = member("epic2", range(0, 3000, 3), ["c", "d", "e"], "_TC21", tissue="brain")
    both = cts.combine([old, new.attrs["store"]])
    expected = old_values.join(new_values, how="inner")
    assert source_of(both.beta) is not None
    assert list(both.cpg.values) == list(expected.index)
    np.testing.assert_array_equal(both.beta, expected)
    np.testing.assert_array_equal(read_rows(both.beta, np.array([499, 3, 77])), expected.iloc[[499, 3, 77]])
    assert list(both.cohort.values) == ["450k"] * 2 + ["epic2"] * 3
    assert list(both.tissue.values) == ["blood"] * 2 + ["brain"] * 3
    assert both.attrs["members"] == [old.attrs["cohort_id"], new.attrs["cohort_id"]]
    assert "tissue" not in both.attrs


def test_subset_reordered_and_loaded_members_join_by_id(member):
    one, one_values = member("one", range(50), ["a", "b", "c"])
    two, two_values = member("two", range(20, 80), ["d", "e"])
    both = cts.combine({"x": one.isel(cpg=slice(None, None, -1), sample=[2, 0]), "y": two.compute()})
    np.testing.assert_array_equal(both.beta, one_values[["c", "a"]].join(two_values, how="inner"))
    assert list(both.cohort.values) == ["x", "x", "y", "y"]


def test_sheets_join_whatever_their_letter_case_and_types(member):
    one, _ = member("one", range(9), ["a", "b"], age=[30, 40], Group=["control", "control"], plate=[1, 2])
    two, _ = member("two", range(9), ["c", "d"], group=["Control", "AD"], plate=["P1", "P2"])
    both = cts.combine(one, two)
    np.testing.assert_array_equal(both.age, [30, 40, np.nan, np.nan])
    assert list(both.Group.values) == ["control", "control", "control", "AD"]
    assert list(both.plate.values) == ["1", "2", "P1", "P2"]


def test_a_combination_can_be_combined_again(member):
    one, two, three = (member(name, range(9), [f"{name}1"])[0] for name in "abc")
    nested, flat = cts.combine(cts.combine(one, two), three), cts.combine(one, two, three)
    assert nested.identical(flat)


def test_ids_that_recur_by_chance_get_their_cohort_in_front(member):
    one, two = (member(name, range(9), ["S1", "S2"])[0] for name in ("one", "two"))
    assert list(cts.combine(one, two).sample.values) == ["one:S1", "one:S2", "two:S1", "two:S2"]


def test_no_sample_counts_twice(member):
    one, _ = member("one", range(9), ["GSM1", "GSM2"])
    two, _ = member("two", range(9), ["GSM2", "GSM3"])
    three, _ = member("three", range(9), ["S1"])
    for pair in ((one, two), (three, three)):
        with pytest.raises(cts.InputError, match="count twice"):
            cts.combine(pair)


def test_cohorts_without_shared_cpgs_are_refused(member):
    with pytest.raises(cts.InputError, match="'two' has none of the CpGs"):
        cts.combine(member("one", range(9), ["a"])[0], member("two", range(9, 20), ["b"])[0])


def test_a_scan_of_the_parts_equals_that_of_the_whole_on_a_cluster_too(truth, tmp_path, cluster):
    halves = [cts.ingest(truth.isel(sample=slice(at, None, 2)), to=tmp_path / f"{at}.zarr") for at in (0, 1)]
    joined = cts.combine(halves)
    whole = truth.sel(sample=joined.sample.values).assign_coords(cohort=joined.cohort)
    found = cts.ewas(joined, phenotype="age", scheduler=cluster)
    np.testing.assert_allclose(found.t, cts.ewas(whole, phenotype="age").t, rtol=1e-9)
