"""The features from which the response is modelled. They span the terms of the user's formula."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from blockmiss.data.expressions import Lookup
from blockmiss.imputation.conditional_models.linear_algebra import prepend_intercept
from blockmiss.imputation.sampler.state import ChainState
from blockmiss.imputation.sampler.substantive_model import SubstantiveModel
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, IntArray

_SPANNED_TOLERANCE = 1e-5  # of a term's SD: a smaller residual is the rounding of float32 features


@dataclass(frozen=True)
class ResponseFeatures:
    """The features of the covariates and auxiliaries, and then the formula's other terms.

    Those terms are orthonormalized against the features and each other. The imputation model, and
    its prior, are then the same whatever the origin and unit of each variable.

    Attributes:
        model: The user's regression.
        feature_indices: The rows of the chain's design.
        term_indices: The terms that those rows do not span.
        term_centers: Their means. Shape (len(term_indices), 1).
        rotation: Maps (ones, features, centered terms) to the orthonormalized terms.
    """

    model: SubstantiveModel
    feature_indices: IntArray
    term_indices: list[int]
    term_centers: Float64Array
    rotation: Float64Array

    def compute_terms(
        self, features: Float32Array, lookup: Lookup, subjects: IntArray | slice
    ) -> Float32Array:
        """Return the orthonormalized terms of `subjects`, and NaN where one is not finite.

        `features` has shape (len(feature_indices), [candidate_count,] subject_count). The result
        has shape (len(term_indices), the same).
        """
        shape = features.shape[1:]
        if not self.term_indices:
            return np.empty((0, *shape), np.float32)
        all_terms = self.model.compute_terms(lookup, subjects)
        terms = np.array(
            [np.broadcast_to(all_terms[index], shape).ravel() for index in self.term_indices]
        )
        first_term = 1 + len(features)
        with np.errstate(all="ignore"):
            rotated = (
                self.rotation[:, first_term:] @ (terms - self.term_centers) + self.rotation[:, :1]
            )
            rotated += self.rotation[:, 1:first_term] @ features.reshape(
                len(features), terms.shape[1]
            )
            return rotated.astype(np.float32).reshape(-1, *shape)

    def compute_design(self, state: ChainState) -> Float32Array:
        """Return the features and then the terms, for every subject."""
        features = state.design[self.feature_indices]
        terms = self.compute_terms(features, state.build_evaluator(), slice(None))
        return np.vstack([features, terms]) if len(terms) else features

    def compute_candidate_design(
        self,
        state: ChainState,
        subjects: IntArray,
        lookup: Lookup,
        candidate_features: Mapping[int, Float64Array],
        candidate_count: int,
    ) -> Float32Array:
        """Return shape (row_count, candidate_count, len(subjects)), with rows as `compute_design`.

        `candidate_features` has the rows of the chain's design that differ between candidates.
        """
        current = state.gather_design(self.feature_indices, subjects)
        design = np.empty(
            (len(current) + len(self.term_indices), candidate_count, len(subjects)), np.float32
        )
        for row, feature_index in enumerate(self.feature_indices.tolist()):
            design[row] = candidate_features.get(feature_index, current[row])
        design[len(current) :] = self.compute_terms(design[: len(current)], lookup, subjects)
        return design


def fit_response_features(
    state: ChainState, model: SubstantiveModel, is_predictor: BoolArray
) -> ResponseFeatures:
    """Orthonormalize the terms of `model` on the completed `state`, by Gram-Schmidt.

    `is_predictor` marks the variables that predict the response.
    """
    feature_indices = np.flatnonzero(is_predictor[state.layout.matrix.variable_indices]).astype(
        np.uint32
    )
    subject_count = state.design.shape[1]
    columns = model.compute_terms(state.build_evaluator(), slice(None))
    terms = np.array([np.broadcast_to(column, subject_count) for column in columns])
    terms = terms.reshape(len(columns), subject_count)
    is_finite = np.isfinite(terms).all(axis=0)
    terms, features = (
        terms[:, is_finite],
        prepend_intercept(state.design[feature_indices][:, is_finite]),
    )
    centers = terms.sum(axis=1, keepdims=True) / max(is_finite.sum(), 1)
    terms -= centers

    # Each row of `rotation` expresses the same row of `residuals` in (features, terms).
    projection = np.linalg.lstsq(features.T, terms.T, rcond=_SPANNED_TOLERANCE)[0].T
    residuals, rotation = (
        terms - projection @ features,
        np.hstack([-projection, np.eye(len(terms))]),
    )
    term_indices = []
    for index, (residual, term) in enumerate(zip(residuals, terms, strict=True)):
        if (norm := np.linalg.norm(residual)) <= _SPANNED_TOLERANCE * np.linalg.norm(term):
            continue
        term_indices.append(index)
        overlaps = residuals[index + 1 :] @ residual / norm**2
        residuals[index + 1 :] -= np.outer(overlaps, residual)
        rotation[index + 1 :] -= np.outer(overlaps, rotation[index])
        rotation[index] *= np.sqrt(len(residual)) / norm
    inputs = [*range(len(features)), *(len(features) + index for index in term_indices)]
    return ResponseFeatures(
        model,
        feature_indices,
        term_indices,
        centers[term_indices],
        rotation[term_indices][:, inputs],
    )
