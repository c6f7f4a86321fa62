"""The analyses that apply clocks."""

from typing import TYPE_CHECKING, Annotated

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
    Required,
    Scheduler,
    Time,
    Where,
    Workers,
)
from ctsdask.core.outcomes import outcome_mistakes
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Output, Takes, analysis
from ctsdask.methods.cell_types.analyses import Fractions, Merge
from ctsdask.methods.clocks.options import (
    Clocks,
    Controls,
    Immune,
    Measure,
    MinCoverage,
    Missing,
    Normalise,
    OwnFractions,
    Probes,
    Scale,
    Sorted,
)

if TYPE_CHECKING:
    import xarray as xr


def _without_any_age(ages: "xr.Dataset") -> str | None:
    if (ages["reason"] == "").any():
        return None
    why = f"{ages['sample'].values[0]} by {ages['clock'].values[0]}: {ages['reason'].values[0, 0]}"
    what = "an age" if "dnam_age" in ages else "a score"
    return f"No sample has {what} ({why}). Choose clocks whose CpGs are measured; --clocks all tries each."


EL_KHOURY = "El Khoury et al. 2019, Genome Biology, doi:10.1186/s13059-019-1810-4"


@analysis(takes=Takes.COHORT, gives=Gives.AGES, chapter="Clocks", display="ages", failure=_without_any_age)
def predict(
    cohort: Cohort,
    *,
    clocks: Clocks,
    missing: Missing = "fill",
    min_coverage: MinCoverage = 0.8,
    sorted: Sorted = False,
    scale: Scale = "cohort",
    normalise: Normalise = False,
    fractions: OwnFractions | None = None,
    merge: Merge = None,
    where: Where = None,
    by: By = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Predict DNAm ages and other scores with published or trained clocks.

    Only the clocks' CpGs are read. Samples are chosen before standardising, and the groups of ``by`` are filled and
    standardised apart. So, always, are different tissues and combined cohorts.

    Returns
    -------
    Scores: ``dnam_age``, ``coverage`` (by weight), ``cpg_coverage`` and ``reason``, by sample and clock. Along
    clock, ``unit`` and ``relative``: whether only differences within the cohort have a meaning. With an intrinsic
    clock, ``own_fraction`` (sample × clock × own_type) has the fractions that each clock was standardised on.
    A clock that is not of age gives ``score`` in place of ``dnam_age``; ``is_age`` then says which is which.

    Examples
    --------
    >>> clock = cts.train(cts.simulate(500, 100), features="all", folds=3)
    >>> ages = cts.predict(cts.simulate(500, 40, seed=1), clocks=clock)
    >>> dict(ages["dnam_age"].sizes)
    {'sample': 40, 'clock': 1}
    """
    options = Options(locals())
    from ctsdask.methods.clocks.predict import predict_ages

    return predict_ages(cohort, options)


@analysis(takes=Takes.COHORT, gives=Gives.DATASET, chapter="Clocks", display="acceleration", held_out=True)
def accel(
    data: Annotated[Cohort, "A cohort, or the result of ``predict``, which needs no ``clocks``."],
    *,
    clocks: Annotated[Clocks, Required] | None = None,
    measure: Measure = None,
    controls: Controls = None,
    fractions: Annotated[Fractions, "For ieaa: blood cell fractions."] | None = None,
    merge: Merge = None,
    immune: Immune = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    age_model: AgeModel = None,
    donor: Donor = None,
    missing: Missing | None = None,
    min_coverage: MinCoverage | None = None,
    sorted: Sorted = False,
    scale: Scale | None = None,
    normalise: Normalise = False,
    where: Where = None,
    by: By = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Give each sample's age acceleration.

    Combined cohorts are always fitted apart. To test acceleration against a phenotype, use ``associate``.
    Scores have none, except for telomere length and cell divisions, which move steadily with age.

    Returns
    -------
    Scores: ``acceleration`` (sample × clock × measure) with each measure's ``formula``, and ``dnam_age``.
    For ``delta`` and ``control``, ``attrs["means"]`` lists each cohort's mean with its test against 0.

    Examples
    --------
    >>> clock = cts.train(cts.simulate(500, 100), features="all", folds=3)
    >>> result = cts.accel(cts.simulate(500, 40, seed=1), clocks=clock, measure="residual,delta")
    >>> dict(result["acceleration"].sizes)
    {'sample': 40, 'clock': 1, 'measure': 2}
    """
    options = Options(locals())
    from ctsdask.methods.clocks.accel import measure_acceleration

    return measure_acceleration(data, options)


@analysis(
    takes=Takes.COHORT,
    gives=Gives.EFFECTS,
    chapter="Associations",
    display="associations",
    held_out=True,
    plan_mistakes=outcome_mistakes,
)
def associate(
    data: Annotated[Cohort, "A cohort, or the result of ``predict``, ``accel`` or ``deconvolve``."],
    *,
    phenotype: Phenotype | None = None,
    time: Time = None,
    event: Event = None,
    clocks: Clocks | None = None,
    fractions: Annotated[Fractions, "Adjust the clocks for these; without ``clocks``, test them."] | None = None,
    merge: Merge = None,
    baseline: Baseline = None,
    interaction: Interaction = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    age_model: AgeModel = None,
    donor: Donor = None,
    batches: Batches = None,
    classic: Classic = False,
    missing: Missing | None = None,
    min_coverage: MinCoverage | None = None,
    sorted: Sorted = False,
    scale: Scale | None = None,
    normalise: Normalise = False,
    where: Where = None,
    by: By = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Test clocks or cell fractions against a phenotype or survival, with age in the model.

    DNAm age ~ phenotype + age + covariates is the test of delta, residual and control acceleration alike. With
    ``fractions`` in the model too, it is the test of ieaa. An intrinsic clock is always adjusted for the fractions
    that it was scored with, unless the test is classic. With an ``age_model`` of none, what is tested is
    DNAm age − age, which anything that tracks age confounds.

    Returns
    -------
    Effects by clock or by cell_type: ``estimate``, ``se``, ``t``, ``df``, ``p``, ``n``, and ``fdr`` over all the
    tests of the call. Clocks also have their ``slope`` on age, and the ``sd`` of their residuals; and
    ``trained_on`` marks any that was trained on this cohort, for ``meta`` to leave out. Three or more levels add the
    dimension ``term``, and ``joint_p`` and ``joint_fdr``. With ``time`` and ``event`` the ``estimate`` is a Cox model's
    log hazard ratio, beside ``events``, ``hazard_ratio`` and ``hazard_ratio_per_sd``, each with ``_low`` and ``_high``.

    Examples
    --------
    >>> cohort = cts.simulate(500, 100)
    >>> effects = cts.associate(cohort, phenotype="age", fractions=cohort["fraction"])
    >>> bool(effects["estimate"].sel(cell_type="neuronal") < 0)
    True
    """
    options = Options(locals())
    from ctsdask.methods.clocks.associate import associate_scores

    return associate_scores(data, options)


@analysis(
    takes=Takes.COHORT,
    gives=Gives.DATASET,
    cites=(EL_KHOURY,),
    chapter="Clocks",
    display="diagnostics",
    outputs=(
        Output(
            "figures",
            "Draw the figures here, and write tables by CpG and sample.",
            folder="methods.clocks.diagnostic_files:write_diagnostics",
        ),
    ),
)
def diagnose(
    cohort: Cohort,
    *,
    clocks: Clocks,
    probes: Probes = None,
    phenotype: Annotated[Phenotype, "Test it with and without age, as a check for confounding."] | None = None,
    baseline: Baseline = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    age_model: AgeModel = None,
    donor: Donor = None,
    batches: Batches = None,
    classic: Classic = False,
    fractions: OwnFractions | None = None,
    merge: Merge = None,
    missing: Missing | None = None,
    min_coverage: MinCoverage | None = None,
    sorted: Sorted = False,
    scale: Scale | None = None,
    normalise: Normalise = False,
    where: Where = None,
    by: Annotated[str | None, Option("Refused: choose one group with ``where``.", in_help=False)] = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Show how clocks behave in a cohort: bias, CpGs and suspect samples.

    Returns
    -------
    A Dataset whose variables docs/acceleration.md lists: by clock; by clock and ``age_band``; by sample and
    clock; by cpg and clock; by clock and ``other_clock``; and, with a phenotype, by clock and ``model``.

    Examples
    --------
    >>> clock = cts.train(cts.simulate(500, 100), features="all", folds=3)
    >>> diagnostics = cts.diagnose(cts.simulate(500, 60, seed=1), clocks=clock)
    >>> diagnostics["r"].item() > 0.5
    True
    """
    options = Options(locals())
    from ctsdask.methods.clocks.diagnose import diagnose_clocks

    return diagnose_clocks(cohort, options)
