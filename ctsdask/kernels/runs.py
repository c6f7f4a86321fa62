"""Runs of successive numbers, of different lengths, in one flat array."""

import numpy as np
from numpy.typing import ArrayLike

from ctsdask.core.arrays import Positions


def expand_runs(firsts: ArrayLike, lengths: ArrayLike) -> tuple[Positions, Positions]:
    """For every member of every run: the number of its run, and the member. Runs (5, 6) and (2,) give 0 0 1, 5 6 2."""
    firsts, lengths = np.asarray(firsts), np.asarray(lengths)
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) + (firsts - np.cumsum(lengths) + lengths)[run]
