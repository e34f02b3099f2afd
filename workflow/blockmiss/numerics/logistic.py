"""Ridge logistic regression by Newton steps, which reuse the Hessian while convergence is fast."""

import numpy as np

from blockmiss.numerics.arrays import Float32Array, Float64Array, IntArray
from blockmiss.numerics.cholesky import factorize_cholesky, solve_cholesky
from blockmiss.numerics.gram import (
    CHUNK_SIZE,
    add_tile_products,
    allocate_gram,
    allocate_tile,
    expand_lower_triangle,
    gather_tile,
)
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.ridge import compute_dot_product

_MAX_STEPS = 100  # bounds the time under separation
_MAX_HALVINGS = 30  # shrinks a step by 1e-9
_MAX_STEP_SIZE = 10.0  # far from the solution the weights vanish, and a Newton step is unbounded
_TOLERANCE = 3e-5  # on the last step's change of the logits, weighted as in the Hessian


@compile_kernel
def _compute_loss_and_gradient(
    design: Float32Array,
    outcome: Float32Array,
    coefficients: Float64Array,
    penalties: Float64Array,
    root_weights: Float32Array,
) -> tuple[float, Float64Array]:
    """Return the penalized loss and its gradient. `design` is a tile with a row per coefficient.

    The square root of each subject's Newton weight is written to `root_weights`.
    """
    loss = 0.5 * compute_dot_product(penalties * coefficients, coefficients)
    gradient = penalties * coefficients
    for start in range(0, len(outcome), CHUNK_SIZE):
        width = min(CHUNK_SIZE, len(outcome) - start)
        buffer = np.zeros(width, np.float32)  # the logits, and then the residuals
        for term in range(len(coefficients)):
            row, coefficient = design[term][start:], np.float32(coefficients[term])
            for offset in range(width):
                buffer[offset] += coefficient * row[offset]
        product = 1.0
        for offset in range(width):
            logit = buffer[offset]
            odds = np.exp(-min(abs(logit), np.float32(40)))  # at most 1, and never denormal
            product *= 1.0 + odds  # at most 2 ** CHUNK_SIZE, so one logarithm per chunk suffices
            loss += max(logit, 0.0) - outcome[start + offset] * logit
            root_weights[start + offset] = np.sqrt(odds) / (1 + odds)
            buffer[offset] = (1 if logit >= 0 else odds) / (1.0 + odds) - outcome[start + offset]
        loss += np.log(product)
        for term in range(len(coefficients)):
            row, total = design[term][start:], np.float32(0)
            for offset in range(width):
                total += row[offset] * buffer[offset]
            gradient[term] += total
    return loss, gradient


@compile_kernel
def _factorize_hessian(
    design: Float32Array, root_weights: Float32Array, penalties: Float64Array
) -> Float64Array:
    """Return the lower Cholesky factor of the penalized Hessian."""
    term_count = len(penalties)
    tile, gram = allocate_tile(term_count, CHUNK_SIZE), allocate_gram(term_count)
    terms = np.arange(term_count)
    for start in range(0, len(root_weights), CHUNK_SIZE):
        chunk_weights = root_weights[start : start + CHUNK_SIZE]
        for term in range(term_count):
            row = design[term][start:]
            for offset in range(len(chunk_weights)):
                tile[term, offset] = row[offset] * chunk_weights[offset]
        next_region = design, terms, start + CHUNK_SIZE, start + 2 * CHUNK_SIZE
        add_tile_products(tile, len(chunk_weights), 0, gram, next_region)
    for term in range(term_count):
        gram[term, term] += penalties[term]
    return factorize_cholesky(expand_lower_triangle(gram, term_count))


@compile_kernel
def fit_ridge_logistic(
    values: Float32Array,
    feature_indices: IntArray,
    subject_indices: IntArray,
    outcome: Float32Array,
    coefficients: Float64Array,
    ridge: float,
    exact_hessian: bool,
) -> Float64Array:
    """Optimize `coefficients`, intercept first, in place. Return the Hessian's Cholesky factor.

    `values` has shape (feature_count, subject_count), and `outcome` has one entry for each of
    `subject_indices`. The Hessian is at the solution if `exact_hessian`, and otherwise the last
    one used. The loss is summed, so `ridge` is scikit-learn's `alpha`. It omits the intercept.
    """
    subject_count = len(subject_indices)
    design = allocate_tile(len(coefficients), subject_count)
    root_weights = np.empty(subject_count, np.float32)
    design[0] = 1
    gather_tile(values, feature_indices, subject_indices, design[1:])
    penalties = np.full(len(coefficients), ridge)
    penalties[0] = 1e-9

    loss, gradient = _compute_loss_and_gradient(
        design, outcome, coefficients, penalties, root_weights
    )
    factor = _factorize_hessian(design, root_weights, penalties)
    previous_decrement = np.inf
    for _ in range(_MAX_STEPS):
        step = solve_cholesky(factor, gradient)
        decrement = compute_dot_product(step, gradient)
        if decrement > 0.25 * previous_decrement:  # convergence is slow: the Hessian is stale
            factor = _factorize_hessian(design, root_weights, penalties)
            step = solve_cholesky(factor, gradient)
            decrement = compute_dot_product(step, gradient)
        previous_decrement = decrement
        if decrement < subject_count * _TOLERANCE**2 and np.abs(step).max() < 0.1:
            coefficients -= step
            break
        step *= min(1.0, _MAX_STEP_SIZE / np.abs(step).max())
        new_loss, max_loss = np.inf, loss + 1e-6 * (1 + loss)  # allows for rounding
        for _halving in range(_MAX_HALVINGS):
            new_loss, gradient = _compute_loss_and_gradient(
                design, outcome, coefficients - step, penalties, root_weights
            )
            if new_loss <= max_loss:
                break
            step *= 0.5
        if not new_loss <= max_loss:
            break
        coefficients -= step
        loss = new_loss
    return _factorize_hessian(design, root_weights, penalties) if exact_hessian else factor
