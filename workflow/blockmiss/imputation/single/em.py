"""A multivariate normal, fitted to incomplete data by Monte Carlo EM (Wei and Tanner, 1990).

Maximum likelihood is valid under MAR, and handles pairs that are never observed together. The E
step needs each subject's conditional means, which are solved for, and the sum of their conditional
covariances, which is simulated. Values and masks have shape (feature_count, subject_count).
"""

import logging
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, solve_triangular

from blockmiss.imputation.single.conditioning import compute_conditional_means
from blockmiss.numerics.arrays import BoolArray, Float32Array, FloatArray, IntArray
from blockmiss.numerics.bits import pack_bits
from blockmiss.numerics.pairwise import (
    PairwiseStatistics,
    compute_pairwise_statistics,
    shrink_correlations,
)

log = logging.getLogger(__name__)

_INITIAL_PRIOR_SIZE = 2  # subjects per feature. On real tables, held-out cells select 1 to 4
_SHRINKAGE = 4  # squared standard errors: an initial correlation at the 5% level is halved
_INITIAL_RIDGE = 0.2  # of the uniqueness, so that the first systems are well conditioned
_MIN_OVERLAP = 0.02  # of a feature's subjects: a pair with no more counts as never jointly observed
_MIN_UNIQUENESS = 0.01  # keeps the covariance invertible if a feature is duplicated
_MIN_SIMULATED_COUNT = 2000  # subjects, who give a covariance to about 1%
_SOLVER_TOLERANCE = 0.005  # far below the error of any imputation
_MAX_HOLDOUT_COUNT = 500  # subjects, who distinguish priors that differ by 1% in error


@dataclass(frozen=True)
class IterationBudget:
    """Large tables get few EM iterations and solver steps, since the first gain the most."""

    iteration_count: int
    solver_steps: int  # in each E step
    imputation_steps: int  # of the solver, when the fitted model is applied

    @classmethod
    def from_shape(cls, feature_count: int, subject_count: int) -> IterationBudget:
        # Time for a solver step on one core. A cell's elementwise work costs 200 multiplications.
        step_seconds = subject_count * feature_count * (feature_count + 200) / 7e10
        solver_steps = int(np.clip(10 / step_seconds, 6, 10))
        return cls(
            iteration_count=int(np.clip(1 / (solver_steps * step_seconds), 4, 25)),
            solver_steps=solver_steps,
            imputation_steps=int(np.clip(30 / step_seconds, 8, 25)),
        )


@dataclass(frozen=True)
class MultivariateNormal:
    mean: Float32Array  # (feature_count, 1)
    covariance: Float32Array  # (feature_count, feature_count)

    def predict(self, values: FloatArray, is_observed: BoolArray, max_steps: int) -> FloatArray:
        """Return every cell's conditional mean, given its subject's observed `values`."""
        covariance = self.covariance.astype(values.dtype, copy=False)
        means = compute_conditional_means(
            covariance, values - self.mean, is_observed, max_steps, _SOLVER_TOLERANCE
        )
        means += self.mean
        return means

    def simulate_residuals(
        self, noise: Float32Array, is_observed: BoolArray, max_steps: int
    ) -> Float32Array:
        """Return the errors of `predict` on subjects simulated from `noise`; 0 where observed."""
        residuals = np.linalg.cholesky(self.covariance) @ noise
        residuals -= compute_conditional_means(
            self.covariance, residuals, is_observed, max_steps, _SOLVER_TOLERANCE
        )
        residuals *= ~is_observed
        return residuals


@dataclass(frozen=True)
class _ExpectedMoments:
    """The result of an E step: the expected moments of the complete data."""

    mean: Float32Array
    covariance: Float32Array
    subject_count: int
    uniqueness: Float32Array  # the fraction of each variance that no single other feature explains

    def apply_prior(self, prior_size: float) -> MultivariateNormal:
        """Add `prior_size` uncorrelated pseudo-subjects. Near-duplicate features shrink least."""
        ridge = (prior_size / self.subject_count * self.uniqueness).astype(np.float32)
        scale: Float32Array = np.reciprocal(np.sqrt(1 + ridge))
        return MultivariateNormal(
            self.mean, (self.covariance + np.diag(ridge)) * scale * scale[:, None]
        )


@dataclass(frozen=True)
class NormalFit:
    """A fitted model, with its `residuals` on simulated subjects with real subjects' patterns."""

    normal: MultivariateNormal
    residuals: Float32Array
    is_observed: BoolArray


def fit_normal(
    values: Float32Array,
    is_observed: BoolArray,
    variable_indices: IntArray,
    budget: IterationBudget,
    rng: np.random.Generator,
) -> NormalFit:
    """Run EM. `variable_indices` gives each feature's variable.

    The first half of the iterations hold out some cells, which select the size of the prior.
    """
    feature_count, subject_count = values.shape
    holdout = _sample_holdout(values, is_observed, variable_indices, rng)
    is_training = is_observed.copy()
    is_training[:, holdout.subject_indices] = holdout.is_observed
    normal, uniqueness = _initialize_normal(
        compute_pairwise_statistics(values * is_training, pack_bits(is_training)),
        variable_indices,
        budget.solver_steps,
    )
    simulated_count = max(subject_count // 2, 2 * feature_count, _MIN_SIMULATED_COUNT)
    noise = _sample_white_noise(feature_count, simulated_count, rng)
    prior_size = float(_INITIAL_PRIOR_SIZE * feature_count)
    for iteration in range(budget.iteration_count):
        is_tuning = iteration < budget.iteration_count // 2
        mask = is_training if is_tuning else is_observed
        completed = normal.predict(values, mask, budget.solver_steps)
        np.copyto(completed, values, where=mask)
        mean = completed.mean(axis=1, keepdims=True)
        completed -= mean
        simulated_mask = mask.take(
            np.resize(rng.permutation(subject_count), simulated_count), axis=1
        )
        residuals = normal.simulate_residuals(noise, simulated_mask, budget.solver_steps)
        covariance = _average_products(completed) + _average_products(residuals)
        expected = _ExpectedMoments(mean, covariance, subject_count, uniqueness)
        if is_tuning:
            prior_size = holdout.tune_prior_size(expected, prior_size, budget.solver_steps)
        normal = expected.apply_prior(prior_size)
    log.info(
        "%d iterations of EM, with a prior of %.0f subjects", budget.iteration_count, prior_size
    )
    return NormalFit(normal, residuals, simulated_mask)


def _average_products(values: Float32Array) -> Float32Array:
    return values @ values.T / values.shape[1]


def _sample_white_noise(
    feature_count: int, subject_count: int, rng: np.random.Generator
) -> Float32Array:
    """Return exactly whitened noise, so that a mostly missing block gains no random correlation."""
    noise = rng.standard_normal((feature_count, subject_count), np.float32)
    return solve_triangular(np.linalg.cholesky(_average_products(noise)), noise, lower=True)


def _initialize_normal(
    statistics: PairwiseStatistics, variable_indices: IntArray, max_steps: int
) -> tuple[MultivariateNormal, Float32Array]:
    """Return EM's starting point and each feature's uniqueness, from pairwise `statistics`."""
    correlation = shrink_correlations(statistics, _SHRINKAGE)
    observed_counts = statistics.counts.diagonal()
    squared_correlation = np.square(correlation - np.diag(correlation.diagonal()))
    uniqueness = 1 + _MIN_UNIQUENESS - squared_correlation.max(axis=1)
    covariance = _make_positive_definite(correlation, uniqueness)
    # The likelihood does not identify the correlation of two features that never overlap, so it
    # keeps its initial value: that implied by the features which overlap with more of the others.
    overlaps = statistics.counts > _MIN_OVERLAP * np.minimum.outer(observed_counts, observed_counts)
    if not overlaps.all():
        is_link = overlaps & (overlaps.sum(axis=1, keepdims=True) > overlaps.sum(axis=0))
        for _ in range(2):  # the first round uses a covariance that is biased by the zeros
            implied = compute_conditional_means(covariance, correlation, is_link, max_steps).clip(
                -1, 1
            )
            combined = np.where(overlaps, correlation, (implied + implied.T) / 2)
            covariance = _make_positive_definite(combined, uniqueness)
    # EM converges slowly to the mean of a variable that is measured in one subgroup. So each mean
    # starts where the prediction is unbiased at the average of the subjects who are observed.
    is_predictor = (2 * statistics.counts > observed_counts) & (
        variable_indices[:, None] != variable_indices
    )
    offsets = compute_conditional_means(
        covariance, statistics.means, is_predictor, max_steps
    ).diagonal()
    return MultivariateNormal(-offsets[:, None], covariance), uniqueness


def _make_positive_definite(correlation: Float32Array, uniqueness: Float32Array) -> Float32Array:
    """Remove the negative eigenvalues of `correlation`, add a ridge, and rescale the diagonal."""
    eigenvalues, eigenvectors = eigh(correlation, driver="evd", check_finite=False)
    definite = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T + np.diag(
        _INITIAL_RIDGE * uniqueness
    )
    standard_deviations = np.sqrt(definite.diagonal())
    return definite / standard_deviations / standard_deviations[:, None]


@dataclass(frozen=True)
class _Holdout:
    """Some subjects, with their originally observed cells split into observed and masked."""

    subject_indices: IntArray
    values: Float32Array
    is_observed: BoolArray
    is_masked: BoolArray

    def tune_prior_size(
        self, expected: _ExpectedMoments, prior_size: float, max_steps: int
    ) -> float:
        """Halve or double `prior_size` while that lowers the loss by over one standard error."""
        if not self.is_masked.any():
            return prior_size
        initial_size, losses = prior_size, self._compute_losses(expected, prior_size, max_steps)
        for factor in (0.5, 2):
            while 0.1 <= prior_size * factor / len(self.values) <= 10:
                new_losses = self._compute_losses(expected, prior_size * factor, max_steps)
                gains = losses - new_losses
                if gains.mean() <= gains.std() / np.sqrt(len(gains)):
                    break
                prior_size, losses = prior_size * factor, new_losses
            if prior_size != initial_size:
                break
        return prior_size

    def _compute_losses(
        self, expected: _ExpectedMoments, prior_size: float, max_steps: int
    ) -> FloatArray:
        """Return each subject's sum of squared errors over its masked cells."""
        means = expected.apply_prior(prior_size).predict(self.values, self.is_observed, max_steps)
        return ((means - self.values) ** 2 * self.is_masked).sum(axis=0)


def _sample_holdout(
    values: Float32Array,
    is_observed: BoolArray,
    variable_indices: IntArray,
    rng: np.random.Generator,
) -> _Holdout:
    """Mask half the held-out subjects by others' patterns, and a tenth of the rest's cells."""
    subject_count = values.shape[1]
    subject_indices = rng.permutation(subject_count)[: min(subject_count // 4, _MAX_HOLDOUT_COUNT)]
    mask = (rng.random((variable_indices[-1] + 1, len(subject_indices))) < 0.1)[variable_indices]
    mask[:, 1::2] = ~is_observed[:, rng.integers(subject_count, size=len(subject_indices) // 2)]
    was_observed = is_observed[:, subject_indices]
    return _Holdout(
        subject_indices, values[:, subject_indices], was_observed & ~mask, was_observed & mask
    )
