"""The one rule for whether two lists of samples, or of donors, are of the same people.

An id that is in both is one person's if both lists come from one store, if it is unique in the world (a GEO
accession or a place on a chip), or if the ages agree too. Ids such as S1 alone recur in unrelated cohorts.
Results and clock files name nobody, so they keep a hash of a whole list, and recognise only that very list.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.provenance import fingerprint
from ctsdask.inputs.columns import recorded_age
from ctsdask.kinds.cohort import cohort_column, sample_sheet
from ctsdask.kinds.description import describe

_LEAST_AGES = 4  # distinct ones, for agreeing ages to be no coincidence
_AGREEING = 0.9  # of the common ids, which leaves room for a few corrected ages


@dataclass(frozen=True)
class People:
    ages: dict[str, float | None]
    """By the id of a sample or of a donor."""
    stores: list[str]
    """The ids of the stores that they are from."""
    prefix: str = ""
    """What ``combine`` had put before each id when that store was made. It is part of the id there."""

    @classmethod
    def of(cls, ids: Iterable[str | None], ages: np.ndarray, stores: list[str], prefix: str = "") -> Self:
        pairs = zip(ids, ages.tolist(), strict=True)
        return cls({name: None if np.isnan(age) else age for name, age in pairs if name is not None}, stores, prefix)

    def certainly_in(self, other: "People") -> list[str]:
        """The ids that prove by themselves to be the same in both."""
        common = sorted(self.ages.keys() & other.ages.keys())
        if not common or (self.prefix == other.prefix and not set(self.stores).isdisjoint(other.stores)):
            return common
        from ctsdask.readers.samples.matching import is_unique_anywhere

        return list(filter(is_unique_anywhere, common))

    def also_in(self, other: "People") -> list[str]:
        """The ids of the people who are in both."""
        common = self.ages.keys() & other.ages.keys()
        alike = [name for name in common if self.ages[name] == other.ages[name]]
        agree = len(alike) >= _AGREEING * len(common) and _tell_apart(self.ages[name] for name in alike)
        return sorted({*self.certainly_in(other), *(alike if agree else ())})

    # Released files hold these two hashes, so neither may change.

    def hash_for_results(self) -> str | None:
        """A hash of all the ids and ages; and of the stores' ids too, where the ages do not tell people apart."""
        telling = _tell_apart(self.ages.values())
        if self.ages and (telling or self.stores):
            return fingerprint([self.ages, None if telling else self.stores])
        return None

    def hash_for_clocks(self) -> str | None:
        """A hash of the people who have an age. It stays the same when their files are ingested again."""
        aged = sorted((name, age) for name, age in self.ages.items() if age is not None)
        return fingerprint(aged) if _tell_apart(age for _, age in aged) else None


def _tell_apart(ages: Iterable[float | None]) -> bool:
    return len(set(ages)) >= _LEAST_AGES


def people_by_member(cohort: xr.Dataset) -> Iterator[tuple[People, Positions]]:
    """The people and the samples of each cohort that was combined, or else of the whole."""
    sheet, about = sample_sheet(cohort), describe(cohort)
    column, ages = cohort_column(sheet), recorded_age(sheet)
    groups = sheet.groupby(column, dropna=False).indices if column else {"": np.arange(len(sheet))}
    for label, samples in groups.items():
        ids: pd.Index = sheet.index[samples]
        stored_with_prefix = label not in about.member_ids and ids.str.startswith(f"{label}:").any()
        stores = about.member_ids.get(str(label), about.cohort_ids)
        prefix = f"{label}:" if stored_with_prefix else ""
        yield People.of(ids.str.removeprefix(f"{label}:"), ages[samples], stores, prefix), samples
