"""The look that all figures share. Nothing here touches pyplot or Matplotlib's global settings."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING

from ctsdask.core.errors import InputError
from ctsdask.files.paths import check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000")
GREY = "#8A8A8A"

_FORMATS = (".png", ".pdf", ".svg")


def panels(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (3.2, 2.8), plain: bool = False, **shared: bool
) -> tuple[Figure, list[Axes]]:
    """A figure of ``count`` panels, each of ``size`` inches. ``shared`` is ``sharex`` or ``sharey``.

    One that is ``plain`` enough for ``EvenLayout`` is drawn faster.
    """
    from ctsdask.report.figure import EvenLayout, ShownFigure

    columns = max(1, min(columns, count))
    rows = max(1, math.ceil(count / columns))
    figure = ShownFigure(figsize=(size[0] * columns, size[1] * rows), layout=EvenLayout() if plain else "constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)  # type: ignore[call-overload]
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[:count]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=COLOURS)
        axes.tick_params(labelsize=9)
    return figure, grid[:count]


def literal(text: object, most: int = 40) -> str:
    """Users' text as a label: never read as mathematics, and not so long that it squeezes out the plot."""
    plain = " ".join(str(text).split())
    return (plain if len(plain) <= most else f"{plain[: most - 1]}…").replace("$", r"\$")


def check_figure_path(path: str | os.PathLike[str]) -> None:
    if check_writable(path).suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell how to draw {path}. End its name in {', '.join(_FORMATS)}.")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a ``.png`` at 300 dpi, a ``.pdf`` or an ``.svg``.

    Parameters
    ----------
    figure
        From any function of ``ctsdask.plots``.
    path
        A file or a URL. Its extension chooses the format.

    Examples
    --------
    >>> cts.plots.save_figure(cts.plots.qq(cts.ewas(cts.simulate(300, 80), phenotype="age")), "qq.pdf")
    """
    check_figure_path(path)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=300, bbox_inches="tight")
