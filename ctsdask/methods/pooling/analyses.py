"""The analysis that pools effects across cohorts."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from ctsdask.core import choices
from ctsdask.core.names import Names
from ctsdask.core.options import (
    Baseline,
    Classic,
    Exclude,
    Option,
    Quiet,
    Refers,
    SavedResult,
    Scheduler,
    Workers,
)
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Output, PlannedStep, Takes, analysis

if TYPE_CHECKING:
    import xarray as xr

    from ctsdask.inputs.effects import SeveralEffects

Effects = Annotated[
    "SeveralEffects",
    Option("Those inputs, or the results themselves. A dict gives the cohorts other names.", "TABLE|STORE..."),
]
Model = Annotated[
    str,
    Option(
        "Random effects by REML or by DerSimonian and Laird, or a fixed effect.",
        more="In R, ``method`` of ``metafor::rma``.",
        choices=choices.MODELS,
    ),
]
HartungKnapp = Annotated[
    bool,
    Option(
        "Use Hartung and Knapp's test in place of the average over τ².",
        more='In R, ``test = "knha"``. Unless ``classic``, it never narrows an interval.',
    ),
]
Correct = Annotated[
    str | None,
    Option(
        "First correct each cohort's inflation by genomic control, or its bias and inflation by bacon.",
        more="It is done in each cell type, and needs whole results by CpG.",
        choices=("gc", "bacon"),
    ),
]
LeaveOneOut = Annotated[bool, Option("Pool again without each cohort in turn.")]
Subgroups = Annotated[
    str | os.PathLike[str] | Mapping[str, Any] | None,
    Option(
        "Also pool within these groups of cohorts, and compare them.",
        "COLUMN|FILE",
        more="A column that has one value in each cohort, or a dict or file that gives each cohort's subgroup.",
        refers=Refers.LABEL | Refers.FILE,
    ),
]
PerSd = Annotated[bool, Option("Give each clock's effect per standard deviation of it in the cohort.")]
PooledBaseline = Annotated[
    Baseline,
    Option("The level to compare with; by default the first cohort's. Opposite contrasts are reversed.", "LEVEL"),
]
TableValues = Annotated[
    str | None,
    Option("The scale of the tables that do not state theirs. Scales are never mixed.", choices=choices.VALUES),
]
MinCohorts = Annotated[int, Option("Give no estimate for a test that fewer cohorts have.", "K")]
Allow = Annotated[
    Names,
    Option(
        "Go on where inputs differ so, or share people.",
        more="``phenotype`` allows other names of it or its levels, ``panel`` other cell types, and ``overlap`` shared "
        "samples or donors. ``training`` keeps a clock's test in a cohort that it was trained on.",
        many="list",
        choices=choices.DIFFERENCES,
    ),
]


def _by_cohort(pooled: "xr.Dataset") -> "xr.Dataset":
    return pooled[[name for name, array in pooled.items() if "cohort" in array.dims]]


def _nothing_to_pool(step: PlannedStep) -> Iterator[str]:
    if len(step.inputs) == 1 and "by" not in step.source_options:
        yield f"{step.source!r} has only the cohort {step.inputs[0]!r}, so there is nothing to pool."


@analysis(
    takes=Takes.RESULTS,
    of=(Gives.CPG_EFFECTS, Gives.EFFECTS),
    gives=Gives.POOLED,
    chapter="Meta-analysis",
    display="pooled",
    plot="forest",
    outputs=(Output("out_cohorts", "Write a table with a row for each cohort and test.", table=_by_cohort),),
    plan_mistakes=_nothing_to_pool,
)
def meta(
    effects: Effects,
    *,
    result: SavedResult = None,
    model: Model = "reml",
    classic: Classic = False,
    hartung_knapp: HartungKnapp = False,
    correct: Correct = None,
    leave_one_out: LeaveOneOut = False,
    subgroups: Subgroups = None,
    per_sd: PerSd = False,
    baseline: PooledBaseline = None,
    values: TableValues = None,
    min_cohorts: MinCohorts = 1,
    exclude: Exclude = None,
    allow: Allow = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Pool effects across cohorts.

    Inputs are stores, summary files from ``share``, and tables with an estimate and its standard error. One with
    several cohorts will do. Each CpG, cell type or clock is pooled by inverse variance, over the cohorts that have it.

    By default the test allows for the cohorts' degrees of freedom, and averages over the values of τ² that the data
    leave open. ``classic`` takes τ² and each standard error as known, as metafor and METAL do.

    Returns
    -------
    Effects, with ``ci_low``, ``ci_high``, ``tau2``, ``q``, ``q_p``, ``i2``, ``k`` and ``direction``. Along ``cohort``
    too: ``cohort_estimate`` and ``cohort_se``, ``inflation`` for CpGs, and ``slope`` for clocks. ``subgroups`` adds
    the dimension ``subgroup``, ``subgroup_q`` and ``subgroup_p``. ``leave_one_out`` adds ``loo_low``, ``loo_high`` and
    ``loo_p``, and by cohort ``without_estimate``, ``without_se`` and ``without_p``. In a large result, ``direction``
    and what is by CpG and cohort are lazy, and read the inputs again. The attribute ``inference`` is
    ``"calibrated"`` or ``"classic"``.

    Results of ``celldmc`` are also pooled with their cell types together, in ``joint_estimate``, ``joint_se``,
    ``joint_widening``, ``correlation``, ``joint_p`` and ``joint_fdr``. ``correct`` adds ``null_mean``, ``null_sd`` and
    ``inflation_after`` by cohort.

    Examples
    --------
    >>> effects = [cts.ewas(cts.simulate(500, 60, seed=seed), phenotype="age") for seed in range(3)]
    >>> pooled = cts.meta(effects)
    >>> int(pooled["k"].max())
    3
    """
    options = Options(locals())
    from ctsdask.methods.pooling.meta import pool_effects

    return pool_effects(effects, options)
