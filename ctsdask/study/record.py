"""A study that has been run: its steps, its results and its report."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from ctsdask.catalog.clocks import load_clock
from ctsdask.core.errors import DamageError, InputError
from ctsdask.core.names import choose
from ctsdask.core.registry import resolve
from ctsdask.engine.scheduler import running
from ctsdask.engine.steps import Step
from ctsdask.files.paths import FilePath
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.report.html_page import Contents, check_page_path, write_page
from ctsdask.report.section import Entry
from ctsdask.store.cohort import open_cohort
from ctsdask.store.results import open_result
from ctsdask.study.folder import MANIFEST, StudyFolder
from ctsdask.study.jobs import COHORT, INGEST, RECEIVE, SEND, JobId
from ctsdask.study.outputs import clock_key
from ctsdask.study.plan import POOLED
from ctsdask.study.sheets import INCLUDED

RAN, CURRENT, WILL_RUN, FAILED, BLOCKED = "ran", "up to date", "will run", "failed", "not run"


@dataclass(frozen=True, repr=False)
class Study:
    folder: StudyFolder
    manifest: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Study {self.manifest['title']!r} in {self.folder.location}>"

    @property
    def steps(self) -> pd.DataFrame:
        """Each step's ``analysis``, ``cohort`` and ``status``, with its ``summary`` or a failure's ``reason``."""
        shown = [step for step in self.manifest["steps"] if step["run"] != COHORT or step["status"] == FAILED]
        return pd.DataFrame(
            shown, columns=["analysis", "cohort", "run", "status", "reason", "summary"], dtype=str
        ).fillna("")

    def result(self, analysis: str, cohort: str | None = None) -> xr.Dataset | Clock:
        """What an analysis gave, in one ``cohort`` if it ran in several."""
        resultless = (COHORT, INGEST, RECEIVE, SEND)
        made = [step for step in self.manifest["steps"] if step["run"] not in resultless and "findings" not in step]
        analysis = choose(analysis, dict.fromkeys(step["analysis"] for step in made), "analysis with a result")
        steps = {step["cohort"]: step for step in made if step["analysis"] == analysis}
        step = steps[choose(cohort or (next(iter(steps)) if len(steps) == 1 else POOLED), steps, "cohort")]
        if step["status"] not in (RAN, CURRENT):
            raise InputError(f"{step['label']} has no result: {step.get('reason', 'it has yet to run.')}")
        return self._opener(step)()

    def _opener(self, step: dict[str, Any]) -> Callable[[], Any]:
        """It holds only a path, so that it can go to a worker."""
        if "findings" in step:
            return partial(list, step["findings"])
        if "clock" in step:
            return partial(load_clock, self.folder.path(clock_key(JobId(step["analysis"], step["cohort"]))))
        return partial(open_result, self.folder.results_store(step["cohort"]), step["analysis"])

    def contents(self) -> Contents:
        steps = self.manifest["steps"]
        done = [step for step in steps if step["status"] in (RAN, CURRENT)]
        cohorts = {step["cohort"]: step for step in done if step["run"] == COHORT}
        # The stores that it ingested move with its folder.
        ingested = {f"{step['cohort']}.zarr": step["cohort"] for step in done if step["run"] == INGEST}
        sources = {}
        for name, step in cohorts.items():
            if path := step.get("source"):
                own = ingested.get(Path(path).name) if Path(path).parent.name == "cohorts" else None
                path = self.folder.cohort_store(own) if own else path
                sources[name] = partial(_as_analysed, path, self.folder.results_store(name))
        return Contents(
            title=self.manifest["title"],
            description=self.manifest["description"],
            cohorts=[step["facts"] for step in cohorts.values()],
            entries=[
                Entry(
                    step["analysis"],
                    step["run"],
                    step["cohort"],
                    self._opener(step),
                    step["notes"],
                    sources.get(step["cohort"]),
                )
                for step in done
                if "result" in step or "clock" in step or "findings" in step
            ],
            failures={step["label"]: step["reason"] for step in steps if "reason" in step},
            sheets={name: partial(_included, self.folder.results_store(name)) for name in cohorts},
            repeats=self._repeats({name: step.get("source") for name, step in cohorts.items()}),
        )

    def _repeats(self, sources: dict[str, str | None]) -> int:
        counts = Counter(filter(None, sources.values()))
        samples = [
            (source, sample)
            for name, source in sources.items()
            if source and counts[source] > 1
            for sample in _included(self.folder.results_store(name)).index
        ]
        return len(samples) - len(set(samples))


def _included(results: str) -> pd.DataFrame:
    """A cohort's store of results has its sheet in the plan's words."""
    sheet = sample_sheet(open_cohort(results))
    return sheet[sheet[INCLUDED] == "yes"] if INCLUDED in sheet else sheet


def _as_analysed(store: str, results: str) -> xr.Dataset:
    cohort, restated = open_cohort(store), open_cohort(results)
    if not cohort.indexes["sample"].equals(restated.indexes["sample"]):
        raise InputError("The cohort's store has changed since the study was run.")
    return cohort.assign_coords(restated["sample"].coords).assign_attrs(store=results)


def open_study(folder: FilePath) -> Study:
    """Open a study that ``run_study`` has written: its ``steps``, and each step's ``result``.

    Parameters
    ----------
    folder
        The study's folder or URL.

    Examples
    --------
    >>> from pathlib import Path
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="one.zarr")
    >>> _ = Path("plan.toml").write_text('cohorts.one.path = "one.zarr"')
    >>> _ = cts.run_study("plan.toml", to="study")
    >>> cts.open_study("study").steps["status"].tolist()
    ['ran']
    """
    opened = StudyFolder(folder)
    if not opened.is_study():
        raise InputError(f"{folder} is not the folder of a study. 'ctsdask run PLAN' makes one.")
    if not (manifest := opened.last_run):
        raise DamageError(f"{opened.path(MANIFEST)} is missing or damaged. Run the study's plan again to mend it.")
    if not manifest["finished"]:
        raise InputError(f"The study in {folder} is still running, or was stopped. Run its plan again to finish it.")
    return Study(opened, manifest)


def write_report(source: Study | FilePath, to: FilePath, *, check: bool = True) -> list[str]:
    """Write one HTML file that needs no network, and return its findings.

    Parameters
    ----------
    source
        A store, a study, or a study's folder.
    to
        The HTML file to write.
    check
        For a store: run ``check`` too, which reads all of β. A study's checks are among its steps.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="one.zarr")
    >>> name = cts.save(cts.ewas(cohort, phenotype="age"), "one.zarr")
    >>> findings = cts.write_report("one.zarr", "report.html", check=False)
    """
    with running():
        check_page_path(to)
        step = Step("report")
        if not isinstance(source, Study) and not StudyFolder(source).is_study():
            gather = partial(resolve("methods.cohorts.contents:store_contents"), step.reading(source), check)
            return step.run(write_page, gather, step.writing(to))
        study = source if isinstance(source, Study) else open_study(source)
        step.reading(study.folder.path(MANIFEST))
        return step.run(write_page, study.contents(), step.writing(to))
