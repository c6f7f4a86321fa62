"""The report as one HTML file, with its figures inside it. Its scripts only search and sort the hits."""

import base64
import hashlib
import io
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import counted, joined
from ctsdask.core.registry import analyses
from ctsdask.engine.steps import shared_out
from ctsdask.files.paths import FilePath, check_writable, replacing
from ctsdask.report.displays import fill, for_each, plain_table
from ctsdask.report.methods import FIRST_CITATIONS, paragraph, used_by
from ctsdask.report.phenotypes import by_phenotype
from ctsdask.report.section import Entry, Picture, Section, Table

_PAGE_BYTES, _FIGURE_BYTES = 9_500_000, 7_500_000
_SCRIPTS = ("vendor/dataTables.min.js", "browsing.js")
_DPI = 125
_SAMPLES, _OTHER = "Samples and checks", "Other results"
# The page follows the order of a study, but these chapters' findings come first, and their figures go last.
_LEADING = ("Meta-analysis", "Associations", "Differential methylation")

_drawing = threading.Lock()  # Matplotlib is not safe on several of a worker's threads.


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
    sheets: dict[str, Callable[[], pd.DataFrame]] = field(default_factory=dict)
    """What opens the sample sheet of each cohort's included samples."""
    repeats: int = 0
    """How many of the ``included`` count a sample again, as where two cohorts are parts of one file."""


def check_page_path(to: FilePath) -> None:
    if check_writable(to).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. End the name {to} in .html.")


def write_page(about: Contents | Callable[[], Contents], to: FilePath) -> list[str]:
    """Returns the findings. On a cluster this runs on a worker, which shares out the sections and figures."""
    import jinja2

    contents, citations = about() if callable(about) else about, list(FIRST_CITATIONS)
    recent = _Recent()
    entries = [replace(entry, load=partial(recent.open, entry.load)) for entry in contents.entries]
    chapters = _chapters(replace(contents, entries=entries), citations)
    leading = [section for title in dict.fromkeys([*_LEADING, *chapters]) for section in chapters.get(title, [])]
    tables = [table for section in leading for table in section.tables]
    room = min(_FIGURE_BYTES, _PAGE_BYTES - sum(map(_bytes, tables)))
    _draw([picture for section in leading for picture in section.pictures], room)
    browsed = any(table.browsing for table in tables)
    scripts = [(Path(__file__).parent / name).read_text("utf-8") for name in _SCRIPTS if browsed]
    findings = [(section.title, text) for section in leading for text in section.findings]
    samples = sum(cohort["included"] for cohort in contents.cohorts) - contents.repeats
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
        methods=paragraph([section for sections in chapters.values() for section in sections], citations),
        scripts={base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(): text for text in scripts},
        citations=citations,
    )
    with replacing(to) as partial_file:
        partial_file.write_text(page, encoding="utf-8")
    return [f"{analysis}: {text}" for analysis, text in findings]


def _chapters(contents: Contents, citations: list[str]) -> dict[str, list[Section]]:
    """In the order in which the analyses are declared, and last what no declared analysis made."""
    runs: dict[str, list[str]] = {_SAMPLES: []}
    for name, declared in analyses().items():
        runs.setdefault(declared.chapter or _OTHER, []).append(name)
    runs[_OTHER] = [*runs.pop(_OTHER, []), *sorted({entry.run for entry in contents.entries} - analyses().keys())]
    cohorts, columns = Section(), []
    chapters = {_SAMPLES: [cohorts]} if contents.cohorts else {}
    groups: dict[tuple[str, str, str], list[Entry]] = {}
    for title, names in runs.items():
        for entry in (entry for run in names for entry in contents.entries if entry.run == run):
            groups.setdefault((title, entry.run, entry.analysis), []).append(entry)
    for (title, _, _), section in zip(groups, shared_out(_section, list(groups.values()), "sections"), strict=True):
        section.renumber(citations)
        chapters.setdefault(title, []).append(section)
        columns += section.used.columns
    if contents.cohorts:
        caption = "From the samples stored to those included. Each analysis gives the number that it could use."
        cohorts.add_grid(caption, _cohort_table(contents, list(dict.fromkeys(columns))))
    return chapters


def _cohort_table(contents: Contents, phenotypes: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(contents.cohorts).set_index("cohort")
    sheets = contents.sheets if phenotypes else {}
    counts = for_each(partial(by_phenotype, phenotypes), list(sheets.values()))
    counted_by, place = pd.DataFrame(counts, list(sheets)).reindex(table.index), list(table).index("included") + 1
    return pd.concat([table.iloc[:, :place], counted_by, table.iloc[:, place:]], axis=1)


def _section(entries: list[Entry]) -> Section:
    section = Section(entries[0].analysis)
    try:
        fill(section, entries)
    except KeyError:  # Users may save some of a result's variables, and its provenance comes along.
        section = Section(section.title, remarks=["It lacks some of what its analysis gives."])
        plain_table(section, entries)
    for used in for_each(used_by, entries):
        section.used.add(used)
    for note in dict.fromkeys(note for entry in entries for note in entry.notes):
        cohorts = joined((entry.cohort for entry in entries if note in entry.notes), 4)
        section.notes.append(f"{cohorts}: {note}" if len(entries) > 1 else note)
    return section


def _bytes(table: Table) -> int:
    """About what it adds to the page, with its markup."""
    details = table.browsing.details if table.browsing else []
    own = 200 + len(table.caption) + sum(len(text) + 24 for row in (table.header, *table.rows) for text in row)
    return own + sum(200 + sum(map(_bytes, detail.tables)) for detail in details)


def _draw(pictures: list[Picture], room: int) -> None:
    """Those that fold away come last, and so are the first to go where the page would grow too large."""
    ordered = sorted(pictures, key=lambda picture: bool(picture.group))
    drawn = iter(shared_out(_Painter(), ordered, "figures"))
    for picture in ordered:
        picture.problem = "Left out to keep this page small; ctsdask.plots draws it."
        if room > 0:
            image, inches, problem = next(drawn)
            room -= len(image)
            if room > 0:
                picture.image, picture.inches, picture.problem = image, inches, problem


class _Recent:
    """Keeps what was opened last, since a result is asked for many times running. It goes to a worker empty."""

    def __init__(self) -> None:
        self._last: tuple[Any, Any] = None, None

    def __getstate__(self) -> dict[str, Any]:
        return {"_last": (None, None)}

    def open(self, load: Callable[[], Any]) -> Any:
        if (last := self._last)[0] != load:
            last = self._last = load, load()
        return last[1]


class _Painter(_Recent):
    """Gives a picture's PNG in base64 and its width, or else why there is none."""

    def __call__(self, picture: Picture) -> tuple[str, float, str]:
        with _drawing:
            return self._painted(picture)

    def _painted(self, picture: Picture) -> tuple[str, float, str]:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image

        try:
            figure = picture.plot(self.open(picture.load))
        except (InputError, DownloadError) as error:
            return "", 0, f"Not drawn. {str(error).splitlines()[0]}"
        except KeyError:
            return "", 0, "Not drawn, since only a part of the result was saved."
        figure.set_dpi(_DPI)
        canvas, image = FigureCanvasAgg(figure), io.BytesIO()
        canvas.draw()
        pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
        indexed = pixels.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
        indexed.putpalette([255 if level > 250 else level for level in indexed.getpalette() or []])  # a white ground
        indexed.save(image, "PNG")
        return base64.b64encode(image.getvalue()).decode(), figure.get_figwidth(), ""
