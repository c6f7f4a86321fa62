"""Tying each name in an analysis's options to what it refers to: a cohort, an earlier step, the catalog or a file."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ctsdask.catalog.clocks import published_names
from ctsdask.catalog.references import REFERENCES
from ctsdask.catalog.trait_scores import FAMILIES
from ctsdask.core.names import as_list, find_name, listing, suggestion
from ctsdask.core.options import Option, Refers
from ctsdask.core.parameters import Parameter
from ctsdask.core.registry import Declared, Gives, Takes
from ctsdask.files.paths import is_file
from ctsdask.readers.probes import is_probe
from ctsdask.study.jobs import File, Job, JobId, Made, opened
from ctsdask.study.options import conditions, referring
from ctsdask.study.plan import POOLED
from ctsdask.study.scope import Scope
from ctsdask.study.sheets import INCLUDED, absent_columns, unmet


@dataclass
class Linker:
    """Makes one job of an analysis."""

    scope: Scope
    analysis: Declared
    place: str
    options: dict[str, Any]
    """As the plan gives them, by their names in Python."""
    cohorts: list[str] = field(default_factory=list)
    """The cohorts that the job analyses."""
    inputs: list[str] = field(default_factory=list)
    """The cohorts whose results the job takes."""
    _further: dict[str, list[str]] = field(default_factory=dict, init=False)
    """The cohorts that each option of ``Refers.COHORTS`` chooses."""
    _after: list[JobId] = field(default_factory=list, init=False)

    def job(self, subject: Any) -> Job:
        for each in referring(self.analysis, Refers.COHORTS):
            if each.name in self.options:
                self._further[each.name] = self.scope.select(self.options[each.name], f"{self.place}.{each.key}")
        linked = {name: self.link(self.analysis.options[name], value) for name, value in self.options.items()}
        self._keep_filters(linked, None, self.cohorts)
        for name, cohorts in self._further.items():
            self._keep_filters(linked, name, cohorts)
        return Job(self.analysis.name, subject, linked, tuple(self._after))

    def link(self, parameter: Parameter, value: Any) -> Any:
        """The value, with a ``File`` or ``Made`` in place of each name that stands for one."""
        option, place = parameter.option, f"{self.place}.{parameter.key}"
        if Refers.COHORTS in option.refers:
            return {name: opened(name) for name in self._further[parameter.name]}
        if Refers.INPUTS in option.refers:
            return value if "=" in str(value) else self._some_inputs(value, place)
        if Refers.CONDITIONS in option.refers:
            return self._conditions(option, value, place)
        if Refers.FRACTIONS in option.refers:
            if isinstance(value, dict):
                return {panel: self._fractions(option, each, place) for panel, each in value.items()}
            return self._fractions(option, value, place)
        if Refers.LABEL in option.refers:
            return self._label(value, place) if isinstance(value, str) else value
        if not option.refers & (Refers.FILE | Refers.REFERENCE | Refers.CLOCK | Refers.COHORT):
            return value
        if not option.many or find_name(str(value), option.words):
            return self._named(option, str(value), place)
        return [self._named(option, item, place) for item in as_list(value)]

    @property
    def _cohort(self) -> str:
        """What ``{cohort}`` in a path stands for."""
        return self.cohorts[0] if len(self.cohorts) == 1 else POOLED

    def _named(self, option: Option, item: str, place: str) -> Any:
        """A trained clock, a cohort, a name in the catalog, a word of the option's own, a probe, or else a file."""
        clocks = self.scope.giving(Gives.CLOCK) if Refers.CLOCK in option.refers else []
        if trained := find_name(item, clocks):
            own = [self._cohort if self.scope.steps[trained].takes is Takes.COHORT else POOLED]
            return next(map(Made, self.scope.needed(trained, own, place)), item)
        if Refers.COHORT in option.refers and (cohort := find_name(item, self.scope.plan.cohorts)):
            return opened(cohort)
        words = [*option.words, *([*published_names(), *FAMILIES] if Refers.CLOCK in option.refers else [])]
        words += REFERENCES if Refers.REFERENCE in option.refers else []
        if word := find_name(item, words):
            return word
        if (Refers.PROBE in option.refers and is_probe(item)) or item in self.scope.unknown:
            return item
        return self.scope.file(item, self._cohort, place, clocks + words)

    def _some_inputs(self, selector: Any, place: str) -> list[str]:
        chosen = self.scope.select(selector, place)
        return [cohort for cohort in self.inputs if cohort in chosen]

    def _conditions(self, option: Option, value: Any, place: str) -> list[Any]:
        """A cohort among them, where the option takes one, brings its own conditions."""
        linked, cohorts = list[Any](), self.scope.plan.cohorts
        checked_in_sheets = Refers.COHORT not in option.refers and (self.cohorts or option.of)
        for item in conditions(value):
            if checked_in_sheets or set(item) & set("=<>"):
                linked.append(item)
            elif Refers.COHORT not in option.refers:
                self.scope.mistakes.add(place, f"{item!r} is no condition. Write one such as sex=female or age>=18.")
            elif named := find_name(item, cohorts):
                linked += [opened(named), *cohorts[named].where]
            else:
                problem = f"{item!r} is no condition and no cohort. {suggestion(item, list(cohorts))}"
                self.scope.mistakes.add(place, problem)
        if option.of in self._further:
            key = self.analysis.options[option.of].key
            self.scope.check_sheets(f"{self.place}.{key}", self._further[option.of], partial(unmet, conditions=linked))
        return linked

    def _fractions(self, option: Option, value: Any, place: str) -> Any:
        """An earlier step, columns, a reference or a file."""
        users = self._served(option)
        if source := self.scope.earlier(value, Gives.FRACTIONS):
            self._after += self.scope.needed(source, users, place)
            return source
        if isinstance(value, list) or "," in value:
            self.scope.check_sheets(place, users, partial(absent_columns, names=as_list(value)))
            return as_list(value)
        if find_name(value, REFERENCES) or value in self.scope.unknown:
            return value
        return self.scope.file(value, self._cohort, place, [*self.scope.giving(Gives.FRACTIONS), *REFERENCES])

    def _served(self, option: Option) -> list[str]:
        """The cohorts that fractions serve: those that they are ``of``, or else all with no fractions of their own."""
        if option.of:
            return self._further.get(option.of, [])
        apart = {each.option.of for each in referring(self.analysis, Refers.FRACTIONS)}
        return [*self.cohorts, *(name for key, names in self._further.items() if key not in apart for name in names)]

    def _label(self, value: str, place: str) -> Any:
        """A file, the region or tissue that the plan gives each cohort, or else a column."""
        plan, label = self.scope.plan, value.casefold()
        if is_file(plan.locate(value)):
            return File(plan.locate(value))
        if label not in ("region", "tissue"):
            return value
        labels = {name: getattr(plan.cohorts.get(name), label, None) for name in self.inputs}
        if not any(labels.values()):
            return value
        if without := [name for name in labels if not labels[name]]:
            self.scope.mistakes.add(place, f"The cohorts {listing(without)} need a {label}.")
        return labels

    def _keep_filters(self, linked: dict[str, Any], group: str | None, cohorts: list[str]) -> None:
        """Add the cohorts' own conditions to those on the option ``group``'s samples, or with None, the subject's."""
        filtered = [name for name in cohorts if self.scope.plan.cohorts[name].where]
        if not filtered:
            return
        name = filter_option(self.analysis, group)
        if name is None:
            problem = f"It cannot choose samples, so it cannot keep to the 'where' of {listing(filtered)}."
            self.scope.mistakes.add(self.place, problem)
        elif group is None and self.analysis.takes is Takes.COHORT:
            linked[name] = [*self.scope.plan.cohorts[cohorts[0]].where, *linked.get(name, [])]
        else:  # Cohorts that go in together each keep their own, through a column that marks who meets them.
            linked[name] = [*linked.get(name, []), f"{INCLUDED}=yes"]


def filter_option(analysis: Declared, group: str | None = None) -> str | None:
    """The option that chooses the samples of the cohorts in the option ``group``, or by default, of the subject."""
    options = (each for each in analysis.plan_options.values() if each.option.refers is Refers.CONDITIONS)
    return next((each.name for each in options if each.option.of == group), None)
