"""Statistics of every pair of features, over the subjects observed on both."""

from dataclasses import dataclass

import numpy as np

from blockmiss.numerics.arrays import BitMask, Float32Array, FloatArray, IntArray
from blockmiss.numerics.bit_kernels import count_intersections
from blockmiss.numerics.masked_sums import compute_masked_sums

_MIN_SUBJECT_COUNT = 3  # two points always have a correlation of ±1
_MIN_RELATIVE_VARIANCE = 2e-5  # a smaller fraction of the mean square is float32 rounding


@dataclass(frozen=True)
class PairwiseStatistics:
    """Arrays of shape (feature_count, feature_count). `correlation` is NaN where undefined."""

    products: Float32Array
    counts: IntArray
    correlation: Float32Array
    means: FloatArray  # [i, j] is feature i's mean over the subjects observed on both i and j


def compute_pairwise_statistics(values: Float32Array, observed: BitMask) -> PairwiseStatistics:
    """Return pairwise-complete Pearson correlations, and the statistics behind them.

    `values` has shape (feature_count, subject_count), is centered, and is 0 where unobserved.
    The cost is one symmetric product, n d², and about as much again for the masked sums.
    """
    products = values @ values.T
    counts = count_intersections(observed, observed)
    divisors = np.maximum(counts, 1, dtype=np.float32)
    means, mean_squares = (sums / divisors for sums in compute_masked_sums(values, observed))
    variances = mean_squares - means**2
    is_defined = (variances > _MIN_RELATIVE_VARIANCE * mean_squares) & (
        counts >= _MIN_SUBJECT_COUNT
    )
    standard_deviations = np.sqrt(np.where(is_defined, variances, np.nan))
    correlation = products / divisors
    correlation -= means * means.T
    correlation /= standard_deviations * standard_deviations.T
    return PairwiseStatistics(products, counts, correlation.clip(-1, 1, out=correlation), means)


def shrink_correlations(statistics: PairwiseStatistics, strength: float) -> Float32Array:
    """Shrink correlations to 0 by a garrote, which halves one of √`strength` standard errors."""
    rho = np.nan_to_num(statistics.correlation)
    variance = (1 - rho**2) ** 2 / np.maximum(statistics.counts, 1, dtype=np.float32)
    shrunk = rho**3 / (rho**2 + strength * variance + 1e-12)
    np.fill_diagonal(shrunk, 1)
    return shrunk.astype(np.float32, copy=False)
