"""Latent factors: which components of the residuals are more than noise, and how each goes with the phenotype.

docs/latent-factors.md has the method.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.components import Rows
from ctsdask.kernels.least_squares import Factored, Projection, residuals

_LEAST_KNOWN = 0.5  # of a CpG's values, for it to be used
_ROUNDING = 1e-12  # a residual variance that is only that of float32
_NOISE_LEVELS = (0.1, 10)  # the limits of one direction's, over the mean
_MARGIN = 0.1  # over the edge of the noise's eigenvalues, since neighbouring CpGs are not independent
_CUT = 1e-4  # A CpG with a p under this has no say in the links.
_FAINT, _WEAK = 3, 10  # a factor's mean squared loading, in standard errors
_SLACK = 4  # the power by which the cut widens with a CpG's loadings on weak factors
_BY_CHANCE, _HARMLESS = 0.01, 0.05  # the p of a factor's link, and what it adds to λ
_STEPS, _SETTLED = 60, 1e-5
_LINKED, _COINCIDES = 0.1, 0.6  # a factor's R² with the phenotype
_HARDLY = 0.25  # of the variance on the other side
_FEW_CPGS = 2  # the median of the squared loadings over that of noise, which a quarter of the CpGs can raise so far


def standardised(design: Factored, block: np.ndarray) -> Rows:
    """Each row's residuals over their sd. A row that is of no use is all 0."""
    left, fitted = residuals(block, design)
    scale = _inverse_sd(fitted, design).astype(np.float32)[:, None]
    values = left.astype(np.float32)
    missing = None if (fitted.n == left.shape[1]).all() else ~np.isfinite(values)
    if missing is not None:
        values[missing] = 0
    values *= scale
    return values, missing


def coordinates(design: Factored, last: int, block: np.ndarray, span: slice) -> Floats:
    """The usable rows' ``last`` coordinates in the design's basis, in units of their standard errors."""
    fitted = residuals(block, design)[1]
    scale = _inverse_sd(fitted, design) * np.sqrt(fitted.n / len(design.basis))
    return (fitted.coordinates[:, -last:] * scale[:, None])[scale > 0]


def _inverse_sd(fitted: Projection, design: Factored) -> Floats:
    (samples, columns), df = design.basis.shape, fitted.n - fitted.rank
    usable = ~fitted.constant & (fitted.rss > _ROUNDING * fitted.n) & (fitted.rank == columns)
    usable &= df >= _LEAST_KNOWN * (samples - columns)
    return np.sqrt(np.divide(df, fitted.rss, out=np.zeros(len(df)), where=usable))


@dataclass(frozen=True)
class Noise:
    """The noise that no factor is needed for: each sample has its own level, and those of a cluster are alike.

    A sum of squares is split into parts that can each have their own level: each cluster's mean, and the rest of it.
    """

    clusters: Positions
    """Of each sample, numbered from 0."""

    def sums(self, values: np.ndarray) -> Floats:
        """Over each cluster's samples, which are along the last axis."""
        order = np.argsort(self.clusters, kind="stable")
        return np.add.reduceat(values[..., order], np.flatnonzero(np.diff(self.clusters[order], prepend=-1)), axis=-1)

    def parts(self, squares: Floats, squared_sums: Floats) -> Floats:
        """From squares by sample, and squared sums by cluster."""
        means = squared_sums / np.bincount(self.clusters)
        return np.concatenate([means, self.sums(squares) - means], axis=-1)

    def levels(self, values: Floats, vectors: Floats, left: Floats, basis: Floats, cpgs: float) -> tuple[Mask, Floats]:
        """Which eigenvectors stand out from the noise, and its level along each, relative to its mean.

        ``left`` has the parts of all the residuals on ``basis``, in so many ``cpgs``. This is parallel analysis with
        its limit worked out: noise alone gives eigenvalues up to Marchenko and Pastur's edge. Each factor that is found
        leaves the noise, so that it cannot hide weaker ones.
        """
        sizes = np.bincount(self.clusters)
        dimensions = np.r_[np.ones(len(sizes)), sizes - 1]
        room = dimensions - self.parts(basis.T**2, self.sums(basis.T) ** 2).sum(axis=0)
        own = self.parts(vectors.T**2, self.sums(vectors.T) ** 2)
        weights, found = own / np.maximum(dimensions, 1), np.zeros(len(values), dtype=bool)
        for place, value in enumerate(values):
            # The samples that it lies in: m normal values of length 1 have fourth powers that sum to 3 / m.
            spread = min(room.sum(), 3 / (weights[place] @ own[place]))
            edge = (1 + np.sqrt(spread / cpgs)) ** 2 + (room.sum() - spread) / cpgs
            if value * (weights[place] @ room) > (edge + _MARGIN) * (weights[place] @ left) > 0:
                found[place], left, room = True, left - value * own[place], room - own[place]
        # A factor of a few samples leaves nothing in them to tell its noise by, so some of the mean is mixed in.
        mean, mixed = max(left.sum() / room.sum(), _ROUNDING), 0.1 * weights @ dimensions
        return found, np.clip((weights @ left / mean + mixed) / (weights @ room + mixed), *_NOISE_LEVELS)


def fit_links(loadings: Floats, effects: Floats, noise: Floats, df: int) -> Floats:
    """factor × column: the regression of the CpGs' ``effects`` on their ``loadings``, among the CpGs that it fits.

    It is Tukey's bisquare, so CpGs with a true effect drop out. The loadings have errors of the variances ``noise``,
    which would flatten the slopes and leave part of the confounding; Stein's lemma gives the term that undoes that.
    """
    columns = effects.shape[1]
    cut = chdtri(columns, _CUT) / chdtri(columns, 0.5)
    # A weak component can hold part of a small group of correlated CpGs. Cut off, they would all be false hits.
    weak = (loadings**2)[:, (loadings**2).mean(axis=0) < _WEAK].sum(axis=1)
    slack = np.maximum((df + weak) / (df + np.median(weak)), 1) ** _SLACK
    links, weights, slope = np.zeros((loadings.shape[1], columns)), np.ones(len(effects)), float(len(effects))
    for _ in range(_STEPS):
        weighted = loadings.T * weights
        sizes, turns = np.linalg.eigh(weighted @ loadings - slope * np.diag(noise))
        # What is left of a factor's loadings beyond their errors can be next to nothing.
        before, links = links, turns / np.maximum(sizes, _MARGIN * weights.sum()) @ turns.T @ weighted @ effects
        if np.abs(links - before).max(initial=0) < _SETTLED:
            break
        misfit = _misfit(loadings, effects, links) / slack
        share = np.minimum(misfit / (cut * max(np.median(misfit), 1e-300)), 1)
        weights = (1 - share) ** 2
        slope = float((weights - 4 * share * (1 - share) / columns).sum())
    return links


def _misfit(loadings: Floats, effects: Floats, links: Floats) -> Floats:
    """Each CpG's χ² once the factors are in the model."""
    left = effects - loadings @ links
    return np.vecdot(left @ np.linalg.inv(np.eye(links.shape[1]) + links.T @ links), left)


def needless(loadings: Floats, links: Floats, noise: Floats, df: int) -> Mask:
    """The factors that are faint, and do not go with the phenotype.

    They add little power. And a faint component is partly fitted to the noise, which it takes from the standard
    errors but not from the estimates.
    """
    # A component can also be the noise of a few CpGs, so those with the greatest loadings count for less.
    squares = np.minimum(loadings**2, np.quantile(loadings**2, 0.95, axis=0))
    signal = squares.mean(axis=0) - noise * (1 + np.sqrt(df / len(loadings))) ** 2
    strengths = np.vecdot(links, links)
    by_chance = strengths * df < chdtri(links.shape[1], _BY_CHANCE)
    return (signal < _FAINT) & by_chance & (signal * strengths < _HARMLESS)


def without(dropped: Mask, loadings: Floats, effects: Floats, df: int) -> tuple[Floats, Floats, int]:
    """The last three, once the ``dropped`` factors count as noise again."""
    more = df + int(dropped.sum())
    scale = np.sqrt(more / (df + (loadings[:, dropped] ** 2).sum(axis=1, keepdims=True)))
    return loadings[:, ~dropped] * scale, effects * scale, more


def like_effects(loadings: Floats, effects: Floats, links: Floats, one_sided: Mask, most: float = 1) -> Mask:
    """The factors that are better read as the phenotype's own effect, being stronger in some people than in others.

    Such a one lies in few CpGs, and either nearly coincides with the phenotype or is ``one_sided``. So is any whose
    R² with the phenotype is over ``most``.
    """
    strengths, left = np.vecdot(links, links), effects - loadings @ links
    shares = strengths / (1 + strengths)
    alike = shares > most
    for place in np.flatnonzero((shares > np.where(one_sided, _LINKED, _COINCIDES)) & ~alike):
        # The effects tell the loadings of such a factor better than the residuals do.
        link, others = links[place], np.delete(links, place, axis=0) @ links[place]
        squares = (loadings[:, place] * (1 + strengths[place]) + left @ link) ** 2
        squares /= 1 + strengths[place] + others @ others
        typical = np.median(squares) / chdtri(1, 0.5)
        alike[place] = typical < _FEW_CPGS and typical - 1 < (squares.mean() - 1) / 2
    return alike


def one_sided(vectors: Floats, phenotype: Floats) -> Mask:
    """The components that hardly vary on one side of the centred ``phenotype``, as a dose does not in controls."""
    sides = [vectors[side].var(axis=0) for side in (phenotype > 0, phenotype <= 0) if side.sum() > 1]
    return np.min(sides, axis=0) < _HARDLY * np.max(sides, axis=0)


def chi_squares(loadings: Floats, effects: Floats, links: Floats, df: int) -> tuple[Floats, Floats]:
    """Each CpG's without the factors and with them, of the sum of the tested columns that they go with most."""
    direction = np.linalg.svd(links, full_matrices=False)[2][0]
    effect, link, factors = effects @ direction, links @ direction, len(links)
    plain = effect**2 * (df + factors) / (df + np.vecdot(loadings, loadings))
    adjusted = (effect - loadings @ link) ** 2 / (1 + link @ link)
    return plain, adjusted
