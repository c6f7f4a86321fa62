"""A clock is data: weights on CpGs, and named steps before and after their sum."""

import json
import os
import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.provenance import fingerprint
from ctsdask.files.paths import replacing
from ctsdask.kinds.clock_steps import (
    InputStep,
    OutputStep,
    Part,
    Plain,
)

VERSION = 2
"""The newest that is read. A clock is written in the oldest version that can hold it."""

NO_UNIT = "arbitrary units"
_TIME_UNIT = re.compile(r"(y|yr|year|mo|month|wk|week|d|day)s?", re.IGNORECASE)


def names_an_age(target: str) -> bool:
    return "age" in re.split(r"[\W_]+", target.casefold())


class _TrainedOn(BaseModel):
    """What analyses read of a trained clock's provenance."""

    cohorts: list[dict[str, Any]]
    people: list[str] = []
    cpg_hash: str
    cpgs: int


class Clock(Part):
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
    is_age
        Whether that is an age. If not it is a score, which is never held against age. By default it is an age if its
        unit is one of time.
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
    version: Literal[1, 2] = 1
    name: str = Field(min_length=1)
    description: str = ""
    unit: str = "years"
    target: str = "age"
    is_age: bool = True
    tissues: list[str] = Field(default_factory=list)
    """Empty where it suits any."""
    training_ages: tuple[float, float] | None = None
    array: str | None = None
    """Whose CpGs it was chosen from."""
    citation: str = ""
    source: str = ""
    terms: str = ""
    accuracy: dict[str, Any] | None = None
    provenance: dict[str, Any] | None = None
    input: InputStep = Plain()
    output: list[OutputStep] = Field(default_factory=list)
    intercept: float = 0
    cpgs: list[str] = Field(min_length=1, repr=False)
    weights: list[float] = Field(repr=False)
    fill: list[float | None] | None = Field(default=None, repr=False)
    """A typical β of each CpG, for a cohort that lacks it altogether."""
    fill_tissue: str | None = None
    """The tissue that ``fill`` is typical of, where it is not from the training data."""

    @model_validator(mode="after")
    def _says_whether_it_is_an_age(self) -> Self:
        given = set(self.model_fields_set)
        timed = _TIME_UNIT.fullmatch(self.unit.strip()) if "unit" in given else names_an_age(self.target)
        is_age = self.is_age if "is_age" in given else bool(timed)
        settled: dict[str, Any] = {"is_age": is_age}
        if not is_age:
            settled["unit"] = self.unit if "unit" in given else NO_UNIT
            settled["target"] = self.target if "target" in given else "score"
        # A release that knows only version 1 would call a score an age, so it must refuse the file.
        plain = is_age and _TIME_UNIT.fullmatch(self.unit.strip())
        settled["version"] = max(1 if plain else 2, *(step.since for step in (self.input, *self.output)))
        vars(self).update(settled)
        self.model_fields_set.update(settled, ["unit"])
        return self

    @model_validator(mode="after")
    def _has_one_of_each_by_cpg(self) -> Self:
        counts = {len(set(self.cpgs)), len(self.weights), len(self.fill or self.cpgs)}
        if counts != {len(self.cpgs)} or not self.input.fits(self.cpgs):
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
        return fingerprint(self.model_dump_json(include=parts if self.is_age else {*parts, "is_age"}))

    def output_of(self, total: Floats) -> Floats:
        """The prediction, from Σ weight · input."""
        value = self.intercept + total
        for step in self.output:
            value = step.apply(value)
        return value

    @classmethod
    def from_json(cls, text: bytes, source: str) -> "Clock":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            problems = {".".join(map(str, problem["loc"])): problem["msg"] for problem in error.errors()}
        if "version" in problems:
            raise InputError(f"The clock {source} is not of version 1 to {VERSION} of the format. Upgrade ctsdask.")
        place, problem = next(iter(problems.items()))
        raise InputError(f"{source} is not a valid clock file: {f'{place}: ' if place else ''}{problem}.")

    def to_json(self) -> str:
        """The text of the clock file, with one field a line."""
        clock = Clock(**self.model_dump())  # A copy with changed fields may need another version.
        newer = {"is_age"} if clock.version == 1 else None
        fields = clock.model_dump(mode="json", exclude_none=True, exclude=newer).items()
        return "{\n" + ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in fields) + "\n}\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the clock file that ``predict`` and ``load_clock`` take."""
        with replacing(path) as partial:
            partial.write_text(self.to_json(), encoding="utf-8")
