"""From a plan's analyses to jobs. Steps are connected by what their analyses take and give."""

from dataclasses import replace
from functools import partial
from typing import Any

from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, find_name, listing, suggestion
from ctsdask.core.options import Refers
from ctsdask.core.registry import Declared, Gives, PlannedStep, Takes, analyses
from ctsdask.methods.save import check_name
from ctsdask.study.jobs import Job, JobId, Made, links, opened
from ctsdask.study.linking import Linker, filter_option
from ctsdask.study.options import conditions, referring, valid_options
from ctsdask.study.plan import POOLED, plain_keys
from ctsdask.study.scope import Scope
from ctsdask.study.sheets import lacking


def declared_for(name: str, table: dict[str, Any]) -> Declared | None:
    """The analysis that a step runs: the one that ``run`` names, or else the one with the step's own name."""
    declared = analyses()
    return declared.get(find_name(str(plain_keys(table).get("run", name)), declared) or "")


def add_step(scope: Scope, name: str, table: dict[str, Any]) -> None:
    """Check one analysis of the plan, and add its jobs to the scope."""
    analysis, table, place = declared_for(name, table), plain_keys(table), f"analyses.{name}"
    asked = str(table.pop("run", name))
    try:
        check_name(name)
    except InputError as error:
        scope.mistakes.add(place, error)
    if analysis is None:
        scope.mistakes.add(f"{place}.run", f"There is no analysis {asked!r}. {suggestion(asked, list(analyses()))}")
        scope.unknown.add(name)
        return
    selector = table.pop("cohorts", None)
    of = table.pop("of", None) if analysis.of else None
    # A first argument that can be a file or a clock may be given by its own name, in place of `of`.
    named = table.pop(analysis.subject.key, None) if analysis.of and analysis.subject.option.refers else None
    linker = Linker(scope, analysis, place, valid_options(analysis, table, place, scope.mistakes))
    chosen = None if selector is None else scope.select(selector, f"{place}.cohorts")
    made = _results(linker, of, chosen) if analysis.of and named is None else []
    if named is not None:
        jobs = {POOLED: linker.job(linker.link(analysis.subject, str(named)))}
    elif analysis.of:
        jobs = _on_results(linker, made)
    else:
        jobs = _on_cohorts(linker, _default_cohorts(linker) if chosen is None else chosen)
    if analysis.plan_mistakes:
        source, source_options = (made[0].analysis, scope.jobs[made[0]].options) if made else ("", {})
        step = PlannedStep(linker.options, [job.cohort for job in made], source, source_options)
        for problem in analysis.plan_mistakes(step):
            scope.mistakes.add(place, problem)
    if analysis.gives is Gives.CLOCK and "name" in analysis.options:
        jobs = {cohort: replace(job, options=job.options | {"name": name}) for cohort, job in jobs.items()}
    scope.jobs |= {JobId(name, cohort): job for cohort, job in jobs.items()}
    scope.steps[name] = analysis


def _default_cohorts(linker: Linker) -> list[str]:
    """All that have the analysis's fractions; but if it is ``held_out``, none that its clocks were trained on."""
    scope, analysis, options = linker.scope, linker.analysis, linker.options
    chosen = list(scope.plan.cohorts)
    for each in referring(analysis, Refers.FRACTIONS):
        if each.option.of is None and (source := scope.earlier(options.get(each.name), Gives.FRACTIONS)):
            chosen = [cohort for cohort in chosen if JobId(source, cohort) in scope.jobs]
    clocks = [name for each in referring(analysis, Refers.CLOCK) for name in as_list(options.get(each.name))]
    trained = scope.jobs_of(*(scope.earlier(clock, Gives.CLOCK) or "" for clock in clocks if analysis.held_out))
    seen = [link for job in trained for link in links(scope.jobs[job].subject)]
    if seen and not (chosen := [cohort for cohort in chosen if opened(cohort) not in seen]):
        scope.mistakes.add(linker.place, "Its clocks are trained on every cohort. Keep one out, or name its cohorts.")
    return chosen


def _on_cohorts(linker: Linker, chosen: list[str]) -> dict[str, Job]:
    """The jobs of an analysis of cohorts, by the cohort that each is done in."""
    analysis, options = linker.analysis, linker.options
    together = analysis.takes is Takes.COHORTS
    where = conditions(options.get(filter_option(analysis) or "", []))
    absent = partial(lacking, analysis=analysis, options=options, where=where, combined=together and len(chosen) > 1)
    linker.scope.check_sheets(linker.place, chosen, absent)
    if together:
        return {POOLED: replace(linker, cohorts=chosen).job({name: opened(name) for name in chosen})}
    if not chosen:  # a mistake, which must not hide those in the options
        linker.job(None)
    return {name: replace(linker, cohorts=[name]).job(opened(name)) for name in chosen}


def _results(linker: Linker, of: Any, chosen: list[str] | None) -> list[JobId]:
    """The jobs of the earlier steps that ``of`` names, in the chosen cohorts; none if any name is mistaken."""
    scope, takes, place = linker.scope, linker.analysis.of, f"{linker.place}.of"
    earlier = scope.giving(*takes)
    found = {name: find_name(name, earlier) for name in as_list(of if isinstance(of, str | list) else "") or [""]}
    runs = " or ".join(name for name, each in analyses().items() if each.gives in takes)
    for name in (name for name, source in found.items() if source is None and name not in scope.unknown):
        scope.mistakes.add(place, f"It must name an earlier analysis that runs {runs}. {suggestion(name, earlier)}")
    sources = [source for source in found.values() if source and scope.jobs_of(source)]
    if len(sources) < len(found):
        return []
    made = scope.jobs_of(*sources)
    if chosen is not None and made[0].cohort != POOLED:
        made = [job for job in made if job.cohort in chosen]
        if len(sources) == 1:
            scope.needed(sources[0], chosen, linker.place)
    if len({job.cohort for job in made}) < len(made):
        scope.mistakes.add(place, f"{listing(sources)} must be run on different cohorts.")
    return made


def _on_results(linker: Linker, made: list[JobId]) -> dict[str, Job]:
    """The jobs of an analysis of results: one for each result, or one for them all."""
    if not made:
        return {}
    scope, analysis, first = linker.scope, linker.analysis, made[0]
    results, source = {job.cohort: Made(job) for job in made}, scope.steps[first.analysis]
    if from_cohorts := [name for name, each in analysis.options.items() if each.option.made_from]:
        return {job.cohort: _with_cohorts(linker, job, from_cohorts) for job in made}
    job = replace(linker, inputs=list(results)).job(Made(first) if len(results) == 1 else results)
    if source.gives is Gives.CLOCK:
        training = next(links(scope.jobs[first].subject), None)
        defaults = {name: training for name, each in analysis.options.items() if each.option.trained_on}
        job = replace(job, options=defaults | job.options)
    if analysis.takes is Takes.RESULT:
        return {cohort: replace(job, subject=result) for cohort, result in results.items()}
    return {POOLED: job}


def _with_cohorts(linker: Linker, result: JobId, names: list[str]) -> Job:
    """The job on one result, where the options with these ``names`` are by default the cohorts that it is of.

    Those cohorts then come with the fractions that they were tested with.
    """
    scope, tests = linker.scope, [result]
    if result.cohort == POOLED:
        needs = scope.jobs[result].needs
        tests = [job for job in needs if job.cohort in scope.plan.cohorts and job.cohort not in scope.elsewhere]
    if linker.options.keys() & names:
        tests = []
    cohorts = list(dict.fromkeys(job.cohort for job in tests))
    options = dict.fromkeys(names if cohorts else [], cohorts) | linker.options
    job = replace(linker, options=options, inputs=[result.cohort]).job(Made(result))
    return replace(job, options=_common_fractions(linker.analysis, [scope.jobs[each] for each in tests]) | job.options)


def _common_fractions(analysis: Declared, tests: list[Job]) -> dict[str, Any]:
    """The analysis's options of fractions that all these jobs have alike."""
    common = {}
    for name in (each.name for each in referring(analysis, Refers.FRACTIONS)):
        given = [job.options.get(name) for job in tests]
        if given and given[0] and given.count(given[0]) == len(given):
            common[name] = given[0]
    return common
