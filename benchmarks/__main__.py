"""python -m benchmarks [SUITE...]: prints a Markdown table of times, ratios and peak memory, or of null rates."""

import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import click

from benchmarks.harness import Bench, Row

# Each is a module here, whose ``rows(bench)`` yields its rows of the table.
SUITES = [
    "core",
    "scores",
    "shapes",
    "survival",
    "components",
    "pooling",
    "enrichment",
    "genome",
    "training",
    "ingest",
    "cluster",
    "directing",
    "pinpointing",
    "calibration",
    "power",
    "cell_clocks",
]


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option("--only", default="", metavar="PATTERN", help="Run just the jobs whose names match.")
@click.option("--scale", default=1.0, help="Of the inputs' sizes, or of a scenario's runs; 0.05 for a quick look.")
@click.option("--repeats", default=3, help="Each time is the best of so many.")
@click.option("--data", type=Path, metavar="DIR", help="Keep the inputs here, to use them again.")
def main(suites: tuple[str, ...], only: str, scale: float, repeats: int, data: Path | None) -> None:
    with nullcontext(data) if data else tempfile.TemporaryDirectory() as base:
        folder = Path(base, f"scale-{scale:g}").resolve()
        folder.mkdir(parents=True, exist_ok=True)
        header = None
        for suite in suites or SUITES:
            module = import_module(f"benchmarks.{suite}")
            if header != (header := getattr(module, "HEADER", Row.HEADER)):
                click.echo(header)
            for row in module.rows(Bench(folder, scale, repeats, only)):
                click.echo(row)


main()
