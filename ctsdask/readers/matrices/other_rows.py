"""Rows among the probes that are not probes: phenotypes, and what R leaves of absent probes."""

import re

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.readers.cells import NO_NUMBER
from ctsdask.readers.matrices.layouts import ID_HEADER
from ctsdask.readers.matrices.matrix import Matrix

_MOST_PHENOTYPES = 200


class OtherRows:
    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.phenotypes: dict[str, list[str]] = {}
        self.empty = 0
        self.remarks: list[str] = []

    def add(self, label: str, cells: list[str], place: str) -> None:
        """``cells`` has one for each sample."""
        if all(cell.lower() in NO_NUMBER for cell in cells):
            self.empty += not label.startswith("!")
        elif label and ID_HEADER.fullmatch(label) and set(cells) & set(self.matrix.samples):
            raise InputError(f"{place}: a second header, unlike the first. Give each batch as a file of its own.")
        elif re.match(r"(?i)$|NA(\.\d+)?$|cg\d", label) or label in self.phenotypes:
            raise InputError(f"{place}: the row has values, but {label!r} is not a probe id. Correct or remove it.")
        elif len(self.phenotypes) == _MOST_PHENOTYPES:
            raise InputError(
                f"{place}: more than {_MOST_PHENOTYPES} rows are not probes, such as {listing(self.phenotypes, 3)}. "
                "Probes have ids such as cg00000029 or chr1:10469; remove the other rows."
            )
        else:
            self.phenotypes[label] = cells

    def finish(self) -> None:
        if self.empty:
            self.matrix.readings.append(f"Left out {counted(self.empty, 'row')} with no probe id and no values.")
        if self.remarks:
            said = counted(len(self.remarks), "line")
            self.matrix.readings.append(f"Left out {said} of text among the rows: {listing(self.remarks, 2)}.")
        if self.phenotypes:
            self.matrix.readings.append(
                f"Rows that are not probes are in the sample sheet: {listing(self.phenotypes)}."
            )
            self.matrix.sheets.append(pd.DataFrame(self.phenotypes, index=self.matrix.samples, dtype="str"))
