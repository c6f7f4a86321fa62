"""The steps that a clock takes before and after its weighted sum.

A new output step is a class here, named in ``OutputStep``. A new input step is named in ``InputStep``, and has an entry
in ``methods/clocks/input_steps.py``.
"""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ctsdask.core.arrays import Floats


class Part(BaseModel):
    """A piece of a clock file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class _Step(Part):
    since: ClassVar[int] = 1
    """The first version of the clock file that has this step."""

    def fits(self, cpgs: list[str]) -> bool:
        """Whether it has a value for each of a clock's CpGs, where it needs one."""
        return True


class Plain(_Step):
    """β as it is."""

    step: Literal["beta"] = "beta"


class Training(Part):
    """The training cohort's regression on the fractions, and its residuals' sd, for each of the clock's CpGs."""

    means: dict[str, list[float]]
    """By cell type: the CpGs' fitted β in that type alone. Without fractions, the one key is ``"all"``."""
    sd: list[Annotated[float, Field(gt=0)]]


class Recipe(Part):
    """The arguments of ``deconvolve`` that estimate a clock's fractions."""

    reference: str
    method: str | None = None
    sum_to_one: bool = False
    merge: dict[str, list[str]] | None = None


class Standardise(_Step):
    """Each CpG's residuals on the cell fractions, over their sd in the cohort: an intrinsic clock."""

    step: Literal["standardise"] = "standardise"
    cell_types: list[str] = []
    """Empty for plain z-scores."""
    fractions: Recipe | None = None
    """None where the user must give them."""
    covariates: list[str] = []
    """Columns of the sample sheet that are regressed out too."""
    training: Training | None = None

    def fits(self, cpgs: list[str]) -> bool:
        by_cpg = [self.training.sd, *self.training.means.values()] if self.training else []
        return all(len(values) == len(cpgs) for values in by_cpg)


class ScaleSample(_Step):
    """Each sample's z-scores, from its mean and sd over the whole array."""

    step: Literal["scale_sample"] = "scale_sample"


class QuantileNormalise(_Step):
    """Each sample's values at these CpGs, the clock's among them, take the values of the same ranks in ``means``."""

    since = 2
    step: Literal["quantile_normalise"] = "quantile_normalise"
    cpgs: list[str] = Field(repr=False)
    means: list[float] = Field(repr=False)

    def fits(self, cpgs: list[str]) -> bool:
        own = set(self.cpgs)
        return len(own) == len(self.cpgs) == len(self.means) and own.issuperset(cpgs)


class Mean(_Step):
    """In place of the sum, the mean of weight · (β − baseline) over the CpGs that the sample has."""

    since = 2
    step: Literal["mean"] = "mean"
    baseline: list[float] = Field(repr=False)

    def fits(self, cpgs: list[str]) -> bool:
        return len(self.baseline) == len(cpgs)


class Quantile(_Step):
    """In place of the sum, a quantile of weight · β over the CpGs that the sample has."""

    since = 2
    step: Literal["quantile"] = "quantile"
    q: float = Field(ge=0, le=1)


class LogLinear(_Step):
    """The inverse of Horvath's age transform: (adult_age + 1)·eʸ − 1 for y < 0, and linear from there on."""

    step: Literal["log_linear"] = "log_linear"
    adult_age: float = 20

    def apply(self, value: Floats) -> Floats:
        return (self.adult_age + 1) * np.where(value < 0, np.exp(np.minimum(value, 0)), value + 1) - 1


class Rescale(_Step):
    """A change of unit."""

    step: Literal["rescale"] = "rescale"
    factor: float

    def apply(self, value: Floats) -> Floats:
        return value * self.factor


class Logistic(_Step):
    """From log odds to a probability."""

    since = 2
    step: Literal["logistic"] = "logistic"

    def apply(self, value: Floats) -> Floats:
        small = np.exp(-np.abs(value))
        return np.where(value < 0, small, 1) / (1 + small)


InputStep = Annotated[
    Plain | Standardise | ScaleSample | QuantileNormalise | Mean | Quantile, Field(discriminator="step")
]
OutputStep = Annotated[LogLinear | Rescale | Logistic, Field(discriminator="step")]
