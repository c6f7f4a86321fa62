"""No summary file gives away one person's values."""

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from benchmarks.calibration.studies import as_cohort, cases

AT = np.arange(60)


@pytest.fixture
def beta():
    return np.random.default_rng(0).normal(0.5, 0.02, (120, 60))


@pytest.mark.parametrize("classic", [False, True])
@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ({"x": cases(4, 60)}, {}, "only 4 people"),
        ({"x": 1 - cases(4, 60)}, {}, "only 4 people"),
        ({"x": cases(12, 60), "subject": AT // 3}, {}, "only 4 people"),
        ({"x": cases(12, 60), "subject": AT // 3}, {"donor": "none"}, "only 4 people"),
        ({"x": cases(22, 60), "plate": AT < 20, "age": AT % 7 + 40.0}, {"batches": "plate"}, "only 2 people"),
        ({"x": np.where(AT < 2, 100.0, AT / 600)}, {}, "only 2 people"),
        ({"x": np.where(AT < 3, 10.0 + AT, 0)}, {}, "only 3 people"),
        ({"x": AT % 2, "site": np.where(AT < 8, "small", "large")}, {"by": "site"}, "in 'small' compares only 4"),
        ({"x": np.where(AT, AT / 60, 4.0)}, {}, "only 1 person|rests mostly on one person"),
    ],
)
def test_a_result_of_too_few_people_is_refused(beta, tmp_path, sheet, options, message, classic):
    effects = cts.ewas(as_cohort(beta, sheet), phenotype="x", classic=classic, **options)
    with pytest.raises(cts.InputError, match=message):
        cts.share(effects, tmp_path / "site.parquet")
    assert not list(tmp_path.iterdir())


def test_one_case_is_refused_by_the_command(beta, tmp_path, command):
    cts.ingest(as_cohort(beta, {"x": cases(1, 60)}), to=tmp_path / "site.zarr")
    command("ewas", tmp_path / "site.zarr", "--phenotype", "x", "--classic")
    assert "only 1 person" in command("share", tmp_path / "site.zarr", "--out", tmp_path / "s.parquet", code=1).stderr


def test_as_many_cases_as_cell_types_are_refused(beta, tmp_path):
    cohort = as_cohort(beta, {"x": cases(6, 60)})
    fractions = pd.DataFrame(np.random.default_rng(1).dirichlet(np.ones(6), 60), cohort.indexes["sample"])
    with pytest.raises(cts.InputError, match=r"one person|compares only"):
        cts.share(cts.celldmc(cohort, phenotype="x", fractions=fractions, classic=True), tmp_path / "site.parquet")


@pytest.mark.parametrize("classic", [False, True])
def test_cpgs_at_which_missing_values_leave_too_few_are_sent_blank(beta, tmp_path, classic):
    beta[0, 1:10] = beta[1, 4:10] = beta[2, 5:10] = beta[3, 14:] = beta[4, 30:] = np.nan
    store = tmp_path / "site.zarr"
    effects = cts.ewas(cts.ingest(as_cohort(beta, {"x": cases(10, 60)}), to=store), phenotype="x", classic=classic)
    assert effects["estimate"][[1, 3]].notnull().all()
    cts.save(effects, store)
    cts.share(store, tmp_path / "site.parquet")
    sent = pd.read_parquet(tmp_path / "site.parquet").drop(columns="cpg")
    assert list(sent.index[sent.isna().all(axis=1)]) == list(sent.index[sent.isna().any(axis=1)]) == [0, 1, 3]
    assert "too_few" not in cts.to_table(effects)


def test_a_result_that_does_not_count_its_people_must_be_made_again(beta, tmp_path):
    effects = cts.ewas(as_cohort(beta, {"x": cases(30, 60)}), phenotype="x")
    del effects.attrs["sampling"]["groups"][""]["fewest"]
    with pytest.raises(cts.InputError, match="Run it again"):
        cts.share(effects, tmp_path / "site.parquet")
