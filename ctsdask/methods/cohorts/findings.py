"""What ``check`` says of one aspect of a cohort."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ctsdask.core.names import counted, listing

CORRECT = "correct the sheet with ctsdask samples STORE SHEET"
LEAVE_OUT = "leave samples out with --where sample!=ID,ID"


@dataclass(frozen=True)
class Finding:
    check: str
    """``missing``, ``sheet``, ``duplicates``, ``sex``, ``reference``, ``clocks`` or ``age``."""
    status: Literal["problem", "skipped", "ok"]
    message: str
    remedy: str = ""
    samples: tuple[str, ...] = ()
    """All that it concerns; the message names only the first few."""
    tried: tuple[str, ...] = ()
    """The clocks, or the reference, that it rests on."""


def verdict(check: str, samples: Iterable[str], fault: str, remedy: str, fine: str) -> Finding:
    if samples := tuple(samples):
        return Finding(
            check, "problem", f"{counted(len(samples), 'sample')} {fault}: {listing(samples)}.", remedy, samples
        )
    return Finding(check, "ok", fine)
