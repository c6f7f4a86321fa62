"""What is computed for each block of CpGs: at once for the pooled effects, and on demand by cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.parameters import Options
from ctsdask.engine.blocks import batches
from ctsdask.engine.source import lazy_array
from ctsdask.kernels.inflation import z_histogram
from ctsdask.kernels.joint_pooling import Turned
from ctsdask.kernels.pooling import averages_over_tau2, pool
from ctsdask.methods.pooling.correction import Correction
from ctsdask.methods.pooling.joint import Joint, correlations
from ctsdask.methods.pooling.priors import Priors, fit_priors, read_sample
from ctsdask.methods.pooling.reading import Block, Reader
from ctsdask.methods.pooling.stack import Stack

_KEPT_VALUES = 2**21  # Arrays by cohort up to this size are computed at once, and so outlive the inputs.


@dataclass(frozen=True)
class Pooling:
    options: dict[str, Any]
    """Of the kernel."""
    groups: Mask
    """group × cohort: all the cohorts, then those of any subgroups."""
    leave_one_out: bool
    min_cohorts: int
    priors: Priors = field(default_factory=dict)
    joint: Joint | None = None
    correction: Correction | None = None

    @classmethod
    def prepare(cls, stack: Stack, reader: Reader, rows: Positions, groups: Mask, options: Options) -> Self:
        """Learn what must be known of all the CpGs before any is pooled."""
        test = {"model": options.model, "classic": bool(options.classic), "hartung_knapp": bool(options.hartung_knapp)}
        pooling = cls(test, groups, bool(options.leave_one_out), options.min_cohorts)
        # Tests of clocks or fractions are few and strongly correlated, so they learn nothing from each other.
        if "cpg" not in stack.cpgs.dims:
            return pooling
        correlation, averaging = correlations(stack), averages_over_tau2(**test)
        sample = read_sample(reader, rows) if averaging or correlation is not None else None
        if sample and correlation is not None:
            pooling = replace(pooling, joint=Joint.axes_of(correlation, sample.block))
        if options.correct:
            names = [cohort.name for cohort in stack.cohorts]
            pooling = replace(pooling, correction=Correction.fit(options.correct, reader, rows, pooling.joint, names))
        if sample and pooling.joint:
            joint = pooling.joint.fitted(pooling._turned(sample.block), groups, test, sample.share)
            pooling = replace(pooling, joint=joint)
        if sample and averaging:
            sample = sample._replace(block=pooling._corrected(sample.block))
            pooling = replace(pooling, priors=fit_priors(sample, _selections(groups, pooling.leave_one_out)))
        return pooling

    def __call__(self, given: Block) -> tuple[dict[str, Floats], np.ndarray]:
        """Each variable as test × group or as CpG × group, and the histograms of each cohort's z."""
        block = self._corrected(given)
        pooled = [self._pooled(block, chosen) for chosen in self.groups]
        if self.joint:
            chunks = map(self._turned, given.chunks())
            for each, joint in zip(
                pooled, self.joint.pool(chunks, [each["p"] for each in pooled], self.min_cohorts), strict=True
            ):
                each |= joint
        values = {name: _side_by_side([each[name] for each in pooled]) for name in pooled[0]}
        if len(pooled) > 1:
            estimate, se, df = (values[name][:, 1:].T.copy() for name in ("estimate", "se", "df"))
            # Hartung and Knapp's errors are estimated, but metafor's test of subgroups takes them as known.
            between = pool(estimate, se, df, model="fixed", classic=self.options["classic"])
            values |= {"subgroup_q": between["q"][:, None], "subgroup_p": between["q_p"][:, None]}
        return values, z_histogram(block.estimate, block.se, block.df, block.labels)

    def _corrected(self, block: Block) -> Block:
        return self.correction.of_block(block) if self.correction else block

    def _turned(self, block: Block) -> list[Turned]:
        turned = self.joint.turn(block) if self.joint else []
        return self.correction.of_turned(turned) if self.correction and turned else turned

    def _pool(self, block: Block, chosen: Mask) -> dict[str, Floats]:
        return pool(
            block.estimate,
            block.se,
            block.df,
            block.n,
            chosen,
            priors=self.priors.get(chosen.tobytes(), (None,)),
            **self.options,
        )

    def _pooled(self, block: Block, chosen: Mask) -> dict[str, Floats]:
        pooled = self._pool(block, chosen)
        if self.leave_one_out:
            low = high = worst = np.full(len(pooled["k"]), np.nan)
            for cohort in np.flatnonzero(chosen).tolist():
                rest = self._without(block, chosen, cohort)
                low, high = np.fmin(low, rest["estimate"]), np.fmax(high, rest["estimate"])
                worst = np.fmax(worst, rest["p"])
            pooled |= {"loo_low": low, "loo_high": high, "loo_p": worst}
        few = pooled["k"] < self.min_cohorts
        for name in pooled.keys() - {"k", "n"}:
            pooled[name][few] = np.nan
        return pooled

    def _without(self, block: Block, chosen: Mask, cohort: int) -> dict[str, Floats]:
        rest = self._pool(block, _but(chosen, cohort))
        return {name: np.where(_usable(block, cohort), rest[name], np.nan) for name in ("estimate", "se", "p")}

    def given(self, name: str, block: Block) -> Floats:
        """The cohorts' own estimates or standard errors as they were pooled (test × cohort)."""
        return np.where(_usable(block), getattr(self._corrected(block), name), np.nan).T

    def without(self, name: str, block: Block) -> Floats:
        """A pooled variable with each cohort left out in turn (test × cohort)."""
        block = self._corrected(block)
        return np.column_stack([self._without(block, self.groups[0], at)[name] for at in range(len(block.se))])

    def direction(self, block: Block) -> np.ndarray:
        """The cohorts' signs as one text, as METAL writes it (test × group)."""
        signs = np.where(_usable(block), np.sign(self._corrected(block).estimate), 2).astype(np.int8)
        letters = np.frombuffer(b"0+?-", np.uint8)[signs]
        words = [np.ascontiguousarray(letters[chosen].T).view(f"S{chosen.sum()}")[:, 0] for chosen in self.groups]
        return np.column_stack([each.astype(str).astype(object) for each in words])


def _selections(groups: Mask, leave_one_out: bool) -> list[Mask]:
    """Each choice of cohorts that will be pooled."""
    fewer = [_but(chosen, cohort) for chosen in groups for cohort in np.flatnonzero(chosen).tolist() if leave_one_out]
    return [*groups, *fewer]


def _but(chosen: Mask, cohort: int) -> Mask:
    return chosen & (np.arange(len(chosen)) != cohort)


def _side_by_side(columns: list[Floats]) -> Floats:
    return columns[0][:, None] if len(columns) == 1 else np.stack(columns, axis=1)


def _usable(block: Block, cohort: Any = slice(None)) -> Mask:
    return np.isfinite(block.estimate[cohort]) & np.isfinite(block.se[cohort]) & (block.se[cohort] > 0)


def pool_rows(pooling: Pooling, reader: Reader, rows: Positions) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Pool all ``rows`` a block at a time, and gather what ``pooling`` returns for each."""
    spans = batches(len(rows), reader.block_rows)
    values: dict[str, np.ndarray] = {}
    counts: Any = 0

    def receive(number: int, pooled: tuple[dict[str, Floats], np.ndarray]) -> None:
        nonlocal counts
        for name, array in pooled[0].items():
            width = len(array) // len(rows[spans[number]])
            if name not in values:
                values[name] = np.empty((len(rows) * width, array.shape[1]), np.int32 if name == "k" else float)
            values[name][spans[number].start * width : spans[number].stop * width] = array
        counts = counts + pooled[1]

    reader.work(pooling, reader.spans(rows)).deliver(receive, "meta")
    return values, counts


def on_demand(
    kernel: Callable[[Block], np.ndarray],
    reader: Reader,
    rows: Positions,
    shape: tuple[int, ...],
    token: str,
    dtype: Any = float,
) -> Any:
    """``kernel`` of each block, as an array of ``shape``; a lazy one, if it would grow with the cohorts."""
    source = _Derived(kernel, reader, rows, shape, token, np.dtype(dtype))
    return source.take(np.arange(len(rows))) if len(rows) * reader.factors.size <= _KEPT_VALUES else lazy_array(source)


@dataclass(frozen=True)
class _Derived:
    """An ``engine.Source``."""

    kernel: Callable[[Block], np.ndarray]
    reader: Reader
    rows: Positions
    shape: tuple[int, ...]
    token: str
    dtype: np.dtype
    chunk_rows = 1

    @property
    def block_rows(self) -> int:
        return self.reader.block_rows

    def take(self, rows: Positions) -> np.ndarray:
        if not len(rows):
            return np.empty((0, *self.shape[1:]), self.dtype)
        return self.kernel(self.reader.read(self.rows[rows])).reshape(len(rows), *self.shape[1:])
