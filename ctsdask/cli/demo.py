"""The demo command."""

from pathlib import Path
from typing import Any

import click

from ctsdask.cli import options


@click.command()
@click.argument("example", type=options.choice("simulated", "brain", "blood"), default="simulated")
@click.option("--to", type=Path, default="ctsdask-demo", metavar="DIR", show_default=True, help="Where its files go.")
@options.running
def demo(example: str, to: Path, **run: Any) -> None:
    """Run a worked example.

    The simulated one needs no network, and shows what was found against what was planted. The brain one
    downloads 38 real cortex samples, and takes them from ingest to ages. The blood one downloads
    12 real cohorts, and pools the effects of age on their CpGs and cell fractions.
    """
    from ctsdask.engine.scheduler import running
    from ctsdask.study.demos import run_demo

    with running(**options.given(run)):
        for paragraph in run_demo(example, to):
            click.echo(f"{paragraph}\n")
