"""Reassignment of each variable to the cluster under whose block its pattern is most likely.

The model gives each variable two Bernoulli missing rates: one outside its cluster's block, and one
of at least 90% inside it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlog1py, xlogy

from blockmiss.data.dataset import Dataset
from blockmiss.numerics.arrays import BitMask, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import count_intersections
from blockmiss.numerics.bits import count_bits
from blockmiss.synthesis.participation import MIN_BLOCK_FRACTION, compute_block_masks

# Bounds the run time. The search also stops as soon as the likelihood does not increase.
_MAX_ITERATIONS = 20
# A smaller increase in log-likelihood is rounding error, and does not move a variable.
_MIN_IMPROVEMENT = 1e-6


def refine_clusters(
    dataset: Dataset, initial_labels: IntArray, finer_cuts: Sequence[IntArray]
) -> IntArray:
    """Return the most likely labels that have as many clusters as `initial_labels`.

    One local search starts at `initial_labels`. Another starts at each labelling in `finer_cuts`,
    after that has been refined and reduced to the same cluster count.
    """
    cluster_count = initial_labels.max() + 1
    solutions = [_maximize_likelihood(dataset, initial_labels)]
    for cut in finer_cuts:
        _, fine_labels = _maximize_likelihood(dataset, cut)
        labels = _prune_blocks(dataset, compute_block_masks(dataset, fine_labels), cluster_count)
        solutions.append(_maximize_likelihood(dataset, labels))
    feasible = [solution for solution in solutions if solution[1].max() + 1 == cluster_count]
    _, best_labels = max(feasible, key=lambda solution: solution[0])
    return best_labels


def _compute_bernoulli_log_likelihood(
    event_counts: IntArray, trial_counts: IntArray, min_rate: float = 0.0
) -> Float64Array:
    """Return the log-likelihood at the most likely rate that is at least `min_rate`."""
    rates = np.maximum(event_counts / np.maximum(trial_counts, 1), min_rate)
    return xlogy(event_counts, rates) + xlog1py(trial_counts - event_counts, -rates)


def _compute_log_likelihoods(
    dataset: Dataset, block_masks: BitMask
) -> tuple[Float64Array, Float64Array]:
    """Return the log-likelihoods of each variable under each block, and of each block itself.

    Their shapes are (variable_count, block_count) and (block_count,).
    """
    missing_inside = count_intersections(dataset.missing, block_masks)
    applicable_inside = missing_inside + count_intersections(dataset.observed, block_masks)
    missing_counts = count_bits(dataset.missing)[:, None]
    applicable_outside = missing_counts + count_bits(dataset.observed)[:, None] - applicable_inside
    inside = _compute_bernoulli_log_likelihood(
        missing_inside, applicable_inside, MIN_BLOCK_FRACTION
    )
    outside = _compute_bernoulli_log_likelihood(missing_counts - missing_inside, applicable_outside)
    block_terms = _compute_bernoulli_log_likelihood(
        count_bits(block_masks), np.array(dataset.subject_count)
    )
    return inside + outside, block_terms


def _maximize_likelihood(dataset: Dataset, labels: IntArray) -> tuple[float, IntArray]:
    """Update blocks and `labels` alternately. Return the best log-likelihood and its labels."""
    best_log_likelihood, best_labels = -np.inf, labels
    for _ in range(_MAX_ITERATIONS):
        variable_terms, block_terms = _compute_log_likelihoods(
            dataset, compute_block_masks(dataset, labels)
        )
        current_terms = variable_terms[np.arange(len(labels)), labels]
        log_likelihood = current_terms.sum() + block_terms.sum()
        if log_likelihood <= best_log_likelihood:
            break
        best_log_likelihood, best_labels = log_likelihood, labels
        improvements = variable_terms.max(axis=1) - current_terms
        # The member with the smallest improvement is not moved, so that no cluster becomes empty.
        for label in range(len(block_terms)):
            member_indices = np.flatnonzero(labels == label)
            improvements[member_indices[improvements[member_indices].argmin()]] = 0
        labels = np.where(improvements > _MIN_IMPROVEMENT, variable_terms.argmax(axis=1), labels)
    return best_log_likelihood, best_labels


def _prune_blocks(dataset: Dataset, block_masks: BitMask, cluster_count: int) -> IntArray:
    """Greedily remove the least useful of `block_masks` until `cluster_count` remain.

    Returns each variable's most likely remaining block.
    """
    variable_terms, block_terms = _compute_log_likelihoods(dataset, block_masks)
    while len(block_terms) > cluster_count:
        second_best, best = np.partition(variable_terms, -2, axis=1)[:, -2:].T
        labels = variable_terms.argmax(axis=1)
        removal_costs = np.bincount(labels, best - second_best, len(block_terms)) + block_terms
        variable_terms = np.delete(variable_terms, removal_costs.argmin(), axis=1)
        block_terms = np.delete(block_terms, removal_costs.argmin())
    return np.unique(variable_terms.argmax(axis=1), return_inverse=True)[1]
