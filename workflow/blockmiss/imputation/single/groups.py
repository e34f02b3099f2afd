"""Splitting a wide table into groups of correlated variables, for a method that costs O(d³)."""

import numpy as np

from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import IntArray

_BASE_GROUP_SIZE = 1500  # features whose factorization is cheap at any subject count


def group_variables(matrix: FeatureMatrix) -> IntArray:
    """Return each variable's group: equal ranges of the leaves of a correlation dendrogram.

    A group has up to max(_BASE_GROUP_SIZE, subject_count) features.
    """
    feature_count = len(matrix.values)
    group_count = -(-feature_count // max(_BASE_GROUP_SIZE, matrix.subject_count))
    if group_count < 2:
        return np.zeros(len(matrix.variables), int)

    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    norms = np.linalg.norm(matrix.values, axis=1, keepdims=True)
    unit_vectors = matrix.values / np.maximum(norms, 1e-9)
    similarity = np.abs(squareform(unit_vectors @ unit_vectors.T, checks=False))
    leaf_ranks = np.argsort(leaves_list(linkage((1 - similarity).clip(0), "average")))
    first_features = [
        matrix.get_feature_slice(index).start for index in range(len(matrix.variables))
    ]
    return leaf_ranks[first_features] * group_count // feature_count
