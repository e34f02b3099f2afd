"""The commands on a table of UK Biobank's size: 500,000 subjects of the paper's generator."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from blockmiss.data.frames import to_frame
from blockmiss.synthesis.ukb import build_ukb_model
from tests.benchmarks.harness import run_in_subprocess

PARTITION_COUNT = 20  # Parquet files, so that a tenth of the table is two of them
PARTITION_SIZE = 25_000  # per file: 500,000 in all
FORMULA = "core_1 ~ " + " + ".join(
    [*(f"core_{n}" for n in (2, 3, 4)), *(f"c{c}_{n}" for c in (2, 3) for n in (1, 2, 3))]
)


def write_partitions(directory):
    dataset = (
        build_ukb_model()
        .generate(subjects=PARTITION_COUNT * PARTITION_SIZE)
        .apply_mask("structured")
    )
    partitions = np.arange(PARTITION_COUNT * PARTITION_SIZE).reshape(PARTITION_COUNT, -1)
    for partition, subject_indices in enumerate(partitions):
        frame = to_frame(dataset.select_subjects(subject_indices)).astype("float32").copy()
        frame.assign(id=subject_indices).to_parquet(
            directory / f"{partition:02}.parquet", index=False, use_dictionary=False
        )


def measure_command(arguments, directory):
    start = time.perf_counter()
    command = [sys.executable, "-m", "blockmiss", *arguments, "--id", "id", "--threads", "2"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds = time.perf_counter() - start
    print(
        f"{' '.join(arguments)}: {seconds:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.1f} GB", flush=True
    )


def time_biobank_commands():
    with tempfile.TemporaryDirectory() as directory:
        full_directory, subset_directory = Path(directory, "full"), Path(directory, "tenth")
        full_directory.mkdir()
        subset_directory.mkdir()
        run_in_subprocess(write_partitions, full_directory, threads=2)
        for file in sorted(full_directory.iterdir())[: PARTITION_COUNT // 10]:
            (subset_directory / file.name).hardlink_to(file)
        measure_command(["regress", "full", FORMULA, "-m", "20"], directory)
        for method in ("iterative", "gaussian"):
            for table in ("tenth", "full"):
                measure_command(
                    ["impute", table, "--method", method, "-o", "imputed.parquet"], directory
                )
