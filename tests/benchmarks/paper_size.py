"""Imputation jobs at the size of the paper's synthetic datasets, and at ten times the subjects."""

import functools
import tempfile
import time

import numpy as np

from blockmiss.imputation.lookup import build_single_method
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.predictors import select_predictors
from blockmiss.numerics.bits import unpack_bits
from blockmiss.numerics.streams import derive_seed
from blockmiss.studies.simulation.losses import evaluate_method
from blockmiss.studies.simulation.measures import compute_measures
from blockmiss.synthesis.datasets import load_masked_dataset
from blockmiss.synthesis.ukb import build_ukb_model
from tests import references
from tests.benchmarks.harness import Timing, print_comparison, run_in_subprocess, time_function

# The default of the iterative method.
SWEEP_COUNT = 3
# The reference loop is slow, so it is timed on every 60th variable and extrapolated.
VARIABLE_STRIDE = 60


def save_synthetic_dataset(directory, subject_count):
    """Write the first replicate of config/paper.yaml to `directory`."""
    build_ukb_model().generate(seed=derive_seed(1, "twin", 1), subjects=subject_count).save(
        directory
    )


@functools.cache
def create_dataset_directory(subject_count=46_471):
    """Return a `TemporaryDirectory` with the dataset. The cache keeps it until exit."""
    directory = tempfile.TemporaryDirectory()
    run_in_subprocess(save_synthetic_dataset, directory.name, subject_count, threads=2)
    return directory


def compute_structured_losses(dataset, method, options):
    """Impute the structured missingness of `dataset` by `method`, and return the losses."""
    return evaluate_method(
        build_single_method(method, options),
        dataset.apply_mask("structured"),
        dataset.masks["structured"],
        dataset.blocks["structured"],
    )


def run_iterative_job(directory, k):
    """Run one job, including its pairwise statistics. Return the variables' MSEs and CPU time."""
    dataset = load_masked_dataset(directory)
    losses = compute_structured_losses(dataset, "iterative", {"k": k, "selection": "correlation"})
    cell_counts, _, squared_errors = losses.sums.sum(axis=0).T
    mse = np.where(dataset.truth.has_classes, np.nan, squared_errors / np.maximum(cell_counts, 1))
    return mse, losses.core_seconds


def run_reference_loop(directory, k):
    """Return the extrapolated seconds of a scikit-learn loop, and its MSEs after one sweep."""
    dataset = load_masked_dataset(directory)
    matrix = FeatureMatrix.from_dataset(dataset.apply_mask("structured"))
    targets = np.flatnonzero(matrix.missing.any(axis=1))
    sampled_targets = targets[::VARIABLE_STRIDE]
    predictor_sets = select_predictors(matrix, sampled_targets, k, "correlation")
    table = np.asfortranarray(matrix.values.T, np.float64)
    mse_by_target = {}
    start_time = time.perf_counter()
    for target, predictors in zip(sampled_targets, predictor_sets, strict=True):
        is_observed = unpack_bits(matrix.observed[target], matrix.subject_count)
        design, response = table[:, predictors], table[is_observed, target]
        if matrix.is_indicator[target]:
            model = references.LogisticRegression().fit(design[is_observed], response > 0)
            model.predict(design[~is_observed])
        else:
            model = references.BayesianRidge().fit(design[is_observed], response)
            errors = (
                model.predict(design[~is_observed]) - dataset.truth.values[target, ~is_observed]
            )
            mse_by_target[target] = np.mean(errors**2)
    seconds = time.perf_counter() - start_time
    return seconds * SWEEP_COUNT * len(targets) / len(sampled_targets), mse_by_target


def run_paper_size_benchmark():
    directory = create_dataset_directory().name
    timing = time_function(run_iterative_job, directory, 150)
    reference = time_function(run_reference_loop, directory, 150)
    reference_seconds, reference_mse = reference.result
    print_comparison(
        "Iterative, 46,471 × 2,512, k = 150",
        timing,
        "a scikit-learn loop, scaled up,",
        Timing(None, reference_seconds, reference.megabytes),
        f"Median MSE on the sample {np.median(timing.result[0][list(reference_mse)]):.3f}, against "
        f"{np.median(list(reference_mse.values())):.3f} after the loop's one sweep. The time of "
        "blockmiss includes the pairwise correlations; the loop's does not.",
    )


def run_scaling_benchmark():
    directory = create_dataset_directory().name
    serial, parallel = (
        time_function(run_iterative_job, directory, 50, threads=count) for count in (1, 2)
    )
    max_difference = np.nanmax(np.abs(serial.result[0] - parallel.result[0]))
    print_comparison(
        "Iterative, 46,471 × 2,512, k = 50, two threads",
        parallel,
        "one thread",
        serial,
        f"MSEs differ by {max_difference:.1g}.",
    )
    large = time_function(run_iterative_job, create_dataset_directory(465_000).name, 50)
    print(
        f"The same with 465,000 subjects, one thread: {large}; "
        f"{large.seconds / serial.seconds:.3g}× the time."
    )


def compute_scattered_mse(directory, method, options):
    """Return each cluster's median MSE in the missing cells outside blocks."""
    dataset = load_masked_dataset(directory)
    losses = compute_structured_losses(dataset, method, options)
    metrics = compute_measures(losses, dataset.truth.variables, dataset.clusters)
    return (
        metrics.query("cells == 'scattered'").groupby("cluster")["mse"].median().round(3).to_dict()
    )


def run_gaussian_size_benchmark():
    timing = time_function(
        compute_scattered_mse, create_dataset_directory().name, "gaussian", {}, threads=2
    )
    print(f"Gaussian copula, 46,471 × 2,512, two threads: {timing}")
    print(f"    median MSE outside blocks: {timing.result}")
