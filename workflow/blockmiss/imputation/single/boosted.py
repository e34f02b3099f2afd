"""The component of `auto` that fits boosted trees per feature. Predictors may be missing."""

import numpy as np
from scipy.special import ndtr

from blockmiss.imputation.contract import LearnedArrays
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.predictors import select_predictors
from blockmiss.numerics import boosting
from blockmiss.numerics.arrays import BoolArray, Float32Array, IntArray
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.streams import create_rng
from blockmiss.numerics.threads import map_in_parallel
from blockmiss.numerics.trees import BinArray

_PREDICTORS_PER_SELECTION = 20  # of two selections, whose union is used; time is linear in it
_MAX_PREDICTOR_COUNT = 255  # a split stores its predictor in a byte
_MAX_SUBJECT_COUNT = 20_000  # more do not improve so small an ensemble
_MAX_Z_SCORE = 5.0  # the target is clipped here, so that no tree is spent on one outlier
# Bins are narrower in the tails, which contribute most of the squared error.
_QUANTILES = ndtr(np.linspace(-2.6, 2.6, boosting.BIN_COUNT - 2))
_EMPTY_ENSEMBLE = (
    np.zeros((0, boosting.DEPTH, 3), np.uint8),
    np.zeros((0, 2**boosting.DEPTH), np.float32),
)


def fit_trees(
    matrix: FeatureMatrix, is_target: BoolArray, is_holdout: BoolArray, seed: int
) -> LearnedArrays:
    """Fit an ensemble per target feature. `is_holdout` subjects serve only for early stopping.

    The ensembles are concatenated. `starts` has shape (2, feature_count + 1): each feature's
    offset into `predictors`, and into `splits` and `leaves`.
    """
    edges = np.array(
        map_in_parallel(lambda feature: _compute_edges(matrix, feature), range(len(is_target)))
    )
    bins, targets = _bin_features(matrix, edges), np.flatnonzero(is_target)
    selections = (
        select_predictors(matrix, targets, _PREDICTORS_PER_SELECTION, selection)
        for selection in ("correlation", "mixed")
    )
    predictors = [
        np.union1d(*pair)[:_MAX_PREDICTOR_COUNT] for pair in zip(*selections, strict=True)
    ]

    def fit_target(index: int) -> tuple[BinArray, Float32Array]:
        feature = int(targets[index])
        rng = create_rng(seed, "trees", feature)
        return _fit_feature(matrix, feature, bins[predictors[index]], is_holdout, rng)

    splits, leaf_values = zip(*map_in_parallel(fit_target, range(len(targets))), strict=True)
    lengths = np.zeros((2, 1 + len(is_target)), int)
    lengths[:, 1 + targets] = list(map(len, predictors)), list(map(len, splits))
    return {
        "edges": edges,
        "starts": lengths.cumsum(axis=1),
        "predictors": np.concatenate(predictors),
        "splits": np.concatenate(splits),
        "leaves": np.concatenate(leaf_values),
    }


def _fit_feature(
    matrix: FeatureMatrix,
    feature: int,
    predictor_bins: BinArray,
    is_holdout: BoolArray,
    rng: np.random.Generator,
) -> tuple[BinArray, Float32Array]:
    """Fit one ensemble on `predictor_bins`, of shape (predictor_count, subject_count)."""
    sample = rng.permutation(find_set_bits(matrix.observed[feature]))[:_MAX_SUBJECT_COUNT]
    sample = sample[np.argsort(is_holdout[sample], kind="stable")]
    design = predictor_bins.take(sample, axis=1)
    # Half the sample is masked with the patterns of subjects for whom this feature is missing.
    if len(missing_indices := find_set_bits(matrix.missing[feature])):
        donors = rng.choice(missing_indices, len(sample[::2]))
        design[:, ::2] *= predictor_bins.take(donors, axis=1) > 0
    limit = np.inf if matrix.is_indicator[feature] else _MAX_Z_SCORE
    target = matrix.values[feature][sample].clip(-limit, limit)
    training_count = len(sample) - is_holdout[sample].sum()
    if not training_count or not len(design):
        return _EMPTY_ENSEMBLE
    return boosting.fit_ensemble(design, target, training_count, rng)


def apply_trees(learned: LearnedArrays, matrix: FeatureMatrix, feature_indices: IntArray) -> None:
    """Impute the missing cells of `feature_indices` in place."""
    bins = _bin_features(matrix, learned["edges"])

    def impute_feature(feature: int) -> None:
        predictor_range, tree_range = (
            slice(*starts) for starts in learned["starts"][:, feature : feature + 2]
        )
        missing_indices = find_set_bits(matrix.missing[feature])
        design = bins[learned["predictors"][predictor_range]].take(missing_indices, axis=1)
        splits, leaf_values = learned["splits"][tree_range], learned["leaves"][tree_range]
        matrix.values[feature, missing_indices] = boosting.predict(design, splits, leaf_values)

    map_in_parallel(impute_feature, feature_indices.tolist())


def _compute_edges(matrix: FeatureMatrix, feature: int) -> Float32Array:
    """Return midpoints of the values at `_QUANTILES` and the maximum, padded with infinity."""
    values = np.sort(matrix.get_observed_values(feature))
    edges = np.full(len(_QUANTILES), np.inf, np.float32)
    if len(values):
        levels = np.unique(np.append(values[(_QUANTILES * len(values)).astype(int)], values[-1]))
        edges[: len(levels) - 1] = (levels[1:] + levels[:-1]) / 2
    return edges


def _bin_features(matrix: FeatureMatrix, edges: Float32Array) -> BinArray:
    """Return bins in the shape of `matrix.values`, with 0 for unobserved cells."""
    bins = np.zeros(matrix.values.shape, np.uint8)

    def bin_feature(feature: int) -> None:
        observed_indices = find_set_bits(matrix.observed[feature])
        values = matrix.values[feature][observed_indices]
        bins[feature, observed_indices] = 1 + np.searchsorted(edges[feature], values)

    map_in_parallel(bin_feature, range(len(edges)))
    return bins
