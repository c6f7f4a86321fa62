"""Drawn studies whose effects lie in known cell types."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import ttest_ind

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.joint import Cohorts
from benchmarks.calibration.studies import CPGS, as_cohort, cases

Rng = np.random.Generator
Effects = Callable[[Rng, int, list[str]], np.ndarray]
"""For so many CpGs and these types, cpg × type: the effects, as multiples of the CpG's own size."""

_LINEAGES = [("Gran", "Mono"), ("CD4T", "CD8T"), ("CD4T", "CD8T", "B", "NK", "lymphocyte")]


@dataclass(frozen=True)
class Study:
    cohort: xr.Dataset
    """Its phenotype is ``x``."""
    fractions: pd.DataFrame
    """As they were estimated."""
    truth: np.ndarray
    """cpg × type."""
    latent: str | None = None

    def effects(self, classic: bool) -> xr.Dataset:
        options = {"classic": classic, "latent": None if classic else self.latent}
        return cts.celldmc(self.cohort, phenotype="x", fractions=self.fractions, quiet=True, **options)


class PooledStudy:
    """Four cohorts with effects in one type each, and their ``meta``."""

    def __init__(self, rng: Rng, **heterogeneity: float) -> None:
        self.results, self.truth = Cohorts(**heterogeneity).draw(rng, (False, True))

    def effects(self, classic: bool) -> xr.Dataset:
        return cts.meta(self.results[classic], classic=classic, quiet=True).isel(subgroup=0, missing_dims="ignore")


def one_type(rng: Rng, count: int, types: list[str]) -> np.ndarray:
    return np.eye(len(types))[rng.integers(len(types), size=count)]


def at_random(rng: Rng, count: int, types: list[str]) -> np.ndarray:
    """Each type has an even chance of an effect, and a sign and a size of its own."""
    shape = count, len(types)
    present = np.maximum(rng.integers(2, size=shape), one_type(rng, count, types))
    return present * rng.choice([-1, 1], shape) * rng.lognormal(0, 0.25, shape)


def mixed(rng: Rng, count: int, types: list[str], unequal: float = 0) -> np.ndarray:
    """40% in one type, 25% in a lineage, 25% in all and 10% at random. Log sizes differ by the sd ``unequal``."""
    lineages = np.array([[name.split(".")[0] in lineage for name in types] for lineage in _LINEAGES], float)
    lineages = lineages[lineages.any(axis=1)]
    kinds = [
        one_type(rng, count, types),
        rng.choice(lineages, count),
        np.ones(len(types)),
        at_random(rng, count, types),
    ]
    chosen = np.choose(rng.choice(4, (count, 1), p=[0.4, 0.25, 0.25, 0.1]), kinds)
    return chosen * rng.lognormal(0, unequal, chosen.shape)


def opposite(rng: Rng, count: int, types: list[str]) -> np.ndarray:
    return rng.permuted(np.tile([1.0, -1] + [0] * (len(types) - 2), (count, 1)), axis=1)


def small_if_shared(rng: Rng, count: int, types: list[str]) -> np.ndarray:
    """As ``mixed``, but the more types have an effect, the smaller it is."""
    effects = mixed(rng, count, types)
    return 1.5 * effects / (effects != 0).sum(axis=1, keepdims=True)


def all_but_one(rng: Rng, count: int, types: list[str]) -> np.ndarray:
    return np.maximum(1 - one_type(rng, count, types), rng.integers(2, size=(count, 1)))


def log_normal(rng: Rng, noise: np.ndarray) -> np.ndarray:
    """The size of each CpG's effect, given the sd of its noise."""
    return rng.lognormal(np.log(0.08), 0.5, len(noise))


def heavy_tailed(rng: Rng, noise: np.ndarray) -> np.ndarray:
    return np.minimum(0.04 * np.abs(rng.standard_t(2, len(noise))), 0.8)


def with_noise(rng: Rng, noise: np.ndarray) -> np.ndarray:
    return log_normal(rng, noise) * noise / np.median(noise)


def planted(
    rng: Rng,
    beta: np.ndarray,
    sheet: dict[str, Any],
    fractions: pd.DataFrame,
    effects: Effects = mixed,
    *,
    share: float = 0.03,
    sizes: Callable[[Rng, np.ndarray], np.ndarray] = log_normal,
    times: float = 1,
    error: float = 0.01,
) -> Study:
    """``beta``, which has no effect of ``x``, with effects in a ``share`` of its CpGs, and fractions in ``error``."""
    size = times * sizes(rng, beta.std(axis=1)) * rng.choice([-1, 1], len(beta)) * (rng.random(len(beta)) < share)
    truth = size[:, None] * effects(rng, len(beta), list(fractions))
    cohort = as_cohort(beta + truth @ (fractions.to_numpy() * np.asarray(sheet["x"])[:, None]).T, sheet)
    estimated = (fractions + rng.normal(0, error, fractions.shape)).clip(lower=0)
    return Study(cohort, estimated.div(estimated.sum(axis=1), axis=0).set_axis(cohort.indexes["sample"]), truth)


def blood_fractions(rng: Rng, samples: int, types: int) -> pd.DataFrame:
    """Real ones of 2, 3 or 6 types. For 12, each of the six is split in two, by a share that varies."""
    drawn = data.adult_fractions(rng, samples, 3 if types < 6 else 6)
    if types == 2:
        return pd.DataFrame({"Gran": 1 - drawn["lymphocyte"], "lymphocyte": drawn["lymphocyte"]})
    share = rng.beta(4, 4, drawn.shape)
    return (drawn * share).join((drawn * (1 - share)).add_suffix(".2")) if types == 12 else drawn


def blood(
    rng: Rng, effects: Effects = mixed, *, types: int = 6, samples: int = 500, cpgs: int = CPGS, **options: Any
) -> Study:
    beta = 0.5 + data.real_noise(rng, cpgs, samples)
    return planted(
        rng, beta, {"x": cases(samples // 2, samples)}, blood_fractions(rng, samples, types), effects, **options
    )


def arthritis(rng: Rng, **options: Any) -> Study:
    """Scenario C. Its CpGs are correlated, and noisier than the drawn ones."""
    beta, fractions, _ = data.arthritis()
    named = pd.DataFrame(fractions, columns=["CD8T", "CD4T", "NK", "B", "Mono", "Gran"])
    return planted(rng, beta, {"x": rng.permutation(cases(20, 100))}, named, error=0, times=3, **options)


def noisier_cases(rng: Rng, **options: Any) -> Study:
    """Scenario E, on real-shaped noise."""
    x, noise = cases(50, 200), data.real_noise(rng, CPGS, 200)
    noise[rng.random(CPGS) < 0.1] *= 1 + x
    return planted(rng, 0.5 + noise, {"x": x}, blood_fractions(rng, 200, 6), **options)


def older_cases(rng: Rng, **options: Any) -> Study:
    """Scenario J, on real-shaped noise."""
    x, fractions = cases(250, 500), blood_fractions(rng, 500, 3)
    age = rng.normal(50, 12, 500) + 10 * x
    drift = one_type(rng, CPGS, list(fractions)) * rng.choice([-0.005, 0, 0.005], (CPGS, 1), p=[0.05, 0.9, 0.05])
    beta = 0.5 + data.real_noise(rng, CPGS, 500) + drift @ (fractions.to_numpy() * (age - 55)[:, None]).T
    return planted(rng, beta, {"x": x, "age": age}, fractions, **options)


def in_clusters(rng: Rng, column: str = "donor", size: int = 4, **options: Any) -> Study:
    """Each has only cases or only controls, and each CpG its own correlation within them, from 0 to 0.9."""
    cluster, shared, noise = np.arange(400) // size, rng.uniform(0, 0.9, (CPGS, 1)), data.real_noise(rng, CPGS, 400)
    between = noise.std(axis=1, keepdims=True) * rng.normal(size=(CPGS, 400 // size))[:, cluster]
    sheet = {"x": cases(200, 400), column: np.char.mod("no. %d", cluster)}
    beta = 0.5 + np.sqrt(1 - shared) * noise + np.sqrt(shared) * between
    return planted(rng, beta, sheet, blood_fractions(rng, 400, 6), **options)


def more_women(rng: Rng) -> Study:
    """Half of the controls and 70% of the cases are women, and 2.5% of the CpGs differ by sex."""
    x, noise = cases(200, 400), data.real_noise(rng, CPGS, 400)
    female = rng.random(400) < 0.5 + 0.2 * x
    noise[: CPGS // 40] += rng.normal(0.2, 0.1, (CPGS // 40, 1)) * female
    return planted(rng, 0.5 + noise, {"x": x, "sex": np.where(female, "female", "male")}, blood_fractions(rng, 400, 6))


def hidden_batch(rng: Rng) -> Study:
    """It has r = 0.3 with the phenotype, and lies in a tenth of the CpGs."""
    x, noise = cases(200, 400), data.real_noise(rng, CPGS, 400)
    loadings = rng.normal(size=CPGS) * (rng.random(CPGS) < 0.1) * noise.std(axis=1)
    beta = 0.5 + noise + np.outer(loadings, rng.normal(size=400) + 0.6 * x)
    return replace(planted(rng, beta, {"x": x}, blood_fractions(rng, 400, 6)), latent="auto")


def mucosa(rng: Rng, **options: Any) -> Study:
    """Whole real arrays of few samples, whose CpGs are strongly correlated. The fractions are not theirs."""
    return planted(rng, data.mucosa(), {"x": rng.permutation(cases(12, 24))}, blood_fractions(rng, 24, 2), **options)


def with_gaps(rng: Rng, **options: Any) -> Study:
    study = blood(rng, samples=200, **options)
    return replace(study, cohort=study.cohort.where(rng.random(study.cohort["beta"].shape) > 0.15))


def sorted_cells(rng: Rng) -> Study:
    """Each donor's CD4 cells, CD8 cells and whole blood of GSE59065, mixed in known shares; old against young.

    The truth is the sign of the difference in the sorted cells, where Welch's p is under 0.05.
    """
    titles = pd.read_csv(data.real_file("GSE59065_samples.tsv"), sep="\t", index_col="geo_accession")["title"]
    beta = data.horvath_cpgs("GSE59065")
    parts = titles[beta.columns].str.extract(r"(?P<donor>SAMPLE_\d+)_?(?P<type>.*)").replace("", "blood")
    arrays = parts.rename_axis("array").reset_index().pivot(index="donor", columns="type", values="array").dropna()
    cells = np.stack([beta[arrays[name]].to_numpy() for name in arrays], axis=2)  # cpg × donor × type
    old = (data.characteristic("GSE59065", "agegroup")[arrays["blood"]] == "Old").to_numpy()
    welch = ttest_ind(cells[:, old], cells[:, ~old], axis=1, equal_var=False)
    shares = rng.dirichlet([3, 3, 3], len(old))
    cohort = as_cohort((cells * shares).sum(axis=2), {"x": old * 1.0})
    fractions = pd.DataFrame(shares, cohort.indexes["sample"], list(arrays))
    return Study(cohort, fractions, np.sign(welch.statistic) * (welch.pvalue < 0.05))
