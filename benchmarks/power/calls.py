"""What each method finds in a study, and how much of it is true."""

import shutil
import subprocess
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.harness import Bench, Timing
from benchmarks.power.studies import PooledStudy, Study
from ctsdask.kinds.cohort import sample_sheet

_PACKAGES = {"TCA": "TCA", "CeDAR": "TOAST"}
_LEAST_HITS = 50


def signs(result: xr.Dataset) -> np.ndarray:
    """cpg × type: the sign of each hit, or 0."""
    return np.where(result["fdr"] < 0.05, np.sign(result["estimate"]), 0)


def our_calls(study: Study | PooledStudy) -> tuple[dict[str, np.ndarray], xr.Dataset]:
    """The signs of each of our three methods, and the result of ``pinpoint``."""
    classic, default = study.effects(classic=True), study.effects(classic=False)
    found = cts.pinpoint(default, quiet=True)
    return {"classic": signs(classic), "default": signs(default), "pinpoint": signs(found)}, found


@cache
def installed_peers() -> list[str]:
    def has(package: str) -> bool:
        return not subprocess.run(["Rscript", "-e", f"loadNamespace('{package}')"], capture_output=True).returncode

    return [method for method, package in _PACKAGES.items() if shutil.which("Rscript") and has(package)]


def peer_calls(bench: Bench, method: str, study: Study) -> tuple[np.ndarray, Timing | None]:
    paths = [bench.folder / f"power-{name}" for name in ("beta.f32", "fractions.csv", "sheet.csv", "calls.csv")]
    study.cohort["beta"].values.tofile(paths[0])
    study.fractions.to_csv(paths[1])
    sample_sheet(study.cohort).to_csv(paths[2])
    timing = bench.r("cell_type_calls.R", method, *paths[:3], len(study.truth), paths[3], repeats=1)
    return pd.read_csv(paths[3]).fillna(0).to_numpy(), timing


@dataclass
class Hits:
    """Of one method, by type, over some runs. A hit of the wrong sign is false."""

    true: list[np.ndarray] = field(default_factory=list)
    false: list[np.ndarray] = field(default_factory=list)

    def add(self, called: np.ndarray, truth: np.ndarray) -> None:
        self.true.append(((called != 0) & (called == np.sign(truth))).sum(axis=0))
        self.false.append(((called != 0) & (called != np.sign(truth))).sum(axis=0))

    @property
    def true_a_run(self) -> float:
        return float(np.sum(self.true) / len(self.true))

    @property
    def fdp(self) -> float:
        return float(np.sum(self.false) / max(np.sum(self.true) + np.sum(self.false), 1))

    @property
    def worst_fdp(self) -> float:
        """Among the types with enough hits; 0 if there is none."""
        true, false = np.sum(self.true, axis=0), np.sum(self.false, axis=0)
        return float(np.max(false / np.maximum(true + false, 1), where=true + false >= _LEAST_HITS, initial=0))

    @property
    def runs_with_false_hits(self) -> int:
        return int(np.any(self.false, axis=1).sum())

    def __str__(self) -> str:
        if not self.true:
            return ""
        if not np.any(self.true):
            return f"a hit in {self.runs_with_false_hits} of {len(self.true)}"
        return f"{self.true_a_run:,.0f}, {self.fdp:.3f}"
