"""The LASSO logistic path, by coordinate descent on a screened working set."""

import numpy as np

from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray, IntArray
from blockmiss.numerics.jit import compile_kernel

_TOLERANCE = 1e-7  # on the largest loss decrease in a pass, per subject
_MAX_PASSES = 200  # bounds the time on collinear features
_MAX_NEWTON_STEPS = 30  # bounds the time under separation
_MIN_WEIGHT = np.float32(1e-4)  # keeps the curvature positive at extreme probabilities
_SCREENING_RATIO = 0.9  # a feature whose gradient exceeds this fraction of the penalty may enter


@compile_kernel
def _run_coordinate_descent(
    values: Float32Array,
    working_set: IntArray,
    weights: Float32Array,
    residuals: Float32Array,
    coefficients: Float64Array,
    logits: Float32Array,
    penalty: float,
    tolerance: float,
) -> float:
    """Solve one weighted least-squares LASSO, and return the first pass's largest loss decrease.

    `values` has shape (feature_count, subject_count). `residuals`, `coefficients` and `logits`
    are updated in place. Each coordinate moves together with the intercept, which keeps rare
    outcomes well conditioned.
    """
    subject_count, total_weight = len(logits), np.float64(weights.sum())
    means, curvatures = np.empty(len(working_set), np.float32), np.empty(len(working_set))
    for index, feature in enumerate(working_set):
        row, total, squares = values[feature], np.float32(0), np.float32(0)
        for subject in range(subject_count):
            total += weights[subject] * row[subject]
            squares += weights[subject] * row[subject] * row[subject]
        means[index] = total / total_weight
        centered_squares = float(squares - total * total / total_weight)
        curvatures[index] = max(centered_squares, 1e-6 * float(squares), 1e-12)
    intercept_change = np.float32(residuals.sum() / total_weight)
    for subject in range(subject_count):
        residuals[subject] -= intercept_change * weights[subject]
        logits[subject] += intercept_change
    first_decrease = float(total_weight * intercept_change * intercept_change)
    for sweep in range(_MAX_PASSES):
        max_decrease = 0.0
        for index, feature in enumerate(working_set):
            row, gradient = values[feature], np.float32(0)
            for subject in range(subject_count):
                gradient += row[subject] * residuals[subject]
            unpenalized = gradient + curvatures[index] * coefficients[feature]
            shrunk = np.sign(unpenalized) * max(abs(unpenalized) - penalty, 0.0)
            change = shrunk / curvatures[index] - coefficients[feature]
            if change != 0:
                coefficients[feature] += change
                max_decrease = max(max_decrease, curvatures[index] * change * change)
                step, mean = np.float32(change), means[index]
                for subject in range(subject_count):
                    logit_change = step * (row[subject] - mean)
                    residuals[subject] -= logit_change * weights[subject]
                    logits[subject] += logit_change
        if sweep == 0:
            first_decrease = max(first_decrease, max_decrease)
        if max_decrease < max(tolerance, 0.01 * first_decrease):
            break
    return first_decrease


class LassoPath:
    """One logistic fit, warm-started from larger to smaller penalties.

    It minimizes the summed log loss over the `is_training` subjects plus penalty × Σ|coefficient|.
    `values` has shape (feature_count, subject_count). `logits` covers every subject, so held-out
    predictions need no further work and `values` is not copied.
    """

    def __init__(self, values: Float32Array, outcome: BoolArray, is_training: BoolArray) -> None:
        self.values = values
        self.outcome = outcome
        self.training_weights = is_training.astype(np.float32)
        rate = outcome[is_training].mean()
        self.logits = np.full(len(outcome), np.log(rate / (1 - rate)), np.float32)
        self.coefficients = np.zeros(len(values))
        self.absolute_gradient = self._compute_absolute_gradient()

    def _compute_working_response(self) -> tuple[Float32Array, FloatArray]:
        """Return each subject's Newton weight and residual. Both are 0 if it is held out."""
        probabilities = 0.5 + 0.5 * np.tanh(0.5 * self.logits)
        weights = np.maximum(probabilities * (1 - probabilities), _MIN_WEIGHT)
        residuals = self.outcome - probabilities
        return self.training_weights * weights, self.training_weights * residuals

    def _compute_absolute_gradient(self) -> FloatArray:
        return np.abs(self.values @ self._compute_working_response()[1])

    def fit_penalty(self, penalty: float) -> None:
        """Refit at `penalty`, enlarging the working set until the KKT conditions hold."""
        in_working_set = (self.coefficients != 0) | (
            self.absolute_gradient > _SCREENING_RATIO * penalty
        )
        while True:
            self._fit_working_set(np.flatnonzero(in_working_set), penalty)
            self.absolute_gradient = self._compute_absolute_gradient()
            violates_conditions = ~in_working_set & (self.absolute_gradient > penalty)
            if not violates_conditions.any():
                return
            in_working_set |= violates_conditions

    def _fit_working_set(self, working_set: IntArray, penalty: float) -> None:
        tolerance = _TOLERANCE * len(self.logits)
        for _ in range(_MAX_NEWTON_STEPS):
            weights, residuals = self._compute_working_response()
            decrease = _run_coordinate_descent(
                self.values,
                working_set,
                weights,
                residuals,
                self.coefficients,
                self.logits,
                penalty,
                tolerance,
            )
            if decrease < tolerance:
                return
