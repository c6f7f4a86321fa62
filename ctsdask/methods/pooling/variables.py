"""The variables of a pooled result, with their dimensions."""

import math
from functools import partial
from typing import Any

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.notes import note
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.inflation import inflation
from ctsdask.kernels.tails import benjamini_hochberg, simes
from ctsdask.methods.pooling import comparable
from ctsdask.methods.pooling.blocks import Pooling, on_demand
from ctsdask.methods.pooling.joint import Joint
from ctsdask.methods.pooling.reading import Reader
from ctsdask.methods.pooling.stack import Stack

Variable = tuple[tuple[str, ...], Any]

_ORDER = ("estimate", "se", "t", "df", "p", "fdr", "n", "ci_low", "ci_high", "tau2", "q", "q_p", "i2", "k")
_RATIOS = {"": "estimate", "_low": "ci_low", "_high": "ci_high"}


def add_tests(values: dict[str, Floats], stack: Stack, per_sd: bool) -> None:
    """Add what follows from all the pooled ``values`` (test × group): the FDRs, joint tests and hazard ratios."""
    p, by_cpg = values["p"], "cpg" in stack.cpgs.dims
    values["fdr"] = _fdr(p.reshape(-1, p.shape[1] * math.prod(stack.shape)) if by_cpg else p)
    if "term" in stack.labels and not (by_cpg and "cell_type" in stack.labels):
        values["joint_p"] = np.column_stack([simes(group.reshape(-1, stack.shape[-1]).T) for group in p.T])
    if "joint_p" in values:
        values["joint_fdr"] = _fdr(values["joint_p"])
    if by_cpg and (times := stack.cpgs_tested / stack.cpgs.sizes["cpg"]) > 1:
        note(
            f"Only CpGs with a small p were given, so the FDR counts the {stack.cpgs_tested:,} or so that were tested."
        )
        values |= {name: np.minimum(values[name] * times, 1) for name in values.keys() & {"fdr", "joint_fdr"}}
    if not by_cpg and any(map(comparable.is_cox, stack.cohorts)):
        ratio = "hazard_ratio_per_sd" if per_sd else "hazard_ratio"
        with np.errstate(over="ignore"):
            values |= {ratio + end: np.exp(values[name]) for end, name in _RATIOS.items()}


def by_test(
    values: dict[str, Floats], stack: Stack, pooling: Pooling, reader: Reader, rows: Positions, token: str
) -> dict[str, Variable]:
    """The pooled ``values``, and those that are read on demand. ``token`` is equal only where they are."""
    # Effects that are not by CpG have been pooled as one row, and those without subgroups as one group.
    keys, shape, by_cpg = ("cpg", *stack.labels), (len(rows), *stack.shape), "cpg" in stack.cpgs.dims
    groups, cohorts = pooling.groups.shape

    def labelled(name: str, last: str, array: Any) -> Variable:
        sizes = {dim: size for dim, size in zip(keys, shape, strict=True) if dim not in _lacks(name, by_cpg)}
        dims, array = (*sizes, last), array.reshape(*sizes.values(), -1)
        if last == "subgroup" and array.shape[-1] == 1:
            dims, array = dims[:-1], array[..., 0]
        return (dims, array) if by_cpg else (dims[1:], np.asarray(array[0]))

    pooled = {name: values[name] for name in dict.fromkeys([*_ORDER, *values])}
    pooled["direction"] = on_demand(pooling.direction, reader, rows, (*shape, groups), token, object)
    variables = {name: labelled(name, "subgroup", array) for name, array in pooled.items()}
    later = {f"cohort_{name}": partial(pooling.given, name) for name in ("estimate", "se")}
    if pooling.leave_one_out:
        later |= {f"without_{name}": partial(pooling.without, name) for name in ("estimate", "se", "p")}
    for name, kernel in later.items():
        variables[name] = labelled(
            name, "cohort", on_demand(kernel, reader, rows, (*shape, cohorts), f"{token}/{name}")
        )
    return variables


def by_cohort(stack: Stack, pooling: Pooling, histograms: np.ndarray) -> dict[str, Variable]:
    """What describes each cohort. The ``histograms`` are of its z as they were pooled."""
    arrays = {"inflation": inflation(histograms)} if "cpg" in stack.cpgs.dims else {}
    if correction := pooling.correction:
        found = {"inflation": correction.inflation, "null_mean": correction.mean, "null_sd": correction.sd}
        after = {"inflation_after": arrays["inflation"]}
        arrays = {name: array[:, : correction.labels] for name, array in found.items()} | after
    arrays |= {name: stack.by_cohort(name) for name in ("slope", "sd") if "clock" in stack.labels}
    if (trained := comparable.trained_on(stack)).any():
        arrays["trained_on"] = trained.astype(float)
    dims, shape = ("cohort", *stack.labels), (len(stack.cohorts), *stack.shape)
    return {name: (dims, array.reshape(shape)) for name, array in arrays.items()}


def correlation(stack: Stack, joint: Joint) -> Variable:
    present = {"term": "term" in stack.labels, "subgroup": len(joint.models) > 1}
    dims = ("cell_type", "other_type", *(dim for dim, there in present.items() if there))
    return dims, joint.correlation[:, :, *(slice(None) if there else 0 for there in present.values())]


def _lacks(name: str, by_cpg: bool) -> list[str]:
    """The dimensions of the estimate that a variable does not have."""
    if name in ("joint_p", "joint_fdr"):
        return ["cell_type", "term"] if by_cpg else ["term"]
    return ["cell_type"] if name == "joint_widening" else []


def _fdr(p: Floats) -> Floats:
    """Each column is a family."""
    fdr = np.empty_like(p)

    def adjust(column: int) -> None:
        fdr[:, column] = benjamini_hochberg(np.ascontiguousarray(p[:, column]))

    on_threads([partial(adjust, column) for column in range(p.shape[1])])
    return fdr
