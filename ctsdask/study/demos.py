"""Worked examples: the main path on a simulated cohort, and on real ones."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.analysis.ingest import ingest
from ctsdask.analysis.pooling.meta import meta
from ctsdask.analysis.simulate import simulate, true_reference
from ctsdask.catalog.downloads import fetch
from ctsdask.catalog.examples import BLOOD_FRACTIONS, blood_controls
from ctsdask.model.effects import SIGNIFICANT
from ctsdask.model.errors import InputError
from ctsdask.report import plots
from ctsdask.report.across import pooled_summary
from ctsdask.report.export import export
from ctsdask.report.summary import aligned
from ctsdask.store.removal import remove
from ctsdask.study.steps import run_step

_MARK = ".ctsdask-demo"


def run_demo(name: str, to: Path) -> Iterator[str]:
    """Run a demo in the folder ``to``, giving each paragraph to show as it is ready."""
    _claim(to)
    yield from DEMOS[name](to)


def _claim(folder: Path) -> None:
    """A demo replaces its own files, so it runs only in a folder that is new, empty or a demo's."""
    try:
        if folder.is_dir() and any(folder.iterdir()) and not (folder / _MARK).exists():
            raise InputError(f"{folder} holds other files. Give --to a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARK).touch()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give --to another folder.") from error


def _ingested(source: Any, store: Path, **options: Any) -> xr.Dataset:
    if store.exists():
        remove(store)
    return ingest(source, to=store, **options)


def _shown(step: str, store: Path, **options: Any) -> tuple[xr.Dataset, str]:
    """A step's result, and its summary under the command that does the same."""
    flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in options.items())
    outcome = run_step(step, store, **options)
    return outcome.result, f"$ ctsdask {step} {store} {flags}\n{outcome.summary}"


def _simulated(folder: Path) -> Iterator[str]:
    truth = simulate(20_000, 400)
    store, reference = folder / "simulated.zarr", folder / "reference.csv"
    _ingested(truth, store, tissue="brain")
    true_reference(truth).to_csv(reference)
    yield (
        f"Simulated {truth.sizes['cpg']:,} CpGs in {truth.sizes['sample']} samples of bulk tissue, with effects of age "
        f"and of a disease planted in single cell types,\nand stored them in {store}."
    )
    fractions, text = _shown("deconvolve", store, reference=reference, name="fractions")
    error = float(np.abs(fractions["fraction"] - truth["fraction"]).mean())
    yield f"{text}\nThe estimates are off the true fractions by {error:.3f} on average."
    for phenotype, planted in (("age", truth["age_effect"]), ("diagnosis", truth["disease_effect"])):
        effects, text = _shown("celldmc", store, phenotype=phenotype, covariates="sex", fractions="fractions")
        yield f"{text}\n\nAgainst what was planted:\n{_recovery(effects, planted)}"


def _recovery(effects: xr.Dataset, planted: xr.DataArray) -> str:
    rows = []
    for name in effects.indexes["cell_type"]:
        truth, estimate, fdr = (
            array.sel(cell_type=name).values for array in (planted, effects["estimate"], effects["fdr"])
        )
        real, hit = truth != 0, fdr < SIGNIFICANT
        ratio = np.median(estimate[real] / truth[real])
        rows.append((name, real.sum(), (real & hit).sum(), (hit & ~real).sum(), round(ratio, 2)))
    return aligned(["cell type", "planted", "found", "false hits", "estimate / truth"], rows)


def _brain(folder: Path) -> Iterator[str]:
    store = folder / "murphy.zarr"
    cohort = _ingested(fetch("MurphyGSE88890.rda"), store, tissue="brain")
    yield (
        f"Stored {cohort.sizes['cpg']:,} CpGs of {cohort.sizes['sample']} cortex samples in {store}:\n"
        "the controls of Murphy et al. 2017 (GSE88890), as the CTSclocks package cut them."
    )
    yield _shown("deconvolve", store, reference="hibed3")[1]
    yield _shown("celldmc", store, phenotype="age", fractions="hibed3")[1]
    yield _shown("predict", store, clocks="neu-in,glia-in,brain,neu-sin,glia-sin", out=folder / "ages.csv")[1]


def _blood(folder: Path) -> Iterator[str]:
    store, (matrix, sheet) = folder / "blood.zarr", blood_controls()
    cohort = _ingested(matrix, store, samples=sheet, tissue="blood")
    yield (
        f"Stored {cohort.sizes['cpg']:,} CpGs of Hannum's clock in {cohort.sizes['sample']:,} blood samples in "
        f"{store}:\n"
        f"the controls of Martin-Herranz et al. 2019, in {sheet['study'].nunique()} cohorts of 20 or more.\n"
        "These CpGs were chosen for their change with age, so most are hits, and λ is far above 1."
    )
    model = {"phenotype": "age", "covariates": "sex", "by": "study"}
    for step, name, more in (
        ("ewas", "cpgs", {}),
        ("associate", "composition", {"fractions": ",".join(BLOOD_FRACTIONS)}),
    ):
        effects, text = _shown(step, store, **model, **more, name=name)
        yield text if step == "ewas" else text.partition("\n")[0]
        pooled, table, figure = meta(effects), folder / f"pooled-{name}.csv", folder / f"pooled-{name}.png"
        export(pooled, table)
        plots.save_figure(plots.forest(pooled), figure)
        yield f"$ ctsdask meta {store} --result {name} --out {table} --plot {figure}\n{pooled_summary(pooled)}"


DEMOS: dict[str, Callable[[Path], Iterator[str]]] = {"simulated": _simulated, "brain": _brain, "blood": _blood}
