"""Multiple imputation compared with R's mice: speed, and bias and coverage on the same samples."""

import numpy as np
import pandas as pd

import blockmiss as bm
from blockmiss.numerics.streams import create_rng
from blockmiss.studies.siims.sample import fit_least_squares
from blockmiss.studies.siims.small import draw_sample
from tests.benchmarks.harness import print_comparison, time_function, time_r_code
from tests.tables import REAL_DATA_DIRECTORY, simulate_factor_table

# mice's name for each blockmiss method.
MICE_METHODS = {"pmm": "pmm", "cart": "cart", "mice_forest": "rf"}
# Loads the packages and runs mice once, so that neither is timed.
R_SETUP_CODE = (
    "suppressMessages({library(mice); library(ranger)}); invisible(mice(head(x, 200), m "
    "= 1, maxit = 1, method = 'rf', printFlag = FALSE))"
)
REPLICATE_COUNT = 100


def impute_with_blockmiss(frame, method, options):
    """Build every completed table, as the timed R code does, and return the first."""
    return list(bm.multiply_impute(frame, method, **options))[0]


def time_blockmiss(frame, method, options, **timing_options):
    warm_up = (frame.iloc[:200, :3], method, options)
    return time_function(
        impute_with_blockmiss, frame, method, options, warm_up=warm_up, **timing_options
    )


def time_mice(frame, method, m, iterations):
    code = (
        f"draws <- complete(mice(x, m = {m}, maxit = {iterations}, method = '{method}', "
        "printFlag = FALSE), 'all')"
    )
    return time_r_code(R_SETUP_CODE, code, "draws[[1]]", frame)


def compute_imputed_sd(completed, observed):
    """Return the standard deviation of the imputed values, averaged over the columns."""
    return completed.where(observed.isna()).std().mean()


def compare_mice_speed():
    small_frame = draw_sample("linear", 1000, create_rng(1)).observed
    for name, frame, m, iterations in [
        ("the small study", small_frame, 5, 5),
        ("5,000 × 50", simulate_factor_table(5000, 50)[1], 2, 2),
    ]:
        mice_timings = {method: time_mice(frame, method, m, iterations) for method in ("pmm", "rf")}
        comparisons = [("pmm", {}, "pmm"), ("mice_forest", {}, "rf")]
        if frame is small_frame:
            comparisons += [("siims", {"use_bart": use_bart}, "rf") for use_bart in (False, True)]
        for method, method_options, mice_method in comparisons:
            options = method_options | {"m": m, "iterations": iterations, "k": None}
            timing = time_blockmiss(frame, method, options, repeats=3)
            mice_timing = mice_timings[mice_method]
            print_comparison(
                f"{method} {method_options or ''} on {name}, m = {m}, {iterations} iterations",
                timing,
                f"mice's {mice_method}",
                mice_timing,
                f"SD of the imputed values {compute_imputed_sd(timing.result, frame):.2f} "
                f"against {compute_imputed_sd(mice_timing.result, frame):.2f}.",
            )


def estimate_with_blockmiss(samples, method):
    tables = []
    for seed, sample in enumerate(samples):
        draws = bm.multiply_impute(sample.observed, method, iterations=5, seed=seed, threads=1)
        tables.append(bm.pool(fit_least_squares(frame, ["X", "Z"]) for frame in draws))
    return pd.concat(tables)


def estimate_with_mice(samples, method):
    stacked = pd.concat(
        sample.observed.assign(sample=index) for index, sample in enumerate(samples)
    )
    code = f"""fits <- lapply(split(x[1:3], x$sample), function(d) summary(pool(with(
        mice(d, method = '{method}', printFlag = FALSE), lm(Y ~ X + Z))), conf.int = TRUE))"""
    setup_code = "suppressMessages(library(mice)); set.seed(1)"
    estimates = time_r_code(setup_code, code, "do.call(rbind, fits)", stacked).result
    return estimates.rename(columns={"2.5 %": "lower", "97.5 %": "upper"})


def compute_replicate_measures(estimates, truth):
    """Return the errors and coverage indicators, each of shape (replicate_count, term_count)."""
    estimate, lower, upper = (
        estimates[column].to_numpy().reshape(-1, len(truth))
        for column in ("estimate", "lower", "upper")
    )
    return {"bias": estimate - truth, "coverage": 1.0 * ((lower < truth) & (truth < upper))}


def compare_mice_estimates():
    samples = [
        draw_sample("linear", 1000, create_rng(1, "agreement", replicate))
        for replicate in range(REPLICATE_COUNT)
    ]
    truth = samples[0].truth.to_numpy()
    for method, mice_method in MICE_METHODS.items():
        mice_measures = compute_replicate_measures(estimate_with_mice(samples, mice_method), truth)
        measures = compute_replicate_measures(estimate_with_blockmiss(samples, method), truth)
        for name, values in measures.items():
            mice_values = mice_measures[name]
            paired_mcse = (values - mice_values).std(axis=0, ddof=1) / np.sqrt(REPLICATE_COUNT)
            print(
                f"{method}, {name} of (intercept, X, Z): blockmiss {values.mean(axis=0).round(3)}, "
                f"mice {mice_values.mean(axis=0).round(3)}, "
                f"MCSE of the difference {paired_mcse.round(3)}",
                flush=True,
            )


def time_siims_on_nhanes():
    adults = bm.read_table(REAL_DATA_DIRECTORY / "nhanes_2015/cohort_adults.parquet", id="SEQN")
    incomplete = adults.loc[:, adults.isna().mean().between(0.01, 0.7)]
    frame = incomplete.sample(5000, random_state=1).sample(100, axis=1, random_state=1)
    timing = time_blockmiss(frame, "siims", {"m": 5, "iterations": 5}, threads=2)
    print(
        f"SIIMS on 5,000 × 100 of NHANES, {frame.isna().mean().mean():.0%} missing, "
        f"m = 5, 5 iterations, two threads: {timing}"
    )
