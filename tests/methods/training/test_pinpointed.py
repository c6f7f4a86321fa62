import numpy as np
import pytest

import ctsdask as cts
from ctsdask.kernels.pinpoint import Tests as Estimates
from ctsdask.kernels.pinpoint import learn, posterior, running_mean


@pytest.fixture(scope="module")
def tissue():
    """The first 40 CpGs age in every type, and some of the others in one."""
    cohort = cts.simulate(1000, 200, dmct_share=0.1, missing=0.01).compute()
    shared = (np.arange(1000) < 40) & ~cohort["marker"].values
    cohort["beta"] += 0.002 * np.outer(shared, cohort["age"] - 55).astype(np.float32)
    return cohort.assign_coords(shared=("cpg", shared), fold=("sample", np.arange(200) % 2))


GLIAL = {"features": "dmct", "cell_type": "glial", "folds": "fold"}


def test_only_the_specific_choice_keeps_out_cpgs_that_age_in_every_type(tissue):
    def share_of_weight(choose, kind):
        clock = cts.train(tissue, **GLIAL, fractions=tissue, choose=choose)
        return np.average(kind.sel(cpg=clock.cpgs), weights=np.abs(clock.weights))

    assert share_of_weight("celldmc", tissue["shared"]) > 0.5
    assert share_of_weight("specific", (tissue["age_effect"].sel(cell_type="glial") != 0) & ~tissue["shared"]) > 0.9


def test_each_fold_is_pinpointed_on_its_training_part_alone(tissue):
    complete = tissue.assign(beta=tissue["beta"].fillna(0.5))
    part = complete.isel(sample=slice(1, None, 2))
    fit = cts.celldmc(part, phenotype="age", fractions=part, classic=True).transpose("cpg", "cell_type", ...)
    f = part["fraction"].values
    design = np.column_stack([f, f * part["age"].values[:, None]])
    covariance = np.linalg.inv(design.T @ design)[3:, 3:]
    tests = Estimates(fit["estimate"].values, fit["se"].values, np.full((1000, 3), 94.0))
    lfsr = posterior(learn(tests, covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))), tests).lfsr
    clock = cts.train(complete, **GLIAL, fractions=tissue, choose="pinpoint")
    assert clock.provenance["selection"]["hits"][0] == (running_mean(lfsr[:, 1]) < 0.05).sum() > 20


def test_pinpoint_needs_a_cell_type_and_many_cpgs(tissue):
    with pytest.raises(cts.InputError, match="goes with --features dmct"):
        cts.train(tissue, features="dmc", choose="specific")
    with pytest.raises(cts.InputError, match="learns from 100 CpGs or more, and 50"):
        cts.train(tissue.isel(cpg=slice(50)), **GLIAL, fractions=tissue, choose="pinpoint")
