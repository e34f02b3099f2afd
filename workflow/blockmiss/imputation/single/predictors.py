"""Predictor selection by the paper's three criteria (§2.5)."""

from typing import Literal

import numpy as np

from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BoolArray, Float64Array, FloatArray, IntArray
from blockmiss.numerics.bits import count_bits
from blockmiss.numerics.latent import compute_normal_density
from blockmiss.numerics.threads import map_in_parallel, split_range

Selection = Literal["correlation", "missingness", "mixed"]
_MIN_OVERLAP_COUNT = 10  # jointly observed subjects: fewer give large spurious correlations
_TIE_BREAK = 1e-9  # the weight of ρ², small enough to order only equal gains
_MIN_GAIN = 1e-7  # a smaller gain in accuracy is rounding error
_BATCH_SIZE = 64  # targets per task, which bounds the size of the temporary arrays


def select_predictors(
    matrix: FeatureMatrix, targets: IntArray, k: int, selection: str
) -> list[IntArray]:
    """Return the sorted indices of each target feature's `k` most relevant features.

    There are fewer if fewer are usable, and more if more are marked `always`.
    """
    statistics, observed_counts = matrix.pairs, count_bits(matrix.observed)
    is_forced, is_excluded = (
        matrix.find_marked_features("always"),
        matrix.find_marked_features("never"),
    )

    def select_batch(batch: slice) -> list[IntArray]:
        features = targets[batch]
        rho = statistics.correlation[features].astype(np.float64)
        overlap_counts = statistics.counts[features]
        has_overlap = overlap_counts >= np.minimum(
            _MIN_OVERLAP_COUNT, observed_counts[features, None] // 2
        )
        is_other_variable = matrix.variable_indices[features, None] != matrix.variable_indices
        is_usable = ~np.isnan(rho) & has_overlap & ~is_excluded & is_other_variable
        relevance = _compute_relevance(
            matrix,
            features,
            np.where(is_usable, rho, 0),
            observed_counts - overlap_counts,
            selection,
        )
        relevance = np.where(is_usable, np.where(is_forced, np.inf, relevance), -np.inf)
        sizes = np.minimum(
            np.maximum(k, (is_usable & is_forced).sum(axis=1)), is_usable.sum(axis=1)
        )
        return [_find_largest(row, size) for row, size in zip(relevance, sizes, strict=True)]

    batches = map_in_parallel(select_batch, split_range(len(targets), _BATCH_SIZE))
    return [predictors for batch in batches for predictors in batch]


def _find_largest(values: Float64Array, size: int) -> IntArray:
    """Return the sorted indices of the `size` largest `values`."""
    return np.sort(np.argpartition(-values, max(size - 1, 0))[:size]).astype(np.uint32)


def _compute_relevance(
    matrix: FeatureMatrix,
    targets: IntArray,
    rho: Float64Array,
    available_counts: IntArray,
    selection: str,
) -> Float64Array:
    """Return the criterion, which like `rho` has shape (target_count, feature_count).

    `available_counts` is the paper's V: subjects observed on the predictor and not on the target.
    """
    if selection == "correlation":
        return np.abs(rho)
    if selection == "missingness":
        return available_counts + 0.5 * rho**2
    gain = rho**2
    if (is_binary := matrix.is_indicator[targets]).any():
        rates = matrix.center.clip(1e-9, 1 - 1e-9)
        accuracy = compute_accuracy_gain(
            rho[is_binary], rates[targets[is_binary]], rates, matrix.is_indicator
        )
        gain[is_binary] = np.where(accuracy > _MIN_GAIN, accuracy, 0) + _TIE_BREAK * gain[is_binary]
    return available_counts * gain + _TIE_BREAK**2 * rho**2


def compute_accuracy_gain(
    rho: Float64Array,
    target_rates: FloatArray,
    predictor_rates: FloatArray,
    is_binary_predictor: BoolArray,
) -> Float64Array:
    """Return the gain in accuracy over the majority class, for binary targets and one predictor.

    `rho` and the result have shape (target_count, predictor_count).
    """
    gain, rates = np.empty_like(rho), target_rates[:, None]
    gain[:, is_binary_predictor] = _compute_binary_gain(
        rho[:, is_binary_predictor], rates, predictor_rates[is_binary_predictor]
    )
    gain[:, ~is_binary_predictor] = _compute_continuous_gain(rho[:, ~is_binary_predictor], rates)
    return gain


def _compute_continuous_gain(rho: Float64Array, p: FloatArray) -> Float64Array:
    """Evaluate the paper's two integrals in closed form, for a target with rate `p`."""
    from scipy.special import ndtri, owens_t

    threshold = ndtri(p)
    biserial = np.abs(rho * np.sqrt(p * (1 - p)) / compute_normal_density(threshold))
    biserial = biserial.clip(1e-12, 1 - 1e-9)
    return np.minimum(p, 1 - p) - 2 * owens_t(threshold, np.sqrt(1 - biserial**2) / biserial)


def _compute_binary_gain(rho: Float64Array, p: FloatArray, q: FloatArray) -> Float64Array:
    """Use the 2 × 2 table with target rate `p`, predictor rate `q` and correlation `rho`."""
    joint = p * q + rho * np.sqrt(p * (1 - p) * q * (1 - q))
    joint = joint.clip(np.maximum(p + q - 1, 0), np.minimum(p, q))
    accuracy = np.maximum(joint, q - joint) + np.maximum(p - joint, 1 - p - q + joint)
    return accuracy - np.maximum(p, 1 - p)
