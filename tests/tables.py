"""Simulated tables for tests, the location of real ones, and a runner for R programs."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from blockmiss.data.encoding import encode_columns
from blockmiss.data.table import Table
from blockmiss.formats.project_root import PROJECT_ROOT

REAL_DATA_DIRECTORY = Path(
    os.environ.get("BLOCKMISS_TEST_DATA", PROJECT_ROOT.parent / "shared" / "data")
)
needs_real_data = pytest.mark.skipif(
    not REAL_DATA_DIRECTORY.is_dir(), reason="the real tables are absent: set BLOCKMISS_TEST_DATA"
)
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R, with mice, is not installed")


def simulate_factor_table(
    subject_count=400, variable_count=12, binary_count=0, missing_rate=0.2, seed=0, factor_count=3
):
    """Return a table from a factor model, and a copy in which `missing_rate` of it is MCAR.

    Both have shape (subject_count, variable_count). The last `binary_count` columns are binary.
    """
    rng = np.random.default_rng(seed)
    factor_scores = rng.normal(size=(subject_count, factor_count))
    loadings = rng.normal(size=(factor_count, variable_count))
    values = factor_scores @ loadings + rng.normal(size=(subject_count, variable_count))
    values[:, variable_count - binary_count :] = values[
        :, variable_count - binary_count :
    ] > rng.normal(size=binary_count)
    complete = pd.DataFrame(values, columns=[f"x{index}" for index in range(variable_count)])
    return complete, complete.mask(rng.random((subject_count, variable_count)) < missing_rate)


def encode_frame(frame):
    """Return the `Dataset` of `frame`."""
    return encode_columns(Table.from_frame(frame))[0]


def run_r_program(program, directory, **frames):
    """Run the R `program` in `directory`, with `frames` as data frames, and return its `result`."""
    for name, frame in frames.items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    read_statements = "".join(
        f'{name} <- read.csv("{name}.csv", na.strings = "");' for name in frames
    )
    script = f'options(digits = 17); {read_statements}\n{program}\nwrite.csv(result, "result.csv")'
    (directory / "program.R").write_text(script)
    process = subprocess.run(
        ["Rscript", "program.R"], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return pd.read_csv(directory / "result.csv", index_col=0)


def build_dictionary(**entries):
    """Return a variable dictionary. Each keyword is a variable, and its value has its columns."""
    return pd.DataFrame([{"variable": name} | entry for name, entry in entries.items()])
