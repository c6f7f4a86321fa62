"""The column that says which samples are of one person, or of one family."""

import re

import pandas as pd

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.inputs.columns import as_levels
from ctsdask.kinds.cohort import choose_column, find_column
from ctsdask.readers.samples.keys import name_words

_PERSON = "donor|subject|subj|individual|indiv|ind|patient|participant|person|volunteer|animal|mouse"
_RELATIVES = "(?:twin|matched|sib|sibling)? ?pair|twin ?set|twin|family|fam|sibship|household|pedigree"
_ID = "id|ids|no|nr|num|number|code|name|identifier|barcode"
_WHOSE = "sample|unique|study|anon[a-z]*|brain|blood|tissue|source"
# Against a name's words: the noun alone, or anywhere before a word for an id. R's merge adds x or y, and GEOquery ch1.
_ALONE = re.compile(rf"(?:(?:{_WHOSE}) ?)?(?:{_PERSON}|{_RELATIVES})(?: [xy]| ch 1)?")
_WITH_ID = re.compile(
    rf"(?:^| )(?:{_WHOSE})?(?:{_PERSON}|{_RELATIVES}|case|brain)(?: submitter)? ?(?:{_ID})(?: |$)"
    r"|^(?:pid|iid|fid|rid|ptid|br ?num|projid|usubjid)(?: [xy]| ch 1)?$"
)
_OF_RELATIVES = re.compile(rf"(?:^| )(?:{_RELATIVES}|fid|case)")
_NOBODY = re.compile(r"(?i)-9+|-1|unknown|none|unrelated|singleton|missing|[.?-]")
_FEW = 5
_MOST_MEMBERS = 12


def names_donors(name: str) -> bool:
    return bool(_ALONE.fullmatch(_words(name)) or _WITH_ID.search(_words(name)))


def _words(name: str) -> str:
    return " ".join(name_words(name))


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
    if any(map(_OF_RELATIVES.search, map(_words, repeated))):  # Their members may be numbered 1, 2, 3 in each.
        repeated = {
            name: ids
            for name, ids in repeated.items()
            if _OF_RELATIVES.search(_words(name)) or ids.nunique() > _MOST_MEMBERS
        }
    widest = min(repeated, key=lambda name: group_codes(repeated[name]).max())
    groups = pd.Series(group_codes(repeated[widest]))
    if any(groups.groupby(ids.to_numpy()).nunique().max() > 1 for ids in repeated.values()):
        raise InputError(
            f"The columns {listing(repeated)} could each say which samples belong together, and they disagree. "
            "Name the one that does with --donor, or give --donor none."
        )
    return widest


def likely_donors(sheet: pd.DataFrame, donor: str | None) -> str | None:
    """For counting people, which does not depend on the model: ``none`` does not apply, and doubt is no error."""
    if donor is not None and donor.casefold() != "none":
        return choose_column(sheet, donor)
    try:
        return donor_column(sheet, None)
    except InputError:
        return max(filter(names_donors, sheet), key=lambda name: sheet[name].nunique())


def cluster_column(sheet: pd.DataFrame, donor: str | None) -> str | None:
    """As ``donor_column``, if some person has several of these samples."""
    column = donor_column(sheet, donor)
    return column if column is not None and _has_repeats(donor_ids(sheet[column])) else None


def _has_repeats(ids: pd.Series) -> bool:
    return bool(ids.dropna().duplicated().any())


def _holds_ids(ids: pd.Series, name: str) -> bool:
    """A column ``patient`` may hold yes and no, and ``twin`` 1 and 2, or a diagnosis."""
    levels, has_id, of_one = (
        ids.dropna().unique(),
        _WITH_ID.search(_words(name)),
        not _OF_RELATIVES.search(_words(name)),
    )
    if name.casefold() == "donor" or len(levels) > _FEW or (has_id and (of_one or len(levels) > 2)):
        return True
    if len(levels) <= 2:
        return False
    if of_one and all(re.search(r"\d", level) or len(level) == 1 for level in levels):
        return True
    raise InputError(
        f"{name!r} holds {listing(levels)}. If those say which samples are of one person or family, add "
        f'--donor "{name}". If not, add --donor none.'
    )
