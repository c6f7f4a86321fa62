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
from ctsdask.core.provenance import fingerprint
from ctsdask.inputs.columns import as_levels, level_name, recorded_age
from ctsdask.inputs.samples import matching
from ctsdask.inputs.seen import LEAST_AGES
from ctsdask.kinds.cohort import cohort_ids, opened_sheet
from ctsdask.models.exposure import Exposure
from ctsdask.store.location import Location
from ctsdask.store.root import read_root
from ctsdask.store.sheet import read_sheet

People = dict[str, dict[str, float | None]]
"""Under ``sample`` and ``donor``, the age of each id."""


def describe_samples(
    data: xr.Dataset, sheet: pd.DataFrame, groups: Mapping[str | None, Exposure], donor: str | None
) -> dict[str, Any]:
    """The attribute ``sampling`` of Effects. It has counts, and hashes of whole groups; nothing of one sample."""
    cohorts = cohort_ids(data.attrs)
    donors = None if donor is None else as_levels(sheet[donor])
    described = {}
    for label, exposure in groups.items():
        samples = exposure.columns.samples
        people, inside = _people(sheet.iloc[samples], donor), np.isin(np.arange(len(sheet)), samples)
        described[label or ""] = {
            "samples": len(samples),
            "fingerprints": _fingerprints(people, cohorts),
            "donors_elsewhere": donors is not None and bool(donors[~inside].isin(people["donor"]).any()),
            "shared": shared_values(sheet.iloc[samples]),
            **exposure.described,
        }
    return {"cohorts": cohorts, "store": data.attrs.get("store"), "donor": donor, "groups": described}


def shared_values(sheet: pd.DataFrame) -> dict[str, str]:
    """The columns in which all these samples have one and the same value, such as their brain region."""
    columns = {str(name): column.to_numpy() for name, column in sheet.items()}
    alike = {name: values[0] for name, values in columns.items() if pd.notna(values[0]) and (values == values[0]).all()}
    return {name: level_name(value) for name, value in alike.items() if len(sheet) > 1}


def _people(sheet: pd.DataFrame, donor: str | None) -> People:
    ages = [None if np.isnan(age) else age for age in recorded_age(sheet).tolist()]
    donors = [None] * len(sheet) if donor is None else as_levels(sheet[donor]).tolist()
    return {
        "sample": dict(zip(sheet.index.tolist(), ages, strict=True)),
        "donor": {name: age for name, age in zip(donors, ages, strict=True) if name is not None},
    }


def _fingerprints(people: People, cohorts: list[str]) -> dict[str, str]:
    """Ids such as S1 recur in unrelated cohorts, so where no ages go with them the cohort's id does."""
    return {
        kind: fingerprint([ages, cohorts if len(set(ages.values())) < LEAST_AGES else None])
        for kind, ages in people.items()
        if ages and (cohorts or len(set(ages.values())) >= LEAST_AGES)
    }


@dataclass(frozen=True, eq=False)
class Sampled:
    """One cohort of some Effects: their attributes, and its label among their groups."""

    about: Mapping[str, Any]
    label: str = ""

    @cached_property
    def group(self) -> dict[str, Any]:
        return self.about.get("sampling", {}).get("groups", {}).get(self.label, {})

    @cached_property
    def contrast(self) -> tuple[str, ...]:
        """The level and its baseline; or one phrase, such as "per year"; or nothing."""
        if "level" in self.about and "baseline" in self.about:
            return self.about["level"], self.about["baseline"]
        text = self.about.get("labels", {}).get("contrast", {}).get(self.label) or self.about.get("contrast")
        return tuple(text.split(" vs ", 1)) if text else ()

    @cached_property
    def cohorts(self) -> set[str]:
        return set(self.about.get("sampling", {}).get("cohorts") or cohort_ids(self.about))

    @cached_property
    def people(self) -> People | None:
        """From the store's sheet, where that is at hand and still gives the very samples that were tested."""
        sampling = self.about.get("sampling", {})
        if not (sampling.get("store") and self.group):
            return None
        try:
            location = Location.of(sampling["store"])
            sheet = opened_sheet(read_sheet(location, read_root(location)))
            shared = {name: value for name, value in self.group["shared"].items() if name in sheet}
            sheet = sheet[matching(sheet, self.about.get("where"))[0] & matching(sheet, shared)[0]]
            needed = [name for name in self.about["covariates"] if name not in self.about.get("batches", [])]
            people = _people(sheet.dropna(subset=[self.about["phenotype"], *needed]), sampling["donor"])
        except (CtsdaskError, KeyError):
            return None
        return people if _fingerprints(people, sampling["cohorts"]) == self.group["fingerprints"] else None

    def overlap(self, other: "Sampled") -> str | None:
        """How the two share samples or donors, to follow "A and B"; None if nothing says that they do."""
        for kind, own in self.group.get("fingerprints", {}).items():
            if own == other.group.get("fingerprints", {}).get(kind):
                return f"are of the same {kind}s"
        related = bool(self.cohorts & other.cohorts)
        if self.people is not None and other.people is not None:
            for kind, own_ages in self.people.items():
                if common := _common(own_ages, other.people[kind], related):
                    return f"share {counted(len(common), kind)} ({listing(common, 3)})"
            return None
        if not related:
            return None
        one_call = self.about is other.about
        own_values, values = self.group.get("shared", {}), other.group.get("shared", {})
        if not one_call and all(values.get(name, value) == value for name, value in own_values.items()):
            return "are of one cohort, and nothing shows that their samples differ"
        spread = self.group.get("donors_elsewhere") and other.group.get("donors_elsewhere")
        if one_call:
            return "share donors" if spread and self.about.get("groups_share_donors") else None
        return "are of one cohort, whose donors gave several samples" if spread else None


def are_opposite(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Of two contrasts: whether the level of either is the baseline of the other."""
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


def _common(own: dict[str, float | None], other: dict[str, float | None], related: bool) -> list[str]:
    common = sorted(own.keys() & other.keys())
    if related or not common:
        return common
    from ctsdask.readers.samples.matching import is_unique_anywhere

    alike = [name for name in common if own[name] == other[name]]
    if len(alike) >= 0.9 * len(common) and len({own[name] for name in alike}) >= LEAST_AGES:
        return alike
    return list(filter(is_unique_anywhere, common))
