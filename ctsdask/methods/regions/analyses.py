"""The analysis that finds regions."""

from typing import TYPE_CHECKING, Annotated

from ctsdask.core.options import HitTypes, Option, Quiet, Refers, SavedResult, Scheduler, Where, Workers
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Output, Takes, analysis
from ctsdask.methods.cell_types.analyses import Fractions
from ctsdask.methods.enrichment.analyses import Table

if TYPE_CHECKING:
    import xarray as xr

    from ctsdask.inputs.cohorts import Cohorts
    from ctsdask.inputs.effects import EffectsLike

WILSON = "Wilson DJ. The harmonic mean p-value for combining dependent tests. PNAS 2019;116:1195-1200."

Effects = Annotated[
    "EffectsLike",
    Option("A result of ``ewas``, ``celldmc`` or ``meta``; a store with such a ``result``; or a table.", "STORE|TABLE"),
]
Correlations = Annotated[
    "Cohorts | None",
    Option(
        "The cohorts whose β gives the correlations of neighbours; by default the result's own.",
        "STORE",
        many="repeat",
        refers=Refers.COHORTS,
        made_from=True,
    ),
]
TheirWhere = Annotated[
    Where,
    Option("Choose those cohorts' samples.", "CONDITION", many="repeat", refers=Refers.CONDITIONS, of="correlations"),
]
Gap = Annotated[int, Option("The most base pairs between successive CpGs of a region.", "BP", bounds=(1, 10**6))]
ListedFdr = Annotated[float, Option("List the regions with an FDR under this.", "Q")]


def _sites(result: "xr.Dataset") -> "xr.Dataset":
    sites = result.drop_dims("region")
    return sites.rename({name: str(name).removeprefix("site_") for name in sites.data_vars})


@analysis(
    takes=Takes.RESULT,
    of=(Gives.CPG_EFFECTS, Gives.POOLED),
    gives=Gives.DATASET,
    cites=(WILSON,),
    chapter="Regions",
    display="regions",
    plot="region",
    saved_beside=True,
    outputs=(Output("sites", "Write the CpGs of each region's cluster, with their own effects.", table=_sites),),
)
def regions(
    effects: Effects,
    *,
    result: SavedResult = None,
    correlations: Correlations = None,
    where: TheirWhere = None,
    fractions: Annotated[Fractions, "Their cell fractions; by default those of the result, if at hand."] | None = None,
    cell_type: Annotated[HitTypes, "Search only these cell types."] = None,
    gap: Gap = 500,
    fdr: ListedFdr = 0.05,
    annotation: Annotated[Table, "A manifest, for the CpGs' positions and genes."] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Find regions of neighbouring CpGs that change together.

    The CpGs are cut into clusters by position. Each cluster is one test, which allows for the correlation of its CpGs
    and for the search among its windows. Its region is the strongest window.

    Returns
    -------
    By ``region``, in the order of p: ``chromosome``, ``start``, ``end``, ``cpgs``, ``estimate``, ``se``, ``p``,
    ``fdr`` and ``genes``, with the ``cohort``, ``cell_type`` and ``term`` where the result has them. The FDR is within
    each of those. By ``site``, the CpGs of those regions' clusters.

    Examples
    --------
    >>> cohort = cts.simulate(500, 100, dmct_share=0.3)
    >>> cohort = cohort.assign_coords(chromosome=("cpg", ["1"] * 500), position=("cpg", range(100, 50_100, 100)))
    >>> found = cts.regions(cts.ewas(cohort, phenotype="age"), correlations=cohort)
    >>> list(cts.to_table(found))[:5]
    ['region', 'chromosome', 'start', 'end', 'cpgs']
    """
    options = Options(locals())
    from ctsdask.methods.regions.regions import find_regions

    return find_regions(effects, options)
