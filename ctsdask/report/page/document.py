"""The report as one HTML file, with its figures inside it and no script."""

import base64
import io
import operator
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import counted, joined
from ctsdask.files.paths import FilePath, check_writable, replacing
from ctsdask.report.contents import Contents, Entry
from ctsdask.report.page import across, effects, scores
from ctsdask.report.page.methods import Methods
from ctsdask.report.page.parts import Picture, Section

_FIGURE_BYTES = 7_500_000  # which with the tables keeps the page under 10 MB
_DPI = 125

# Each chapter's kinds of analysis, in the order of the page.
_CHAPTERS: dict[str, dict[str, Callable[..., None]]] = {
    "Cell fractions": {"deconvolve": scores.fractions},
    "Differential methylation": {"celldmc": effects.cpg_tests, "ewas": effects.cpg_tests},
    "Clocks": {
        "train": scores.training,
        "predict": scores.ages,
        "accel": scores.acceleration,
        "diagnose": scores.diagnostics,
        "decompose": scores.decomposition,
    },
    "Associations": {"associate": effects.associations},
    "Meta-analysis": {"meta": effects.pooled},
    "Validation": {"validate": across.validation},
    "Enrichment": {"enrich": across.enrichment},
}
_LEADING = ("Meta-analysis", "Associations", "Differential methylation", "Clocks", "Validation", "Enrichment")


def write_page(gather: Callable[[], Contents], to: FilePath) -> list[str]:
    """Returns the findings."""
    if check_writable(to).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. End the name {to} in .html.")
    contents = gather()
    chapters = {title: found for title, kinds in _CHAPTERS.items() if (found := _sections(kinds, contents.entries))}
    _draw(
        [picture for title in (*_LEADING, "Cell fractions") for s in chapters.get(title, []) for picture in s.pictures]
    )
    findings = [(s.title, text) for title in _LEADING for s in chapters.get(title, []) for text in s.findings]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    problems = {
        name: [each for each in found if each["status"] == "problem"] for name, found in contents.checks.items()
    }
    page = environment.get_template("page.html.j2").render(
        contents=contents,
        size=_size(contents),
        findings=findings,
        troubled=joined((name for name, found in problems.items() if found), 8),
        samples=_samples(contents),
        chapters=chapters,
        methods=Methods(contents.entries),
    )
    with replacing(to) as partial_file:
        partial_file.write_text(page, encoding="utf-8")
    return [f"{analysis}: {text}" for analysis, text in findings]


def _size(contents: Contents) -> str:
    samples = sum(cohort["included"] for cohort in contents.cohorts)
    return f"{counted(len(contents.cohorts), 'cohort')}, {counted(samples, 'sample')}" * bool(samples)


def _sections(kinds: dict[str, Callable[..., None]], entries: list[Entry]) -> list[Section]:
    sections = []
    for run, fill in kinds.items():
        for analysis in dict.fromkeys(entry.analysis for entry in entries if entry.run == run):
            own = [entry for entry in entries if entry.analysis == analysis]
            cohorts_of_note: dict[str, list[str]] = {}
            for entry in own:
                for note in entry.notes:
                    cohorts_of_note.setdefault(note, []).append(entry.cohort)
            notes = [f"{joined(names, 4)}: {note}" if len(own) > 1 else note for note, names in cohorts_of_note.items()]
            sections.append(Section(analysis, notes=notes))
            fill(sections[-1], own)
    return sections


def _samples(contents: Contents) -> Section:
    section = Section("")
    section.add_table(
        "From the samples stored to those included. Each analysis gives the number that it could use.", contents.cohorts
    )
    rows: list[dict[str, Any]] = [{"cohort": name, **each} for name, found in contents.checks.items() for each in found]
    if rows:
        table = pd.DataFrame(rows)
        worst = table.drop_duplicates(["cohort", "check"]).pivot(index="cohort", columns="check", values="status")
        section.add_table("Checks.", worst.reindex(list(contents.checks)).fillna("skipped").reset_index())
        section.add_table("Problems.", table[table["status"] == "problem"], ["cohort", "message", "remedy"])
        section.notes = [
            f"{row['cohort']}, {row['check']}: {row['message']}" for row in rows if row["status"] != "problem"
        ]
    return section


def _draw(pictures: list[Picture]) -> None:
    """Those that fold away come last, and so are the first to go where the page would grow too large."""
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
