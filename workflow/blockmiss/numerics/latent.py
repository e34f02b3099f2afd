"""Correlations of the latent normal variables of thresholded variables.

For functions g and h of two standard normals with correlation ρ, the correlation of g and h is
Σ aₖ bₖ ρᵏ, where a and b are their Hermite coefficients. Inverting this series gives the
biserial, tetrachoric and polychoric correlations alike.
"""

import numpy as np

from blockmiss.numerics.arrays import Float32Array, Float64Array, FloatArray
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.threads import map_in_parallel

_TERM_COUNT = 40  # of the series: its remainder is below 0.002 for |ρ| up to 0.85
_BISECTION_COUNT = 17  # resolves ρ to 1e-5
IDENTITY_COEFFICIENTS = np.eye(1, _TERM_COUNT)[0]  # of a variable that is itself normal


def compute_normal_density(z: FloatArray) -> Float64Array:
    return np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)


def compute_normal_scores(
    values: FloatArray,
) -> tuple[Float32Array, FloatArray, Float64Array, Float64Array]:
    """Return each value's expected normal quantile, equal within ties and scaled to variance 1.

    Also return the distinct values, the normal thresholds between them, and the increments of the
    scores at those thresholds.
    """
    from scipy.special import ndtri

    levels, level_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    fractions = counts / max(len(values), 1)
    thresholds = ndtri(np.cumsum(fractions[:-1]))
    densities = compute_normal_density(thresholds)
    level_scores = -np.diff(densities, prepend=0, append=0)[: len(fractions)] / fractions
    level_scores /= np.sqrt(fractions @ level_scores**2) or 1.0
    return level_scores.astype(np.float32)[level_indices], levels, thresholds, np.diff(level_scores)


def compute_hermite_coefficients(
    thresholds: FloatArray, increments: FloatArray, standard_deviation: float
) -> Float64Array:
    """Return the coefficients of a standardized step function with `increments` at `thresholds`."""
    coefficients = np.empty(_TERM_COUNT)
    previous, current = np.zeros(len(thresholds)), compute_normal_density(thresholds)
    for degree in range(1, _TERM_COUNT + 1):
        coefficients[degree - 1] = increments @ current / np.sqrt(degree)
        following = (thresholds * current - np.sqrt(degree - 1) * previous) / np.sqrt(degree)
        previous, current = current, following
    return coefficients / standard_deviation


@compile_kernel
def _invert_series(
    observed: Float32Array,
    coefficients: Float64Array,
    all_coefficients: Float64Array,
    latent: Float32Array,
) -> None:
    """Write one feature's `latent` correlations, by bisection on the series.

    `coefficients` are the feature's. `all_coefficients` has shape (_TERM_COUNT, feature_count).
    """
    rho, series = np.zeros(len(observed)), np.empty(len(observed))
    for bisection in range(1, _BISECTION_COUNT + 1):
        series[:] = 0
        for term in range(_TERM_COUNT - 1, -1, -1):  # Horner's rule
            if coefficients[term] != 0:
                for other in range(len(rho)):
                    product = coefficients[term] * all_coefficients[term, other]
                    series[other] = (series[other] + product) * rho[other]
            elif term == 0 or coefficients[term + 1 :].any():
                series *= rho
        for other in range(len(rho)):
            rho[other] += 0.5**bisection if series[other] < observed[other] else -(0.5**bisection)
    for other in range(len(rho)):
        latent[other] = np.nan if np.isnan(observed[other]) else rho[other]


def compute_latent_correlation(observed: Float32Array, coefficients: Float64Array) -> Float32Array:
    """Convert the `observed` correlation matrix to the latent one.

    `coefficients` has one row of Hermite coefficients per feature.
    """
    latent, by_term = np.empty_like(observed), np.ascontiguousarray(coefficients.T)
    map_in_parallel(
        lambda row: _invert_series(observed[row], coefficients[row], by_term, latent[row]),
        range(len(observed)),
    )
    np.fill_diagonal(latent, 1)
    return latent
