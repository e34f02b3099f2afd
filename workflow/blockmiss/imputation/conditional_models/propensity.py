"""The propensity to respond, and its spline for double robustness (Zhang and Little, 2009)."""

from dataclasses import dataclass

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.conditional_models.linear_algebra import predict_linear
from blockmiss.imputation.contract import ConditionalModel, Learner
from blockmiss.numerics.arrays import Float32Array, Float64Array, FloatArray
from blockmiss.numerics.logistic import fit_ridge_logistic

_KNOT_COUNT = 10  # of the linear spline; the prior on the coefficients smooths it


def fit_log_odds_coefficients(design: Float32Array, outcome: FloatArray) -> Float64Array:
    """Return the intercept and slopes of a ridge logistic regression of the 0/1 `outcome`."""
    features, subjects = (np.arange(size, dtype=np.uint32) for size in design.shape)
    coefficients = np.zeros(1 + len(design))
    fit_ridge_logistic(
        design, features, subjects, outcome.astype(np.float32), coefficients, 1.0, False
    )
    return coefficients


def estimate_response_log_odds(data: ConditionalData) -> Float64Array:
    """Return the log odds of being observed, for the fitted and then the imputed subjects."""
    design = np.hstack([data.design, data.imputation_design])
    is_observed = 1.0 * (np.arange(design.shape[1]) < data.fit_count)
    return predict_linear(fit_log_odds_coefficients(design, is_observed), design)


def append_propensity(
    data: ConditionalData, log_odds: Float64Array | None = None
) -> ConditionalData:
    """Return `data` with `log_odds` and their linear spline as features."""
    if log_odds is None:
        log_odds = estimate_response_log_odds(data)
    z_scores = (log_odds - log_odds.mean()) / max(log_odds.std(), 1e-6)
    knots = np.quantile(
        z_scores[: data.fit_count], np.arange(1, _KNOT_COUNT + 1) / (_KNOT_COUNT + 1)
    )
    return data.append_features(np.vstack([z_scores, (z_scores - knots[:, None]).clip(0)]))


@dataclass(frozen=True, kw_only=True)
class DoublyRobust(Learner):
    """A learner, or the model that it selected, with the propensity among its features."""

    inner: ConditionalModel

    label = "Doubly robust"
    needs_predictors = False

    def select_model(self, data: ConditionalData, rng: np.random.Generator) -> ConditionalModel:
        assert isinstance(self.inner, Learner)
        return DoublyRobust(inner=self.inner.select_model(append_propensity(data), rng))

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        return self.inner.draw(append_propensity(data), rng, count)
