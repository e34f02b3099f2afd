from functools import partial

import numpy as np
import pytest
from scipy import stats
from statsmodels.api import MNLogit, add_constant
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.mixed_linear_model import MixedLM

from blockmiss.imputation.conditional_models.data import WarmStart
from blockmiss.imputation.conditional_models.residuals import select_mixture
from blockmiss.imputation.sampler.random_intercepts import sample_intercepts
from blockmiss.numerics import categorical, mixture
from blockmiss.numerics.newton import ESTIMATION_TOLERANCE, maximize_likelihood


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_multinomial_and_ordinal_fits_match_statsmodels(rng):
    design = rng.normal(size=(2, 500))
    codes = np.digitize(design[0] + rng.logistic(size=500), [-1, 0, 1.5])
    fit = maximize_likelihood(
        partial(categorical.compute_multinomial_derivatives, design, codes),
        np.zeros(9),
        0,
        ESTIMATION_TOLERANCE,
    )
    reference = MNLogit(codes, add_constant(design.T)).fit(disp=0)
    np.testing.assert_allclose(fit.parameters, reference.params.ravel("F"), atol=1e-7)
    np.testing.assert_allclose(fit.covariance, reference.cov_params(), atol=1e-7)

    start = np.array([-1.0, 0, 1, 0, 0])
    fit = maximize_likelihood(
        partial(categorical.compute_ordinal_derivatives, design, codes),
        start,
        0,
        ESTIMATION_TOLERANCE,
    )
    reference = OrderedModel(codes, design.T, distr="logit").fit(method="newton", disp=0)
    np.testing.assert_allclose(fit.parameters[3:], reference.params[:2], atol=1e-5)
    np.testing.assert_allclose(fit.covariance[3:, 3:], reference.cov_params()[:2, :2], atol=1e-5)
    probabilities = categorical.compute_ordinal_probabilities(fit.parameters, design)
    np.testing.assert_allclose(probabilities.T, reference.predict(), atol=1e-5)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-1, 0.3), (2, 9), (-np.inf, -30), (5, 5.1)])
def test_truncated_normal_samples_match_scipy(rng, bounds):
    samples = [mixture.sample_truncated_normal(*map(float, bounds), rng) for _ in range(3000)]
    assert stats.kstest(samples, stats.truncnorm(*bounds).cdf).pvalue > 0.001


@pytest.mark.parametrize("step_size", [1.0, 0.5])
def test_mixture_fits_skewed_residuals_and_candidates_preserve_the_distribution(rng, step_size):
    residuals = rng.lognormal(0, 0.7, 4000)
    components = select_mixture(residuals, rng)
    labels, step_sizes = (
        mixture.update_mixture(components, residuals, 30, rng),
        np.full(4000, step_size),
    )
    means, scales = np.zeros((1, 4000)), np.ones((1, 4000))
    candidates = mixture.sample_mixture_candidates(
        means, scales, components, -np.inf, np.inf, residuals, labels, step_sizes, rng
    )[0]
    assert stats.kstest(candidates, stats.lognorm(0.7).cdf).statistic < 0.035
    assert (np.corrcoef(candidates, residuals)[0, 1] > 0.8) == (step_size < 1)
    assert select_mixture(rng.normal(size=4000), rng) is None


def test_random_intercept_posterior_matches_mixed_model(rng):
    clusters, x = np.arange(400) // 5, rng.normal(size=(1, 400)).astype(np.float32)
    y, warm_start = 0.5 * x[0] + rng.normal(size=80)[clusters] + rng.normal(size=400), WarmStart()
    samples = np.array([sample_intercepts(x, y, clusters, 80, warm_start, rng) for _ in range(600)])
    reference = MixedLM(y, add_constant(x.T), clusters).fit()
    expected = [effect.iloc[0] for effect in reference.random_effects.values()]
    np.testing.assert_allclose(samples.mean(axis=0), expected, atol=0.08)
    expected_sd = np.sqrt(reference.random_effects_cov[0].iloc[0, 0])
    assert samples.std(axis=0).mean() == pytest.approx(expected_sd, rel=0.1)
