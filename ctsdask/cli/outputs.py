"""The tables and figures that a command is asked to write."""

import re
from pathlib import PurePath
from typing import Any

import click

from ctsdask.model.errors import InputError

_OUTPUTS = ("out", "out_cohorts", "plot")


class Writing(click.Command):
    """A command that writes files, and never over one that it reads or has just written."""

    def invoke(self, ctx: click.Context) -> Any:
        for output in filter(ctx.params.get, _OUTPUTS):
            from ctsdask.model.files import absolute

            path = ctx.params[output]
            others = [value for key, value in ctx.params.items() if key not in (output, "name")]
            texts = [text for value in others for text in (value if isinstance(value, tuple) else [value])]
            words = {word for text in texts if isinstance(text, str) for word in (text, *re.split("[,=]", text))}
            if any(PurePath(word).name == PurePath(path).name and absolute(word) == absolute(path) for word in words):
                raise InputError(
                    f"{path} is given twice, and --{output.replace('_', '-')} would overwrite it. Use another name."
                )
        return super().invoke(ctx)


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
