"""DunedinPACE from a Parquet file, of which only its rows are kept. Arguments: the file, the package, repeats."""

import sys
import timeit

import pandas as pd

if sys.argv[2] == "omniage":
    from omniage.models.linear_clocks import DunedinPACE
else:
    from biolearn.dunedin_pace import dunedin_pace_normalization
    from biolearn.util import get_data_file


def rows(cpgs: pd.Index) -> pd.DataFrame:
    return pd.read_parquet(sys.argv[1], filters=[("cpg", "in", list(cpgs))], pre_buffer=False).set_index("cpg")


def omniage() -> None:
    clock = DunedinPACE()
    clock.predict(rows(clock.gold_standard_means.index), verbose=False)


def biolearn() -> None:
    names = "DunedinPACE.csv", "DunedinPACE_Gold_Means.csv"
    weights, standard = (pd.read_csv(get_data_file(name), index_col=0).iloc[:, 0] for name in names)
    weights = weights.drop("intercept")
    weights @ dunedin_pace_normalization(rows(standard.index)).loc[weights.index]


print(min(timeit.repeat(omniage if sys.argv[2] == "omniage" else biolearn, number=1, repeat=int(sys.argv[3]))))
