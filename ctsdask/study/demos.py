"""Worked examples. Each writes some input files and a plan, and runs that plan as a user would."""

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.downloads import fetch
from ctsdask.catalog.examples import blood_controls
from ctsdask.core.errors import InputError
from ctsdask.files.cloud import is_url
from ctsdask.files.paths import make_folder, replacing
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.simulation.simulate import simulate, true_reference
from ctsdask.report.export import export
from ctsdask.report.text import aligned
from ctsdask.study.record import Study
from ctsdask.study.rehearsal import rehearsing
from ctsdask.study.runner import run_study
from ctsdask.study.summary import run_summary

_SIZES = {"discovery": 400, "north": 120, "south": 90, "east": 150, "west": 100}
_YEARS_OLDER = 3


def run_demo(name: str, to: str) -> str:
    """Run a demo, and return the text to print. A folder gets its inputs and plan too, and a URL just the output."""
    with TemporaryDirectory() if is_url(to) else nullcontext(to) as base:
        folder = Path(base).expanduser()
        _take(folder, name)
        with rehearsing() if name == "simulated" else nullcontext():
            _prepare(name, folder)
            study = run_study(folder / "study.toml", to=to if is_url(to) else None)
    parts = [_against_truth(study)] if name == "simulated" else []
    parts.append(run_summary(study))
    if not is_url(to):
        parts[-1] += f"\nThe plan is {folder / 'study.toml'}. Change it, and: ctsdask run {folder / 'study.toml'}"
    return "\n\n".join(parts)


def _take(folder: Path, name: str) -> None:
    """A demo keeps out of others' files."""
    if not (mark := folder / f".ctsdask-demo-{name}").exists():
        if folder.is_dir() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other files. Give --to a new or empty folder.")
        make_folder(folder)
        with replacing(mark) as partial:
            partial.touch()


def _prepare(name: str, folder: Path) -> None:
    """It leaves its own files alone once the user may have changed them."""
    if not (plan := folder / "study.toml").exists():
        make_folder(folder / "data")
        _INPUTS[name](folder / "data")
        with replacing(plan) as partial:
            partial.write_bytes((files(__package__) / "plans" / f"{name}.toml").read_bytes())


def _cohort(seed: int, samples: int) -> xr.Dataset:
    return simulate(20_000, samples, seed=seed, age_effect=0.002, disease_effect=0.08, age_noise=4)


def _simulated(data: Path) -> None:
    for seed, (name, samples) in enumerate(_SIZES.items()):
        cohort = _cohort(seed, samples)
        export(cohort, data / f"{name}.parquet", quiet=True)
        sheet = sample_sheet(cohort)[["age", "sex", "diagnosis"]]
        sheet["age"] = (sheet["age"] - _YEARS_OLDER * (sheet["diagnosis"] == "case")).round(1)
        if name == "west":
            sheet["Disease state"] = sheet.pop("diagnosis").map({"case": "affected", "control": "healthy"})
        sheet.to_csv(data / f"{name}.csv")
    true_reference(cohort).to_csv(data / "three-types.csv")
    cpgs, random = cohort.indexes["cpg"], np.random.default_rng(0)
    chromosome = random.choice(22, len(cpgs), p=(lengths := np.linspace(250e6, 50e6, 22)) / lengths.sum())
    places = {"chromosome": chromosome + 1, "position": random.integers(1, lengths[chromosome].astype(int))}
    places["gene"] = np.array([f"SIM{row // 4}" for row in range(len(cpgs))])
    pd.DataFrame(places, cpgs).to_csv(data / "annotation.csv")
    planted = pd.DataFrame(cohort["disease_effect"].to_pandas()) != 0
    sets = {f"planted in {kind}": cpgs[rows] for kind, rows in planted.items()}
    sets |= {f"random set {number}": random.choice(cpgs, 300, replace=False) for number in range(1, 21)}
    pd.Series(sets, name="cpg").explode().rename_axis("trait").to_csv(data / "sets.csv")


def _against_truth(study: Study) -> str:
    truth, rows = _cohort(0, 1), []
    singles: list[Any] = [study.result("disease", name) for name in list(_SIZES)[1:]]
    checks: list[Any] = [
        ("age", "ageing", []),
        ("disease", "pooled-disease", singles),
        ("disease", "pinpointed", []),
    ]
    for subject, step, alone in checks:
        effects: Any = study.result(step)
        planted = truth[f"{subject}_effect"]
        for kind in planted.indexes["cell_type"]:
            size, estimate, fdr = (a.sel(cell_type=kind).values for a in (planted, effects["estimate"], effects["fdr"]))
            real, hit = size != 0, fdr < SIGNIFICANT
            best = max(
                (int((one["fdr"].sel(cell_type=kind).values[real] < SIGNIFICANT).sum()) for one in alone),
                default=np.nan,
            )
            ratio = round(np.median(estimate[real] / size[real]), 2)
            rows.append((subject, step, kind, real.sum(), (real & hit).sum(), best, (hit & ~real).sum(), ratio))
    header = ["effect", "step", "cell type", "planted", "found", "best cohort alone", "other hits", "estimate / truth"]
    pooled: Any = study.result("pooled-acceleration")
    years, low, high = (pooled[name].isel(subgroup=0).item() for name in ("estimate", "ci_low", "ci_high"))
    return (
        f"What was found, against what was planted:\n{aligned(header, rows)}\n"
        f"Cases were made {_YEARS_OLDER} years older; the trained clock finds {years:.1f} ({low:.1f} to {high:.1f})."
    )


def _brain(data: Path) -> None:
    _copy(data, fetch("MurphyGSE88890.rda"), fetch("PaiGSE112179.rda"))


def _blood(data: Path) -> None:
    matrix, sheet = blood_controls()
    _copy(data, matrix, fetch("RA_100samples.RData"))
    sheet.to_csv(data / "samples.csv", index=False)


def _copy(data: Path, *sources: Path) -> None:
    for source in sources:
        shutil.copyfile(source, data / source.name)


_INPUTS: dict[str, Callable[[Path], None]] = {"simulated": _simulated, "brain": _brain, "blood": _blood}
