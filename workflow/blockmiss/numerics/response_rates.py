"""Tests of whether a question is (almost) never answered in a group of subjects.

An *answer* is an observed cell of the question, and an *exception* is an answer inside the group.
*Evidence* is minus the natural logarithm of a p-value, so a Bonferroni correction subtracts the
logarithm of the number of tests from it.
"""

import math

import numpy as np

from blockmiss.numerics.arrays import BitMask, BoolArray, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import count_word_bits
from blockmiss.numerics.jit import compile_kernel

# Data entry errors, as a fraction of the answers that a group would give if it were asked.
EXCEPTION_RATE = 0.02
# Counts are noisy in a small group, so it may have this larger fraction of exceptions...
_SMALL_GROUP_EXCEPTION_RATE = 0.05
# ...as long as they are no more than this many.
_SMALL_GROUP_MAX_EXCEPTIONS = 10
# The response rate next to a skipped group, relative to the rate outside the group. A skip is a
# step, whereas selection at random lowers the rate gradually.
_MIN_EDGE_RATE_RATIO = 0.7


@compile_kernel
def compute_max_exceptions(expected_answer_count: float) -> float:
    """Return the exceptions tolerated in a group that would give this many answers if asked."""
    small_group_limit = min(
        _SMALL_GROUP_EXCEPTION_RATE * expected_answer_count, _SMALL_GROUP_MAX_EXCEPTIONS
    )
    return max(EXCEPTION_RATE * expected_answer_count, small_group_limit)


@compile_kernel
def is_sharp_edge(edge_answer_count: int, edge_size: int, outside_rate: float) -> bool:
    """Return whether the `edge_size` subjects next to a group answer at about `outside_rate`."""
    return edge_answer_count >= _MIN_EDGE_RATE_RATIO * outside_rate * edge_size


@compile_kernel
def _compute_log_binomial(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


@compile_kernel
def compute_fisher_evidence(
    exception_count: int, group_size: int, reference_answer_count: int, reference_size: int
) -> float:
    """Return the evidence that a group answers less often than a reference group.

    It is a lower bound for Fisher's one-sided exact test: below its mean, the hypergeometric tail
    is at most the number of its terms times the last term.
    """
    if exception_count * reference_size >= reference_answer_count * group_size:
        return 0.0
    log_probability = (
        _compute_log_binomial(group_size, exception_count)
        + _compute_log_binomial(reference_size, reference_answer_count)
        - _compute_log_binomial(
            group_size + reference_size, exception_count + reference_answer_count
        )
    )
    return -log_probability - math.log(exception_count + 1)


@compile_kernel
def _count_intersection(first: BitMask, second: BitMask, limit: float) -> int:
    """Count the subjects in both masks, stopping once the count exceeds `limit`."""
    total = 0
    for word in range(len(first)):
        total += count_word_bits(first[word] & second[word])
        if total > limit:
            break
    return total


@compile_kernel
def _has_sharp_level_edges(answer_counts: IntArray, sizes: IntArray, is_skipped: BoolArray) -> bool:
    """Return whether the ordered levels adjacent to the skipped ones answer at the usual rate."""
    is_adjacent = np.zeros(len(sizes), np.bool_)
    is_adjacent[1:] |= is_skipped[:-1]
    is_adjacent[:-1] |= is_skipped[1:]
    is_adjacent &= ~is_skipped
    outside_rate = answer_counts[~is_skipped].sum() / sizes[~is_skipped].sum()
    edge_answer_count, edge_size = answer_counts[is_adjacent].sum(), sizes[is_adjacent].sum()
    return is_sharp_edge(int(edge_answer_count), int(edge_size), outside_rate)


@compile_kernel
def _select_skipped_levels(answer_counts: IntArray, sizes: IntArray) -> tuple[float, BoolArray]:
    """Return the largest corrected evidence of a set of one variable's levels, and that set.

    Both arrays have shape (level_count,). The levels are selected for having no answers, so the
    test of k out of L levels is corrected for all C(L, k) such sets and for the L - 1 values of k.
    """
    total_answer_count, total_size = answer_counts.sum(), sizes.sum()
    level_count = int(np.count_nonzero(sizes))
    candidate_sizes = np.zeros_like(sizes)
    for level, size in enumerate(sizes):
        other_rate = (total_answer_count - answer_counts[level]) / max(total_size - size, 1)
        if answer_counts[level] <= compute_max_exceptions(other_rate * size):
            candidate_sizes[level] = size

    # The largest levels are added first, and levels of equal size together.
    order = np.argsort(-candidate_sizes)
    best_evidence, min_size = 0.0, total_size + 1
    exception_count, group_size = 0, 0
    for rank in range(min(int(np.count_nonzero(candidate_sizes)), level_count - 1)):
        level = order[rank]
        exception_count += answer_counts[level]
        group_size += sizes[level]
        if candidate_sizes[order[rank + 1]] == sizes[level]:
            continue
        evidence = compute_fisher_evidence(
            exception_count,
            group_size,
            total_answer_count - exception_count,
            total_size - group_size,
        )
        evidence -= _compute_log_binomial(level_count, rank + 1) + math.log(level_count - 1)
        if evidence > best_evidence:
            best_evidence, min_size = evidence, sizes[level]
    return best_evidence, candidate_sizes >= min_size


@compile_kernel
def find_skipped_levels(
    observed: BitMask,
    missing: BitMask,
    level_masks: BitMask,
    level_sizes: IntArray,
    level_offsets: IntArray,
    is_ordered: BoolArray,
) -> tuple[Float64Array, BoolArray]:
    """Test one question against the levels of many filter variables.

    Args:
        observed: The question's observed cells, shape (word_count,).
        missing: Its missing cells, shape (word_count,).
        level_masks: The subjects of each level, shape (level_count, word_count).
        level_sizes: The number of subjects of each level, shape (level_count,).
        level_offsets: Filter variable f has levels `level_offsets[f]:level_offsets[f + 1]`.
        is_ordered: Whether each variable's levels are ordered, shape (filter_count,).

    Returns:
        Each variable's evidence (0 if it has no skipped level), and whether each level is skipped.
    """
    evidence = np.zeros(len(is_ordered))
    is_skipped = np.zeros(len(level_masks), np.bool_)
    for variable in range(len(is_ordered)):
        start, stop = level_offsets[variable], level_offsets[variable + 1]
        # Most levels exceed the tolerated exceptions within a few words of their masks.
        for level in range(start, stop):
            limit = compute_max_exceptions(float(level_sizes[level]))
            if _count_intersection(observed, level_masks[level], limit) <= limit:
                break
        else:
            continue
        masks = level_masks[start:stop]
        answer_counts = np.array([_count_intersection(observed, mask, np.inf) for mask in masks])
        missing_counts = np.array([_count_intersection(missing, mask, np.inf) for mask in masks])
        sizes = answer_counts + missing_counts
        variable_evidence, is_selected = _select_skipped_levels(answer_counts, sizes)
        if variable_evidence > 0 and (
            not is_ordered[variable] or _has_sharp_level_edges(answer_counts, sizes, is_selected)
        ):
            evidence[variable] = variable_evidence
            is_skipped[start:stop] = is_selected
    return evidence, is_skipped
