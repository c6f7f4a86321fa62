"""What an R vector means, by its class and attributes: the same stored number can be a level, a date or an id."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from rdata.parser import RObject, RObjectType

from ctsdask.core.names import listing
from ctsdask.readers.r.parser import attributes, classes, parts, strings

Vector: TypeAlias = Any
"""A NumPy or pandas array."""
Say: TypeAlias = Callable[[str], None]
"""Is told how a vector was read, in words that follow its name."""

_NUMBERS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)
# Classes that change nothing in what the stored values mean.
_PLAIN = {"AsIs", "labelled", "numeric", "integer", "double", "logical", "matrix", "array", "table", "ts", "mts"}
_NO_ANSWER = re.compile(
    r"(?i)\W*(n/?a|missing.*|refus.*|unknown|do(n.?t| not) know|no answer|prefer not.*|not (applicable|answered|known))"
)
_DAYS_IN = {"year": 365.25, "month": 365.25 / 12, "day": 1, "hour": 1 / 24, "minute": 1 / 1440}
_DAY = 86_400


def vector(node: RObject, say: Say) -> Vector | None:
    """None for what is no vector of numbers, text or times."""
    kinds, attached = classes(node), attributes(node)
    if "Rle" in kinds:
        values = vector(attached["values"], say)
        return None if values is None else values.repeat(attached["lengths"].value)
    if "POSIXlt" in kinds:
        return _clock_times(dict(parts(node)))
    if node.info.type == RObjectType.STR:
        return _labelled(pd.array(strings(node), dtype="str"), attached, say)
    if node.info.type not in _NUMBERS:
        return None
    if "factor" in kinds:
        return _factor(node.value, strings(attached.get("levels")))
    if "integer64" in kinds:
        return _long_integers(node.value)
    if node.info.type == RObjectType.LGL and np.ma.is_masked(node.value):
        return pd.arrays.BooleanArray(node.value.data, node.value.mask)
    numbers = _stored(node)
    if {"Date", "dates"} & set(kinds):
        return _times(numbers, _DAY)
    if "POSIXct" in kinds:
        return _in_zone(_times(numbers, 1), strings(attached.get("tzone")), say)
    if "Period" in kinds:
        return numbers / _DAY + sum(_stored(attached[unit]) * days for unit, days in _DAYS_IN.items())
    if {"Duration", "Interval"} & set(kinds):
        return numbers / _DAY
    if kinds and not duration_unit(node) and not {*_PLAIN, "haven_labelled"} & set(kinds):
        say(f"has the R class {kinds[0]!r}, and is read as the numbers that R stores for it")
    return _labelled(numbers, attached, say)


def duration_unit(node: RObject) -> str | None:
    """The unit in which ``vector`` gives a duration."""
    kinds = classes(node)
    if "difftime" in kinds:
        unit = str(strings(attributes(node)["units"])[0])
        return {"secs": "seconds", "mins": "minutes"}.get(unit, unit)
    if {"Period", "Duration", "Interval"} & set(kinds):
        return "days"
    return "seconds" if "ITime" in kinds else None


def _stored(node: RObject) -> np.ndarray:
    """With NaN for NA."""
    return node.value.astype(float).filled(np.nan) if np.ma.is_masked(node.value) else np.asarray(node.value)


def _factor(codes: np.ndarray, levels: list[str | None]) -> Vector:
    """Levels such as 1, 2 and 3 are categorical, so that they are not taken for amounts."""
    text = pd.array([None, *levels], dtype="str")[np.ma.filled(codes, 0)]
    numbered = levels and all(re.fullmatch(r"-?\d+", level or "0") for level in levels)
    return pd.Categorical(text) if numbered else text


def _long_integers(doubles: np.ndarray) -> Vector:
    """bit64 keeps them in the bytes of doubles. Ten digits make a label, as in a text file: a chip's id, say."""
    numbers = doubles.view(np.int64)
    missing = numbers == np.iinfo(np.int64).min
    if (np.abs(numbers[~missing]) >= 10**9).any():
        return pd.array(np.where(missing, np.array(None), numbers.astype(str)), dtype="str")
    return np.where(missing, np.nan, numbers) if missing.any() else numbers


def _times(counts: np.ndarray, seconds_each: int) -> Vector:
    """Since 1970. An infinite date, which ``min`` gives of none, is missing."""
    microseconds = np.round(counts.astype(float) * seconds_each * 1e6)
    return np.where(np.abs(microseconds) < 2.0**62, microseconds, np.nan).astype("datetime64[us]")


def _in_zone(times: np.ndarray, zones: list[str | None], say: Say) -> Vector:
    """The time on the clock, which is what R prints."""
    try:
        zone = ZoneInfo(zones[0] or "" if zones else "")
    except (KeyError, ValueError, OSError):
        say("names no known time zone, so its times are in UTC")
        return times
    return pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _clock_times(fields: dict[str, RObject]) -> Vector:
    year, month, day, hour, minute, second = (
        _stored(fields[name]) for name in ("year", "mon", "mday", "hour", "min", "sec")
    )
    months = ((year - 70.0) * 12 + month).astype("datetime64[M]").astype("datetime64[us]")
    return months + (_times((((day - 1.0) * 24 + hour) * 60 + minute) * 60 + second, 1) - np.datetime64(0, "us"))


def _labelled(values: Vector, attached: dict[str, RObject], say: Say) -> Vector:
    """Codes with labels, as haven and foreign bring them from SPSS and Stata."""
    coded = attached.get("labels", attached.get("value.labels"))
    if coded is None and not {"na_values", "na_range"} & set(attached):
        return values

    def codes(node: RObject | None) -> list[Any]:
        return [] if node is None else _stored(node).tolist() if node.info.type in _NUMBERS else strings(node)

    names = [] if coded is None else strings(attributes(coded).get("names"))
    labels = {code: name for code, name in zip(codes(coded), names, strict=False) if name and pd.notna(code)}
    column = pd.Series(values)
    unanswered = [code for code, name in labels.items() if _NO_ANSWER.fullmatch(name)]
    missing = column.isin(codes(attached.get("na_values")) + unanswered)
    if "na_range" in attached:
        missing |= column.between(*codes(attached["na_range"]))
    if missing.any():
        shown = [f"{code:g}" if isinstance(code, float) else code for code in column[missing].unique()]
        say(f"has codes for no answer, which are missing: {listing(shown)}")
        column = column.mask(missing)
    used = column.dropna().unique().tolist()
    if used and all(code in labels for code in used):
        say(f"is read as the labels of its codes: {listing(labels[code] for code in used)}")
        return column.map(labels).astype("str").array
    if some := [labels[code] for code in used if code in labels]:
        say(f"keeps its codes, since only some have labels: {listing(some)}")
    return column.to_numpy() if column.dtype.kind in "iuf" else column.array
