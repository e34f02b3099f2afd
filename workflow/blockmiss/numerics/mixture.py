"""A mixture of normals, for residuals of any distribution.

`mixture` has shape (3, component_count). Its rows are the weights, means and standard deviations.
"""

import math

import numpy as np

from blockmiss.numerics.arrays import Float64Array, IntArray
from blockmiss.numerics.jit import compile_kernel

_PRIOR_MEAN_SD = 4.0  # in residual SDs: wide, so that an empty component can move to a tail
_PRIOR_SCALE = 0.5  # in residual SDs: a component is narrower than the whole distribution
_PRIOR_DEGREES_OF_FREEDOM = 3.0  # the weight of that scale, in subjects
_MAX_REJECTIONS = 8  # after which the bounds are assumed to lie in a tail


@compile_kernel
def _sample_component(weights: Float64Array, rng: np.random.Generator) -> int:
    """Return an index with probability proportional to `weights`."""
    remainder, component = rng.random() * weights.sum(), 0
    while component < len(weights) - 1 and remainder >= weights[component]:
        remainder -= weights[component]
        component += 1
    return component


@compile_kernel
def _compute_scaled_densities(
    mixture: Float64Array, value: float, densities: Float64Array
) -> float:
    """Write the components' weighted `densities` at `value`, divided by exp(the return value)."""
    max_exponent = -np.inf
    for component in range(len(densities)):
        densities[component] = -0.5 * ((value - mixture[1, component]) / mixture[2, component]) ** 2
        max_exponent = max(max_exponent, densities[component])
    for component in range(len(densities)):
        exponent = np.float32(densities[component] - max_exponent)
        densities[component] = mixture[0, component] / mixture[2, component] * np.exp(exponent)
    return max_exponent


@compile_kernel
def compute_mixture_log_densities(mixture: Float64Array, values: Float64Array) -> Float64Array:
    """Return the log density at each of the one-dimensional `values`, up to a constant."""
    if mixture.shape[1] == 1:
        return -0.5 * ((values - mixture[1, 0]) / mixture[2, 0]) ** 2 - np.log(mixture[2, 0])
    result, densities = np.empty(len(values)), np.empty(mixture.shape[1])
    for index, value in enumerate(values):
        result[index] = _compute_scaled_densities(mixture, value, densities) + np.log(
            densities.sum()
        )
    return result


@compile_kernel
def update_mixture(
    mixture: Float64Array, residuals: Float64Array, sweep_count: int, rng: np.random.Generator
) -> IntArray:
    """Update `mixture` in place by Gibbs sweeps, and return each residual's last component."""
    component_count, total_variance = mixture.shape[1], residuals.var() + 1e-20
    labels, densities = np.empty(len(residuals), np.int64), np.empty(component_count)
    for _ in range(sweep_count):
        counts, sums = np.zeros(component_count), np.zeros(component_count)
        squares = np.zeros(component_count)
        for index, value in enumerate(residuals):
            _compute_scaled_densities(mixture, value, densities)
            component = labels[index] = _sample_component(densities, rng)
            counts[component] += 1
            sums[component] += value
            squares[component] += value * value
        for component in range(component_count):
            member_count, total = counts[component], sums[component]
            variance = mixture[2, component] ** 2
            precision = member_count / variance + 1 / (_PRIOR_MEAN_SD**2 * total_variance)
            mean = (total / variance + rng.standard_normal() * np.sqrt(precision)) / precision
            deviance = max(squares[component] - 2 * mean * total + member_count * mean**2, 0.0)
            # The prior scale increases with |mean|, so components in the tails are wider.
            deviance += _PRIOR_DEGREES_OF_FREEDOM * _PRIOR_SCALE**2 * (total_variance + mean**2)
            mixture[0, component] = rng.standard_gamma(member_count + 0.5)
            mixture[1, component] = mean
            mixture[2, component] = np.sqrt(
                deviance / rng.chisquare(member_count + _PRIOR_DEGREES_OF_FREEDOM)
            )
        mixture[0] /= mixture[0].sum()
    return labels


@compile_kernel
def sample_truncated_normal(low: float, high: float, rng: np.random.Generator) -> float:
    """Sample a standard normal between `low` and `high`, by Robert's (1995) rejection samplers."""
    sign = 1.0
    if high < -low:
        low, high, sign = -high, -low, -1.0
    mode = max(low, 0.0)
    rate = (mode + np.sqrt(mode**2 + 4)) / 2
    while high > low:
        if (high - low) * rate < 2:  # a narrow interval: uniform proposals
            value = low + (high - low) * rng.random()
            is_accepted = 2 * rng.standard_exponential() > value**2 - mode**2
        elif low < 0.3:  # a central interval: normal proposals
            value = rng.standard_normal()
            is_accepted = low < value < high
        else:  # a tail: exponential proposals
            value = low + rng.standard_exponential() / rate
            is_accepted = value < high and 2 * rng.standard_exponential() > (value - rate) ** 2
        if is_accepted:
            return sign * value
    return sign * low


@compile_kernel
def _sample_truncated_mixture(
    mixture: Float64Array, low: float, high: float, rng: np.random.Generator
) -> float:
    """Sample `mixture` between `low` and `high`: by rejection, and then by truncated components."""
    for _ in range(_MAX_REJECTIONS):
        component = _sample_component(mixture[0], rng) if mixture.shape[1] > 1 else 0
        value = mixture[1, component] + mixture[2, component] * rng.standard_normal()
        if low <= value <= high:
            return value
    lows, highs = (low - mixture[1]) / mixture[2], (high - mixture[1]) / mixture[2]
    masses = mixture[0].copy()
    for component in range(len(masses)):
        # Reflect to the upper tail, where erfc is accurate.
        scale = np.sqrt(0.5) if lows[component] + highs[component] > 0 else -np.sqrt(0.5)
        masses[component] *= abs(
            math.erfc(scale * lows[component]) - math.erfc(scale * highs[component])
        )
    component = _sample_component(masses, rng) if masses.sum() > 0 else int(mixture[2].argmax())
    noise = sample_truncated_normal(lows[component], highs[component], rng)
    return mixture[1, component] + mixture[2, component] * noise


@compile_kernel
def sample_mixture_candidates(
    means: Float64Array,
    scales: Float64Array,
    mixture: Float64Array,
    low: float,
    high: float,
    current_residuals: Float64Array,
    labels: IntArray,
    step_sizes: Float64Array,
    rng: np.random.Generator,
) -> Float64Array:
    """Return `means` plus `scales` times sampled residuals, truncated to `low` and `high`.

    `means` and `scales` have shape (candidate_count, subject_count). A subject with a step size of
    1 gets independent samples. With a smaller one, they are near its current residual, which
    belongs to the component in `labels`, or is sampled if the label is -1. They are two
    autoregressive steps from it, through one shared point, so that the current value and the
    candidates are exchangeable (Tjelmeland, 2004).
    """
    candidates = np.empty(means.shape)
    for subject in range(means.shape[1]):
        step_size = step_sizes[subject]
        if step_size == 1:
            for candidate in range(len(means)):
                mean, scale = means[candidate, subject], scales[candidate, subject]
                bounds = (low - mean) / scale, (high - mean) / scale
                residual = _sample_truncated_mixture(mixture, bounds[0], bounds[1], rng)
                candidates[candidate, subject] = mean + scale * residual
            continue
        label = labels[subject]
        deviation = current_residuals[subject] - mixture[1, label]
        if label < 0:
            label = _sample_component(mixture[0], rng)
            deviation = mixture[2, label] * rng.standard_normal()
        correlation, step_sd = np.sqrt(1 - step_size**2), step_size * mixture[2, label]
        shared_offset = correlation * (correlation * deviation + step_sd * rng.standard_normal())
        for candidate in range(len(means)):
            scale = scales[candidate, subject]
            location = means[candidate, subject] + scale * (mixture[1, label] + shared_offset)
            sd = scale * step_sd
            noise = sample_truncated_normal((low - location) / sd, (high - location) / sd, rng)
            candidates[candidate, subject] = location + sd * noise
    return candidates
