"""The read-only arrays that all chains share.

A variable has one or more features: rows of the design, from which other variables are predicted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blockmiss.data.constraints import Constraints
from blockmiss.data.dataset import Dataset
from blockmiss.data.variable import Variable
from blockmiss.imputation.conditional_models.data import Support
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array
from blockmiss.numerics.bits import unpack_bits
from blockmiss.numerics.trees import compute_bin_edges

# An indicator's feature steps by this much, so the coefficients' prior suits even a rare level.
_INDICATOR_STEP = 1.5


@dataclass(frozen=True, eq=False)
class SamplerLayout:
    """A dataset and its constraints, in the forms that the sampler reads.

    Attributes:
        dataset: The variables, in their original units.
        constraints: The rules and the row clusters.
        matrix: Maps variables to features, and has their centers and correlations.
        forced_names: Variables that always predict, beside those that the dictionary forces.
    """

    dataset: Dataset
    constraints: Constraints
    matrix: FeatureMatrix
    forced_names: tuple[str, ...]

    @cached_property
    def variable_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.dataset.names)}

    def find_indices(self, names: Iterable[str]) -> list[int]:
        """Return the indices of those `names` that are in the dataset."""
        return [self.variable_indices[name] for name in names if name in self.variable_indices]

    def build_mask(self, names: Iterable[str]) -> BoolArray:
        """Return shape (variable_count,), true for `names`."""
        mask = np.zeros(len(self.variable_indices), bool)
        mask[self.find_indices(names)] = True
        return mask

    @cached_property
    def is_observed(self) -> BoolArray:
        """Shape (variable_count, subject_count)."""
        return unpack_bits(self.dataset.observed, self.dataset.subject_count)

    @cached_property
    def is_missing(self) -> BoolArray:
        """Shape (variable_count, subject_count)."""
        return unpack_bits(self.dataset.missing, self.dataset.subject_count)

    @cached_property
    def dependents(self) -> list[list[int]]:
        """For each variable, the variables whose rules need it."""
        rule_graph = self.constraints.logic
        return [self.find_indices(rule_graph.list_dependents(name)) for name in self.dataset.names]

    @cached_property
    def supports(self) -> list[Support]:
        return list(map(_build_support, self.dataset.variables))

    @cached_property
    def is_forced_feature(self) -> BoolArray:
        return (
            self.matrix.find_marked_features("always")
            | self.build_mask(self.forced_names)[self.matrix.variable_indices]
        )

    @cached_property
    def feature_scales(self) -> Float64Array:
        """A feature is (value - `matrix.center`) / scale."""
        return np.where(self.matrix.is_indicator, 1 / _INDICATOR_STEP, self.matrix.scale)

    @cached_property
    def observed_design(self) -> Float32Array:
        """Shape (feature_count, subject_count), with 0 where a value is not observed."""
        return (
            self.matrix.values
            * (self.matrix.scale / self.feature_scales).astype(np.float32)[:, None]
        )

    @cached_property
    def bin_edges(self) -> Float32Array:
        """Each feature's quantile bins, for trees."""
        pairs = zip(
            self.observed_design, self.is_observed[self.matrix.variable_indices], strict=True
        )
        return np.array([compute_bin_edges(feature[is_observed]) for feature, is_observed in pairs])

    def is_cluster_constant(self, variable_index: int) -> bool:
        return self.dataset.names[variable_index] in self.constraints.cluster_level_names

    def is_censored(self, variable_index: int) -> bool:
        """Return whether no observed value lies within the declared bounds, as for non-detects."""
        support = self.supports[variable_index]
        values = self.dataset.values[variable_index][self.is_observed[variable_index]]
        return not ((values >= support.low) & (values <= support.high)).any()


def _build_support(variable: Variable) -> Support:
    if variable.has_classes:
        return Support(class_count=len(variable.levels))
    if variable != variable.unstandardized:  # z-scores are never integers
        return Support(0, (), *variable.bounds)
    return Support(0, variable.levels, *variable.bounds, variable.whole)
