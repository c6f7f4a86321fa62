"""How often the tests find what is not there, and what is, by default and with ``--classic``.

Each module here has a list of ``SCENARIOS``. Real data is found as in the tests, under ``CTSDASK_TEST_DATA``.
"""

from collections.abc import Iterator
from importlib import import_module

from benchmarks.calibration.tally import Scenario
from benchmarks.harness import Bench

_MODULES = (
    "noise",
    "models",
    "terms",
    "survival",
    "latent",
    "clocks",
    "pooling",
    "joint",
    "neighbours",
    "scores",
    "genome",
)

HEADER = (
    "| | Design | Runs | Null p | FDP | Power | Classic: null p | FDP | Power |\n|---|---|---|---|---|---|---|---|---|"
)


def scenarios() -> dict[str, Scenario]:
    modules = (import_module(f"benchmarks.calibration.{name}") for name in _MODULES)
    return {scenario.key: scenario for module in modules for scenario in module.SCENARIOS}


def rows(bench: Bench) -> Iterator[str]:
    for key, scenario in sorted(scenarios().items()):
        if bench.wants(f"{key} {scenario.design}"):
            ours, classic = scenario.tallies(bench.scaled(scenario.runs))
            design = scenario.design + (f" (p < {scenario.level:g})" if scenario.level != 1e-4 else "")
            yield f"| {' | '.join([key, design, f'{ours.runs:,}', *ours.cells(), *classic.cells()])} |"
