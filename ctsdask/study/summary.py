"""What ``ctsdask run`` prints."""

from ctsdask.core.names import counted
from ctsdask.report.text import aligned
from ctsdask.study.folder import REPORT
from ctsdask.study.plan import POOLED
from ctsdask.study.record import Study


def run_summary(study: Study) -> str:
    steps = study.steps
    if "findings" not in study.manifest:  # a dry run
        rows = [
            (analysis, run, status, ", ".join(name for name in group["cohort"] if name != POOLED), *group["reason"][:1])
            for (analysis, run, status), group in steps.groupby(["analysis", "run", "status"], sort=False)
        ]
        return f"{aligned(['step', 'runs', 'status', 'cohorts', ''], rows)}\nThe plan has no mistakes. Nothing was run."
    counts = ", ".join(f"{count:,} {status}" for status, count in steps["status"].value_counts().items())
    lines = [*(f"- {finding}" for finding in study.manifest["findings"]), f"{counted(len(steps), 'step')}: {counts}."]
    if sent := study.manifest["send"]:
        lines.append(f"Send these from {study.folder.path('send')}, and nothing else: {', '.join(sent)}")
    return "\n".join([*lines, f"The report is {study.folder.path(REPORT)}"])
