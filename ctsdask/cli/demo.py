"""The demo command."""

from typing import Any

import click

from ctsdask.cli import options


@click.command()
@click.argument("example", type=options.choice("simulated", "brain", "blood"), default="simulated")
@click.option("--to", metavar="DIR", help="Where its files go; by default ctsdask-demo, or ctsdask-demo-EXAMPLE.")
@options.running
def demo(example: str, to: str | None, **run: Any) -> None:
    """Run a worked example: a study, from its plan to its report.

    The simulated one needs no network, and shows what was found against what was planted. The others download
    real cohorts. The brain one finds what ages in each cell type of the cortex, down to genes and pathways. The blood
    one tests arthritis in each cell type, trains a clock and two scores, and pools the effects of age in 12 cohorts.
    """
    from ctsdask.engine.scheduler import running
    from ctsdask.study.demos import run_demo

    with running(**options.given(run)):
        click.echo(run_demo(example, to or f"ctsdask-demo-{example}".removesuffix("-simulated")))
