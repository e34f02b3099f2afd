"""Every command and program of the README and the tutorial, in order, on a reduced grid."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from blockmiss.formats.project_root import PROJECT_ROOT
from tests.tables import simulate_factor_table
from tests.workflow.project import Project

EXAMPLE_PATTERN = re.compile(
    r"^```python\n(.*?)^```|^    ((?:blockmiss|envs/run snakemake) [^\n]*)", re.M | re.S
)
REDUCED_CONFIG_OPTIONS = [
    *("--config", "replicates=1", "subjects=300", "methods=[mean]", "check=false"),
    *("oracle={subjects: 0}", "trial={replicates: 3}", "selection={imputations: 2}"),
    "standin={subjects: 400, variables: [14, 9, 8, 7], core: [2, 2]}",
]


def build_python_arguments(program, line):
    if program:
        return ["-c", program]
    arguments = shlex.split(line.removeprefix("envs/run "), comments=True)
    is_workflow = arguments[0] == "snakemake" or arguments[1] == "run"
    return ["-m", *arguments, *REDUCED_CONFIG_OPTIONS * is_workflow]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_documented_commands_and_programs_succeed(page, tmp_path):
    Project(tmp_path, {})
    (tmp_path / "blockmiss.yaml").unlink()
    shutil.copytree(PROJECT_ROOT / "results/published/paper", tmp_path / "results/published/paper")
    complete, frame = simulate_factor_table(400, 4)
    cohort = frame.set_axis(["bmi", "age", "waist", "pulse"], axis=1)
    cohort = cohort.assign(
        eid=range(400), sex=np.arange(400) % 2, ill=1 * (complete.sum(axis=1) > 1)
    )
    cohort.to_stata(tmp_path / "cohort.dta", write_index=False)

    examples = EXAMPLE_PATTERN.findall((PROJECT_ROOT / page).read_text("utf-8"))
    assert len(examples) > 4
    for program, line in examples:
        if "--slurm" in line:  # covered by test_slurm.py
            continue
        process = subprocess.run(
            [sys.executable, *build_python_arguments(program, line)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(tmp_path / "workflow")},
            capture_output=True,
            text=True,
            check=False,
        )
        assert process.returncode == 0, f"{program}{line}\n{process.stderr[-3000:]}"
    assert list(tmp_path.glob("results/*/report.html"))
