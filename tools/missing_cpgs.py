"""How far a clock moves when a random tenth of its CpGs is removed from real samples, by each rule.

python -m tools.missing_cpgs FOLDER_OF_REAL_DATA
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from ctsdask.model.clock import Plain, Standardise

_MOST_SAMPLES = 40
COHORTS = {
    "GSE111629, blood": "GSE111629_horvath_clock_beta_values.csv",
    "1,128 controls, blood": "betas_for_probes_hannum_controls.csv",
    "Murphy, brain": "MurphyGSE88890.rda",
    "liver": "ExampleData_Liver.rda",
    "methylclock's 27K, blood": "TestDataset.rda",
    "Horvath's 27K, brain": "MethylationDataExample55.rda",
}


def removal_errors(data: Path, draws: int = 300) -> pd.DataFrame:
    """Each clock is tried on the cohort of its tissue, or else of blood, that has most of its CpGs.

    A tenth of those are removed. The clock's other CpGs stand at their fill values throughout.
    """
    with tempfile.TemporaryDirectory() as folder:
        cohorts = {
            name: cts.ingest(next(data.rglob(file)), to=Path(folder, f"{file}.zarr"), quiet=True)["beta"].to_pandas()
            for name, file in COHORTS.items()
        }
    random, rows = np.random.default_rng(0), {}
    for clock in map(cts.load_clock, cts.list_clocks().index):
        if isinstance(clock.input, Standardise):
            continue
        # zhang2019's scaling needs a whole array; a typical sd of β stands in for it.
        if not isinstance(clock.input, Plain):
            clock = clock.model_copy(update={"input": Plain(), "weights": [w / 0.35 for w in clock.weights]})
        tissue = next((name for name in clock.tissues if name in ("brain", "liver")), "blood")
        source = max(
            (name for name in cohorts if tissue in name), key=lambda name: cohorts[name].index.isin(clock.cpgs).sum()
        )
        real = cohorts[source].reindex(clock.cpgs).dropna()
        whole = real.reindex(clock.cpgs).T.fillna(dict(zip(clock.cpgs, clock.fill, strict=True))).T
        size = max(1, round(len(real) / 10))
        whole = whole.iloc[:, :: -(-whole.shape[1] // _MOST_SAMPLES)]
        # Each draw is a group of its own, in which the removed CpGs have no value at all.
        copies = np.repeat(whole.to_numpy()[:, None], draws + 1, axis=1)
        for draw in range(1, draws + 1):
            copies[whole.index.get_indexer(random.choice(real.index, size, replace=False)), draw] = np.nan
        rms = {rule: _rms_change(copies, clock, rule) for rule in ("fill", "drop")}
        rows[clock.name] = {"cohort": source, "has": f"{len(real)} of {len(whole)}", **rms, "unit": clock.unit}
    return pd.DataFrame.from_dict(rows, orient="index")


def _rms_change(copies: np.ndarray, clock: cts.Clock, rule: str) -> float:
    """``copies`` is cpg × draw × sample, and the first draw is intact."""
    cpgs, draws, samples = copies.shape
    coords = {"cpg": clock.cpgs, "sample": range(draws * samples), "draw": ("sample", np.arange(draws).repeat(samples))}
    cohort = xr.Dataset({"beta": (("cpg", "sample"), copies.reshape(cpgs, -1))}, coords)
    result = cts.predict(cohort, clocks=clock, missing=rule, min_coverage=0, by="draw", quiet=True)
    ages = result["dnam_age"].values.reshape(draws, samples)
    return np.sqrt(np.mean((ages[1:] - ages[0]) ** 2))


if __name__ == "__main__":
    for name, row in removal_errors(Path(sys.argv[1])).iterrows():
        print(f"| `{name}` | {row['cohort']} | {row['has']} | {row['fill']:.2f} | {row['drop']:.2f} | {row['unit']} |")
