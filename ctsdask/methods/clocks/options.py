"""The options of the analyses that apply clocks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from ctsdask.core import choices
from ctsdask.core.names import Names
from ctsdask.core.options import Exclude, Option, Refers
from ctsdask.methods.cell_types.analyses import Fractions

if TYPE_CHECKING:
    from ctsdask.catalog.clocks import ClockLike
    from ctsdask.methods.clocks.controls import ControlsLike

Clocks = Annotated[
    "ClockLike | Iterable[ClockLike]",
    Option(
        "Such as neu-in,horvath2013, or all.",
        "NAME|FILE,...",
        more='Names from the catalog, files or ``Clock`` objects. With ``"all"``, every bundled clock of ageing is '
        "tried, and one that cannot be scored gives its reason instead of an error. ``mccartney`` and ``gadd`` each "
        "stand for a family of scores.",
        many="list",
        refers=Refers.CLOCK | Refers.FILE,
        words=("all",),
    ),
]
OwnFractions = Annotated[Fractions, "For intrinsic clocks; by default they estimate their own."]

# How clocks are scored. The analyses that pass these on to predict leave the defaults to it.
SCORING = ("missing", "min_coverage", "sorted", "scale", "normalise", "exclude")
Missing = Annotated[
    str,
    Option(
        "Fill missing CpGs with values typical of the tissue (the default); with the nearest known, even of another "
        "tissue (fill-any); or count them as 0, as R does (drop).",
        more="A missing value takes its CpG's mean in the cohort, where the cohort has the CpG. If no typical "
        'value is known and that could move the age by over 2 years, ``"fill"`` gives no age. ``"drop"`` biases the '
        "ages. An excluded CpG counts as missing.",
        choices=choices.MISSING_RULES,
    ),
]
MinCoverage = Annotated[
    float,
    Option("The share of a clock's weight that a sample needs for an age; by default 0.8.", "SHARE", bounds=(0, 1)),
]
Sorted = Annotated[
    bool,
    Option(
        "The samples are sorted cells, so intrinsic clocks need no fractions.", more='In R, ``dataType = "sorted"``.'
    ),
]
Scale = Annotated[
    str,
    Option(
        "Standardise intrinsic clocks within this cohort (the default), or as in training.",
        more='Clocks from ``train`` allow ``"training"``, which can score one sample alone.',
        choices=("cohort", "training"),
    ),
]
Normalise = Annotated[
    bool,
    Option(
        "Move each sample onto Horvath's gold standard first.",
        more="As Horvath's calculator does, for the clocks whose CpGs are all among the standard's 21,368.",
    ),
]

Measure = Annotated[
    Names,
    Option(
        "How to measure it; by default residual, or with ``controls``, control.",
        more="docs/acceleration.md defines the measures.",
        many="list",
        choices=("residual", "delta", "control", "ieaa", "eeaa"),
    ),
]
Controls = Annotated[
    "ControlsLike | None",
    Option(
        "For control: a condition that chooses the controls, or another store, or both.",
        "FILTER|STORE",
        more="The other cohort can be a Dataset, or its ages.",
        many="repeat",
        refers=Refers.CONDITIONS | Refers.COHORT,
    ),
]
Immune = Annotated[
    Names,
    Option(
        "For eeaa: the columns of naive CD8 T cells, exhausted CD8 T cells and plasmablasts.",
        "A,B,C",
        many="list",
        refers=Refers.COLUMN,
    ),
]
Probes = Annotated[Exclude, "Look for these probes, such as sites of 5hmC, among the clocks' CpGs."]
