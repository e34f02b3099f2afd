"""Convergence diagnostics. `traces` has shape (statistic_count, chain_count, iteration_count)."""

import numpy as np
from scipy.special import ndtri

from blockmiss.numerics.arrays import Float64Array

_MIN_ITERATION_COUNT = 4  # two for each half of a chain


def compute_rhat(traces: Float64Array) -> Float64Array:
    """Return each statistic's split R-hat (Gelman and others, 2013), or NaN for too short a trace.

    Each chain is split in two, so that a trend which the chains share also shows.
    """
    if traces.shape[2] < _MIN_ITERATION_COUNT:
        return np.full(len(traces), np.nan)
    length = traces.shape[2] // 2
    halves = traces[:, :, -2 * length :].reshape(len(traces), 2 * traces.shape[1], length)
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    between = halves.mean(axis=2).var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((length - 1) / length + between / within)


def compute_autocorrelation(traces: Float64Array, lag: int) -> Float64Array:
    """Return each statistic's autocorrelation at `lag`, and 0 for a constant statistic.

    It is estimated from the variogram, about the mean of all chains, so chains that disagree or
    drift have a high one.
    """
    variogram = np.square(traces[:, :, lag:] - traces[:, :, :-lag]).mean(axis=(1, 2)) / 2
    variance = traces.var(axis=(1, 2), ddof=1)
    return 1 - np.divide(variogram, variance, out=np.ones(len(traces)), where=variance > 0)


def bound_autocorrelation(traces: Float64Array, spacing: int) -> Float64Array:
    """Return each statistic's autocorrelation at `spacing`, less its sampling error.

    It is extrapolated from half that lag, where it is estimated better. The error allowed for is
    the typical largest among this many statistics, so that many do not fail by chance.
    """
    lag = spacing // 2
    autocorrelation = compute_autocorrelation(traces, lag).clip(0, 1)
    sample_count = traces.shape[1] * traces.shape[2] / lag
    z_score = ndtri(0.5 ** (1 / max(len(traces), 1)))
    return (autocorrelation - z_score * np.sqrt((1 - autocorrelation**2) / sample_count)).clip(
        0
    ) ** 2
