"""What a cohort or a result is: the one typed reading of a Dataset's ``attrs``, and the one way to write them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, TypedDict

import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kinds.confounder import Confounder
from ctsdask.kinds.variables import DIMENSIONS, described

Kind = Literal[
    "cohort",
    "fractions",
    "ages",
    "acceleration",
    "effects",
    "pinpointed",
    "diagnostics",
    "validation",
    "enrichment",
    "links",
    "regions",
    "decomposition",
    "other",
]
Inference = Literal["calibrated", "classic"]

_SCORES: dict[str, Kind] = {
    "fraction": "fractions",
    "acceleration": "acceleration",
    "dnam_age": "ages",
    "score": "ages",
}
"""All of these are stored as the kind "scores", and told apart by their variable."""


class Group(TypedDict, total=False):
    """The samples of one test, in counts and in hashes of the whole group. Nothing is of one sample."""

    samples: int
    fingerprints: dict[str, str]
    donors_elsewhere: bool
    shared: dict[str, str]
    """The sheet's columns that have one value in the whole group."""
    fewest: int
    """People on the smaller side of the contrast."""
    dominated: bool


class Sampling(TypedDict, total=False):
    """Who was in some Effects."""

    cohorts: list[str]
    store: str | None
    donor: str | None
    groups: dict[str, Group]
    """By label along ``cohort``; without that dimension the one label is ""."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """Each field is the key of that name in ``attrs``. One that does not apply, or is not known, is None or empty."""

    kind: Kind = "other"
    name: str | None = None
    """The default name, under which it would be saved."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    saved: Mapping[str, Any] = field(default_factory=dict)
    """Of a result opened from a store: its ``name`` there, its ``id``, and why it is ``stale``."""

    # Whose samples it is of.
    cohort: str | None = None
    cohort_id: str | None = None
    members: Sequence[str] = ()
    """The ids of the stores that were combined or pooled."""
    member_ids: Mapping[str, list[str]] = field(default_factory=dict)
    """Those ids by the member's name."""
    tissue: str | None = None
    store: str | None = None
    cpg_hash: str | None = None
    where: Sequence[str] = ()
    by: str | None = None
    samples: int | None = None
    sampling: Sampling = field(default_factory=Sampling)
    groups_share_donors: bool | None = None

    # What was tested, against what, and how.
    outcome: str | None = None
    """"beta", "fraction", "dnam_age", or "score" if any clock is not of age. None if read from a table."""
    values: str | None = None
    """It is "m" where the CpGs were tested as M-values; ``scale`` also knows that of other results."""
    phenotype: str | None = None
    """In a Cox model, the column of the event."""
    time: str | None = None
    """In a Cox model, the column of the time of follow-up. Its effects are log hazard ratios."""
    interaction: str | None = None
    """The column whose product with the phenotype was tested."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """The contrast of each label along ``term``. An interaction with one contrast has a label, but no dimension."""
    phenotype_unit: str | None = None
    level: str | None = None
    baseline: str | None = None
    contrast: str | None = None
    """Such as "case vs control" or "per year"."""
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Of a table of effects: the value of its contrast, or of another column, in each cohort."""
    inference: Inference | None = None
    """As it was recorded; ``method`` also knows that of older results."""
    covariates: Sequence[str] | None = None
    """Every column in the model beside the phenotype, with age and batches."""
    batches: Sequence[str] = ()
    clusters: Sequence[str] = ()
    donor: str | None = None
    within_types: Sequence[str] = ()
    within_levels: Sequence[str] = ()
    """What was let act differently by the column of the ``interaction``."""
    panel: Sequence[str] = ()
    """The cell types whose fractions were in the model."""
    unmerged: Sequence[str] = ()
    latent: Mapping[str, int] = field(default_factory=dict)
    """The number of latent factors in each group's model, by the labels of ``sampling``."""
    confounders: Mapping[str, Confounder] = field(default_factory=dict)
    """Of each group whose λ is high because of a component that the model lacks."""
    own_fractions: Sequence[str] = ()
    """The intrinsic clocks whose tests were adjusted for their own fractions."""

    # Of pooled effects.
    model: str | None = None
    classic: bool | None = None
    hartung_knapp: bool | None = None
    heterogeneity: str | None = None

    # Of fractions.
    reference: str | None = None
    estimator: str | None = field(default=None, metadata={"key": "method"})
    recipe: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of ``deconvolve`` that give the same fractions in another cohort."""

    # Of ages, their acceleration and their diagnostics.
    trained_here: Sequence[str] = ()
    """The clocks that were trained on any of these samples."""
    trained_samples: Mapping[str, list[str]] = field(default_factory=dict)
    """Which samples, for a clock that was trained on only some."""
    scored_apart: Sequence[str] = ()
    """The columns within whose levels intrinsic clocks were standardised."""
    means: Sequence[Mapping[str, Any]] = ()
    comparison: str | None = None
    """The contrast of the one test among diagnostics."""

    # Of validation and enrichment.
    check: str | None = None
    query: str | None = None

    # From the Dataset itself, and never written.
    dims: tuple[str, ...] = field(default=(), metadata={"key": None})
    """What it is by, including ``chosen``."""
    chosen: tuple[str, ...] = field(default=(), metadata={"key": None})
    """The dimensions of which ``sel`` has left one label."""
    pooled: bool = field(default=False, metadata={"key": None})

    @property
    def function(self) -> str | None:
        """The analysis that made it."""
        return self.provenance.get("function")

    @property
    def parameters(self) -> dict[str, Any]:
        return self.provenance.get("parameters", {})

    @property
    def inputs(self) -> dict[str, Any]:
        return self.provenance.get("inputs", {})

    @property
    def fingerprint(self) -> str | None:
        return self.provenance.get("fingerprint")

    @property
    def known_as(self) -> str | None:
        """Its name in the store that it came from, or else its default name."""
        return self.saved.get("name", self.name)

    @property
    def cohort_ids(self) -> list[str]:
        """The ids of the stores whose samples it is of."""
        return list(self.members or filter(None, [self.cohort_id]))

    @property
    def method(self) -> Inference | None:
        """Our results that do not say are from a release with only the classic tests. Of a table it is not known."""
        return self.inference or ("classic" if self.outcome or self.provenance else None)

    @property
    def scale(self) -> str | None:
        """Of effects by CpG: "beta" or "m". Of a table that does not say, it is not known."""
        return self.values or ("beta" if self.outcome == "beta" else None)

    @property
    def effect_name(self) -> str:
        """What an effect by CpG is, as the heading of a column or an axis."""
        letter = "M" if self.scale == "m" else "β"
        return f"log HR per unit of {letter}" if self.time else f"Δ{letter}"

    @property
    def adjusted_for(self) -> list[str]:
        """All that the test was adjusted for, in words."""
        terms = list(self.covariates or ())
        if self.unmerged:
            terms.append("the unmerged cell fractions")
        elif self.panel and self.outcome != "fraction":
            terms.append("cell fractions")
        if most := max(self.latent.values(), default=0):
            terms.append("up to " * (min(self.latent.values()) < most) + counted(most, "latent factor"))
        if self.own_fractions:
            terms.append(f"in {joined(self.own_fractions, 12)} the clock's own cell fractions")
        return terms

    def contrast_in(self, label: str = "") -> tuple[str, ...]:
        """In the cohort ``label``: the level and its baseline; or one phrase, such as "per year"; or nothing."""
        if self.interaction and self.contrast:
            return (self.contrast,)
        if self.level is not None and self.baseline is not None:
            return self.level, self.baseline
        text = self.labels.get("contrast", {}).get(label) or self.contrast
        return tuple(text.split(" vs ", 1)) if text else ()

    def of(self, data: xr.Dataset) -> Self:
        """This description, as being of the cohort that ``data`` is of."""
        its = describe(data)
        return replace(self, cohort=its.cohort, cohort_id=its.cohort_id, members=its.members, tissue=its.tissue)

    def to_attrs(self) -> dict[str, Any]:
        """The fields that were given. An empty list counts as given."""
        attrs = {key: value for name, key in _KEYS.items() if (value := getattr(self, name)) not in (None, (), {})}
        return attrs | {"kind": "scores" if self.kind in _SCORES.values() else self.kind}


_KEYS = {each.name: key for each in fields(Description) if (key := each.metadata.get("key", each.name))}


def describe(data: xr.Dataset) -> Description:
    """Describe a cohort or a result: of any release, from a summary file or a table, whole or sliced."""
    known = {name: data.attrs[key] for name, key in _KEYS.items() if data.attrs.get(key) is not None}
    chosen = [dim for dim in (*DIMENSIONS, "age_band") if dim in data.coords and not data.variables[dim].ndim]
    known |= {"kind": _kind(data), "dims": (*map(str, data.dims), *chosen), "chosen": tuple(chosen)}
    about = Description(**known)
    changes: dict[str, Any] = {"pooled": about.function == "meta" or "tau2" in data}
    # Attributes survive ``sel``, so they may speak of groups, terms and clocks that are gone.
    if about.by and "cohort" in data.coords and (groups := about.sampling.get("groups")):
        left = set(map(str, data.variables["cohort"].values.ravel()))
        for name in {"latent", "confounders"} & known.keys():
            changes[name] = {label: value for label, value in known[name].items() if label in left}
        changes["samples"] = sum(groups[label]["samples"] for label in left) if left <= set(groups) else about.samples
    if about.terms and "term" in data.coords:
        terms = {term: about.terms.get(term, term) for term in map(str, data.variables["term"].values.ravel())}
        changes["terms"] = terms
        if len(terms) == 1:
            [(term, changes["contrast"])] = terms.items()
            changes["level"] = about.level if about.interaction else term
    if "clock" in data.coords:
        clocks = set(data.variables["clock"].values.ravel())
        for name in {"trained_here", "own_fractions"} & known.keys():
            changes[name] = [clock for clock in known[name] if clock in clocks]
    return replace(about, **changes)


def _kind(data: xr.Dataset) -> Kind:
    if "beta" in data:
        return "cohort"
    if (stated := data.attrs.get("kind")) not in (None, "scores", "cohort"):
        return stated
    by_variable: dict[str, Kind] = _SCORES | {"estimate": "effects"}
    return next((kind for variable, kind in by_variable.items() if variable in data.data_vars), "other")


def plain_attributes(data: xr.Dataset) -> dict[str, str]:
    """The attributes that are text or a whole number, the user's own too. Cohorts can be chosen or grouped by them."""
    return {str(key): str(value) for key, value in data.attrs.items() if isinstance(value, str | int)}


def make_result(about: Description, variables: Mapping[str, Any], coords: Mapping[Any, Any]) -> xr.Dataset:
    """A result from ``{name: (dims, values)}``. Variables that ``kinds.variables`` lists get their meaning."""
    return xr.Dataset(described(variables), coords, about.to_attrs())
