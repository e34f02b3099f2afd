"""Histograms of the cohort's correlations, for the paper's model."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtri, stdtr
from scipy.stats import false_discovery_control

from blockmiss.data.dataset import Dataset
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BoolArray, FloatArray, IntArray
from blockmiss.numerics.latent import (
    IDENTITY_COEFFICIENTS,
    compute_hermite_coefficients,
    compute_latent_correlation,
)
from blockmiss.synthesis.histograms import Histogram, format_pair_key

# Fewer continuous variables give under 10 pairs, so the cluster's discrete ones are used too.
_MIN_CONTINUOUS_VARIABLES = 5
# This gives three million pairs within a cluster, which is enough for a histogram.
_MAX_VARIABLES_PER_CLUSTER = 2_500


def compute_correlation_histograms(
    dataset: Dataset,
    labels: IntArray,
    modelled_labels: list[int],
    rng: np.random.Generator,
    *,
    min_subjects: int,
    fdr: float | None,
) -> dict[str, Histogram]:
    """Return a histogram for each pair among the baseline and the clusters in `modelled_labels`.

    `labels` has each variable's cluster. A correlation is omitted if fewer than `min_subjects`
    have both variables, and is set to 0 if it is not significant at the false discovery rate `fdr`.
    """
    cluster_labels = [0, *modelled_labels]
    variable_indices = np.concatenate(
        [_sample_variables(dataset, labels == label, rng) for label in cluster_labels]
    )
    matrix = FeatureMatrix.from_dataset(dataset, variable_indices)
    pairs = matrix.pairs
    feature_labels = labels[variable_indices][matrix.variable_indices]
    latent = (
        _compute_latent_correlations(matrix) if matrix.is_indicator.any() else pairs.correlation
    )
    is_estimable = (pairs.counts >= min_subjects) & ~np.isnan(pairs.correlation)
    is_estimable &= matrix.variable_indices[:, None] < matrix.variable_indices

    histograms = {}
    for first, second in combinations_with_replacement(cluster_labels, 2):
        pair_mask = is_estimable & (feature_labels == first)[:, None] & (feature_labels == second)
        correlations = latent[pair_mask]
        if fdr and len(correlations):
            correlations *= _is_significant(
                pairs.correlation[pair_mask], pairs.counts[pair_mask], fdr
            )
        histograms[format_pair_key(first, second)] = Histogram.from_correlations(correlations)
    return histograms


def _sample_variables(
    dataset: Dataset, in_cluster: BoolArray, rng: np.random.Generator
) -> IntArray:
    """Return sorted indices of a cluster's variables: only continuous ones, if it has enough."""
    is_continuous = in_cluster & ~dataset.has_classes
    is_eligible = is_continuous if is_continuous.sum() >= _MIN_CONTINUOUS_VARIABLES else in_cluster
    return np.sort(rng.permutation(np.flatnonzero(is_eligible))[:_MAX_VARIABLES_PER_CLUSTER])


def _compute_latent_correlations(matrix: FeatureMatrix) -> FloatArray:
    """Return the features' correlation matrix, with each binary as a thresholded normal."""
    hermite_coefficients = np.tile(IDENTITY_COEFFICIENTS, (len(matrix.values), 1))
    for index in np.flatnonzero(matrix.is_indicator & matrix.values.any(axis=1)):
        threshold = ndtri(1 - matrix.center[index : index + 1])
        hermite_coefficients[index] = compute_hermite_coefficients(
            threshold, np.ones(1), matrix.scale[index]
        )
    return compute_latent_correlation(matrix.pairs.correlation, hermite_coefficients)


def _is_significant(correlations: FloatArray, subject_counts: IntArray, fdr: float) -> BoolArray:
    """Apply the Benjamini-Hochberg procedure to two-sided t tests of `correlations`."""
    degrees_of_freedom = subject_counts - 2
    residual_variances = np.maximum(1 - correlations.astype(float) ** 2, 1e-12)
    t_statistics = np.abs(correlations) * np.sqrt(degrees_of_freedom / residual_variances)
    return false_discovery_control(2 * stdtr(degrees_of_freedom, -t_statistics)) <= fdr
