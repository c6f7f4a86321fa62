"""The one entry to the three kinds of validation."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, listing
from ctsdask.core.options import (
    AgeModel,
    Baseline,
    Batches,
    By,
    Categorical,
    Classic,
    Covariates,
    Donor,
    Event,
    HitFdr,
    HitTypes,
    Interaction,
    Numeric,
    Option,
    Phenotype,
    Quiet,
    Refers,
    SavedResult,
    Scheduler,
    Time,
    Where,
    Workers,
)
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, PlannedStep, Takes, analysis
from ctsdask.methods.cell_types.analyses import Fractions, Merge
from ctsdask.methods.clocks.options import Clocks
from ctsdask.methods.enrichment.analyses import Table
from ctsdask.methods.pooling.analyses import Allow

if TYPE_CHECKING:
    import xarray as xr

    from ctsdask.inputs.effects import SeveralEffects

Inputs = Annotated[
    "SeveralEffects",
    Option(
        "For specificity, results of ``predict``, or cohorts or stores to score with ``clocks``. Otherwise effects by "
        "CpG, as ``meta`` takes them; for replication, those of one cohort or a pooled result.",
        "STORE|TABLE...",
    ),
]
Target = Annotated[
    Names,
    Option(
        "Specificity: the cohorts of the clocks' own type or tissue.",
        "COHORT,...|COLUMN=VALUE",
        more="The cohorts' names, or ``COLUMN=VALUE``.",
        many="list",
        refers=Refers.INPUTS,
    ),
]
Controls = Annotated[
    str | Iterable[str] | None,
    Option(
        "Specificity: a condition that holds in the cohorts with its column.",
        "CONDITION",
        many="repeat",
        refers=Refers.CONDITIONS,
    ),
]
OtherCohorts = Annotated[
    "SeveralEffects | None",
    Option("Replication: the other cohorts.", "STORE", many="repeat", refers=Refers.COHORTS, key="in"),
]
OtherWhere = Annotated[
    Where, Option("Choose the cohorts' samples.", "CONDITION", many="repeat", refers=Refers.CONDITIONS, of="cohorts")
]

_OF_HITS = ("result", "cell_type", "fdr", "allow")
_OF_SPECIFICITY = ("target", "clocks", "sorted", "controls")


def _several_to_replicate(step: PlannedStep) -> Iterator[str]:
    if "cohorts" in step.options and len(step.inputs) > 1:
        yield f"Hits are replicated from one cohort or a pooled result, not {listing(step.inputs)}."


@analysis(
    takes=Takes.RESULTS,
    of=(Gives.AGES, Gives.CPG_EFFECTS, Gives.POOLED, Gives.PINPOINTED),
    gives=Gives.DATASET,
    chapter="Validation",
    display="validation",
    plan_mistakes=_several_to_replicate,
)
def validate(
    data: Inputs,
    *,
    target: Target = None,
    clocks: Annotated[Clocks, "Specificity: the clocks."] | None = None,
    sorted: Annotated[Target, "Specificity: the cohorts of sorted cells."] = None,
    controls: Controls = None,
    cohorts: OtherCohorts = None,
    phenotype: Annotated[Phenotype, "Replication: what to test; by default that of the result."] | None = None,
    interaction: Annotated[Interaction, "Replication: the interaction's column; by default that of the result."] = None,
    time: Annotated[Time, "Replication: a Cox model's time; by default that of the result."] = None,
    event: Annotated[Event, "Replication: its event; by default that of the result."] = None,
    fractions: Annotated[Fractions, "Replication: adjust for these cell fractions."] | None = None,
    merge: Merge = None,
    baseline: Baseline = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    age_model: AgeModel = None,
    donor: Donor = None,
    batches: Batches = None,
    classic: Classic = False,
    result: SavedResult = None,
    cell_type: HitTypes = None,
    fdr: HitFdr | None = None,
    where: OtherWhere = None,
    by: By = None,
    annotation: Annotated[Table, "Overlap: a manifest, for the positions of the CpGs."] = None,
    allow: Allow = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Check clocks or hits across cohorts.

    With ``target``, specificity: whether clocks track age better in the cohorts of their target. With ``cohorts``,
    replication: whether the mean β of a result's hyper and hypo hits moves that way in other cohorts, in the model of
    ``ewas``. With neither: the overlap and direction of hits, between cohorts and between cell types.

    Returns
    -------
    Specificity: ``r`` and ``n`` by cohort and clock; by clock the ``estimate`` of the target's lead, ``se``, ``t``,
    ``df``, ``p`` and ``fdr``.
    Replication: Effects on the sets' mean β by cohort, cell_type, term and direction, with ``r``, ``hits`` and
    ``agrees``.
    Overlap: by ``pair``, what ``enrich`` gives, and ``concordant`` and ``concordance_p``.

    Examples
    --------
    >>> effects = cts.ewas(cts.simulate(500, 100), phenotype="age")
    >>> replicated = cts.validate(effects, cohorts=cts.simulate(500, 100, seed=1))
    >>> bool(replicated["agrees"].all())
    True
    """
    given = Options(locals()).given()
    from ctsdask.methods.validation.overlap import overlap
    from ctsdask.methods.validation.replication import replication
    from ctsdask.methods.validation.specificity import specificity

    if target is not None:
        unused = [name for name in given if name not in (*_OF_SPECIFICITY, "where", "by", "classic")]
        _refuse(unused, "a clock's specificity (--target)")
        return specificity(data, **given)
    if cohorts is not None:
        _refuse([name for name in given if name in (*_OF_SPECIFICITY, "annotation")], "hits in other cohorts (--in)")
        return replication(data, **given)
    unused = [name for name in given if name not in (*_OF_HITS, "classic", "annotation")]
    _refuse(unused, "the overlap of hits; add --in for another cohort, or --target for a clock's specificity")
    return overlap(data, **given)


def _refuse(unused: list[str], checking: str) -> None:
    if unused:
        flag = "in" if unused[0] == "cohorts" else unused[0].replace("_", "-")
        raise InputError(f"--{flag} has no part in checking {checking}.")
