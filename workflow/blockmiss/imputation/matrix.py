"""The standardized copy of a dataset on which imputation methods work.

A feature is one row of the matrix: a numeric or binary variable, or the indicator of one level of
a categorical variable.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from blockmiss.data.dataset import Dataset, ImputedValues
from blockmiss.data.events import LogEntry
from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import BitMask, BoolArray, Float32Array, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.bits import pack_bits, unpack_bits
from blockmiss.numerics.pairwise import PairwiseStatistics, compute_pairwise_statistics
from blockmiss.numerics.standardization import compute_margin, project_variable, standardize_feature
from blockmiss.numerics.threads import map_in_parallel, split_range

_BATCH_SIZE = 64  # variables per task, which makes the scheduling overhead negligible


@dataclass(eq=False)
class Layout:
    """The mapping between `variables` and features."""

    variables: list[Variable]

    @cached_property
    def _feature_starts(self) -> IntArray:
        return np.cumsum([0, *(variable.feature_count for variable in self.variables)])

    @cached_property
    def variable_indices(self) -> IntArray:
        """The index of each feature's variable."""
        return np.repeat(np.arange(len(self.variables)), np.diff(self._feature_starts))

    @cached_property
    def is_indicator(self) -> BoolArray:
        """Whether each feature is a 0/1 indicator."""
        return np.array([variable.has_classes for variable in self.variables], bool)[
            self.variable_indices
        ]

    def get_feature_slice(self, variable_index: int) -> slice:
        """Return the features of one variable."""
        return slice(self._feature_starts[variable_index], self._feature_starts[variable_index + 1])

    def find_marked_features(self, predictor: str) -> BoolArray:
        """Return a mask of the features whose `predictor` setting is `always`, or `never`."""
        return np.array([variable.predictor == predictor for variable in self.variables], bool)[
            self.variable_indices
        ]


@dataclass(eq=False)
class FeatureMatrix(Layout):
    """Z-scores in the observed cells, and 0 in all others until a method imputes them in place.

    Unobserved cells are never copied, so a method cannot read a synthetic dataset's true values.
    A cell that is neither observed nor missing is structurally missing.
    """

    values: Float32Array  # (feature_count, subject_count)
    observed: BitMask  # (feature_count, word_count)
    missing: BitMask  # (feature_count, word_count): the cells to impute
    margins: Float64Array  # (feature_count, 4): mean, SD, minimum and maximum z-score
    events: list[LogEntry] = field(default_factory=list)
    cached_pairs: PairwiseStatistics | None = None

    @staticmethod
    def from_dataset(
        data: Dataset,
        variable_indices: Sequence[int] | IntArray | None = None,
        margins: Float64Array | None = None,
    ) -> FeatureMatrix:
        """Standardize the selected variables, by the training data's `margins` if given."""
        sources = (
            np.arange(len(data.variables))
            if variable_indices is None
            else np.asarray(variable_indices, int)
        )
        layout = Layout([data.variables[source] for source in sources])
        observed, missing = (
            data.observed[sources[layout.variable_indices]],
            data.missing[sources[layout.variable_indices]],
        )
        values = np.empty((len(layout.variable_indices), data.subject_count), np.float32)
        feature_margins = (
            np.empty((len(layout.variable_indices), 4)) if margins is None else margins
        )

        def standardize_batch(batch: slice) -> None:
            for index in range(batch.start, batch.stop):
                codes, width = data.values[sources[index]], layout.variables[index].feature_count
                first_feature = layout.get_feature_slice(index).start
                for feature in range(first_feature, first_feature + width):
                    source = (
                        (codes == feature - first_feature).astype(np.float32)
                        if width > 1
                        else codes
                    )
                    if margins is None:
                        feature_margins[feature] = compute_margin(source, observed[feature])
                    standardize_feature(
                        source, observed[feature], feature_margins[feature], values[feature]
                    )

        map_in_parallel(standardize_batch, split_range(len(sources), _BATCH_SIZE))
        return FeatureMatrix(layout.variables, values, observed, missing, feature_margins)

    @property
    def subject_count(self) -> int:
        return self.values.shape[1]

    @property
    def center(self) -> Float64Array:
        return self.margins[:, 0]

    @property
    def scale(self) -> Float64Array:
        return self.margins[:, 1]

    @property
    def pairs(self) -> PairwiseStatistics:
        """The pairwise statistics. The first access must precede any imputation."""
        if self.cached_pairs is None:
            self.cached_pairs = compute_pairwise_statistics(self.values, self.observed)
        return self.cached_pairs

    @pairs.setter
    def pairs(self, statistics: PairwiseStatistics) -> None:
        self.cached_pairs = statistics

    def copy(self) -> Self:
        """Return a matrix with a copy of `values`. All other fields are shared."""
        result = copy(self)
        result.values = self.values.copy()
        return result

    def select_variables(self, is_selected: BoolArray) -> FeatureMatrix:
        """Return a copy of the variables for which `is_selected` is true."""
        feature_mask = is_selected[self.variable_indices]
        return FeatureMatrix(
            list(compress(self.variables, is_selected)),
            self.values[feature_mask],
            self.observed[feature_mask],
            self.missing[feature_mask],
            self.margins[feature_mask],
        )

    def select_subjects(
        self, subject_indices: IntArray, is_masked: BoolArray | None = None
    ) -> FeatureMatrix:
        """Return a copy of some subjects, with the same margins.

        Observed cells become missing where `is_masked`, which has the shape of the result.
        """
        is_observed = unpack_bits(self.observed, self.subject_count).take(subject_indices, axis=1)
        is_missing = unpack_bits(self.missing, self.subject_count).take(subject_indices, axis=1)
        if is_masked is not None:
            is_missing = is_missing | (is_masked & is_observed)
            is_observed = is_observed & ~is_masked
        values = self.values.take(subject_indices, axis=1) * is_observed
        return FeatureMatrix(
            self.variables, values, pack_bits(is_observed), pack_bits(is_missing), self.margins
        )

    def get_observed_values(self, feature: int) -> Float32Array:
        """Return a copy of the observed z-scores of `feature`."""
        return self.values[feature][find_set_bits(self.observed[feature])]

    def project_to_support(self) -> None:
        """Clip imputed numbers to the observed range, round binaries, and select one level."""

        def project_batch(batch: slice) -> None:
            for index in range(batch.start, batch.stop):
                features = self.get_feature_slice(index)
                if (missing := self.missing[features.start]).any():
                    project_variable(
                        self.values[features],
                        missing,
                        self.margins[features],
                        self.is_indicator[features.start],
                    )

        map_in_parallel(project_batch, split_range(len(self.variables), _BATCH_SIZE))

    def decode_variable(
        self, variable_index: int, subject_indices: IntArray | slice = slice(None)
    ) -> Float32Array:
        """Return one variable's values in the dataset's units and level codes."""
        variable, features = self.variables[variable_index], self.get_feature_slice(variable_index)
        scale = self.scale[features, None].astype(np.float32)
        center = self.center[features, None].astype(np.float32)
        values = self.values[features, subject_indices] * scale + center
        if not np.isfinite(values.sum()):
            raise FloatingPointError(f"An imputed value of {variable.name!r} is not finite")
        if variable.feature_count > 1:
            return values.argmax(axis=0).astype(np.float32)
        return np.rint(values[0]) if variable.kind == "binary" else values[0]

    def extract_imputed_values(self) -> ImputedValues:
        """Project the missing cells to their support in place, and return them decoded."""
        self.project_to_support()
        return [
            self.decode_variable(index, find_set_bits(self.missing[first_feature]))
            for index, first_feature in enumerate(self._feature_starts[:-1])
        ]
