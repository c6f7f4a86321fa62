"""The tests of each CpG against a phenotype."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from ctsdask.core.choices import VALUES
from ctsdask.core.errors import InputError
from ctsdask.core.options import (
    AgeModel,
    Baseline,
    Batches,
    By,
    Categorical,
    Classic,
    Cohort,
    Covariates,
    Donor,
    Event,
    Exclude,
    Interaction,
    Numeric,
    Option,
    Phenotype,
    Quiet,
    Scheduler,
    Time,
    Values,
    Where,
    Workers,
)
from ctsdask.core.outcomes import outcome_mistakes
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, PlannedStep, Takes, analysis
from ctsdask.methods.cell_types.analyses import Fractions, Merge
from ctsdask.methods.components.analyses import Latent, latent_mistakes

if TYPE_CHECKING:
    import xarray as xr

_ONLY_BETA = (
    "CellDMC cannot test M-values: a tissue's β is the mean of its cell types' β, weighted by their fractions, and "
    "that does not hold of M. Leave the values at beta, or test M-values with ewas."
)


def _celldmc_mistakes(step: PlannedStep) -> Iterator[str]:
    if str(step.options.get("values")).casefold() == "m":
        yield _ONLY_BETA
    yield from latent_mistakes(step)


def _ewas_mistakes(step: PlannedStep) -> Iterator[str]:
    yield from outcome_mistakes(step)
    yield from latent_mistakes(step)


@analysis(
    takes=Takes.COHORT,
    gives=Gives.CPG_EFFECTS,
    cites=("Zheng et al. 2018, Nature Methods, doi:10.1038/s41592-018-0213-x",),
    chapter="Differential methylation",
    display="cpg_tests",
    plan_mistakes=_celldmc_mistakes,
)
def celldmc(
    cohort: Cohort,
    *,
    phenotype: Phenotype,
    fractions: Annotated[Fractions, "The cell types to test in."],
    merge: Merge = None,
    baseline: Baseline = None,
    interaction: Interaction = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    age_model: AgeModel = None,
    donor: Donor = None,
    batches: Batches = None,
    latent: Latent = None,
    classic: Classic = False,
    values: Annotated[
        Values, Option("Only beta, on which cells mix linearly.", choices=VALUES, in_help=False)
    ] = "beta",
    where: Where = None,
    by: By = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Test each CpG against a phenotype, within each cell type.

    Each CpG is fitted on the samples that it has: β = Σ μₜ fₜ + Σ γₜ fₜ x + covariates, and each γₜ is tested.
    By default the covariates of people act within each type too, and the standard errors hold under unequal and skewed
    noise; docs/calibration.md has the method. ``classic`` is plain least squares, with only the terms named and age.

    Returns
    -------
    Effects: ``estimate``, ``se``, ``t``, ``df``, ``p`` and ``fdr`` (within each type) by cpg and cell_type;
    ``n``, ``joint_p`` and ``joint_fdr`` by cpg, as is a classic ``df``; ``detectable`` by cell_type; the
    ``correlation`` of the types' estimates. ``by`` adds the dimension ``cohort``, and three or more levels ``term``.
    Donors or chips add ``bulk_widening`` by cpg.

    Notes
    -----
    ``cohort``, ``phenotype``, ``fractions`` and ``covariates`` are ``beta.m``, ``pheno.v``, ``frac.m`` and ``cov.mod``
    of ``EpiDISH::CellDMC``.

    Examples
    --------
    >>> cohort = cts.simulate(500, 100)
    >>> effects = cts.celldmc(cohort, phenotype="age", fractions=cohort["fraction"], covariates="sex")
    >>> dict(effects["fdr"].sizes)
    {'cpg': 500, 'cell_type': 3}
    """
    options = Options(locals())
    from ctsdask.methods.differential.scan import regress_cpgs

    if values == "m":
        raise InputError(_ONLY_BETA)
    if fractions is None:
        raise InputError("CellDMC needs cell fractions. Give --fractions, or use ewas for the tissue as a whole.")
    return regress_cpgs("celldmc", cohort, options, by_type=True)


@analysis(
    takes=Takes.COHORT,
    gives=Gives.CPG_EFFECTS,
    chapter="Differential methylation",
    display="cpg_tests",
    plan_mistakes=_ewas_mistakes,
)
def ewas(
    cohort: Cohort,
    *,
    phenotype: Phenotype | None = None,
    time: Time = None,
    event: Event = None,
    fractions: Fractions | None = None,
    merge: Merge = None,
    baseline: Baseline = None,
    interaction: Interaction = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    age_model: AgeModel = None,
    donor: Donor = None,
    batches: Batches = None,
    latent: Latent = None,
    classic: Classic = False,
    values: Values = "beta",
    where: Where = None,
    by: By = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Test each CpG against a phenotype or survival, in the tissue as a whole.

    Each CpG is fitted on the samples that it has, adjusted for age, batches, and any fractions and covariates. By
    default the standard errors hold under unequal and skewed noise; with ``classic`` the fit is that of R's lm.
    With ``time`` and ``event`` each CpG is a term of a Cox model with Efron's ties, as in R's coxph.

    Returns
    -------
    Effects: ``estimate``, ``se``, ``t``, ``df``, ``p``, ``fdr`` and ``n`` by cpg, and the number ``detectable``.
    ``by`` adds the dimension ``cohort``. Three or more levels add ``term``, and ``joint_p`` and ``joint_fdr`` by cpg.
    A Cox model's ``estimate`` is the log hazard ratio per unit; it adds ``events``, ``sd`` and ``hazard_ratio_per_sd``.

    Examples
    --------
    >>> cohort = cts.simulate(500, 100)
    >>> effects = cts.ewas(cohort, phenotype="diagnosis", fractions=cohort["fraction"], where="age>=30")
    >>> list(cts.to_table(effects))[:7]
    ['cpg', 'estimate', 'se', 't', 'df', 'p', 'fdr']
    """
    options = Options(locals())
    from ctsdask.methods.differential.scan import regress_cpgs

    return regress_cpgs("ewas", cohort, options, by_type=False)
