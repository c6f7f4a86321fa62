"""The report as one HTML file, with its figures inside it and no script."""

import base64
import io
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import counted, joined
from ctsdask.core.provenance import versions
from ctsdask.core.registry import analyses
from ctsdask.files.paths import FilePath, check_writable, replacing
from ctsdask.kinds.description import describe
from ctsdask.report.displays import fill, plain_table
from ctsdask.report.section import Entry, Picture, Section

_FIGURE_BYTES = 7_500_000  # which with the tables keeps the page under 10 MB
_DPI = 125
_TONG = "Tong et al. 2024, Aging, doi:10.18632/aging.206184"
_SAMPLES, _OTHER = "Samples and checks", "Other results"
# The page follows the order of a study, but these chapters' findings come first, and their figures go last.
_LEADING = ("Meta-analysis", "Associations", "Differential methylation")


@dataclass(frozen=True)
class Contents:
    """What a report is about: a store, or a study."""

    title: str
    description: str
    cohorts: list[dict[str, Any]]
    """The rows of the table of cohorts. Each has the number of samples ``included``."""
    entries: list[Entry]
    failures: dict[str, str] = field(default_factory=dict)
    """Why something that should be in the report is not."""


def write_page(gather: Callable[[], Contents], to: FilePath) -> list[str]:
    """Returns the findings."""
    import jinja2

    if check_writable(to).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. End the name {to} in .html.")
    contents, citations = gather(), [_TONG]
    chapters = _chapters(contents, citations)
    leading = [section for title in dict.fromkeys([*_LEADING, *chapters]) for section in chapters.get(title, [])]
    _draw([picture for section in leading for picture in section.pictures])
    findings = [(section.title, text) for section in leading for text in section.findings]
    samples = sum(cohort["included"] for cohort in contents.cohorts)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html.j2").render(
        contents=contents,
        size=f"{counted(len(contents.cohorts), 'cohort')}, {counted(samples, 'sample')}" if samples else "",
        findings=findings,
        warnings=[(section.title, text) for section in leading for text in section.warnings],
        chapters=chapters,
        methods=_methods([section for sections in chapters.values() for section in sections], contents.entries),
        citations=citations,
    )
    with replacing(to) as partial_file:
        partial_file.write_text(page, encoding="utf-8")
    return [f"{analysis}: {text}" for analysis, text in findings]


def _chapters(contents: Contents, citations: list[str]) -> dict[str, list[Section]]:
    """In the order in which the analyses are declared, and last what no declared analysis made."""
    cohorts = Section()
    caption = "From the samples stored to those included. Each analysis gives the number that it could use."
    cohorts.add_table(caption, pd.DataFrame(contents.cohorts))
    runs: dict[str, list[str]] = {_SAMPLES: []}
    for name, declared in analyses().items():
        runs.setdefault(declared.chapter or _OTHER, []).append(name)
    runs[_OTHER] = [*runs.pop(_OTHER, []), *sorted({entry.run for entry in contents.entries} - analyses().keys())]
    chapters = {_SAMPLES: [cohorts]} if cohorts.tables else {}
    for title, names in runs.items():
        for run in names:
            own = [entry for entry in contents.entries if entry.run == run]
            for name in dict.fromkeys(entry.analysis for entry in own):
                section = _section([entry for entry in own if entry.analysis == name], citations)
                chapters.setdefault(title, []).append(section)
    return chapters


def _section(entries: list[Entry], citations: list[str]) -> Section:
    section = Section(entries[0].analysis, citations=citations)
    try:
        fill(section, entries)
    except KeyError:  # Users may save some of a result's variables, and its provenance comes along.
        section = Section(section.title, remarks=["It lacks some of what its analysis gives."])
        plain_table(section, entries)
    for note in dict.fromkeys(note for entry in entries for note in entry.notes):
        cohorts = joined((entry.cohort for entry in entries if note in entry.notes), 4)
        section.notes.append(f"{cohorts}: {note}" if len(entries) > 1 else note)
    return section


def _methods(sections: list[Section], entries: list[Entry]) -> str:
    used = versions()
    for entry in {entry.analysis: entry for entry in entries}.values():
        result = entry.load()
        made = describe(result).provenance if isinstance(result, xr.Dataset) else getattr(result, "provenance", None)
        used |= (made or {}).get("versions", {})
    release = used.pop("ctsdask")
    software = joined((f"{name} {version}" for name, version in used.items()), 10)
    opening = f"The analyses were done with ctsdask {release} ({software}), after Tong et al. [1]."
    closing = "False discovery rates are Benjamini and Hochberg's, within each cell type for CpGs." if entries else ""
    sentences = dict.fromkeys(" ".join(section.methods) for section in sections)
    return " ".join(filter(None, [opening, *sentences, closing]))


def _draw(pictures: list[Picture]) -> None:
    """Those that fold away come last, and so are the first to go where the page would grow too large."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    room, loaded = _FIGURE_BYTES, lru_cache(maxsize=1)(operator.call)  # The figures of one result come together.
    for picture in sorted(pictures, key=lambda picture: bool(picture.group)):
        picture.problem = "Left out to keep this page small; ctsdask.plots draws it."
        if room <= 0:
            continue
        try:
            figure = picture.plot(loaded(picture.load))
        except (InputError, DownloadError) as error:
            picture.problem = f"Not drawn. {str(error).splitlines()[0]}"
            continue
        except KeyError:
            picture.problem = "Not drawn, since only a part of the result was saved."
            continue
        figure.set_dpi(_DPI)
        canvas, image = FigureCanvasAgg(figure), io.BytesIO()
        canvas.draw()
        pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
        indexed = pixels.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
        indexed.putpalette([255 if level > 250 else level for level in indexed.getpalette() or []])  # a white ground
        indexed.save(image, "PNG")
        encoded = base64.b64encode(image.getvalue()).decode()
        room -= len(encoded)
        if room > 0:
            picture.image, picture.inches, picture.problem = encoded, figure.get_figwidth(), ""
