"""True and false hits of ``pinpoint``, beside CellDMC, TCA and CeDAR. A cell has true hits a run, and the false share.

The peers are slow, so they take part only in some rows, and in fewer runs. Real data is found as in the tests.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.harness import Bench
from benchmarks.power import studies as s
from benchmarks.power.calls import Hits, installed_peers, our_calls, peer_calls

HEADER = (
    "| Design | Runs | Classic CellDMC | Default | TCA | CeDAR | `pinpoint` | Its gain | Its worst type | Alone |\n"
    + "|---" * 10
    + "|"
)


@dataclass(frozen=True)
class Design:
    name: str
    draw: Callable[[np.random.Generator], s.Study | s.PooledStudy]
    runs: int = 10
    peer_runs: int = 0


DESIGNS = [
    Design("6 types, mixed patterns", s.blood, peer_runs=1),
    Design("6 types, one type each", partial(s.blood, effects=s.one_type), peer_runs=1),
    Design("6 types, random types and signs", partial(s.blood, effects=s.at_random), peer_runs=1),
    Design("3 types, mixed", partial(s.blood, types=3), peer_runs=1),
    Design("3 types, one type each", partial(s.blood, types=3, effects=s.one_type), peer_runs=1),
    Design("2 types, mixed", partial(s.blood, types=2)),
    Design("12 types, mixed", partial(s.blood, types=12), 5),
    Design("12 types, random types and signs", partial(s.blood, types=12, effects=s.at_random), 5),
    Design("No effects, 6 types", partial(s.blood, share=0), 20),
    Design("No effects, 3 types", partial(s.blood, share=0, types=3), 20),
    Design("No effects, the arthritis cohort permuted 20:80", partial(s.arthritis, share=0), 40),
    Design("No effects, 24 whole arrays of mucosa permuted, 2 types", partial(s.mucosa, share=0), 40),
    Design("Opposite signs in two types", partial(s.blood, effects=s.opposite)),
    Design("Sizes that differ between a CpG's types", partial(s.blood, effects=partial(s.mixed, unequal=0.5))),
    Design("Shared effects are the smaller", partial(s.blood, effects=s.small_if_shared)),
    Design("All types, or all but one", partial(s.blood, effects=s.all_but_one)),
    Design("Heavy-tailed sizes", partial(s.blood, sizes=s.heavy_tailed)),
    Design("Sizes that grow with the CpG's noise", partial(s.blood, sizes=s.with_noise)),
    Design("Effects in 0.1% of the CpGs", partial(s.blood, share=0.001), 30),
    Design("Effects in 30%", partial(s.blood, share=0.3), 5),
    Design("100 samples", partial(s.blood, samples=100)),
    Design("200 samples, 15% missing", s.with_gaps),
    Design("Fractions in error by 0.02", partial(s.blood, error=0.02)),
    Design("The same, one type each", partial(s.blood, effects=s.one_type, error=0.02)),
    Design("C: the arthritis cohort, 20:80", s.arthritis, 40),
    Design("E: noisier cases in a tenth of the CpGs", s.noisier_cases),
    Design("J: older cases, and drift in one type", s.older_cases),
    Design("100 donors × 4", s.in_clusters, 5),
    Design("Chips that have only cases or only controls", partial(s.in_clusters, column="chip", size=8), 5),
    Design("More women among the cases", s.more_women, 5),
    Design("An unrecorded batch, with `--latent auto`", s.hidden_batch, 5),
    Design("`meta` of 4 cohorts, one type each", s.PooledStudy, 5),
    Design("The same, sizes that differ by half between cohorts", partial(s.PooledStudy, relative=0.5), 5),
    Design("The same, each cohort with shifts of its own", partial(s.PooledStudy, by_type=1, differing=0.1), 5),
    Design("Real cells, mixed in known shares", s.sorted_cells, 20, peer_runs=5),
]


def rows(bench: Bench) -> Iterator[str]:
    for design in filter(lambda design: bench.wants(design.name), DESIGNS):
        hits, alone, runs = defaultdict(Hits), [], bench.scaled(design.runs)
        for run in range(runs):
            study = design.draw(np.random.default_rng([run, *design.name.encode()]))
            calls, found = our_calls(study)
            if run < design.peer_runs:
                calls |= {method: peer_calls(bench, method, study)[0] for method in installed_peers()}
            for method, called in calls.items():
                hits[method].add(called, study.truth)
            changes = study.truth != 0
            alone.extend((changes & (changes.sum(axis=1, keepdims=True) == 1))[found["specific"].values > 0.9])
        ours, best = hits["pinpoint"], max(hits[name].true_a_run for name in ("classic", "default"))
        cells = [design.name, runs, *(hits[name] for name in ("classic", "default", "TCA", "CeDAR", "pinpoint"))]
        cells += [f"{ours.true_a_run / best:.1f}x" if best else "", f"{ours.worst_fdp:.2f}" if ours.worst_fdp else ""]
        cells.append(f"{sum(alone):,} of {len(alone):,}" if alone else "")
        yield f"| {' | '.join(map(str, cells))} |"
