"""Cohorts whose β is drawn at random, a block at a time, when it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Float32, Positions
from ctsdask.engine.blocks import BLOCK_BYTES
from ctsdask.engine.source import lazy_array, rows_within
from ctsdask.kinds.cohort import make_cohort

Draw = Callable[[int, int, np.random.Generator], Float32]
"""Gives the rows from a start to a stop. It is pickled to the workers."""


@dataclass(frozen=True)
class _Beta:
    """An ``engine.Source``. Each block has a seed of its own, so that any can be made alone."""

    token: str
    shape: tuple[int, ...]
    draw: Draw
    seed: int
    missing: float

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float32")

    @property
    def block_rows(self) -> int:
        return rows_within(BLOCK_BYTES, 4 * self.shape[1], 4096)

    @property
    def chunk_rows(self) -> int:
        return self.block_rows

    def take(self, rows: Positions) -> Float32:
        blocks, within = np.divmod(rows, self.block_rows)
        parts = [self._block(int(block))[within[blocks == block]] for block in np.unique(blocks)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, self.shape[1]), self.dtype), *parts])

    def _block(self, number: int) -> Float32:
        random = np.random.default_rng([self.seed, 1, number])
        beta = self.draw(number * self.block_rows, min((number + 1) * self.block_rows, self.shape[0]), random)
        if self.missing:
            beta[random.random(beta.shape, dtype=np.float32) < self.missing] = np.nan
        return beta


def drawn_cohort(draw: Draw, cpgs: pd.Index, sheet: pd.DataFrame, token: str, seed: int, missing: float) -> xr.Dataset:
    """``token`` must be equal only where the values are."""
    beta = _Beta(f"{token}/beta", (len(cpgs), len(sheet)), draw, seed, missing)
    return make_cohort(lazy_array(beta), pd.DataFrame(index=cpgs), sheet, {"cohort": "simulated", "cohort_id": token})
