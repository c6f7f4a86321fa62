"""β as M-values."""

import numpy as np

from ctsdask.core.arrays import Float32

_EDGE = np.float32(1e-4)  # β is held this far from 0 and 1, whose M is infinite


def m_values(block: np.ndarray) -> Float32:
    """log₂(β / (1 − β)). A missing value stays missing."""
    odds = np.clip(block, _EDGE, 1 - _EDGE, dtype=np.float32)
    odds /= 1 - odds
    return np.log2(odds, out=odds)
