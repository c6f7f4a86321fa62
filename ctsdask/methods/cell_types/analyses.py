"""The analysis that estimates cell fractions, and the options by which others take them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated

from ctsdask.core.options import Cohort, Exclude, Option, Quiet, Refers, Scheduler, Where, Workers
from ctsdask.core.parameters import Options
from ctsdask.core.registry import Gives, Takes, analysis

if TYPE_CHECKING:
    import xarray as xr

    from ctsdask.methods.cell_types.deconvolve import ReferenceLike
    from ctsdask.methods.cell_types.fractions import FractionsLike

Fractions = Annotated[
    "FractionsLike",
    Option(
        "Adjust for these cell fractions.",
        "REFERENCE|RESULT|FILE",
        more="A reference's name, a saved result's name, a file, a list of the sample sheet's columns, a DataFrame, "
        "or the result of ``deconvolve``. Samples match by id.",
        refers=Refers.FRACTIONS,
    ),
]
Merge = Annotated[
    str | Iterable[str] | Mapping[str, Iterable[str]] | None,
    Option(
        "Sum cell types, as in granulocyte=neutrophil+eosinophil.",
        "NEW=A+B",
        more='It also takes a list, or ``{"NEW": ["A", "B"]}``. A test still adjusts for the parts.',
        many="list",
    ),
]
Reference = Annotated[
    "ReferenceLike",
    Option(
        "Such as blood7 or hibed3, or your own table.",
        "NAME|FILE",
        more="A table has β by marker and cell type, and can be a DataFrame (``ref.m`` of ``EpiDISH::epidish``).",
        refers=Refers.REFERENCE | Refers.FILE,
    ),
]
Method = Annotated[
    str | None,
    Option(
        "Huber regression, constrained least squares or support vectors; by default cp for HiBED, else rpc.",
        choices=("rpc", "cp", "cbs"),
    ),
]
SumToOne = Annotated[
    bool, Option("Hold cp to a sum of 1, instead of at most 1.", more='In R, ``constraint = "equality"``.')
]
Split = Annotated[
    "str | Iterable[str] | Mapping[str, ReferenceLike] | None",
    Option(
        "Divide a type by a reference of its subtypes.",
        "TYPE=REFERENCE",
        more='``"TYPE=REFERENCE"`` or ``{type: reference}``; in R, ``hepidish``.',
        many="list",
    ),
]


@analysis(takes=Takes.COHORT, gives=Gives.FRACTIONS, chapter="Cell fractions", display="fractions")
def deconvolve(
    cohort: Cohort,
    *,
    reference: Reference,
    method: Method = None,
    sum_to_one: SumToOne = False,
    split: Split = None,
    merge: Merge = None,
    where: Where = None,
    exclude: Exclude = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> "xr.Dataset":
    """Estimate each sample's cell fractions.

    Each sample is fitted on those of the reference's markers that it has.

    Returns
    -------
    Scores: ``fraction`` (sample × cell_type), and by sample ``coverage`` of the markers, ``fit_error`` and the
    ``reason`` for any that has no fractions. With subtypes, ``even_split`` marks where they are a guess.
    Where types were summed, ``unmerged_fraction`` keeps them apart, for tests to adjust for.

    Examples
    --------
    >>> cohort = cts.simulate(500, 40)
    >>> fractions = cts.deconvolve(cohort, reference=cts.true_reference(cohort))
    >>> list(cts.to_table(fractions))
    ['sample', 'neuronal', 'glial', 'endothelial_stromal']
    """
    options = Options(locals())
    from ctsdask.methods.cell_types.deconvolve import estimate_fractions

    return estimate_fractions(cohort, options)
