"""The logistic model of block membership (paper §2.4, step 2)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from blockmiss.numerics.arrays import Float64Array, FloatArray
from blockmiss.numerics.auc import compute_auc

# In log odds per standard deviation. The logistic curve is then practically a step function.
_MAX_COEFFICIENT = 200.0
# expit(-50) is 2e-22, so a bracket this far beyond every logit contains the intercept.
_BRACKET_PADDING = 50


def calibrate_probabilities(logits: FloatArray, rate: float) -> Float64Array:
    """Return expit(`logits` + intercept), with the intercept that makes their mean `rate`."""
    if not 0 < rate < 1:
        return np.full(len(logits), rate)
    logits = logits.astype(np.float64)
    bound = np.abs(logits).max() + _BRACKET_PADDING
    intercept = brentq(lambda shift: expit(logits + shift).mean() - rate, -bound, bound)
    return expit(logits + intercept)


def calibrate_logits(predictor: FloatArray, rate: float, target_auc: float) -> Float64Array:
    """Return `predictor`, standardised and scaled so that its expected AUC is `target_auc`.

    `predictor` has one value for each subject, and `rate` is the mean probability of the outcome.
    """
    if target_auc <= 0.5 or not 0 < rate < 1 or np.ptp(predictor) == 0:
        return np.zeros(len(predictor))
    z_scores = (predictor - predictor.mean(dtype=np.float64)) / predictor.std(dtype=np.float64)
    sorted_z_scores = np.sort(z_scores)

    def compute_auc_error(coefficient: float) -> float:
        probabilities = calibrate_probabilities(coefficient * sorted_z_scores, rate)
        return compute_auc(sorted_z_scores, probabilities) - target_auc

    if compute_auc_error(_MAX_COEFFICIENT) < 0:
        return z_scores * _MAX_COEFFICIENT
    return z_scores * brentq(compute_auc_error, 0, _MAX_COEFFICIENT, xtol=1e-6)
