"""Timing implementations one at a time, each in a new process with the same thread count."""

import multiprocessing
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from blockmiss.numerics.threads import use_threads


@dataclass
class Timing:
    """A call's return value, wall-clock time and peak resident memory."""

    result: object
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB"


def _read_peak_megabytes():
    """Read VmHWM, which, unlike `ru_maxrss`, is not inherited across exec."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _time_in_current_process(function, arguments, warm_up, repeats, threads):
    if warm_up is not None:
        function(*warm_up)
    durations = []
    with use_threads(threads):
        for _ in range(repeats):
            start_time = time.perf_counter()
            result = function(*arguments)
            durations.append(time.perf_counter() - start_time)
    return Timing(result, min(durations), _read_peak_megabytes())


def run_in_subprocess(function, *arguments, threads=1):
    """Return `function(*arguments)`, run in a spawned process with `threads` BLAS threads."""
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def time_function(function, *arguments, warm_up=None, repeats=1, threads=1):
    """Return the fastest of `repeats` calls of `function(*arguments)` in a new process.

    An untimed call with the arguments `warm_up` comes first, to exclude imports and compilation.
    """
    return run_in_subprocess(
        _time_in_current_process, function, arguments, warm_up, repeats, threads, threads=threads
    )


def time_r_code(setup_code, timed_code, result_expression, frame):
    """Run R code with `frame` as `x`. `result_expression` is the data frame to return."""
    program = f"""x <- read.csv("in.csv"); {setup_code}
        seconds <- system.time({{ {timed_code} }})[["elapsed"]]
        peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
        write.csv({result_expression}, "out.csv", row.names = FALSE)
        cat(seconds, gsub("[^0-9]", "", peak))"""
    return time_program(["Rscript"], program, frame)


def time_program(interpreter, program, frame):
    """Run the source text `program` on one thread with the command `interpreter`.

    `program` reads `frame` from in.csv, writes its result to out.csv, and finally prints its
    elapsed seconds and peak memory in kilobytes.
    """
    thread_variables = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "R_RANGER_NUM_THREADS")
    environment = os.environ | dict.fromkeys(thread_variables, "1")
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(Path(directory, "in.csv"), index=False)
        Path(directory, "program").write_text(program)
        output = subprocess.check_output(
            [*interpreter, "program"], cwd=directory, env=environment, text=True
        )
        seconds, kilobytes = map(float, output.split()[-2:])
        return Timing(pd.read_csv(Path(directory, "out.csv")), seconds, kilobytes * 1024 / 1e6)


def print_comparison(description, timing, peer_name, peer_timing, agreement):
    """Print blockmiss's `timing`, the peer's, the speedup, and the text `agreement`."""
    speedup = peer_timing.seconds / timing.seconds
    timings = f"blockmiss {timing}; {peer_name} {peer_timing}"
    print(f"{description}: {timings}; {speedup:.3g}×. {agreement}", flush=True)
