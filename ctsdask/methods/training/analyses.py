"""The analyses that train clocks."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

from ctsdask.core import choices
from ctsdask.core.names import as_list
from ctsdask.core.options import (
    AgeModel,
    Baseline,
    Categorical,
    Covariates,
    Donor,
    Exclude,
    Numeric,
    Option,
    Quiet,
    Refers,
    Scheduler,
    Seed,
    Where,
    Workers,
)
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Output, PlannedStep, Takes, analysis
from ctsdask.methods.cell_types.analyses import Fractions, Merge

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from ctsdask.inputs.cohorts import Cohorts
    from ctsdask.kinds.clock import Clock
    from ctsdask.methods.cell_types.fractions import FractionsLike
    from ctsdask.methods.training.cohorts import Restriction

Training = Annotated[
    "Cohorts", Option("A cohort or a store, or several, which are combined on their shared CpGs.", "STORE...")
]
Features = Annotated[
    str, Option("The target's DMCTs in one cell type, its DMCs, or every CpG.", choices=("dmct", "dmc", "all"))
]
TargetColumn = Annotated[
    str,
    Option(
        "What to predict; by default age. Any other column, of numbers or two levels, gives a score.",
        "COLUMN",
        refers=Refers.COLUMN,
    ),
]
TargetBaseline = Annotated[
    Baseline,
    Option("The target's level that scores low; by default the control.", "LEVEL", refers=Refers.LEVEL, of="target"),
]
Transform = Annotated[
    str | None,
    Option("Fit Horvath's transform of age, a logarithm up to 20 years, as suits children.", choices=("log-linear",)),
]
CellType = Annotated[str | None, Option("Whose DMCTs to use.", "TYPE")]
Choose = Annotated[
    str,
    Option(
        "Find the DMCTs by CellDMC's test, by pinpoint, or keep those of pinpoint that change in that type alone.",
        choices=("celldmc", "pinpoint", "specific"),
    ),
]
Kind = Annotated[
    str, Option("Weigh β (the default), or its standardised residuals on the fractions.", choices=choices.CLOCK_KINDS)
]
Alpha = Annotated[float, Option("From 0 (ridge) to 1 (lasso), as in glmnet.", "A", bounds=(0, 1))]
Fdr = Annotated[float | None, Option("Choose the CpGs under this FDR; by default 0.05.", "Q")]
Top = Annotated[
    int | None,
    Option("Choose so many of the best CpGs, whatever their FDR unless ``fdr`` is given.", "N", bounds=(1, None)),
]
Folds = Annotated[
    int | str,
    Option(
        "How many, or a column that names them.",
        "N|COLUMN",
        more="In R, ``nfolds`` or ``foldid``.",
        refers=Refers.COLUMN,
    ),
]
FoldDonor = Annotated[Donor, "Keep each one's samples in one fold; by default a column called donor or the like."]
RestrictTo = Annotated[
    "Restriction",
    Option(
        "Use only CpGs that are in each of these. The arrays are 450k, epic, epicv2 and msa.",
        "ARRAY|STORE|FILE,...",
        more="It also takes a cohort, or the ids of the probes.",
        many="list",
        refers=Refers.COHORT | Refers.FILE | Refers.PROBE,
        words=("450k", "epic", "epicv2", "msa"),
    ),
]
SelectOn = Annotated[
    "Cohorts | None",
    Option(
        "Choose λ in this cohort, not by cross-validation. Only CpGs that it has are used.",
        "STORE",
        many="repeat",
        refers=Refers.COHORTS,
    ),
]
SelectWhere = Annotated[
    Where, Option("Choose that cohort's samples.", "CONDITION", many="repeat", refers=Refers.CONDITIONS, of="select_on")
]
SelectFractions = Annotated[
    "FractionsLike | None",
    Option(
        "That cohort's fractions, if they are not found as in training.",
        "REFERENCE|RESULT|FILE",
        refers=Refers.FRACTIONS,
        of="select_on",
    ),
]
ClockName = Annotated[
    str | None,
    Option(
        "The clock's name; by default that of its file.",
        "NAME",
        more="In Python, the default is made from the cohort's name and the options.",
        in_plans=False,
    ),
]
Validation = Annotated[
    "Cohorts",
    Option(
        "The cohorts to try the clocks in, one by one.", "STORE,...", many="list", refers=Refers.COHORTS, parse=as_list
    ),
]
Panels = Annotated[
    "FractionsLike | Mapping[str, FractionsLike]",
    Option(
        "The cell fractions of one panel, or of several.",
        "REFERENCE|RESULT|FILE",
        more="As for ``celldmc``, or a dict of panels by name. Each validation cohort's are estimated in the same "
        "way, or else found there under the same name or by sample id.",
        many="repeat",
        refers=Refers.FRACTIONS,
        parse=lambda sources: {source: source for source in sources},
    ),
]
ValidationWhere = Annotated[
    Where,
    Option("Choose the validation samples.", "CONDITION", many="repeat", refers=Refers.CONDITIONS, of="validation"),
]


def _lacking_for_dmcts(step: PlannedStep) -> Iterator[str]:
    if str(step.options.get("features")).casefold() == "dmct":
        for name in sorted({"cell_type", "fractions"} - step.options.keys()):
            yield f"To train on DMCTs it needs {name!r}."


def _by_fold(clock: "Clock") -> "pd.DataFrame":
    from ctsdask.methods.training.record import fold_table

    return fold_table(clock)


@analysis(
    takes=Takes.COHORTS,
    gives=Gives.CLOCK,
    cites=("Friedman et al. 2010, Journal of Statistical Software, doi:10.18637/jss.v033.i01",),
    chapter="Clocks",
    display="training",
    plot="tuning_curve",
    outputs=(Output("out_folds", "Write the held-out error in each fold, such as each cohort.", table=_by_fold),),
    plan_mistakes=_lacking_for_dmcts,
)
def train(
    cohort: Training,
    *,
    features: Features,
    target: TargetColumn = "age",
    baseline: TargetBaseline = None,
    transform: Transform = None,
    cell_type: CellType = None,
    choose: Choose = "celldmc",
    kind: Kind = "semi-intrinsic",
    alpha: Alpha = 0.5,
    fractions: Annotated[Fractions, "For CellDMC, the EWAS and intrinsic inputs."] | None = None,
    merge: Merge = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    age_model: AgeModel = None,
    fdr: Fdr = None,
    top: Top = None,
    folds: Folds = 10,
    donor: FoldDonor = None,
    seed: Seed = 0,
    select_on: SelectOn = None,
    select_where: SelectWhere = None,
    select_fractions: SelectFractions = None,
    restrict_to: RestrictTo = None,
    where: Where = None,
    exclude: Exclude = None,
    name: ClockName = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "Clock":
    """Train a clock of age, or a score of another trait, on one cohort or several.

    The fit is glmnet's elastic net, as in Tong et al. 2024 (Aging). By default λ comes from nested cross-validation:
    each fold chooses, fills, adjusts and scales the CpGs on its own training part.

    ``covariates`` are what the test that chooses the CpGs adjusts for, as is age for a score. With all CpGs there is
    no such test, and they are regressed out of an intrinsic clock's inputs instead, also wherever it is applied.

    Returns
    -------
    A ``Clock``, for ``predict`` or ``Clock.save``. Its ``accuracy`` has the tuning error (``rmse``, ``mae``, ``r``,
    and for two levels ``auc``) at the chosen ``lambda``, the same in each of the ``folds``, and the whole ``path``.

    Examples
    --------
    >>> cohort = cts.simulate(500, 100, dmct_share=0.1)
    >>> clock = cts.train(cohort, features="dmct", cell_type="neuronal", fractions=cohort["fraction"], top=20, folds=3)
    >>> clock.accuracy["r"] > 0.5
    True
    >>> cts.train(cohort, features="dmc", target="diagnosis", folds=3).accuracy["auc"] > 0.9
    True
    """
    options = Options(locals())
    from ctsdask.methods.training.path import solve_path
    from ctsdask.methods.training.train import Trainer

    trainer = Trainer(cohort, options)
    return trainer.clock(solve_path(trainer.problem))


@analysis(takes=Takes.COHORTS, gives=Gives.DATASET, chapter="Clocks", display="decomposition")
def decompose(
    cohort: Training,
    *,
    validation: Validation,
    fractions: Panels,
    merge: Merge = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    controls: ValidationWhere = None,
    alpha: Alpha = 0.5,
    folds: Folds = 10,
    donor: FoldDonor = None,
    seed: Seed = 0,
    restrict_to: RestrictTo = None,
    where: Where = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Split a clock's accuracy into intrinsic and extrinsic shares.

    As in Tong et al. 2024 (Aging), two clocks are trained on the standardised residuals of all the CpGs that the
    cohorts share: one adjusted for the covariates, and one for the cell fractions too. In each validation cohort, the
    second's R² with age over the first's is the intrinsic share.

    Returns
    -------
    By panel and cohort: ``intrinsic`` with its 95% interval ``low`` to ``high``, ``extrinsic``, ``r2_adjusted``,
    ``r2_unadjusted`` and ``n``. By panel, over the cohorts: ``mean_intrinsic``, ``mean_low``, ``mean_high`` and
    ``mean_extrinsic``. The bootstrap draws cohorts, and samples within each.

    Examples
    --------
    >>> first, second = cts.simulate(500, 100), cts.simulate(500, 60, seed=1)
    >>> fractions = cts.deconvolve(cts.combine([first, second]), reference=cts.true_reference(first))
    >>> shares = cts.decompose(first, validation=second, fractions=fractions, folds=3)
    >>> dict(shares["intrinsic"].sizes)
    {'panel': 1, 'cohort': 1}
    """
    options = Options(locals())
    from ctsdask.methods.training.decompose import decompose_accuracy

    return decompose_accuracy(cohort, options)
