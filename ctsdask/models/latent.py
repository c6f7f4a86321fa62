"""Factors from β that stand in for unrecorded batches; and the check of an inflated test for such a one."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc, chdtri, fdtrc

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.core.notes import note
from ctsdask.engine.blocks import map_blocks
from ctsdask.kernels.latent_factors import (
    Noise,
    chi_squares,
    coordinates,
    fit_links,
    like_effects,
    needless,
    one_sided,
    standardised,
    without,
)
from ctsdask.kernels.least_squares import COLLINEAR, Factored
from ctsdask.kinds.confounder import Confounder
from ctsdask.models.adjustments import products
from ctsdask.models.components import Spectrum, associations, spectrum, spread_rows, stretch_for, summed
from ctsdask.models.design import Design

_LEAST_CPGS, _MOST_CPGS = 100, 50_000
_MOST_FOUND = 50
_LEAST_DF = 3
_PASSES = 6
_AGE_ITSELF = 0.75  # Age acts on a large part of the genome, so a factor with this R² is taken to be ageing.
_LABEL = "latent factors"
_TOO_FEW = "Too few CpGs have noise of their own, and values in half of the samples, for --latent. Leave it out."

_HIGH_INFLATION = 1.2
_STRONG, _NOMINAL = 1e-3, 0.05  # p-values
_MANY_HITS = 0.01  # of the CpGs, at the first of those: ten times as many as chance gives
_LEAST_EXPLAINED, _LEAST_EXPLAINED_SHARE = 10, 0.25  # of such hits, among the CpGs that are checked
_CHECKED_CPGS, _CHECKED_FACTORS = 2000, 10
_QUICKLY: dict[str, Any] = {"passes": 3, "most_for_one_pass": 400}
_SAME_THING = 0.8  # the R² at which a column of the sheet is named as the confounder


class _TooFewCpgs(InputError):
    """There is nothing to estimate factors from."""


@dataclass(frozen=True)
class Subject:
    """What is tested."""

    beta: xr.DataArray
    rows: Positions | None
    fractions: Floats | None = None
    """Of the sheet's samples, where the test is not by cell type. An effect may differ between the types."""
    of_age: bool = False


@dataclass(frozen=True)
class _Factors:
    scores: Floats
    """sample × factor."""
    links: Floats
    """factor × tested column: each factor's coordinates along those, where the rest of it has length 1."""
    loadings: Floats
    effects: Floats
    """These two are cpg × factor and cpg × tested column, in standard errors."""
    df: int
    like_effects: int
    """How many were taken for the phenotype's own effect, and left out."""


def with_latent_factors(design: Design, subject: Subject, count: int | None, prefix: str = "") -> tuple[Design, int]:
    """``design`` with ``count`` factors, or with as many as are found; and their number."""
    rows, (samples, columns) = spread_rows(subject.beta, subject.rows, _MOST_CPGS), design.matrix.shape
    if len(rows) < _LEAST_CPGS:
        raise InputError(f"--latent needs {_LEAST_CPGS} CpGs or more to estimate factors from, not {len(rows):,}.")
    basis = _basis(design, subject.fractions)
    room = min(samples - basis.shape[1] - _LEAST_DF, len(rows) // 2)
    if count is not None and count > room:
        raise InputError(
            f"{prefix}{counted(samples, 'sample')}, {len(rows):,} CpGs and a model of {columns} columns leave room for "
            f"{counted(max(room, 0), 'latent factor')}, not {count}. Ask for fewer, or give --latent auto."
        )
    most = min(_most_factors(design, basis), room) if count is None else count
    found = _estimate(design, basis, subject, rows, most, count is None, label=_LABEL, passes=_PASSES)
    if found and found.like_effects:
        note(
            f"{prefix}Left out {counted(found.like_effects, 'latent factor')} that could not be told from an effect "
            "of the phenotype that is stronger in some people than in others."
        )
    if found is None or not len(found.links):
        note(f"{prefix}There is no latent factor to adjust for, so the model is as without --latent.")
        return design, 0
    total, strength = len(found.links), np.linalg.norm(found.links, 2) ** 2
    share = strength / (1 + strength)
    note(f"{prefix}Adjusted for {counted(total, 'latent factor')}, whose R² with what is tested is {share:.2f}.")
    return design.adjusted_for(_LABEL, found.scores), total


def with_residual_components(basis: Floats, beta: xr.DataArray, samples: Positions, count: int) -> Floats:
    """An orthonormal ``basis`` of a whole model, with what ``count`` latent factors would add to its span."""
    rows = spread_rows(beta, None, _MOST_CPGS)
    count = min(count, len(basis) - basis.shape[1] - _LEAST_DF, len(rows) // 2)
    if count < 1:
        return basis
    centre = partial(standardised, Factored(np.ascontiguousarray(basis), np.empty((0, 0)), samples))
    vectors = spectrum(centre, beta, rows, len(basis), count, label=_LABEL, passes=_PASSES).vectors
    return np.linalg.qr(np.hstack([basis, vectors]))[0]


def is_inflated(p: Floats) -> bool:
    """Whether λ is high, and not by chance. Counting is quicker than finding the median."""
    tests = np.count_nonzero(~np.isnan(p))
    small = np.count_nonzero(p < chdtrc(1, _HIGH_INFLATION * chdtri(1, 0.5)))
    return bool(tests >= _LEAST_CPGS and small > tests / 2 + np.sqrt(tests))


def has_many_hits(p: Floats) -> bool:
    """A confounder that reaches only some of the CpGs shows in this way, and hardly in λ."""
    tests = np.count_nonzero(~np.isnan(p))
    return bool(tests >= _LEAST_CPGS and np.count_nonzero(p < _STRONG) > max(_MANY_HITS * tests, _LEAST_EXPLAINED))


def hidden_confounder(design: Design, subject: Subject, sheet: pd.DataFrame) -> Confounder | None:
    """Any component that explains a high λ, or many of the hits. ``sheet`` has the columns that the model lacks."""
    rows, basis = spread_rows(subject.beta, subject.rows, _CHECKED_CPGS), _basis(design, subject.fractions)
    most = min(_most_factors(design, basis), _CHECKED_FACTORS)
    try:
        found = _estimate(design, basis, subject, rows, most, True, **_QUICKLY)
    except _TooFewCpgs:
        return None
    if found is None or not len(found.links):
        return None
    plain, adjusted = chi_squares(found.loadings, found.effects, found.links, found.df)
    before, after = (np.median(each) / chdtri(1, 0.5) for each in (plain, adjusted))
    inflates = before >= _HIGH_INFLATION and after - 1 <= (before - 1) / 2
    lost = adjusted[plain > chdtri(1, _STRONG)] < chdtri(1, _NOMINAL)
    if not inflates and lost.sum() < max(_LEAST_EXPLAINED, _LEAST_EXPLAINED_SHARE * len(lost)):
        return None
    # The sum of the factors that has the most to do with the effects.
    weights = np.linalg.svd(found.links * np.median(found.loadings**2, axis=0)[:, None], full_matrices=False)[0][:, 0]
    strength = float(((weights @ found.links) ** 2).sum())
    chance = fdtrc(found.links.size, found.df, strength * found.df / found.links.size)
    confounder = Confounder(r2=round(strength / (1 + strength), 2), p=float(f"{chance:.1e}"))
    if not inflates:
        confounder["explained"] = round(float(lost.mean()), 2)
    columns = associations((found.scores @ weights)[:, None], sheet.iloc[design.samples])
    likely = {name: r2[0] for name, (r2, p) in columns.items() if r2[0] > max(_SAME_THING, confounder["r2"] + 0.1)}
    if likely:
        confounder["column"] = max(likely, key=likely.__getitem__)
    elif subject.of_age:
        return confounder | {"may_be_ageing": True} if inflates else None
    return confounder


def _basis(design: Design, fractions: Floats | None) -> Floats:
    """Orthonormal: the design's columns in their order, and then the other ways in which the phenotype can act."""
    basis = np.linalg.qr(design.matrix)[0]
    if fractions is None:
        return basis
    within = products(design.matrix[:, -design.tested :], fractions[design.samples])
    within /= max(np.linalg.norm(within, axis=0).max(), 1e-300)
    directions, sizes, _ = np.linalg.svd(within - basis @ (basis.T @ within), full_matrices=False)
    more = directions[:, sizes > COLLINEAR]
    return np.hstack([basis, more]) if 3 * more.shape[1] <= len(basis) - basis.shape[1] else basis


def _most_factors(design: Design, basis: Floats) -> int:
    clusters = len(basis) if design.clusters is None else len(np.unique(design.clusters))
    df = len(basis) - basis.shape[1]
    return min(_MOST_FOUND, df // 3, df - _LEAST_DF, clusters // 2)


def _estimate(
    design: Design,
    basis: Floats,
    subject: Subject,
    rows: Positions,
    most: int,
    choose: bool,
    **effort: Any,
) -> _Factors | None:
    """The first ``most`` components of the residuals on ``basis``, or to ``choose`` those that are more than noise."""
    if most < 1:
        return None
    beta = subject.beta
    samples, first = design.places(beta.shape[1]), design.matrix.shape[1] - design.tested
    model = Factored(np.ascontiguousarray(basis), np.empty((0, 0)), samples)
    components = spectrum(partial(standardised, model), beta, rows, len(basis), most, **effort)
    if components.squares.sum() < _LEAST_CPGS / 2 * (len(basis) - basis.shape[1]):
        raise _TooFewCpgs(_TOO_FEW)
    real, noise = _beyond_noise(components, design, model, beta, rows)
    kept = real if choose else components.values > 0
    if not kept.any():
        return None
    # Making up for missing values tilts the components a little towards the design.
    vectors = components.vectors[:, kept]
    vectors, real = np.linalg.qr(vectors - basis @ (basis.T @ vectors))[0], real[kept]
    acting, whole = basis[:, first:], Factored(np.hstack([basis, vectors]), np.empty((0, 0)), samples)
    blocks = map_blocks(partial(coordinates, whole, whole.basis.shape[1] - first), beta, rows=rows)
    effects, loadings = np.hsplit(np.vstack(blocks), [acting.shape[1]])
    if len(effects) < _LEAST_CPGS / 2:
        raise _TooFewCpgs(_TOO_FEW)

    df = len(basis) - whole.basis.shape[1]
    # The fraction is the variance of t. A component that is all noise has no true loadings to allow for errors in.
    noise, tested = real * noise[kept] * df / (df - 2), slice(design.tested)
    links, uneven = fit_links(loadings, effects, noise, df), one_sided(vectors, design.matrix[:, first:].sum(axis=1))
    own = like_effects(loadings, effects[:, tested], links[:, tested], uneven, _AGE_ITSELF if subject.of_age else 1)
    dropped = own | (choose & needless(loadings, links[:, tested], noise, df))
    if dropped.any():
        vectors, (loadings, effects, df) = vectors[:, ~dropped], without(dropped, loadings, effects, df)
        links = fit_links(loadings, effects, noise[~dropped], df)
    return _Factors(vectors + acting @ links.T, links[:, tested], loadings, effects[:, tested], df, int(own.sum()))


def _beyond_noise(
    components: Spectrum, design: Design, model: Factored, beta: xr.DataArray, rows: Positions
) -> tuple[Mask, Floats]:
    """Which components are more than noise, and the level of the noise along each."""
    squares, samples = components.squares, len(model.basis)
    cpgs = max(squares.sum() / (samples - model.basis.shape[1]) * components.coverage.mean() ** 2, 1)

    def against(noise: Noise, squared_sums: Floats) -> tuple[Mask, Floats]:
        left = noise.parts(squares, squared_sums)
        return noise.levels(components.values, components.vectors, left, model.basis, cpgs)

    real, levels = against(Noise(np.arange(samples)), squares)
    if design.clusters is None:
        return real, levels
    noise = Noise(np.unique(design.clusters, return_inverse=True)[1])
    stretch = stretch_for(components.coverage).astype(np.float32)
    (shared,) = summed(partial(_cluster_products, model, noise, stretch), beta, rows, None)
    beyond_clusters, levels = against(noise, noise.sums(squares) + shared)
    return real & beyond_clusters, levels


def _cluster_products(
    model: Factored, noise: Noise, stretch: np.ndarray, block: np.ndarray, span: slice
) -> tuple[np.ndarray, ...]:
    """In each cluster, the sum of the products of different samples' residuals."""
    values = standardised(model, block)[0] * stretch
    return ((noise.sums(values) ** 2).sum(axis=0, dtype=float) - noise.sums((values**2).sum(axis=0, dtype=float)),)
