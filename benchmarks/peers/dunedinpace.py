"""DunedinPACE by omniage from a Parquet file, of which only its rows are kept. Arguments: the file, repeats."""

import sys
import timeit

import pandas as pd
from omniage.models.linear_clocks import DunedinPACE


def job() -> None:
    clock = DunedinPACE()
    wanted = [("cpg", "in", list(clock.gold_standard_means.index))]
    clock.predict(pd.read_parquet(sys.argv[1], filters=wanted, pre_buffer=False).set_index("cpg"), verbose=False)


print(min(timeit.repeat(job, number=1, repeat=int(sys.argv[2]))))
