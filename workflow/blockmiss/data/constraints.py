"""The deterministic constraints between a table's cells: rules, and constancy within clusters."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from blockmiss.data.column_values import ColumnValues
from blockmiss.data.rules import RuleEvaluator, RuleGraph
from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import BoolArray, Float64Array, FloatArray, IntArray

# Maps a name to its variable, its current values or level codes, and the mask of its imputed cells.
type ImputedLookup = Callable[[str], tuple[Variable, Float64Array, BoolArray]]


@dataclass(frozen=True)
class Constraints:
    """What an imputation must satisfy. All arrays have shape (subject_count,).

    Attributes:
        logic: The rules.
        unmodelled_columns: The columns that a rule refers to and no method imputes.
        writable_masks: For each variable with a rule, the cells that the rule may change.
        labels: For each labelled variable, its `ColumnValues.labels`.
        clusters: Each row's cluster index.
        cluster_level_names: The variables that are constant within every cluster.
    """

    logic: RuleGraph = field(default_factory=lambda: RuleGraph({}))
    unmodelled_columns: dict[str, ColumnValues] = field(default_factory=dict)
    writable_masks: dict[str, BoolArray] = field(default_factory=dict)
    labels: dict[str, dict[str, float]] = field(default_factory=dict)
    clusters: IntArray | None = None
    cluster_level_names: frozenset[str] = frozenset()

    def build_evaluator(
        self, get_imputed: ImputedLookup, subject_indices: IntArray | slice = slice(None)
    ) -> RuleEvaluator:
        """Return an evaluator for `subject_indices`, whose values `get_imputed` supplies."""

        def get_values(name: str) -> ColumnValues:
            if name in self.unmodelled_columns:
                return _select_subjects(self.unmodelled_columns[name], subject_indices)
            variable, values, is_imputed = get_imputed(name)
            is_missing = is_imputed & np.isnan(values) if self.logic.rules else False
            if variable.has_classes:
                column = ColumnValues.from_codes(values, variable.levels, is_missing)
            else:
                column = ColumnValues(values, is_missing)
            return replace(column, labels=self.labels[name]) if name in self.labels else column

        def get_writable_mask(name: str) -> BoolArray:
            return self.writable_masks[name][subject_indices]

        def project_to_support(name: str, values: Float64Array) -> FloatArray:
            """A derived value is rounded and bounded, but need not be an observed level."""
            if name in self.unmodelled_columns:
                return values
            variable, _, _ = get_imputed(name)
            return replace(variable.unstandardized, levels=()).project_to_support(values)

        return RuleEvaluator(self.logic, get_values, get_writable_mask, project_to_support)


def _select_subjects(column: ColumnValues, subject_indices: IntArray | slice) -> ColumnValues:
    is_missing = np.broadcast_to(column.is_missing, column.values.shape)[subject_indices]
    return ColumnValues(column.values[subject_indices], is_missing, column.levels, column.labels)
