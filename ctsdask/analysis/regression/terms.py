"""What a sheet's columns mean in a model: numbers or levels, and which level is the baseline."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ctsdask.analysis.inputs.columns import as_levels, as_numbers, cluster_column, find_level
from ctsdask.model.choices import AGE_MODELS
from ctsdask.model.cohort import choose_column, cohort_column, find_column
from ctsdask.model.errors import InputError
from ctsdask.model.names import Names, as_list, choose, listing, plain_header, suggestion
from ctsdask.model.notes import note

AgeModel = Literal["spline", "linear", "none"]

_CONTROL = {"control", "controls", "ctrl", "ctl", "ctr", "con", "hc", "healthy", "normal", "unaffected"}
_CONTROL |= {"reference", "baseline", "placebo", "untreated", "unexposed", "vehicle", "wt", "wildtype"}
_ABSENCE = {"no", "non", "not", "none", "never", "free", "without", "false", "negative", "neg", "absent"}
_LABEL = re.compile(r"(sample)?(batch|plate|chip|slide|sentrix|array|site|centre|center)(id|no|num|number)?")


@dataclass(frozen=True)
class Model:
    """A regression's terms, by the sheet's own column names."""

    phenotype: str | None
    level: str | None
    baseline: str | None
    """None where the phenotype is a number."""
    chosen_baseline: bool
    """The user named it."""
    covariates: tuple[str, ...]
    categorical: frozenset[str]
    age: str | None
    """The column, where age is a covariate; it is then not among ``covariates``."""
    age_model: AgeModel | None
    """None for a spline or a line, by the number of samples."""
    donor: str | None

    @property
    def required(self) -> list[str]:
        """The columns without which a sample is left out."""
        return [name for name in (self.phenotype, *self.covariates, self.age) if name is not None]

    @property
    def columns(self) -> list[str]:
        """Those whose change, or arrival, would change the result."""
        awaited = ["age"] if self.age is None and self.age_model != "none" else []
        return [*self.required, *awaited, self.donor or "donor"]

    def about(self) -> dict[str, Any]:
        """What the effects of this model are effects of."""
        unit = "year" if self.phenotype == "age" else f"unit of {self.phenotype}"
        return {
            "phenotype": self.phenotype,
            "level": self.level,
            "baseline": self.baseline,
            "contrast": f"per {unit}" if self.level is None else f"{self.level} vs {self.baseline}",
            "phenotype_unit": unit if self.level is None else None,
            "donor": self.donor,
        }


def specify(
    sheet: pd.DataFrame,
    phenotype: str | None,
    *,
    baseline: object = None,
    covariates: Names = None,
    categorical: Names = None,
    age_model: str | None = None,
    donor: str | None = None,
    by: str | None = None,
) -> Model:
    """The model that the options ask for, on the ``sheet`` of the chosen samples."""
    if age_model is not None:
        age_model = choose(age_model, AGE_MODELS, "age model")
    phenotype = None if phenotype is None else choose_column(sheet, phenotype)
    declared = [choose_column(sheet, name) for name in as_list(categorical)]
    named = list(dict.fromkeys(choose_column(sheet, name) for name in as_list(covariates)))
    if phenotype in named:
        raise InputError(f"{phenotype!r} is the phenotype, so it cannot be a covariate too. Drop it from --covariates.")
    unused = [name for name in declared if name not in (phenotype, *named)]
    if unused:
        raise InputError(f"--categorical names {listing(unused)}, which the model lacks. Add to --covariates too.")

    age = find_column(sheet, "age")
    if age in (None, phenotype, *declared) or age_model == "none" or sheet[age].isna().all():
        age = None
    elif _holds_levels(sheet[age], declared=False):
        raise InputError(
            f"{age!r} holds text, such as {listing(sheet[age].dropna().unique(), 3)}. Correct it, or adjust for "
            f"it as levels with --covariates {age} --categorical {age}, or leave it out with --age-model none."
        )
    named = [name for name in named if name != age]
    levelled = {name for name in named if _holds_levels(sheet[name], name in declared)}
    cohort = _cohort_covariate(sheet, phenotype, levelled | ({by} if by else set()))
    if cohort and cohort not in named:
        note(f"The samples come from several cohorts, so {cohort!r} is a covariate.")
        named, levelled = [*named, cohort], {*levelled, cohort}
    contrast = (None, None) if phenotype is None else _contrast(sheet[phenotype], baseline, phenotype in declared)
    return Model(
        phenotype,
        *contrast,
        chosen_baseline=baseline is not None,
        covariates=tuple(sorted(named)),
        categorical=frozenset(levelled),
        age=age,
        age_model=age_model,  # type: ignore[arg-type]
        donor=cluster_column(sheet, donor),
    )


def _holds_levels(column: pd.Series, declared: bool) -> bool:
    if declared or pd.api.types.is_datetime64_any_dtype(column):
        return declared
    levels = as_levels(column).dropna().drop_duplicates()
    numbers = pd.to_numeric(levels, errors="coerce")
    if _LABEL.fullmatch(plain_header(str(column.name))) and not (numbers % 1 > 0).any():
        if numbers.notna().all() and len(levels) > 2:
            note(f"The numbers in {column.name!r} are taken as labels, not amounts.")
        return True
    if numbers.notna().sum() > max(4, len(levels) / 2) and numbers.isna().any():
        raise InputError(
            f"{column.name!r} holds numbers but also {listing(levels[numbers.isna()], 3)}. Correct those in the "
            f"sample sheet or, if all are labels, add --categorical {column.name}."
        )
    return bool(numbers.isna().any())


def _cohort_covariate(sheet: pd.DataFrame, phenotype: str | None, levelled: set[str]) -> str | None:
    """Cohorts differ technically, unless a covariate such as the plate already tells them apart."""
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
    return None if any(cohorts.groupby(sheet[name]).nunique().max() == 1 for name in levelled) else column


def _contrast(column: pd.Series, baseline: object, declared: bool) -> tuple[str | None, str | None]:
    """The level and the baseline that it is compared with, or neither where the phenotype is a number."""
    levels = sorted(as_levels(column).dropna().unique())
    if len(levels) < 2:
        has = f"only the value {levels[0]!r}" if levels else "no values"
        raise InputError(f"The phenotype {column.name!r} has {has} in the chosen samples, so there is nothing to test.")
    numeric = not _holds_levels(column, declared)
    coded = numeric and len(levels) == 2 and np.ptp(as_numbers(column).dropna()) == 1 and column.name != "age"
    if numeric and baseline is None and not coded:
        return None, None
    if len(levels) > 2:
        first = (baseline is not None and find_level(baseline, levels)) or max(levels, key=_control_score)
        second = next(level for level in levels if level != first)
        raise InputError(
            f"The phenotype {column.name!r} has {len(levels)} levels ({listing(levels)}), and a comparison "
            f'needs two. Choose them: --where "{column.name}={first},{second}"'
        )
    if baseline is not None:
        base = find_level(baseline, levels)
        if base is None:
            raise InputError(f"{column.name!r} has no level {baseline!r}. {suggestion(str(baseline), levels)}")
    else:
        base = min(levels, key=lambda level: float(level) if numeric else (-_control_score(level), level.casefold()))
    return next(level for level in levels if level != base), base


def _control_score(level: str) -> int:
    """How much a level reads as the unexposed one: 'control' does, 'non-smoker' less, 'not healthy' not at all."""
    words = set(re.findall(r"[a-z]+", level.casefold()))
    absent = bool(words & _ABSENCE) or any(word.startswith("non") for word in words) or words == {"n"}
    if words & _CONTROL:
        return -1 if words & {"not", "non"} and len(words) == 2 else 2
    return int(absent)
