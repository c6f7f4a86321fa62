"""Memory that the tasks of one call use in turn, since the first touch of fresh memory costs as much as a copy."""

import threading

import numpy as np

from ctsdask.core.arrays import Floats


class Scratch:
    """It goes with the call that made it. Each worker starts with an empty one."""

    def __init__(self) -> None:
        self._own = threading.local()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Scratch, ()

    def floats(self, size: int) -> Floats:
        """Valid until this thread asks again."""
        if len(getattr(self._own, "values", ())) < size:
            self._own.values = np.empty(size)
        return self._own.values[:size]
