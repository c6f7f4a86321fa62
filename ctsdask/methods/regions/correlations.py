"""How the estimates of neighbouring CpGs are correlated, from the residuals of a cohort's β."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import orth

from ctsdask.catalog.references import REFERENCES
from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import places_in
from ctsdask.core.errors import CtsdaskError, InputError
from ctsdask.core.names import counted, find_name
from ctsdask.core.notes import collecting, note
from ctsdask.core.options import Where
from ctsdask.core.provenance import ids_fingerprint
from ctsdask.engine.blocks import batches, map_over_rows
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.inputs.donors import cluster_column, donor_ids, group_codes
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.samples import select
from ctsdask.kernels.m_values import m_values
from ctsdask.kernels.windows import residual_correlations
from ctsdask.kinds.cohort import beta_of, cohort_name, find_column
from ctsdask.kinds.description import Description, describe
from ctsdask.methods.cell_types.fractions import Fractions, FractionsLike, likely_sources, resolve_fractions
from ctsdask.models.latent import with_residual_components

_LEAST_DF = 3
_VALUES_READ, _VALUES_IN_A_TASK = 2**26, 2**21


@dataclass(frozen=True)
class Residuals:
    """The part of a test's model that a cohort's sheet has."""

    samples: Positions
    basis: Floats
    influence: Floats
    units: Positions
    df: float
    m_values: bool

    def correlations(self, piece: tuple[int, ...], values: np.ndarray) -> Floats:
        """Of so many clusters of one size, whose rows follow each other from a first."""
        first, count, size = piece
        rows = values[first : first + count * size]
        rows = m_values(rows) if self.m_values else rows
        return residual_correlations(rows.reshape(count, size, -1), self.basis, self.influence, self.units)


class CorrelationSource:
    """A cohort that gives correlations, which need not be the one that was tested."""

    def __init__(
        self, cohort: xr.Dataset, about: Description, cpgs: pd.Index, where: Where, fractions: FractionsLike | None
    ) -> None:
        self.beta, self.name = beta_of(cohort), cohort_name(cohort)
        self.own = describe(cohort).cohort_ids == about.cohort_ids and not about.pooled
        chosen = select(cohort, where)
        self.sheet, self.groups = chosen.sheet, chosen.groups
        if self.own:
            tested = select(cohort, list(about.where) or None, about.by)
            self.groups = {label: np.intersect1d(samples, chosen.chosen) for label, samples in tested.groups.items()}
        same = cohort.indexes["cpg"].equals(cpgs)
        self.rows = np.arange(len(cpgs)) if same else places_in(cohort.indexes["cpg"], cpgs)
        if not (self.rows >= 0).any():
            raise InputError("It has none of the result's CpGs. Give --correlations a cohort of the same array.")
        self.fractions = _fractions(cohort, about, fractions)
        named = [about.phenotype, about.interaction, about.donor, *about.clusters, *(about.covariates or ())]
        self.inputs = cohort_inputs(cohort, self.sheet, [name for name in named if name and name in self.sheet])
        self.inputs["chosen"] = ids_fingerprint(self.sheet.index[chosen.chosen])
        self.inputs["fractions"] = self.fractions and self.fractions.fingerprint

    def residuals(self, about: Description, group: str | None) -> Residuals:
        """``about`` is of one term, in the ``group`` of samples that ``by`` made."""
        samples = self.groups.get(group, np.concatenate(list(self.groups.values())))
        phenotype = find_column(self.sheet, about.phenotype) if about.phenotype else None
        if phenotype and self.sheet[phenotype].iloc[samples].notna().any():
            samples = samples[self.sheet[phenotype].iloc[samples].notna().to_numpy()]
        sheet = self.sheet.iloc[samples]
        donor = about.donor if self.own else cluster_column(sheet, about.donor if about.donor in sheet else None)
        unit = next((name for name in (*(about.clusters if self.own else ()), donor) if name in sheet), None)
        codes = np.arange(len(sheet)) if unit is None else group_codes(donor_ids(sheet[unit]))
        order = np.argsort(codes, kind="stable")
        samples, sheet, units = samples[order], sheet.iloc[order], np.unique(codes[order], return_index=True)[1]

        tested, others = _tested_and_others(sheet, about, phenotype)
        if self.fractions is not None:
            table = self.fractions.table.iloc[samples]
            others.append(shares := table.fillna(table.mean()).fillna(0).to_numpy())
        basis = _basis([np.ones((len(sheet), 1)), *others], len(sheet))
        influence = tested - basis @ (basis.T @ tested)
        if about.time or not np.abs(influence).max() > 1e-9:
            influence = np.ones(len(sheet))
        effects = [tested[:, None]]
        if self.fractions is not None and "cell_type" in about.dims:
            effects.append(tested[:, None] * shares)
        basis = _basis([basis, *effects], len(sheet))
        basis = with_residual_components(basis, self.beta, samples, max(about.latent.values(), default=0))
        weight = np.add.reduceat(influence**2, units)
        df = min(weight.sum() ** 2 / (weight**2).sum() * (1 - basis.shape[1] / len(sheet)), len(units) - 1)
        if len(units) < _LEAST_DF + 2:
            raise InputError(
                f"{self.name} has {counted(len(units), 'independent sample')} here, too few to show how CpGs are "
                "correlated. Give --correlations a larger cohort of the same tissue."
            )
        return Residuals(samples, basis, influence / np.abs(influence).max(), units, max(df, 1), about.scale == "m")


def cluster_correlations(
    sources: list[CorrelationSource], models: list[Residuals], members: list[Positions]
) -> tuple[list[Floats], float]:
    """For each array of ``members`` (cluster × cpg, as rows of the result) its correlations; and their df.

    Cohorts count by their samples. A CpG that none of them shows is taken to be the same as its neighbours.
    """
    weights = np.array([len(model.samples) for model in models]) / sum(len(model.samples) for model in models)
    totals = [np.zeros((*rows.shape, rows.shape[1])) for rows in members]
    for source, model, weight in zip(sources, models, weights, strict=True):
        for part in _readings(members, len(model.samples)):
            chosen = [members[which][span] for which, span in part]
            firsts = np.cumsum([0, *(rows.size for rows in chosen)])
            pieces = [(int(first), *rows.shape) for first, rows in zip(firsts, chosen, strict=False)]
            rows = source.rows[np.concatenate([rows.ravel() for rows in chosen])]
            if (rows >= 0).any():
                work = partial(map_over_rows, model.correlations, pieces, source.beta, rows)
                for (which, span), found in zip(part, work(columns=model.samples, label="regions"), strict=True):
                    totals[which][span] += weight * found
    unknown = 0
    for total in totals:
        scale = np.sqrt(np.diagonal(total, axis1=1, axis2=2))
        both = scale[:, :, None] * scale[:, None, :]
        np.divide(total, both, out=total, where=both > 0)
        total[both == 0] = 1
        unknown += int((scale == 0).sum())
    if unknown:
        note(f"Taken to repeat their neighbours, as there is no β for their correlations: {counted(unknown, 'CpG')}.")
    return totals, float(1 / (weights**2 / [model.df for model in models]).sum())


def _readings(members: list[Positions], samples: int) -> list[list[tuple[int, slice]]]:
    """The clusters in pieces for a task, grouped so that what is read at once is bounded."""
    readings: list[list[tuple[int, slice]]] = []
    room = 0
    for which, rows in enumerate(members):
        each = rows.shape[1] * samples
        for span in batches(len(rows), max(1, _VALUES_IN_A_TASK // each)):
            if room <= 0:
                readings.append([])
                room = _VALUES_READ
            readings[-1].append((which, span))
            room -= each * (span.stop - span.start)
    return readings


def _tested_and_others(sheet: pd.DataFrame, about: Description, phenotype: str | None) -> tuple[Floats, list[Floats]]:
    """The tested column, which is 0 where the sheet has none; and the columns of the other terms."""
    covariates = filter(None, (find_column(sheet, name) for name in about.covariates or ()))
    categorical = about.parameters.get("categorical", ())
    others = [_columns(sheet[name], name in (*categorical, *about.batches)).to_numpy(float) for name in covariates]
    if phenotype is None or (own := _columns(sheet[phenotype], about.baseline is not None)).empty:
        return np.zeros(len(sheet)), others
    own = own.drop(columns=about.baseline, errors="ignore") if own.shape[1] > 1 else own
    tested = own.pop(about.level if about.level in own else own.columns[-1]).to_numpy(float)
    others.insert(0, own.to_numpy(float))
    if about.interaction in sheet and (partner := _columns(sheet[about.interaction], False).to_numpy(float)).size:
        return tested * partner[:, -1], [tested[:, None], partner, *others]
    return tested, others


def _columns(column: pd.Series, has_levels: bool) -> pd.DataFrame:
    """A column of numbers, standardised; or else one for each level."""
    numbers = as_numbers(column)
    if has_levels or numbers.count() < column.count():
        return pd.get_dummies(as_levels(column), dtype=float)
    return ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_frame()


def _basis(terms: list[Floats], samples: int) -> Floats:
    """Of those of the terms that leave some degrees of freedom."""
    basis = orth(terms[0])
    for term in terms[1:]:
        if (grown := orth(np.hstack([basis, term]), 1e-9)).shape[1] <= samples - _LEAST_DF:
            basis = grown
    return basis


def _fractions(cohort: xr.Dataset, about: Description, given: FractionsLike | None) -> Fractions | None:
    """Those that are given; or else those of the result, wherever this cohort has them."""
    if given is not None:
        return resolve_fractions(cohort, given)
    if not about.panel:
        return None
    reference = find_name(str(about.parameters.get("fractions")), REFERENCES)
    for each in likely_sources(cohort, about) + ([reference] if reference else []):
        with suppress(CtsdaskError), collecting(quiet=True):
            return resolve_fractions(cohort, each)
    note(
        f"The correlations in {cohort_name(cohort)} are not adjusted for cell fractions, which costs power. "
        "Give them as --fractions."
    )
    return None
