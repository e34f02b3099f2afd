"""The paper's generator: sampling from known parameters, and estimating them again."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import blockmiss as bm
from blockmiss.numerics.bits import count_bits, unpack_bits
from blockmiss.synthesis.estimation import fit_beta_distribution
from blockmiss.synthesis.histograms import Histogram
from blockmiss.synthesis.propensity import calibrate_logits, calibrate_probabilities
from blockmiss.synthesis.ukb import build_ukb_model, load_published_parameters
from tests.tables import simulate_factor_table


def build_known_model(subject_count=12_000, cluster_sizes=(120, 80)):
    """Return the UK Biobank model, with these sizes for the cohort and for clusters 2 and 3."""
    parameters = load_published_parameters() | {"subjects": subject_count, "shared_core": 2}
    for label, size in zip((2, 3), cluster_sizes, strict=True):
        parameters["clusters"][label].update(variables=size, binary=4, core=8)
    return build_ukb_model(parameters)


@pytest.mark.parametrize("seed", range(3))
def test_estimation_recovers_the_generating_model(seed):
    true_model = build_known_model()
    synthetic = true_model.generate(seed=seed)
    noise = np.random.default_rng(seed).normal(size=(true_model.subjects, 30))
    frame = synthetic.observed.join(pd.DataFrame(noise).add_prefix("noise"))
    blocks = bm.find_blocks(frame, clusters=3)
    true_labels = pd.Series(np.append(synthetic.clusters, [0] * 30), frame.columns)
    assert adjusted_rand_score(true_labels[blocks.names], blocks.labels) >= 0.95
    fitted = bm.fit_model(frame, blocks, generator="paper").paper
    for expected, actual in zip(true_model.paper.clusters, fitted.clusters, strict=True):
        realised_rate = (
            count_bits(synthetic.blocks["structured"][synthetic.clusters == expected.label][0])
            / true_model.subjects
        )
        assert actual.structured_rate == pytest.approx(realised_rate, abs=0.01)
        assert max(point["auc"] for point in actual.lasso) == pytest.approx(expected.auc, abs=0.02)
        assert {fitted.core[index] for index in actual.core_variables} <= set(true_model.paper.core)
        rng = np.random.default_rng(0)
        samples = [
            fit_beta_distribution(rng.beta(expected.alpha, expected.beta, expected.variables))
            for _ in range(2000)
        ]
        lower_bounds, upper_bounds = np.quantile(samples, [0.001, 0.999], axis=0)
        assert (
            (lower_bounds < (actual.alpha, actual.beta))
            & ((actual.alpha, actual.beta) < upper_bounds)
        ).all()


def test_stored_covariance_matches_the_data_after_a_large_projection():
    true_model = build_known_model(40_000, (30, 20))
    histograms = dict.fromkeys(
        true_model.paper.correlations, Histogram([-0.4, 0.0, 0.4], [1, 1, 1])
    )
    synthetic = replace(
        true_model, paper=replace(true_model.paper, correlations=histograms)
    ).generate(seed=1)
    is_continuous = ~synthetic.truth.has_classes
    sample_covariance = np.cov(synthetic.complete.loc[:, is_continuous].T)
    assert np.abs(
        sample_covariance - synthetic.covariance[np.ix_(is_continuous, is_continuous)]
    ).max() < 5 * np.sqrt(2 / 40_000)
    assert synthetic.projection["rms_change"] > 0.1


def test_mcar_control_has_the_same_values_and_cluster_missing_rates():
    synthetic = build_known_model(5000, (30, 20)).generate(seed=2)
    structured, control = synthetic.observed, synthetic.masked("mcar")
    pd.testing.assert_frame_equal(control, synthetic.complete.mask(control.isna()))
    for label in (0, 2, 3):
        rates = control.loc[:, synthetic.clusters == label].isna().mean()
        assert (
            np.abs(
                rates - structured.loc[:, synthetic.clusters == label].isna().mean().mean()
            ).max()
            < 0.03
        )


def test_mnar_blocks_depend_on_the_masked_values_at_the_same_rate():
    synthetic = build_known_model(20_000, (30, 20)).generate(seed=3, mnar=1.5)
    variable_indices = np.flatnonzero((synthetic.clusters == 2) & ~synthetic.truth.has_classes)
    total = synthetic.truth.values[variable_indices].sum(axis=0)
    blocks = {
        name: unpack_bits(synthetic.blocks[name][variable_indices[0]], 20_000)
        for name in ("structured", "mnar")
    }
    assert (
        roc_auc_score(blocks["structured"], total)
        < 0.56
        < 0.74
        < roc_auc_score(blocks["mnar"], total)
    )
    assert blocks["mnar"].mean() == pytest.approx(0.26, abs=0.01)


@pytest.mark.parametrize(("rate", "target_auc"), [(0.26, 0.71), (0.02, 0.95), (0.7, 0.5)])
def test_calibration_matches_the_target_rate_and_auc(rate, target_auc):
    rng = np.random.default_rng(0)
    predictor = rng.normal(size=100_000)
    probabilities = calibrate_probabilities(calibrate_logits(predictor, rate, target_auc), rate)
    assert probabilities.mean() == pytest.approx(rate)
    assert roc_auc_score(rng.random(100_000) < probabilities, predictor) == pytest.approx(
        target_auc, abs=0.006
    )


def test_calibration_matches_the_rate_for_a_constant_predictor():
    np.testing.assert_allclose(
        calibrate_probabilities(calibrate_logits(np.zeros(50), 0.3, 0.8), 0.3), 0.3
    )


def test_beta_fit_matches_the_moments_or_at_least_the_mean():
    rates = np.random.default_rng(0).beta(2, 5, 500)
    assert stats.beta(*fit_beta_distribution(rates)).stats() == pytest.approx(
        (rates.mean(), rates.var())
    )
    for degenerate_rates in ([0.3], [0.0, 1.0], [0.2, 0.2]):
        alpha, beta = fit_beta_distribution(np.array(degenerate_rates))
        assert alpha > 0
        assert alpha / (alpha + beta) == pytest.approx(np.mean(degenerate_rates))


def test_histograms_contain_latent_correlations_for_continuous_and_binary_variables():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(8000, 12)) + rng.normal(size=(8000, 1))
    frame = pd.DataFrame(np.hstack([latent[:, :6], latent[:, 6:] > 0.5])).add_prefix("x")
    frame.iloc[:2000, 6:] = np.nan
    histograms = bm.fit_model(frame, bm.find_blocks(frame, 2)).paper.correlations
    for pair_key in ("0-0", "0-1", "1-1"):
        assert np.dot(
            histograms[pair_key].centers, histograms[pair_key].probabilities
        ) == pytest.approx(0.5, abs=0.02)


def test_parameters_based_on_fewer_than_min_subjects_are_suppressed():
    frame = simulate_factor_table(300, 8, missing_rate=0)[0].assign(rare=1.0 * (np.arange(300) < 2))
    frame.iloc[290:296, 4:] = np.nan
    cluster = bm.fit_model(frame, bm.find_blocks(frame, 2)).paper.clusters[0]
    assert (cluster.structured_rate, cluster.alpha) == (0, 0)
    assert cluster.prevalences == [pytest.approx(10 / 294, abs=1e-6)]
