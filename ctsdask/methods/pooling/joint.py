"""The joint pooling of CellDMC's cell types: whether the cohorts allow it, and its part in each block."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.names import listing
from ctsdask.core.notes import note
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.joint_pooling import Axes, JointModel, Summed, Turned
from ctsdask.kernels.tails import simes
from ctsdask.methods.pooling.reading import Block
from ctsdask.methods.pooling.stack import Cohort, Stack


def correlations(stack: Stack) -> Floats | None:
    """term × cohort × type × type; None unless every cohort gives it, for the same types. NaN for a term it lacks."""
    types, terms = stack.labels.get("cell_type", []), stack.labels.get("term", [""])
    if "cpg" not in stack.cpgs.dims or len(types) < 2 or set(stack.labels) - {"cell_type", "term"}:
        return None
    if any(cohort.small.sizes["cell_type"] < len(types) for cohort in stack.cohorts):
        note("The cell types are pooled one by one only, since the cohorts do not have the same ones.")
        return None
    found = [_correlation(cohort, types, terms) for cohort in stack.cohorts]
    if lacking := [cohort.name for cohort, own in zip(stack.cohorts, found, strict=True) if own is None]:
        if any(cohort.about.outcome for cohort in stack.cohorts):
            note(
                f"The cell types are pooled one by one only, since {listing(lacking)} did not give the correlation "
                "of their estimates. Results of celldmc from version 0.4 on have it, as do their summary files."
            )
        return None
    return np.stack(found, axis=1)  # type: ignore[arg-type]


def _correlation(cohort: Cohort, types: list[str], terms: list[str]) -> Floats | None:
    given = cohort.small.get("correlation")
    # That of a pooled result is not of its ``estimate``.
    if given is None or "other_type" not in given.indexes or cohort.about.pooled:
        return None
    given = given if "term" in given.dims else given.expand_dims(term=cohort.small.indexes.get("term", [""]))
    wanted = {"term": terms, "cell_type": types, "other_type": types}
    folded = given.assign_coords({dim: given.indexes[dim].astype(str).str.casefold() for dim in wanted})
    matrices = folded.reindex({dim: [label.casefold() for label in labels] for dim, labels in wanted.items()})
    values = matrices.transpose(*wanted).values.astype(float)
    tested = values[~np.isnan(values).all(axis=(1, 2))]
    valid = len(tested) and np.allclose(tested, tested.mT) and np.linalg.eigvalsh(tested).min() > 1e-13
    return values if valid else None


@dataclass(frozen=True)
class Joint:
    axes: list[Axes]
    """For each term."""
    models: list[list[JointModel | None]]
    """By group and term; None where the group has no test of the term."""

    @classmethod
    def axes_of(cls, correlation: Floats, sample: Block) -> Self:
        """As yet without models. A cohort with no test in the ``sample`` has axes of NaN, and so takes no part."""
        terms, cohorts, types, _ = correlation.shape
        axes = []
        for term, se in enumerate(np.moveaxis(sample.se.reshape(cohorts, -1, types, terms), 3, 0)):
            complete = np.all((se > 0) & np.isfinite(se), axis=2)[:, :, None]
            known = complete.any(axis=(1, 2)) & np.isfinite(correlation[term]).all(axis=(1, 2))
            typical = np.exp(np.log(np.where(complete, se, 1)).sum(axis=1) / np.maximum(complete.sum(axis=1), 1))
            own = Axes.of(np.where(known[:, None, None], correlation[term], np.eye(types)), typical)
            axes.append(own._replace(type_errors=np.where(known[:, None], typical, np.nan)))
        return cls(axes, [])

    def turn(self, block: Block) -> list[Turned]:
        """For each term."""
        cohorts, types = self.axes[0].errors.shape
        estimate, se = (array.reshape(cohorts, -1, types, len(self.axes)) for array in block[:2])
        df = block.df.reshape(*se.shape[:2], -1, 1 if block.df.size < se.size else len(self.axes))
        df = np.broadcast_to(df, (*df.shape[:3], len(self.axes)))
        terms = [axes.turn(estimate[..., at], se[..., at], df[..., at]) for at, axes in enumerate(self.axes)]
        if block.widening is not None:
            for turned in terms:
                turned.se[:, 0] *= np.sqrt(block.widening)
        return terms

    def fitted(self, sample: list[Turned], groups: Mask, options: dict[str, Any], share: float) -> "Joint":
        def fit(cohorts: Mask, term: int) -> JointModel | None:
            if not sample[term].usable[cohorts].any():
                return None
            with np.errstate(invalid="ignore", divide="ignore"):
                return JointModel.fit(sample[term], self.axes[term], cohorts, options, share)

        terms = range(len(self.axes))
        models = iter(on_threads([partial(fit, cohorts, term) for cohorts in groups for term in terms]))
        return Joint(self.axes, [[next(models) for _ in terms] for _ in groups])

    def pool(self, chunks: Iterable[list[Turned]], p: list[Floats], min_cohorts: int) -> list[dict[str, Floats]]:
        """For each group, whose pooled tests have that ``p``. The estimate and its error are by test too."""
        summed: list[list[list[Summed]]] = [[[] for _ in terms] for terms in self.models]
        with np.errstate(invalid="ignore", divide="ignore"):
            for turned in chunks:
                for models, parts in zip(self.models, summed, strict=True):
                    for model, own, term in zip(models, parts, turned, strict=True):
                        own += [model.summed(term)] if model else []
            return [self._of_group(*group, min_cohorts) for group in zip(self.models, summed, p, strict=True)]

    def _of_group(
        self, models: list[JointModel | None], summed: list[list[Summed]], p: Floats, min_cohorts: int
    ) -> dict[str, Floats]:
        types = self.axes[0].errors.shape[1]
        cpgs = len(p) // (types * len(models))
        found: dict[str, Floats] = {name: np.full((cpgs, types, len(models)), np.nan) for name in ("estimate", "se")}
        found |= {name: np.full((cpgs, len(models)), np.nan) for name in ("widening", "bulk_p", "chi_square")}
        for term, (model, parts) in enumerate(zip(models, summed, strict=True)):
            if model:
                tested = model.tested(whole := Summed.joined(parts))
                for name, array in found.items():
                    array[..., term] = np.where(whole.k < min_cohorts, np.nan, tested[name]).T
        if any(model and model.options["classic"] for model in models):
            joint = simes(chdtrc(types, found["chi_square"]).T)
        else:
            joint = simes(np.stack([simes(p.reshape(cpgs, -1).T), simes(found["bulk_p"].T)]))
        return {f"joint_{name}": found[name].ravel() for name in ("estimate", "se", "widening")} | {"joint_p": joint}

    @property
    def correlation(self) -> Floats:
        """type × type × term × group, of the pooled estimates."""
        types = self.axes[0].errors.shape[1]
        blank = np.full((types, types), np.nan)
        covariance = np.array([[model.covariance if model else blank for model in terms] for terms in self.models])
        errors = np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))
        return ((covariance + covariance.mT) / 2 / (errors[..., None] * errors[..., None, :])).T
