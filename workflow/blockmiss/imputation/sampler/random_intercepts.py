"""Random intercepts for rows that belong together: visits of a person, or patients of a clinic."""

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData, WarmStart
from blockmiss.imputation.conditional_models.linear_algebra import (
    compute_gram_matrix,
    predict_linear,
)
from blockmiss.numerics.arrays import Float32Array, Float64Array, FloatArray, IntArray
from blockmiss.numerics.posterior import sample_linear_posterior

_COLD_SWEEP_COUNT = 10  # from a variance ratio of 1; later calls continue from the last sample
_PRIOR_VARIANCE_RATIO = 0.1  # with the weight of one cluster; it keeps the ratio away from 0


def compute_cluster_means(features: FloatArray, row_clusters: IntArray) -> Float32Array:
    """Replace each entry of `features` by the mean of its row over the subject's cluster."""
    sizes = np.maximum(np.bincount(row_clusters), 1)
    means = [(np.bincount(row_clusters, feature) / sizes)[row_clusters] for feature in features]
    return np.array(means, np.float32).reshape(features.shape)


def sample_intercepts(
    design: Float32Array,
    target: FloatArray,
    row_clusters: IntArray,
    cluster_count: int,
    warm_start: WarmStart,
    rng: np.random.Generator,
) -> Float64Array:
    """Return each cluster's intercept, by Gibbs sampling in a linear mixed model of `target`.

    The coefficients are sampled with the intercepts integrated out, so the chain mixes quickly.
    """
    sizes = np.bincount(row_clusters, minlength=cluster_count)
    columns = np.vstack([target, np.ones(len(target)), design])
    means = compute_cluster_means(columns, row_clusters)
    for _ in range(1 if warm_start.variance_ratio else _COLD_SWEEP_COUNT):
        ratio = warm_start.variance_ratio or 1.0
        whitened = columns - (1 - (1 + ratio * sizes) ** -0.5)[row_clusters] * means
        gram = compute_gram_matrix(whitened[0], whitened[1:].astype(np.float32))
        # The whitened ones replace the plain ones, scaled so that gram[0, 0] counts the subjects.
        order = np.array([2, 1, *range(3, len(gram))])
        gram = gram[np.ix_(order, order)]
        intercept_scale = np.sqrt(len(target) / gram[0, 0])
        gram[0] *= intercept_scale
        gram[:, 0] *= intercept_scale
        _, (coefficients,), (residual_sd,) = sample_linear_posterior(gram, 1.0, 1, rng)
        coefficients[0] *= intercept_scale

        precisions = sizes + 1 / ratio
        totals = np.bincount(
            row_clusters, target - predict_linear(coefficients, design), cluster_count
        )
        noise = residual_sd * np.sqrt(precisions) * rng.standard_normal(cluster_count)
        intercepts = (totals + noise) / precisions
        fitted = intercepts[sizes > 0] / residual_sd
        warm_start.variance_ratio = (fitted @ fitted + _PRIOR_VARIANCE_RATIO) / rng.chisquare(
            len(fitted) + 1
        )
    return intercepts


def append_intercepts(data: ConditionalData, row_clusters: IntArray) -> ConditionalData:
    """Return `data` with each cluster's sampled intercept as a feature, which any learner can use.

    `row_clusters` covers the fitted and then the imputed subjects. A category has an intercept for
    each class.
    """
    targets = [data.standardized_target]
    if data.class_count > 2:
        targets = [(data.target == code).astype(np.float32) for code in range(data.class_count)]
    features = []
    for index, target in enumerate(targets):
        intercepts = sample_intercepts(
            data.design,
            target,
            row_clusters[: data.fit_count],
            int(row_clusters.max()) + 1,
            data.warm_start.get_child(("intercepts", index)),
            data.parameter_rng,
        )
        features.append(intercepts[row_clusters] / (target.std() or 1))
    return data.append_features(np.array(features))
