"""The one module that loads Matplotlib's figures. It is imported only when something is drawn."""

import io

from matplotlib.figure import Figure


class ShownFigure(Figure):
    """A notebook shows it even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()
