"""What β says of whose a sample is: its sex, and which other sample it is most like."""

from functools import partial

import numpy as np
import pandas as pd

from ctsdask.engine.scheduler import on_threads
from ctsdask.model.arrays import Float32, Floats, Positions

FEWEST_PROBES = 20

_UNMETHYLATED = 0.2
_PAIRS_AT_A_TIME = 2**21


def inferred_sex(x: Float32, y: Float32, autosomes: Float32) -> pd.DataFrame:
    """``inferred_sex`` and its evidence, from probe × sample values; missing where that is unclear.

    The inactive X of a female methylates its CpG islands, so few X probes are unmethylated, while in a male
    about as many are as on the autosomes. And where failed probes are masked, a female lacks much of Y.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        on_x, elsewhere = (_share(values < _UNMETHYLATED, values) for values in (x, autosomes))
        ratio = np.where(elsewhere > 0.1, on_x / elsewhere, np.nan)
        y = y[~np.isnan(y).all(axis=1)]
        detected = np.isfinite(y).sum(axis=0) / len(y) / np.isfinite(autosomes).mean(axis=0)
    masked = len(y) >= FEWEST_PROBES and (detected < 0.5).any()
    female, male = (ratio < 0.6) | (masked & (detected < 0.5)), (ratio > 0.75) | (masked & (detected > 0.9))
    sex = pd.Series(np.where(female, "female", "male"), dtype="str").where(female != male)
    return pd.DataFrame({"inferred_sex": sex, "x_unmethylated": ratio, "y_detected": detected})


def _share(chosen: np.ndarray, values: Float32) -> Floats:
    known = np.isfinite(values).sum(axis=0)
    return np.where(known >= FEWEST_PROBES, chosen.sum(axis=0) / known, np.nan)


def nearest_samples(values: Float32) -> tuple[Positions, Floats]:
    """For each column of probe × sample values, the nearest other, and their root mean square difference."""
    gappy = ~np.isfinite(values).all(axis=1)
    known, filled = np.isfinite(values[gappy].T).astype(float), np.nan_to_num(values.T.astype(float))
    # Σ (a − b)² over the probes that both have, as one product; those that all samples have need no masks.
    own, whole = filled[:, gappy] ** 2, (filled[:, ~gappy] ** 2).sum(axis=1, keepdims=True)
    ones, count = np.ones_like(whole), len(filled)
    left, right = np.hstack([whole, ones, own, known, -2 * filled]), np.hstack([ones, whole, known, own, filled])
    nearest, distance = np.empty(count, np.intp), np.empty(count)

    def search(rows: Positions) -> None:
        shared = known[rows] @ known.T + (~gappy).sum() if gappy.any() else np.array(len(values))
        squares = left[rows] @ right.T
        squares /= np.maximum(shared, 1)
        np.copyto(squares, np.inf, where=shared < FEWEST_PROBES)
        squares[np.arange(len(rows)), rows] = np.inf
        nearest[rows] = squares.argmin(axis=1)
        distance[rows] = squares[np.arange(len(rows)), nearest[rows]]

    on_threads([partial(search, rows) for rows in np.array_split(np.arange(count), -(-(count**2) // _PAIRS_AT_A_TIME))])
    return nearest, np.sqrt(np.maximum(distance, 0))
