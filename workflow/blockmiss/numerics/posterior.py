"""The conjugate linear model."""

import numpy as np

from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.cholesky import factorize_cholesky, solve_cholesky
from blockmiss.numerics.jit import compile_kernel

_RIDGE = 1e-5  # of a predictor's sum of squares, as in mice: collinear designs stay solvable
_MIN_RESIDUAL_VARIANCE = 1e-10  # keeps σ positive if the predictors determine the target


@compile_kernel
def sample_linear_posterior(
    gram: Float64Array, prior_precision: float, sample_count: int, rng: np.random.Generator
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the coefficients' posterior mean, samples of the coefficients, and samples of σ.

    `gram` is the Gram matrix of (ones, target, predictors...). The shapes are (term_count,),
    (sample_count, term_count) and (sample_count,), with the intercept first. `prior_precision`
    does not scale with σ, so coefficients hardly shrink if the target is nearly determined.
    """
    subject_count, term_count = gram[0, 0], len(gram) - 1
    right_side, products = np.empty(term_count), np.empty((term_count, term_count))
    variance = residual_squares = degrees_of_freedom = 0.0
    for _ in range(2 if prior_precision else 1):  # the first pass estimates σ
        for term in range(term_count):
            gram_row = gram[term + (term > 0)]  # skips the target, at index 1
            right_side[term] = gram_row[1]
            for other in range(term_count):
                products[term, other] = gram_row[other + (other > 0)]
        penalties = np.zeros(term_count)
        for term in range(1, term_count):
            penalties[term] = _RIDGE * products[term, term] + 1e-9 + prior_precision * variance
            products[term, term] += penalties[term]
        factor = factorize_cholesky(products)
        mean = solve_cholesky(factor, right_side)
        explained_squares = (mean * (right_side + penalties * mean)).sum()
        residual_squares = max(
            gram[1, 1] - explained_squares, _MIN_RESIDUAL_VARIANCE * subject_count
        )
        degrees_of_freedom = max(subject_count - term_count, 1.0)
        variance = residual_squares / degrees_of_freedom

    coefficients, noise_sds = np.empty((sample_count, term_count)), np.empty(sample_count)
    for sample in range(sample_count):
        noise_sds[sample] = np.sqrt(residual_squares / rng.chisquare(degrees_of_freedom))
        noise = noise_sds[sample] * rng.standard_normal(term_count)
        for term in range(term_count - 1, -1, -1):  # back substitution with factor.T
            noise[term] /= factor[term, term]
            for other in range(term):
                noise[other] -= factor[term, other] * noise[term]
        coefficients[sample] = mean + noise
    return mean, coefficients, noise_sds
