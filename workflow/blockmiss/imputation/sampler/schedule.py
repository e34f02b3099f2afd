"""Which cells are sampled, in what order, and from which features. No model is involved yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blockmiss.imputation.sampler.joint_sets import find_joint_sets
from blockmiss.imputation.sampler.layout import SamplerLayout
from blockmiss.numerics.arrays import BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class Update:
    """The sampling of one variable for some subjects.

    Attributes:
        variable_index: The variable.
        subjects: Those to impute.
        feature_indices: The rows of the design that predict it.
        fits_imputed: Its model is fitted to the imputed values too, and not to the observed alone.
        is_response: It is a response, so the terms of the user's model also predict it.
    """

    variable_index: int
    subjects: IntArray
    feature_indices: IntArray
    fits_imputed: bool = False
    is_response: bool = False


def order_variables(layout: SamplerLayout) -> list[int]:
    """Return the variables to sample: the least missing first, but filters before their questions.

    Among equals the best predicted is first, because its errors propagate to the others.
    """
    rule_graph, feature_variables = layout.constraints.logic, layout.matrix.variable_indices
    missing_counts = layout.is_missing.sum(axis=1)
    is_less_missing = missing_counts[feature_variables] < missing_counts[feature_variables, None]
    correlations = np.nan_to_num(np.abs(layout.matrix.pairs.correlation))
    strength = (correlations * is_less_missing).max(axis=1, initial=0)
    first_features = np.flatnonzero(np.diff(feature_variables, prepend=-1))

    ordered_names: dict[str, None] = {}
    for index in np.lexsort((-strength[first_features].round(3), missing_counts)):
        dependencies = rule_graph.list_with_dependencies([layout.dataset.names[index]])
        with_rules = [name for name in rule_graph.rules if name in dependencies]
        without_rules = [name for name in dependencies if name not in with_rules]
        ordered_names |= dict.fromkeys(without_rules + with_rules)
    sampled_names = (name for name in ordered_names if not rule_graph.get_rule(name).derivation)
    return [index for index in layout.find_indices(sampled_names) if missing_counts[index]]


def find_derived_variables(layout: SamplerLayout, variable_index: int) -> list[int]:
    """Return the derived variables that have this variable as an operand."""
    names, rule_graph = layout.dataset.names, layout.constraints.logic
    return [
        dependent
        for dependent in layout.dependents[variable_index]
        if names[variable_index] in rule_graph.get_rule(names[dependent]).operands
    ]


def find_excluded_predictors(layout: SamplerLayout, variable_index: int) -> BoolArray:
    """Mask the variable itself and its dependents, except those directly derived from it.

    A question would reveal its filter variable's current value. An observed derived variable, such
    as BMI for weight, is informative.
    """
    is_excluded = layout.build_mask([])
    is_excluded[[variable_index, *layout.dependents[variable_index]]] = True
    is_excluded[find_derived_variables(layout, variable_index)] = False
    return is_excluded


@dataclass(frozen=True)
class Scheduler:
    """Builds updates from the sampling `order`, and each variable's mask of `predictors`."""

    layout: SamplerLayout
    order: list[int]
    predictors: dict[int, BoolArray]

    def build_sequence(
        self, variables: list[int], is_response: bool = False, excluded_names: Sequence[str] = ()
    ) -> list[Update]:
        """Return an update for each of `variables`, given only the complete and the earlier ones.

        For a monotone pattern of missingness, this sequence is an exact sample. The variables
        `excluded_names` predict none of them.
        """
        updates = []
        for position, index in enumerate(variables):
            subjects = np.flatnonzero(self.layout.is_missing[index]).astype(np.uint32)
            is_unavailable = self._mask_pending(variables[position + 1 :], slice(None))
            is_unavailable |= self.layout.build_mask(excluded_names)
            is_unavailable[find_derived_variables(self.layout, index)] = True
            features = self._select_features(index, is_unavailable)
            updates.append(Update(index, subjects, features, is_response=is_response))
        return updates

    def build_blocks(self, is_response: BoolArray, fits_imputed: bool) -> list[list[Update]]:
        """Return the Gibbs blocks of the variables that are not responses.

        The updates of a block are for the same subjects, and together sample its joint set.
        """
        layout, variables = self.layout, [index for index in self.order if not is_response[index]]
        if not variables:
            return []
        features = [layout.matrix.get_feature_slice(index).start for index in variables]
        correlation = np.nan_to_num(layout.matrix.pairs.correlation[np.ix_(features, features)])
        np.fill_diagonal(correlation, 1)
        is_solitary = np.array(list(map(layout.is_cluster_constant, variables)))
        missing, subject_count = layout.dataset.missing[variables], layout.dataset.subject_count
        blocks = []
        for joint_set in find_joint_sets(missing, subject_count, correlation, is_solitary):
            members = [variables[position] for position in joint_set.members]
            for subjects, is_unobserved in self._split_by_derived(members, joint_set.subjects):
                block = []
                for position, index in enumerate(members):
                    is_pending = self._mask_pending(members[position + 1 :], subjects)
                    predictors = self._select_features(
                        index, is_pending | is_unobserved | is_response
                    )
                    block.append(
                        Update(
                            index, subjects, predictors, fits_imputed or layout.is_censored(index)
                        )
                    )
                blocks.append(block)
        return blocks

    def _split_by_derived(
        self, members: list[int], subjects: IntArray
    ) -> list[tuple[IntArray, BoolArray]]:
        """Group `subjects` by which of the variables derived from `members` are observed.

        Return each group's subjects, and the mask of the derived variables that are not.
        """
        layout = self.layout
        derived = sorted({d for index in members for d in find_derived_variables(layout, index)})
        if not derived:
            return [(subjects, layout.build_mask([]))]
        patterns, groups = np.unique(
            layout.is_observed[derived][:, subjects].T, axis=0, return_inverse=True
        )
        derived_names = np.array(layout.dataset.names)[derived]
        return [
            (subjects[groups == group], layout.build_mask(derived_names[~pattern]))
            for group, pattern in enumerate(patterns)
        ]

    def _mask_pending(self, later_variables: list[int], subjects: IntArray | slice) -> BoolArray:
        """Mask `later_variables`, and their dependents that are missing for any of `subjects`."""
        is_pending = self.layout.build_mask([])
        is_pending[later_variables] = True
        for dependent in {d for index in later_variables for d in self.layout.dependents[index]}:
            is_pending[dependent] |= self.layout.is_missing[dependent, subjects].any()
        return is_pending

    def _select_features(self, variable_index: int, is_unavailable: BoolArray) -> IntArray:
        is_selected = (self.predictors[variable_index] & ~is_unavailable)[
            self.layout.matrix.variable_indices
        ]
        return self._feature_order[is_selected[self._feature_order]]

    @cached_property
    def _feature_order(self) -> IntArray:
        """All features, with those that some of a variable's updates omit at the end.

        Those updates share a parameter seed, so their common features get the same random numbers.
        """
        rules = self.layout.constraints.logic.rules
        ranks = np.zeros(len(self.layout.dataset.names))
        ranks[self.order] = 1 + np.arange(len(self.order))
        ranks[self.layout.build_mask(name for name in rules if rules[name].derivation)] = np.inf
        return np.argsort(ranks[self.layout.matrix.variable_indices], kind="stable").astype(
            np.uint32
        )
