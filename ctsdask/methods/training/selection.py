"""Choosing the CpGs that change with the target, in every fold's training part, in one scan.

The test is the classic one: it only proposes CpGs, and cross-validation judges them.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.folds import Folds, factor_folds, t_tests
from ctsdask.kernels.tails import count_hits
from ctsdask.methods.training.matrix import Matrix
from ctsdask.methods.training.target import Target
from ctsdask.models.design import Design


@dataclass(frozen=True)
class Choice:
    """Which CpGs are wanted."""

    target: Target
    cell_type: str | None
    fdr: float | None
    top: int | None
    by: str
    """The option ``choose``."""


def narrowed(matrix: Matrix, tests: Design, fold: Positions | None, choice: Choice) -> tuple[Matrix, Mask, list[int]]:
    """The rows that any part chooses; which part chooses which (row × part); and each part's count of hits.

    Each takes its best k, where k is the least count of any fold, and at most ``top``. Without an ``fdr``, every
    row that can be tested counts as a hit. The last part is all the samples.
    """
    place = [contrast.cell_type for contrast in tests.contrasts].index(choice.cell_type)
    if choice.by == "celldmc":
        ranks = evidence(matrix, tests, len(tests.names) - tests.tested + place, fold)
        counts = on_threads([partial(_hits, each, choice.fdr) for each in ranks])
    else:
        from ctsdask.methods.training.pinpointed import pinpointed

        parts = pinpointed(matrix, tests, place, fold, choice.fdr, specific=choice.by == "specific")
        ranks, counts = [each for each, _ in parts], [count for _, count in parts]
    least = min(counts[:-1] or counts)
    if not least:
        raise InputError(_no_hits(choice, counts, _hits(ranks[-1], None)))
    chosen = on_threads([partial(_best, each, min(least, choice.top or least)) for each in ranks])
    rows = np.unique(np.concatenate(chosen))
    allowed = np.column_stack([np.isin(rows, own, kind="table") for own in chosen])
    return Matrix(matrix.beta, matrix.rows[rows], matrix.samples), allowed, counts


def evidence(matrix: Matrix, columns: Design, term: int, fold: Positions | None) -> list[Floats]:
    """For each part, each row's p-value for column ``term`` of the design; NaN where there is no test.

    Where p underflows to 0 it is −|t| instead, so that those rows still rank.
    """
    design = np.column_stack([np.delete(columns.matrix, term, axis=1), columns.matrix[:, term]])
    kernel = partial(_by_subtraction, factor_folds(design, fold))
    return [np.concatenate(blocks) for blocks in zip(*matrix.scan(kernel, "choosing CpGs"), strict=True)]


def _by_subtraction(folds: Folds, block: np.ndarray, span: slice) -> list[Floats]:
    return [_ranked(p, t) for t, p in t_tests(block, folds)]


def _ranked(p: Floats, t: Floats) -> Floats:
    return np.where(p == 0, -np.abs(t), p)


def _no_hits(choice: Choice, counts: list[int], tested: int) -> str:
    column, cell_type, fdr = choice.target.column, choice.cell_type, choice.fdr
    *folds, whole = counts
    what = f"{column}-DMC" if cell_type is None else f"{column}-DMCT of {cell_type!r}"
    what += " alone" * (choice.by == "specific")
    where = f" in {folds.count(0)} of the {len(folds)} folds" if whole else ""
    by_fold = f", and the folds have {', '.join(f'{count:,}' for count in folds)}" if folds else ""
    found = f"of {counted(tested, 'CpG')} tested, {whole:,} pass with all the samples{by_fold}"
    if fdr is None or not tested:
        return f"No {what} can be tested for{where}: {found}. Add samples, or drop covariates."
    fewer = "" if cell_type is None else "fewer cell types (--merge), the tissue as a whole (--features dmc), "
    return (
        f"There is no {what} at FDR < {fdr:g}{where}: {found}.\nMore power comes from more samples (give several "
        f"stores), {fewer}or samples that differ more in {column!r}. Or choose more freely: a higher --fdr, or --top N "
        "for the best N whatever their FDR."
    )


def _hits(p: Floats, fdr: float | None) -> int:
    tests = int(np.count_nonzero(~np.isnan(p)))
    if fdr is None:
        return tests
    return count_hits(np.maximum(p[p < fdr], 0), tests, fdr)


def _best(p: Floats, count: int) -> Positions:
    best = np.argpartition(np.where(np.isnan(p), np.inf, p), count - 1)[:count]
    return np.sort(best[~np.isnan(p[best])])
