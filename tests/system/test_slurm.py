"""Against a real SLURM: `.ci/with-slurm envs/run pytest tests/system/test_slurm.py`."""

import subprocess
import time

import pandas as pd

from tests.workflow.project import SMALL_CONFIG, Project, make_small_cohort

NO_ACCOUNTING_OPTIONS = (
    "--slurm-status-command=squeue",
    "--slurm-init-seconds-before-status-checks=2",
    "--seconds-between-status-checks=2",
)


def list_memory_requests():
    """Return the memory request of each submission so far."""
    listing = subprocess.check_output(
        ["squeue", "--noheader", "--states=all", "--format=%m"], text=True
    )
    return listing.split()


def test_cluster_run_reproduces_local_scores_despite_a_config_edit(tmp_path):
    config = SMALL_CONFIG | {"cohort": {"path": "cohort.parquet", "id": "eid"}, "replicates": 2}
    local, cluster = (Project(tmp_path / name, config) for name in ("local", "cluster"))
    for project in (local, cluster):
        make_small_cohort().to_parquet(project.directory / "cohort.parquet")

    with cluster.start_workflow(
        "simulation", "--slurm", "--retries=0", *NO_ACCOUNTING_OPTIONS
    ) as process:
        while process.poll() is None and not list_memory_requests():
            time.sleep(0.2)
        cluster.write_config(seed=2, iterative={"k": [2]}, name="other")
        output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output[-6000:]
    local.run_workflow("score", "--cores", "2")
    pd.testing.assert_frame_equal(cluster.read_scores(), local.read_scores(), atol=1e-6)

    job_count = len(list(cluster.results.glob("benchmarks/**/*.tsv")))
    assert len(list_memory_requests()) < job_count / 2
    assert len(set(list_memory_requests())) > 2  # the requests depend on the rule
    cluster.write_config()
    assert cluster.count_scheduled_jobs("simulation") == {}
    cluster.write_config(seed=2)
    assert cluster.count_scheduled_jobs("simulation")["impute"] == 6
