"""What every display of a test says alike: what was tested, what it was adjusted for, and its standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kernels.moderation import LEAST_TESTS
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.description import Description, describe
from ctsdask.report.section import Entry, Section, cohort_by_cohort

_SANDWICH = "Bell and McCaffrey 2002, Survey Methodology 28:169-181"
_EFRON = "Efron 1977, Journal of the American Statistical Association 72:557-565"
_COX = "Cox 1972, Journal of the Royal Statistical Society B 34:187-220"
_CR1 = "Liang and Zeger 1986, Biometrika 73:13-22"
_MODERATION = "Smyth 2004, Statistical Applications in Genetics and Molecular Biology 3:3"
_AGE = {None: "a spline from 100 samples up, else linear", "spline": "a natural spline", "linear": "linear"}


def subject(about: Description) -> str:
    """Such as "diagnosis (case vs control)"."""
    phenotype = about.phenotype or "the phenotype"
    if about.time:
        return f"survival ({about.time} and {phenotype})"
    phenotype += f" × {about.interaction}" if about.interaction else ""
    return f"{phenotype} ({about.contrast})" if about.contrast else phenotype


def by_method(about: Description) -> str:
    return "By calibrated tests." if about.method == "calibrated" else "By classic tests, as published."


def adjustments(about: Description) -> str:
    """The one sentence on what a test was adjusted for. The printed text, the section and the methods all use it."""
    terms, given = about.adjusted_for, about.parameters
    if "age" in terms and "age" not in given.get("covariates", ()) and "age_model" in given:
        terms[terms.index("age")] = f"age ({_AGE[given['age_model']]})"
    within = f", with {joined(about.within_types, 12)} acting within each cell type" if about.within_types else ""
    if about.within_levels:
        differing = f"the effects of {joined(about.within_levels, 12)} differing by {about.interaction}"
        within += f" and {differing}" if within else f", with {differing}"
    return f"The model was adjusted for {joined(terms, 20)}{within}." if terms else "The model had no covariates."


def model_sentences(section: Section, about: Description) -> list[str]:
    """For the methods: what sets the model apart from a regression of β on one contrast."""
    sentences = ["β was taken to M-values, log₂(β / (1 − β))."] if about.scale == "m" else []
    if about.time:
        sentences.append(f"The model was Cox's, with Efron's method for ties{section.cite(_EFRON)}.")
    if about.interaction:
        sentences.append(
            f"The product of {about.phenotype} and {about.interaction} was tested, beside both main effects."
        )
    if len(about.terms) > 1:
        joint = "Simes' combination of each level against the mean" if about.method == "calibrated" else "the F test"
        sentences.append(f"The terms were {joined(about.terms.values(), 20)}; their joint test was {joint}.")
    return sentences


def sandwich(section: Section, kind: str = "HC2, or CR2 where samples were clustered") -> str:
    return f"sandwich estimates ({kind}){section.cite(_SANDWICH)}"


def _standard_errors(section: Section, about: Description, cpgs: int) -> str:
    if about.method != "calibrated" and about.time:
        return f"The test was Wald's, with standard errors from the partial likelihood{section.cite(_COX)}."
    if about.method != "calibrated":
        # Results that do not name their method are from a release that clustered the classic test.
        if about.parameters.get("donor") and not about.inference:
            return f"Standard errors were CR1{section.cite(_CR1)}, by donor."
        return "The test was the classic t-test, with the standard errors of ordinary least squares."
    clusters, scan = [*filter(None, [about.donor]), *about.clusters], cpgs >= LEAST_TESTS
    kind = f"CR2, clustered by {joined(clusters)}" if clusters else "HC2"
    errors = sandwich(section, kind) + (f", moderated across CpGs{section.cite(_MODERATION)}" if scan else "")
    if about.time:
        return f"The test was the score test, by regression on the martingale residuals, with {errors}."
    if clusters and scan:
        fit = "generalised least squares, with one correlation within clusters"
        return f"The fit was {fit}, and standard errors were {errors}."
    return f"Standard errors were {errors}."


@dataclass
class Tested:
    """The tests of one phenotype in each cohort, whose models may differ."""

    entries: list[Entry]
    models: dict[str, tuple[Description, int]] = field(default_factory=dict)
    """Each cohort's description and number of CpGs, as ``groups`` comes to it."""

    @property
    def about(self) -> Description:
        return next(iter(self.models.values()))[0]

    def groups(self) -> Iterator[tuple[Entry, xr.Dataset]]:
        for entry in self.entries:
            result = entry.load()
            self.models[entry.cohort] = describe(result), result.sizes.get("cpg", 0)
            yield from groups_of(entry, result, len(self.entries) == 1)

    def explain(self, section: Section, opening: str) -> None:
        """Add the remarks on the models, and the sentences of the methods that follow ``opening``."""
        models = self.models.items()
        adjusted = cohort_by_cohort({name: adjustments(about) for name, (about, _) in models})
        samples = sum(about.samples or 0 for _, (about, _) in models)
        size = [f"Of {counted(samples, 'sample')}."] if samples else []
        methods = cohort_by_cohort({name: by_method(about) for name, (about, _) in models})
        section.remarks += [" ".join(size + methods), *adjusted]
        errors = cohort_by_cohort({name: _standard_errors(section, *model) for name, model in models})
        section.methods += [opening, *model_sentences(section, self.about), *adjusted, *errors]


def groups_of(entry: Entry, result: xr.Dataset, alone: bool) -> Iterator[tuple[Entry, xr.Dataset]]:
    """Effects that were made with ``by`` count as a cohort for each group. One that is ``alone`` needs no name."""
    if "cohort" not in result["p"].dims:
        yield entry, result
        return
    for group in result.indexes["cohort"]:
        name = str(group) if alone else f"{entry.cohort}: {group}"
        yield replace(entry, cohort=name, load=partial(_of_group, entry, group)), result.sel(cohort=group)


def _of_group(entry: Entry, group: str) -> xr.Dataset:
    result: xr.Dataset = entry.load()
    return result.sel(cohort=group)


def with_one_fdr(table: pd.DataFrame, counts: np.ndarray | bool = True) -> pd.DataFrame:
    """With the ``fdr`` over all the rows that ``counts`` marks. Where the table had another, that is ``own FDR``."""
    fdr = benjamini_hochberg(np.where(counts, table["p"].astype(float), np.nan))
    if "fdr" in table and not np.allclose(fdr, table["fdr"].astype(float), rtol=1e-4, atol=0, equal_nan=True):
        table = table.rename(columns={"fdr": "own FDR"})
    return table.assign(fdr=fdr)
