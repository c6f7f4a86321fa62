"""The methods paragraph, and what a report needs to know of the things that its results were made with."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import xarray as xr

from ctsdask.catalog.clocks import published_fields, published_names
from ctsdask.catalog.references import REFERENCES
from ctsdask.core.names import joined
from ctsdask.core.provenance import versions
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import Standardise
from ctsdask.kinds.description import describe
from ctsdask.report.section import Entry, Section, Used

_TONG = "Tong et al. 2024, Aging, doi:10.18632/aging.206184"
_FDR = "Benjamini and Hochberg 1995, Journal of the Royal Statistical Society B 57:289-300"
_ZHOU = "Zhou, Laird and Shen 2017, Nucleic Acids Research 45:e22"
FIRST_CITATIONS = (_TONG,)
# The parameters that can name a reference.
_OF_REFERENCES = ("reference", "fractions", "panels", "sources")


def used_by(entry: Entry) -> Used:
    """All that a result's description and provenance name."""
    used, result = Used(), entry.load()
    record: dict[str, Any] = {}
    if isinstance(result, xr.Dataset):
        about = describe(result)
        record = dict(about.provenance)
        used.columns += filter(None, [about.phenotype, about.interaction])
        used.own_clocks += about.trained_here
        used.clocks += _words([about.parameters.get("clocks"), about.parameters.get("query")])
        if "clock" in result.coords:
            used.clocks += _words(result["clock"].values.ravel().tolist())
        if "set" in result.dims and "source" in result.variables:
            used.clocks += _words(result["set"].values[result["source"].values == "clocks"].tolist())
    elif isinstance(result, Clock):
        record = dict(result.provenance or {})
        used.own_clocks.append(result.name)
    used.versions |= record.get("versions", {})
    used.references += _words([record.get("parameters", {}).get(name) for name in _OF_REFERENCES])
    return used


def _words(value: Any) -> Iterator[str]:
    """The texts in a parameter, however they are nested."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _words(each)


def paragraph(sections: list[Section], citations: list[str]) -> str:
    """``citations`` has those of the sections, and gains the paragraph's own."""
    software = versions() | {name: version for each in sections for name, version in each.used.versions.items()}
    release = software.pop("ctsdask")
    libraries = joined((f"{name} {version}" for name, version in software.items()), 10)
    opening = f"The analyses were done with ctsdask {release} ({libraries}), after Tong et al. [1]."
    told = " ".join(_told_apart(sections))
    closing = Section(citations=citations)  # Its numbers are the report's.
    if arrays := list(dict.fromkeys(name for section in sections for name in section.used.arrays)):
        closing.methods.append(f"CpGs were annotated from Zhou's tables{closing.cite(_ZHOU)} for {joined(arrays, 4)}.")

    own = {name for section in sections for name in section.used.own_clocks}
    clocks = _among((name for section in sections for name in section.used.clocks), set(published_names()) - own)
    named = [name for section in sections for name in section.used.references]
    references = _among([*named, *(each for name in clocks for each in _references_of(name))], set(REFERENCES))
    sources = {
        "published clock": {name: published_fields(name)["citation"] for name in clocks},
        "cell-type reference": {name: REFERENCES[name].citation for name in references},
    }
    for noun, cited in sources.items():
        names = [f"{name}{closing.cite(source)}" for name, source in cited.items()]
        if any(name not in told for name in names):
            closing.methods.append(f"The {noun}{'s were' if names[1:] else ' was'} {joined(names, len(names))}.")
    if any(section.title for section in sections):
        closing.methods.append(
            f"False discovery rates are Benjamini and Hochberg's{closing.cite(_FDR)}, within each cell type for CpGs."
        )
    return " ".join(filter(None, [opening, told, *closing.methods]))


def _among(names: Iterable[str], known: set[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name in known]


def _references_of(clock: str) -> list[str]:
    """An intrinsic clock estimates fractions of its own."""
    step = published_fields(clock).get("input")
    return [step.fractions.reference] if isinstance(step, Standardise) and step.fractions else []


def _told_apart(sections: list[Section]) -> Iterator[str]:
    """Each account once. Those that begin alike, and then differ, name their analyses."""
    titles: dict[tuple[str, ...], list[str]] = {}
    for section in filter(lambda section: section.methods, sections):
        titles.setdefault(tuple(section.methods), []).append(section.title)
    openings = Counter(sentences[0] for sentences in titles)
    for (first, *rest), names in titles.items():
        named = f"{first.removesuffix('.')} ({joined(names, len(names))})." if openings[first] > 1 else first
        yield " ".join([named, *rest])
