"""Ages by omniage from a Parquet file. Arguments: the file, the clocks' classes, repeats."""

import sys
import timeit

import pandas as pd
from omniage.models import linear_clocks


def job() -> None:
    beta = pd.read_parquet(sys.argv[1]).set_index("cpg")
    for name in sys.argv[2].split(","):
        getattr(linear_clocks, name)().predict(beta, verbose=False)


print(min(timeit.repeat(job, number=1, repeat=int(sys.argv[3]))))
