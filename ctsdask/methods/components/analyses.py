"""The analysis that finds the principal components of the samples, and the option by which tests adjust for some."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from ctsdask.core.errors import InputError
from ctsdask.core.options import Cohort, Exclude, Option, Quiet, Scheduler, Values, Where, Workers
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Output, PlannedStep, Takes, analysis
from ctsdask.methods.cell_types.analyses import Fractions, Merge

if TYPE_CHECKING:
    import xarray as xr

_MOST = 100

Components = Annotated[int, Option("How many components to find.", "N", bounds=(1, _MOST))]
Latent = Annotated[
    int | str | None,
    Option(
        "Adjust for unrecorded batches, by so many factors from β, or with auto by as many as are found.",
        "N|auto",
        more="They take the place of ``sva``'s surrogate variables.",
    ),
]


def latent_option(latent: Latent) -> int | str | None:
    """A number over 0, "auto", or None for no factors."""
    word = "0" if latent is None else str(latent).strip().casefold()
    if word == "auto":
        return word
    if not word.isdecimal() or int(word) > _MOST:
        raise InputError(f"--latent takes a number of factors from 0 to {_MOST}, or auto; not {latent!r}.")
    return int(word) or None


def latent_mistakes(step: PlannedStep) -> Iterator[str]:
    try:
        latent_option(step.options.get("latent"))
    except InputError as error:
        yield str(error)


def _associations(result: "xr.Dataset") -> "xr.Dataset":
    return result[["r2", "p", "variance_share"]]


@analysis(
    takes=Takes.COHORT,
    gives=Gives.DATASET,
    chapter="Principal components",
    display="components",
    plot="component_scores",
    outputs=(Output("out_associations", "Write each component's R² and p with each column.", table=_associations),),
)
def pca(
    cohort: Cohort,
    *,
    components: Components = 10,
    fractions: Annotated[Fractions, "Test the components against these cell fractions too."] | None = None,
    merge: Merge = None,
    values: Values = "beta",
    where: Where = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Find the main axes of variation, what they go with, and outlying samples.

    These are the principal components of all the CpGs, centred and not scaled. Each is tested against every column of
    the sample sheet, which shows batches. Missing values are allowed for.

    Returns
    -------
    ``pc_score`` (sample × component) and each component's ``variance_share``; ``r2`` and ``p`` (sheet_column ×
    component); and by sample its ``isolation``, whether it is an ``outlier``, and its ``coverage`` of the CpGs.

    Examples
    --------
    >>> cohort = cts.simulate(500, 40)
    >>> components = cts.pca(cohort, components=3, fractions=cohort["fraction"])
    >>> list(cts.to_table(components))
    ['sample', 'PC1', 'PC2', 'PC3']
    """
    options = Options(locals())
    from ctsdask.methods.components.pca import find_components

    return find_components(cohort, options)
