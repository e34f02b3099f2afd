"""Complete-linkage clustering of missingness patterns, followed by likelihood refinement."""

from typing import Literal

import numpy as np
from scipy.cluster import hierarchy

from blockmiss.data.dataset import Dataset
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import BitMask, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import compute_hamming_distances
from blockmiss.numerics.bits import pack_bits, unpack_bits
from blockmiss.numerics.streams import create_rng
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.refinement import refine_clusters

# The refinement finds a local optimum, so it also starts from these multiples of the cluster count.
_CUT_MULTIPLES = (2, 4, 10)
# The distance matrix is quadratic in the variables, so a suggestion uses a subsample of them.
_MAX_SAMPLED_VARIABLES = 2_000
# This many subjects give a Hamming distance a standard error of at most 0.005.
_MAX_SAMPLED_SUBJECTS = 10_000
# The baseline and two blocks. The last merge is usually the largest gap, and would always give 2.
_MIN_SUGGESTED_CLUSTERS = 3
# More clusters than this are hard to read in the figures.
_MAX_SUGGESTED_CLUSTERS = 12
# The smallest mean cluster size of a suggestion above the minimum, which avoids singletons.
_MIN_MEAN_CLUSTER_SIZE = 3


def cluster_variables(
    dataset: Dataset, cluster_count: int | Literal["auto"] = 4, *, refine: bool = True
) -> Blocks:
    """Return at most `cluster_count` clusters. Variables with identical patterns are never split.

    For n subjects and d variables, the cost is n d² / 128 word operations and 8 d² bytes.
    """
    if len(dataset.variables) < 2 or not dataset.missing.any():
        raise InputError(
            "Blocks need at least 2 non-constant variables and a missing cell, but the table has "
            f"{len(dataset.variables)} such variables, of which "
            f"{np.count_nonzero(dataset.missing_rates)} are incomplete."
        )
    if cluster_count == "auto":
        cluster_count = suggest_cluster_count(dataset)
    if cluster_count < 1:
        raise InputError(f"clusters must be at least 1, not {cluster_count}.")
    linkage = _compute_linkage(dataset.missing, dataset.subject_count)
    labels = _cut_dendrogram(linkage, cluster_count)
    if refine:
        finer_cuts = [_cut_dendrogram(linkage, cluster_count * factor) for factor in _CUT_MULTIPLES]
        labels = refine_clusters(dataset, labels, finer_cuts)
    return Blocks(dataset.names, _sort_labels(labels, dataset.missing_rates), linkage)


def suggest_cluster_count(dataset: Dataset) -> int:
    """Return the cluster count at the largest gap between merge distances, in a subsample."""
    rng = create_rng(0, "suggest clusters")
    variable_indices = rng.permutation(len(dataset.variables))[:_MAX_SAMPLED_VARIABLES]
    subject_indices = rng.permutation(dataset.subject_count)[:_MAX_SAMPLED_SUBJECTS]
    if len(variable_indices) <= _MIN_SUGGESTED_CLUSTERS:
        return min(2, len(variable_indices))
    missing_mask = np.array(
        [
            pack_bits(unpack_bits(dataset.missing[index], dataset.subject_count)[subject_indices])
            for index in variable_indices
        ]
    )
    merge_distances = np.append(_compute_linkage(missing_mask, len(subject_indices))[::-1, 2], 0)
    max_count = np.clip(
        len(variable_indices) // _MIN_MEAN_CLUSTER_SIZE,
        _MIN_SUGGESTED_CLUSTERS,
        _MAX_SUGGESTED_CLUSTERS,
    )
    # Element k - 2 of the differences belongs to the cut with k clusters.
    decrements = -np.diff(merge_distances)[_MIN_SUGGESTED_CLUSTERS - 2 : max_count - 1]
    return _MIN_SUGGESTED_CLUSTERS + int(decrements.argmax())


def _compute_linkage(missing_mask: BitMask, subject_count: int) -> Float64Array:
    """Return the linkage matrix of `missing_mask`, which has shape (variable_count, word_count)."""
    return hierarchy.linkage(compute_hamming_distances(missing_mask, subject_count), "complete")


def _cut_dendrogram(linkage: Float64Array, cluster_count: int) -> IntArray:
    """Return labels from 0, after undoing the last `cluster_count` - 1 merges of `linkage`.

    Distances are replaced by their merge order, so that ties do not change the cluster count.
    """
    ranked_linkage = linkage.copy()
    ranked_linkage[:, 2] = np.cumsum(linkage[:, 2] > 0)
    threshold = max(ranked_linkage[-1, 2] - cluster_count + 1, 0)
    labels = hierarchy.fcluster(ranked_linkage, threshold, "distance")
    return np.unique(labels, return_inverse=True)[1]


def _sort_labels(labels: IntArray, missing_rates: Float64Array) -> IntArray:
    """Relabel the cluster with the lowest missing rate as 0, and the others by decreasing size."""
    sizes = np.bincount(labels)
    mean_rates = np.bincount(labels, missing_rates) / sizes
    is_baseline = np.arange(len(sizes)) == mean_rates.argmin()
    order = np.lexsort((mean_rates, -sizes, ~is_baseline))
    return np.argsort(order)[labels]
