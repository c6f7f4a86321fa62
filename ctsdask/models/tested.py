"""The columns that a design tests: those of a number, of levels against a baseline, or of an interaction."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.models.adjustments import Term, products
from ctsdask.models.coding import NothingToFit, absorbed_by_people
from ctsdask.models.factors import Factor
from ctsdask.models.terms import Model


@dataclass(frozen=True)
class Coding:
    """In one group of samples, which may lack some of the levels."""

    terms: list[str]
    columns: Floats
    """sample × term."""
    sides: Mask
    """term × side × sample: those whom each term compares, such as the cases and the controls of either sex."""
    comparisons: Floats
    """comparison × term: each level against the mean of all. Unlike the terms, they do not depend on the baseline."""

    @classmethod
    def of(cls, factor: Factor, values: pd.Series, prefix: str = "") -> "Coding":
        if values.nunique() == 1:
            raise NothingToFit(f"{factor.name!r} is the same in all {counted(len(values), 'sample')} that can be used.")
        if factor.baseline is None:
            x = values.to_numpy(dtype=float) - values.mean()
            return cls([factor.name], x[:, None], np.array([[x > 0, x <= 0]]), np.ones((1, 1)))
        at = {level: (values == level).to_numpy() for level in (factor.baseline, *factor.levels)}
        if not at[factor.baseline].any():
            raise NothingToFit(
                f"No sample that can be used has the baseline {factor.baseline!r}. Choose another with --baseline."
            )
        levels = [level for level in factor.levels if at[level].any()]
        if absent := [level for level in factor.levels if level not in levels]:
            note(f"{prefix}There is no test of {listing(absent)}, which no sample that can be used has.")
        indicators = np.column_stack([at[level] for level in levels])
        shares = indicators.mean(axis=0)
        # Centring changes no effect: the fractions, which sum to 1, or the intercept take up the shift.
        return cls(
            [factor.label(level) for level in levels],
            indicators - shares,
            np.array([[at[level], at[factor.baseline]] for level in levels]),
            np.ones((1, 1)) if len(levels) == 1 else np.eye(len(levels) + 1)[:, 1:] - shares,
        )

    def crossed(self, other: "Coding") -> "Coding":
        sides = self.sides[:, None, :, None] & other.sides[None, :, None, :]
        return Coding(
            [":".join(pair) for pair in product(self.terms, other.terms)],
            products(self.columns, other.columns),
            sides.reshape(-1, 4, len(self.columns)),
            np.kron(self.comparisons, other.comparisons).astype(float),
        )


def tested_columns(
    model: Model, values: pd.DataFrame, types: pd.DataFrame | None, prefix: str
) -> tuple[Coding, Coding | None, list[Term]]:
    """What is tested; and of an interaction its column, and the main effects that are not among the covariates.

    ``types`` has the fractions of the cell types within which the test is made.
    """
    phenotype, *others = (Coding.of(factor, values[factor.name], prefix) for factor in model.factors)
    if not others:
        return phenotype, None, []
    _check_crossed(values, *model.factors)
    name = model.factors[0].name
    main_effects = [] if absorbed_by_people(model, values, name) else [(name, phenotype.columns)]
    if types is not None:  # The first type's is what the others leave of the main effect.
        for factor, main in zip(model.factors, (phenotype, *others), strict=True):
            main_effects.append((f"{factor.name} in each cell type", products(main.columns, types.to_numpy()[:, 1:])))
    return phenotype.crossed(others[0]), others[0], main_effects


def _check_crossed(values: pd.DataFrame, one: Factor, other: Factor) -> None:
    """An interaction of levels needs samples with each pair of them."""
    if one.baseline is not None and other.baseline is not None:
        counts = values.groupby([one.name, other.name]).size().unstack(fill_value=0).stack()
        for first, second in counts.index[counts == 0]:
            raise NothingToFit(
                f"No sample that can be used has both {one.name} = {first} and {other.name} = {second}, so their "
                "interaction cannot be estimated. Leave one of those levels out with --where."
            )
