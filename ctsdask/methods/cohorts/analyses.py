"""The analysis that lists a cohort's problems."""

from typing import TYPE_CHECKING, Annotated

from ctsdask.core.options import (
    Option,
    Quiet,
    Refers,
    Scheduler,
    Where,
    Workers,
)
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Takes, analysis
from ctsdask.methods.clocks.options import Clocks

if TYPE_CHECKING:
    import os

    import xarray as xr

    from ctsdask.methods.cell_types.deconvolve import ReferenceLike
    from ctsdask.methods.cohorts.check import Checked

References = Annotated[
    "ReferenceLike | list[ReferenceLike] | None",
    Option(
        "The reference to try; by default one for the tissue.",
        "NAME|FILE",
        more="It also takes a list of references, which may be empty.",
        refers=Refers.REFERENCE | Refers.FILE,
    ),
]


@analysis(takes=Takes.COHORT, gives=Gives.FINDINGS, chapter="Samples and checks", display="checks")
def check(
    cohort: Annotated["xr.Dataset | str | os.PathLike[str]", Option("A cohort or a store.", "STORE")],
    *,
    reference: References = None,
    clocks: Annotated[Clocks, "The clocks to try; by default horvath2013 and the tissue's."] | None = None,
    where: Where = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "Checked":
    """List a cohort's problems, each with its remedy.

    It looks at missing values, unmatched and duplicate samples, sex, and the coverage of a reference and of clocks.
    Recorded age is compared with the first clock that gives the most samples an age in years. All of β is read once,
    so damage to the store shows too.

    Returns
    -------
    ``findings``, each with its status, remedy and samples; ``problems`` among them; and a table ``samples``.

    Examples
    --------
    >>> cohort = cts.simulate(500, 40)
    >>> checked = cts.check(cohort, reference=cts.true_reference(cohort), clocks=[])
    >>> checked.problems
    []
    """
    options = Options(locals())
    from ctsdask.methods.cohorts.check import check_cohort

    return check_cohort(cohort, options)
