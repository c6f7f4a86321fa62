"""Columns of statistics beside β, such as ``qval`` or ``mean.diff``, whose values can pass for β."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase

from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, listing, plain_header
from ctsdask.readers.samples.keys import name_words

# Against a name in lower case, with a space between its words.
_WORDS = (
    r"mean|median|average|ave ?expr|variance|st ?dev|std|iqr|diff|difference|delta|log ?2? ?fc|fold ?change|intercept"
    r"|estimate|coef|coefficient|effect|std ?err(or)?|statistics?|stat|q ?val(ue)?s?|fdr|bonferroni|holm|p ?adj"
    r"|adj(usted)? p( ?val(ue)?)?|maf|frequency|freq|correlation"
)
_HAS_WORD = re.compile(rf"\b(?:{_WORDS})\b")
_WHOLE_NAME = re.compile(r"sd|se|sem|var|cv|mad|avg|range|rank|rho|r2|icc|df|score|(min|max)(imum)?(beta)?|[tfz]value")
_ONE_DIGIT = str.maketrans("013456789", "2" * 9)
_LETTER = re.compile(r"(?i)[tfzbpqnr]")
_P_VALUE = re.compile(r"(raw|nominal)?pval(ue)?s?")

_chosen: ContextVar[tuple[str, ...]] = ContextVar("sample_columns", default=())


@contextmanager
def choosing_samples(patterns: Names) -> Iterator[None]:
    """Within it, the samples of a matrix are the columns that these names match; ``*`` stands for any text."""
    token = _chosen.set(tuple(as_list(patterns)))
    try:
        yield
    finally:
        _chosen.reset(token)


def chosen_samples(names: Mapping[int, str], where: str) -> set[int] | None:
    """The columns that the user has said are samples, if the user has."""
    if not (patterns := _chosen.get()):
        return None
    globs = [pattern.replace("[", "[[]") for pattern in patterns]
    found = {at for at, name in names.items() if any(fnmatchcase(name, glob) for glob in globs)}
    if not found:
        raise InputError(f"No column of {where} matches --sample-columns; it has {listing(names.values())}.")
    return found


def statistics_among(names: Mapping[int, str], where: str) -> set[int]:
    """Of the columns that would be samples. One that could be either is a question."""
    shapes = {at: name.translate(_ONE_DIGIT) for at, name in names.items()}  # few, even of a million samples
    words = {shape: " ".join(name_words(shape)) for shape in set(shapes.values())}
    with_word = {shape for shape, text in words.items() if _HAS_WORD.search(text)}
    worded = {at for at, shape in shapes.items() if shape in with_word}
    # Samples are numbered, as in 'iPSC_diff_1'; statistics seldom are.
    numbered = {at for at in worded if re.search(r"\d", _HAS_WORD.sub("", words[shapes[at]]))}
    short = {at: plain_header(name) for at, name in names.items() if len(name) < 20}
    found = worded - numbered | {at for at, name in short.items() if _WHOLE_NAME.fullmatch(name)}
    p_values = {at for at, name in short.items() if _P_VALUE.fullmatch(name)}
    # Detection p comes once for each sample.
    if len(p_values) == 1 and (found or len(names) > 2):
        found |= p_values
    letters = {at for at, name in names.items() if len(name) == 1}
    if found and all(_LETTER.fullmatch(names[at]) for at in letters):
        found |= letters
    samples = {at for at in names.keys() - found - p_values if not names[at].lower().startswith("detection")}
    if doubtful := (numbered if len(numbered) < len(samples) else set()):
        raise InputError(
            f"{where}: {listing(names[at] for at in sorted(doubtful))} could be samples or statistics. "
            "Say which columns are samples, such as --sample-columns 'GSM*', or --sample-columns '*' for all."
        )
    return found
