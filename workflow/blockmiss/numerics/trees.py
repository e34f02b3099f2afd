"""Decision trees on predictors binned to bytes, and donor sampling from their leaves."""

import numpy as np
from numpy.typing import NDArray

from blockmiss.numerics.arrays import Float32Array, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import count_word_bits
from blockmiss.numerics.jit import compile_kernel

BinArray = NDArray[np.uint8]
_BIN_COUNT = 256  # all that a byte can index


@compile_kernel
def sample_index(rng: np.random.Generator, length: int) -> int:
    """Sample uniformly from range(`length`). `Generator.integers` is slow in compiled code."""
    return int(rng.random() * length)


def compute_bin_edges(values: Float32Array) -> Float32Array:
    """Return 255 midpoints of distinct `values` at evenly spaced ranks, padded with infinity."""
    sorted_values, edges = np.sort(values), np.full(_BIN_COUNT - 1, np.inf, np.float32)
    levels = np.unique(sorted_values)
    if len(levels) > _BIN_COUNT:
        ranks = np.linspace(0, len(sorted_values) - 1, _BIN_COUNT).astype(int)
        levels = np.unique(sorted_values[ranks])
    edges[: len(levels[1:])] = (levels[1:] + levels[:-1]) / 2
    return edges


@compile_kernel
def assign_bins(values: Float32Array, edges: Float32Array) -> BinArray:
    """Count the edges below each value, by a branchless binary search.

    `values` and the result have shape (feature_count, subject_count), and `edges`
    (feature_count, 255).
    """
    bins = np.empty(values.shape, np.uint8)
    for feature, feature_edges in enumerate(edges):
        for subject, value in enumerate(values[feature]):
            index = np.uint64(0)
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                index += np.uint64(step * (feature_edges[index + np.uint64(step - 1)] < value))
            bins[feature, subject] = index
    return bins


@compile_kernel
def _accumulate_target(value: float, output_count: int, sums: Float64Array) -> None:
    """Add `value` to `sums` in place: as a number, or as a class if there are several outputs."""
    if output_count == 1:
        sums[0] += value
    else:
        sums[np.uint32(value)] += 1


@compile_kernel
def _find_best_split(
    bins: BinArray,
    members: IntArray,
    target: Float32Array,
    totals: Float64Array,
    min_leaf_size: int,
    histogram: Float64Array,
) -> tuple[float, int]:
    """Return the maximum of Σ sum² / count over two children, and the left child's last bin.

    `bins` is one predictor, `members` a node's subjects, and `totals` their sum for each output.
    `histogram` is a workspace of shape (257, 1 + output_count), zero before and after the call:
    each bin's count and sums, then a row of cumulative sums. Only occupied bins are visited, so
    small nodes are cheap.
    """
    output_count, occupied = len(totals), np.zeros(4, np.uint64)
    for member in members:
        bin_index = bins[member]
        occupied[bin_index >> 6] |= np.uint64(1) << np.uint64(bin_index & 63)
        histogram[bin_index, 0] += 1
        _accumulate_target(target[member], output_count, histogram[bin_index, 1:])
    best_score, threshold, previous_bin = 0.0, -1, -1
    left_count, member_count, left_sums = 0.0, len(members), histogram[_BIN_COUNT]
    for word_index in range(4):
        word = occupied[word_index]
        while word:
            higher_bits = word & (word - np.uint64(1))
            bin_index = 64 * word_index + count_word_bits((word ^ higher_bits) - np.uint64(1))
            word = higher_bits
            if min_leaf_size <= left_count <= member_count - min_leaf_size:
                right_count = member_count - left_count
                scaled_score = 0.0  # times both counts, which avoids a division per bin
                for output in range(output_count):
                    scaled_score += (
                        left_sums[output] ** 2 * right_count
                        + (totals[output] - left_sums[output]) ** 2 * left_count
                    )
                if scaled_score > best_score * left_count * right_count:
                    best_score = scaled_score / (left_count * right_count)
                    threshold = (previous_bin + bin_index - 1) // 2
            left_count += histogram[bin_index, 0]
            previous_bin, histogram[bin_index, 0] = bin_index, 0
            for output in range(output_count):
                left_sums[output] += histogram[bin_index, 1 + output]
                histogram[bin_index, 1 + output] = 0
    left_sums[:] = 0
    return best_score, threshold


@compile_kernel
def _partition_members(bins: BinArray, threshold: int, members: IntArray) -> int:
    """Move the `members` with a bin up to `threshold` to the front in place, and count them."""
    left_count = np.uint64(0)
    for index in range(len(members)):
        member = members[index]
        members[index], members[left_count] = members[left_count], member
        left_count += np.uint64(bins[member] <= threshold)
    return int(np.int64(left_count))


@compile_kernel
def grow_tree(
    bins: BinArray,
    target: Float32Array,
    class_count: int,
    sample: IntArray,
    candidate_count: int,
    min_leaf_size: int,
    min_split_size: int,
    min_gain: float,
    rng: np.random.Generator,
) -> tuple[IntArray, Float32Array]:
    """Grow a tree on the subject indices in `sample`, which is reordered in place.

    `bins` has shape (predictor_count, subject_count). Return every subject's leaf, and the means
    of shape (leaf_count, output_count). If `class_count` > 2 there is one indicator output per
    class, for which least squares is the Gini criterion. Each split tries `candidate_count` random
    predictors, and must lower the sum of squares by more than `min_gain`.
    """
    output_count = class_count if class_count > 2 else 1
    all_subjects = np.arange(bins.shape[1]).astype(np.uint32)
    leaves = np.empty(len(all_subjects), np.uint32)
    means = np.empty((len(sample), output_count), np.float32)
    predictors = np.arange(len(bins))
    histogram, totals = np.zeros((_BIN_COUNT + 1, 1 + output_count)), np.empty(output_count)
    # A node is a range of `sample` and a range of `all_subjects`.
    stack, leaf_count = [(0, len(sample), 0, len(all_subjects))], 0
    while stack:
        sample_start, sample_stop, subject_start, subject_stop = stack.pop()
        members, squares = sample[sample_start:sample_stop], 0.0
        node_subjects = all_subjects[subject_start:subject_stop]
        totals[:] = 0
        for member in members:
            _accumulate_target(target[member], output_count, totals)
            squares += np.float64(target[member]) ** 2 if output_count == 1 else 1.0
        best_score, best_predictor, best_threshold = min_gain + 1e-9 * squares, -1, -1
        for total in totals:
            best_score += total**2 / len(members)
        can_split = len(members) >= min_split_size and squares > best_score
        for index in range(candidate_count if can_split else 0):
            other = index + sample_index(rng, len(predictors) - index)  # a partial shuffle
            predictors[index], predictors[other] = predictors[other], predictors[index]
            score, threshold = _find_best_split(
                bins[predictors[index]], members, target, totals, min_leaf_size, histogram
            )
            if score > best_score:
                best_score, best_predictor, best_threshold = score, predictors[index], threshold
        if best_predictor < 0:
            for subject in node_subjects:
                leaves[subject] = leaf_count
            for output in range(output_count):
                means[leaf_count, output] = totals[output] / len(members)
            leaf_count += 1
        else:
            split_bins = bins[best_predictor]
            sample_middle = sample_start + _partition_members(split_bins, best_threshold, members)
            subject_middle = subject_start + _partition_members(
                split_bins, best_threshold, node_subjects
            )
            stack.append((sample_start, sample_middle, subject_start, subject_middle))
            stack.append((sample_middle, sample_stop, subject_middle, subject_stop))
    return leaves, means[:leaf_count]


@compile_kernel
def sample_leaf_donors(
    leaves: IntArray, training_count: int, sample_count: int, rng: np.random.Generator
) -> IntArray:
    """Sample donors for each recipient from the training subjects in its leaves, over all trees.

    `leaves` has shape (tree_count, subject_count): `training_count` training subjects, and then
    the recipients. The result has shape (sample_count, recipient_count).
    """
    tree_count, subject_count = leaves.shape
    # After this counting sort, a leaf's members are members[starts[leaf] : starts[leaf + 1]].
    starts = np.zeros((tree_count, training_count + 2), np.int32)
    members = np.empty((tree_count, training_count), np.uint32)
    for tree in range(tree_count):
        for subject in range(training_count):
            starts[tree, leaves[tree, subject] + 2] += 1
        starts[tree] = np.cumsum(starts[tree])
        for subject in range(training_count):
            members[tree, starts[tree, leaves[tree, subject] + 1]] = subject
            starts[tree, leaves[tree, subject] + 1] += 1
    donors = np.empty((sample_count, subject_count - training_count), np.uint32)
    leaf_sizes = np.empty(tree_count, np.int64)
    for subject in range(training_count, subject_count):
        for tree in range(tree_count):
            leaf = leaves[tree, subject]
            leaf_sizes[tree] = starts[tree, leaf + 1] - starts[tree, leaf]
        pool_size = int(leaf_sizes.sum())
        for sample in range(sample_count):
            offset, tree = sample_index(rng, pool_size), 0
            while offset >= leaf_sizes[tree]:
                offset, tree = offset - leaf_sizes[tree], tree + 1
            leaf_start = starts[tree, leaves[tree, subject]]
            donors[sample, subject - training_count] = members[tree, leaf_start + offset]
    return donors
