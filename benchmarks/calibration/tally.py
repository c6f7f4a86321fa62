"""Counting false and true findings over the runs of a scenario, and the row of the table that they make."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Outcome = tuple[ArrayLike, ArrayLike, ArrayLike]
"""Of one run, in one shape: each test's p, its FDR, and whether it has a planted effect."""


@dataclass
class Tally:
    level: float = 1e-4
    """The p at which the null rate is taken; 0.05 suits calls with few tests."""
    runs: int = 0
    runs_with_false_hits: int = 0
    nulls: int = 0
    small_nulls: int = 0
    effects: int = 0
    true_hits: int = 0
    false_hits: int = 0

    def add(self, p: ArrayLike, fdr: ArrayLike, planted: ArrayLike) -> None:
        p, hit, planted = np.asarray(p), np.asarray(fdr) < 0.05, np.asarray(planted, dtype=bool)
        null = ~planted & ~np.isnan(p)
        self.runs += 1
        self.runs_with_false_hits += bool((hit & null).any())
        self.nulls += int(null.sum())
        self.small_nulls += int((p[null] < self.level).sum())
        self.effects += int(planted.sum())
        self.true_hits += int((hit & planted).sum())
        self.false_hits += int((hit & null).sum())

    @property
    def excess(self) -> float:
        """How many times too often a null p is under ``level``. It should be 1."""
        return self.small_nulls / self.nulls / self.level

    @property
    def fdp(self) -> float:
        """The false share of all the runs' hits."""
        return self.false_hits / max(self.false_hits + self.true_hits, 1)

    @property
    def power(self) -> float:
        return self.true_hits / self.effects

    def cells(self) -> list[str]:
        excess = f"{self.excess:.{0 if self.excess >= 10 else 1}f}×" if self.nulls else ""
        if self.effects:
            return [excess, f"{self.fdp:.3f}", f"{self.power:.2f}"]
        return [excess, f"a hit in {self.runs_with_false_hits / self.runs:.0%}", ""]


@dataclass(frozen=True)
class Scenario:
    key: str
    design: str
    run: Callable[[np.random.Generator], Iterable[Outcome]]
    """Draws one study, and gives its outcome by the default and then with ``classic=True``."""
    runs: int
    """Enough for about a hundred null p under ``level``."""
    level: float = 1e-4

    def tallies(self, runs: int | None = None, seed: int = 0) -> tuple[Tally, Tally]:
        """Of the default, and of the classic test."""
        both = Tally(self.level), Tally(self.level)
        for number in range(runs or self.runs):
            outcomes = self.run(np.random.default_rng([seed, number, *self.key.encode()]))
            for tally, outcome in zip(both, outcomes, strict=True):
                tally.add(*outcome)
        return both
