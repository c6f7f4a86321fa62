"""The tables and figures that a command is asked to write."""

from typing import Any

import click


def check(*tables: str | None, plot: str | None = None) -> None:
    """Before the work, which can be long."""
    for path in filter(None, tables):
        from ctsdask.report.files import table_format

        table_format(path)
    if plot is not None:
        from ctsdask.report.plots.style import check_figure_path

        check_figure_path(plot)


def write(result: Any, out: str | None) -> None:
    """A result, or a DataFrame with its index."""
    if out is not None:
        from ctsdask.report.files import write_table

        write_table(result, out)
        click.echo(f"Wrote {out}.")


def draw(figure: str, result: Any, plot: str | None) -> None:
    if plot is not None:
        from ctsdask.report import plots

        plots.save_figure(getattr(plots, figure)(result), plot)
        click.echo(f"Wrote {plot}.")
