"""β from whatever scale the values are on, converted only where there is no doubt."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ctsdask.core.arrays import Float32
from ctsdask.core.errors import InputError
from ctsdask.readers.matrices.matrix import Block, Matrix

# Normalisation takes β a little outside [0, 1].
_RANGES = {"beta": (-0.5, 1.5), "percent": (-50.0, 150.0), "m": (-np.inf, np.inf)}
_READINGS = {
    "m": "The values are M-values: β is 2^M / (1 + 2^M).",
    "percent": "The values are percent: β is a hundredth of them.",
}
_NAMES = {"beta": "β", "percent": "percent", "m": "M-values"}
_ENOUGH = 10  # values, to tell a sample's scale


def as_beta(matrix: Matrix, scale: str | None) -> Iterator[Block]:
    """The blocks as β. Unless ``scale`` is given, the first values decide it and the rest must agree."""
    scale = "beta" if matrix.is_beta else scale
    stated, decided = scale is not None, scale == "beta"
    held: list[Block] = []
    for block in chain(matrix.blocks, [None]):
        held += [block] if block else []
        if not decided and held:
            known = sum(int(np.isfinite(each.values).sum()) for each in held)
            if block and known < 20_000 and sum(each.values.size for each in held) < 2**22 and len(held) < 8:
                continue
            table = _first_values(held)
            if decided := bool(np.isfinite(table).any()):
                scale = scale or _decide(table, held, matrix.where)
                _check_not_beta(table, scale, matrix.where)
        elif block and block.cpgs is None:
            _check_not_beta(block.values.T, scale, matrix.where)
        while held:
            yield _converted(held.pop(0), scale or "beta", stated)
    if scale in _READINGS:
        matrix.readings.append(_READINGS[scale])


def _first_values(blocks: list[Block]) -> Float32:
    """cpg × sample, thinned."""
    table = np.concatenate([block.values for block in blocks])
    table = table if blocks[0].cpgs is not None else table.T
    return table[:: max(1, min(table.size // 2**18, len(table) // 200))]


def _check_not_beta(table: Float32, scale: str | None, where: str) -> None:
    """Converting a sample that is β already would go unnoticed."""
    if scale in _READINGS:
        within = (np.fmin.reduce(table) >= 0) & (np.fmax.reduce(table) <= 1)
        if (np.count_nonzero(table[:, within] > 0, axis=0) >= _ENOUGH).any():
            raise InputError(
                f"In {where}, {'every' if within.all() else 'a'} sample lies between 0 and 1, so it is β, not "
                f"{_NAMES[scale]} (55% is read as 0.55). Put all on one scale, and leave out --values for β."
            )


def _decide(table: Float32, blocks: list[Block], where: str) -> str:
    finite = np.isfinite(table)
    values = table[finite]

    def share(chosen: np.ndarray) -> float:
        return float(chosen.mean())

    # A few stray values are then reported with their place; half below 0 are residuals.
    outside = int(((values < -0.5) | (values > 1.5)).sum())
    if outside <= max(1, 0.02 * values.size) and not (values.size >= 30 and share(values < 0) > 0.35):
        counts = finite.sum(axis=0)
        if share((counts >= 2 * _ENOUGH) & ((np.abs(table) < 0.001).sum(axis=0) > 0.8 * counts)) >= 0.5:
            raise InputError(
                f"In {where}, half or more of the samples are nearly all 0, as detection p-values are. End the names "
                "of such columns in 'Detection Pval', or give the file with β. If it is β, say --values beta."
            )
        return "beta"
    if values.min() >= -5 and values.max() <= 105 and share(values > 50) > 0.1 and share(values > 1.5) > 0.5:
        return "percent"
    # Unlike z-scores and residuals, M-values have both tails heavy and CpGs that are not centred.
    centres = np.where(finite, table, 0).sum(axis=1, dtype=float) / np.maximum(finite.sum(axis=1), 1)
    tails = min(share(values < -2), share(values > 2))
    if tails > 0.06 and share(np.abs(values) > 15) < 0.001 and share(np.abs(centres) > 0.1) > 0.3:
        return "m"
    block = next((block for block in blocks if _outside(block.values, "beta").any()), None)
    example = f" ({_first_outside(block, 'beta')})" if block else ""
    raise InputError(
        f"The values of {where} run from {values.min():.3g} to {values.max():.3g}{example}. They are not β, "
        "and not clearly M-values or percent. Say what they are with --values beta, m or percent, or correct them."
    )


def _outside(values: Float32, scale: str) -> np.ndarray:
    low, high = _RANGES[scale]
    return (values < low) | (values > high)


def _first_outside(block: Block, scale: str) -> str:
    row, column = np.unravel_index(_outside(block.values, scale).argmax(), block.values.shape)
    return f"{block.place(int(row), int(column))} is {block.values[row, column]:g}"


def _converted(block: Block, scale: str, stated: bool) -> Block:
    values, (low, high) = block.values, _RANGES[scale]
    if np.fmin.reduce(values, axis=None) < low or np.fmax.reduce(values, axis=None) > high:
        remedy = "" if stated else " If the values are on another scale, say which with --values."
        raise InputError(
            f"{_first_outside(block, scale)}, which cannot be {_NAMES[scale]}. Correct it, or leave the cell "
            f"empty if it is a code for a missing value.{remedy}"
        )
    if scale == "m":
        with np.errstate(over="ignore"):
            return replace(block, values=np.reciprocal(1 + np.exp2(-values), dtype=np.float32))
    return replace(block, values=values / np.float32(100)) if scale == "percent" else block
