"""Commands that run a plan, and write a report."""

from typing import Any

import click

from ctsdask.cli import options, outputs


@click.command()
@click.argument("plan")
@click.option("--to", metavar="DIR|URL", help="Where the stores, results and report go; by default the plan's 'to'.")
@click.option("--site", metavar="COHORT", help="Run only this cohort, and write the summaries to send back.")
@click.option("--dry-run", is_flag=True, help="Check the plan and show what would run.")
@options.running
def run(plan: str, **given: Any) -> None:
    """Run a whole study from its plan, going on from what is already done."""
    from ctsdask.study.runner import run_study
    from ctsdask.study.summary import run_summary

    click.echo(run_summary(run_study(plan, **options.given(given))))


@click.command(cls=outputs.Writing)
@click.argument("source", metavar="STORE|STUDY")
@click.option("--out", metavar="FILE", default="report.html", show_default=True, help="The HTML file to write.")
@click.option("--no-check", is_flag=True, help="For a store: leave out the checks, which read all of β.")
@options.running
def report(source: str, out: str, no_check: bool, **run: Any) -> None:
    """Write one HTML file about a store, or about a study's folder."""
    from ctsdask.engine.scheduler import running
    from ctsdask.study.record import write_report

    with running(**options.given(run)):
        findings = write_report(source, out, check=not no_check)
    click.echo("\n".join([*(f"- {finding}" for finding in findings), f"Wrote {out}."]))
