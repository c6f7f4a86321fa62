"""How an option is declared, and the options that several fields share.

An option is an ``Annotated`` type with an ``Option``. To reword it for one analysis, annotate it again with a
sentence: ``Annotated[Covariates, "Adjust the choice of CpGs for these."]``. A type that needs a heavy import is
written in quotes, and is never evaluated.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING, Annotated, Any, Literal

from ctsdask.core.choices import AGE_MODELS, VALUES
from ctsdask.core.names import Names

if TYPE_CHECKING:
    import xarray as xr


class Refers(Flag):
    """What an option's words can stand for. A plan checks and links them by this."""

    NOTHING = 0
    COLUMN = auto()
    """A column of the sample sheet."""
    LEVEL = auto()
    """A level of the column that the option ``Option.of`` names."""
    CONDITIONS = auto()
    """Conditions on samples."""
    FILE = auto()
    PROBE = auto()
    """A probe's id."""
    REFERENCE = auto()
    """A reference of the catalog."""
    CLOCK = auto()
    """A clock of the catalog, or a trained one."""
    FRACTIONS = auto()
    """A reference, a result with fractions, a file, or columns."""
    COHORT = auto()
    """Another cohort, by its name."""
    COHORTS = auto()
    """Further cohorts to analyse, which a plan chooses as it does an analysis's own."""
    INPUTS = auto()
    """Some of the cohorts whose results are taken, or ``COLUMN=VALUE``."""
    LABEL = auto()
    """Something that each cohort has one of: a column with one value, or a plan's region or tissue."""


@dataclass(frozen=True, eq=False)
class Option:
    """All that commands, plans and docstrings know of an option, but for its type and default."""

    help: str
    metavar: str | None = None
    _: KW_ONLY
    more: str = ""
    """Goes on from ``help`` in the docstring: the forms that only Python has, and the name in R."""
    many: Literal["list", "repeat"] | None = None
    """A ``list`` has commas between its items. One to ``repeat`` has commas of its own. Both can be given again."""
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float | None] | None = None
    """The least and the greatest number allowed."""
    refers: Refers = Refers.NOTHING
    words: tuple[str, ...] = ()
    """What it takes besides the things that it refers to, such as ``none``."""
    of: str | None = None
    """For a level, the option with its column. For conditions or fractions, the option with their cohorts."""
    trained_on: bool = False
    """Where the subject is a clock that the plan trains, it is by default the cohort of that training."""
    made_from: bool = False
    """Where the subject is a result of the plan, it is by default the cohorts of that result that are at hand."""
    key: str | None = None
    """Its name in commands and plans, where Python needs another."""
    in_plans: bool = True
    in_help: bool = True
    parse: Callable[[Any], Any] | None = None
    """From what a command was given to what the function takes."""


class Required:
    """Marks an option that commands and plans need, although the function has a default."""


Cohort = Annotated["xr.Dataset", Option("A cohort, from ``open_cohort``, ``ingest`` or ``simulate``.", "STORE")]

Where = Annotated[
    str | Iterable[str] | Mapping[str, Any] | None,
    Option(
        'Choose samples: COLUMN=VALUE, COLUMN=A,B, "age>=18".',
        "CONDITION",
        more="It also takes a list of conditions, all of which must hold, or ``{column: value or values}``.",
        many="repeat",
        refers=Refers.CONDITIONS,
    ),
]
By = Annotated[str | None, Option("Do the analysis in each group of samples.", "COLUMN", refers=Refers.COLUMN)]
Exclude = Annotated[
    str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None,
    Option(
        "Leave out the probes that a file lists; with sex, those on X and Y; with masked, the unreliable ones.",
        "FILE|sex|masked",
        more="It also takes the probes' ids, or a list of files and ids.",
        many="list",
        refers=Refers.FILE | Refers.PROBE,
        words=("sex", "masked"),
    ),
]

Phenotype = Annotated[str, Option("What to test: a column of numbers, or of levels.", "COLUMN", refers=Refers.COLUMN)]
Baseline = Annotated[
    str | int | float | bool | None,
    Option(
        "The level to compare with; by default the control. Of an event, the level that means none.",
        "LEVEL",
        more="Where no level reads as a control, the baseline is the first by name.",
        refers=Refers.LEVEL,
        of="phenotype",
    ),
]
Interaction = Annotated[
    str | None,
    Option(
        "Test whether the phenotype's effect differs by this column, such as sex or visit.",
        "COLUMN",
        more="The model has both main effects, and only their product is tested.",
        refers=Refers.COLUMN,
    ),
]
Time = Annotated[
    str | None,
    Option("For a Cox model, in place of a phenotype: how long each was followed.", "COLUMN", refers=Refers.COLUMN),
]
Event = Annotated[
    str | None,
    Option(
        "For a Cox model: whether the follow-up ended in the event, such as death.",
        "COLUMN",
        more="With levels other than 0 and 1, no and yes, or alive and dead, ``baseline`` names that of no event.",
        refers=Refers.COLUMN,
    ),
]
Values = Annotated[str, Option("The scale of the CpGs: β, or M-values, which are log₂(β / (1 − β)).", choices=VALUES)]
Covariates = Annotated[
    Names, Option("Adjust for these columns.", "COLUMN,...", many="list", refers=Refers.COLUMN, words=("cohort",))
]
Categorical = Annotated[
    Names, Option("The covariates whose numbers are labels.", "COLUMN,...", many="list", refers=Refers.COLUMN)
]
Numeric = Annotated[
    Names,
    Option(
        "The columns whose whole numbers are amounts, whatever their names suggest.",
        "COLUMN,...",
        many="list",
        refers=Refers.COLUMN,
    ),
]
AgeModel = Annotated[
    str | None,
    Option(
        "How age is adjusted for; by default a spline from 100 samples up, linear below.",
        more="Age is a covariate whenever it is known and is not the phenotype.",
        choices=AGE_MODELS,
    ),
]
Donor = Annotated[
    str | None,
    Option(
        "Says which samples are of one person; by default a column called donor, subject, family or the like.",
        "COLUMN|none",
        more='With ``"none"``, all samples are taken as independent.',
        refers=Refers.COLUMN,
        words=("none",),
    ),
]
Batches = Annotated[
    Names,
    Option(
        "The columns of batches, plates and chips, or none; by default those so called.",
        "COLUMN,...|none",
        many="list",
        refers=Refers.COLUMN,
        words=("none",),
    ),
]
Classic = Annotated[bool, Option("Use the published method exactly, as R computes it.")]
Seed = Annotated[int, Option("The seed of the random draws.", "N", bounds=(0, None))]

SavedResult = Annotated[
    Names, Option("The result's name in the stores, where they have several.", "NAME", many="list", in_plans=False)
]
HitTypes = Annotated[Names, Option("Take only the hits of these cell types.", "TYPE,...", many="list")]
HitFdr = Annotated[float, Option("A hit has an FDR under this; by default 0.05.", "Q")]

Scheduler = Annotated[
    Any,
    Option(
        "Run on the Dask cluster with this scheduler.",
        "ADDRESS",
        more="It also takes a client; see ``running``.",
        in_plans=False,
    ),
]
Workers = Annotated[int | None, Option("Threads to use here; by default one a core.", "N", in_plans=False)]
Quiet = Annotated[bool, Option("Show no progress or notes.", in_plans=False)]
