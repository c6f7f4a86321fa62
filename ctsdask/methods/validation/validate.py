"""The one entry to the three kinds of validation."""

from collections.abc import Iterable
from typing import Any, Unpack

import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import Names
from ctsdask.engine.scheduler import running
from ctsdask.inputs.effects import SeveralEffects
from ctsdask.methods.clocks.predict import Clocks
from ctsdask.methods.phenotype_test import ModelOptions, split_options
from ctsdask.methods.validation.overlap import overlap
from ctsdask.methods.validation.replication import replication
from ctsdask.methods.validation.specificity import specificity

_TAKES = {
    "specificity": {"clocks", "target", "sorted", "controls", "where", "by", "classic"},
    "replication": {
        "cohorts",
        "result",
        "cell_type",
        "fdr",
        "allow",
        "phenotype",
        "fractions",
        *ModelOptions.__annotations__,
    },
    "overlap": {"result", "cell_type", "fdr", "allow"},
}
_MEANING = {
    "specificity": "a clock's specificity (--target)",
    "replication": "hits in other cohorts (--in)",
    "overlap": "the overlap of hits; add --in for another cohort, or --target for a clock's specificity",
}


def validate(
    data: SeveralEffects,
    *,
    cohorts: SeveralEffects | None = None,
    target: Names = None,
    clocks: Clocks | None = None,
    sorted: Names = None,
    controls: str | Iterable[str] | None = None,
    result: Names = None,
    cell_type: Names = None,
    fdr: float | None = None,
    phenotype: str | None = None,
    fractions: Any = None,
    allow: Names = None,
    **options: Unpack[ModelOptions],
) -> xr.Dataset:
    """Check clocks or hits across cohorts, in one of three ways.

    ``validate(ages, target=...)``, specificity: does a clock track age better in the cohorts of its target?
    ``validate(effects, cohorts=...)``, replication: does the mean β of the hyper and hypo hits move that way in others?
    ``validate(effects)``, overlap: do cohorts, or cell types, have the same hits, in the same direction?

    Parameters
    ----------
    data
        For specificity, results of ``predict``, or cohorts or stores to score with ``clocks``. Otherwise effects
        by CpG, as ``meta`` takes them; for replication, those of one cohort or a pooled result.
    cohorts
        Cohorts or stores in which to replicate.
    target, sorted
        The cohorts of the target cell type or tissue, and those of sorted cells: names, or ``COLUMN=VALUE``.
    controls
        Conditions like ``where``, which hold in those cohorts that have their column.
    result, cell_type, fdr
        The result in the stores, the cell types to take, and the FDR of a hit: 0.05 by default.
    phenotype, fractions, options
        The model in which to replicate, as for ``ewas``; by default the phenotype is that of the effects.
    allow
        As for ``meta``.

    Returns
    -------
    Specificity: ``r`` and ``n`` by cohort and clock; by clock the ``estimate`` of the target's lead, ``se``, ``t``,
    ``df``, ``p`` and ``fdr``.
    Replication: Effects on the sets' mean β by cohort, cell_type and direction, with ``r``, ``hits`` and ``agrees``.
    Overlap: by ``pair``, what ``enrich`` gives, and ``concordant`` and ``concordance_p``.
    """
    terms, run = split_options(options)
    named = {"cohorts": cohorts, "target": target, "clocks": clocks, "sorted": sorted, "controls": controls}
    named |= {"result": result, "cell_type": cell_type, "fdr": fdr, "phenotype": phenotype, "fractions": fractions}
    given: dict[str, Any] = {
        key: value for key, value in (named | terms | {"allow": allow}).items() if value is not None
    }
    check = "specificity" if target is not None else "replication" if cohorts is not None else "overlap"
    if unused := [key for key in given if key not in _TAKES[check]]:
        flag = "in" if unused[0] == "cohorts" else unused[0].replace("_", "-")
        raise InputError(f"--{flag} has no part in checking {_MEANING[check]}.")
    checks: dict[str, Any] = {"specificity": specificity, "replication": replication, "overlap": overlap}
    with running(**run):
        return checks[check](data, **given)
