"""Telling whether a clock or reference was made for a cohort's tissue."""

import re
from collections.abc import Sequence

import pandas as pd
import xarray as xr

from ctsdask.core.names import find_name, listing
from ctsdask.core.notes import note
from ctsdask.kinds.cohort import find_column
from ctsdask.kinds.description import describe

# The first pattern that matches names the tissue.
_TISSUES = {
    "cord blood": r"cord blood|umbilical",
    "kidney": r"kidney|renal",
    "blood": r"blood|pbmc|pbl|leu[ck]ocyte|buffy|monocyte|lymphocyte|granulocyte|neutrophil|[tb].?cell",
    "brain": r"brain|cort(ex|ical)|cerebell|hippocamp|neuron|glia|gyrus|striatum|frontal|\b(dl)?pfc\b",
    "liver": r"liver|hepat",
    "saliva": r"saliva",
    "buccal": r"buccal|cheek",
    "skin": r"skin|derm[ia]|keratinocyte",
    "placenta": r"placent|chorion",
    "breast": r"breast|mammary",
    "lung": r"lung|bronch",
    "colon": r"colon|colorect",
    "oesophagus": r"esophag",
    "heart": r"heart|cardi",
    "pancreas": r"pancrea|islet",
    "olfactory": r"olfactory",
    "bladder": r"bladder",
    "prostate": r"prostat",
    "cervix": r"cervi",
    "adipose": r"adipo|\bfat\b",
    "muscle": r"muscle",
}


def tissue_of(description: str) -> str | None:
    """Our word for the tissue that users' words describe, if we know it."""
    return next((name for name, pattern in _TISSUES.items() if re.search(pattern, description.casefold())), None)


def named_tissue(cohort: xr.Dataset, sheet: pd.DataFrame) -> str | None:
    """In the user's words, the tissue of the samples in ``sheet``, which are all of one."""
    column = find_column(sheet, "tissue")
    named = sheet[column].dropna() if column else []
    return str(next(iter(named))) if len(named) else describe(cohort).tissue


def note_other_tissue(cohort: xr.Dataset, made_for: Sequence[str], subject: str) -> None:
    """``made_for`` is empty for something that suits any tissue, or does not say."""
    if not made_for:
        return
    column = find_name("tissue", map(str, cohort.variables))
    named = pd.Series(cohort[column].values.ravel() if column else [describe(cohort).tissue])
    described = named.dropna().astype(str).unique()
    suited = {tissue_of(text) or text for text in made_for}
    others = [text for text in described if tissue_of(text) not in (None, *suited)]
    if others:
        note(f"{subject} was made for {' or '.join(made_for)}, and these samples are {listing(others)}.")
