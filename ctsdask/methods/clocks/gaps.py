"""Filling the CpGs of a clock that a cohort lacks altogether, and telling how far that could move its prediction.

A value is fit if it is the clock's own, or is typical of the samples' tissue. Others are guesses. The clock's CpGs
that the cohort does have show how near each source of values is.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ctsdask.catalog import typical
from ctsdask.catalog.tissues import tissue_of
from ctsdask.core.arrays import Floats
from ctsdask.core.errors import DownloadError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.kinds.clock import Clock

_LARGEST_SHIFT = {"years": 2.0, "weeks": 1.0, "kilobases": 0.04}
"""How far guesses may move a prediction, by unit. Telomeres lose about 0.04 kilobases in two years."""

# Distances are root mean squares of differences in β. At clocks' CpGs, cohorts of one tissue mostly lie 0.04 to 0.13
# apart, and different tissues 0.15 to 0.35.
_SAME_TISSUE = 0.15
_ANY_TISSUE = 0.25
_LEAST_COMPARED = 20
_SDS = 2.5


@dataclass(frozen=True)
class Filling:
    total: float = 0
    """Σ weight · value, over the CpGs that the cohort lacks."""
    doubt: float = 0
    """How far the guesses among the values could move that sum."""
    sources: str = ""
    """Where the values came from, in words."""
    cause: str = ""
    """Why some are guesses, in words."""


@dataclass(frozen=True)
class _Source:
    name: str
    values: Floats
    """By the clock's CpGs; NaN where it has none."""
    distance: float
    fit: bool


@dataclass
class Filler:
    """Serves one call, in which each source is read, or fails to download, once."""

    blood: dict[str, Floats] = field(default_factory=dict)
    published: dict[str, pd.Series] = field(default_factory=dict)
    unreachable: set[str] = field(default_factory=set)
    """The tissues whose cohorts could not be downloaded."""

    def filling(self, clock: Clock, means: Floats, described: str | None) -> Filling:
        """``means`` has the samples' mean β of each of the clock's CpGs. ``described`` is their tissue, if given."""
        weights = np.array(clock.weights)
        gap = np.isnan(means) & (weights != 0)
        if not gap.any():
            return Filling()
        own = np.array(clock.fill or [None] * len(weights), dtype=float)
        sources = [] if clock.fill_tissue else [_Source("the clock's own values", own, 0, fit=True)]
        tissues = [named] if (named := tissue_of(described or "")) else [tissue_of(t) or t for t in clock.tissues]
        if clock.fill_tissue or np.isnan(own[gap]).any():
            sources += self._typical(clock, own, means, tissues)

        values, errors, counts = np.full(len(weights), np.nan), np.zeros(len(weights)), []
        drift = 0.0
        for source in sorted(sources, key=lambda source: (not source.fit, source.distance)):
            taken = gap & np.isnan(values) & ~np.isnan(source.values)
            values[taken], errors[taken] = source.values[taken], 0 if source.fit else source.distance
            if not source.fit:
                drift += _drift(weights, means - source.values) * np.abs(weights[taken]).sum()
            counts += [f"{taken.sum():,} from {source.name}"] if taken.any() else []
        if (unknown := gap & np.isnan(values)).any():
            values[unknown], errors[unknown] = 0.5, 0.35
            counts.append(f"{unknown.sum():,} as 0.5")

        guessed = errors > 0
        worst = np.abs(weights[guessed]) @ np.maximum(values[guessed], 1 - values[guessed])
        doubt = min(max(_SDS * float(np.linalg.norm(weights * errors)), abs(drift)), worst)
        cpgs = [cpg for cpg, guess in zip(clock.cpgs, guessed, strict=True) if guess]
        cause = f"{counted(len(cpgs), 'CpG')} ({listing(cpgs, 3)}) {self._why_guessed(sources, described, tissues)}"
        return Filling(float(weights[gap] @ values[gap]), float(doubt), ", ".join(counts), cause)

    def _typical(self, clock: Clock, own: Floats, means: Floats, tissues: list[str]) -> list[_Source]:
        """Those of the ``tissues`` that the samples may be of, and blood's, which covers most CpGs."""
        found = [(clock.fill_tissue, clock.fill_tissue, own)] if clock.fill_tissue else []
        if clock.fill_tissue != "blood":
            if clock.name not in self.blood:
                self.blood[clock.name] = typical.blood_values(clock.cpgs).to_numpy(float)
            found.append(("blood", "blood", self.blood[clock.name]))
        for tissue in dict.fromkeys(tissues):
            for name, file in typical.COHORTS.get(tissue, {}).items():
                if file not in self.published and tissue not in self.unreachable:
                    try:
                        self.published[file] = typical.cohort_means(file)
                    except DownloadError as error:
                        self.unreachable.add(tissue)
                        note(f"Values typical of {tissue} are lacking. {error}")
                if file in self.published:
                    found.append((tissue, name, self.published[file].reindex(clock.cpgs).to_numpy(float)))

        sources = []
        for tissue, name, values in found:
            differences = (means - values)[~np.isnan(means - values)]
            if len(differences) < _LEAST_COMPARED:
                sources.append(_Source(name, values, _ANY_TISSUE, fit=tissue in tissues))
            else:
                distance = float(np.sqrt(np.mean(differences**2)))
                fit = (tissue in tissues or not tissues) and distance <= _SAME_TISSUE
                sources.append(_Source(name, values, distance, fit))
        return sources

    def _why_guessed(self, sources: list[_Source], described: str | None, tissues: list[str]) -> str:
        if failed := [tissue for tissue in tissues if tissue in self.unreachable]:
            return f"whose values in {failed[0]} could not be downloaded"
        if described:
            return f"with no known value that suits these samples of {described}"
        recognised = any(source.fit and source.distance for source in sources)
        return "with no known value that suits these samples" + " (a column 'tissue' may help)" * (not recognised)


def _drift(weights: Floats, differences: Floats) -> float:
    """How far a source's values move the sum, per unit of weight, at the CpGs that the cohort has.

    Over the thousands of CpGs of a PC clock, this outgrows errors that are independent.
    """
    known = ~np.isnan(differences) & (weights != 0)
    if known.sum() < _LEAST_COMPARED:
        return 0
    return float(weights[known] @ differences[known] / np.abs(weights[known]).sum())


def judge_gap(clock: Clock, filling: Filling, shift: float, strict: bool) -> str:
    """The reason to give no age, if there is one. Otherwise it notes what was filled in."""
    by = f"{shift:.2g} {clock.unit}" if shift < 10 else f"{shift:.0f} {clock.unit}"
    if strict and shift > _LARGEST_SHIFT.get(clock.unit, 0):
        return f"lacks {filling.cause}; that could shift it by {by}, which --missing fill-any accepts"
    if filling.sources:
        doubt = f" Those that may not suit these samples could shift it by {by}." if shift else ""
        note(f"{clock.name}: CpGs that the cohort lacks are filled, {filling.sources}.{doubt}")
    return ""
