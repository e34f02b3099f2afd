"""One chain's current table, and the regression problems that it poses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from blockmiss.data.dataset import ImputedValues
from blockmiss.data.rules import RuleEvaluator
from blockmiss.data.variable import Variable
from blockmiss.imputation.conditional_models.data import ConditionalData, WarmStart
from blockmiss.imputation.sampler.layout import SamplerLayout
from blockmiss.imputation.sampler.random_intercepts import compute_cluster_means
from blockmiss.imputation.sampler.schedule import Update
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray, IntArray
from blockmiss.numerics.gram import gather_tile

# For some variables, candidate values of shape (candidate_count, subject_count).
type Candidates = Mapping[int, Float64Array]


@dataclass(frozen=True)
class ChainState:
    """Both arrays are updated in place.

    Attributes:
        layout: What all chains share.
        values: Shape (variable_count, subject_count). It keeps a sampled value even where the
            variable's condition is currently false.
        design: Shape (feature_count, subject_count), after the rules have been applied.
    """

    layout: SamplerLayout
    values: Float64Array
    design: Float32Array

    def copy_arrays(self) -> ChainState:
        return replace(self, values=self.values.copy(), design=self.design.copy())

    def get_imputed_values(self) -> ImputedValues:
        pairs = zip(self.values, self.layout.is_missing, strict=True)
        return [values[is_missing] for values, is_missing in pairs]

    def set_values(self, variable_index: int, subjects: IntArray, values: FloatArray) -> None:
        """Store `values`, and update the features of the variable and of its dependents."""
        self.values[variable_index, subjects] = values
        for index in (variable_index, *self.layout.dependents[variable_index]):
            self.design[self.layout.matrix.get_feature_slice(index), subjects] = (
                self.compute_features(index, subjects, {})
            )

    def build_evaluator(
        self, subjects: IntArray | slice = slice(None), candidates: Candidates | None = None
    ) -> RuleEvaluator:
        """Return the variables of `subjects` after the rules, with `candidates` substituted."""
        layout, candidates = self.layout, candidates or {}

        def get_variable(name: str) -> tuple[Variable, Float64Array, BoolArray]:
            index = layout.variable_indices[name]
            values = candidates[index] if index in candidates else self.values[index, subjects]
            return layout.dataset.variables[index], values, layout.is_missing[index, subjects]

        return layout.constraints.build_evaluator(get_variable, subjects)

    def compute_codes(
        self, variable_index: int, subjects: IntArray | slice, candidates: Candidates
    ) -> Float64Array:
        """Return a variable's numbers or class codes after the rules, and NaN where it has none."""
        variable = self.layout.dataset.variables[variable_index]
        if variable.name in self.layout.constraints.logic.rules:
            return variable.encode_values(self.build_evaluator(subjects, candidates)(variable.name))
        if variable_index in candidates:
            return candidates[variable_index]
        return self.values[variable_index, subjects]

    def compute_features(
        self, variable_index: int, subjects: IntArray, candidates: Candidates
    ) -> Float64Array:
        """Return shape (its feature_count, [candidate_count,] len(subjects)). No value gives 0."""
        layout, codes = self.layout, self.compute_codes(variable_index, subjects, candidates)
        width, features = (
            layout.dataset.variables[variable_index].feature_count,
            layout.matrix.get_feature_slice(variable_index),
        )
        shape = (-1, *(1,) * codes.ndim)
        raw = codes == np.arange(width).reshape(shape) if width > 1 else codes
        centers, scales = layout.matrix.center[features], layout.feature_scales[features]
        standardized = (raw - centers.reshape(shape)) / scales.reshape(shape)
        is_empty = np.isnan(codes)
        return np.where(is_empty, 0, standardized) if is_empty.any() else standardized

    def gather_design(self, feature_indices: IntArray, subjects: IntArray) -> Float32Array:
        if len(subjects) == self.design.shape[1]:  # subjects are always sorted and distinct
            return self.design[feature_indices]
        design = np.empty((len(feature_indices), len(subjects)), np.float32)
        gather_tile(self.design, feature_indices, subjects, design)
        return design

    def find_cluster_leaders(self, subjects: IntArray) -> IntArray:
        """Return, for each of `subjects`, the index in `subjects` of its cluster's first row."""
        row_clusters = np.asarray(self.layout.constraints.clusters)[subjects]
        _, first_positions, groups = np.unique(row_clusters, return_index=True, return_inverse=True)
        return first_positions[groups]

    def find_fit_subjects(self, variable_index: int, includes_imputed: bool) -> IntArray:
        """Return the subjects to fit a variable's model to: one per cluster if cluster-level."""
        layout, name = self.layout, self.layout.dataset.names[variable_index]
        is_fitted = layout.is_observed[variable_index]
        if includes_imputed:
            is_imputed = layout.is_missing[variable_index] & ~np.isnan(self.values[variable_index])
            if name in layout.constraints.logic.rules:
                is_imputed &= self.build_evaluator().evaluate_condition(name).values > 0
            is_fitted = is_fitted | is_imputed
        subjects = np.flatnonzero(is_fitted).astype(np.uint32)
        if layout.is_cluster_constant(variable_index):
            return subjects[np.unique(self.find_cluster_leaders(subjects))]
        return subjects

    def build_data(
        self,
        update: Update,
        fit_subjects: IntArray,
        parameter_rng: np.random.Generator,
        warm_start: WarmStart,
    ) -> ConditionalData:
        """Return the regression of `update`. A cluster's constant is predicted by cluster means."""
        layout, features = self.layout, update.feature_indices
        if layout.is_cluster_constant(update.variable_index):
            means = compute_cluster_means(
                self.design[features], np.asarray(layout.constraints.clusters)
            )
            design, imputation_design = (
                means.take(s, axis=1) for s in (fit_subjects, update.subjects)
            )
        else:
            design = self.gather_design(features, fit_subjects)
            imputation_design = self.gather_design(features, update.subjects)
        return ConditionalData(
            design=design,
            target=self.values[update.variable_index].take(fit_subjects),
            imputation_design=imputation_design,
            support=layout.supports[update.variable_index],
            is_forced=layout.is_forced_feature[features],
            parameter_rng=parameter_rng,
            get_bin_edges=lambda: layout.bin_edges[features],
            warm_start=warm_start,
        )


def create_chain_state(layout: SamplerLayout) -> ChainState:
    """Return the state before any value is imputed."""
    values = np.where(layout.is_observed, layout.dataset.values, np.nan).astype(float, copy=False)
    state = ChainState(layout, values, layout.observed_design.copy())
    for index in layout.find_indices(layout.constraints.logic.rules):
        state.set_values(index, np.flatnonzero(layout.is_missing[index]), np.array(np.nan))
    return state
