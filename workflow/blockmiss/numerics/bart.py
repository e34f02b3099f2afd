"""Bayesian additive regression trees (Chipman, George and McCulloch, 2010), by grow and prune.

The root is node 1, and node k has the children 2k and 2k + 1. `subject_leaves` stores each
subject's leaf in one byte per tree, so every pass over the subjects is a vectorized comparison
and sum.
"""

import numpy as np

from blockmiss.numerics.arrays import Float32Array, Float64Array
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.mixture import sample_truncated_normal
from blockmiss.numerics.trees import BinArray, sample_index

_MAX_NODE_COUNT = 128  # limits the depth to 6, so that a node's index fits in a byte
# The paper's tree prior: a node at depth d splits with probability base / (1 + d) ** power.
_SPLIT_BASE = 0.95
_SPLIT_POWER = 2.0
_PRIOR_DEGREES_OF_FREEDOM = 3  # the paper's default for the prior on σ²
_PRIOR_SCALE = 0.195  # puts 90% of the prior on σ below the target's SD


@compile_kernel
def _sum_leaf(subject_leaves: BinArray, residuals: Float32Array, leaf: int) -> tuple[float, int]:
    """Return the sum of `residuals` in `leaf`, and its subject count."""
    total, member_count, leaf_byte = np.float32(0), np.float32(0), np.uint8(leaf)
    for subject in range(len(subject_leaves)):
        is_member = np.float32(subject_leaves[subject] == leaf_byte)
        total += is_member * residuals[subject]
        member_count += is_member
    return np.float64(total), int(member_count)


@compile_kernel
def _subtract_leaf_value(
    subject_leaves: BinArray, residuals: Float32Array, leaf: int, value: float
) -> None:
    """Subtract `value` from the `residuals` of the subjects in `leaf`, in place."""
    leaf_byte, value32 = np.uint8(leaf), np.float32(value)
    for subject in range(len(subject_leaves)):
        residuals[subject] -= value32 * np.float32(subject_leaves[subject] == leaf_byte)


@compile_kernel
def _split_leaf(subject_leaves: BinArray, leaf: int, bins: BinArray, threshold: int) -> None:
    """Move the subjects of `leaf` to its children in place: right if `bins` > `threshold`."""
    leaf_byte, threshold_byte = np.uint8(leaf), np.uint8(threshold)
    for subject in range(len(subject_leaves)):
        child = np.uint8(np.uint8(2 * leaf_byte) + np.uint8(bins[subject] > threshold_byte))
        current = subject_leaves[subject]
        subject_leaves[subject] = child if current == leaf_byte else current


@compile_kernel
def _merge_children(subject_leaves: BinArray, parent: int) -> None:
    """Move the subjects of both children of `parent` to `parent`, in place."""
    parent_byte = np.uint8(parent)
    for subject in range(len(subject_leaves)):
        current = subject_leaves[subject]
        subject_leaves[subject] = parent_byte if np.uint8(current >> 1) == parent_byte else current


@compile_kernel
def _compute_split_log_odds(
    node: int, sums: Float64Array, counts: Float64Array, noise_variance: float, leaf_variance: float
) -> float:
    """Return the log posterior odds of `node` with two leaves against `node` as a leaf.

    `sums` and `counts` hold the residual sum and subject count of each node.
    """
    depth = np.floor(np.log2(node))
    node_prior = _SPLIT_BASE / (1 + depth) ** _SPLIT_POWER
    child_prior = _SPLIT_BASE / (2 + depth) ** _SPLIT_POWER
    log_odds = np.log(node_prior * (1 - child_prior) ** 2 / (1 - node_prior))
    for leaf, weight in ((2 * node, 0.5), (2 * node + 1, 0.5), (node, -0.5)):
        variance = noise_variance + counts[leaf] * leaf_variance
        log_odds += weight * (
            np.log(noise_variance / variance)
            + leaf_variance * sums[leaf] ** 2 / (noise_variance * variance)
        )
    return log_odds


@compile_kernel
def _sample_prunable_node(
    leaves: BinArray, leaf_count: int, rng: np.random.Generator
) -> tuple[int, int]:
    """Sample one of the nodes whose children are both leaves.

    Return the number of such nodes, and the index in `leaves` of the sampled node's left child.
    """
    prunable_count, selected = 0, -1
    for index in range(leaf_count - 1):
        if leaves[index] % 2 == 0 and leaves[index + 1] == leaves[index] + 1:
            prunable_count += 1
            if prunable_count == 1 or sample_index(rng, prunable_count) == 0:
                selected = index
    return prunable_count, selected


@compile_kernel
def _update_tree_structure(
    bins: BinArray,
    subject_leaves: BinArray,
    residuals: Float32Array,
    leaves: BinArray,
    leaf_count: int,
    training_count: int,
    node_statistics: Float64Array,
    noise_variance: float,
    leaf_variance: float,
    rng: np.random.Generator,
) -> int:
    """Run one Metropolis step that prunes or grows a tree, and return its new leaf count.

    `residuals` must not have this tree's fit subtracted. `leaves[:leaf_count]` lists the leaves
    from left to right. `node_statistics` has shape (2, _MAX_NODE_COUNT): residual sums and
    subject counts. It, `leaves` and `subject_leaves` are updated in place.
    """
    sums, counts = node_statistics[0], node_statistics[1]
    prunable_count, index = _sample_prunable_node(leaves, leaf_count, rng)
    if leaf_count > 1 and rng.random() < 0.5:
        node = leaves[index] // 2
        sums[node] = sums[2 * node] + sums[2 * node + 1]
        counts[node] = counts[2 * node] + counts[2 * node + 1]
        proposal_ratio = prunable_count / (leaf_count - 1) * (2 if leaf_count == 2 else 1)
        log_odds = _compute_split_log_odds(node, sums, counts, noise_variance, leaf_variance)
        if np.log(rng.random()) > np.log(proposal_ratio) - log_odds:
            return leaf_count
        _merge_children(subject_leaves, node)
        leaves[index] = node
        for later_index in range(index + 1, leaf_count - 1):
            leaves[later_index] = leaves[later_index + 1]
        return leaf_count - 1

    index = sample_index(rng, leaf_count)
    node, predictor = int(np.int64(leaves[index])), bins[sample_index(rng, len(bins))]
    left, right = 2 * node, 2 * node + 1
    if left >= _MAX_NODE_COUNT:
        return leaf_count
    _split_leaf(subject_leaves, node, predictor, predictor[sample_index(rng, training_count)])
    sums[left], counts[left] = _sum_leaf(subject_leaves[:training_count], residuals, left)
    sums[right], counts[right] = sums[node] - sums[left], counts[node] - counts[left]
    sibling_index = index - 1 if node % 2 else index + 1
    parent_was_prunable = leaf_count > 1 and leaves[sibling_index] == node ^ 1
    new_prunable_count = prunable_count + 1 - parent_was_prunable
    proposal_ratio = leaf_count / new_prunable_count * (0.5 if leaf_count == 1 else 1)
    has_empty_child = min(counts[left], counts[right]) == 0
    log_odds = _compute_split_log_odds(node, sums, counts, noise_variance, leaf_variance)
    if has_empty_child or np.log(rng.random()) > np.log(proposal_ratio) + log_odds:
        _merge_children(subject_leaves, node)
        return leaf_count
    for later_index in range(leaf_count, index, -1):
        leaves[later_index] = leaves[later_index - 1]
    leaves[index], leaves[index + 1] = left, right
    return leaf_count + 1


@compile_kernel
def sample_bart(
    bins: BinArray,
    target: Float32Array,
    is_probit: bool,
    center: float,
    tree_count: int,
    burn_in: int,
    sample_count: int,
    rng: np.random.Generator,
) -> tuple[Float32Array, Float64Array]:
    """Return `sample_count` successive posterior samples of the predictions and of σ.

    `bins` has shape (predictor_count, subject_count). `target` covers the first subjects, and the
    others are predicted: the result's shapes are (sample_count, subject_count - len(target)) and
    (sample_count,). `center` is the prior mean of a prediction.
    """
    training_count, subject_count = len(target), bins.shape[1]
    half_range = 3.0 if is_probit else (target.max() - target.min()) / 2
    leaf_variance = float(half_range / 2) ** 2 / tree_count + 1e-12
    target_variance = np.float64(target.var()) + 1e-12
    noise_variance = 1.0 if is_probit else target_variance
    response = np.zeros(subject_count, np.float32)  # centered; latent for a probit model
    if not is_probit:
        response[:training_count] = target - center
    residuals = response.copy()
    leaves_by_subject = np.ones((tree_count, subject_count), np.uint8)
    leaf_lists = np.ones((tree_count, _MAX_NODE_COUNT), np.uint8)
    leaf_counts = np.ones(tree_count, np.int64)
    leaf_values = np.zeros((tree_count, _MAX_NODE_COUNT))
    node_statistics = np.empty((2, _MAX_NODE_COUNT))
    sums, counts = node_statistics[0], node_statistics[1]
    predictions = np.empty((sample_count, subject_count - training_count), np.float32)
    noise_sds = np.empty(sample_count)
    for sweep in range(burn_in + sample_count):
        for subject in range(training_count if is_probit else 0):
            fitted = response[subject] - residuals[subject]
            sign = 1 if target[subject] else -1
            lower_bound = -sign * (fitted + center)
            residuals[subject] = sign * sample_truncated_normal(lower_bound, np.inf, rng)
            response[subject] = fitted + residuals[subject]
        for tree in range(tree_count):
            subject_leaves = leaves_by_subject[tree]
            values, leaves = leaf_values[tree], leaf_lists[tree]
            for leaf in leaves[: leaf_counts[tree]]:
                _subtract_leaf_value(subject_leaves, residuals, leaf, -values[leaf])
                sums[leaf], counts[leaf] = _sum_leaf(
                    subject_leaves[:training_count], residuals, leaf
                )
            leaf_counts[tree] = _update_tree_structure(
                bins,
                subject_leaves,
                residuals,
                leaves,
                leaf_counts[tree],
                training_count,
                node_statistics,
                noise_variance,
                leaf_variance,
                rng,
            )
            for leaf in leaves[: leaf_counts[tree]]:
                precision = counts[leaf] / noise_variance + 1 / leaf_variance
                values[leaf] = (
                    sums[leaf] / noise_variance + rng.standard_normal() * np.sqrt(precision)
                ) / precision
                _subtract_leaf_value(subject_leaves, residuals, leaf, values[leaf])
        if not is_probit:
            prior_squares = _PRIOR_DEGREES_OF_FREEDOM * _PRIOR_SCALE * target_variance
            squares = prior_squares + (residuals[:training_count] ** 2).sum()
            noise_variance = squares / rng.chisquare(_PRIOR_DEGREES_OF_FREEDOM + training_count)
        if sweep >= burn_in:
            predictions[sweep - burn_in] = center - residuals[training_count:]
            noise_sds[sweep - burn_in] = np.sqrt(noise_variance)
    return predictions, noise_sds
