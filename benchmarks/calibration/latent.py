"""Scenarios of batches that nobody recorded. ``--latent auto`` stands beside the true factors, not ``--classic``."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.studies import CPGS, as_cohort, cases
from benchmarks.calibration.tally import Outcome, Scenario
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.readers.r import read_r

Rng = np.random.Generator

TYPES = ["granulocyte", "monocyte", "lymphocyte"]


def hidden_study(
    rng: Rng,
    samples: int = 200,
    cpgs: int = CPGS,
    *,
    factors: int = 3,
    strength: float = 0.5,
    reach: float = 1,
    size: float = 6,
    one_sign: bool = False,
    in_one_type: bool = False,
    uneven: bool = False,
    pairs: bool = False,
    missing: float = 0,
    real: Callable[[], Any] | None = None,
    noise: Any = data.real_noise,
    fractions: Any = partial(data.adult_fractions, types=3),  # noqa: B008
) -> tuple[xr.Dataset, np.ndarray]:
    """A cohort whose sheet has the true ``factors`` as u0, u1, ...; and which tenth of its CpGs ``x`` acts on.

    Each factor has r = 0.5 with ``x``, and in the share ``reach`` of the CpGs a loading of about ``strength`` sd.
    Effects are of ``size`` standard errors of a test without the factors. ``real`` gives a whole cohort's β as noise.
    """
    left = noise(rng, cpgs, samples) if real is None else np.asarray(real())
    left = left[np.isfinite(left).all(axis=1)]
    (cpgs, samples), sd = left.shape, left.std(axis=1, keepdims=True)
    left, donor = left - left.mean(axis=1, keepdims=True), np.arange(samples) // (1 + pairs)
    x = rng.permutation(cases((donor[-1] + 1) // 2, donor[-1] + 1))[donor]
    if pairs:
        left = np.sqrt(0.5) * (left + sd * rng.standard_normal((cpgs, samples))[:, donor])
    hidden = 0.5 * (2 * x[:, None] - 1) + np.sqrt(0.75) * rng.standard_normal((samples, factors))
    loadings = rng.normal(one_sign, 1, (cpgs, factors)) * (rng.random((cpgs, factors)) < reach) * strength * sd
    planted = rng.random(cpgs) < 0.1
    effects = planted[:, None] * size * sd * 2 / np.sqrt(samples) * (1 if one_sign else rng.choice([-1, 1], (cpgs, 1)))
    sheet = {"x": x, "donor": donor} | {f"u{number}": column for number, column in enumerate(hidden.T)}
    dose = x * (rng.exponential(size=samples) if uneven else 1)
    if in_one_type:
        shares = np.asarray(fractions(rng, samples))
        sheet |= dict(zip(TYPES, shares.T, strict=True))
        dose = x * shares[:, -1] / shares[:, -1].mean()
    beta = 0.5 + left + loadings @ hidden.T + effects * dose
    if missing:  # Some samples lack nothing, and some twice the mean.
        beta[rng.random(beta.shape) < 2 * missing * rng.random(samples)] = np.nan
    return as_cohort(beta, sheet), planted


@cache
def _cortex() -> np.ndarray:
    """β (1,597 × 38) of Murphy's cortex samples, from GSE88890."""
    return np.asarray(read_r(data.real_file("MurphyGSE88890.rda"))["beta.m"])


def hidden(rng: Rng, by_type: bool = False, **design: Any) -> Iterator[Outcome]:
    """With ``--latent auto``, and then with the true factors as covariates."""
    cohort, planted = hidden_study(rng, **design)
    test, truth = cts.ewas, planted
    if by_type:
        test, truth = partial(cts.celldmc, fractions=TYPES), planted[:, None] & [False, False, True]
    true_factors = [name for name in cohort.coords if str(name).startswith("u")]
    for options in ({"latent": "auto"}, {"covariates": true_factors}):
        result = test(cohort, phenotype="x", quiet=True, **options)
        yield result["p"].values, result["fdr"].values, truth


def components(rng: Rng) -> Iterator[Outcome]:
    """``pca`` has only one test, so that is given twice."""
    beta, _, people = data.arthritis()
    columns = {"years": people["age"], "group": cases(20, 100), "site": np.resize(list("abcde"), 100)}
    cohort = as_cohort(beta, {name: rng.permutation(values) for name, values in columns.items()})
    p = cts.pca(cohort, quiet=True)["p"].values.ravel()
    yield from [(p, benjamini_hochberg(p), np.zeros(len(p), bool))] * 2


def _scenario(key: str, text: str, runs: int, **design: Any) -> Scenario:
    return Scenario(key, text, partial(hidden, **design), runs)


SCENARIOS = [
    _scenario("LF01", "EWAS, real noise, 100 + 100; three hidden factors", 20),
    _scenario("LF02", "The same without any factor", 20, factors=0),
    _scenario("LF03", "Faint factors, of 0.1 sd", 10, strength=0.1),
    _scenario("LF04", "Each factor in a tenth of the CpGs", 10, strength=1, reach=0.1),
    _scenario("LF05", "All effects of one sign, as are most loadings", 10, one_sign=True),
    _scenario("LF06", "Samples lack 0 to 30% of their values", 10, missing=0.15),
    _scenario("LF07", "100 donors × 2", 10, pairs=True, size=7),
    _scenario("LF08", "12 + 12", 20, samples=24, size=8),
    _scenario("LF09", "Effects in lymphocytes alone, with no fractions given", 10, in_one_type=True),
    _scenario("LF10", "CellDMC of such effects", 10, in_one_type=True, by_type=True, size=14),
    _scenario("LF11", "No factor; each case has its own dose of the effects", 10, factors=0, uneven=True),
    _scenario("LF12", "The arthritis cohort's β as noise, labels permuted", 60, real=lambda: data.arthritis()[0]),
    _scenario("LF13", "The same without added factors", 60, real=lambda: data.arthritis()[0], factors=0),
    _scenario("LF14", "The 24 mucosa samples as noise", 20, real=data.mucosa, size=8),
    _scenario("LF15", "GSE111629's 353 CpGs as noise", 100, real=partial(data.horvath_cpgs, "GSE111629")),
    _scenario("LF16", "Murphy's 38 cortex samples as noise", 100, real=_cortex, size=7),
    _scenario("LF17", "The same without added factors", 100, real=_cortex, factors=0),
    Scenario("PC", "`pca` of the arthritis cohort, against three permuted columns", components, 600, level=0.01),
]
