"""All the jobs of a plan, for the whole study or for one site."""

from ctsdask.core.names import choose, listing
from ctsdask.study.analyses import Analyses
from ctsdask.study.checks import aim_checks
from ctsdask.study.cohorts import cohort_jobs
from ctsdask.study.jobs import RECEIVE, File, Job, JobId
from ctsdask.study.plan import POOLED, Mistakes, Plan


def plan_jobs(
    plan: Plan, site: str | None, ingested: set[str], mistakes: Mistakes
) -> tuple[dict[JobId, Job], dict[JobId, list[str]]]:
    """The jobs, each after those that it needs; and those that a ``site`` sends, with the columns to send along."""
    if site is not None:
        site = choose(site, plan.cohorts, "cohort")
    here = [name for name, entry in plan.cohorts.items() if (name == site if site else not entry.summaries)]
    jobs, sheets = cohort_jobs(plan, here, ingested, mistakes)
    elsewhere = [name for name in plan.cohorts if name not in here]
    analyses = Analyses(plan, sheets, mistakes, elsewhere)
    checked = any(str(table.get("run", name)).casefold() == "check" for name, table in plan.analyses.items())
    for name, table in (plan.analyses if checked else {"check": {}, **plan.analyses}).items():
        analyses.add(name, table)
    aim_checks(analyses.jobs)

    pooled = [need for job in analyses.jobs.values() if job.run == "meta" for need in job.needs]
    for key, job in analyses.jobs.items():
        if key.cohort in elsewhere and key in pooled and site is None:
            jobs[key] = _received(plan, key)
        elif key.cohort in here or (key.cohort == POOLED and site is None):
            jobs[key] = job
    for key, job in jobs.items():
        absent = [
            need for need in job.needs if need not in jobs and (need.cohort in elsewhere or need in analyses.jobs)
        ]
        if absent and site is not None:
            remedy = "Have the clock's file sent here, and name that." if absent[0].cohort == POOLED else ""
            mistakes.add(f"analyses.{key.analysis}", f"It needs {absent[0]}, which this site does not run. {remedy}")
        elif absent:
            names = listing(dict.fromkeys(need.cohort for need in absent))
            mistakes.add(f"analyses.{key.analysis}", f"It needs more than the summaries that {names} sends.")
    sent: dict[JobId, list[str]] = {key: [] for key in pooled if key.cohort == site}
    for job in analyses.jobs.values():
        if isinstance(column := job.options.get("subgroups"), str):
            for key in sent.keys() & job.needs:
                sent[key].append(column)
    return jobs, sent


def _received(plan: Plan, key: JobId) -> Job:
    """A summary that has not come yet fails its job, not the plan."""
    return Job(RECEIVE, File(f"{plan.locate(str(plan.cohorts[key.cohort].summaries)).rstrip('/')}/{key.stem}.parquet"))
