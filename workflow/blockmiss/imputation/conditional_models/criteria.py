"""How well a learner's `draws`, of shape (draw_count, subject_count), match held-out values."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from blockmiss.imputation.conditional_models.linear_algebra import predict_linear, prepend_intercept
from blockmiss.imputation.conditional_models.propensity import fit_log_odds_coefficients
from blockmiss.numerics.arrays import Float64Array, FloatArray

_BIN_COUNT = 10  # of the residuals: deciles show a wrong center, scale or tail


def compute_crps(draws: FloatArray, actual: FloatArray, class_count: int) -> Float64Array:
    """Return each subject's CRPS, unbiased for the number of draws. For classes, Brier's score."""
    draw_count = len(draws)
    pair_count = draw_count * (draw_count - 1)
    if class_count:
        class_totals = (draws == np.arange(class_count)[:, None, None]).sum(axis=1)
        unequal_pair_fraction = 1 - (class_totals * (class_totals - 1)).sum(axis=0) / pair_count
        return (draws != actual).mean(axis=0) - unequal_pair_fraction / 2
    weights = (2 * np.arange(draw_count) - draw_count + 1) / pair_count
    return np.abs(draws - actual).mean(axis=0) - weights @ np.sort(draws, axis=0)


def compute_pseudo_mse(draws: FloatArray, actual: FloatArray, class_count: int) -> float:
    """Return the talk's criterion 2: squared bias plus variance. For classes, the error rate."""
    if class_count:
        return float((draws != actual).mean())
    return float(((draws.mean(axis=0) - actual) ** 2 + draws.var(axis=0, ddof=1)).mean())


@dataclass(frozen=True)
class ExpectedHistogram:
    """The talk's criterion 1: given the propensity, imputed values should resemble observed ones.

    Attributes:
        predictions: Subtracted from the imputed values. For classes it is 0.
        edges: The bins of those residuals, or of the class codes.
        fractions: The expected fraction in each bin.
    """

    predictions: Float64Array | float
    edges: FloatArray
    fractions: Float64Array

    def compute_hellinger_distance(self, draws: FloatArray) -> float:
        actual = _compute_bin_fractions(draws - self.predictions, self.edges)
        return float(np.sqrt(max(1 - np.sqrt(self.fractions * actual).sum(), 0)))


def fit_expected_histogram(
    log_odds: FloatArray, observed: FloatArray, class_count: int
) -> ExpectedHistogram:
    """Regress `observed` on the propensity, after Bondarenko and Raghunathan (2016).

    `log_odds` covers the observed subjects and then the missing ones. A regression also extends to
    the missing subjects who resemble no observed one.
    """
    z_scores = ((log_odds - log_odds.mean()) / (log_odds.std() or 1)).astype(np.float32)[None]
    design, missing_design = z_scores[:, : len(observed)].copy(), z_scores[:, len(observed) :]
    if class_count:
        fits = [
            fit_log_odds_coefficients(design, 1.0 * (observed == code))
            for code in range(class_count)
        ]
        fractions = expit(predict_linear(np.array(fits), missing_design)).mean(axis=1)
        return ExpectedHistogram(0.0, np.arange(class_count - 1) + 0.5, fractions / fractions.sum())
    coefficients = np.linalg.lstsq(prepend_intercept(design).T, observed)[0]
    residuals = observed - predict_linear(coefficients, design)
    edges = np.quantile(residuals, np.arange(1, _BIN_COUNT) / _BIN_COUNT)
    predictions = predict_linear(coefficients, missing_design)
    return ExpectedHistogram(predictions, edges, _compute_bin_fractions(residuals, edges))


def _compute_bin_fractions(values: FloatArray, edges: FloatArray) -> Float64Array:
    return (
        np.bincount(np.searchsorted(edges, values.ravel()), minlength=len(edges) + 1) / values.size
    )
