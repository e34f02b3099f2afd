"""Block membership: which subjects miss a whole variable cluster."""

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.numerics.arrays import BitMask, BoolArray, Float64Array, IntArray
from blockmiss.numerics.bits import count_by_subject, pack_bits

# The paper's definition: a subject who misses this fraction of a cluster is in its block.
MIN_BLOCK_FRACTION = 0.9


def compute_missing_fractions(dataset: Dataset, in_cluster: BoolArray) -> Float64Array:
    """Return each subject's missing fraction of the applicable variables `in_cluster`."""
    missing_counts = count_by_subject(dataset.missing[in_cluster], dataset.subject_count)
    observed_counts = count_by_subject(dataset.observed[in_cluster], dataset.subject_count)
    return missing_counts / np.maximum(missing_counts + observed_counts, 1)


def compute_block_masks(dataset: Dataset, labels: IntArray) -> BitMask:
    """Return the subjects in each cluster's block, with shape (cluster_count, word_count)."""
    fractions = [
        compute_missing_fractions(dataset, labels == label) for label in range(labels.max() + 1)
    ]
    return pack_bits(np.array(fractions) >= MIN_BLOCK_FRACTION)
