"""The analysis of what a list of CpGs has in common with others."""

from typing import TYPE_CHECKING, Annotated

from ctsdask.core import choices
from ctsdask.core.names import Names
from ctsdask.core.options import Classic, HitFdr, HitTypes, Option, Quiet, Refers, SavedResult, Scheduler, Seed, Workers
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Takes, analysis

if TYPE_CHECKING:
    import xarray as xr

    from ctsdask.methods.enrichment import query as queries
    from ctsdask.methods.enrichment.genome import TableLike
    from ctsdask.methods.enrichment.sets import SetsLike

Query = Annotated[
    "queries.QueryLike",
    Option(
        "Effects by CpG, or a store with such a ``result``, whose hits are a query for each cell type; a clock; or a "
        "list or file of CpG ids.",
        "STORE|TABLE|CLOCK|LIST",
        refers=Refers.CLOCK | Refers.FILE,
    ),
]
Sets = Annotated[
    "SetsLike | None",
    Option(
        "go, islands, states, GMT files, trait catalogs, mQTL tables, lists, clocks, or 'clocks' for all.",
        "go|FILE|CLOCK,...",
        more="Files of the EWAS Catalog or EWAS Atlas will do, as will a dict of lists, or what ``read_sets`` gave.",
        many="list",
        refers=Refers.CLOCK | Refers.FILE,
        words=("go", "islands", "states", "clocks"),
    ),
]
Near = Annotated[
    "TableLike | None",
    Option("Test for lying near this reference's markers.", "REFERENCE", refers=Refers.REFERENCE | Refers.FILE),
]
Table = Annotated["TableLike | None", Option("A table.", "FILE", more="A file or a DataFrame.", refers=Refers.FILE)]
Direction = Annotated[
    Names,
    Option("Make a query of each. For a clock, the sign is its weight's.", many="list", choices=choices.DIRECTIONS),
]
Background = Annotated[
    "queries.Background",
    Option(
        "What the query was chosen from; by default what was tested, or a published clock's array.",
        "STORE|FILE|ARRAY",
        more="A store, a cohort, a list or manifest, or one of 450k, epic, epicv2, msa and 27k. A list and a trained "
        "clock need one.",
        refers=Refers.COHORT | Refers.FILE | Refers.PROBE,
        words=("450k", "epic", "epicv2", "msa", "27k", "full27k"),
        trained_on=True,
    ),
]
Test = Annotated[
    str | None,
    Option("One-tailed; by default binomial for mQTLs and clocks, else fisher.", choices=("fisher", "binomial")),
]
SetColumn = Annotated[str | None, Option("Make a set for each of its values; by default each trait.", "COLUMN")]
MaxP = Annotated[float | None, Option("Take only the tables' rows with at most this p.", "P")]
MinSize = Annotated[int, Option("Test only sets with so many CpGs or genes in the background.", "N", bounds=(1, None))]
Distance = Annotated[int, Option("How many base pairs from a marker are near.", "BP", bounds=(0, 2**31))]
Permutations = Annotated[int, Option("Random sets for ``near`` with ``classic``.", "N", bounds=(1, 10**7))]
Build = Annotated[str | None, Option("The genome build of tables that do not state theirs.", "hg19|hg38")]


@analysis(
    takes=Takes.RESULT,
    of=(Gives.CPG_EFFECTS, Gives.POOLED, Gives.PINPOINTED, Gives.CLOCK),
    gives=Gives.DATASET,
    chapter="Enrichment",
    display="enrichment",
    plot="enrichment",
    saved_beside=True,
)
def enrich(
    query: Query,
    *,
    sets: Sets = None,
    near: Near = None,
    gwas: Annotated[Table, "List these traits' SNPs that are mQTLs of the query."] = None,
    mqtl: Annotated[Table, "The mQTLs, for ``gwas``."] = None,
    result: SavedResult = None,
    cell_type: HitTypes = None,
    direction: Direction = None,
    fdr: HitFdr = 0.05,
    background: Background = None,
    test: Test = None,
    classic: Classic = False,
    set_column: SetColumn = None,
    max_p: MaxP = None,
    min_size: MinSize = 1,
    distance: Distance = 1000,
    permutations: Permutations = 1000,
    seed: Seed = 0,
    annotation: Annotated[Table, "A manifest, for the CpGs' positions and genes."] = None,
    tss: Annotated[Table, "Transcription starts, for a reference whose markers are genes."] = None,
    build: Build = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Test hits, a clock's CpGs or a list against sets of CpGs or genes or against markers, or link them to GWAS hits.

    Give one of ``sets``, ``near``, and ``gwas`` with ``mqtl``. By default p counts each region of neighbouring CpGs
    once, wherever their positions are known. ``classic`` takes the CpGs as independent, as the published tests do.
    The test of a set of genes allows for each gene's number of probes; with ``classic`` it is the hypergeometric.

    Returns
    -------
    By ``set``, and by the query's ``cohort``, ``cell_type`` and ``direction`` where it has them: ``overlap``,
    ``expected``, ``odds_ratio``, ``p``, ``fdr`` (within each query), ``hits``, ``size`` and ``background``.
    Where the attribute ``inference`` is ``"calibrated"``, p compares ``shared_regions`` with ``expected_regions``.
    For a set of genes the counts are of genes, p compares ``weighted_overlap`` with ``expected``, and ``genes`` names
    those with hits where p < 0.05.
    With ``gwas``, by ``link``: ``cpg``, ``snp``, ``trait``, ``mqtl_p``, ``gwas_p`` and ``gene``.

    Examples
    --------
    >>> first, second = (cts.ewas(cts.simulate(500, 100, seed=seed), phenotype="age") for seed in range(2))
    >>> known = second["cpg"][second["fdr"] < 0.05].values.tolist()
    >>> enriched = cts.enrich(first, sets={"known": known}, classic=True)
    >>> enriched["p"].item() < 0.001
    True
    """
    options = Options(locals())
    from ctsdask.methods.enrichment.enrich import measure_enrichment

    return measure_enrichment(query, options)
