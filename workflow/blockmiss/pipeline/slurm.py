"""Error reporting that snakemake-executor-plugin-slurm 2.8 lacks for group jobs."""

import re
from types import SimpleNamespace
from typing import Any

from snakemake.jobs import GroupJob
from snakemake_executor_plugin_slurm import Executor

_report_job_error = Executor.report_job_error


def install_slurm_error_reporting() -> None:
    """Make every rejected or terminated SLURM job log one line that states the cause.

    The plugin's exception handler reads `job.rule.name`. For a group it therefore raises in the
    submission thread, and Snakemake waits forever. Snakemake also discards a group's error message.
    """
    GroupJob.rule = property(lambda job: SimpleNamespace(name=job.name))
    Executor.report_job_error = _log_and_report_job_error


def _log_and_report_job_error(
    executor: Any, job_info: Any, msg: str | None = None, **keywords: Any
) -> None:
    job = job_info.job
    description = _describe_job_error(job, msg or "")
    if log_path := (job_info.aux or {}).get("slurm_logfile"):
        description += f" SLURM's log is {log_path}."
    # `blockmiss run` parses this line.
    executor.logger.error(f"SLURM error in job {job.jobid}: {description}")
    _report_job_error(executor, job_info, msg=msg, **keywords)


def _describe_job_error(job: Any, plugin_message: str) -> str:
    """Return one line, from the plugin's message about `job`."""
    rules = sorted({member.name for member in (job.jobs if job.is_group() else [job])})
    subject = f"the job for {', '.join(rules)}"
    state_match = re.search(r"SLURM status is: '(\w+)'", plugin_message)
    if not state_match:
        reason = " ".join(plugin_message.partition("sbatch call:")[0].split()).rstrip(".")
        account = job.resources.get("slurm_account", "not set")
        partition = job.resources.get("slurm_partition", "not set")
        return (
            f"SLURM rejected {subject} (slurm_account: {account}; slurm_partition: {partition}). "
            f"{reason}. Set the account and the partition with --default-resources."
        )
    description = f"SLURM ended {subject} with the state {state_match[1]}."
    if state_match[1] == "TIMEOUT":
        description += (
            f" It exceeded its time limit of {job.resources.get('runtime')} minutes. "
            "Raise it with --set-resources RULE:runtime=MINUTES."
        )
    elif state_match[1] == "OUT_OF_MEMORY":
        description += (
            f" It exceeded its memory limit of {job.resources.get('mem_mb')} MB. "
            "Raise it with --set-resources RULE:mem_mb=MEGABYTES."
        )
    return description
