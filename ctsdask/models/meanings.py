"""What a sheet's names give away: which numbers are labels, which columns batches, and which level the control."""

import re

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.donors import names_donors
from ctsdask.readers.samples.keys import name_words

_CHIP = "chip|beadchip|slide|sentrix|array"
_BATCH = f"batch|plate|{_CHIP}"
_NO_BATCH = {"size", "effect", "corrected", "adjusted", "score", "count", "percent", "pct", "mean", "intensity", "pc"}
_NO_BATCH |= {"position", "pos", "well", "row", "col", "column", "time"}
_LABEL = "site|cent(?:re|er)|race|ethnicity|ethnic|ancestry|country|region|tissue|cohort|study|hospital|lab"
_LABEL += "|platform|technician|scanner|run|position|well"
_PERHAPS_LABEL = "smoking|smoker|smoke|status|group|arm|diagnosis|dx|condition|treatment|type|subtype|category|class"
_ID = "id|ids|no|nr|num|number|code|coded|name|barcode|group|cat|category|ch|x|y"
_POSITION = r"(?i)R\d\d?C\d\d?"
_MOST_LABELS = 10

_CONTROL = {"control", "controls", "ctrl", "ctl", "ctr", "con", "hc", "healthy", "normal", "unaffected", "neurotypical"}
_CONTROL |= {"reference", "baseline", "placebo", "untreated", "unexposed", "vehicle", "wt", "wildtype", "normotensive"}
_MILDER = {
    "benign",
    "adjacent",
    "sham",
    "mock",
    "before",
    "unimpaired",
    "unstimulated",
    "uninfected",
    "typical",
    "lean",
}
_SHORT = re.compile(r"cn|nc|nd|td|cu|nl|nci|nat|cont|cntl|cntrl|ref|pre(treatment|op|operative|intervention|exposure)?")
_ABSENCE = {"no", "non", "not", "none", "never", "free", "without", "false", "negative", "neg", "absent"}


def _is_called(name: str, nouns: str) -> bool:
    """Whether the name ends in one of ``nouns``, as ``study_site`` and ``race code`` do."""
    words = " ".join(word for word in name_words(name) if not word.isdigit())
    return bool(re.search(rf"(?:^| )(?:sample)?(?:{nouns})(?: ?(?:{_ID}))*$", words))


def names_batches(name: str, nouns: str = _BATCH) -> bool:
    """As ``scan_batch``, ``Plate_EPIC`` and ``SentrixBarcode_A`` do, but not ``batch size`` or ``Sentrix_Position``."""
    words = name_words(name)
    noun = re.compile(rf"(?:sample|amp|scan)?(?:{nouns})(?:{_ID})?")
    return any(map(noun.fullmatch, words)) and not _NO_BATCH.intersection(words)


def names_chips(name: str) -> bool:
    return names_batches(name, _CHIP)


def makes_groups(column: pd.Series) -> bool:
    """Whether some samples share a level, and not all do. A missing value sets a sample apart too."""
    return column.nunique(dropna=False) > 1 and bool(as_levels(column).dropna().duplicated().any())


def batch_columns(sheet: pd.DataFrame) -> list[str]:
    """Those that name each sample's batch, plate or chip. A position on a chip, and a measurement, are none."""
    found = []
    for name in filter(names_batches, sheet):
        levels = as_levels(sheet[name]).dropna()
        amounts = (pd.to_numeric(levels, errors="coerce") % 1 > 0).any()
        if makes_groups(sheet[name]) and not (amounts or levels.str.fullmatch(_POSITION).all()):
            found.append(name)
    return found


def holds_levels(column: pd.Series, ask: bool = False) -> bool:
    """Whether the values are labels. With ``ask``, a few whole numbers that could well be either are an error."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return False
    name, levels = str(column.name), as_levels(column).dropna().drop_duplicates()
    numbers = pd.to_numeric(levels, errors="coerce")
    whole = not (numbers % 1 > 0).any()
    if whole and (_is_called(name, _LABEL) or names_batches(name) or names_donors(name)):
        if numbers.notna().all() and len(levels) > 2:
            note(f"The numbers in {name!r} are taken as labels, not amounts.")
        return True
    if numbers.notna().sum() > max(4, len(levels) / 2) and numbers.isna().any():
        raise InputError(
            f"{name!r} holds numbers but also {listing(levels[numbers.isna()], 3)}. Correct those in the "
            f"sample sheet or, if all are labels, add --categorical {name}."
        )
    if ask and whole and numbers.notna().all() and 2 < len(levels) <= _MOST_LABELS and _is_called(name, _PERHAPS_LABEL):
        raise InputError(
            f"{name!r} holds {listing(levels[numbers.sort_values().index])}, which could be labels or amounts. "
            f'Say which: --categorical "{name}" or --numeric "{name}".'
        )
    return bool(numbers.isna().any())


def control_score(level: str) -> int:
    """How much a level reads as the unexposed one: 'control' does, 'non-smoker' less, 'not healthy' not at all."""
    words = re.findall(r"[a-z]+", level.casefold())
    negated = bool({"not", "non"} & set(words)) and len(words) == 2
    if _CONTROL.intersection(words):
        return -1 if negated else 3
    if _MILDER.intersection(words) or _SHORT.fullmatch("".join(words)):
        return -1 if negated else 2
    return int(bool(_ABSENCE.intersection(words)) or any(word.startswith("non") for word in words) or words == ["n"])
