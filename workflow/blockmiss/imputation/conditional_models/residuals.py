"""The distribution of a linear model's residuals: their shape, and how their SD varies."""

import numpy as np

from blockmiss.imputation.conditional_models.data import WarmStart
from blockmiss.imputation.conditional_models.linear_algebra import (
    compute_gram_matrix,
    predict_linear,
)
from blockmiss.numerics.arrays import Float32Array, Float64Array, IntArray
from blockmiss.numerics.mixture import compute_mixture_log_densities, update_mixture
from blockmiss.numerics.posterior import sample_linear_posterior

_COMPONENT_QUANTILES = (0.5, 0.8, 0.95)  # split the residuals into a core, shoulders and two tails
_MIN_MIXTURE_SUBJECTS = 40  # ten for each component
_MIXTURE_BURN_IN = 25  # Gibbs sweeps from the split, after which the likelihood is level
_MAX_BURN_IN_SUBJECTS = 5000  # they fix the shape well enough for a starting point
_SKEWED = 0.5  # a skewness beyond which the tail components start on one side
_MAX_LOG_SD_STEP = 2.0  # per scoring step and subject, so that an outlier cannot make it diverge


def build_normal_mixture(sd: float) -> Float64Array:
    """Return a mixture of one component."""
    return np.array([[1.0], [0.0], [sd + 1e-9]])


def select_mixture(residuals: Float64Array, rng: np.random.Generator) -> Float64Array | None:
    """Return a starting mixture, or None if Jarque and Bera's test finds `residuals` normal."""
    subject_count, sd = len(residuals), residuals.std()
    if subject_count < _MIN_MIXTURE_SUBJECTS or not sd:
        return None
    z_scores = residuals / sd
    squares = z_scores * z_scores
    skewness, kurtosis = squares @ z_scores / subject_count, squares @ squares / subject_count - 3
    if subject_count * (skewness**2 / 6 + kurtosis**2 / 24) < 2 * np.log(subject_count):
        return None  # BIC's penalty for two parameters
    order = np.argsort(z_scores * np.sign(skewness) if abs(skewness) > _SKEWED else squares)
    ordered = residuals[order[:: 1 + subject_count // _MAX_BURN_IN_SUBJECTS]]
    groups = np.split(ordered, (np.array(_COMPONENT_QUANTILES) * len(ordered)).astype(int))
    components = [
        (len(group) / len(ordered), group.mean(), group.std() + sd / 4) for group in groups
    ]
    mixture = np.array(components).T.copy()
    update_mixture(mixture, ordered, _MIXTURE_BURN_IN, rng)
    return mixture


def sample_mixture(
    initial_mixture: Float64Array,
    residuals: Float64Array,
    warm_start: WarmStart,
    rng: np.random.Generator,
) -> tuple[Float64Array, IntArray]:
    """Advance the mixture's Gibbs sampler. Return the mixture and each residual's component."""
    sweep_count = 1
    if warm_start.mixture is None:
        warm_start.mixture, sweep_count = initial_mixture.copy(), 5
    return warm_start.mixture, update_mixture(warm_start.mixture, residuals, sweep_count, rng)


def compute_log_likelihood(residuals: Float64Array, mixture: Float64Array | None) -> float:
    if mixture is None:
        mixture = build_normal_mixture(residuals.std())
    return float(compute_mixture_log_densities(mixture, residuals).sum())


def update_log_sd(
    features: Float32Array,
    residuals: Float64Array,
    coefficients: Float64Array,
    rng: np.random.Generator,
) -> tuple[Float64Array, Float64Array]:
    """Take a scoring step of the log-linear model of |`residuals`| from `coefficients`.

    Return the new coefficients, and a sample from their posterior. Absolute residuals are used
    because, with heavy tails, their squares have too large a variance.
    """
    ratios = np.abs(residuals) * np.exp(-predict_linear(coefficients, features))
    gram = compute_gram_matrix(ratios - 1, features)
    step, sampled_steps, _ = sample_linear_posterior(gram, 0.0, 1, rng)
    damping = max(np.abs(predict_linear(step, features)).max() / _MAX_LOG_SD_STEP, 1)
    return coefficients + step / damping, coefficients + sampled_steps[0] / damping
