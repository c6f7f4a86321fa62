"""What other processes do to a store. They are forked from one that has done the imports."""

import multiprocessing
import os
from itertools import count

import numpy as np
import xarray as xr

import ctsdask as cts

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["ctsdask.methods.cohorts.ingest", "ctsdask.methods.save", "botocore.session", "obstore"]
)

CPGS = [f"cg{row:08d}" for row in range(20_000)]
BETA = np.random.default_rng(0).random((len(CPGS), 40), dtype=np.float32)


def numbered(number):
    return xr.Dataset(dict.fromkeys("abcd", ("cpg", BETA[:, 0] + number)), {"cpg": CPGS})


def ingest(store):
    return cts.ingest(BETA, cpgs=CPGS, sample_ids=[f"s{column}" for column in range(40)], to=store, quiet=True)


def start(job, *arguments):
    process = PROCESSES.Process(target=_run, args=(dict(os.environ), job, arguments), daemon=True)
    process.start()
    return process


def _run(env, job, arguments):
    os.environ.update(env)
    job(*arguments)


def ingest_forever(folder, ready):
    for number in count():
        ingest(f"{folder}/{os.getpid()}-{number}.zarr")
        ready.set()


def save_forever(store, ready):
    for number in count():
        cts.save(numbered(number), store, name=f"r{os.getpid()}-{number}")
        ready.set()


def save_together(store, number, barrier):
    barrier.wait(120)
    for name in (f"own-{number}", "shared"):
        cts.save(numbered(number), store, name=name, create=True)
