import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import ElasticNet
from sklearn.metrics import adjusted_rand_score, brier_score_loss
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import blockmiss as bm
from blockmiss.imputation.conditional_models import bart, glm, pmm, siims
from blockmiss.imputation.conditional_models.criteria import (
    compute_crps,
    compute_pseudo_mse,
    fit_expected_histogram,
)
from blockmiss.imputation.conditional_models.data import ConditionalData, Support, WarmStart
from blockmiss.imputation.conditional_models.hazards import select_hazard_components
from blockmiss.imputation.conditional_models.linear_algebra import compute_gram_matrix
from blockmiss.imputation.conditional_models.nonlinear_terms import select_mean_terms
from blockmiss.imputation.conditional_models.propensity import append_propensity
from blockmiss.numerics import elastic_net
from blockmiss.numerics.bart import sample_bart
from blockmiss.numerics.posterior import sample_linear_posterior
from blockmiss.numerics.trees import grow_tree
from tests.tables import simulate_factor_table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_data(design, target, class_count=0, **support):
    """The subjects beyond those of `target` are to be imputed."""
    design = np.ascontiguousarray(design, np.float32)
    return ConditionalData(
        design[:, : len(target)].copy(),
        target.astype(float),
        design[:, len(target) :].copy(),
        Support(class_count, **support),
        np.zeros(len(design), bool),
        np.random.default_rng(1),
    )


@pytest.mark.parametrize("class_count", [0, 3])
def test_trees_partition_as_scikit_learns_do(rng, class_count):
    bins = rng.integers(0, 200, (4, 500)).astype(np.uint8)
    signal = np.sin(bins[0] / 30) + bins[1] / 100 + rng.normal(0, 0.3, 500)
    data = build_data(bins, np.digitize(signal, [0.5, 1.5]) if class_count else signal, class_count)
    subjects = np.arange(500, dtype=np.uint32)
    leaves, _ = grow_tree(
        bins, data.standardized_target, class_count, subjects, 4, 25, 50, 0.0, rng
    )
    reference = (DecisionTreeClassifier if class_count else DecisionTreeRegressor)(
        min_samples_leaf=25, random_state=0
    )
    assert adjusted_rand_score(leaves, reference.fit(bins.T, data.target).apply(bins.T)) > 0.98


def test_the_linear_posterior_is_least_squares_with_its_covariance(rng):
    from statsmodels.api import OLS, add_constant

    design = rng.normal(size=(3, 200))
    data = build_data(design, design[0] - design[1] + rng.normal(size=200))
    fit, drawn, _ = sample_linear_posterior(
        compute_gram_matrix(data.target, data.design), 0.0, 40_000, rng
    )
    reference = OLS(data.target, add_constant(design.T)).fit()
    np.testing.assert_allclose(fit, reference.params, atol=1e-4)
    np.testing.assert_allclose(np.cov(drawn.T), reference.cov_params(), atol=2e-4)


def test_the_elastic_net_matches_scikit_learn_and_finds_planted_terms(rng):
    design = rng.normal(size=(20, 600)) + rng.normal(size=600)
    target = design[0] - design[5] + rng.normal(size=600)
    covariance, slopes, free = np.cov(target, design, ddof=0), np.zeros(20), np.zeros(20, bool)
    elastic_net._run_coordinate_descent(
        covariance[1:, 1:].copy(), free, 0.1, 0.2, slopes, covariance[0, 1:].copy()
    )
    np.testing.assert_allclose(
        slopes, ElasticNet(0.1, l1_ratio=0.2, tol=1e-9).fit(design.T, target).coef_, atol=5e-3
    )
    chosen = elastic_net.select_elastic_net_terms(
        np.array([compute_gram_matrix(target[fold::5], design[:, fold::5]) for fold in range(5)]),
        np.arange(20) == 19,
    )
    assert chosen[[0, 5, 19]].all()
    assert not chosen.all()


def test_matching_draws_evenly_from_the_five_nearest(rng):
    x = np.append(np.arange(100.0), 40.2)
    values, counts = np.unique(
        pmm.Pmm().draw(build_data(x[None] / 30, x[:100]), rng, 2000), return_counts=True
    )
    assert values.tolist() == [38, 39, 40, 41, 42]
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("learner", [glm.Glm(), bart.Bart()])
def test_predictive_distributions_are_calibrated(rng, learner):
    design = rng.normal(size=(3, 3000))
    mean = design[0] + (np.abs(design[1]) if isinstance(learner, bart.Bart) else design[1])
    y = mean + rng.normal(0, 0.5, 3000)
    draws = learner.draw(build_data(design, y[:2000]), rng, 99)
    assert stats.kstest((draws < y[2000:]).mean(axis=0), "uniform").statistic < 0.06
    probabilities = stats.norm.cdf(mean - 0.5)
    outcome = rng.random(3000) < probabilities
    draws = learner.draw(build_data(design, outcome[:2000], 2), rng, 200)
    assert np.abs(draws.mean(axis=0) - probabilities[2000:]).mean() < 0.06


def test_bart_predicts_as_well_as_stochtree(rng):
    from stochtree import BARTModel

    x = rng.random((5, 1500))
    mean = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    data = build_data(x, (mean + rng.normal(size=1500))[:1000])
    fits, residual_sds = sample_bart(
        data.bins, data.target.astype("f4"), False, 14.0, 50, 100, 30, rng
    )
    peer = BARTModel()
    peer.sample(
        x.T[:1000],
        data.target.astype(float),
        X_test=x.T[1000:],
        num_gfr=5,
        num_mcmc=30,
        general_params={"random_seed": 1, "num_threads": 1},
        mean_forest_params={"num_trees": 50},
    )
    error, peer_error = (
        np.std(fit - mean[1000:]) for fit in (fits.mean(axis=0), peer.y_hat_test.mean(axis=1))
    )
    assert error < 1.25 * peer_error
    assert residual_sds.mean() == pytest.approx(np.sqrt(peer.global_var_samples.mean()), rel=0.25)


def test_truncated_draws_follow_scipys_truncated_normal(rng):
    data = build_data(np.zeros((1, 3)), np.zeros(2), low=9.0)
    draws = data.sample_normal(np.zeros(5000), np.ones(1), rng)
    assert stats.kstest(draws, stats.truncnorm(9, np.inf).cdf).pvalue > 0.001


def test_criteria_match_their_closed_forms(rng):
    draws, y = rng.normal(size=(5, 40_000)), 0.7
    normal_crps = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - 1 / np.sqrt(np.pi)
    assert compute_crps(draws, np.full(40_000, y), 0).mean() == pytest.approx(
        normal_crps, abs=0.006
    )
    assert compute_pseudo_mse(draws, np.full(40_000, y), 0) == pytest.approx(
        y**2 + 1 + 1 / 5, abs=0.02
    )
    outcome = rng.random(40_000) < 0.4
    brier = brier_score_loss(outcome, np.full(40_000, stats.norm.sf(0.5)))
    assert compute_crps(1.0 * (draws > 0.5), outcome, 2).mean() == pytest.approx(brier, abs=0.005)
    expected = fit_expected_histogram(rng.random(80_000), 1.0 * outcome, 2)
    assert expected.compute_hellinger_distance(np.ones((2, 40_000))) == pytest.approx(
        np.sqrt(1 - np.sqrt(0.4)), abs=0.005
    )


def test_criterion_one_reaches_missing_subjects_who_resemble_nobody_observed(rng):
    logits = np.append(rng.uniform(0, 3, 20_000), rng.uniform(-3, 0, 20_000))
    values = logits + rng.normal(size=40_000)
    expected = fit_expected_histogram(logits, values[:20_000], 0)
    assert expected.compute_hellinger_distance(values[None, 20_000:]) < 0.02
    # Between two unit normals one SD apart. Deciles lose a little of it.
    exact = np.sqrt(1 - np.exp(-1 / 8))
    assert (
        exact - 0.03 < expected.compute_hellinger_distance(values[None, 20_000:] + 1) < exact + 0.01
    )


@pytest.mark.parametrize("criterion", ["crps", "hellinger", "mse", "both"])
def test_siims_records_every_choice_and_takes_the_least_score(criterion):
    frame = simulate_factor_table(200, 4, binary_count=1)[1]
    choices = bm.multiply_impute(
        frame, m=2, iterations=2, criterion=criterion, double_robust=True
    ).choices
    assert len(choices) == 2 * 2 * 4
    assert (choices.filter(like="score_").idxmin(axis=1) == "score_" + choices["learner"]).all()


def test_siims_chooses_on_a_sample_of_a_tall_table(rng):
    x = rng.normal(size=40_000)
    data = build_data([x], (np.sign(np.sin(4 * x)) + rng.normal(0, 0.1, len(x)))[:30_000])
    drawn = siims.Siims().draw(data, rng, 1)[0]
    assert data.record["learner"] != "glm"
    assert np.median(np.abs(drawn - np.sign(np.sin(4 * x[30_000:])))) < 0.3


def test_double_robustness_rescues_a_wrong_linear_model(rng):

    x = rng.normal(size=4000)
    x = x[np.argsort(~(is_observed := rng.random(4000) < 1 / (1 + np.exp(-x))), kind="stable")]
    y = x**2 + rng.normal(0, 0.3, 4000)
    plain = build_data(x[None], y[: is_observed.sum()])
    robust = append_propensity(plain)
    plain_bias, robust_bias = (
        glm.Glm().draw(data, rng, 20).mean() - y[is_observed.sum() :].mean()
        for data in (plain, robust)
    )
    assert abs(robust_bias) < 0.1 < 0.5 < abs(plain_bias)


def test_upstream_selection_keeps_analysis_variables_and_the_best_predictor(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 30)))
    frame[0] = (frame[7] + frame[0]).mask(frame.index < 90)
    assert bm.multiply_impute(frame, "glm", k=1, analysis=["20"]).predictors == {"0": ["7", "20"]}


def test_nonlinear_terms_are_selected_only_where_they_are_planted(rng):
    design = rng.normal(size=(5, 3000)).astype(np.float32)
    noise, is_forced = rng.normal(size=3000) * np.exp(design[0] / 2), np.zeros(5, bool)
    assert select_mean_terms(design, design[0] + noise, is_forced) == []
    target = design[0] + 0.4 * design[1] ** 2 + 0.4 * design[2] * design[3] + noise
    terms = select_mean_terms(design, target, is_forced)
    assert {frozenset(factor.index for factor in term) for term in terms} == {
        frozenset([1]),
        frozenset([2, 3]),
    }


def test_the_density_follows_a_planted_mean_and_variance(rng):
    x = rng.normal(size=8000)
    data = build_data([x], x + np.exp(x / 2) * rng.normal(size=8000))
    distribution = glm.Glm(curves=True).select_parametric_model(data, rng).sample_distribution(data)
    grid = np.linspace(-1, 1.5, 6)
    actual = distribution.compute_log_densities(grid[None].astype("f4"), np.full(6, 0.5))
    expected = stats.norm.logpdf(0.5, grid, np.exp(grid / 2))
    np.testing.assert_allclose(actual - actual[3], expected - expected[3], atol=0.25)


@pytest.mark.parametrize(("late_effect", "component_count"), [(1.0, 1), (-0.5, 3)])
def test_follow_up_is_split_only_if_a_hazard_ratio_changes(rng, late_effect, component_count):
    x = rng.normal(size=4000)
    early, late = rng.exponential(np.exp(-x)), 0.4 + rng.exponential(np.exp(-late_effect * x))
    times = np.where(early < 0.4, early, late)
    design, response = x[None].astype("f4"), np.array([times.clip(max=3), times < 3])
    components = select_hazard_components(design, response, np.ones(1, bool))
    assert len(components) == component_count
    first = components[0].sample_hazard(design, response, WarmStart(), rng)
    assert first.coefficients[0] == pytest.approx(1, abs=0.15)
