"""On a new installation, a second process compiles the demo's later kernels while the first is busy with its start.

Numba compiles one kernel at a time in a process, and leaves each in its cache for the other to find.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

import ctsdask as cts
from ctsdask.engine.scheduler import on_cluster, thread_count
from ctsdask.kernels.compiling import is_first_run


@contextmanager
def rehearsing() -> Iterator[None]:
    """It is waited for, since a process that is stopped could leave half an entry in the cache."""
    if on_cluster() or thread_count() < 2 or not is_first_run():
        yield
        return
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield


def rehearse() -> None:
    """Pool, pinpoint and enrich, on tiny cohorts."""
    cohorts = [cts.simulate(300, 60, seed=seed) for seed in range(2)]
    pooled = cts.meta([cts.celldmc(each, phenotype="age", fractions=each[["fraction"]]) for each in cohorts])
    cts.pinpoint(pooled)
    cpgs = pooled.indexes["cpg"]
    places = pd.DataFrame({"chromosome": 1, "position": 500 * np.arange(1, len(cpgs) + 1)}, cpgs)
    cts.enrich(list(cpgs[:30]), sets={"some": list(cpgs[::2])}, background=list(cpgs), annotation=places)


if __name__ == "__main__":
    rehearse()
