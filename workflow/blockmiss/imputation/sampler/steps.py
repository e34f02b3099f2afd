"""A step: one update with its selected model. Posing its regression, and sampling from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData, WarmStart
from blockmiss.imputation.contract import ConditionalModel, Learner
from blockmiss.imputation.sampler.random_intercepts import append_intercepts, compute_cluster_means
from blockmiss.imputation.sampler.response_features import ResponseFeatures
from blockmiss.imputation.sampler.schedule import Update
from blockmiss.imputation.sampler.state import ChainState
from blockmiss.numerics.arrays import Float32Array, FloatArray, IntArray

_CLUSTERS_PER_CONTEXT = 10  # a cluster mean's coefficient is estimated from the clusters, not rows


@dataclass(frozen=True, eq=False)
class Step:
    """`learner` selected `model` for `update`. `record` has the learner's name and its scores."""

    update: Update
    learner: Learner
    model: ConditionalModel
    record: Mapping[str, Any]


def build_step_data(
    state: ChainState,
    update: Update,
    fit_subjects: IntArray,
    response_features: ResponseFeatures | None,
    parameter_rng: np.random.Generator,
    warm_start: WarmStart,
) -> ConditionalData:
    """Return the regression of `update`, with the formula's terms and the clusters' features."""
    data = state.build_data(update, fit_subjects, parameter_rng, warm_start)
    row_clusters = state.layout.constraints.clusters
    if update.is_response and response_features:
        terms = response_features.compute_design(state)[len(response_features.feature_indices) :]
        subjects = np.concatenate([fit_subjects, update.subjects])
        data = replace(
            data.append_features(np.nan_to_num(terms[:, subjects], posinf=0, neginf=0)),
            is_response=True,
            prefers_counts=response_features.model.family.models_counts,
        )
    if row_clusters is None or state.layout.is_cluster_constant(update.variable_index):
        return data
    subjects = np.concatenate([fit_subjects, update.subjects])
    if not (update.fits_imputed or update.is_response):
        data = data.append_features(_compute_contexts(state, update, row_clusters)[:, subjects])
    return append_intercepts(data, row_clusters[subjects])


def _compute_contexts(state: ChainState, update: Update, row_clusters: IntArray) -> Float32Array:
    """Return the predictors' cluster means, whose effects may differ from those within clusters."""
    layout = state.layout
    feature_indices = [
        index
        for index in update.feature_indices
        if not layout.is_cluster_constant(layout.matrix.variable_indices[index])
    ]
    is_estimable = len(feature_indices) * _CLUSTERS_PER_CONTEXT <= row_clusters.max() + 1
    return compute_cluster_means(
        state.design[feature_indices if is_estimable else []], row_clusters
    )


def sample_step(
    state: ChainState, step: Step, data: ConditionalData, rng: np.random.Generator
) -> FloatArray:
    """Return values within the support, of shape (candidate_count, len(update.subjects))."""
    update, has_features = step.update, len(data.design) > 0
    if has_features or not step.learner.needs_predictors:
        values = step.model.draw(data, rng, 1)[0]
    else:
        values = rng.choice(data.target, data.imputation_design.shape[1])
    if step.learner.draws_donors or not has_features:
        _replace_donors_out_of_bounds(values, data, rng)
    variable = state.layout.dataset.variables[update.variable_index]
    values = variable.project_to_support(values).reshape(-1, len(update.subjects))
    if state.layout.is_cluster_constant(update.variable_index):
        return values[:, state.find_cluster_leaders(update.subjects)]
    return values


def _replace_donors_out_of_bounds(
    values: FloatArray, data: ConditionalData, rng: np.random.Generator
) -> None:
    low, high = data.support.low, data.support.high
    is_outside = (values < low) | (values > high)
    if is_outside.any() and len(
        donors := data.target[(data.target >= low) & (data.target <= high)]
    ):
        values[is_outside] = rng.choice(donors, is_outside.sum())
