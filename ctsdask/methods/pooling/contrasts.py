"""Whether the cohorts compare the same things, and which of them do so the other way round."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name, listing
from ctsdask.core.notes import note
from ctsdask.methods.pooling.stack import Cohort, Stack
from ctsdask.models.sampling import are_opposite

_EACH = "each level"

Contrast = list[tuple[str, ...]]
"""For the phenotype, and for what it interacts with: a level and its baseline, or one phrase such as "per year"."""


def align_contrasts(stack: Stack, baseline: object, allow: Collection[str]) -> tuple[Floats, dict[str, Any]]:
    """+1 or −1 for each cohort, and the fields that describe their common contrast."""
    contrasts = [_contrast(cohort) for cohort in stack.cohorts]
    # A cohort with several terms sets the baseline, since no change of sign gives it another.
    stated = sorted(
        ((cohort, each) for cohort, each in zip(stack.cohorts, contrasts, strict=True) if each),
        key=lambda pair: pair[1][0][0] != _EACH,
    )
    name, target = (stated[0][0].name, stated[0][1]) if stated else ("", [])
    target = target if baseline is None else _against(target, str(baseline))
    signs = np.ones(len(contrasts))
    for place, (cohort, contrast) in enumerate(zip(stack.cohorts, contrasts, strict=True)):
        if contrast:
            signs[place] = _sign(contrast, target, cohort, name, allow, stack.labels.get("term", []))
    if turned := [cohort.name for cohort, sign in zip(stack.cohorts, signs, strict=True) if sign < 0]:
        note(f"Reversed the effects of {listing(turned)}, so that all are {_words(target)}.")
    fields: dict[str, Any] = {"contrast": _words(target) or None}
    if target and len(target[0]) == 2:
        fields |= {"level": None if target[0][0] == _EACH else target[0][0], "baseline": target[0][1]}
    labels = stack.labels.get("term") or next(
        (list(each.about.terms) for each in stack.cohorts if each.about.terms), []
    )
    return signs, fields | {"terms": {label: _term_words(target, label) for label in labels if target}}


def _contrast(cohort: Cohort) -> Contrast:
    text = " vs ".join(cohort.sampled.contrast)
    if len(cohort.sampled.contrast) == 2 and " × " not in text:
        several = "term" in cohort.small.dims and not cohort.one_term
        return [(_EACH, cohort.sampled.contrast[1]) if several else cohort.sampled.contrast]
    return [tuple(part.split(" vs ", 1)) for part in text.split(" × ") if part]


def _words(contrast: Contrast) -> str:
    return " × ".join(" vs ".join(factor) for factor in contrast)


def _term_words(contrast: Contrast, label: str) -> str:
    parts = label.split(":", len(contrast) - 1)
    return _words(
        [(part, *factor[1:]) if factor[0] == _EACH else factor for part, factor in zip(parts, contrast, strict=False)]
    )


def _against(target: Contrast, baseline: str) -> Contrast:
    levels: tuple[str, ...] = target[0] if target and len(target[0]) == 2 else ()
    if (found := find_name(baseline, [level for level in levels if level != _EACH])) is None:
        if _EACH in levels:
            raise InputError(f"The effects are {_words(target)}. For another baseline, test each cohort again with it.")
        raise InputError(
            f"--baseline {baseline} is not a level of the contrast, which is {_words(target) or 'not stated'}."
        )
    return [levels if found == levels[-1] else levels[::-1], *target[1:]]


def _sign(own: Contrast, target: Contrast, cohort: Cohort, name: str, allow: Collection[str], terms: list[str]) -> int:
    def refusal(remedy: str) -> InputError:
        return InputError(
            f"The contrast is {_words(target)!r} in {name!r} but {_words(own)!r} in {cohort.name!r}. {remedy}"
        )

    if list(map(len, own)) != list(map(len, target)):
        raise refusal("Code it alike.")
    sign = 1
    for factor, wanted in zip(own, target, strict=True):
        words, wanted_words = ({word.casefold() for word in each} for each in (factor, wanted))
        level, baseline, wanted_baseline = (word.casefold() for word in (factor[0], factor[-1], wanted[-1]))
        if several := _EACH in wanted:
            # The levels are matched by the terms' labels, so only the baseline must agree.
            alike = wanted_baseline in words
            levels = {part.casefold() for term in terms for part in term.split(":")}
            if not alike and {baseline, wanted_baseline} & levels:
                raise refusal("Test them against one --baseline.")
        if not (alike if several else words == wanted_words) and "phenotype" not in allow:
            raise refusal("If they mean the same, add --allow phenotype.")
        sign *= -1 if (level == wanted_baseline if several else are_opposite(factor, wanted)) else 1
    return sign
