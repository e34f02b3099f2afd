"""Maximum likelihood by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from blockmiss.numerics.arrays import Float64Array

# Maps parameters to the log-likelihood, its gradient, and its negative Hessian.
Derivatives = Callable[[Float64Array], tuple[float, Float64Array, Float64Array]]

_MAX_STEPS = 60  # bounds the time where no maximum exists
_MAX_HALVINGS = 30  # shrinks a step by 1e-9
ESTIMATION_TOLERANCE = 1e-14  # near float64 precision, for estimates that are reported
SAMPLING_TOLERANCE = 0.3  # the final step then leaves an error far below the posterior's SD


@dataclass(frozen=True)
class LaplaceApproximation:
    """The posterior mode, with the lower Cholesky `factor` of the information matrix there."""

    parameters: Float64Array
    factor: Float64Array
    log_likelihood: float  # the log-likelihood, including the log prior
    converged: bool

    @property
    def covariance(self) -> Float64Array:
        return lapack.dpotrs(self.factor, np.eye(len(self.factor)), lower=True)[0]

    def sample_parameters(self, rng: np.random.Generator) -> Float64Array:
        """Sample a parameter vector from the approximate posterior."""
        noise = rng.standard_normal(len(self.parameters))
        return self.parameters + lapack.dtrtrs(self.factor, noise, lower=True, trans=1)[0]


def maximize_likelihood(
    derivatives: Derivatives, start: Float64Array, precision: Float64Array | float, tolerance: float
) -> LaplaceApproximation:
    """Find the mode under independent normal priors with mean 0 and the given `precision`.

    `tolerance` bounds the squared length of the last step, in standard errors.
    """

    def evaluate_posterior(point: Float64Array) -> tuple[float, Float64Array, Float64Array]:
        with np.errstate(all="ignore"):  # a step that overflows gives NaN, and is then halved
            log_likelihood, gradient, information = derivatives(point)
        information.flat[:: len(point) + 1] += precision
        penalty_gradient = precision * point
        penalty = float(penalty_gradient @ point) / 2
        return log_likelihood - penalty, gradient - penalty_gradient, information

    point = start
    objective, gradient, information = evaluate_posterior(point)
    for _ in range(_MAX_STEPS):
        factor, is_singular = lapack.dpotrf(information, lower=True)
        if is_singular:
            break
        step = lapack.dpotrs(factor, gradient, lower=True)[0]
        if (decrement := step @ gradient) < tolerance:
            return LaplaceApproximation(point + step, factor, objective + decrement / 2, True)
        for _ in range(_MAX_HALVINGS):
            new_objective, gradient, information = evaluate_posterior(point + step)
            if new_objective >= objective - 1e-9 * abs(objective):  # allows for rounding
                break
            step /= 2
        point, objective = point + step, new_objective
    return LaplaceApproximation(point, factor, objective, False)
