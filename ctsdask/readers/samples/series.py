"""The sample sheet in the ``!Sample_`` lines of a GEO series matrix."""

import re

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.files.paths import FilePath
from ctsdask.readers.files import open_bytes, reading
from ctsdask.readers.lines import Lines, split_rows
from ctsdask.readers.samples.keys import free_key, key_values
from ctsdask.readers.separators import find_separator

TABLE_BEGIN, TABLE_END = "!series_matrix_table_begin", "!series_matrix_table_end"
HIDDEN = "!"
"""Starts the name of a column that may identify samples, but is not worth keeping in a sheet."""

_KEPT = ("geo_accession", "title", "source_name", "description", "platform_id")


def is_series(text: str) -> bool:
    return re.search(r'(?im)^"?!Sample_geo_accession\b(?!.*!Sample_)', text) is not None


def read_series_text(path: FilePath) -> str | None:
    """The text above the table, which is not read, if the file is a series matrix."""
    with open_bytes(path) as stream, reading(path):
        lines = Lines(stream, str(path))
        content = bytearray(piece := lines.read(2**16))
        if not re.search(rb"(?i)!(series|sample)_[a-z]", content):
            return None
        while TABLE_BEGIN.encode() not in piece and (piece := lines.read(2**20)):
            content += piece
    text = content.decode().partition(TABLE_BEGIN)[0].removesuffix('"')
    return text if is_series(text) else None


def series_sheet(text: str, where: str) -> pd.DataFrame:
    """From the text above the table: a row a sample, and a column for each field and characteristic."""
    accession_line = re.findall(r'(?im)^"?!Sample_geo_accession.*', text)[:1]
    tagged = split_rows(text.split("\n"), find_separator(accession_line, where, 10**7), where)
    rows = [(line, cells) for line, cells in tagged if cells[0].lower().startswith("!sample_")]
    accessions = next((cells for _, cells in rows if cells[0].strip().lower() == "!sample_geo_accession"), [])
    count = sum(map(bool, accessions[1:]))
    samples: list[dict[str, str]] = [{} for _ in range(count)]
    spelling: dict[str, str] = {}
    for line, (tag, *cells) in rows:
        if len(cells) < count or any(cells[count:]):
            raise InputError(
                f"{where}, line {line}: {tag} has {len(cells)} values for {count} samples. Download it again."
            )
        field = tag.strip().lower().removeprefix("!sample_").removesuffix("_ch1")
        for sample, cell in zip(samples, cells, strict=False):
            name, value = field if field in _KEPT else HIDDEN + field, " ".join(cell.split())
            pairs = (key_values(value) or [(field, value)]) if field == "characteristics" else [(name, value)]
            for key, text in pairs:
                if text:
                    sample[free_key(spelling.setdefault(key.casefold(), key), sample)] = text
    sheet = pd.DataFrame(samples, dtype="str")
    if "geo_accession" not in sheet:
        raise InputError(f"{where} names no samples in its !Sample_geo_accession line. Download it again.")
    return sheet[["geo_accession", *sheet.columns.drop("geo_accession")]]


def hidden_fields(sheet: pd.DataFrame) -> list[str]:
    """A reading that names them, if there are any."""
    fields = dict.fromkeys(re.sub(r"_\d+$", "", name[1:]) for name in sheet if name.startswith(HIDDEN))
    return [f"GEO's other fields are not in the sheet: {listing(fields)}."] * bool(fields)
