"""What a test says of a component of β that it lacks, and that inflates it."""

from typing import TypedDict


class Confounder(TypedDict, total=False):
    r2: float
    """With what is tested."""
    inflation: float
    """The test's highest λ."""
    column: str
    """The column of the sample sheet that it is much the same as, if there is one."""
