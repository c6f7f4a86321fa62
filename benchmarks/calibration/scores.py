"""Scenarios of the test by which ``train`` refuses a score that does no better than chance."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.studies import as_cohort, cases
from benchmarks.calibration.tally import Outcome, Scenario
from ctsdask.methods.training.tuning import NoSkill

Rng = np.random.Generator


def _outcomes(beta: np.ndarray, sheet: dict[str, Any], planted: bool = False, **options: Any) -> Iterator[Outcome]:
    """A hit is a score that ``train`` gives. In the place of the classic test: a best λ that has any CpG."""
    given = weighs = True
    try:
        cts.train(as_cohort(beta, sheet), target="x", folds=5, quiet=True, **{"features": "all"} | options)
    except NoSkill as error:
        given, weighs = False, "better than chance" in str(error)
    return (([1.0 - hit], [1.0 - hit], [planted]) for hit in (given, weighs))


def shuffled(rng: Rng, count: int, **options: Any) -> Iterator[Outcome]:
    """``count`` random people are cases; or with none, the target is log-normal."""
    x = rng.permutation(cases(count, 100)) if count else rng.lognormal(size=100)
    return _outcomes(data.arthritis()[0], {"x": x}, **options)


def twins(rng: Rng) -> Iterator[Outcome]:
    pair = data.characteristic("GSE61496", "pair id")
    chosen = rng.choice(pair.unique(), 40, replace=False)
    pair = pair[pair.isin(chosen)]
    return _outcomes(
        data.horvath_cpgs("GSE61496")[pair.index].to_numpy(), {"x": pair.isin(chosen[:15]), "pair_id": pair}
    )


def cohorts(rng: Rng) -> Iterator[Outcome]:
    beta = pd.concat([data.horvath_cpgs(name).sample(40, axis=1, random_state=rng) for name in _COHORTS], axis=1)
    return _outcomes(beta.to_numpy(), {"x": np.r_[cases(8, 40), cases(32, 40)], "cohort": np.repeat(_COHORTS, 40)})


def arthritis(rng: Rng) -> Iterator[Outcome]:
    beta, _, sheet = data.arthritis()
    chosen = rng.choice(100, 60, replace=False)
    return _outcomes(beta[:, chosen], {"x": sheet["disease"].to_numpy()[chosen]}, planted=True)


_COHORTS = ["GSE111629", "GSE59065"]
SCENARIOS = [
    Scenario("TR1", "`train` on the arthritis cohort, labels permuted 15:85", partial(shuffled, count=15), 150, 0.05),
    Scenario(
        "TR2",
        "The same with a log-normal target, on its best 50 CpGs",
        partial(shuffled, count=0, features="dmc", top=50),
        150,
        0.05,
    ),
    Scenario("TR3", "`train` on 40 twin pairs of GSE61496, 15 random pairs exposed", twins, 150, 0.05),
    Scenario("TR4", "`train` on two blood cohorts, with 20% and 80% random cases", cohorts, 150, 0.05),
    Scenario("TR5", "`train` on the true labels of 60 people of the arthritis cohort", arthritis, 30, 0.05),
]
