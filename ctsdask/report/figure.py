"""The one module that loads Matplotlib's figures. It is imported only when something is drawn."""

import io
from collections.abc import Iterable

from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.text import Text

_PAD = 0.06  # inches


class ShownFigure(Figure):
    """A notebook shows it even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


class EvenLayout(LayoutEngine):
    """For a plain grid of titled, labelled panels, with at most a legend to its right.

    It measures only the texts that set the margins, and only once, so a figure is drawn in half the time that the
    constrained layout takes.
    """

    _adjust_compatible = True
    _colorbar_gridspec = True

    def execute(self, fig: Figure) -> None:
        pad, grid = _PAD * fig.dpi, fig.axes
        ticks = [
            max((_size(axes.get_yticklabels())[0] for axes in grid), default=0) + 2 * pad,
            _size(grid[-1].get_xticklabels())[1] + 2 * pad,
        ]
        left = ticks[0] + _size(axes.yaxis.label for axes in grid)[0] + pad
        bottom = ticks[1] + _size(axes.xaxis.label for axes in grid)[1] + pad
        titles = (each for axes in grid for each in axes.get_children() if isinstance(each, Text))
        top = _size(each for each in titles if each.get_in_layout())[1] + 2 * pad
        legend = sum(each.get_window_extent().width + pad for each in fig.legends)
        # Panels with the same x-axis may have its ticks and label only at the foot.
        between = bottom if grid[0].get_xlabel() else 2 * pad
        rows, columns = grid[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
        whole = fig.bbox
        width = max((whole.width - legend) / columns - left - 3 * pad, 1)
        height = max((whole.height - bottom + between) / rows - between - top, 1)
        fig.subplotpars.update(
            left=left / whole.width,
            right=1 - (legend + 3 * pad) / whole.width,
            bottom=bottom / whole.height,
            top=1 - top / whole.height,
            wspace=(left + 3 * pad) / width,
            hspace=(between + top) / height,
        )
        for axes in grid:
            axes.set_subplotspec(axes.get_subplotspec())  # type: ignore[arg-type]
            axes.yaxis.set_label_coords(-ticks[0] / width, 0.5)
            axes.xaxis.set_label_coords(0.5, -ticks[1] / height)


def _size(texts: Iterable[Text]) -> tuple[float, float]:
    """The greatest width and height, in pixels."""
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    return max((box.width for box in boxes), default=0), max((box.height for box in boxes), default=0)
