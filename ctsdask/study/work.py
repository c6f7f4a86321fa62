"""All the jobs of a plan, for the whole study or for one site."""

from ctsdask.core.names import choose, listing
from ctsdask.core.options import Refers
from ctsdask.core.registry import Gives
from ctsdask.study.analyses import add_step, declared_for
from ctsdask.study.checks import aim_checks, default_check
from ctsdask.study.cohorts import cohort_jobs
from ctsdask.study.jobs import RECEIVE, File, Job, JobId
from ctsdask.study.options import referring
from ctsdask.study.plan import POOLED, Mistakes, Plan
from ctsdask.study.scope import Scope


def plan_jobs(
    plan: Plan, site: str | None, ingested: set[str], mistakes: Mistakes
) -> tuple[dict[JobId, Job], dict[JobId, list[str]]]:
    """The jobs, each after those that it needs; and those that a ``site`` sends, with the columns to send along."""
    if site is not None:
        site = choose(site, plan.cohorts, "cohort")
    here = [name for name, entry in plan.cohorts.items() if (name == site if site else not entry.summaries)]
    jobs, sheets = cohort_jobs(plan, here, ingested, mistakes)
    elsewhere = [name for name in plan.cohorts if name not in here]
    scope, check = Scope(plan, sheets, mistakes, elsewhere), default_check()
    checked = any(declared_for(name, table) is check for name, table in plan.analyses.items())
    for name, table in (plan.analyses if checked else {check.name: {}, **plan.analyses}).items():
        add_step(scope, name, table)
    aim_checks(scope)

    pooled: dict[JobId, list[str]] = {}
    for key in scope.jobs_of(*scope.giving(Gives.POOLED)):
        job = scope.jobs[key]
        labels = [job.options.get(each.name) for each in referring(scope.steps[key.analysis], Refers.LABEL)]
        for need in job.needs:
            pooled.setdefault(need, []).extend(column for column in labels if isinstance(column, str))
    for key, job in scope.jobs.items():
        if key.cohort in elsewhere and key in pooled and site is None:
            jobs[key] = _received(plan, key)
        elif key.cohort in here or (key.cohort == POOLED and site is None):
            jobs[key] = job
    for key, job in jobs.items():
        absent = [need for need in job.needs if need not in jobs and (need.cohort in elsewhere or need in scope.jobs)]
        if absent and site is not None:
            remedy = "Have the clock's file sent here, and name that." if absent[0].cohort == POOLED else ""
            mistakes.add(f"analyses.{key.analysis}", f"It needs {absent[0]}, which this site does not run. {remedy}")
        elif absent:
            names = listing(dict.fromkeys(need.cohort for need in absent))
            mistakes.add(f"analyses.{key.analysis}", f"It needs more than the summaries that {names} sends.")
    return jobs, {key: columns for key, columns in pooled.items() if key.cohort == site}


def _received(plan: Plan, key: JobId) -> Job:
    """A summary that has not come yet fails its job, not the plan."""
    return Job(RECEIVE, File(f"{plan.locate(str(plan.cohorts[key.cohort].summaries)).rstrip('/')}/{key.stem}.parquet"))
