"""A private copy of the project, whose code a test may edit."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import yaml

import blockmiss as bm
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.synthesis.example_cohort import generate_example_cohort

SMALL_CONFIG = {
    "name": "run",
    "replicates": 1,
    "check": False,
    "oracle": {"subjects": 0},
    "methods": ["mean", "softimpute", "iterative"],
    "softimpute": {"rank": [0.3]},
    "iterative": {"k": [5], "selection": ["mixed"]},
}


def make_small_cohort(seed=1):
    return generate_example_cohort(400, [14, 9, 8, 7], [2, 2], seed)[0].to_pandas()


class Project:
    def __init__(self, directory, config):
        self.directory, self.results = Path(directory), Path(directory) / "results" / "run"
        for name in ("workflow", "scripts", "config", "envs"):
            shutil.copytree(PROJECT_ROOT / name, self.directory / name)
        shutil.copy2(PROJECT_ROOT / "Snakefile", self.directory)
        self.config = config
        self.write_config()

    def write_config(self, **changes):
        (self.directory / "blockmiss.yaml").write_text(yaml.safe_dump(self.config | changes))

    def start_workflow(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "blockmiss", "run", *arguments],
            cwd=self.directory,
            env=os.environ | {"PYTHONPATH": str(self.directory / "workflow")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run_workflow(self, *arguments, expect_success=True):
        with self.start_workflow(*arguments) as process:
            output = process.communicate()[0]
        assert (process.returncode == 0) == expect_success, output[-4000:]
        return output

    def count_scheduled_jobs(self, *arguments):
        """Return the number of jobs of each rule in a dry run."""
        rules = re.findall(
            r"^(?:local)?rule (\w+):", self.run_workflow(*arguments, "--dry-run"), re.MULTILINE
        )
        return Counter(rule for rule in rules if rule != "all")

    def read_scores(self):
        return bm.read_scores(self.results / "scores.parquet")
