"""Whether the mean β of a result's hyper and hypo hits moves the same way in other cohorts."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.cpgs import locate
from ctsdask.core.errors import InputError, within
from ctsdask.core.names import Names, as_list, listing
from ctsdask.core.notes import note
from ctsdask.core.result_names import default_name, spelt
from ctsdask.engine.blocks import map_blocks
from ctsdask.inputs.cohorts import opened
from ctsdask.inputs.effects import EffectsLike, effects_fingerprint, one_effects
from ctsdask.inputs.hits import Hits, hits_of
from ctsdask.kernels.overlaps import HYPER
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.cohort import beta_of, cohort_name
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.phenotype_test import PhenotypeTest
from ctsdask.methods.pooling.comparable import allowed
from ctsdask.methods.validation.results import correlation, group_names, make_validation
from ctsdask.models.fitters import fit_outcomes
from ctsdask.models.sampling import Sampled, are_opposite, check_independent

_FITTED = ("estimate", "se", "t", "df", "p")


def replication(
    data: EffectsLike,
    *,
    cohorts: Any,
    result: Names = None,
    cell_type: Names = None,
    fdr: float = SIGNIFICANT,
    allow: Names = None,
    phenotype: str | None = None,
    fractions: Any = None,
    **terms: Any,
) -> xr.Dataset:
    effects = one_effects(data, result, for_hits=True)
    if effects.sizes.get("cohort", 1) > 1:
        raise InputError("These effects are of several cohorts. Pool them with meta first, or choose one.")
    found = Sampled(describe(effects), str(effects.indexes.get("cohort", [""])[0]))
    hits = hits_of(effects.isel(cohort=0, missing_dims="ignore", drop=True), fdr, cell_type).by_direction("hyper,hypo")
    if not (hits.states >= HYPER).any():
        raise InputError(f"There are no hits at an FDR of {fdr:g}, so there is nothing to replicate. Raise --fdr.")
    if inherited := phenotype is None and not terms.keys() & {"baseline", "event"}:
        terms["baseline"] = found.about.parameters.get("baseline") if found.about.time else found.about.baseline
    if phenotype is None and (found.about.time or terms.keys() & {"time", "event"}):
        terms = {"time": found.about.time, "event": found.about.phenotype if found.about.time else None} | terms
    else:
        terms = {"interaction": found.about.interaction} | terms
        if terms["interaction"] in found.about.parameters.get("categorical", ()):
            terms["categorical"] = [*as_list(terms.get("categorical")), terms["interaction"]]
        phenotype = phenotype or found.about.phenotype or _phenotype_of_table(found)
    sets = [found.about.terms.get(labels.get("term", "")) for labels in hits.query_labels()]
    groups, rows, inputs, contrasts = [], [], [], set()
    for cohort in opened(cohorts):
        name = cohort_name(cohort)
        with within(name):
            beta_of(cohort)
            test = PhenotypeTest(cohort, phenotype, fractions, **terms)
            about = describe(test.effects("validate", {}, {}, outcome="beta", own_parameters={}))
            for label in test.groups if "overlap" not in allowed(allow) else ():
                check_independent({"the hits": found, label or name: Sampled(about, label or "")})
            means, counts = _set_means(cohort, hits)
        inputs.append(about.fingerprint)
        contrasts.add(str(about.contrast))
        expected, tested = np.resize([1, -1], len(sets)), list(test.model.terms.values())
        if len(found.about.terms) <= 1 and len(tested) == 1:
            expected, places = expected * _sign(found.contrast, about.contrast_in(), name), np.zeros(len(sets), int)
        else:
            places = _own_terms([each or " vs ".join(found.contrast) for each in sets], tested, name)
        own = places, np.arange(len(sets))
        for label, columns in test.groups.items():
            fit = fit_outcomes(means, columns, test.model.classic)
            arrays = {key: np.broadcast_to(getattr(fit, key), fit.p.shape) for key in _FITTED}
            arrays["r"] = np.array(
                [correlation(means[:, columns.samples], x) for x in columns.matrix.T[-columns.tested :]]
            )
            groups.append((name, label))
            row = {key: np.where(places < 0, np.nan, test.by_term(columns, each)[own]) for key, each in arrays.items()}
            rows.append(row | {"n": fit.n, "hits": counts, "agrees": row["estimate"] * expected > 0})
    values = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    values["n"] = values["n"].astype(np.int32)
    values["fdr"] = benjamini_hochberg(values["p"].ravel()).reshape(values["p"].shape)
    order = ("estimate", "se", "t", "df", "p", "fdr", "n", "r", "hits", "agrees")
    variables = {key: (("cohort", *hits.labels), values[key].reshape(-1, *hits.shape)) for key in order}
    parameters: dict[str, Any] = {
        "of": found.about.name,
        "labels": hits.labels,
        "fdr": fdr,
        "cohorts": group_names(groups),
    }
    parameters |= about.parameters
    coords = {"cohort": parameters["cohorts"], **hits.labels}
    made_of = {"effects": effects_fingerprint(effects), "cohorts": inputs}
    model = str(about.name).removeprefix("validate-")
    model = model.replace(spelt("baseline", terms.get("baseline")), "", 1) if inherited else model
    words = ["replication", found.about.name, *(["against", model] if model != found.about.phenotype else [])]
    named = hits.chosen_labels(found.about) | {"direction": None, "fdr": None if fdr == SIGNIFICANT else fdr}
    return make_validation(
        "replication",
        variables,
        coords,
        parameters,
        made_of,
        name=default_name(words, named | {"cohorts": parameters["cohorts"]}),
        phenotype=about.phenotype,
        time=about.time,
        interaction=about.interaction,
        terms={term: found.about.terms.get(term, term) for term in hits.labels.get("term", ())},
        inference=about.inference,
        contrast=", ".join(sorted(contrasts)),
    )


def _phenotype_of_table(found: Sampled) -> str:
    if found.contrast != ("per year",):
        raise InputError("The table does not say which column its effects are of. Name that with --phenotype.")
    return "age"


def _own_terms(sets: list[str], tested: list[str], name: str) -> Positions:
    """For the contrast of each set of hits, its place among those ``tested`` here; −1 where it has none."""
    folded = [contrast.casefold() for contrast in tested]
    places = np.array([folded.index(each.casefold()) if each.casefold() in folded else -1 for each in sets])
    if lacking := list(dict.fromkeys(each for each, place in zip(sets, places, strict=True) if place < 0)):
        problem = f"The hits of {listing(lacking)} have no test in {name}, whose contrasts are {listing(tested)}."
        if (places < 0).all():
            raise InputError(f"{problem} Choose two levels with --where, or give the levels the same names.")
        note(problem)
    return places


def _sign(found: tuple[str, ...], tested: tuple[str, ...], name: str) -> int:
    """−1 where the hits' contrast is the opposite of the one tested here. In an interaction, two reversals cancel."""
    ours, theirs = " vs ".join(found), " vs ".join(tested)
    own, other = ([tuple(factor.split(" vs ", 1)) for factor in words.split(" × ")] for words in (ours, theirs))
    if len(own) > len(other):
        raise InputError(f"The hits are of an interaction, {ours}. Name its column in {name} with --interaction.")
    opposite = sum(are_opposite(one, two) for one in own for two in other) % 2
    if found and ours.casefold() != theirs.casefold():
        sense = "the opposite" if opposite else "the same"
        note(f"The hits are {ours} and the test in {name} is {theirs}, so an effect of {sense} sign agrees.")
    return -1 if opposite else 1


def _set_means(cohort: xr.Dataset, hits: Hits) -> tuple[Floats, Positions]:
    """The mean β of each set of hits (set × sample), and how many of its CpGs have values here."""
    wanted = np.flatnonzero((hits.states >= HYPER).any(axis=1))
    rows = locate(cohort, hits.cpgs[wanted])
    if (rows < 0).all():
        raise InputError("It has none of the hits. Check that it is of the same array.")
    order = np.argsort(rows)[(rows < 0).sum() :]
    kernel = partial(_block_sums, (hits.states[wanted[order]] >= HYPER).T)
    blocks = map_blocks(kernel, beta_of(cohort), rows=rows[order], label="validate")
    sums, seen, cpgs = (np.sum(parts, axis=0) for parts in zip(*blocks, strict=True))
    return sums / np.where(seen > 0, seen, np.nan), cpgs


def _block_sums(members: Mask, block: np.ndarray, span: slice) -> tuple[Floats, Floats, Positions]:
    """Sums of each CpG's distance from its own mean, so that a missing value does not shift its sample's mean."""
    seen, own = np.isfinite(block), members[:, span].astype(float)
    values = np.where(seen, block, 0).astype(float)
    values -= values.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    return own @ (values * seen), own @ seen, (members[:, span] & seen.any(axis=1)).sum(axis=1)
