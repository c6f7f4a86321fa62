"""The samples that a clock learns from, and the two designs: one to choose CpGs, one to adjust its inputs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.inputs.columns import as_levels, recorded_age
from ctsdask.inputs.samples import Selection
from ctsdask.kinds.cohort import STORED_COHORT, cohort_column, find_column
from ctsdask.methods.clocks.intrinsic import LEAST_SAMPLES
from ctsdask.methods.training.accuracy import centred, correlation, varies_within
from ctsdask.methods.training.splitting import people_of
from ctsdask.methods.training.target import Target
from ctsdask.models.design import Design, build_design
from ctsdask.models.exposure import LEAST_PEOPLE
from ctsdask.models.terms import Model, specify

_GOES_WITH_AGE = 0.3  # r


@dataclass(frozen=True)
class TrainingSet:
    model: Model
    target: Target
    samples: Positions
    values: Floats
    """Of the target."""
    groups: Positions
    """The inputs are centred within each of these."""
    people: Positions
    tests: Design | None
    """Of CellDMC or the EWAS; None where all CpGs are used."""
    inputs: Design
    """What is regressed out of β; for a semi-intrinsic clock, only the mean of each group."""
    adjusted: list[str]
    """The covariates among ``inputs``."""

    @property
    def response(self) -> Floats:
        """What is fitted. A score does not learn how the groups differ, which could be technical."""
        if self.target.is_age:
            return self.target.transformed(self.values)
        return centred(self.values, self.groups) + self.values.mean()

    @property
    def columns(self) -> list[str]:
        """The sheet's columns whose change, or arrival, would change the clock."""
        return [*self.model.columns, "cohort", STORED_COHORT, "tissue"]


def prepare(selection: Selection, fractions: pd.DataFrame | None, options: Options) -> TrainingSet:
    """``options`` are those of ``train``."""
    sheet, features, intrinsic = selection.sheet, options.features, options.kind == "intrinsic"
    unadjusted = features == "all" and not intrinsic
    if unadjusted and (as_list(options.covariates) or fractions is not None):
        note("A semi-intrinsic clock on all CpGs takes β as it is, so covariates and fractions play no part.")
        fractions = None
    model = _model(sheet.iloc[selection.chosen], options, unadjusted)
    target = Target(str(model.phenotype), model.level, model.baseline, log_linear=bool(options.transform))
    values = np.full(len(sheet), np.nan)
    values[selection.chosen] = target.read(sheet.iloc[selection.chosen])
    tested = sheet if target.has_levels else sheet.assign(**{target.column: target.transformed(values)})
    columns = build_design(model, tested, selection.chosen, fractions, by_type=features == "dmct")
    samples = columns.samples
    if len(samples) < LEAST_SAMPLES:
        raise InputError(f"{counted(len(samples), 'sample')} are too few to train on; it takes {LEAST_SAMPLES}.")

    # Cohorts and tissues are never standardised together.
    apart = [cohort_column(sheet), find_column(sheet, "tissue")] if intrinsic else []
    labels = group_labels(sheet, apart if target.is_age else [*apart, model.cohort])
    groups = pd.factorize(labels.iloc[samples], sort=True)[0]
    # An effect of disease that is regressed out of the inputs could never be found with the clock. So covariates
    # go there only where they have no test to adjust.
    adjusted = [name for name in model.covariates if name != model.cohort] if intrinsic and features == "all" else []
    if intrinsic:
        grouped = sheet.assign(cohort=labels)
        levels = sorted(model.categorical.intersection(adjusted))
        own = specify(
            grouped.iloc[samples], None, covariates=adjusted, categorical=levels, age_model="none", donor="none"
        )
        inputs = build_design(own, grouped, samples, fractions)
    else:
        others = np.eye(groups.max() + 1)[groups, 1:]
        inputs = Design.of([("the intercept", np.ones((len(samples), 1))), ("cohort", others)], {}, samples)
    people = pd.factorize(people_of(sheet.iloc[samples], model.donor))[0]
    tests = None if features == "all" else columns
    training = TrainingSet(model, target, samples, values[samples], groups, people, tests, inputs, adjusted)
    if not target.is_age:
        _check_score(training, recorded_age(sheet)[samples])
    return training


def group_labels(sheet: pd.DataFrame, columns: list[str | None]) -> pd.Series:
    """One label for each combination of these columns, where the sheet has them."""
    labels = pd.Series("in", index=sheet.index)
    for name in filter(None, dict.fromkeys(columns)):
        labels += " " + as_levels(sheet[name]).fillna("unknown")
    return labels


def _model(sheet: pd.DataFrame, options: Options, unadjusted: bool) -> Model:
    is_age, chooses = options.target.casefold() == "age", options.features != "all"
    if is_age and find_column(sheet, "age") is None:
        raise InputError(
            "Training needs each sample's age, and the sample sheet has no column 'age'. Add one, or name another "
            "column to predict with --target."
        )
    if options.transform and not is_age:
        raise InputError(f"--transform {options.transform} is for ages, so it cannot go with --target.")
    if options.age_model and (is_age or not chooses):
        raise InputError("--age-model adjusts the choice of CpGs, so it goes with --target and --features dmct or dmc.")
    covariates, categorical = (
        [name for name in as_list(names) if name.casefold() != "cohort" and not unadjusted]
        for names in (options.covariates, options.categorical)
    )
    if is_age and not chooses:
        sheet = sheet.drop(columns=["cohort", STORED_COHORT], errors="ignore")
    categorical += [name for name in as_list(options.categorical) if name.casefold() == options.target.casefold()]
    model = specify(
        sheet,
        options.target,
        baseline=options.baseline,
        covariates=covariates,
        categorical=categorical,
        numeric=options.numeric,
        age_model=options.age_model if chooses or is_age else "none",
        donor=options.donor,
    )
    levels = sorted(as_levels(sheet[model.phenotype]).dropna().unique())
    if is_age and model.baseline is not None:
        raise InputError(f"{model.phenotype!r} must hold numbers, not labels such as {levels[-1]!r}. Correct it.")
    if model.baseline is not None and len(levels) > 2:
        other = next(level for level in levels if level != model.baseline)
        raise InputError(
            f"The target {model.phenotype!r} has {len(levels)} levels ({listing(levels)}), and a score takes two. "
            f'Choose them: --where "{model.phenotype}={model.baseline},{other}". If they are amounts, add '
            f'--numeric "{model.phenotype}".'
        )
    return model


def _check_score(training: TrainingSet, ages: Floats) -> None:
    target, values, known = training.target, training.values, ~np.isnan(ages)
    if not varies_within(values, training.groups).any():
        raise InputError(
            f"{target.column!r} differs only between the cohorts or tissues, so a score of it could be of their "
            "technical differences alone. Train on cohorts in which it varies."
        )
    for code, level in enumerate([target.baseline, target.level] if target.has_levels else []):
        if (people := len(set(training.people[values == code]))) < LEAST_PEOPLE:
            raise InputError(
                f"{target.column!r} is {level!r} in only {people} of the people, and a score needs {LEAST_PEOPLE} at "
                "each level. Add samples."
            )
    if known.sum() >= LEAST_SAMPLES and abs(r := correlation(training.response[known], ages[known])) > _GOES_WITH_AGE:
        note(
            f"{target.column!r} goes with age here (r = {r:.2f}), so part of the score's accuracy can be that of a "
            "clock. associate tests a score with age in the model."
        )
