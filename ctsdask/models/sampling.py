"""Which people a test was of, said without naming any; and whether two tests were of the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import CtsdaskError, InputError
from ctsdask.core.names import counted, listing
from ctsdask.files.location import Location
from ctsdask.inputs.columns import as_levels, level_name, recorded_age
from ctsdask.inputs.people import People
from ctsdask.inputs.samples import matching
from ctsdask.kinds.cohort import opened_sheet
from ctsdask.kinds.description import Description, Group, Sampling, describe
from ctsdask.models.exposure import Exposure
from ctsdask.store.root import read_root
from ctsdask.store.sheet import read_sheet


def describe_samples(
    data: xr.Dataset, sheet: pd.DataFrame, groups: Mapping[str | None, Exposure], donor: str | None
) -> Sampling:
    """The attribute ``sampling`` of Effects. It has counts, and hashes of whole groups; nothing of one sample."""
    about = describe(data)
    donors = None if donor is None else as_levels(sheet[donor])
    described: dict[str, Any] = {}
    for label, exposure in groups.items():
        samples = exposure.columns.samples
        people, inside = _people(sheet.iloc[samples], donor, about.cohort_ids), np.isin(np.arange(len(sheet)), samples)
        described[label or ""] = {
            "samples": len(samples),
            "fingerprints": _fingerprints(people),
            "donors_elsewhere": donors is not None and bool(donors[~inside].isin(people["donor"].ages).any()),
            "shared": shared_values(sheet.iloc[samples]),
            **exposure.described,
        }
    return {"cohorts": about.cohort_ids, "store": about.store, "donor": donor, "groups": described}


def shared_values(sheet: pd.DataFrame) -> dict[str, str]:
    """The columns in which all these samples have one and the same value, such as their brain region."""
    columns = {str(name): column.to_numpy() for name, column in sheet.items()}
    alike = {name: values[0] for name, values in columns.items() if pd.notna(values[0]) and (values == values[0]).all()}
    return {name: level_name(value) for name, value in alike.items() if len(sheet) > 1}


def _people(sheet: pd.DataFrame, donor: str | None, stores: list[str]) -> dict[str, People]:
    """Once by the ids of the samples, and once by those of their donors."""
    ages, donors = recorded_age(sheet), [None] * len(sheet) if donor is None else as_levels(sheet[donor]).tolist()
    return {"sample": People.of(sheet.index, ages, stores), "donor": People.of(donors, ages, stores)}


def _fingerprints(people: dict[str, People]) -> dict[str, str]:
    return {kind: found for kind, each in people.items() if (found := each.hash_for_results())}


@dataclass(frozen=True, eq=False)
class Sampled:
    """One cohort of some Effects: their description, and its label among their groups."""

    about: Description
    label: str = ""

    @property
    def group(self) -> Group:
        return self.about.sampling.get("groups", {}).get(self.label, {})

    @property
    def contrast(self) -> tuple[str, ...]:
        return self.about.contrast_in(self.label)

    @property
    def cohorts(self) -> list[str]:
        return self.about.sampling.get("cohorts") or self.about.cohort_ids

    @cached_property
    def people(self) -> dict[str, People] | None:
        """Who was tested, if the store's sheet is at hand and still gives the very same samples."""
        about = self.about
        if not ((store := about.sampling.get("store")) and self.group):
            return None
        try:
            location = Location.of(store)
            sheet = opened_sheet(read_sheet(location, read_root(location)))
            shared = {name: value for name, value in self.group["shared"].items() if name in sheet}
            sheet = sheet[matching(sheet, about.where)[0] & matching(sheet, shared)[0]]
            unasked = {"sex"} - set(about.parameters.get("covariates", ())) - {about.interaction}
            needed = [name for name in about.covariates or () if name not in (*about.batches, *unasked)]
            people = _people(
                sheet.dropna(subset=[about.phenotype, *filter(None, [about.time]), *needed]),
                about.sampling["donor"],
                self.cohorts,
            )
        except (CtsdaskError, KeyError):
            return None
        return people if _fingerprints(people) == self.group["fingerprints"] else None

    def overlap(self, other: "Sampled") -> str | None:
        """How the two share samples or donors, to follow "A and B"; None if nothing says that they do."""
        for kind, own in self.group.get("fingerprints", {}).items():
            if own == other.group.get("fingerprints", {}).get(kind):
                return f"are of the same {kind}s"
        if self.people is not None and other.people is not None:
            for kind, people in self.people.items():
                if common := people.also_in(other.people[kind]):
                    return f"share {counted(len(common), kind)} ({listing(common, 3)})"
            return None
        if set(self.cohorts).isdisjoint(other.cohorts):
            return None
        one_call = self.about is other.about
        own_values, values = self.group.get("shared", {}), other.group.get("shared", {})
        if not one_call and all(values.get(name, value) == value for name, value in own_values.items()):
            return "are of one cohort, and nothing shows that their samples differ"
        spread = self.group.get("donors_elsewhere") and other.group.get("donors_elsewhere")
        if one_call:
            return "share donors" if spread and self.about.groups_share_donors else None
        return "are of one cohort, whose donors gave several samples" if spread else None


def are_opposite(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Whether the level of either contrast is the baseline of the other."""
    return len(one) == len(other) == 2 and any(
        a.casefold() == b.casefold() for a, b in zip(one, other[::-1], strict=True)
    )


def check_independent(cohorts: Mapping[str, Sampled]) -> None:
    for (name, one), (other_name, other) in combinations(cohorts.items(), 2):
        if reason := one.overlap(other):
            raise InputError(
                f"{name!r} and {other_name!r} {reason}, so they cannot count as independent. Keep one of them, or "
                "analyse them as one cohort with a donor column. If you know better, add --allow overlap."
            )
