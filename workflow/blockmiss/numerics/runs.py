"""Runs of a question's missing cells in the tails of continuous filter variables.

`response_rates` defines answers, exceptions and evidence. A tail is a variable's subjects in order
from its lowest value upwards, or from its highest downwards. Subjects with equal values are never
separated, so no result depends on the order of the rows.
"""

import math

import numpy as np

from blockmiss.numerics.arrays import BitMask, BoolArray, Float64Array, FloatArray, IntArray
from blockmiss.numerics.bit_kernels import count_word_bits, find_set_bits
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.response_rates import (
    EXCEPTION_RATE,
    compute_fisher_evidence,
    compute_max_exceptions,
    is_sharp_edge,
)

# Answers just beyond a run, against which it is tested. A comparison with all other subjects would
# also be significant where the response rate only declines gradually.
_MAX_EDGE_ANSWER_COUNT = 20
# For the same reason, a question with few answers is tested against this fraction of them.
_MAX_EDGE_FRACTION = 0.5
# The log-likelihood ratio of one answer, between a skipped and an asked subject.
_ANSWER_SCORE = math.log(EXCEPTION_RATE)
# A scan stops when its score is this far below its maximum: just over four consecutive answers.
_MAX_SCORE_DROP = -4.1 * _ANSWER_SCORE
# Values from which the cutoffs of the sorted tails are estimated. This affects only the speed.
_CUTOFF_SAMPLE_SIZE = 128


@compile_kernel
def sort_tails(
    values: FloatArray, observed: BitMask, tail_size: int, order: IntArray, sorted_counts: IntArray
) -> None:
    """Sort about `tail_size` subjects at each end of one variable. Most scans read no more.

    Args:
        values: The variable, shape (subject_count,).
        observed: Its observed cells, shape (word_count,).
        tail_size: The approximate number of subjects to sort at each end.
        order: Output, shape (observed_count,). Its ends equal those of the ascending order.
        sorted_counts: Output, shape (2,). The valid entries at the low and the high end of `order`.
    """
    subjects = find_set_bits(observed)
    sample = np.sort(values[subjects[:: max(len(subjects) // _CUTOFF_SAMPLE_SIZE, 1)]])
    rank = min(tail_size * len(sample) // len(subjects) + 2, (len(sample) - 1) // 2)
    low_cutoff, high_cutoff = sample[rank], sample[-1 - rank]
    low_count, high_count = 0, 0
    for subject in subjects:
        if values[subject] < low_cutoff:
            order[low_count] = subject
            low_count += 1
        elif values[subject] > high_cutoff:
            high_count += 1
            order[-high_count] = subject
    for tail in (order[:low_count], order[len(order) - high_count :]):
        tail[:] = tail[np.argsort(values[tail])]
    sorted_counts[0], sorted_counts[1] = low_count, high_count


@compile_kernel
def _get_bit(mask: BitMask, subject: int) -> int:
    position = np.uint64(subject)  # unsigned, so that numba omits its test for negative indices
    word = mask[position >> np.uint64(6)]
    return int(np.int64((word >> (position & np.uint64(63))) & np.uint64(1)))


@compile_kernel
def _count_bits(mask: BitMask) -> int:
    total = 0
    for word in mask:
        total += count_word_bits(word)
    return total


@compile_kernel
def _find_run_length(
    observed: BitMask,
    missing: BitMask,
    values: FloatArray,
    tail: IntArray,
    missing_score: float,
    max_exceptions: float,
) -> tuple[int, float, bool]:
    """Find the change point in `tail` with the largest log-likelihood ratio for a skip.

    Return the number of subjects before it, the ratio, and whether the scan ended within `tail`.
    """
    run_length, best_score = 0, 0.0
    answer_count, missing_count = 0, 0
    for rank in range(len(tail) - 1):
        subject = tail[rank]
        answer_count += _get_bit(observed, subject)
        missing_count += _get_bit(missing, subject)
        if answer_count > max_exceptions:
            return run_length, best_score, True
        score = missing_count * missing_score + answer_count * _ANSWER_SCORE
        if best_score - _MAX_SCORE_DROP <= score < best_score:
            continue
        if values[subject] == values[tail[rank + 1]]:  # a change point never separates ties
            continue
        if score < best_score:
            return run_length, best_score, True
        run_length, best_score = rank + 1, score
    return run_length, best_score, False


@compile_kernel
def _compute_run_evidence(
    observed: BitMask, missing: BitMask, values: FloatArray, tail: IntArray, run_length: int
) -> float:
    """Return the evidence that the first `run_length` subjects of a complete `tail` are skipped.

    It is corrected for the choice of the change point, and is 0 for a run with too many
    exceptions or a gradual edge.
    """
    exception_count, run_size = 0, 0
    edge_answer_count, edge_size = 0, 0
    outside_answer_count, outside_size = 0, 0
    distinct_count, is_in_edge = 0, True
    edge_answer_limit = min(_MAX_EDGE_ANSWER_COUNT, _MAX_EDGE_FRACTION * _count_bits(observed))
    for position, subject in enumerate(tail):
        if position == 0 or values[subject] != values[tail[position - 1]]:
            distinct_count += 1
            is_in_edge = edge_answer_count < edge_answer_limit
        is_answer = _get_bit(observed, subject)
        is_asked = is_answer + _get_bit(missing, subject)
        if position < run_length:
            exception_count += is_answer
            run_size += is_asked
            continue
        outside_answer_count += is_answer
        outside_size += is_asked
        if is_in_edge:
            edge_answer_count += is_answer
            edge_size += is_asked
    outside_rate = outside_answer_count / max(outside_size, 1)
    if exception_count > compute_max_exceptions(outside_rate * run_size):
        return 0.0
    if not is_sharp_edge(edge_answer_count, edge_size, outside_rate):
        return 0.0
    evidence = compute_fisher_evidence(exception_count, run_size, edge_answer_count, edge_size)
    return evidence - math.log(2 * (distinct_count - 1))


@compile_kernel
def find_skipped_tails(
    observed: BitMask,
    missing: BitMask,
    values: FloatArray,
    filter_indices: IntArray,
    orders: IntArray,
    observed_counts: IntArray,
    sorted_counts: IntArray,
    min_evidence: float,
) -> tuple[Float64Array, IntArray, BoolArray]:
    """Test one question against both tails of many filter variables.

    Args:
        observed: The question's observed cells, shape (word_count,).
        missing: Its missing cells, shape (word_count,).
        values: All variables, shape (variable_count, subject_count).
        filter_indices: The filter variables' rows in `values`, shape (filter_count,).
        orders: Each one's `order` from `sort_tails`, shape (filter_count, subject_count).
        observed_counts: The length of each order, shape (filter_count,).
        sorted_counts: Each one's `sorted_counts` from `sort_tails`, shape (filter_count, 2).
        min_evidence: The evidence that the caller requires. Far weaker runs are not tested.

    Returns:
        The evidence, and the first subject beyond the run, both of shape (filter_count, 2) with
        the low tail first; and whether a variable must be sorted completely and tested again.
    """
    answer_count, missing_count = _count_bits(observed), _count_bits(missing)
    rate = answer_count / (answer_count + missing_count)
    missing_score = math.log((1 - EXCEPTION_RATE * rate) / (1 - rate))
    max_exceptions = compute_max_exceptions(float(answer_count + missing_count))
    evidence = np.zeros(sorted_counts.shape)
    edge_subjects = np.zeros(sorted_counts.shape, np.int64)
    needs_sort = np.zeros(len(orders), np.bool_)
    for row, index in enumerate(filter_indices):
        order, filter_values = orders[row, : observed_counts[row]], values[index]
        for end in range(2):
            tail = order[:: -1 if end else 1][: sorted_counts[row, end]]
            run_length, score, has_ended = _find_run_length(
                observed, missing, filter_values, tail, missing_score, max_exceptions
            )
            # The score uses the overall response rate, so it can understate the evidence.
            is_promising = score > min_evidence / 2
            if len(tail) < len(order):
                needs_sort[row] |= is_promising or not has_ended
            elif is_promising:
                edge_subjects[row, end] = tail[run_length]
                evidence[row, end] = _compute_run_evidence(
                    observed, missing, filter_values, tail, run_length
                )
    return evidence, edge_subjects, needs_sort
