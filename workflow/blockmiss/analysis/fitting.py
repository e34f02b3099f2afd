"""Fitting a model to one table, by maximum likelihood."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.linalg import solve_triangular

from blockmiss.analysis.model import BoundModel, ModelArrays
from blockmiss.families.base import Likelihood
from blockmiss.numerics.arrays import BoolArray, Float64Array
from blockmiss.numerics.newton import ESTIMATION_TOLERANCE, maximize_likelihood

StandardErrors = Literal["robust", "model"]

_SEPARATED_STANDARD_ERROR = 1e3  # per SD of a column; only separation gives a larger one
_RANK_TOLERANCE = 1e-7  # of a column's norm, as in R's `lm`
_MAX_LEVERAGE = 0.99  # above it a residual is 0 by construction, and says nothing of the variance


@dataclass(frozen=True)
class ModelFit:
    """One table's estimates. A coefficient that cannot be estimated is NaN.

    Attributes:
        names: The coefficients.
        estimates: Shape (coefficient_count,).
        covariance: Shape (coefficient_count, coefficient_count).
        degrees_of_freedom: Each coefficient's, were the table complete.
        subject_count: The subjects in the fit.
        dispersion: Pearson's.
    """

    names: list[Any]
    estimates: Float64Array
    covariance: Float64Array
    degrees_of_freedom: Float64Array
    subject_count: int = 0
    dispersion: float = 1.0


@dataclass(frozen=True)
class OrthonormalBasis:
    """A reparametrization in which Newton's method is exact, whatever the covariates' units.

    Attributes:
        centers: Subtracted from the columns. They are 0 for a model without a constant.
        rotation: Maps centered columns to the basis. Shape (rank, coefficient_count).
        to_coefficients: Maps the basis's coefficients back. Shape (coefficient_count, rank).
        is_estimable: False for a column that earlier ones determine.
    """

    centers: Float64Array
    rotation: Float64Array
    to_coefficients: Float64Array
    is_estimable: BoolArray

    def transform(self, design: Float64Array) -> Float64Array:
        return self.rotation @ (design - self.centers[:, None])


def find_independent_columns(design: Float64Array) -> tuple[BoolArray, Float64Array]:
    """Return the columns that earlier ones do not determine, and R of their QR decomposition.

    `design` has shape (subject_count, column_count).
    """
    is_independent = np.ones(design.shape[1], bool)
    triangle = np.linalg.qr(design, "r")
    while True:
        pivots = np.zeros(triangle.shape[1])
        pivots[: len(triangle)] = np.abs(np.diagonal(triangle))
        is_aliased = pivots <= _RANK_TOLERANCE * np.linalg.norm(triangle, axis=0)
        if not is_aliased.any():
            return is_independent, triangle
        is_independent[np.flatnonzero(is_independent)[is_aliased.argmax()]] = False
        triangle = np.linalg.qr(np.delete(triangle, is_aliased.argmax(), axis=1), "r")


def build_basis(model: BoundModel, design: Float64Array) -> OrthonormalBasis:
    """Return the basis whose columns have mean square 1 on `design`."""
    centers = np.zeros(len(design))
    if model.has_intercept or model.family.is_survival:
        first = int(model.has_intercept)
        # The median centers a constant column exactly, so that it is found to be aliased.
        centers[first:] = np.median(design[first:, :: 1 + design.shape[1] // 1000], axis=1)
    is_estimable, triangle = find_independent_columns((design - centers[:, None]).T)
    inverse = np.zeros((len(design), len(triangle)))
    inverse[is_estimable] = solve_triangular(triangle, np.eye(len(triangle)))
    inverse *= np.sqrt(design.shape[1])
    to_coefficients = inverse.copy()
    if model.has_intercept:
        to_coefficients[0] -= centers @ inverse
    return OrthonormalBasis(centers, inverse.T, to_coefficients, is_estimable)


def build_likelihood(model: BoundModel, arrays: ModelArrays, basis: OrthonormalBasis) -> Likelihood:
    """Return the weighted likelihood of the included subjects, in the coordinates of `basis`."""
    is_included, weights = arrays.is_included, np.ones(1)
    if model.survey:
        weights = model.survey.weights[is_included] / model.survey.weights[is_included].mean()
    return model.family.build_likelihood(
        basis.transform(arrays.design.compress(is_included, axis=1)),
        arrays.response.compress(is_included, axis=1),
        arrays.offset[is_included],
        weights,
    )


def fit_model(model: BoundModel, arrays: ModelArrays, standard_errors: StandardErrors) -> ModelFit:
    """Fit the included subjects. A survey design overrides `standard_errors`."""
    names, family, is_included = model.coefficient_names, model.family, arrays.is_included
    subject_count = int(is_included.sum())
    observation_count = family.count_observations(arrays.response[:, is_included])
    if observation_count <= len(names):
        unknown = np.full((len(names), len(names)), np.nan)
        return ModelFit(names, unknown[0], unknown, np.zeros(len(names)), subject_count)

    design = arrays.design.compress(is_included, axis=1)
    basis = build_basis(model, design)
    likelihood = build_likelihood(model, arrays, basis)
    start = likelihood.compute_initial_coefficients()
    tolerance = ESTIMATION_TOLERANCE * (
        likelihood.estimate_dispersion(start) if family.has_dispersion else 1
    )
    mode = maximize_likelihood(likelihood.compute_derivatives, start, 0.0, tolerance)
    dispersion = likelihood.estimate_dispersion(mode.parameters)
    model_scale = dispersion if family.has_dispersion else 1.0
    influence = basis.to_coefficients @ mode.covariance  # maps a score to a change of estimates
    covariance = model_scale * influence @ basis.to_coefficients.T

    is_estimable = basis.is_estimable
    if not family.has_dispersion:
        scaled_errors = np.sqrt(np.abs(covariance.diagonal())) * design.std(axis=1)
        is_estimable = is_estimable & (scaled_errors <= _SEPARATED_STANDARD_ERROR) & mode.converged
    degrees_of_freedom = np.full(len(names), float(observation_count - basis.is_estimable.sum()))
    if model.survey:
        scores = likelihood.compute_score_contributions(mode.parameters)
        covariance = model.survey.compute_covariance(influence @ scores, is_included)
        degrees_of_freedom[:] = model.survey.count_degrees_of_freedom(is_included)
    elif standard_errors == "robust" and is_estimable.any():
        covariance, effective_counts = _compute_robust_covariance(
            likelihood, mode.parameters, mode.covariance, influence, model_scale
        )
        degrees_of_freedom = np.fmin(degrees_of_freedom, effective_counts)
    estimates = np.where(is_estimable, basis.to_coefficients @ mode.parameters, np.nan)
    covariance = np.where(np.outer(is_estimable, is_estimable), covariance, np.nan)
    return ModelFit(names, estimates, covariance, degrees_of_freedom, subject_count, dispersion)


def _compute_robust_covariance(
    likelihood: Likelihood,
    coefficients: Float64Array,
    inverse_information: Float64Array,
    influence: Float64Array,
    model_scale: float,
) -> tuple[Float64Array, Float64Array]:
    """Return the HC3 sandwich covariance, and each coefficient's degrees of freedom.

    Those are Satterthwaite's: the effective number of squared residuals behind the variance. It is
    small for a rare level or a skewed covariate, however large the table.
    """
    weighted_design = likelihood.compute_weighted_design(coefficients)
    leverages = np.einsum("ij,ij->j", inverse_information @ weighted_design, weighted_design)
    model_terms = influence @ weighted_design
    scores = likelihood.compute_score_contributions(coefficients)
    terms = influence @ scores / (1 - leverages.clip(max=_MAX_LEVERAGE))
    is_exact = leverages > _MAX_LEVERAGE
    terms[:, is_exact] = np.sqrt(model_scale) * model_terms[:, is_exact]
    with np.errstate(divide="ignore", invalid="ignore"):  # an aliased coefficient's terms are 0
        squares = np.square(model_terms / np.abs(model_terms).max(axis=1, keepdims=True))
        estimated = squares.compress(~is_exact, axis=1)  # the model's variance has no such error
        return terms @ terms.T, squares.sum(axis=1) ** 2 / np.vecdot(estimated, estimated)
