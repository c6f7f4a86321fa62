"""Each cohort's bias and inflation: a first pass finds them, and every block is corrected as it is pooled."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.kernels.heterogeneity import LEAST_TESTS
from ctsdask.kernels.inflation import inflation, null_distribution, z_histogram
from ctsdask.kernels.joint_pooling import Turned
from ctsdask.methods.pooling.joint import Joint
from ctsdask.methods.pooling.reading import Block, Reader


@dataclass(frozen=True)
class Correction:
    """Each array is cohort × family. The families are the labels, and then the axes of each term's joint pooling.

    Those axes are corrected apart, since a factor for each cell type would blur the types' precise sum.
    """

    labels: int
    mean: Floats
    sd: Floats
    inflation: Floats
    """Before the correction."""

    @classmethod
    def fit(cls, method: str, reader: Reader, rows: Positions, joint: Joint | None, names: list[str]) -> Self:
        counts: Any = 0
        labels = reader.factors.shape[1]

        def receive(number: int, own: np.ndarray) -> None:
            nonlocal counts
            counts = counts + own

        reader.work(partial(_histograms, joint), reader.spans(rows)).deliver(receive, method)
        for name, tests in zip(names, counts[:, :labels].sum(axis=2), strict=True):
            if few := [count for count in tests.tolist() if 0 < count < LEAST_TESTS]:
                raise InputError(
                    f"--correct learns from the CpGs that have no effect, and {name!r} has only "
                    f"{counted(min(few), 'CpG')}. Give whole results, or leave out --correct."
                )
        return cls(labels, *null_distribution(counts, method), inflation(counts))

    def of_block(self, block: Block) -> Block:
        mean, sd = self.mean[:, None, : self.labels], self.sd[:, None, : self.labels]
        estimate, se = (array.reshape(len(array), -1, self.labels) for array in block[:2])
        estimate, se = estimate - mean * se, se * sd
        return block._replace(estimate=estimate.reshape(block.se.shape), se=se.reshape(block.se.shape))

    def of_turned(self, terms: list[Turned]) -> list[Turned]:
        means, sds = (np.hsplit(each[:, self.labels :, None], len(terms)) for each in (self.mean, self.sd))
        return [
            Turned(own.estimate - mean * own.se, own.se * sd, own.df)
            for own, mean, sd in zip(terms, means, sds, strict=True)
        ]


def _histograms(joint: Joint | None, block: Block) -> np.ndarray:
    counts = [z_histogram(block.estimate, block.se, block.df, block.labels)]
    for turned in joint.turn(block) if joint else ():
        counts += [
            z_histogram(estimate, se, turned.df, 1)
            for estimate, se in zip(*(each.swapaxes(0, 1) for each in turned[:2]), strict=True)
        ]
    return np.concatenate(counts, axis=1)
