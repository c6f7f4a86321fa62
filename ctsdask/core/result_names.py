"""The names that results get by default, such as ``ewas-age-adj-sex-by-study``."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ctsdask.core.provenance import fingerprint
from ctsdask.core.registry import analyses

_LONGEST_NAME = 90
_LONGEST_VALUE = 30  # characters, which is shorter than any fingerprint
_HASH = re.compile(r"-(?=[a-f]*\d)[0-9a-f]{6}(?=-|$)")

_KEYWORDS = {"covariates": "adj", "baseline": "vs", "cohorts": "in", "cohort": "of", "merge": "merged"}
"""Any other option is introduced by its own name."""
_ORDER = {"baseline": -2, "covariates": -1, "where": 1, "by": 2}
"""The others stand between these, alphabetically."""
_COMPARISONS = {"=": [], "!=": ["not"], ">=": ["from"], ">": ["over"], "<=": ["up_to"], "<": ["under"]}
_JOINING_WORDS = {
    "or",
    "as",
    "merged",
    "method",
    "sum_to_one",
    *(word for words in _COMPARISONS.values() for word in words),
}


def default_name(words: Iterable[str | None], options: Mapping[str, Any]) -> str:
    """``words``, of which the first is the analysis, and then each option that is not at its default.

    Different arguments never give the same name. Wherever the words alone could be read in two ways, or leave
    something out, one short hash of everything ends the name. It replaces those of any names among ``words``.
    """
    head = "-".join(word for word in words if word)
    plain = head.lower()
    declared = analyses().get(plain.partition("-")[0])
    defaults = {} if declared is None else {key: each.default for key, each in declared.options.items()}
    given = {key: value for key, value in sorted(options.items()) if _is_set(value) and value != defaults.get(key)}
    keywords = {_KEYWORDS.get(key, key) for key in options}

    name = _tidied(_HASH.sub("", plain))[:_LONGEST_NAME]
    says_all = name == plain and keywords.isdisjoint(plain.split("-")[1:])
    for key in sorted(given, key=lambda key: _ORDER.get(key, 0)):
        values: list[str] = []
        phrase = "-".join(_phrase(key, given[key], values))
        if max(map(len, values), default=0) > _LONGEST_VALUE or len(name) + len(phrase) >= _LONGEST_NAME:
            says_all = False
            continue
        name += f"-{phrase}"
        says_all &= all(re.fullmatch(r"[\w.]+", each) and each not in keywords | _JOINING_WORDS for each in values)
    return name if says_all else f"{name}-{fingerprint([head, given])[:6]}"


def spelt(key: str, value: Any) -> str:
    """One option as it stands in a name, with the hyphen before it."""
    return "".join(f"-{word}" for word in _phrase(key, value, []))


def _is_set(value: Any) -> bool:
    return value is not False and value not in (None, [], {})


def _tidied(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text)


def _phrase(key: str, value: Any, values: list[str]) -> list[str]:
    """The words for one option. Those that came from the user are added to ``values``, as they were."""

    def word(item: object) -> str:
        values.append(str(item))
        return _tidied(str(item))

    if not _is_set(value):
        return []
    keyword, words = _KEYWORDS.get(key, key), []
    if key == "where" or (key == "controls" and re.fullmatch(r"\w+=[\w,]+", value)):
        for condition in value if key == "where" else [value]:
            column, comparison, levels = re.split("(!=|<=|>=|=|<|>)", condition, maxsplit=1)
            words += [keyword, word(column), *_COMPARISONS[comparison], "-or-".join(map(word, levels.split(",")))]
        return words
    if key == "merge":
        for new, parts in sorted(value.items()):
            words += [keyword, "+".join(map(word, parts)), "as", word(new)]
        return words
    if isinstance(value, Mapping):  # the options of a step within the analysis, such as estimating the fractions
        return [each for inner in sorted(value) for each in _phrase(inner, value[inner], values)]
    for item in [] if value is True else value if isinstance(value, list | tuple) else [value]:
        words += _phrase(key, item, values) if isinstance(item, Mapping) else [word(item)]
    return [keyword, *words]
