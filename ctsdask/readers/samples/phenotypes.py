"""A sheet's columns made ready for analysis: ``age`` in years, ``sex`` in words, and tidy levels."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import reduce

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, counted, find_name, listing, plain_header
from ctsdask.readers.cells import NO_NUMBER, NUMBER, as_text, ascii_numbers, typed
from ctsdask.readers.samples.chips import without_rounded
from ctsdask.readers.samples.keys import characteristics, name_words, plain_name, with_plain_names

_YEARS_IN = {
    **dict.fromkeys(["y", "yr", "yrs", "year", "years", "yo"], 1.0),
    **dict.fromkeys(["mo", "mos", "month", "months"], 1 / 12),
    **dict.fromkeys(["w", "wk", "wks", "week", "weeks"], 7 / 365.25),
    **dict.fromkeys(["d", "day", "days"], 1 / 365.25),
}
# A name with any other word is another age: at menarche, of the mother, by a clock.
_WHEN = (
    "at in of the time sample sampling collection blood draw death visit exam baseline recruitment enrollment enrolment"
    " index surgery autopsy donation drawn collected"
)
_WHOSE = "chronological chron calendar actual current donor patient subject participant individual reported self is"
_AGE_WORDS = {"age", *_YEARS_IN, *_WHEN.split(), *_WHOSE.split()}
_TISSUES = (
    "blood whole peripheral pbmc brain cortex cerebellum pfc saliva buccal liver lung skin muscle adipose breast colon"
    " kidney sperm tissue biopsy"
)
_OTHER_AGES = re.compile(
    r"onset|diagnos|\bdx\b|menarch|menopaus|pubert|gestat|concept|matern|patern|mother|father|\bm[ou]m\b|\bdad\b"
    r"|parent|spouse|partner|first|\bstart|\bstop|\bquit|initiat|smok|relapse|event|censor"
    r"|(?<!at )(dnam|(?<!at dna )meth)|dna age|epi ?(gen|age)|predict|\bpred\b|estimat|\bbio(?!psy)"
    r"|clock|horvath|hannum|levine|zhang"
    r"|pheno ?age|grim|skin ?blood|cortical|\bm age|\bpc\b|\bbone\b|mental|acc?el|resid|delta|diff|\bgap\b|adjust"
    r"|squared|\bsq\b|group|grp|\bcat|class|range|\bbin\b|band|\bunits?\b|match|as given"
)
"""Against a name's words: the age at another time, of another person, by a clock, or in classes."""
_AGE_WORD = re.compile(r"age(?!n[tcd]|ing)\w*|(chrono?|donor|patient|subject|sample|child)age|âge|alter|edad|leeftijd")
_SEX_WORDS = {"sex", "gender", "biological", "at", "birth", "demographic", *_WHOSE.split(), *_TISSUES.split()}
_SEXES = {
    **dict.fromkeys(["f", "female", "females", "woman", "women", "girl", "fem", "w", "xx"], "female"),
    **dict.fromkeys(["m", "male", "males", "man", "men", "boy", "xy"], "male"),
}
_AGE_CODES = (-9, -99, -999, 999, 9999)
_OLDEST = 125

_GENOTYPE = re.compile(r"(?i)(?:([a-z])[/|]?\1)+")
"""A level in which letter case is meant: AA, Aa, aa."""


def harmonise(
    cells: pd.DataFrame,
    *,
    age_column: str | None = None,
    sex_column: str | None = None,
    sex_codes: Mapping[str, str] | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """The typed sheet, and how it was read."""
    named, readings = with_plain_names(cells)
    sheet = typed(without_rounded(named, readings))
    for name in sheet.select_dtypes("timedelta"):
        is_age = name == age_column or _is_age(name)
        days = sheet[name] / pd.Timedelta(days=1)
        sheet[name] = days / (365.25 * _unit_in(name)) if is_age else days
        readings += [f"The durations in {name!r} are numbers of days."] * (not is_age)
    age_column = _chosen(age_column, cells, sheet, lambda words: "age" in words)
    sex_column = _chosen(sex_column, cells, sheet, lambda words: "sex" in words or "gender" in words)
    for name, column in sheet.items():
        if pd.api.types.is_string_dtype(column):
            sheet[name] = one_spelling(column, readings)
    sheet = _with_age(sheet, age_column, readings)
    return _with_sex(sheet, sex_column, sex_codes or {}, readings), readings


def age_like(sheet: pd.DataFrame) -> list[str]:
    """The columns other than ``age`` that could hold the people's age at sampling, in their name or their cells."""
    found = []
    for sources, key, column in characteristics(sheet):
        words = name_words(key)
        if any(map(_AGE_WORD.fullmatch, words)) and not _OTHER_AGES.search(" ".join(words)):
            text = as_text(column).dropna()
            text = text[~text.str.lower().isin(NO_NUMBER)]
            if text.str.contains(r"\d").mean() > 0.5 and not text.isin(["0", "1"]).all():
                found += [name for name in sources if name != "age"]
    return list(dict.fromkeys(found))


def _chosen(
    wanted: str | None, cells: pd.DataFrame, sheet: pd.DataFrame, fits: Callable[[list[str]], bool]
) -> str | None:
    """The column of ``sheet`` that the user means, who may give the name that it had in ``cells``."""
    if wanted is None:
        return None
    if find_name(wanted, sheet.columns) is None and (given := find_name(wanted, cells.columns)):
        keys = [key for sources, key, _ in characteristics(cells) if given in sources]
        keys.sort(key=lambda key: (not fits(words := name_words(key)), bool(_OTHER_AGES.search(" ".join(words)))))
        wanted = next((name for name in sheet if plain_header(name) == plain_header(keys[0])), keys[0])
    return choose(wanted, sheet.columns, "sample sheet column")


def one_spelling(column: pd.Series, readings: list[str]) -> pd.Series:
    """Levels that differ only in letter case or a full stop take their commonest spelling."""
    commonest: dict[str, str] = {}
    changed = {}
    for level in column.value_counts().index:
        key = unicodedata.normalize("NFKC", level).casefold()
        # R turns the sign of 'CD34+' into a full stop, so only one after a letter is dropped.
        if commonest.setdefault(key := re.sub(r"(?<=[a-z])\.$", "", key), level) != level:
            changed[level] = commonest[key]
    genotypes = all(map(_GENOTYPE.fullmatch, changed))
    if not changed or genotypes:
        return column
    pairs = ", ".join(f"{old!r} as {new!r}" for old, new in list(changed.items())[:5])
    readings.append(f"In {column.name!r}, levels that are spelt almost alike are one: {pairs}.")
    return column.replace(changed)


def _replaced(sheet: pd.DataFrame, used: list[str], name: str, values: pd.Series, lossy: bool) -> pd.DataFrame:
    """With ``values`` for the ``used`` columns, which stay beside it if they say more."""
    at = min(sheet.columns.get_loc(column) for column in used)
    kept = sheet if lossy else sheet.drop(columns=used)
    kept = kept.rename(columns={old: f"{old}_as_given" for old in kept if old.casefold() == name})
    kept = kept.loc[:, ~kept.columns.duplicated()]
    kept.insert(min(at, kept.shape[1]), name, values)
    return kept


def _agreed(
    found: dict[str, pd.Series], what: str, agree: Callable[[pd.Series, pd.Series], pd.Series]
) -> dict[str, pd.Series]:
    """The candidates that say the same where they overlap, or else the one that is called just that."""
    first = _coalesced(found)
    if all(agree(first, each)[each.notna()].all() for each in found.values()):
        return found
    exact = [name for name in found if name.casefold() == what]
    if len(exact) != 1:
        raise InputError(
            f"The columns {listing(found)} could each be the {what}, and they differ. "
            f"Say which it is with --{what}-column."
        )
    return {exact[0]: found[exact[0]]}


def _coalesced(found: dict[str, pd.Series]) -> pd.Series:
    return reduce(pd.Series.fillna, found.values())


def _with_age(sheet: pd.DataFrame, chosen: str | None, readings: list[str]) -> pd.DataFrame:
    names = (
        [chosen] if chosen is not None else sorted(filter(_is_age, sheet), key=lambda name: name.casefold() != "age")
    )
    found = {name: _years(_with_units(sheet, name)) for name in names}
    found = {name: years for name, years in found.items() if years.notna().any()} or dict(list(found.items())[:1])
    if not found:
        if possible := age_like(sheet):
            readings.append(f"No column is clearly the age. If {listing(possible)} is, say so with --age-column.")
        return sheet
    used = _agreed(found, "age", lambda one, other: (one - other).abs() < 1)
    age = _coalesced(used)
    given = sheet[list(used)].apply(as_text)
    unread = given[age.isna()].stack().dropna()
    unread = unread[~unread.str.lower().isin(NO_NUMBER)]
    same = len(used) == 1 and age.equals(pd.to_numeric(sheet[next(iter(used))], errors="coerce").astype(float))
    if list(found) != ["age"] or not (same or len(unread)):
        readings.append(f"age, in years, is from {listing(used)}.")
    if len(unread):
        readings.append(f"{counted(len(unread), 'sample')} without an age to compute with: {listing(unread.unique())}.")
    return _replaced(sheet, list(used), "age", age, lossy=not same)


def _age_words(name: str) -> list[str]:
    """With 'ageatdeath' and 'AGEYRS' taken apart."""
    known = "|".join(sorted((word for word in _AGE_WORDS if len(word) > 1), key=len, reverse=True))
    glued = re.fullmatch(rf"age(?:(?:{known})+|y)", name.casefold())
    return re.findall(f"{known}|y", glued[0]) if glued else name_words(plain_name(name))


def _is_age(name: str) -> bool:
    """A tissue may follow the word, as in 'age.brain'; a 'brain age' tends to be a prediction."""
    words = _age_words(name)
    if "age" not in words or _OTHER_AGES.search(" ".join(words)):
        return False
    return _AGE_WORDS.issuperset(words[: words.index("age")]) and _AGE_WORDS.union(_TISSUES.split()).issuperset(words)


def _with_units(sheet: pd.DataFrame, name: str) -> pd.Series:
    """The ages, with the unit of each where a column gives it: 'age unit', or ArrayExpress's next 'Unit[time unit]'."""
    after = sheet.columns[sheet.columns.get_loc(name) + 1 :][:1]
    for other in sheet:
        words = set(name_words(other))
        if words & {"unit", "units"} and ("age" in words or other in after):
            units = as_text(sheet[other]).str.lower()
            if units.isin(_YEARS_IN).any():
                ages = as_text(sheet[name])
                return ages.mask(ages.str.fullmatch(NUMBER) & units.notna(), ages + " " + units).rename(name)
    return sheet[name]


def _unit_in(name: str) -> float:
    return next((_YEARS_IN[word] for word in _age_words(name) if word in _YEARS_IN), 1.0)


def _years(column: pd.Series) -> pd.Series:
    unit = _unit_in(str(column.name))
    parts = ascii_numbers(as_text(column)).str.lower().str.extract(rf"^({NUMBER})\s*([a-z]*)\.?(?:[ -]old)?$")
    numbers = parts[0].str.replace(",", ".").astype(float)
    if column.dtype.kind in "iuf":
        numbers = column.astype(float)
    units = parts[1].fillna("").map({**_YEARS_IN, "": unit}).astype(float)
    years = (numbers * units).mask(numbers.isin(_AGE_CODES) & (units > 1 / 13))
    # Before birth, no age is below minus nine months.
    possible = (years > -1) & (years <= _OLDEST)
    if (years > _OLDEST).sum() > max(1, 0.2 * years.count()):
        raise InputError(
            f"The ages in {column.name!r} go up to {years.max():g}, so they are not years. "
            f"Put their unit in the column's name, such as '{column.name} (months)'."
        )
    return years.where(possible)


def _with_sex(sheet: pd.DataFrame, chosen: str | None, codes: Mapping[str, str], readings: list[str]) -> pd.DataFrame:
    def is_sex(name: str) -> bool:
        words = name_words(re.sub(r"[(\[].*|\W+\d\s*[=:.].*", "", plain_name(name)))
        indicator = [word for word in words if word != "is"] in (["female"], ["male"])
        return indicator or (bool({"sex", "gender"} & set(words)) and _SEX_WORDS.issuperset(set(words) - {"m", "f"}))

    names = list(filter(is_sex, sheet)) if chosen is None else [chosen]
    names.sort(key=lambda name: name.casefold() != "sex")
    found = {name: sexes for name in names if (sexes := _sexes(sheet[name], codes)) is not None}
    if not found:
        levels = as_text(sheet[names[0]]) if names else pd.Series()
        if not levels.notna().any():
            return sheet
        readings.append(
            f"sex is from {names[0]!r}, whose levels {listing(sorted(levels.dropna().unique()))} do not say which "
            "is female. To name them: --sex-codes 1=male,2=female"
        )
        return _replaced(sheet, names[:1], "sex", levels, lossy=False)
    used = _agreed(found, "sex", pd.Series.eq)
    sex = _coalesced(used)
    unread = sheet[list(used)].apply(as_text)[sex.isna()].stack().dropna()
    if list(found) != ["sex"] or codes:
        readings.append(f"sex is from {listing(used)}{''.join(f', {code} is {name}' for code, name in codes.items())}.")
    if len(unread):
        readings.append(
            f"{counted(len(unread), 'sample')} neither female nor male, so without a sex: {listing(unread.unique())}."
        )
    return _replaced(sheet, list(used), "sex", sex, lossy=bool(len(unread)))


def _sexes(column: pd.Series, codes: Mapping[str, str]) -> pd.Series | None:
    """None where the levels do not say which is which."""
    name = str(column.name).casefold()
    meanings = dict(_SEXES)
    # A legend goes by turns, '1=m, 2=f' or 'm=1, f=2', and R may have made dots of its signs.
    legend = [word for word in name_words(plain_name(name)) if word.isdigit() or word in _SEXES]
    pairs = [sorted(pair) for pair in zip(legend[::2], legend[1::2], strict=False)]
    stated = {code: _SEXES[word] for code, word in pairs if code.isdigit() and word in _SEXES}
    stated = stated if len(stated) > 1 or re.search("[=:]", plain_name(name)) else {}
    meanings |= stated
    text = as_text(column).str.lower()
    text = text.mask(text.isin(NO_NUMBER))
    if (word := name_words(name)[-1:]) in (["female"], ["male"]) and not stated and not text.eq("2").any():
        other = "male" if word == ["female"] else "female"
        meanings |= dict.fromkeys(["1", "true", "yes", "y"], word[0]) | dict.fromkeys(["0", "false", "no", "n"], other)
    for code, sex in codes.items():
        if sex.lower() not in _SEXES:
            raise InputError(f"--sex-codes takes such as 1=male,2=female; {sex!r} is neither.")
        meanings[str(code).lower()] = _SEXES[sex.lower()]
    sexes = text.map(meanings).astype("str")
    # Beside H, M is Spanish for a woman.
    unnamed = text[sexes.isna()].dropna()
    return None if sexes.count() <= len(unnamed) or unnamed.isin(["h", "hombre"]).any() else sexes
