"""The three commands, from a wheel installed outside the checkout."""

import os
import subprocess
import sys
import sysconfig

import pandas as pd

from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.pipeline.config import resolve_path
from blockmiss.pipeline.yaml_files import read_yaml


def test_init_run_and_impute_work_from_a_wheel(tmp_path):
    def run_command(*command):
        environment = {"PATH": os.defpath, "HOME": str(tmp_path)}
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert process.returncode == 0, process.stderr[-4000:]
        return process.stdout + process.stderr

    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=PROJECT_ROOT,
        check=True,
    )
    run_command(sys.executable, "-m", "venv", "env")
    (wheel,) = tmp_path.glob("*.whl")
    install_command = (
        "env/bin/pip",
        "install",
        "--no-index",
        "--no-deps",
        "--force-reinstall",
        wheel,
    )
    run_command(*install_command)
    # Reuse this environment's dependencies. Python ignores the .pth files in an added directory.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    nhanes = pd.read_csv(
        resolve_path(read_yaml(PROJECT_ROOT / "config/nhanes.yaml")["cohort"]["path"]),
        sep="\t",
        low_memory=False,
    )
    cohort = nhanes.filter(
        regex="SEQN|Gender|^Age.*Screening$|Blood|Cholesterol|Weight|Height|Marital"
    )
    cohort.to_csv(tmp_path / "cohort.csv", index=False)
    run_command("env/bin/blockmiss", "init", "cohort.csv", "--id", "SEQN")
    workflow_command = (
        "env/bin/blockmiss",
        "run",
        "--cores",
        "2",
        "--config",
        "replicates=2",
        "methods=[mean,softimpute]",
    )
    run_command(*workflow_command)
    assert "The answer" in (tmp_path / "results/cohort/report.html").read_text()
    run_command(*workflow_command, "--report", "snakemake.html")
    assert "violins" in (tmp_path / "snakemake.html").read_text()
    run_command("env/bin/blockmiss", "impute", "cohort.csv", "--id", "SEQN", "-o", "filled.parquet")
    assert pd.read_parquet(tmp_path / "filled.parquet")["WeightKg"].notna().all()

    run_command(*install_command)
    assert "Nothing to be done" in run_command(*workflow_command)
