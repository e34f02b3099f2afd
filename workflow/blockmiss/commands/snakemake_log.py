"""Parsing of Snakemake's log into the progress, the outputs and the causes of failure."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from blockmiss.numerics import progress

_PROGRESS_PATTERN = re.compile(r"(\d+) of (\d+) steps")
_OUTPUTS_PATTERN = re.compile(r" +output: (.*)")
_FAILED_LOG_PATTERN = re.compile(r" +log: (.*?)(, .*)? \(check log file")
_SLURM_ERROR_PATTERN = re.compile(r"SLURM error in job (\S+): (.*)")
_RETRY_PATTERN = re.compile(r"Trying to restart job (\S+)\.")
_TIMESTAMP_PATTERN = re.compile(r"^\d{4}-\d\d-\d\d \S+ ", re.MULTILINE)
# Enough for one of Snakemake's own error reports.
_TAIL_LINE_COUNT = 25


@dataclass
class LogSummary:
    """`last_outputs` are the last job's. `slurm_errors` are keyed by Snakemake's job ID."""

    step_count: int = 0
    last_outputs: list[str] = field(default_factory=list)
    failed_job_logs: list[Path] = field(default_factory=list)
    slurm_errors: dict[str, str] = field(default_factory=dict)
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=_TAIL_LINE_COUNT))


def parse_log(lines: Iterable[str]) -> LogSummary:
    """Consume Snakemake's standard error in `lines`, and report progress to the listener."""
    summary = LogSummary()
    update_progress = progress.listener.get()
    for line in lines:
        summary.tail.append(line.rstrip())
        if match := _PROGRESS_PATTERN.match(line):
            summary.step_count = int(match[2])
            if update_progress:
                update_progress("Running", int(match[1]), summary.step_count)
        elif match := _OUTPUTS_PATTERN.match(line):
            summary.last_outputs = match[1].split(", ")
        elif match := _FAILED_LOG_PATTERN.match(line):
            if "slurm_logs" not in Path(match[1]).parts:
                summary.failed_job_logs.append(Path(match[1]))
        elif match := _SLURM_ERROR_PATTERN.match(line):
            summary.slurm_errors[match[1]] = match[2]
        elif match := _RETRY_PATTERN.match(line):
            summary.slurm_errors.pop(match[1], None)
    return summary


def describe_failure(summary: LogSummary) -> str:
    """Return the most specific cause: from SLURM, from the jobs' logs, or from Snakemake's log."""
    slurm_errors = list(dict.fromkeys(summary.slurm_errors.values()))
    # FAILED means only that the job's exit code was not 0, so its own log has the cause.
    scheduler_causes = [error for error in slurm_errors if "the state FAILED" not in error]
    logs_by_cause = {_read_job_error(path): path for path in summary.failed_job_logs}
    job_causes = [f"{cause}\n(in {path})" for cause, path in logs_by_cause.items() if cause]
    lines = scheduler_causes or job_causes or slurm_errors or summary.tail
    return "\n".join(lines).strip().removeprefix("Error: ")


def _read_job_error(log_path: Path) -> str:
    """Return the log's last entry, or a traceback's last line, or "" if the job did not fail.

    Snakemake lists the logs of all of a failed group's jobs, including those that succeeded.
    """
    if not log_path.is_file():
        return ""
    entry = _TIMESTAMP_PATTERN.split(log_path.read_text("utf-8", errors="replace").strip())[-1]
    if entry.startswith("Done in "):
        return ""
    return entry.splitlines()[-1] if "Traceback" in entry else entry


def describe_success(summary: LogSummary) -> list[str]:
    """Return the lines to print: the recommendation if there is one, or else the outputs."""
    if not summary.step_count:
        return [line for line in summary.tail if line][-1:]
    for path in map(Path, summary.last_outputs):
        if path.name == "answer.txt":
            return [path.read_text("utf-8"), f"The report is {path.with_name('report.html')}."]
    outputs = [
        re.sub(r"/part-\d+\.\w+$", "/", path)  # for one of several parts, name their directory
        for path in summary.last_outputs
        if "work" not in Path(path).parts[1:-1]
    ]
    return [f"Done. The last step wrote {', '.join(outputs)}." if outputs else "Done."]
