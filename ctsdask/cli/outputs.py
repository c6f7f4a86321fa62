"""The tables and figures that a command is asked to write."""

import re
from collections.abc import Iterable
from typing import Any

import click

from ctsdask.core.errors import InputError


class Writing(click.Command):
    """A command that writes files. It tells the guard in ``files.overwriting`` of its inputs before the work."""

    def __init__(self, *args: Any, files: Iterable[str] = (), **kwargs: Any) -> None:
        """``files`` are its other parameters that name a file to write."""
        super().__init__(*args, **kwargs)
        self.files = ("out", *files, "plot")

    def invoke(self, ctx: click.Context) -> Any:
        from ctsdask.files.cloud import is_url
        from ctsdask.files.overwriting import mark_read, one_command
        from ctsdask.files.paths import absolute, check_writable, place_of

        outputs = [ctx.params[key] for key in self.files if ctx.params.get(key)]
        if len(set(map(absolute, outputs))) < len(outputs):
            raise InputError(f"Of {', '.join(outputs)}, one would overwrite another. Give each a name of its own.")
        others = [value for key, value in ctx.params.items() if key not in (*self.files, "name")]
        texts = [text for value in others for text in (value if isinstance(value, tuple) else [value])]
        words = {word for text in texts if isinstance(text, str) for word in (text, *re.split("[,=]", text))}
        with one_command():
            for word in words:
                if not is_url(word):  # What is at a URL is asked for only when it is read.
                    mark_read(place_of(word))
            for path in outputs:
                check_writable(path)
            return super().invoke(ctx)


def check(*tables: str | None, plot: str | None = None) -> None:
    """Before the work, which can be long."""
    for path in filter(None, tables):
        from ctsdask.report.files import table_format

        table_format(path)
    if plot is not None:
        from ctsdask.report.style import check_figure_path

        check_figure_path(plot)


def write(result: Any, out: str | None) -> None:
    """A result, or a DataFrame with its index."""
    if out is not None:
        from ctsdask.report.files import write_table

        write_table(result, out)
        click.echo(f"Wrote {out}.")


def draw(figure: str, result: Any, plot: str | None) -> None:
    if plot is not None:
        from ctsdask import plots

        plots.save_figure(getattr(plots, figure)(result), plot)
        click.echo(f"Wrote {plot}.")
