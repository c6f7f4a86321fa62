"""From a user's options and a sheet to the terms of a model."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from ctsdask.core.choices import AGE_MODELS
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, choose, listing
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.inputs.donors import cluster_column
from ctsdask.kinds.cohort import choose_column, cohort_column, find_column
from ctsdask.models.factors import Factor, crossed_terms, read_factor
from ctsdask.models.follow_up import FollowUp, read_follow_up
from ctsdask.models.meanings import batch_columns, holds_levels
from ctsdask.readers.samples.chips import rounded_columns
from ctsdask.readers.samples.keys import name_words
from ctsdask.readers.samples.phenotypes import age_like

AgeModel = Literal["spline", "linear", "none"]

_MOST_SEXES = 4  # labels, with those for "other" and "unknown"

AWAITED = (
    "donor",
    "subj",
    "indiv",
    "patient",
    "participant",
    "person",
    "twin",
    "pair",
    "fam",
    "batch",
    "plate",
    "chip",
    "slide",
    "sentrix",
)
"""A column that arrives later with one of these in its name may belong in a test's model."""


@dataclass(frozen=True)
class Model:
    """A regression's terms, by the sheet's own column names."""

    tested: Factor | None
    """The phenotype. In a Cox model it has the name of the event, and is a number that stands for the outcome."""
    interaction: Factor | None
    """The column whose product with the phenotype is tested. It is among ``covariates``, or is ``age``."""
    follow_up: FollowUp | None
    chosen_baseline: bool
    """The user named the baseline."""
    covariates: tuple[str, ...]
    categorical: frozenset[str]
    age: str | None
    """The column, where age is a covariate; it is then not among ``covariates``."""
    age_model: AgeModel | None
    """None for a spline or a line, by the number of samples."""
    sex: str | None
    """The column, where a calibrated test takes it in unasked. No sample is left out for want of it."""
    donor: str | None
    batches: tuple[str, ...]
    cohort: str | None
    """The column that tells cohorts apart, where there are several."""
    classic: bool
    """The published model: no term comes in unasked but age, and all samples count as independent."""

    @property
    def phenotype(self) -> str | None:
        return self.tested.name if self.tested else None

    @property
    def baseline(self) -> str | None:
        """None where the phenotype is a number."""
        return self.tested.baseline if self.tested else None

    @property
    def level(self) -> str | None:
        """The other one, where the phenotype has two."""
        return self.tested.levels[0] if self.tested and len(self.tested.levels) == 1 else None

    @property
    def time(self) -> str | None:
        return self.follow_up.time if self.follow_up else None

    @property
    def factors(self) -> list[Factor]:
        return [factor for factor in (self.tested, self.interaction) if factor]

    @property
    def terms(self) -> dict[str, str]:
        """Each contrast that is tested, in words, by its label."""
        return crossed_terms(self.factors)

    @property
    def required(self) -> list[str]:
        """The columns without which a sample is left out."""
        return [name for name in (self.phenotype, self.time, *self.covariates, self.age) if name is not None]

    @property
    def columns(self) -> list[str]:
        """Those whose change, or arrival, would change the result."""
        awaited = ["age"] if self.age is None and self.age_model != "none" else []
        awaited += [] if self.classic else [self.sex or "sex"]
        return [*self.required, *self.batches, *awaited, self.donor or "donor"]


def specify(
    sheet: pd.DataFrame,
    phenotype: str | None,
    *,
    baseline: object = None,
    interaction: str | None = None,
    time: str | None = None,
    covariates: Names = None,
    categorical: Names = None,
    age_model: str | None = None,
    donor: str | None = None,
    by: str | None = None,
    numeric: Names = None,
    batches: Names = None,
    classic: bool = True,
) -> Model:
    """The model that the options ask for, on the ``sheet`` of the chosen samples. Only tests are other than classic.

    With ``time`` it is a Cox model, whose event is ``phenotype``.
    """
    if age_model is not None:
        age_model = choose(age_model, AGE_MODELS, "age model")
    phenotype = None if phenotype is None else choose_column(sheet, phenotype)
    declared = [choose_column(sheet, name) for name in as_list(categorical)]
    named = list(dict.fromkeys(choose_column(sheet, name) for name in as_list(covariates)))
    if phenotype in named:
        raise InputError(f"{phenotype!r} is the phenotype, so it cannot be a covariate too. Drop it from --covariates.")
    time, interaction = (None if name is None else choose_column(sheet, name) for name in (time, interaction))
    if time in named:
        raise InputError(f"{time!r} is the time, so it cannot be a covariate too. Drop it from --covariates.")
    if interaction is not None:
        if interaction in (phenotype, by):
            role = "the phenotype" if interaction == phenotype else "the same throughout each group of --by"
            raise InputError(f"{interaction!r} is {role}, so it cannot be the --interaction. Name another column.")
        named = list(dict.fromkeys([*named, interaction]))
    unused = [name for name in declared if name not in (phenotype, *named)]
    if unused:
        raise InputError(f"--categorical names {listing(unused)}, which the model lacks. Add to --covariates too.")
    amounts = [choose_column(sheet, name) for name in as_list(numeric)]
    for name in amounts:
        if name in declared or as_numbers(sheet[name]).count() < as_levels(sheet[name]).count():
            raise InputError(f"--numeric names {name!r}, which holds labels. Take it out of that option.")

    def is_levelled(name: str) -> bool:
        return name in declared or (name not in amounts and holds_levels(sheet[name], ask=not classic))

    age = find_column(sheet, "age")
    if age_model != "none" and (age is None or sheet[age].isna().all()):
        _check_no_age(sheet, [phenotype, *named])
    if age in (None, phenotype, *declared) or age_model == "none" or sheet[age].isna().all():
        age = None
    elif holds_levels(sheet[age]):
        raise InputError(
            f"{age!r} holds text, such as {listing(sheet[age].dropna().unique(), 3)}. Correct it, or adjust for "
            f"it as levels with --covariates {age} --categorical {age}, or leave it out with --age-model none."
        )
    named = [name for name in named if name != age]
    levelled = set(filter(is_levelled, named))
    cohort = _cohorts(sheet, phenotype)
    # Cohorts differ technically, unless a covariate such as the plate already tells them apart.
    if cohort and not any(
        sheet[cohort].groupby(sheet[name]).nunique().max() == 1 for name in filter(None, [*levelled, by])
    ):
        note(f"The samples come from several cohorts, so {cohort!r} is a covariate.")
        named, levelled = list({*named, cohort}), {*levelled, cohort}
    tested = modifier = follow_up = None
    if phenotype is not None and time is not None:
        tested, follow_up = Factor(phenotype), read_follow_up(sheet[time], sheet[phenotype], baseline)
    elif phenotype is not None:
        tested = read_factor(sheet[phenotype], baseline, is_levelled(phenotype))
        if phenotype in amounts and len(tested.levels) > 1:
            raise InputError(f"--numeric tests {phenotype!r} as a trend, which has no --baseline. Drop one of the two.")
    if interaction is not None:
        modifier = read_factor(sheet[interaction], None, interaction in levelled, "interaction's column")
        modifier = Factor(interaction) if interaction in amounts else modifier
        levelled |= {interaction} if modifier.levels else set()
    technical = [name for name in _batches(sheet, batches, classic) if name not in (phenotype, interaction, by)]
    if rounded := rounded_columns(sheet[list({*technical, *named})]):
        note(
            f"A spreadsheet has rounded the ids in {listing(sorted(rounded))}, so chips are merged. Correct the sheet."
        )
    return Model(
        tested,
        modifier,
        follow_up,
        chosen_baseline=baseline is not None,
        covariates=tuple(sorted(named)),
        categorical=frozenset(levelled),
        age=age,
        age_model=age_model,  # type: ignore[arg-type]
        sex=None if classic else _sex(sheet, phenotype, [interaction, *named]),
        donor=cluster_column(sheet, donor),
        batches=tuple(technical),
        cohort=cohort,
        classic=classic,
    )


def _check_no_age(sheet: pd.DataFrame, terms: list[str | None]) -> None:
    if (like := age_like(sheet)) and not set(like) & set(terms):
        raise InputError(
            f"{listing(like)} may hold the people's ages, which belong in the model, but no age was read from there. "
            f'Read it with: ctsdask samples STORE --age-column "{like[0]}". Or name it in --covariates, or leave '
            "age out with --age-model none."
        )
    others = [name for name in sheet if name != "age" and {"age", "agegroup"} & set(name_words(name))]
    if others and not set(others) & set(terms):
        note(f"The model has no age. If {listing(others)} can stand in for it, add that to --covariates.")


def _sex(sheet: pd.DataFrame, phenotype: str | None, terms: list[str | None]) -> str | None:
    sex = find_column(sheet, "sex")
    is_tested = phenotype is not None and {"sex", "gender"} & set(name_words(phenotype))
    return None if sex is None or sex in terms or is_tested or sheet[sex].nunique() > _MOST_SEXES else sex


def _batches(sheet: pd.DataFrame, batches: Names, classic: bool) -> list[str]:
    names = as_list(batches)
    if [name.casefold() for name in names] == ["none"] or (classic and not names):
        return []
    named = {choose_column(sheet, name) for name in names}
    if unique := [name for name in named if not sheet[name].dropna().duplicated().any()]:
        raise InputError(
            f"No two samples share a value of {listing(unique)}, so it names no batches. Use --covariates."
        )
    return sorted(named or batch_columns(sheet))


def _cohorts(sheet: pd.DataFrame, phenotype: str | None) -> str | None:
    column = cohort_column(sheet) or find_column(sheet, "cohort")
    if column is None or column == phenotype or sheet[column].nunique() < 2:
        return None
    cohorts = sheet[column]
    # The sheet's own column, unlike that of combine, can also mean cases and controls, or a year of birth.
    if column != cohort_column(sheet) and (
        phenotype is None
        or cohorts.hasnans
        or pd.api.types.is_numeric_dtype(cohorts)
        or sheet[phenotype].groupby(cohorts).nunique().max() < 2
    ):
        return None
    return column
