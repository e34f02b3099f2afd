from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import blockmiss as bm
from blockmiss.studies.simulation.oracle import (
    compute_conditional_moments,
    compute_oracle_predictions,
)
from blockmiss.synthesis.histograms import Histogram
from tests.synthesis.test_round_trip import build_known_model
from tests.tables import simulate_factor_table


def generate_paper_dataset(binary_count):
    """Generate 2,000 subjects with strong correlations and `binary_count` binaries per cluster."""
    model = build_known_model(2000, (14, 10))
    correlations = dict.fromkeys(model.paper.correlations, Histogram([-0.2, 0.0, 0.3], [1, 1, 1]))
    clusters = [replace(cluster, binary=binary_count) for cluster in model.paper.clusters]
    parameters = replace(model.paper, correlations=correlations, clusters=clusters)
    return replace(model, paper=parameters).generate()


def generate_copula_dataset():
    """Generate a dataset that has binaries, a skewed variable and a point mass."""
    _, frame = simulate_factor_table(1500, 10, binary_count=3, missing_rate=0.3)
    frame = frame.assign(x0=np.exp(frame["x0"] / 4), x1=frame["x1"].clip(0))
    return bm.fit_model(frame, bm.find_blocks(frame, 2)).generate()


def test_oracle_equals_gaussian_conditional_mean_for_continuous_variables():
    synthetic = generate_paper_dataset(binary_count=0)
    predictions = compute_oracle_predictions(synthetic, "structured", 50)
    covariance = synthetic.covariance
    for subject_index, values in enumerate(synthetic.observed.to_numpy()[:50]):
        is_observed = ~np.isnan(values)
        weights = np.linalg.solve(covariance[is_observed][:, is_observed], values[is_observed])
        expected = covariance[~is_observed][:, is_observed] @ weights
        np.testing.assert_allclose(predictions[~is_observed, subject_index], expected, atol=1e-4)


def test_conditional_moments_match_rejection_sampling_for_censored_variables():
    rng = np.random.default_rng(0)
    covariance = simulate_factor_table(500, 6, factor_count=2)[0].corr().to_numpy()
    # Variable 0 is exactly 0.4, variables 1 to 3 are interval-censored, and 4 and 5 are missing.
    lower = np.array([0.4, 0.2, -np.inf, -0.5, 0, 0])
    upper = np.array([0.4, np.inf, 0.5, 0.8, 0, 0])
    residual_covariance = covariance - np.outer(covariance[0], covariance[0])
    samples = rng.multivariate_normal(
        0.4 * covariance[0], residual_covariance, 1_000_000, check_valid="ignore"
    )
    is_accepted = ((samples > lower) & (samples < upper))[:, 1:4].all(axis=1)
    accepted_samples = samples[is_accepted, 4:]

    means, standard_deviations = compute_conditional_moments(
        covariance, np.arange(6) < 4, lower, upper, needs_variance=np.ones(6, bool)
    )
    np.testing.assert_allclose(means[4:], accepted_samples.mean(axis=0), atol=0.015)
    np.testing.assert_allclose(standard_deviations[4:], accepted_samples.std(axis=0), atol=0.015)


@pytest.mark.parametrize(
    "generate_dataset",
    [partial(generate_paper_dataset, binary_count=3), generate_copula_dataset],
    ids=["paper", "copula"],
)
def test_oracle_has_lowest_squared_error_followed_by_gaussian_method(generate_dataset):
    synthetic = generate_dataset()
    complete, observed = synthetic.complete, synthetic.observed
    scales = np.array([variable.scale for variable in synthetic.truth.variables])
    predictions = compute_oracle_predictions(synthetic, "structured", 2000)
    oracle_errors = (predictions - synthetic.truth.values).T
    is_continuous = ~synthetic.truth.has_classes & (observed.nunique() > 2).to_numpy()
    is_scored = observed.isna().to_numpy() & is_continuous

    mean_excess_losses = {}
    for method in ("mean", "softimpute", "iterative", "gaussian"):
        errors = (bm.impute(observed, method) - complete).to_numpy() / scales
        excess_losses = (errors**2 - oracle_errors**2).sum(axis=1, where=is_scored)
        standard_error = excess_losses.std() / np.sqrt(len(excess_losses))
        assert excess_losses.mean() > -2 * standard_error, method
        mean_excess_losses[method] = excess_losses.mean()
    assert min(mean_excess_losses, key=mean_excess_losses.get) == "gaussian"
