import itertools

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts


@pytest.fixture
def ingested(tmp_path):
    """Ingests into a new store. Text or bytes with a line end are a file's content."""
    numbers = itertools.count()

    def as_file(content):
        content = content.encode() if isinstance(content, str) and "\n" in content else content
        if not isinstance(content, bytes):
            return content
        path = tmp_path / f"file{next(numbers)}.txt"
        path.write_bytes(content)
        return path

    def ingest(source, samples=None, **options):
        store = tmp_path / f"store{next(numbers)}.zarr"
        try:
            return cts.ingest(as_file(source), to=store, samples=as_file(samples), quiet=True, **options)
        except BaseException:
            assert not store.exists()
            raise

    return ingest


@pytest.fixture(scope="session")
def matrix():
    """Makes a seeded table of β in no order, with four decimals and some gaps."""

    def make(cpgs=40, samples=4, seed=0, missing=0.1):
        random = np.random.default_rng(seed)
        values = np.clip(random.beta(0.5, 0.5, (cpgs, samples)), 0.001, 0.999).round(4)
        values[1:][random.random((cpgs - 1, samples)) < missing] = np.nan
        ids = [f"cg{number:08d}" for number in random.choice(10**7, cpgs, replace=False)]
        return pd.DataFrame(values, ids, [f"S{number + 1}" for number in range(samples)])

    return make


@pytest.fixture(scope="session")
def same():
    """Asserts that a cohort has the ids and values of a table, to the precision of float32."""

    def compare(cohort, table):
        table = table.sort_index()
        assert list(cohort.sample.values) == list(table.columns)
        assert list(cohort.cpg.values) == list(table.index)
        np.testing.assert_allclose(cohort.beta, table.to_numpy(float), rtol=1e-6, atol=1e-9)

    return compare
