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

    The simulated one needs no network, and shows what was found against what was planted. The brain one
    downloads 38 real cortex samples, and takes them from ingest to ages. The blood one downloads
    12 real cohorts, and pools the effects of age on their CpGs and cell fractions.
    """
    from ctsdask.engine.scheduler import running
    from ctsdask.study.demos import run_demo

    with running(**options.given(run)):
        click.echo(run_demo(example, to or f"ctsdask-demo-{example}".removesuffix("-simulated")))
