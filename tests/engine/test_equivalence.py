"""Results do not depend on blocks, on the scheduler, or on what the user did to the Dataset first."""

from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import ctsdask as cts
from ctsdask.engine.blocks import read_rows
from ctsdask.engine.source import source_of
from ctsdask.kinds.clock_steps import Standardise
from ctsdask.kinds.cohort import coords_table
from ctsdask.methods.simulation.simulate import true_reference
from ctsdask.store.create import create_store

TRUTH = cts.simulate(700, 60, missing=0.03, seed=2).compute()
PLAIN = cts.Clock(name="plain", cpgs=TRUTH.indexes["cpg"][::9].tolist(), weights=np.linspace(-3, 4, 78).tolist())
INTRINSIC = PLAIN.model_copy(update={"name": "intrinsic", "input": Standardise(cell_types=["any"])})


def analyses(cohort, **run):
    fractions = cts.deconvolve(cohort, reference=true_reference(TRUTH), **run)
    effects = cts.celldmc(cohort, phenotype="diagnosis", covariates="sex", fractions=fractions, **run)
    return (
        fractions,
        effects,
        cts.predict(cohort, clocks=[PLAIN, INTRINSIC], fractions=fractions, missing="drop", **run),
    )


def assert_same(results, expected):
    for ours, theirs in zip(results, expected, strict=True):
        xr.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    def cohort(shard_rows):
        path = tmp_path_factory.mktemp("blocks") / "cohort.zarr"
        tables = {"annotation": coords_table(TRUTH, "cpg"), "sheet": coords_table(TRUTH, "sample")}
        create_store(path, [TRUTH["beta"].values], shard_rows=shard_rows, **tables)
        return cts.open_cohort(path)

    return cohort


@pytest.mark.parametrize("shard_rows", [7, 64, 1024])
def test_block_size_changes_nothing(stored, shard_rows):
    assert_same(analyses(stored(shard_rows), workers=3), analyses(TRUTH, workers=1))


def test_a_cluster_of_processes_gives_what_threads_give(stored, cluster):
    from distributed import Client, get_task_stream

    cohort = stored(128)
    expected = analyses(cohort)
    assert_same(analyses(cohort, scheduler=cluster), expected)
    with Client(cluster), get_task_stream() as stream:
        assert_same(analyses(cohort.isel(cpg=slice(None, None, -1)).sortby("cpg")), expected)
    assert stream.data, "the active client did no work"


def test_a_persisted_cohort_and_an_executor_give_what_threads_give(stored, cluster):
    from distributed import Client

    cohort = stored(128)
    expected = analyses(cohort)
    with Client(cluster):
        assert_same(analyses(cohort.persist()), expected)
    with ThreadPoolExecutor(2) as pool, dask.config.set(scheduler=pool):
        assert_same(analyses(cohort), expected)


def test_an_error_on_a_worker_reaches_the_user_as_it_is(stored, cluster):
    cohort = stored(128)
    cts.remove(cohort.attrs["store"])
    with pytest.raises(cts.CtsdaskError, match="removed or replaced"):
        cts.ewas(cohort, phenotype="age", scheduler=cluster)


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 1000), chunks=st.tuples(st.integers(40, 700), st.integers(20, 60)), turned=st.booleans())
def test_a_subset_reordered_and_masked_cohort_is_analysed_as_it_now_is(stored, seed, chunks, turned):
    def changed(cohort):
        random = np.random.default_rng(seed)
        cohort = cohort.isel(cpg=random.permutation(700)[:670], sample=random.permutation(60)[:50])
        return cohort.assign(beta=cohort["beta"].where(random.random((670, 50)) > 0.02))

    cohort = changed(stored(64)).chunk(cpg=chunks[0], sample=chunks[1])
    assert_same(analyses(cohort.transpose() if turned else cohort), analyses(changed(TRUTH)))


def test_the_fast_read_serves_only_the_very_array_of_the_store(stored):
    cohort = stored(64)
    assert source_of(cohort.assign_coords(extra=cohort["age"] * 2)["beta"]) is not None
    edited = cohort["beta"].copy()
    edited[3, 3] = 0.123
    for array in (edited, cohort["beta"] * 1, cohort["beta"][::-1], cohort["beta"].compute()):
        assert source_of(array) is None
    assert read_rows(edited, np.array([3]))[0, 3] == np.float32(0.123)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(st.integers(-1, 699), max_size=80))
def test_any_rows_are_read_in_the_order_asked(stored, rows):
    rows = np.array(rows, dtype=np.intp)
    expected = np.where(rows[:, None] < 0, np.nan, TRUTH["beta"].values[rows])
    np.testing.assert_array_equal(read_rows(stored(96)["beta"], rows), expected)


def test_calls_from_several_threads_agree_and_leave_blas_as_it_was(stored):
    cohort = stored(64)
    expected, before = analyses(cohort), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: analyses(cohort), range(4)):
            assert_same(results, expected)
    assert threadpool_info() == before
