"""The dictionary's skip patterns and derivations, applied to synthetic datasets."""

from dataclasses import replace

import numpy as np

from blockmiss.data.column_values import ColumnValues
from blockmiss.data.constraints import Constraints
from blockmiss.data.dataset import Dataset
from blockmiss.data.rules import Rule, RuleEvaluator, RuleGraph
from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array
from blockmiss.numerics.bits import pack_bits, unpack_bits
from blockmiss.synthesis.copula.coverage import get_exclusion_reason
from blockmiss.synthesis.sampling import build_complete_dataset


def apply_rules(variables: list[Variable], values: Float32Array) -> dict[int, BoolArray]:
    """Compute the derived variables in place in `values`, of shape (variable_count, subject_count).

    Returns, by the index of each variable with a condition, the subjects to whom it does not apply.
    """
    graph = build_rule_graph(variables)
    dataset = build_complete_dataset(variables, values)
    all_subjects = np.ones(dataset.subject_count, bool)
    evaluator = _build_evaluator(dataset, graph, dict.fromkeys(graph.rules, all_subjects))
    skip_masks = {}
    for name, rule in graph.rules.items():
        index = dataset.names.index(name)
        if rule.derivation:
            codes = variables[index].encode_values(evaluator(name))
            values[index] = np.where(np.isfinite(codes), codes, values[index])
        if rule.condition:
            skip_masks[index] = all_subjects & _is_skipped(evaluator, name)
    return skip_masks


def drop_otherwise_cells(cohort: Dataset) -> Dataset:
    """Mark a cell as not applicable if its variable has an `otherwise` and its condition is false.

    A cohort may record that value (0 cigarettes for non-smokers) or leave the cell empty. Either
    way the rule generates it, so margins and missing rates must describe only the other subjects.
    """
    if not any(variable.otherwise for variable in cohort.variables):
        return cohort
    graph = build_rule_graph(cohort.variables)
    indices = {name: cohort.names.index(name) for name in graph.rules}
    unobserved_masks = {
        name: ~unpack_bits(cohort.observed[index], cohort.subject_count)
        for name, index in indices.items()
    }
    evaluator = _build_evaluator(cohort, graph, unobserved_masks)
    skip_mask = np.zeros_like(cohort.observed)
    for name, rule in graph.rules.items():
        if rule.otherwise:
            is_skipped = np.broadcast_to(_is_skipped(evaluator, name), cohort.subject_count)
            skip_mask[indices[name]] = pack_bits(is_skipped)
    return replace(
        cohort, observed=cohort.observed & ~skip_mask, missing=cohort.missing & ~skip_mask
    )


def drop_derived_otherwise_cells(dataset: Dataset, min_subjects: int) -> Dataset:
    """Mark a continuous derived cell as unobserved if it is computed from an `otherwise` value.

    Pack-years correlate with both smoking and cigarettes. With the non-smokers' zeros, they would
    imply a latent correlation between the two, and so bias the smokers' cigarettes upwards. A
    variable is unchanged if the remaining cells are too few for `min_subjects`.
    """
    graph = build_rule_graph(dataset.variables)
    observed = dataset.observed.copy()
    for name, rule in graph.rules.items():
        index = dataset.names.index(name)
        if not rule.derivation or dataset.variables[index].kind != "continuous":
            continue
        for dependency in graph.list_with_dependencies(rule.operands):
            if graph.get_rule(dependency).otherwise:
                dependency_index = dataset.names.index(dependency)
                observed[index] &= (
                    dataset.observed[dependency_index] | dataset.missing[dependency_index]
                )
        if get_exclusion_reason(replace(dataset, observed=observed), index, min_subjects):
            observed[index] = dataset.observed[index]
    return replace(dataset, observed=observed)


def build_rule_graph(variables: list[Variable]) -> RuleGraph:
    """Return the rules that can be evaluated on `variables`.

    A rule is omitted if it refers to an excluded variable, a rare level or a value label.
    """
    variables_by_name = {variable.name: variable for variable in variables}

    def can_take_value(name: str, value: object) -> bool:
        variable = variables_by_name[name]
        column = ColumnValues.from_codes(np.empty(0), variable.levels, False)
        if column.levels and variable.otherwise:
            column = replace(column, levels=(*column.levels, variable.otherwise))
        return not np.isnan(column.encode_literal(value))

    def can_evaluate(rule: Rule) -> bool:
        return {*rule.filter_variables, *rule.operands} <= variables_by_name.keys() and all(
            can_take_value(name, value)
            for expression in filter(None, [rule.condition, rule.derivation])
            for name, value in expression.compared_constants
        )

    rules = {
        variable.name: Rule.from_text(variable.only_if, variable.otherwise, variable.derived)
        for variable in variables
    }
    return RuleGraph({name: rule for name, rule in rules.items() if rule and can_evaluate(rule)})


def _build_evaluator(
    dataset: Dataset, graph: RuleGraph, writable_masks: dict[str, BoolArray]
) -> RuleEvaluator:
    """Return an evaluator of `graph` on `dataset`. Rules replace the cells in `writable_masks`."""

    def decode_column(name: str) -> tuple[Variable, Float64Array, BoolArray]:
        index = dataset.names.index(name)
        variable = dataset.variables[index]
        values = dataset.values[index].astype(float)
        if not variable.has_classes:
            values = variable.unstandardized.project_to_support(variable.decode_numbers(values))
        is_observed = unpack_bits(dataset.observed[index], dataset.subject_count)
        is_missing = unpack_bits(dataset.missing[index], dataset.subject_count)
        return variable, np.where(is_observed, values, np.nan), is_missing

    return Constraints(graph, writable_masks=writable_masks).build_evaluator(decode_column)


def _is_skipped(evaluator: RuleEvaluator, name: str) -> BoolArray:
    """Return where the condition of the variable `name` is known not to hold."""
    condition = evaluator.evaluate_condition(name)
    return ~((np.abs(condition.values) > 0) | condition.is_missing)
