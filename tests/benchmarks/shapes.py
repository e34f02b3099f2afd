"""Each feature through each interface, on table shapes that no other benchmark covers."""

import os
import sys
import tempfile
import time
from pathlib import Path
from subprocess import STDOUT, check_output

import numpy as np
import pandas as pd
import yaml

import blockmiss as bm
from tests.benchmarks.harness import run_in_subprocess
from tests.tables import REAL_DATA_DIRECTORY, simulate_factor_table

THREADS = 2
STUDY = {"replicates": 1, "methods": ["mean", "iterative"], "oracle": {"subjects": 0}}
STUDY["iterative"] = {"k": [10], "selection": ["mixed"]}


def simulate_block_missing(subject_count, variable_count, binary=0, levels=0):
    """Return a table that is 10% MCAR, with two blocks of columns missing for 20% of rows."""
    rng = np.random.default_rng(7)
    _, frame = simulate_factor_table(
        subject_count, variable_count, binary, missing_rate=0.1, seed=7, factor_count=8
    )
    frame = frame.round(3)
    for block in (1, 2):
        frame.iloc[rng.random(subject_count) < 0.2, block::3] = np.nan
    for name in frame.columns[::2] if levels else ():
        frame[name] = pd.qcut(frame[name], levels, [f"level {i}" for i in range(levels)])
    return frame


def read_nhanes():
    frame = pd.read_parquet(REAL_DATA_DIRECTORY / "nhanes_2015/cohort_adults.parquet")
    return frame.drop(columns="SEQN")


SHAPES = {
    "small": lambda: simulate_block_missing(200, 10),
    "tall": lambda: simulate_block_missing(500_000, 30),
    "wide": lambda: simulate_block_missing(1000, 10_000),
    "binary": lambda: simulate_block_missing(10_000, 300, binary=285),
    "categories": lambda: simulate_block_missing(10_000, 60, levels=30),
    "nhanes": read_nhanes,
}
FUNCTIONS = {
    "auto": lambda frame: bm.impute(frame),
    "gaussian": lambda frame: bm.impute(frame, "gaussian"),
    "Imputer": lambda frame: bm.Imputer().fit(frame).transform_with_details(frame),
    "iterative": lambda frame: bm.impute(frame, "iterative"),
    "softimpute": lambda frame: bm.impute(frame, "softimpute"),
    "siims": lambda frame: bm.multiply_impute(frame, m=2, iterations=1)[0],
    "twin": lambda frame: bm.fit_model(frame, bm.find_blocks(frame, 3)).generate().observed,
}
COMMANDS = {
    "init": "init table.csv --id id",
    "impute": "impute -o filled.csv",
    "run filled": f"run filled --cores {THREADS}",
    "impute -m": "impute -o long.csv -m 2 --method pmm --set iterations=1",
    "run": f"run --cores {THREADS}",
}


def time_call(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def print_time(feature, seconds):
    print(f"    {feature}: {seconds:.3g} s", flush=True)


def select_features(features):
    """Return the entries named in the comma-separated variable FEATURES, or all."""
    selected = os.environ.get("FEATURES", ",".join(features)).split(",")
    return {name: features[name] for name in features if name in selected}


def time_functions(path):
    for function in select_features(FUNCTIONS).values():
        function(simulate_block_missing(300, 12, binary=3))
    frame, seconds = time_call(bm.read_table, path, id="id")
    print_time("Python, read", seconds)
    for name, function in select_features(FUNCTIONS).items():
        print_time(f"Python, {name}", time_call(function, frame)[1])


def time_commands(directory):
    for name, arguments in select_features(COMMANDS).items():
        command = [sys.executable, "-m", "blockmiss", *arguments.split()]
        print_time(
            f"blockmiss {name}", time_call(check_output, command, cwd=directory, stderr=STDOUT)[1]
        )
        config = Path(directory, "blockmiss.yaml")
        config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | STUDY))


def time_shapes():
    """Time the shapes named in the comma-separated variable SHAPES, or all."""
    for name in os.environ.get("SHAPES", ",".join(SHAPES)).split(","):
        with tempfile.TemporaryDirectory() as directory:
            frame, path = SHAPES[name](), Path(directory, "table.csv")
            frame.rename_axis("id").to_csv(path)
            print(f"{name}, {frame.shape}, two threads", flush=True)
            run_in_subprocess(time_functions, path, threads=THREADS)
            time_commands(directory)
