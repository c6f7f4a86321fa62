"""What ``celldmc`` and ``ewas`` do about batches that nobody recorded: ``latent``, and the check of a high λ."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.notes import note
from ctsdask.kernels.tails import median_inflation
from ctsdask.kinds.confounder import Confounder
from ctsdask.methods.phenotype_test import PhenotypeTest
from ctsdask.models.latent import Subject, has_many_hits, hidden_confounder, is_inflated, with_latent_factors


@dataclass(frozen=True)
class Unrecorded:
    """Both methods give their findings by group, under the labels of ``Description.sampling``."""

    test: PhenotypeTest
    beta: xr.DataArray
    rows: Positions | None
    by_type: bool

    def adjust(self, latent: int | str | None) -> dict[str, int]:
        """Put factors into each group's design, and say how many."""
        if latent is None:
            return {}
        counts, by = {}, self.test.selection.by
        for label, design in self.test.groups.items():
            prefix = "" if by is None else f"In {by} = {label}: "
            count = None if isinstance(latent, str) else latent
            self.test.groups[label], counts[label or ""] = with_latent_factors(design, self._subject, count, prefix)
        return counts

    def check(self, p: Floats, joint_p: Floats) -> dict[str, Confounder]:
        """The groups whose λ or hits are due to a component. In ``p`` the groups are first and the CpGs last."""
        found, selection = {}, self.test.selection
        for (label, design), own, joint in zip(self.test.groups.items(), p, joint_p, strict=True):
            families = [*own.reshape(-1, len(joint)), *[joint] * (design.tested > 1)]
            if not (inflated := [each for each in families if is_inflated(each) or has_many_hits(each)]):
                continue
            unused = selection.sheet.drop(columns=[*self.test.model.columns, *design.names], errors="ignore")
            if confounder := hidden_confounder(design, self._subject, unused):
                confounder["inflation"] = round(float(np.max([median_inflation(each) for each in inflated])), 2)
                found[label or ""] = confounder
        if not all(each.get("may_be_ageing") for each in found.values()):
            note("Many hits may be due to a component that is not in the model. Consider --latent auto.")
        return found

    @property
    def _subject(self) -> Subject:
        test = self.test
        fractions = None if self.by_type or test.fractions is None else test.fractions.table.to_numpy()
        return Subject(self.beta, self.rows, fractions, of_age=str(test.model.phenotype).casefold() == "age")
