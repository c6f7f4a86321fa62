"""From a plan's analyses to jobs: each name in them is tied to a cohort, an earlier analysis or a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ctsdask.catalog.clocks import clock_names
from ctsdask.catalog.references import REFERENCES
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, find_name, listing, suggestion
from ctsdask.files.paths import is_file
from ctsdask.methods.save import check_name
from ctsdask.readers.probes import is_probe
from ctsdask.study.cohorts import existing
from ctsdask.study.jobs import COHORT, File, Job, JobId, Made
from ctsdask.study.kinds import KINDS
from ctsdask.study.options import conditions, valid_options
from ctsdask.study.plan import POOLED, Mistakes, Plan, plain_keys
from ctsdask.study.sheets import INCLUDED, lacking

_FILES = ("gwas", "mqtl", "annotation", "tss")
# Options that take files, or these words.
_WORDS = {
    "reference": list(REFERENCES),
    "near": list(REFERENCES),
    "exclude": ["sex"],
    "probes": ["sex"],
    "restrict_to": ["450k"],
    "background": ["450k"],
    "clocks": ["all", *clock_names()],
    "query": list(clock_names()),
    "sets": ["clocks", *clock_names()],
}
_ONE = ("reference", "near", "background", "query")
# Options that name other cohorts, and the option with the conditions on their samples.
_COHORTS = {"select_on": "select_where", "validation": "controls", "in": "where"}


@dataclass
class Analyses:
    plan: Plan
    sheets: dict[str, pd.DataFrame]
    mistakes: Mistakes
    elsewhere: list[str]
    """The cohorts whose files are at other sites."""
    jobs: dict[JobId, Job] = field(default_factory=dict)
    runs: dict[str, str] = field(default_factory=dict)
    """The kind of each analysis so far; empty where that is mistaken."""

    def add(self, name: str, table: dict[str, Any]) -> None:
        table, place = plain_keys(table), f"analyses.{name}"
        asked = str(table.pop("run", name))
        run = find_name(asked, KINDS) or ""
        try:
            check_name(name)
        except InputError as error:
            self.mistakes.add(place, error)
        if not run:
            self.mistakes.add(f"{place}.run", f"There is no analysis {asked!r}. {suggestion(asked, list(KINDS))}")
        else:
            kind, selector = KINDS[run], table.pop("cohorts", None)
            own = {
                key: table.pop(key) for key in ("of", "query")[: 1 + (run == "enrich")] if key in table and kind.takes
            }
            options = valid_options(kind, table, place, self.mistakes)
            chosen = None if selector is None else self._select(selector, f"{place}.cohorts")
            if kind.scope == "results":
                self._of_results(name, run, own, options, chosen)
            else:
                self._of_cohorts(name, run, options, chosen)
        self.runs[name] = run

    def _of_cohorts(self, name: str, run: str, options: dict[str, Any], chosen: list[str] | None) -> None:
        place = f"analyses.{name}"
        if chosen is None:  # all that have what it needs
            source = self._earlier(options.get("fractions"), "deconvolve")
            chosen = self._cohorts_of(source) if source else list(self.plan.cohorts)
            if run in ("accel", "associate"):  # A clock has fitted away the accelerations of its training samples.
                clocks = [self._earlier(clock, "train") for clock in as_list(options.get("clocks"))]
                seen = {cohort for clock in filter(None, clocks) for cohort in self.jobs[JobId(clock)].subject}
                if seen and not (chosen := [cohort for cohort in chosen if cohort not in seen]):
                    self.mistakes.add(
                        place, "Its clocks are trained on every cohort. Keep one out, or name its cohorts."
                    )
        self._check_columns(place, options, chosen, combined=KINDS[run].scope == "together" and len(chosen) > 1)
        if KINDS[run].scope == "together":
            linked, after = self._linked(place, options, chosen)
            linked |= self._filter(linked, "where", chosen) | ({"name": name} if run == "train" else {})
            self.jobs[JobId(name)] = Job(run, _views(chosen), linked, after)
            return
        if not chosen:  # a mistake, which must not hide those in the options
            self._linked(place, options, [])
        for cohort in chosen:
            linked, after = self._linked(place, options, [cohort])
            if (own := self.plan.cohorts[cohort].where) and "where" in KINDS[run].options:
                linked["where"] = [*own, *linked.get("where", [])]
            self.jobs[JobId(name, cohort)] = Job(run, Made(JobId(COHORT, cohort)), linked, after)

    def _of_results(
        self, name: str, run: str, own: dict[str, Any], options: dict[str, Any], chosen: list[str] | None
    ) -> None:
        place = f"analyses.{name}"
        if "query" in own:
            query = self._word_or_file("query", str(own["query"]), f"{place}.query", POOLED)
            self.jobs[JobId(name)] = Job(run, query, *self._linked(place, options, []))
            return
        sources = self._sources(own.get("of"), run, f"{place}.of")
        if not sources:
            return
        made = [job for job in self.jobs if job.analysis in sources]
        if chosen is not None and made[0].cohort != POOLED:
            made = (
                [job for job in made if job.cohort in chosen]
                if sources[1:]
                else self._needed(sources[0], chosen, place)
            )
        parts = [job.cohort for job in made]
        if len(set(parts)) < len(parts):
            self.mistakes.add(f"{place}.of", f"{listing(sources)} must be run on different cohorts.")
        if not made:
            return
        results, source = {job.cohort: Made(job) for job in made}, made[0].analysis
        linked, after = self._linked(place, options, [])
        for key in ("target", "sorted"):  # of the cohorts that these choose, those whose results are here
            if isinstance(linked.get(key), list) and "=" not in str(linked[key]):
                linked[key] = [part for part in parts if part in linked[key]]
        if run == "enrich":
            if self.runs[source] == "train" and "background" not in linked:
                linked["background"] = next(iter(self.jobs[JobId(source)].subject.values()), None)
            self.jobs |= {JobId(name, part): Job(run, result, linked, after) for part, result in results.items()}
            return
        if "in" in options and len(parts) > 1:
            self.mistakes.add(place, f"Hits are replicated from one cohort or a pooled result, not {listing(parts)}.")
        if run == "meta" and len(parts) == 1 and "by" not in self.jobs[made[0]].options:
            self.mistakes.add(place, f"{source!r} has only the cohort {parts[0]!r}, so there is nothing to pool.")
        if (label := str(linked.get("subgroups")).casefold()) in ("region", "tissue"):
            declared = {part: getattr(self.plan.cohorts[part], label) for part in parts}
            linked["subgroups"] = declared if any(declared.values()) else linked["subgroups"]
            if any(declared.values()) and (without := [part for part in parts if not declared[part]]):
                self.mistakes.add(f"{place}.subgroups", f"The cohorts {listing(without)} need a {label}.")
        subject = next(iter(results.values())) if len(results) == 1 else results
        self.jobs[JobId(name)] = Job(run, subject, linked, after)

    def _sources(self, names: Any, run: str, place: str) -> list[str]:
        """The earlier analyses that ``of`` names; none if any of them is mistaken."""
        earlier = [name for name, kind in self.runs.items() if kind in KINDS[run].takes]
        found = {
            name: find_name(name, earlier) for name in as_list(names if isinstance(names, str | list) else "") or [""]
        }
        for name in (name for name, source in found.items() if source is None and self.runs.get(name) != ""):
            wanted = f"It must name an earlier analysis that runs {' or '.join(KINDS[run].takes)}."
            self.mistakes.add(place, f"{wanted} {suggestion(name, earlier)}")
        sources = [source for source in found.values() if source and self._cohorts_of(source)]
        return sources if len(sources) == len(found) else []

    def _linked(
        self, place: str, options: dict[str, Any], cohorts: list[str]
    ) -> tuple[dict[str, Any], tuple[JobId, ...]]:
        linked, after, label = dict(options), list[JobId](), cohorts[0] if len(cohorts) == 1 else POOLED
        others = {key: self._select(options[key], f"{place}.{key}") for key in _COHORTS if key in options}
        for key, names in others.items():
            limit = _COHORTS[key]
            linked[key] = _views(names)
            linked |= self._filter(linked, limit, names)
            self._check_columns(f"{place}.{key}", {"where": conditions(options.get(limit, []))}, names)
        for key, value in options.items():
            here = f"{place}.{key}"
            if key in _FILES:
                linked[key] = existing(self.plan, str(value), here, self.mistakes)
            elif key in _WORDS:
                items = [value] if key in _ONE else as_list(value) if isinstance(value, str) else value
                found = [self._word_or_file(key, str(item), here, label) for item in items]
                linked[key] = found[0] if key in _ONE or found == ["all"] else found
            elif key in ("fractions", "select_fractions"):
                users = (
                    others.get("select_on", [])
                    if key != "fractions"
                    else [*cohorts, *others.get("validation", []), *others.get("in", [])]
                )
                panels = value if isinstance(value, dict) else {None: value}
                found_panels = {
                    panel: self._fractions(each, here, label, users, after) for panel, each in panels.items()
                }
                linked[key] = found_panels.get(None, found_panels)
            elif key == "target" or (key == "sorted" and not isinstance(value, bool)):
                linked[key] = value if "=" in str(value) else self._select(value, here)
            elif key == "controls" and not others:
                linked[key] = [part for item in conditions(value) for part in self._controls(item, here)]
            elif key == "subgroups" and isinstance(value, str) and is_file(self.plan.locate(value)):
                linked[key] = File(self.plan.locate(value))
        return {"cohorts" if key == "in" else key: value for key, value in linked.items()}, tuple(after)

    def _word_or_file(self, key: str, item: str, place: str, cohort: str) -> Any:
        if key in ("clocks", "sets", "query") and (trained := self._earlier(item, "train")):
            return Made(JobId(trained))
        if key in ("restrict_to", "background") and (named := find_name(item, self.plan.cohorts)):
            return Made(JobId(COHORT, named))
        if word := find_name(item, _WORDS[key]):
            return word
        if is_probe(item) or self.runs.get(item) == "":
            return item
        trained_clocks = [name for name, kind in self.runs.items() if kind == "train" and key == "clocks"]
        return self._file(item, cohort, place, trained_clocks + _WORDS[key])

    def _file(self, path: str, cohort: str, place: str, words: list[str]) -> File:
        mistakes = Mistakes() if cohort in self.elsewhere else self.mistakes
        return existing(self.plan, path.replace("{cohort}", cohort), place, mistakes, words)

    def _fractions(self, value: Any, place: str, cohort: str, users: list[str], after: list[JobId]) -> Any:
        if source := self._earlier(value, "deconvolve"):
            after += self._needed(source, users, place)
            return source
        if isinstance(value, list) or "," in value:
            self._check_columns(place, {"covariates": value}, users)
            return as_list(value)
        if find_name(value, REFERENCES) or self.runs.get(value) == "":
            return value
        earlier = [name for name, kind in self.runs.items() if kind == "deconvolve"]
        return self._file(value, cohort, place, [*earlier, *REFERENCES])

    def _controls(self, item: str, place: str) -> list[Any]:
        """A condition, or another cohort with its own conditions."""
        if set(item) & set("=<>"):
            return [item]
        if named := find_name(item, self.plan.cohorts):
            return [Made(JobId(COHORT, named)), *self.plan.cohorts[named].where]
        self.mistakes.add(place, f"{item!r} is no condition and no cohort. {suggestion(item, list(self.plan.cohorts))}")
        return []

    def _filter(self, options: dict[str, Any], key: str, cohorts: list[str]) -> dict[str, Any]:
        """Cohorts that go in together each keep their own filter, through a column that marks who passes it."""
        if not any(self.plan.cohorts[name].where for name in cohorts):
            return {}
        return {key: [*conditions(options.get(key, [])), f"{INCLUDED}=yes"]}

    def _select(self, selector: Any, place: str) -> list[str]:
        """Names, roles, tissues or regions, any of which will do; or a table of them, all of which must hold."""
        labels = {name: entry.labels() | {"name": [name]} for name, entry in self.plan.cohorts.items()}
        chosen = list(labels)
        for key, words in selector.items() if isinstance(selector, dict) else [(None, selector)]:
            if key not in (None, "name", "role", "tissue", "region") or not isinstance(words, str | list):
                self.mistakes.add(place, "Cohorts are chosen by name, role, tissue or region.")
                continue
            has = {
                name: {w for kind, ws in own.items() if key in (None, kind) for w in ws if w}
                for name, own in labels.items()
            }
            known = sorted(set().union(*has.values()))
            wanted = {word: find_name(word, [*known, "all"]) for word in as_list(words)}
            for word in (word for word, found in wanted.items() if found is None):
                self.mistakes.add(place, f"No cohort is {word!r}. {suggestion(word, known)}")
            if None in wanted.values():
                return []
            chosen = [name for name in chosen if (has[name] | {"all"}) & set(wanted.values())]
        if not chosen:
            self.mistakes.add(place, "No cohort is all of these.")
        return chosen

    def _earlier(self, value: Any, *runs: str) -> str | None:
        return (
            find_name(value, [name for name, run in self.runs.items() if run in runs])
            if isinstance(value, str)
            else None
        )

    def _cohorts_of(self, analysis: str) -> list[str]:
        return [job.cohort for job in self.jobs if job.analysis == analysis]

    def _needed(self, analysis: str, cohorts: Iterable[str], place: str) -> list[JobId]:
        wanted = [JobId(analysis, cohort) for cohort in cohorts]
        if absent := [job.cohort for job in wanted if job not in self.jobs]:
            self.mistakes.add(place, f"{analysis!r} is not run on {listing(absent)}. Add them to its cohorts.")
        return [job for job in wanted if job in self.jobs]

    def _check_columns(self, place: str, options: dict[str, Any], cohorts: list[str], combined: bool = False) -> None:
        problems: dict[str, list[str]] = {}
        for cohort in (name for name in cohorts if name in self.sheets):
            for problem in lacking(self.sheets[cohort], options, combined):
                problems.setdefault(problem, []).append(cohort)
        for problem, where in problems.items():
            self.mistakes.add(f"{place}, in {listing(where)}", problem)


def _views(cohorts: list[str]) -> dict[str, Made]:
    return {name: Made(JobId(COHORT, name)) for name in cohorts}
