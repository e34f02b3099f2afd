"""The area under the ROC curve."""

import numpy as np

from blockmiss.numerics.arrays import BoolArray, FloatArray


def compute_auc(scores: FloatArray, outcomes: FloatArray | BoolArray) -> float:
    """Return the AUC of `scores`, or its expectation if `outcomes` holds probabilities."""
    _, ranks = np.unique(scores, return_inverse=True)
    positive_counts = np.bincount(ranks, outcomes)
    negative_counts = np.bincount(ranks) - positive_counts
    negatives_below = np.cumsum(negative_counts) - negative_counts / 2  # ties count half
    pair_count = positive_counts.sum() * negative_counts.sum()
    return float(positive_counts @ negatives_below / pair_count)
