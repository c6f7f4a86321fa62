"""Inputs, timings and peak memory for the suites. Every measurement runs in a process of its own."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

import ctsdask as cts

ROOT = Path(__file__).parent.parent
PEERS = Path(__file__).parent / "peers"

# A child's peak memory starts at its parent's, so a small process stands between the two.
_WATCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True)
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([seconds, peak, done.stdout]))
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak: float
    """Resident bytes."""
    output: str = ""

    def times(self, factor: float) -> "Timing":
        """For a peer that was given one part in ``factor`` of a job whose time is linear."""
        return Timing(self.seconds * factor, self.peak, self.output)


@dataclass(frozen=True)
class Row:
    job: str
    ours: Timing
    peer: str = ""
    theirs: Timing | None = None
    target: str = ""

    HEADER = "| Job | ctsdask | Peer | Peer's time | Ratio | Target |\n|---|---|---|---|---|---|"

    def __str__(self) -> str:
        ratio = f"{self.theirs.seconds / self.ours.seconds:,.1f}x" if self.theirs else ""
        ours, theirs = (f"{t.seconds:,.3g} s, {t.peak / 1e9:.2f} GB" if t else "" for t in (self.ours, self.theirs))
        return f"| {self.job} | {ours} | {self.peer} | {theirs} | {ratio} | {self.target} |"


@dataclass(frozen=True)
class Bench:
    folder: Path
    """For inputs. Those already there are used again."""
    scale: float = 1
    repeats: int = 3
    only: str = ""

    def wants(self, job: str) -> bool:
        return bool(re.search(self.only, job, re.IGNORECASE))

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def store(self, name: str, make: Callable[[], xr.Dataset]) -> Path:
        """A store of the cohort that ``make`` gives."""
        path = self.folder / f"{name}.zarr"
        try:
            cts.info(path)
        except cts.StoreError:
            cts.ingest(make(), to=path, quiet=True)
        return path

    def python(self, prepare: Callable[..., Callable[[], Any]], *arguments: Any, repeats: int = 0) -> Timing:
        """The best time of the call that ``prepare(*arguments)`` returns. Anything that it prints is kept."""
        job = pickle.dumps((prepare, arguments, repeats or self.repeats)).hex()
        return self_timed([sys.executable, "-m", "benchmarks.harness", job])

    def r(self, script: str, *arguments: Any, repeats: int = 0) -> Timing | None:
        """The best time of what ``peers/script`` gives to ``timed``; None without R."""
        if shutil.which("Rscript") is None:
            return None
        return self_timed(["Rscript", PEERS / script, PEERS / "timed.R", repeats or self.repeats, *arguments])

    def command(self, *arguments: Any, before: Callable[[], Any] = lambda: None, repeats: int = 0) -> Timing:
        """The best time of ``ctsdask ARGUMENTS``, from start to exit."""
        timings = []
        for _ in range(repeats or self.repeats):
            before()
            timings.append(watched([sys.executable, "-m", "ctsdask", *arguments]))
        return min(timings, key=lambda timing: timing.seconds)


def watched(command: list[Any]) -> Timing:
    done = subprocess.run([sys.executable, "-c", _WATCHER, *map(str, command)], stdout=subprocess.PIPE, cwd=ROOT)
    if done.returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))[:200]}")
    return Timing(*json.loads(done.stdout))


def self_timed(command: list[Any]) -> Timing:
    """Of a program whose last line is its own time."""
    whole = watched(command)
    output, _, seconds = whole.output.strip().rpartition("\n")
    return Timing(float(seconds), whole.peak, output)


def _best_time(prepare: Callable[..., Callable[[], Any]], arguments: tuple[Any, ...], repeats: int) -> float:
    call, times = prepare(*arguments), []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    print(_best_time(*pickle.loads(bytes.fromhex(sys.argv[1]))))
