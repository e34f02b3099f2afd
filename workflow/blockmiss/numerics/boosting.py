"""Gradient boosting with oblivious trees: all nodes at one depth have the same split.

Such a tree is a table of 16 leaves, indexed by four vectorized comparisons. `bins` has shape
(predictor_count, subject_count), and bin 0 denotes a missing value. A split is (predictor,
threshold, shift). A shift of 1 makes bin 0 underflow to 255, which sends missing values right.
"""

import numpy as np

from blockmiss.numerics.arrays import Float32Array, FloatArray
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.trees import BinArray

BIN_COUNT = 32  # small enough for the histograms to stay in first-level cache
DEPTH = 4  # allows interactions of four predictors
_LEARNING_RATE = 0.15  # high, so that few trees are needed
_MAX_TREE_COUNT = 150  # bounds the time per variable
_EARLY_STOPPING_ROUNDS = 8  # trees without a lower validation loss
_L2_PENALTY = 20.0  # added to each leaf's subject count, which shrinks small leaves to 0
_MIN_CANDIDATE_COUNT = 8  # predictors per tree, so that a narrow design is not subsampled


@compile_kernel
def _apply_split(bins: BinArray, split: BinArray, leaves: BinArray) -> None:
    """Move each subject's index in `leaves` one level down, in place."""
    predictor, threshold, shift = bins[split[0]], split[1], split[2]
    for subject in range(len(leaves)):
        goes_right = np.uint8(np.uint8(predictor[subject] - shift) > threshold)
        leaves[subject] = np.uint8(2 * leaves[subject]) + goes_right


@compile_kernel
def _assign_leaves(bins: BinArray, splits: BinArray, leaves: BinArray) -> None:
    """Write each subject's leaf under one tree's `splits`, of shape (DEPTH, 3), to `leaves`."""
    leaves[:] = 0
    for split in splits:
        _apply_split(bins, split, leaves)


@compile_kernel
def _find_best_split(sums: Float32Array, counts: Float32Array) -> tuple[float, int, int]:
    """Return the gain, threshold and shift of the best split on one predictor.

    The histograms `sums` and `counts` have shape (BIN_COUNT, leaf_count). They are overwritten
    with their cumulative sums over the bins.
    """
    for bin_index in range(1, BIN_COUNT):
        for leaf in range(sums.shape[1]):
            sums[bin_index, leaf] += sums[bin_index - 1, leaf]
            counts[bin_index, leaf] += counts[bin_index - 1, leaf]
    best, penalty = (-1.0, 0, 0), np.float32(_L2_PENALTY)
    for shift in range(2 if counts[0].sum() else 1):
        for bin_index in range(shift, BIN_COUNT - 1):
            gain = np.float32(0)
            for leaf in range(sums.shape[1]):
                left_sum = sums[bin_index, leaf] - np.float32(shift) * sums[0, leaf]
                left_count = counts[bin_index, leaf] - np.float32(shift) * counts[0, leaf]
                gain += left_sum * left_sum / (left_count + penalty)
                gain += (sums[-1, leaf] - left_sum) ** 2 / (counts[-1, leaf] - left_count + penalty)
            if gain > best[0]:
                best = (np.float64(gain), bin_index - shift, shift)
    return best


@compile_kernel
def _select_splits(
    bins: BinArray,
    residuals: Float32Array,
    start: int,
    stop: int,
    candidates: BinArray,
    splits: BinArray,
) -> None:
    """Write one tree's `splits`, selected among `candidates` on the subjects in `start:stop`."""
    sample_bins, sample_residuals = bins[:, start:stop], residuals[start:stop]
    leaves = np.zeros(len(sample_residuals), np.uint8)
    for depth in range(DEPTH):
        sums = np.empty((BIN_COUNT, 2**depth), np.float32)
        counts = np.empty((BIN_COUNT, 2**depth), np.float32)
        best_gain = -1.0
        for candidate in candidates:
            sums[:], counts[:] = 0, 0
            predictor = sample_bins[candidate]
            for subject in range(len(sample_residuals)):
                sums[predictor[subject], leaves[subject]] += sample_residuals[subject]
                counts[predictor[subject], leaves[subject]] += 1
            gain, threshold, shift = _find_best_split(sums, counts)
            if gain > best_gain:
                best_gain = gain
                splits[depth, 0], splits[depth, 1], splits[depth, 2] = candidate, threshold, shift
        _apply_split(sample_bins, splits[depth], leaves)


@compile_kernel
def fit_ensemble(
    bins: BinArray, target: Float32Array, training_count: int, rng: np.random.Generator
) -> tuple[BinArray, Float32Array]:
    """Return the splits, (tree_count, DEPTH, 3), and leaf values, (tree_count, 2 ** DEPTH).

    The first `training_count` subjects must be in random order. The others are the validation set
    for early stopping. Each tree selects its splits on half the training subjects and half the
    predictors.
    """
    splits = np.zeros((_MAX_TREE_COUNT, DEPTH, 3), np.uint8)
    leaf_values = np.zeros((_MAX_TREE_COUNT, 2**DEPTH), np.float32)
    residuals, leaves = target.copy(), np.empty(len(target), np.uint8)
    best_loss, best_tree_count = np.square(residuals[training_count:]).sum(), 0
    candidate_count = max(len(bins) // 2, _MIN_CANDIDATE_COUNT)
    for tree in range(_MAX_TREE_COUNT):
        candidates = np.argsort(rng.random(len(bins)))[:candidate_count].astype(np.uint8)
        start = tree % 2 * (training_count // 2)
        _select_splits(
            bins, residuals, start, start + training_count // 2, candidates, splits[tree]
        )
        _assign_leaves(bins, splits[tree], leaves)
        values, counts = leaf_values[tree], np.full(2**DEPTH, _L2_PENALTY, np.float32)
        for subject in range(training_count):
            values[leaves[subject]] += residuals[subject]
            counts[leaves[subject]] += 1
        values[:] = values * _LEARNING_RATE / counts
        for subject in range(len(residuals)):
            residuals[subject] -= values[leaves[subject]]
        loss = np.square(residuals[training_count:]).sum()
        if loss < best_loss:
            best_loss, best_tree_count = loss, tree + 1
        if tree + 1 - best_tree_count >= _EARLY_STOPPING_ROUNDS:
            break
    return splits[:best_tree_count], leaf_values[:best_tree_count]


@compile_kernel
def predict(bins: BinArray, splits: BinArray, leaf_values: Float32Array) -> FloatArray:
    """Return each subject's prediction from the result of `fit_ensemble`."""
    predictions, leaves = np.zeros(bins.shape[1], np.float32), np.empty(bins.shape[1], np.uint8)
    for tree in range(len(splits)):
        _assign_leaves(bins, splits[tree], leaves)
        values = leaf_values[tree]
        for subject in range(len(predictions)):
            predictions[subject] += values[leaves[subject]]
    return predictions
