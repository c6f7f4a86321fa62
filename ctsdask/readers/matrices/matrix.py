"""A matrix on its way in, whatever it is read from."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from ctsdask.core.arrays import Float32
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.readers.cells import as_text
from ctsdask.readers.samples.matching import ID_NAME
from ctsdask.readers.tables import flattened

MOST_CPGS = 5_000_000
MOST_SAMPLES = 1_000_000

_PERSON = re.compile(r"(?i)(subject|participant|patient|donor|individual|person)[\W_]*(id)?")


@dataclass(frozen=True)
class Block:
    """The values of some CpGs in all the samples or, without ``cpgs``, of some samples at all the CpGs."""

    values: Float32
    """A row for each of those CpGs, or samples."""
    place: Callable[[int, int], str]
    """Says where in the file a row and column of ``values`` are."""
    cpgs: pa.Array | None = None


@dataclass
class Matrix:
    """Its ``samples``, ``readings`` and ``sheets`` may be complete only once the blocks have been read."""

    where: str
    """The file, for messages."""
    samples: list[str] = field(default_factory=list)
    cpgs: pa.Array | None = None
    """The probe ids, if the blocks are of samples."""
    blocks: Iterator[Block] = field(default_factory=lambda: iter(()))
    readings: list[str] = field(default_factory=list)
    sheets: list[pd.DataFrame] = field(default_factory=list)
    """What else the file says of its samples, indexed by their ids."""
    is_beta: bool = False
    """The values were computed as β, so their scale is not in doubt."""
    scale: str | None = None
    """What the file's own format says that the values are."""

    def name_samples(self, table: pd.DataFrame) -> None:
        """From the columns beside the probes, where samples are rows. All but the ids go to the sheet."""
        names = [str(name) for name in table.columns]
        texts = [as_text(table.iloc[:, at]).fillna("") for at in range(len(names))]
        numbers = [
            text.str.fullmatch(r"[\d.,-]{0,8}").all() and not (_PERSON.fullmatch(name) and text.is_unique)
            for name, text in zip(names, texts, strict=True)
        ]

        def doubt(at: int) -> tuple[bool, ...]:
            """A column that is called an id, then row names, then any distinct labels; never phenotypes."""
            return not ID_NAME.fullmatch(names[at]), numbers[at], bool(names[at]), not texts[at].is_unique

        possible = [at for at, name in enumerate(names) if ID_NAME.fullmatch(name) or not (name and numbers[at])]
        chosen = min(possible, key=doubt, default=None)
        if chosen is None:
            raise InputError(f"{self.where} has samples in rows, but no column of their ids. Add one called 'sample'.")
        self.samples = texts[chosen].tolist()
        check_sample_ids(self.samples, f"{self.where}, column {names[chosen]!r}")
        rest = [at for at, name in enumerate(names) if at != chosen and name]
        if rest:
            self.readings.append(f"The sample ids are in the column {names[chosen]!r}, and the others form the sheet.")
            self.sheets.append(flattened(table.iloc[:, rest].reset_index(drop=True)).set_axis(self.samples))


def check_size(where: str, *, cpgs: int = 0, samples: int = 0) -> None:
    if cpgs > MOST_CPGS:
        raise InputError(f"{where} has more than {MOST_CPGS:,} CpGs, the most that a store takes. Keep fewer.")
    if samples > MOST_SAMPLES:
        raise InputError(
            f"{where} has more than {MOST_SAMPLES:,} samples, the most that a store takes. "
            "Split it into several stores, and combine those."
        )


def check_sample_ids(ids: Iterable[str], where: str) -> None:
    index = pd.Index(ids)
    check_size(where, samples=len(index))
    if index.has_duplicates:
        repeated = index[index.duplicated()].unique()
        raise InputError(
            f"{where}: sample ids occur more than once: {listing(repeated)}. "
            "Give replicates ids of their own, or keep one of each."
        )
    if index.hasnans or "" in index:
        raise InputError(f"{where}: a sample has no id. Give each one its own.")


def no_probes(where: str) -> InputError:
    return InputError(
        f"{where} has no probe ids, such as cg00000029, in a column or in its header. Ingest takes a matrix "
        "of probes by samples; a sample sheet goes with --samples."
    )
