"""The likelihood of the response, by which candidates for the covariates are weighted.

It contains the user's formula, and is as much richer as the data support. Each response variable is
modelled by its own type, whatever the family of the analysis.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from blockmiss.imputation.conditional_models.data import (
    ConditionalData,
    WarmStart,
    compute_center_and_scale,
)
from blockmiss.imputation.conditional_models.glm import Glm
from blockmiss.imputation.conditional_models.hazards import (
    HazardComponent,
    select_hazard_components,
)
from blockmiss.imputation.conditional_models.parametric import Distribution, ParametricModel
from blockmiss.imputation.sampler.random_intercepts import sample_intercepts
from blockmiss.imputation.sampler.response_features import ResponseFeatures
from blockmiss.imputation.sampler.state import Candidates, ChainState
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray, IntArray

_MIN_COMPLETE_FRACTION = 0.1  # fewer complete cases would show too little of the structure
_IMPOSSIBLE = -1e30  # the log-likelihood of a candidate for which a term is not finite

# From a design and each of its columns' index among the fitted subjects, to log densities.
type _LogDensity = Callable[[Float32Array, IntArray], FloatArray]


@dataclass(frozen=True)
class _ResponseData:
    """The subjects whose response is observed, and for whom all terms are finite.

    Attributes:
        subjects: Their indices.
        design: Their features and terms, and then the `intercepts`.
        targets: The response variables, or the time and the event. Shape (part_count, subjects).
        intercepts: The random intercept of every subject, of shape (0 or 1, all subjects).
    """

    subjects: IntArray
    design: Float32Array
    targets: Float64Array
    intercepts: Float32Array

    def select_subjects(self, mask: BoolArray) -> _ResponseData:
        design, targets = self.design.compress(mask, axis=1), self.targets.compress(mask, axis=1)
        return _ResponseData(self.subjects[mask], design, targets, self.intercepts)


@dataclass(frozen=True)
class ResponseInputs:
    """How to pose the regression of the response on a chain's state.

    Attributes:
        features: Its predictors.
        variable_indices: The response variables. Each is also predicted by those before it.
        is_informative: The subjects whose response is observed. Of the others it says nothing.
    """

    features: ResponseFeatures
    variable_indices: list[int]
    is_informative: BoolArray

    def collect_data(
        self, state: ChainState, warm_start: WarmStart, rng: np.random.Generator
    ) -> _ResponseData:
        model, design = self.features.model, self.features.compute_design(state)
        if model.family.is_survival:
            targets = np.array(
                np.broadcast_arrays(*model.compute_response(state.build_evaluator()))
            )
        else:
            targets = np.array(
                [state.compute_codes(i, slice(None), {}) for i in self.variable_indices]
            )
        is_fitted = self.is_informative & np.isfinite(targets).all(axis=0)
        is_fitted &= np.isfinite(design).all(axis=0) & ~self.find_inapplicable(
            state, slice(None), {}
        )
        if not is_fitted.all():
            design, targets = (
                design.compress(is_fitted, axis=1),
                targets.compress(is_fitted, axis=1),
            )

        intercepts = np.empty((0, len(is_fitted)), np.float32)
        if (row_clusters := state.layout.constraints.clusters) is not None:
            center, scale = compute_center_and_scale(targets[-1])
            cluster_intercepts = sample_intercepts(
                design,
                (targets[-1] - center) / scale,
                row_clusters[is_fitted],
                int(row_clusters.max()) + 1,
                warm_start.get_child("intercepts"),
                rng,
            )
            intercepts = cluster_intercepts[None, row_clusters].astype(np.float32)
            design = np.vstack([design, intercepts[:, is_fitted]])
        return _ResponseData(np.flatnonzero(is_fitted), design, targets, intercepts)

    def find_inapplicable(
        self, state: ChainState, subjects: IntArray | slice, candidates: Candidates
    ) -> BoolArray:
        """Return where a covariate does not apply, so that the subject leaves the model."""
        lookup, is_inapplicable = state.build_evaluator(subjects, candidates), np.zeros(1, bool)
        for name in self.features.model.covariate_names:
            is_inapplicable = is_inapplicable | np.isnan(lookup(name).values)
        return is_inapplicable

    def build_conditional_data(
        self,
        state: ChainState,
        data: _ResponseData,
        part: int,
        warm_start: WarmStart,
        rng: np.random.Generator,
    ) -> ConditionalData:
        """Return the regression of response variable number `part`."""
        design = np.vstack([data.design, self.get_earlier_features(state, data, part)])
        return ConditionalData(
            design=design,
            target=data.targets[part],
            imputation_design=design[:, :0],
            support=state.layout.supports[self.variable_indices[part]],
            is_forced=self.mark_formula_features(state, len(design)),
            parameter_rng=rng,
            is_response=True,
            prefers_counts=self.features.model.family.models_counts,
            warm_start=warm_start.get_child(part),
        )

    def get_earlier_features(
        self, state: ChainState, data: _ResponseData, part: int
    ) -> Float32Array:
        is_earlier = np.isin(state.layout.matrix.variable_indices, self.variable_indices[:part])
        return state.design[is_earlier][:, data.subjects]

    def mark_formula_features(self, state: ChainState, row_count: int) -> BoolArray:
        """Return which rows of the design are features of the formula's covariates."""
        layout, feature_indices = state.layout, self.features.feature_indices
        is_covariate = layout.build_mask(self.features.model.covariate_names)[
            layout.matrix.variable_indices
        ]
        return np.append(
            is_covariate[feature_indices], np.zeros(row_count - len(feature_indices), bool)
        )


@dataclass(frozen=True)
class ResponseModel:
    """One model for each response variable, or for survival the components of the hazard."""

    inputs: ResponseInputs
    variable_models: list[ParametricModel]
    hazard_components: list[HazardComponent]

    def sample_likelihood(
        self, state: ChainState, warm_start: WarmStart, rng: np.random.Generator
    ) -> ResponseLikelihood:
        """Fit the model to `state`, and sample its parameters."""
        inputs, log_densities = self.inputs, list[_LogDensity]()
        data = inputs.collect_data(state, warm_start, rng)
        for part, model in enumerate(self.variable_models):
            conditional_data = inputs.build_conditional_data(state, data, part, warm_start, rng)
            distribution = model.sample_distribution(conditional_data)
            earlier_features = inputs.get_earlier_features(state, data, part)
            log_densities.append(
                partial(_evaluate_distribution, distribution, earlier_features, data.targets[part])
            )
        for part, component in enumerate(self.hazard_components):
            hazard = component.sample_hazard(
                data.design, data.targets, warm_start.get_child(part), rng
            )
            log_densities.append(hazard.compute_log_densities)
        fit_indices = np.full(len(inputs.is_informative), -1)
        fit_indices[data.subjects] = np.arange(len(data.subjects))
        return ResponseLikelihood(inputs, fit_indices, data.intercepts, log_densities)


def _evaluate_distribution(
    distribution: Distribution,
    earlier_features: Float32Array,
    targets: Float64Array,
    design: Float32Array,
    fit_indices: IntArray,
) -> FloatArray:
    if len(earlier_features):
        design = np.vstack([design, earlier_features[:, fit_indices]])
    return distribution.compute_log_densities(design, targets[fit_indices])


@dataclass(frozen=True)
class ResponseLikelihood:
    """The response model at one sample of its parameters. `fit_indices` is -1 if not fitted."""

    inputs: ResponseInputs
    fit_indices: IntArray
    intercepts: Float32Array
    log_densities: list[_LogDensity]

    def compute_log_likelihoods(
        self,
        state: ChainState,
        subjects: IntArray,
        candidates: Candidates,
        candidate_features: Mapping[int, Float64Array],
    ) -> Float64Array:
        """Return shape (candidate_count, len(subjects)).

        A candidate with a term that is not finite is impossible. If a covariate does not apply for
        some candidate, the subject may leave the model, which then does not weight its candidates.
        """
        candidate_count = len(next(iter(candidates.values())))
        lookup = state.build_evaluator(subjects, candidates)
        design = self.inputs.features.compute_candidate_design(
            state, subjects, lookup, candidate_features, candidate_count
        )
        is_possible = np.isfinite(design[len(self.inputs.features.feature_indices) :]).all(axis=0)
        design = design.reshape(len(design), is_possible.size)
        if len(self.intercepts):
            design = np.vstack([design, np.tile(self.intercepts[:, subjects], candidate_count)])
        fit_indices = np.tile(self.fit_indices[subjects], candidate_count)
        log_likelihoods = np.zeros(is_possible.shape)
        with np.errstate(all="ignore"):
            for compute_log_densities in self.log_densities:
                log_likelihoods += compute_log_densities(design, fit_indices).reshape(
                    is_possible.shape
                )

        is_inapplicable = self.inputs.find_inapplicable(state, subjects, candidates)
        is_inapplicable = np.broadcast_to(is_inapplicable, is_possible.shape)
        log_likelihoods[:, (self.fit_indices[subjects] < 0) | is_inapplicable.any(axis=0)] = 0
        is_possible = (is_possible | is_inapplicable) & np.isfinite(log_likelihoods)
        return np.where(is_possible, log_likelihoods, _IMPOSSIBLE)


def select_response_model(
    state: ChainState, inputs: ResponseInputs, rng: np.random.Generator
) -> ResponseModel:
    """Select the model's structure on the complete cases of `state`.

    The starting values of the other subjects would pass their own model's errors on to this one.
    """
    warm_start, layout = WarmStart(), state.layout
    data = inputs.collect_data(state, warm_start, rng)
    is_covariate = layout.build_mask(inputs.features.model.covariate_names)
    is_selected = ~layout.is_missing[is_covariate].any(axis=0)[data.subjects]
    # The extreme responses decide which scales are valid.
    is_selected[[*data.targets.argmin(axis=1), *data.targets.argmax(axis=1)]] = True
    if is_selected.mean() >= _MIN_COMPLETE_FRACTION:
        data = data.select_subjects(is_selected)
    if inputs.features.model.family.is_survival:
        is_forced = inputs.mark_formula_features(state, len(data.design))
        return ResponseModel(
            inputs, [], select_hazard_components(data.design, data.targets, is_forced)
        )
    models = [
        Glm(curves=True).select_parametric_model(
            inputs.build_conditional_data(state, data, part, warm_start, rng), rng
        )
        for part in range(len(inputs.variable_indices))
    ]
    return ResponseModel(inputs, models, [])
