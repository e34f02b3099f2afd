"""Shell scripts that replace SLURM's client commands. They run no job."""

import os

# Every submission is accepted as job 77, and gets a raw log like that of a cancelled job.
SBATCH = r"""
log=$(printf '%s\n' "$@" | grep -m 1 '%j' | sed 's/^--output=//; s/%j/77/')
echo "Building DAG of jobs... slurmstepd: error: *** JOB 77 CANCELLED ***" > "$log"
echo 77
"""


def install_mock_slurm(directory, monkeypatch, *, job_state="COMPLETED", sbatch=SBATCH):
    """Put the commands on PATH. The only account is `lab`, and every job has `job_state`."""
    scripts = {
        "sbatch": sbatch,
        "squeue": f"echo '77|{job_state}'",
        "sacct": f"case \"$*\" in *JobIdRaw*) echo '77|{job_state}';; esac",
        "sacctmgr": "echo lab",
        "sshare": "echo lab",
        "sinfo": "echo 'short*'",
        "scontrol": "echo 'MinJobAge = 600 sec'; echo 'MaxArraySize = 1001'",
        "scancel": "true",
    }
    directory.mkdir()
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
