"""The analysis of which cell types change at each CpG."""

from typing import TYPE_CHECKING, Annotated

from ctsdask.core.options import Option, Quiet, SavedResult, Scheduler, Workers
from ctsdask.core.registry import Gives, Output, Takes, analysis

if TYPE_CHECKING:
    import xarray as xr

    from ctsdask.inputs.effects import EffectsLike

Effects = Annotated[
    "EffectsLike",
    Option("A result of ``celldmc`` or of its ``meta``, a store with such a ``result``, or a summary file.", "STORE"),
]


@analysis(
    takes=Takes.RESULT,
    of=(Gives.CPG_EFFECTS, Gives.POOLED),
    gives=Gives.PINPOINTED,
    saved_beside=True,
    cites=(
        "Stephens 2017, Biostatistics, doi:10.1093/biostatistics/kxw041",
        "Urbut et al. 2019, Nature Genetics, doi:10.1038/s41588-018-0268-8",
    ),
    chapter="Pinpointed cell types",
    display="pinpointed",
    plot="patterns",
    outputs=(Output("patterns", "Write how often each pattern occurs.", lambda result: result[["share", "found"]]),),
)
def pinpoint(
    effects: Effects,
    *,
    result: SavedResult = None,
    allow_component: Annotated[
        bool, Option("Go on although a component of β goes with the phenotype, where that is biology and no batch.")
    ] = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Find in which cell types each CpG changes, by learning from all the CpGs which patterns of types occur.

    It needs no β, only CellDMC's estimates of 2 to 12 types. Give it all the CpGs that were tested, not just the hits.
    docs/pinpoint.md says what it assumes.

    Returns
    -------
    By cpg and cell_type: the posterior mean ``estimate`` and sd ``se``; ``lfsr``, the probability that the effect is
    none or of the other sign; ``fdr``, its running mean within the type; and ``specific``, the probability that only
    this type changes. By ``pattern`` of types: the ``share`` of all CpGs that have it, and how many were ``found``
    with hits in just those types. ``cohort`` and ``term`` stay as in the input.

    Examples
    --------
    >>> cohort = cts.simulate(2000, 200)
    >>> effects = cts.celldmc(cohort, phenotype="age", fractions=cohort["fraction"])
    >>> list(cts.to_table(cts.pinpoint(effects)))[:7]
    ['cpg', 'cell_type', 'estimate', 'se', 'lfsr', 'fdr', 'specific']
    """
    from ctsdask.methods.pinpointing.pinpoint import pinpoint_types

    return pinpoint_types(effects, result, allow_component)
