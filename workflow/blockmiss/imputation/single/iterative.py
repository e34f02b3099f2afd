"""Iterative imputation: Bayesian ridge for numbers, ridge logistic regression for indicators."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from blockmiss.data.events import NO_PREDICTOR, LogEntry
from blockmiss.imputation.contract import LearnedArrays, SingleMethod
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.predictors import Selection, select_predictors
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import copy_where, find_set_bits
from blockmiss.numerics.bits import count_bits
from blockmiss.numerics.gram import compute_full_gram, compute_gram, compute_gram_excluding
from blockmiss.numerics.logistic import fit_ridge_logistic
from blockmiss.numerics.predict import predict_missing
from blockmiss.numerics.ridge import fit_bayesian_ridge
from blockmiss.numerics.threads import map_in_parallel, split_range
from blockmiss.options import Count

log = logging.getLogger(__name__)

_BATCH_SIZE = 8  # regressions per task: few, since their costs differ widely
_GATHER_COST = 40  # multiplications that take as long as gathering one cell


@dataclass(frozen=True, kw_only=True)
class Iterative(SingleMethod):
    """Regress each feature on its `k` best predictors, starting from medians.

    Every regression in a sweep uses the previous sweep's values, and costs O(n k²).
    """

    k: Count = 50
    selection: Selection = "mixed"
    sweeps: Count = 3

    label = "Iterative"
    copies = 2.5

    @staticmethod
    def describe_setting(setting: Mapping[str, str]) -> str:
        return f"{setting['selection']}, k = {setting['k']}"

    def learn(self, matrix: FeatureMatrix, seed: int) -> LearnedArrays:
        return self._run_sweeps(matrix, np.ones(len(matrix.values), bool))

    def impute(self, matrix: FeatureMatrix, seed: int) -> None:
        if matrix.missing.any():
            self._run_sweeps(matrix, count_bits(matrix.missing) > 0)

    def apply(self, learned: LearnedArrays, matrix: FeatureMatrix) -> None:
        targets = np.flatnonzero(matrix.missing.any(axis=1))
        _initialize_missing(matrix, targets, learned["starts"][targets])
        predictors = learned["predictors"][targets]
        for coefficients in learned["fits"]:
            matrix.project_to_support()
            predict_missing(
                matrix.values, matrix.missing, targets, predictors, coefficients[targets]
            )

    def _run_sweeps(self, matrix: FeatureMatrix, is_target: BoolArray) -> LearnedArrays:
        """Fit the features in `is_target`, and impute them in place.

        The result's `predictors` has shape (target_count, k), and its `fits` (sweep_count,
        target_count, 1 + k). Both are zero-padded for a target with fewer predictors.
        """
        targets = np.flatnonzero(is_target)
        regressions = self._create_regressions(matrix, targets)
        max_predictor_count = max(len(regression.predictors) for regression in regressions)
        predictors = np.zeros((len(targets), max_predictor_count), np.uint32)
        for row, regression in zip(predictors, regressions, strict=True):
            row[: len(regression.predictors)] = regression.predictors
        # Complete predictors never change, so one sweep suffices unless the fit is for new data.
        needs_sweeps = is_target.all() or any(
            regression.incomplete_count for regression in regressions
        )
        sweep_count = self.sweeps if needs_sweeps else 1
        coefficients = np.zeros((sweep_count, len(targets), 1 + max_predictor_count), np.float32)

        def fit_batch(sweep: int, full_gram: Float64Array | None, batch: slice) -> None:
            for row, regression in zip(coefficients[sweep, batch], regressions[batch], strict=True):
                row[: 1 + len(regression.predictors)] = regression.fit(full_gram)

        # Subtracting a few unobserved subjects from one shared Gram matrix can be faster.
        total_saving = sum(regression.subtraction_saving for regression in regressions)
        uses_full_gram = total_saving > matrix.values.size * len(matrix.values)
        initial_values = np.array(
            map_in_parallel(partial(_compute_initial_value, matrix), targets.tolist()), np.float32
        )
        _initialize_missing(matrix, targets, initial_values)
        for sweep in range(sweep_count):
            log.info("Sweep %d of %d over %d variables", sweep + 1, sweep_count, len(targets))
            matrix.project_to_support()
            full_gram = compute_full_gram(matrix.values) if uses_full_gram else None
            map_in_parallel(
                partial(fit_batch, sweep, full_gram), split_range(len(targets), _BATCH_SIZE)
            )
            predict_missing(matrix.values, matrix.missing, targets, predictors, coefficients[sweep])
        return {"starts": initial_values, "predictors": predictors, "fits": coefficients}

    def _create_regressions(
        self, matrix: FeatureMatrix, targets: IntArray
    ) -> list[_FeatureRegression]:
        """Select each target's predictors, and log the targets that have none."""
        is_incomplete = count_bits(matrix.missing) > 0
        selections = select_predictors(matrix, targets, int(self.k), self.selection)
        regressions = []
        for target, predictors in zip(targets.tolist(), selections, strict=True):
            regressions.append(_create_regression(matrix, target, predictors, is_incomplete))
            if not len(predictors):
                matrix.events.append(
                    LogEntry(matrix.variables[matrix.variable_indices[target]].name, NO_PREDICTOR)
                )
        return regressions


def _compute_initial_value(matrix: FeatureMatrix, feature: int) -> float:
    """Return the median z-score. An indicator gets its mean, which is projected to the mode."""
    if matrix.is_indicator[feature] or not len(values := matrix.get_observed_values(feature)):
        return 0.0
    middle = len(values) // 2
    values.partition(middle)
    return values[middle] if len(values) % 2 else (values[middle] + values[:middle].max()) / 2


def _initialize_missing(
    matrix: FeatureMatrix, targets: IntArray, initial_values: Float32Array
) -> None:
    for target, value in zip(targets, initial_values, strict=True):
        copy_where(
            matrix.missing[target], np.full(matrix.subject_count, value), matrix.values[target]
        )


@dataclass
class _FeatureRegression:
    """One feature's model. Between sweeps it caches what depends only on complete predictors."""

    matrix: FeatureMatrix
    target: int
    predictors: IntArray  # the complete ones first
    incomplete_count: int  # of the predictors
    subtraction_saving: int  # multiplications per fit that `compute_gram_excluding` saves
    coefficients: Float64Array  # intercept first; the warm start of a logistic fit
    needs_fit: bool
    cached_gram: Float64Array = field(default_factory=lambda: np.empty((0, 0)))

    def fit(self, full_gram: Float64Array | None) -> Float64Array:
        """Return the intercept and coefficients that predict the target's z-score."""
        is_indicator = self.matrix.is_indicator[self.target]
        if self.needs_fit:
            self.needs_fit = self.incomplete_count > 0
            self.coefficients = (
                self._fit_logistic() if is_indicator else self._fit_linear(full_gram)
            )
        if not is_indicator:
            return self.coefficients
        # 0.5 + logit replaces the probability: it has the same order, and the same threshold.
        shifted = self.coefficients.copy()
        shifted[0] += 0.5 - self.matrix.center[self.target]
        return shifted / self.matrix.scale[self.target]

    def _fit_linear(self, full_gram: Float64Array | None) -> Float64Array:
        values, observed = self.matrix.values, self.matrix.observed[self.target]
        features = np.empty(1 + len(self.predictors), np.uint32)
        features[0], features[1:] = self.target, self.predictors
        if full_gram is not None and self.subtraction_saving:
            unobserved_count = self.matrix.subject_count - count_bits(observed)
            unobserved = find_set_bits(~observed)[:unobserved_count]  # without the padding bits
            return fit_bayesian_ridge(
                compute_gram_excluding(values, features, unobserved, full_gram)
            )
        cached_size = len(self.cached_gram)
        gram = compute_gram(values, features, find_set_bits(observed), cached_size)
        gram[:cached_size, :cached_size] = self.cached_gram
        if not cached_size and 0 < self.incomplete_count < len(features) / 2:
            self.cached_gram = gram[: -self.incomplete_count, : -self.incomplete_count].copy()
        return fit_bayesian_ridge(gram)

    def _fit_logistic(self) -> Float64Array:
        values = self.matrix.values
        subject_indices = find_set_bits(self.matrix.observed[self.target])
        outcome = (values[self.target][subject_indices] > 0).astype(np.float32)
        fit_ridge_logistic(
            values, self.predictors, subject_indices, outcome, self.coefficients, 1.0, False
        )
        return self.coefficients


def _create_regression(
    matrix: FeatureMatrix, target: int, predictors: IntArray, is_incomplete: BoolArray
) -> _FeatureRegression:
    """Return the intercept-only model of `target`. `is_incomplete` has an entry per feature."""
    coefficients, saving = np.zeros(1 + len(predictors)), 0
    if matrix.is_indicator[target]:
        rate = np.clip(matrix.center[target], 1e-9, 1 - 1e-9)
        coefficients[0] = np.log(rate / (1 - rate))
    else:
        saved_subject_count = max(
            2 * int(count_bits(matrix.observed[target])) - matrix.subject_count, 0
        )
        saving = saved_subject_count * len(predictors) * (len(predictors) + _GATHER_COST)
    return _FeatureRegression(
        matrix,
        target,
        predictors=predictors[np.argsort(is_incomplete[predictors], kind="stable")],
        incomplete_count=int(is_incomplete[predictors].sum()),
        subtraction_saving=saving,
        coefficients=coefficients,
        needs_fit=len(predictors) > 0,
    )
