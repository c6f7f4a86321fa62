"""What β says of whose a sample is: its sex, and which other sample it is most like."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.engine.blocks import batches, map_blocks, map_over_rows

Columns = Positions | slice
"""The samples to look at."""

FEWEST_PROBES = 20
AUTOSOME, X, Y, SNP, OTHER = range(5)
"""The kinds of probe. Those of a kind that are not needed count as ``OTHER``."""

_PROBES = 2000  # of a kind are enough to tell a sample by
_VARIABLE_PROBES = 200
_UNMETHYLATED = 0.2
_PAIRS_A_TASK, _PAIRS_AT_A_TIME = 2**25, 2**22


@dataclass(frozen=True)
class Tally:
    """What one scan gathers. The counts are of each kind of probe, and add up over blocks."""

    known: np.ndarray
    """kind × sample: its values."""
    unmethylated: np.ndarray
    """kind × sample; not counted for ``OTHER``."""
    rows: np.ndarray
    """By kind: the probes that any sample has."""
    variance: Floats
    """Of each ``AUTOSOME``."""


def probe_kinds(cpgs: pd.Index, chromosome: pd.Series | None) -> np.ndarray:
    masks = [np.zeros(len(cpgs), bool) if chromosome is None else (chromosome == name).to_numpy() for name in "XY"]
    masks.append(np.asarray(cpgs.astype("str").str.startswith("rs")))
    kinds = np.full(len(cpgs), OTHER, np.int8)
    for kind, mask in enumerate([~np.any(masks, axis=0), *masks]):
        rows = np.flatnonzero(mask)
        kinds[rows[:: -(-len(rows) // _PROBES) or 1]] = kind
    return kinds


def tally(beta: xr.DataArray, kinds: np.ndarray, chosen: Columns) -> Tally:
    known, unmethylated, rows, variance = zip(
        *map_blocks(partial(_tally_block, kinds, chosen), beta, label="check"), strict=True
    )
    totals = (sum(counts, np.zeros(counts[0].shape, np.intp)) for counts in (known, unmethylated, rows))
    return Tally(*totals, np.concatenate(variance))  # type: ignore[call-arg]


def _tally_block(kinds: np.ndarray, chosen: Columns, block: np.ndarray, span: slice) -> tuple[np.ndarray, ...]:
    block = block[:, chosen]
    own, small = kinds[span], np.min_scalar_type(len(block))
    finite, (known, unmethylated) = np.isfinite(block), np.zeros((2, OTHER + 1, block.shape[1]), small)
    for kind in np.unique(own[own != OTHER]):
        known[kind] = finite[own == kind].sum(axis=0, dtype=small)
        unmethylated[kind] = (block[own == kind] < _UNMETHYLATED).sum(axis=0, dtype=small)
    known[OTHER] = finite.sum(axis=0, dtype=small) - known.sum(axis=0)
    centred, seen = _centred(block[own == AUTOSOME])
    variance = np.vecdot(centred, centred) / np.maximum(seen.sum(axis=1) - 1, 1)
    return known, unmethylated, np.bincount(own[finite.any(axis=1)], minlength=OTHER + 1), variance


def _centred(values: np.ndarray) -> tuple[np.ndarray, Mask]:
    """Each row less its mean, with 0 where it is missing; and where it is not."""
    seen = np.isfinite(values)
    filled = np.where(seen, values, 0)
    filled -= (filled.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)).astype(filled.dtype)[:, None]
    return filled * seen, seen


def inferred_sex(counts: Tally) -> pd.DataFrame:
    """``inferred_sex`` and its evidence; missing where that is unclear.

    The inactive X of a female methylates its CpG islands, so few X probes are unmethylated, while in a male
    about as many are as on the autosomes. And where failed probes are masked, a female lacks much of Y.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(counts.known >= FEWEST_PROBES, counts.unmethylated / counts.known, np.nan)
        ratio = np.where(share[AUTOSOME] > 0.1, share[X] / share[AUTOSOME], np.nan)
        detected = counts.known[Y] / counts.rows[Y] / (counts.known[AUTOSOME] / len(counts.variance))
    masked = counts.rows[Y] >= FEWEST_PROBES and (detected < 0.5).any()
    female, male = (ratio < 0.6) | (masked & (detected < 0.5)), (ratio > 0.75) | (masked & (detected > 0.9))
    sex = pd.Series(np.where(female, "female", "male"), dtype="str").where(female != male)
    return pd.DataFrame({"inferred_sex": sex, "x_unmethylated": ratio, "y_detected": detected})


def nearest_samples(
    beta: xr.DataArray, kinds: np.ndarray, counts: Tally, chosen: Columns
) -> tuple[Positions, Floats, bool]:
    """For each sample, the nearest other and their root mean square difference; and whether that is at SNPs."""
    by_snps = bool(np.median(counts.known[SNP]) >= FEWEST_PROBES)
    variable = np.flatnonzero(kinds == AUTOSOME)[np.argsort(-counts.variance, kind="stable")[:_VARIABLE_PROBES]]
    samples = counts.known.shape[1]
    rows, spans = (
        np.flatnonzero(kinds == SNP) if by_snps else variable,
        batches(samples, max(1, _PAIRS_A_TASK // samples)),
    )
    nearest, distance = map(
        np.concatenate, zip(*map_over_rows(_search, spans, beta, rows, prepare=partial(_factors, chosen)), strict=True)
    )
    return nearest, distance, by_snps


def _factors(chosen: Columns, values: Float32) -> tuple[Float32, ...]:
    """By sample: two whose product is Σ (a − b)² over the probes that both have; masks of those; the values."""
    values = values[:, chosen]
    centred, seen = _centred(values)
    gappy = ~seen.all(axis=1)  # The probes that all samples have need no masks.
    known, own = seen[gappy].astype(np.float32), centred[gappy] ** 2
    whole = (centred[~gappy] ** 2).sum(axis=0, keepdims=True)
    ones = np.ones_like(whole)
    left, right = np.vstack([whole, ones, own, known, -2 * centred]), np.vstack([ones, whole, known, own, centred])
    return left.T, right.T, known.T, values.T


def _search(span: slice, factors: tuple[Float32, ...]) -> tuple[Positions, Floats]:
    left, right, known, values = factors
    nearest, complete = np.empty(span.stop - span.start, np.intp), values.shape[1] - known.shape[1]
    for part in batches(len(nearest), max(1, _PAIRS_AT_A_TIME // len(values))):
        rows = np.arange(span.start, span.stop)[part]
        squares = left[rows] @ right.T
        if known.size:
            shared = known[rows] @ known.T + np.float32(complete)
            squares /= np.maximum(shared, 1)
            np.copyto(squares, np.inf, where=shared < FEWEST_PROBES)
        squares[np.arange(len(rows)), rows] = np.inf
        nearest[part] = squares.argmin(axis=1)
    gaps = pd.DataFrame((values[span] - values[nearest]).T.astype(float) ** 2)
    compared = (gaps.count() >= FEWEST_PROBES) & (nearest != np.arange(span.start, span.stop))
    return nearest, np.sqrt(gaps.mean().where(compared, np.inf).to_numpy())
