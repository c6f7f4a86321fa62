"""The column that says which samples are of one person, or of one family."""

import re

import pandas as pd

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing, plain_header
from ctsdask.inputs.columns import as_levels
from ctsdask.kinds.cohort import choose_column, find_column

_PERSON = "donor|subject|subj|individual|indiv|ind|patient|participant|person|volunteer|animal|mouse"
_RELATIVES = "twinpair|twin|matchedpair|pair|family|fam|sibship|household|pedigree"
_ID = "id|ids|no|nr|num|number|code|name|identifier|barcode"
_NAME = re.compile(
    rf"(?:(?:sample|unique|study|anon[a-z]*|brain|blood|tissue|source)?(?:{_PERSON}|(?P<relatives>{_RELATIVES}))"
    rf"(?P<id>{_ID})?|(?P<short>pid|iid|fid|brnum|brainid|caseid|usubjid))(?:ch1)?"
)
_NOBODY = re.compile(r"(?i)-9+|-1|unknown|none|unrelated|singleton|missing|[.?-]")
_FEW = 5


def names_donors(name: str) -> bool:
    return bool(_NAME.fullmatch(plain_header(name)))


def donor_ids(column: pd.Series) -> pd.Series:
    """As text; None where a cell stands for nobody in particular, as 0 does for the unrelated in a family study."""
    ids = as_levels(column)
    sizes = ids.value_counts()
    nobody = [each for each in sizes.index if _NOBODY.fullmatch(each)]
    nobody += ["0"] * bool(len(sizes) > 2 and sizes.index[0] == "0" and sizes.iloc[0] > 3 * sizes.iloc[1])
    return ids.where(~ids.isin(nobody), None)


def group_codes(ids: pd.Series) -> Positions:
    """The ids numbered from 0. A sample without one is a group of its own."""
    codes, known = pd.factorize(ids)
    codes[codes < 0] = range(len(known), len(known) + (codes < 0).sum())
    return codes


def donor_column(sheet: pd.DataFrame, donor: str | None) -> str | None:
    """The one that the user names, or else the one that its name gives away. Families go before their members."""
    if donor is not None:
        return None if donor.casefold() == "none" else choose_column(sheet, donor)
    named = [name for name in sheet if names_donors(name)]
    repeated = {name: ids for name in named if _has_repeats(ids := donor_ids(sheet[name])) and _holds_ids(ids, name)}
    if not repeated:
        return find_column(sheet, "donor")
    widest = min(repeated, key=lambda name: group_codes(repeated[name]).max())
    groups = pd.Series(group_codes(repeated[widest]))
    if any(groups.groupby(ids.to_numpy()).nunique().max() > 1 for ids in repeated.values()):
        raise InputError(
            f"The columns {listing(repeated)} could each say which samples belong together, and they disagree. "
            "Name the one that does with --donor, or give --donor none."
        )
    return widest


def cluster_column(sheet: pd.DataFrame, donor: str | None) -> str | None:
    """As ``donor_column``, if some person has several of these samples."""
    column = donor_column(sheet, donor)
    return column if column is not None and _has_repeats(donor_ids(sheet[column])) else None


def _has_repeats(ids: pd.Series) -> bool:
    return bool(ids.dropna().duplicated().any())


def _holds_ids(ids: pd.Series, name: str) -> bool:
    """A column ``patient`` may hold yes and no, and ``twin`` 1 and 2, or a diagnosis."""
    parts, levels = _NAME.fullmatch(plain_header(name)), ids.dropna().unique()
    if name.casefold() == "donor" or len(levels) > _FEW or (parts and (parts["id"] or parts["short"])):
        return True
    if len(levels) <= 2:
        return False
    if all(re.search(r"\d", level) or len(level) == 1 for level in levels) and not (parts and parts["relatives"]):
        return True
    raise InputError(
        f"{name!r} holds {listing(levels)}. If those say which samples are of one person or family, add "
        f'--donor "{name}". If not, add --donor none.'
    )
