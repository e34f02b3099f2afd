"""Rejected and terminated submissions, against mock SLURM commands."""

import os
import signal
import subprocess

import pytest

from tests.system.mock_slurm import install_mock_slurm
from tests.workflow.project import SMALL_CONFIG, Project

TIMEOUT_SECONDS = 120


@pytest.fixture
def project(tmp_path):
    """A project with a model, so that its next submission is a group."""
    project = Project(tmp_path / "project", SMALL_CONFIG | {"model": "ukb"})
    project.run_workflow("adopt")
    return project


def run_failing_submission(project, account):
    """Return the error message of `blockmiss run --slurm`."""
    with project.start_workflow(
        *("score", "--slurm", "--retries=0", "--slurm-init-seconds-before-status-checks=1"),
        *("--default-resources", f"slurm_account={account}"),
    ) as process:
        try:
            output = process.communicate(timeout=TIMEOUT_SECONDS)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 1
    _, error_line = output.splitlines()
    return error_line


def test_invalid_account_of_a_group_is_named(project, tmp_path, monkeypatch):
    install_mock_slurm(tmp_path / "bin", monkeypatch)
    message = run_failing_submission(project, "typo")
    assert "account typo appears to be invalid. Available accounts: lab." in message


def test_sbatch_error_of_a_group_is_reported(project, tmp_path, monkeypatch):
    sbatch = "echo 'sbatch: error: Invalid account or account/partition combination' >&2; exit 1"
    install_mock_slurm(tmp_path / "bin", monkeypatch, sbatch=sbatch)
    message = run_failing_submission(project, "lab")
    assert "slurm_account: lab" in message
    assert "Invalid account or account/partition combination" in message


@pytest.mark.parametrize(
    ("state", "resource"), [("TIMEOUT", "runtime"), ("OUT_OF_MEMORY", "mem_mb")]
)
def test_terminated_group_names_the_exceeded_limit(state, resource, project, tmp_path, monkeypatch):
    install_mock_slurm(tmp_path / "bin", monkeypatch, job_state=state)
    message = run_failing_submission(project, "lab")
    assert f"correlate, generate, impute with the state {state}" in message
    assert f"--set-resources RULE:{resource}=" in message
