"""What a test says of a component of β that it lacks, and that inflates it."""

from typing import TypedDict


class Confounder(TypedDict, total=False):
    r2: float
    """With what is tested."""
    p: float
    """Of that link, allowing for the number of components."""
    inflation: float
    """The test's highest λ."""
    explained: float
    """The share of the strongest hits that it accounts for. It is there only where that, and not λ, gave it away."""
    column: str
    """The column of the sample sheet that it is much the same as, if there is one."""
    may_be_ageing: bool
    """The phenotype is age, at whose pace people differ, and no column says that the component is anything else."""
