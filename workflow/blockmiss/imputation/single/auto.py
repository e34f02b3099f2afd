"""A blend of the Gaussian copula, iterative regression, boosted trees and the mean."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from blockmiss.imputation.contract import LearnedArrays, SingleMethod, add_prefix, extract_prefixed
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.blending import estimate_blend_weights
from blockmiss.imputation.single.boosted import apply_trees, fit_trees
from blockmiss.imputation.single.gaussian import Gaussian
from blockmiss.imputation.single.iterative import Iterative
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.bits import count_bits, unpack_bits
from blockmiss.numerics.lookup_tables import encode_patterns, list_patterns
from blockmiss.numerics.streams import create_rng

_HOLDOUT_FRACTION = 0.2  # leaves most subjects for fitting the components
_MAX_HOLDOUT_COUNT = 1500  # bounds the time to estimate the weights
_PATTERN_REPEATS = 4  # copies of each held-out subject, masked by other subjects' patterns
_RANDOM_REPEATS = 2  # copies masked at random, which also covers complete variables
_RANDOM_MASK_FRACTION = 0.15  # low, so that a masked cell's neighbors are mostly observed
_NEIGHBOR_COUNT = 6  # most correlated features, which gives 64 missingness patterns
_COMPONENT_COUNT = 3  # Gaussian, iterative and trees


class Auto(SingleMethod):
    """Each variable has two blends: for cells whose neighbors are observed, and for the rest.

    A feature's neighbors are the features most correlated with it.
    """

    label = "Auto (ours)"
    copies = 12

    def learn(self, matrix: FeatureMatrix, seed: int) -> LearnedArrays:
        return _fit_blend(matrix, np.ones(len(matrix.values), bool), seed)

    def apply(self, learned: LearnedArrays, matrix: FeatureMatrix) -> None:
        _apply_blend(learned, matrix, np.float64)

    def impute(self, matrix: FeatureMatrix, seed: int) -> None:
        if matrix.missing.any():
            learned = _fit_blend(matrix, count_bits(matrix.missing) > 0, seed)
            _apply_blend(learned, matrix, np.float32)


def _fit_blend(matrix: FeatureMatrix, is_target: BoolArray, seed: int) -> LearnedArrays:
    """Fit the components, and their weights for the features in `is_target`."""
    rng, is_holdout = create_rng(seed, "auto"), np.zeros(matrix.subject_count, bool)
    holdout_count = min(int(_HOLDOUT_FRACTION * matrix.subject_count), _MAX_HOLDOUT_COUNT)
    is_holdout[rng.permutation(matrix.subject_count)[:holdout_count]] = True
    training = matrix.select_subjects(np.flatnonzero(~is_holdout))
    learned = (
        add_prefix("gaussian", Gaussian().learn(training, seed))
        | add_prefix("iterative", Iterative().learn(training, seed))
        | add_prefix("trees", fit_trees(matrix, is_target, is_holdout, seed))
        | _find_neighbors(matrix)
    )
    learned["weights"] = _fit_weights(learned, matrix, is_target, np.flatnonzero(is_holdout), rng)
    # Only the Gaussian is refitted on all subjects: the others' weights would not suit a new fit.
    return learned | add_prefix("gaussian", Gaussian().learn(matrix, seed))


def _find_neighbors(matrix: FeatureMatrix) -> LearnedArrays:
    """Return each feature's neighbors, and which of their missingness patterns are informative.

    A pattern is informative if its observed neighbors have over half the total of ρ⁴.
    """
    is_usable = (
        matrix.variable_indices[:, None] != matrix.variable_indices
    ) & ~matrix.find_marked_features("never")
    relevance = np.square(np.square(np.nan_to_num(matrix.pairs.correlation) * is_usable))
    neighbor_count = min(_NEIGHBOR_COUNT, len(relevance))
    neighbors = np.argpartition(-relevance, neighbor_count - 1, axis=1)[:, :neighbor_count]
    pattern_relevance = (
        np.take_along_axis(relevance, neighbors, axis=1) @ list_patterns(neighbor_count).T
    )
    is_informative = 2 * pattern_relevance > pattern_relevance[:, -1:]
    # All levels of a categorical variable use the neighbors of the first.
    first_features = np.searchsorted(matrix.variable_indices, matrix.variable_indices)
    return {"relatives": neighbors[first_features], "informed": is_informative[first_features]}


def _fit_weights(
    learned: LearnedArrays,
    matrix: FeatureMatrix,
    is_target: BoolArray,
    holdout_indices: IntArray,
    rng: np.random.Generator,
) -> Float64Array:
    """Return weights of shape (variable_count, 2, _COMPONENT_COUNT), from masked held-out cells.

    Index 1 of the second axis is for informative patterns.
    """
    subject_indices = np.tile(holdout_indices, _PATTERN_REPEATS + _RANDOM_REPEATS)
    holdout_count, variable_count = len(holdout_indices), len(matrix.variables)
    is_masked = _sample_mask(
        matrix, _PATTERN_REPEATS * holdout_count, _RANDOM_REPEATS * holdout_count, rng
    )
    truth = matrix.select_subjects(subject_indices)
    masked = matrix.select_subjects(subject_indices, is_masked)
    masked.missing = np.where(is_target[:, None], masked.missing & truth.observed, np.uint64(0))
    grams = np.zeros((2, variable_count, 1 + _COMPONENT_COUNT, 1 + _COMPONENT_COUNT))
    cell_counts = np.zeros((2, variable_count))
    for feature, missing_indices, is_informative, predictions in _predict_components(
        learned, masked, np.float32
    ):
        stacked = np.vstack([truth.values[feature][missing_indices], predictions], dtype=float)
        for blend, design in enumerate([stacked[:, ~is_informative], stacked[:, is_informative]]):
            grams[blend, matrix.variable_indices[feature]] += design @ design.T
            cell_counts[blend, matrix.variable_indices[feature]] = design.shape[1]
    return np.stack(list(map(estimate_blend_weights, grams, cell_counts, strict=True)), axis=1)


def _sample_mask(
    matrix: FeatureMatrix, pattern_count: int, random_count: int, rng: np.random.Generator
) -> BoolArray:
    """Return a mask of shape (feature_count, pattern_count + random_count).

    The first columns are the patterns of subjects who are missing each incomplete feature in turn.
    """
    donor_pools = [find_set_bits(mask) for mask in matrix.missing if mask.any()] or [
        np.zeros(1, int)
    ]
    pool_order = np.resize(rng.permutation(len(donor_pools)), pattern_count)
    donors = [rng.choice(donor_pools[index]) for index in pool_order]
    random_mask = rng.random((len(matrix.variables), random_count)) < _RANDOM_MASK_FRACTION
    return np.hstack(
        [
            unpack_bits(matrix.missing, matrix.subject_count)[:, donors],
            random_mask[matrix.variable_indices],
        ]
    )


def _predict_components(
    learned: LearnedArrays, matrix: FeatureMatrix, dtype: type
) -> Iterator[tuple[int, IntArray, BoolArray, Float32Array]]:
    """Yield (feature, missing_indices, is_informative, predictions) per incomplete feature.

    `predictions` holds z-scores, with shape (_COMPONENT_COUNT, len(missing_indices)).
    """
    gaussian, iterative, trees = matrix.copy(), matrix.copy(), matrix.copy()
    features = np.flatnonzero(matrix.missing.any(axis=1))
    is_observed = unpack_bits(matrix.observed, matrix.subject_count)
    Gaussian().apply(extract_prefixed(learned, "gaussian"), gaussian, dtype)
    Iterative().apply(extract_prefixed(learned, "iterative"), iterative)
    apply_trees(extract_prefixed(learned, "trees"), trees, features)
    for feature in features.tolist():
        missing_indices = find_set_bits(matrix.missing[feature])
        center, scale, low, high = matrix.margins[feature]
        predictions = np.array(
            [
                component.values[feature][missing_indices]
                for component in (gaussian, iterative, trees)
            ]
        )
        if matrix.is_indicator[feature]:  # Iterative predicts 0.5 + the log odds
            predictions[1] = (expit(predictions[1] * scale + center - 0.5) - center) / scale
        pattern_codes = encode_patterns(is_observed, learned["relatives"][feature], missing_indices)
        is_informative = learned["informed"][feature][pattern_codes]
        yield feature, missing_indices, is_informative, predictions.clip(low, high, out=predictions)


def _apply_blend(learned: LearnedArrays, matrix: FeatureMatrix, dtype: type) -> None:
    """Impute `matrix` in place."""
    weights = learned["weights"].astype(np.float32)
    for feature, missing_indices, is_informative, predictions in _predict_components(
        learned, matrix, dtype
    ):
        blends = (weights[matrix.variable_indices[feature], :, :, None] * predictions).sum(axis=1)
        matrix.values[feature, missing_indices] = np.where(is_informative, blends[1], blends[0])
