"""Ranking a cell type's CpGs by pinpoint's posterior, which each fold learns from its own training part."""

from functools import partial

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.engine.blocks import batches
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.folds import Folds, Part, factor_folds, project_folds
from ctsdask.kernels.least_squares import residual_df
from ctsdask.kernels.pinpoint import Tests, learn, posterior, running_mean
from ctsdask.methods.pinpointing.pinpoint import LEAST_CPGS, MOST_TYPES
from ctsdask.methods.training.matrix import Matrix
from ctsdask.models.design import Design

_ALONE = 0.5  # the probability that only this type changes, above which a hit is specific
_ROWS_AT_A_TIME = 2**15


def pinpointed(
    matrix: Matrix, design: Design, place: int, fold: Positions | None, fdr: float | None, specific: bool
) -> list[tuple[Floats, int]]:
    """For each part: what ranks its rows in the ``place``-th type, least first and NaN if untested; and its hits."""
    if not 2 <= design.tested <= MOST_TYPES:
        raise InputError(
            f"pinpoint takes 2 to {MOST_TYPES} cell types, not {design.tested}. Merge some with --merge, or use "
            "--choose celldmc."
        )
    folds = factor_folds(design.matrix, fold)
    blocks = matrix.scan(partial(_fits, folds, design.tested), "choosing CpGs")
    with progress("pinpoint", len(folds.parts)) as advance:

        def rank(number: int) -> tuple[Floats, int]:
            fits = np.concatenate([block[number] for block in blocks])
            ranked = _ranked(fits, folds.parts[number], place, fdr, specific)
            advance(1)
            return ranked

        return on_threads([partial(rank, number) for number in range(len(folds.parts))])


def _fits(folds: Folds, types: int, block: np.ndarray, span: slice) -> Float32:
    """part × row × (each type's estimate, the noise's sd, its df). NaN where a type has no test."""
    out, width = np.full((len(folds.parts), len(block), types + 2), np.nan, np.float32), folds.bases.shape[2]
    for own, part, fit in zip(out, folds.parts, project_folds(block, folds), strict=True):
        if part.columns[-types:] == list(range(width - types, width)):
            df = residual_df(fit, len(part.training), len(part.columns))
            # Missing values are taken to cost every type the same share of its precision.
            sd = np.sqrt(np.maximum(fit.rss, 0) / df * len(part.training) / np.maximum(fit.n, 1))
            own[:] = np.column_stack([fit.coordinates @ part.to_effects[-types:].T, sd, df])
    return out


def _ranked(fits: Float32, part: Part, place: int, fdr: float | None, specific: bool) -> tuple[Floats, int]:
    estimate, sd, df = np.hsplit(fits.astype(float), [-2, -1])
    contrasts = part.to_effects[-estimate.shape[1] :]
    unit_se = np.linalg.norm(contrasts, axis=1)
    tests = Tests(estimate, sd * unit_se, np.broadcast_to(df, estimate.shape))
    if (tested := int(tests.complete.sum())) < LEAST_CPGS:
        raise InputError(
            f"pinpoint learns from {LEAST_CPGS} CpGs or more, and {tested} can be tested in every cell type and fold. "
            "Add samples or CpGs, or use --choose celldmc."
        )
    learned = learn(tests, contrasts @ contrasts.T / np.outer(unit_se, unit_se))
    lfsr, alone, z = np.empty((3, len(fits)))
    for rows in batches(len(fits), _ROWS_AT_A_TIME):
        found = posterior(learned, tests.of(rows))
        lfsr[rows], alone[rows] = found.lfsr[:, place], found.specific[:, place]
        z[rows] = np.abs(found.estimate[:, place]) / np.maximum(found.se[:, place], 1e-300)
    hits: Mask = np.isfinite(lfsr)
    if fdr is not None:
        hits = (running_mean(lfsr) < fdr) & (alone > _ALONE if specific else True)
    # Probabilities this near to certainty differ by rounding alone, so those rows rank by their posterior z.
    doubt = np.maximum(1 - alone if specific else lfsr, 1e-4) + 1e-9 / (1 + z)
    return doubt + ~hits, int(hits.sum())
