"""The commands under `ulimit -v`, and the workflow on a Parquet directory."""

import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.workflow.project import SMALL_CONFIG, Project, make_small_cohort

INIT = ("init", "cohort.csv")
IMPUTE = ("impute", "cohort.csv", "-o", "imputed.csv")


def write_cohort(directory, row_count, column_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(row_count, 3)) @ rng.normal(size=(3, column_count))
    values += rng.normal(size=values.shape)
    values[rng.random(values.shape) < 0.1] = np.nan
    pd.DataFrame(values.round(3)).add_prefix("x").to_csv(directory / "cohort.csv", index=False)


def run_with_address_space_limit(arguments, directory, megabytes):
    return subprocess.run(
        [sys.executable, "-m", "blockmiss", *arguments],
        cwd=directory,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes * 10**6,) * 2),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


@pytest.mark.parametrize(
    ("arguments", "shape", "megabytes"),
    [
        (INIT, (20_000, 12), 1000),
        (IMPUTE, (20_000, 12), 1000),
        (("regress", "cohort.csv", "x0 ~ x1", "-m", "2"), (20_000, 12), 1000),
    ],
)
def test_command_succeeds_within_the_address_space_limit(arguments, shape, megabytes, tmp_path):
    write_cohort(tmp_path, *shape)
    process = run_with_address_space_limit(arguments, tmp_path, megabytes)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("arguments", "shape", "megabytes"),
    [(INIT, (100, 8000), 2000), (IMPUTE, (100, 8000), 2000), (IMPUTE, (100, 12), 400)],
)
def test_command_succeeds_or_names_the_address_space_limit(arguments, shape, megabytes, tmp_path):
    write_cohort(tmp_path, *shape)
    process = run_with_address_space_limit(arguments, tmp_path, megabytes)
    assert "Traceback" not in process.stderr
    assert process.returncode == 0 or (process.returncode == 1 and "ulimit -v" in process.stderr)


def test_parquet_directory_runs_and_a_new_file_in_it_reruns(tmp_path):
    config = {"cohort": {"path": "cohort", "id": "eid"}, "impute": {"method": "mean"}}
    project = Project(tmp_path, SMALL_CONFIG | config)
    config_path = tmp_path / "blockmiss.yaml"
    config_path.write_text(config_path.read_text(), encoding="utf-16")
    (tmp_path / "cohort").mkdir()
    cohort = make_small_cohort()
    cohort[:150].to_parquet(tmp_path / "cohort/a.parquet", index=False)
    cohort[150:300].to_parquet(tmp_path / "cohort/b.parquet", index=False)
    project.run_workflow("read", "filled")
    assert len(pd.read_parquet(project.results / "filled/table.parquet")) == 300
    assert project.count_scheduled_jobs("read", "filled") == {}
    cohort[300:].to_parquet(tmp_path / "cohort/c.parquet", index=False)
    assert project.count_scheduled_jobs("read", "filled") == {"read": 1, "filled": 1}
