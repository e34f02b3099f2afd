"""Estimation of a Gaussian copula: the margins, and the correlations of the latent normals."""

from dataclasses import dataclass

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.data.variable import Variable
from blockmiss.data.winsorization import winsorize_variable
from blockmiss.numerics.arrays import BitMask, Float32Array, Float64Array, FloatArray
from blockmiss.numerics.bits import pack_bits, unpack_bits
from blockmiss.numerics.latent import (
    compute_hermite_coefficients,
    compute_latent_correlation,
    compute_normal_scores,
)
from blockmiss.numerics.nearest_correlation import compute_weighted_nearest_correlation
from blockmiss.numerics.pairwise import (
    PairwiseStatistics,
    compute_pairwise_statistics,
    shrink_correlations,
)
from blockmiss.numerics.streams import create_rng
from blockmiss.synthesis.copula.coverage import drop_rare_levels
from blockmiss.synthesis.copula.parameters import count_latent_variables
from blockmiss.synthesis.margins import Margin
from blockmiss.synthesis.sampling import summarize_projection

# Shrinks small correlations, so that sampling noise does not become signal in synthetic datasets.
_GARROTE_THRESHOLD = 2
# Keeps the correlation matrix positive definite in float32, as its Cholesky factorization requires.
_MIN_EIGENVALUE = 0.003
# The Monte Carlo error of a level's probability is then under 0.002.
_THRESHOLD_SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class Copula:
    """A fitted copula, and the subject-level arrays behind it, which are never stored.

    Attributes:
        variables: The variables, without their rare levels.
        margins: One for each latent variable.
        correlation: The latent correlation matrix, with shape (latent_count, latent_count).
        projection: Its distance from the pairwise estimates.
        values: Top-coded values, with shape (latent_count, subject_count), and 0 where unobserved.
        normal_scores: The normal scores of `values`, and 0 where unobserved.
        observed: The observed cells of `values`.
    """

    variables: list[Variable]
    margins: list[Margin]
    correlation: Float32Array
    projection: dict[str, float]
    values: Float32Array
    normal_scores: Float32Array
    observed: BitMask


def fit_copula(dataset: Dataset, min_subjects: int) -> Copula:
    """Fit a copula to `dataset`, with no parameter based on fewer than `min_subjects`."""
    variables, margins, value_rows, score_rows, mask_rows, coefficient_rows = [], [], [], [], [], []
    for index, variable in enumerate(dataset.variables):
        is_observed = unpack_bits(dataset.observed[index], dataset.subject_count)
        values = np.where(is_observed, dataset.values[index], np.nan)
        variable, values = drop_rare_levels(variable, values, min_subjects)
        variable, values = winsorize_variable(variable, values, min_subjects)
        variables.append(variable)
        is_discrete = variable.kind != "continuous"
        for feature in _encode_features(variable, values):
            is_observed = ~np.isnan(feature)
            observed_values = feature[is_observed]
            scores = np.zeros(dataset.subject_count, np.float32)
            scores[is_observed], _, thresholds, increments = compute_normal_scores(observed_values)
            margins.append(
                Margin.from_values(observed_values, min_subjects, is_discrete=is_discrete)
            )
            value_rows.append(np.nan_to_num(feature).astype(np.float32))
            score_rows.append(scores)
            mask_rows.append(pack_bits(is_observed))
            coefficient_rows.append(compute_hermite_coefficients(thresholds, increments, 1.0))
    score_matrix, observed = np.array(score_rows), np.array(mask_rows)
    correlation, projection = _estimate_correlation(
        compute_pairwise_statistics(score_matrix, observed),
        np.array(coefficient_rows),
        min_subjects,
    )
    return Copula(
        variables=variables,
        margins=_calibrate_thresholds(variables, margins, correlation),
        correlation=correlation,
        projection=projection,
        values=np.array(value_rows),
        normal_scores=score_matrix,
        observed=observed,
    )


def _encode_features(variable: Variable, values: FloatArray) -> list[FloatArray]:
    """Return one array like `values` for each latent variable of `variable`.

    A categorical variable has continuation-ratio coding: feature k indicates level k, and is NaN
    for the subjects who have an earlier level.
    """
    if variable.kind != "categorical":
        return [values]
    return [
        np.where(values >= level, values == level, np.nan)
        for level in range(count_latent_variables(variable))
    ]


def _estimate_correlation(
    pairs: PairwiseStatistics, hermite_coefficients: Float64Array, min_subjects: int
) -> tuple[Float32Array, dict[str, float]]:
    """Return a positive definite latent correlation matrix, and a summary of its projection.

    `pairs` describes the normal scores. `hermite_coefficients` has one row for each of them.
    """
    shrunk = np.where(
        pairs.counts >= min_subjects, shrink_correlations(pairs, _GARROTE_THRESHOLD), 0
    )
    estimate = compute_latent_correlation(shrunk.astype(np.float32), hermite_coefficients)
    # Each weight approximates the inverse standard error of its latent correlation.
    attenuation = np.outer(hermite_coefficients[:, 0], hermite_coefficients[:, 0])
    information = pairs.counts * ~np.isnan(pairs.correlation) * attenuation**2
    weights = (np.sqrt(information + 1) / (1.05 - estimate**2)).astype(np.float32)
    correlation = compute_weighted_nearest_correlation(estimate, weights, _MIN_EIGENVALUE)
    return correlation, summarize_projection(estimate, correlation)


def _calibrate_thresholds(
    variables: list[Variable], margins: list[Margin], correlation: Float32Array
) -> list[Margin]:
    """Return `margins`, with thresholds that reproduce each categorical variable's frequencies.

    The indicator of level k applies only to subjects without an earlier level. Their latent values
    are not standard normal, so its threshold is found by simulation.
    """
    calibrated_margins = list(margins)
    stop = 0
    for variable in variables:
        start, stop = stop, stop + count_latent_variables(variable)
        if variable.kind != "categorical":
            continue
        factor = np.linalg.cholesky(correlation[start:stop, start:stop])
        noise = create_rng(0, "levels").standard_normal((len(factor), _THRESHOLD_SAMPLE_SIZE))
        normals = factor @ noise
        for level, margin in enumerate(margins[start:stop]):
            threshold = float(np.quantile(normals[level], margin.shares[0]))
            calibrated_margins[start + level] = Margin.from_threshold(threshold)
            normals = normals[:, normals[level] <= threshold]
    return calibrated_margins
