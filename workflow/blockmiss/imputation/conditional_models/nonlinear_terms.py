"""Squares, hinges and interactions, for a linear model that the data show to be too simple."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from blockmiss.imputation.conditional_models.linear_algebra import compute_gram_matrix
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray

_LEADING_COUNT = 8  # features whose hinges and products are tried; every square is
_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # the usual knots of a regression spline
_MAX_TERM_COUNT = 20  # more seldom pass their test, and each costs time in every iteration
_SUBJECTS_PER_TERM = 10  # the usual rule against overfitting
_MIN_CLIP = 4.5  # SDs: no term is clipped within the range of a normal sample
_CLIP_MARGIN = 1.0  # SDs beyond the fitted subjects, after which a term is flat and cannot explode
_VARIANCE_CLIP = 4.0  # SDs, so that an outlying predictor does not get a weight of 0 or infinity
_MIN_NEW_VARIANCE = 1e-4  # of a term's sum of squares; with less, earlier features determine it
_RIDGE = 1e-5  # per subject, which keeps collinear features solvable


@dataclass(frozen=True)
class ClippedFeature:
    """A feature, clipped to `low` and `high`. A clip inside its range makes a hinge."""

    index: int
    low: float
    high: float


type NonlinearTerm = tuple[ClippedFeature, ...]  # their product


def compute_terms(design: Float32Array, terms: list[NonlinearTerm]) -> Float32Array:
    """Return shape (len(terms), subject_count)."""
    values = np.empty((len(terms), design.shape[1]), np.float32)
    for row, (first, *others) in zip(values, terms, strict=True):
        design[first.index].clip(first.low, first.high, out=row)
        for factor in others:
            row *= design[factor.index].clip(factor.low, factor.high)
    return values


def append_nonlinear_terms(design: Float32Array, terms: list[NonlinearTerm]) -> Float32Array:
    return np.vstack([design, compute_terms(design, terms)]) if terms else design


def select_mean_terms(
    design: Float32Array,
    target: FloatArray,
    is_forced: BoolArray,
    weights: FloatArray | None = None,
) -> list[NonlinearTerm]:
    """Return the terms that improve the weighted regression of `target` on `design`."""
    max_count = min(_MAX_TERM_COUNT, len(target) // _SUBJECTS_PER_TERM - len(design))
    if max_count < 1 or not len(design):
        return []
    root_weights = None if weights is None else np.sqrt(weights)
    lows, highs = design.min(axis=1).tolist(), design.max(axis=1).tolist()
    features = [
        ClippedFeature(
            index, min(low - _CLIP_MARGIN, -_MIN_CLIP), max(high + _CLIP_MARGIN, _MIN_CLIP)
        )
        for index, (low, high) in enumerate(zip(lows, highs, strict=True))
    ]
    numeric_features = [feature for feature in features if _has_inner_values(design[feature.index])]
    squares: list[NonlinearTerm] = [(feature, feature) for feature in numeric_features]

    # Rank the features by the evidence for their linear and squared terms.
    gram = compute_gram_matrix(target, append_nonlinear_terms(design, squares), root_weights)
    chi_squares = _compute_wald_statistics(gram)
    strength = chi_squares[: len(design)]
    strength[[feature.index for feature in numeric_features]] += chi_squares[len(design) :]
    leading_count = min(_LEADING_COUNT + is_forced.sum() // 2, 2 * _LEADING_COUNT)
    order = np.lexsort((-strength, ~is_forced))
    leading = [features[index] for index in order[:leading_count]]

    products: list[NonlinearTerm] = list(combinations(leading, 2))
    hinges = [hinge for f in leading if f in numeric_features for hinge in _build_hinges(design, f)]
    candidates = squares + products + hinges
    return _select_forward(design, candidates, design, target, root_weights, max_count)


def select_variance_terms(design: Float32Array, residuals: FloatArray) -> list[NonlinearTerm]:
    """Return the terms that predict the size of `residuals`."""
    max_count = min(_MAX_TERM_COUNT, len(residuals) // _SUBJECTS_PER_TERM - len(design)) // 2
    if max_count < 1 or not len(design):
        return []
    sizes = np.abs(residuals) / (np.abs(residuals).mean() or 1)
    features = [
        ClippedFeature(index, -_VARIANCE_CLIP, _VARIANCE_CLIP) for index in range(len(design))
    ]
    candidates: list[NonlinearTerm] = [(feature,) for feature in features]
    strength = _compute_wald_statistics(compute_gram_matrix(sizes, design))
    for index in np.argsort(-strength)[:_LEADING_COUNT]:
        if _has_inner_values(design[index]):
            candidates += _build_hinges(design, features[index])
    return _select_forward(design, candidates, design[:0], sizes, None, max_count)


def _has_inner_values(feature: Float32Array) -> bool:
    """Return False for an indicator, whose square and hinges add nothing."""
    return bool(((feature > feature.min()) & (feature < feature.max())).any())


def _build_hinges(design: Float32Array, feature: ClippedFeature) -> list[NonlinearTerm]:
    values = np.sort(design[feature.index])
    knots = np.unique(values[(np.array(_KNOT_QUANTILES) * len(values)).astype(int)])
    return [(ClippedFeature(feature.index, knot, feature.high),) for knot in knots.tolist()]


def _compute_wald_statistics(gram: Float64Array) -> Float64Array:
    """Return each feature's chi-squared statistic, up to a common factor."""
    indices = np.delete(np.arange(len(gram)), 1)
    products = gram[np.ix_(indices, indices)] + _RIDGE * gram[0, 0] * np.eye(len(indices))
    inverse = np.linalg.inv(products)
    return ((inverse @ gram[indices, 1]) ** 2 / inverse.diagonal())[1:]


def _select_forward(
    design: Float32Array,
    candidates: list[NonlinearTerm],
    base_design: Float32Array,
    target: FloatArray,
    root_weights: FloatArray | None,
    max_count: int,
) -> list[NonlinearTerm]:
    """Add `candidates` to the regression of `target` on `base_design`, the best first.

    Each must pass a score test that allows for the search. The test is robust, so that unequal
    variances or a few outliers do not select a term.
    """
    if not candidates:
        return []
    features = np.vstack([base_design, compute_terms(design, candidates)])
    gram = compute_gram_matrix(target, features, root_weights)
    gram[np.diag_indices_from(gram)] += _RIDGE * gram[0, 0]
    threshold = np.log(len(target)) + 2 * np.log(len(candidates))  # the extended BIC
    first_candidate = 2 + len(base_design)  # in `gram`, after the ones and the target
    selected, rejected = [0, *range(2, first_candidate)], list[int]()

    def compute_residuals(index: int, coefficients: Float64Array) -> FloatArray:
        values = target if index == 1 else features[index - 2]
        residuals = (
            values - coefficients[0] - coefficients[1:].astype(np.float32) @ selected_features
        )
        return residuals if root_weights is None else residuals * root_weights

    while len(selected) + len(rejected) < first_candidate - 1 + max_count:
        coefficients = np.linalg.solve(gram[np.ix_(selected, selected)], gram[selected])
        squares = gram.diagonal() - np.vecdot(gram[selected].T, coefficients.T)
        products = gram[1] - coefficients[:, 1] @ gram[selected]
        is_available = squares > _MIN_NEW_VARIANCE * gram.diagonal() + 2 * _RIDGE * gram[0, 0]
        is_available[[*range(first_candidate), *selected, *rejected]] = False
        gains = is_available * products**2 / np.maximum(squares, 1e-12)
        best = int(gains.argmax())
        if gains[best] * len(target) <= threshold * squares[1]:
            break
        selected_features = features[np.array(selected[1:], int) - 2]
        scores = compute_residuals(1, coefficients[:, 1]) * compute_residuals(
            best, coefficients[:, best]
        )
        is_significant = scores.sum() ** 2 > threshold * (scores @ scores)
        (selected if is_significant else rejected).append(best)
    return [candidates[index - first_candidate] for index in selected if index >= first_candidate]
