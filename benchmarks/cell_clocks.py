"""How specific a clock is to its cell type, by the way in which its CpGs are chosen.

Blood is drawn with real fractions and real-shaped noise. Each cell type has its own age, and 3% of the CpGs follow it:
40% of those in one type, 25% in a lineage, 25% in all types, and 10% in types drawn at random. A clock's response to a
type is how far it moves in new people when that type alone is a year older.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.studies import as_cohort
from benchmarks.harness import Bench

HEADER = (
    "| Types | Clock of | `--choose` | Clocks | DMCTs | r with age | Response to its type | To all others | Own share |"
    "\n|---|---|---|---|---|---|---|---|---|"
)

_CPGS, _SAMPLES, _RUNS = 10_000, 500, 10
_CLOCKS = [(3, "lymphocyte"), (6, "Gran"), (6, "CD4T")]
_CHOICES = ("celldmc", "pinpoint", "specific")
_YEARLY = 0.004  # the median change of β within a type
_OWN_AGE_SD, _FRACTION_ERROR = 3, 0.01


@dataclass(frozen=True)
class _Blood:
    profiles: np.ndarray
    slopes: np.ndarray
    """Both are cpg × type."""
    types: list[str]

    @classmethod
    def drawn(cls, rng: np.random.Generator, count: int) -> Self:
        types = list(data.adult_fractions(rng, 1, count))
        myeloid, shape = np.isin(types, ["Gran", "Mono"]), (_CPGS, count)
        one = rng.integers(count, size=(_CPGS, 1)) == np.arange(count)
        lineage = myeloid ^ (rng.random((_CPGS, 1)) < 0.5)
        kind = rng.choice(4, (_CPGS, 1), p=[0.4, 0.25, 0.25, 0.1])
        changes = np.choose(kind, [one, lineage, np.ones(shape, bool), one | (rng.random(shape) < 0.4)])
        sizes = rng.lognormal(np.log(_YEARLY), 0.4, (_CPGS, 1)) * rng.choice([-1, 1], (_CPGS, 1))
        return cls(rng.uniform(0.45, 0.55, shape), changes * sizes * (rng.random((_CPGS, 1)) < 0.03), types)

    def people(self, rng: np.random.Generator) -> tuple[xr.Dataset, pd.DataFrame]:
        """A cohort, and its true fractions."""
        fractions, age = data.adult_fractions(rng, _SAMPLES, len(self.types)), rng.uniform(20, 90, _SAMPLES)
        own_age = age[:, None] - 55 + rng.normal(0, _OWN_AGE_SD, fractions.shape)
        beta = self.profiles @ fractions.to_numpy().T + self.slopes @ (fractions.to_numpy() * own_age).T
        cohort = as_cohort(beta + data.real_noise(rng, _CPGS, _SAMPLES), {"age": age})
        return cohort, fractions.set_axis(cohort.indexes["sample"])


def rows(bench: Bench) -> Iterator[str]:
    for count, cell_type in _CLOCKS:
        if not bench.wants(f"{count} {cell_type}"):
            continue
        runs = range(bench.scaled(_RUNS))
        found = pd.DataFrame(
            [row for run in runs for row in _run(np.random.default_rng([count, run]), count, cell_type)]
        )
        for choice in _CHOICES:
            own = found[found["choose"] == choice].drop(columns="choose")
            mean, share = own.mean(), own["own"] / (own["own"] + own["others"])
            cells = [f"{len(own)} of {len(runs)}", f"{mean['dmcts']:.0f}", f"{mean['r']:.3f}", f"{mean['own']:.2f}"]
            cells += [f"{mean['others']:.2f}", f"{share.mean():.0%}"]
            yield f"| {count} | {cell_type} | `{choice}` | {' | '.join(cells)} |"


def _run(rng: np.random.Generator, count: int, cell_type: str) -> Iterator[dict[str, object]]:
    blood = _Blood.drawn(rng, count)
    (training, true), (test, fractions) = blood.people(rng), blood.people(rng)
    estimated = (true + rng.normal(0, _FRACTION_ERROR, true.shape)).clip(lower=0)
    options = {"cell_type": cell_type, "fractions": estimated.div(estimated.sum(axis=1), axis=0), "folds": 5}
    for choice in _CHOICES:
        try:
            clock = cts.train(training, features="dmct", choose=choice, **options, quiet=True)
        except cts.InputError:  # A fold has no DMCT.
            continue
        slopes = blood.slopes[test.indexes["cpg"].get_indexer(clock.cpgs)]
        response = clock.weights @ slopes * fractions.mean()
        ages = cts.predict(test, clocks=clock, quiet=True)["dnam_age"][:, 0]
        yield {
            "choose": choice,
            "dmcts": clock.provenance["selection"]["used"],
            "r": np.corrcoef(ages, test["age"])[0, 1],
            "own": response[cell_type],
            "others": response.drop(cell_type).sum(),
        }
