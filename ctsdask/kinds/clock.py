"""A clock is data: weights on CpGs, and named steps before and after their sum."""

import json
import os
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ctsdask.core.errors import InputError
from ctsdask.core.provenance import fingerprint
from ctsdask.files.paths import replacing

VERSION = 1


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Plain(_Part):
    """β as it is."""

    step: Literal["beta"] = "beta"


class Training(_Part):
    """The training cohort's regression on the fractions, and its residuals' sd, for each of the clock's CpGs."""

    means: dict[str, list[float]]
    """By cell type: the CpGs' fitted β in that type alone. Without fractions, the one key is ``"all"``."""
    sd: list[Annotated[float, Field(gt=0)]]


class Recipe(_Part):
    """The arguments of ``deconvolve`` that estimate a clock's fractions."""

    reference: str
    method: str | None = None
    sum_to_one: bool = False
    merge: dict[str, list[str]] | None = None


class Standardise(_Part):
    """Each CpG's residuals on the cell fractions, over their sd in the cohort: an intrinsic clock."""

    step: Literal["standardise"] = "standardise"
    cell_types: list[str] = []
    """Empty for plain z-scores."""
    fractions: Recipe | None = None
    """None where the user must give them."""
    covariates: list[str] = []
    """Columns of the sample sheet that are regressed out too."""
    training: Training | None = None


class ScaleSample(_Part):
    """Each sample's z-scores, from its mean and sd over the whole array."""

    step: Literal["scale_sample"] = "scale_sample"


class LogLinear(_Part):
    """The inverse of Horvath's age transform: (adult_age + 1)·eʸ − 1 for y < 0, and linear from there on."""

    step: Literal["log_linear"] = "log_linear"
    adult_age: float = 20


class Rescale(_Part):
    step: Literal["rescale"] = "rescale"
    factor: float


class _TrainedOn(BaseModel):
    """What analyses read of a trained clock's provenance."""

    cohorts: list[dict[str, Any]]
    people: list[str] = []
    cpg_hash: str
    cpgs: int


class Clock(_Part):
    """A clock, published or your own: prediction = output(intercept + Σ weight · input(β)).

    docs/clocks.md specifies its file.

    Parameters
    ----------
    name, description
        What results call it, and a line about it.
    cpgs, weights, intercept
        The CpGs' ids, a weight for each, and the constant that is added to their sum.
    input, output
        The step that turns β into what is weighted, by default none; and the steps that follow the sum.
    fill, fill_tissue
        A typical β of each CpG, for a cohort that lacks it, and the tissue that those are typical of.
    target, unit
        What it predicts, and in what unit.
    tissues, training_ages, array
        What it was trained on: the tissues, the least and greatest age, and the array.
    citation, source, terms
        Where it is from, and the terms of its use.
    accuracy, provenance
        What ``train`` records.
    format, version
        The kind of file and its version. Leave them as they are.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000001", "cg00000002"], weights=[30, -10], intercept=40)
    >>> clock.save("mine.json")
    >>> cts.load_clock("mine.json") == clock
    True
    """

    format: Literal["ctsdask-clock"] = "ctsdask-clock"
    version: Literal[1] = 1
    name: str = Field(min_length=1)
    description: str = ""
    unit: str = "years"
    target: str = "age"
    """What it predicts. Only a clock of ``age`` in ``years`` can be held against recorded ages."""
    tissues: list[str] = []
    """Empty where it suits any."""
    training_ages: tuple[float, float] | None = None
    array: str | None = None
    """Whose CpGs it was chosen from."""
    citation: str = ""
    source: str = ""
    terms: str = ""
    accuracy: dict[str, Any] | None = None
    provenance: dict[str, Any] | None = None
    input: Annotated[Plain | Standardise | ScaleSample, Field(discriminator="step")] = Plain()
    output: list[Annotated[LogLinear | Rescale, Field(discriminator="step")]] = []
    intercept: float = 0
    cpgs: list[str] = Field(min_length=1, repr=False)
    weights: list[float] = Field(repr=False)
    fill: list[float | None] | None = Field(default=None, repr=False)
    """A typical β of each CpG, for a cohort that lacks it altogether."""
    fill_tissue: str | None = None
    """The tissue that ``fill`` is typical of, where it is not from the training data."""

    @model_validator(mode="after")
    def _has_one_of_each_by_cpg(self) -> Self:
        training = self.input.training if isinstance(self.input, Standardise) else None
        by_cpg = [self.weights, self.fill or self.cpgs, *([training.sd, *training.means.values()] if training else [])]
        if {len(set(self.cpgs)), *map(len, by_cpg)} != {len(self.cpgs)}:
            raise ValueError("each CpG must be listed once, with one weight and one of each other value")
        if not any(self.weights):
            raise ValueError("all weights are 0")
        return self

    @field_validator("provenance")
    @classmethod
    def _has_a_whole_training_record(cls, provenance: dict[str, Any] | None) -> dict[str, Any] | None:
        if provenance and provenance.get("trained_on"):
            _TrainedOn.model_validate(provenance["trained_on"])
        return provenance

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two clocks that have the same arithmetic and fill values."""
        parts = {"input", "output", "intercept", "cpgs", "weights", "fill"}
        return fingerprint(self.model_dump_json(include=parts))

    @classmethod
    def from_json(cls, text: bytes, source: str) -> "Clock":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            problems = {".".join(map(str, problem["loc"])): problem["msg"] for problem in error.errors()}
        if "version" in problems:
            raise InputError(f"The clock {source} is not of version {VERSION} of the format. Upgrade ctsdask.")
        place, problem = next(iter(problems.items()))
        raise InputError(f"{source} is not a valid clock file: {f'{place}: ' if place else ''}{problem}.")

    def to_json(self) -> str:
        """The text of the clock file, with one field a line."""
        fields = self.model_dump(mode="json", exclude_none=True).items()
        return "{\n" + ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in fields) + "\n}\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the clock file that ``predict`` and ``load_clock`` take."""
        with replacing(path) as partial:
            partial.write_text(self.to_json(), encoding="utf-8")
