"""`auto` and `gaussian` compared with other imputers, on masked cells of real tables."""

import os
import warnings

import numpy as np
import pandas as pd

import blockmiss as bm
from blockmiss.data.encoding import encode_columns
from blockmiss.data.table import Table
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.numerics.bits import unpack_bits
from blockmiss.pipeline.config import build_read_options, read_yaml, resolve_config
from tests.benchmarks.harness import time_function, time_program, time_r_code
from tests.tables import REAL_DATA_DIRECTORY

ADULTS = {"path": REAL_DATA_DIRECTORY / "nhanes_2015/cohort_adults.parquet", "id": "SEQN"}
COMPARISON_SHAPE = (1000, 40)  # an evenly spaced subset, since the other imputers are slow
MIN_MASKED_COUNT = 30  # cells, below which a variable's error is too noisy to score


def run_blockmiss(frame, method):
    entries = {"variable": frame.columns, "missing_codes": "none", "only_if": "always"}
    return bm.impute(frame, method, dictionary=pd.DataFrame(entries))


def run_iterative_imputer(frame):
    """Run to the default tolerance or limit of ten sweeps."""
    from sklearn.impute import IterativeImputer

    warnings.simplefilter("ignore")
    limits = {"min_value": frame.min(), "max_value": frame.max()}
    return IterativeImputer(skip_complete=True, random_state=0, **limits).fit_transform(frame)


def run_miceforest(frame):
    """Run three iterations, as its manual advises, predicting without mean matching."""
    from miceforest import ImputationKernel

    warnings.simplefilter("ignore")
    kernel = ImputationKernel(frame, mean_match_candidates=0, random_state=1)
    kernel.mice(3, num_threads=1)
    return kernel.complete_data()


def time_hyperimpute(frame):
    """Run in the interpreter that HYPERIMPUTE_PYTHON names, since it needs an older pandas."""
    program = """
import time, warnings, pandas as pd
from hyperimpute.plugins.imputers import Imputers
warnings.simplefilter("ignore")
frame, imputer, start = pd.read_csv("in.csv"), Imputers().get("hyperimpute"), time.perf_counter()
imputer.fit_transform(frame).to_csv("out.csv", index=False)
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(time.perf_counter() - start, peak)
"""
    return time_program([os.environ["HYPERIMPUTE_PYTHON"]], program, frame)


def time_miss_forest(frame):
    """Run to the default stopping criterion, with binary variables as factors."""
    setup_code = "library(missForest); two <- sapply(x, function(v) all(v %in% c(0, 1, NA)))"
    setup_code += "; x[two] <- lapply(x[two], factor); set.seed(1)"
    return time_r_code(setup_code, "filled <- missForest(x)$ximp", "filled", frame)


def read_truth(options):
    """Return the numeric and binary variables, and the mask of nonstructural missingness."""
    table = encode_columns(Table.from_files(**options))[0]
    table = table.select_variables(np.flatnonzero([v.feature_count == 1 for v in table.variables]))
    truth = pd.DataFrame(table.values.T.astype(float)).add_prefix("v")
    return truth, pd.DataFrame(
        unpack_bits(table.missing, table.subject_count).T, columns=truth.columns
    )


def mask_cells(truth, missing, seed=1):
    """Mask 40% of the rows by other rows' patterns, or 15% of the cells at random."""
    rng, row_count = np.random.default_rng(seed), len(truth)
    pattern_mask = missing.to_numpy()[rng.integers(row_count, size=row_count)] & (
        rng.random((row_count, 1)) < 0.4
    )
    return {
        "patterns": truth.mask(pattern_mask),
        "random": truth.mask(rng.random(truth.shape) < 0.15),
    }


def format_errors(imputed, frame, truth):
    """Format the scaled MSEs of variables with over 10 values, and the binaries' error rate."""
    imputed = pd.DataFrame(np.asarray(imputed), columns=truth.columns)
    is_masked = frame.isna() & truth.notna()
    is_scored, distinct_counts = is_masked.sum() >= MIN_MASKED_COUNT, truth.nunique()
    errors, baseline_errors = (
        ((estimates - truth) ** 2).where(is_masked).mean() for estimates in (imputed, frame.mean())
    )
    scaled = (errors / baseline_errors)[is_scored & (distinct_counts > 10)]
    is_misclassified = ((imputed - truth).abs() > 0.5).where(is_masked).astype(float)
    error_rates = is_misclassified.mean()[is_scored & (distinct_counts == 2)]
    return (
        f"capped mean {scaled.clip(upper=2).mean():.3f}, median {scaled.median():.3f}, "
        f"{(scaled > 1.2).mean():.1%} of {len(scaled)} over 1.2, "
        f"binaries {error_rates.mean():.2%} wrong"
    )


def get_table_options():
    """TABLE=2003 or TABLE=2017 selects another NHANES cycle than the adults of 2015-16."""
    files = sorted((REAL_DATA_DIRECTORY / "nhanes_2003").glob("*.xpt.gz"))
    return {
        "2003": {"path": files, "id": "SEQN", "dictionary": os.environ.get("DICTIONARY")},
        "2017": build_read_options(resolve_config(read_yaml(PROJECT_ROOT / "config/nhanes.yaml"))),
    }.get(os.environ.get("TABLE", ""), ADULTS)


def measure_accuracy():
    truth, missing = read_truth(get_table_options())
    for mechanism, frame in mask_cells(truth, missing).items():
        for method in ("auto", "gaussian", "iterative"):
            measurement = time_function(
                run_blockmiss, frame, method, warm_up=(frame.iloc[:300, :20], method), threads=2
            )
            errors = format_errors(measurement.result, frame, truth)
            print(f"{frame.shape}, {mechanism}, {method}: {errors}; {measurement}", flush=True)


def compare_imputers():
    """Imports and compilation are excluded from every method's time."""
    truth, missing = read_truth(get_table_options())
    row_indices = np.linspace(0, len(truth) - 1, COMPARISON_SHAPE[0]).astype(int)
    sample = truth.iloc[row_indices]
    usable = sample.columns[
        (sample.count() > 0.1 * len(sample))
        & (sample.apply(pd.Series.value_counts, normalize=True).max() < 0.95)
    ]
    columns = usable[np.linspace(0, len(usable) - 1, COMPARISON_SHAPE[1]).astype(int)]
    truth, missing = (
        table.iloc[row_indices][columns].reset_index(drop=True) for table in (truth, missing)
    )
    small = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4))).add_prefix("v")
    small = small.assign(v0=1.0 * (small["v1"] > 0)).mask(small > 1.2)
    compared_methods = {
        "auto": lambda frame: time_function(run_blockmiss, frame, "auto", warm_up=(small, "auto")),
        "gaussian": lambda frame: time_function(
            run_blockmiss, frame, "gaussian", warm_up=(small, "gaussian")
        ),
        "IterativeImputer": lambda frame: time_function(
            run_iterative_imputer, frame, warm_up=(small,)
        ),
        "miceforest": lambda frame: time_function(run_miceforest, frame, warm_up=(small,)),
        "missForest": time_miss_forest,
    } | ({"hyperimpute": time_hyperimpute} if "HYPERIMPUTE_PYTHON" in os.environ else {})
    for mechanism, frame in mask_cells(truth, missing).items():
        for name, time_method in compared_methods.items():
            measurement = time_method(frame)
            errors = format_errors(measurement.result, frame, truth)
            print(f"{frame.shape}, {mechanism}, {name}: {errors}; {measurement}", flush=True)
