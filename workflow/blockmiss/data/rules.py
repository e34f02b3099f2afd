"""A table's rules: to whom each variable applies, and which variables are derived from others."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from blockmiss.data.column_values import ColumnValues
from blockmiss.data.expressions import Expression, Lookup, parse_expression
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import BoolArray, Float64Array


@dataclass(frozen=True)
class Rule:
    """A variable applies under `condition`, and has the value `otherwise` elsewhere.

    `derivation` computes it from other variables.
    """

    condition: Expression | None = None
    otherwise: str = ""
    derivation: Expression | None = None

    @classmethod
    def from_text(cls, condition: str, otherwise: str, derivation: str) -> Rule | None:
        """Parse a dictionary entry's expressions. Return None if both are empty."""
        if not (condition or derivation):
            return None
        return cls(
            parse_expression(condition) if condition else None,
            otherwise,
            parse_expression(derivation) if derivation else None,
        )

    @property
    def filter_variables(self) -> list[str]:
        """The variables in the condition."""
        return self.condition.names if self.condition else []

    @property
    def operands(self) -> list[str]:
        """The variables in the derivation."""
        return self.derivation.names if self.derivation else []

    @property
    def dependencies(self) -> list[str]:
        return self.filter_variables + self.operands


class RuleGraph:
    """An acyclic set of rules. `rules` maps names to rules, with each after its dependencies."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.rules = _sort_topologically(rules)

    def get_rule(self, name: str) -> Rule:
        """Return the variable's rule, which is empty if it has none."""
        return self.rules.get(name) or Rule()

    def list_with_dependencies(self, names: Iterable[str]) -> list[str]:
        """Return `names`, followed by their direct and indirect dependencies."""
        required = dict.fromkeys(names)
        for name in reversed(self.rules):
            if name in required:
                required |= dict.fromkeys(self.rules[name].dependencies)
        return list(required)

    def list_dependents(self, name: str) -> list[str]:
        """Return the variables that depend on `name`, directly or indirectly."""
        dependents: list[str] = []
        for dependent, rule in self.rules.items():
            if not {name, *dependents}.isdisjoint(rule.dependencies):
                dependents.append(dependent)
        return dependents


def _sort_topologically(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    sorter = TopologicalSorter({name: rule.dependencies for name, rule in rules.items()})
    try:
        return {name: rules[name] for name in sorter.static_order() if name in rules}
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise InputError(
            f"The dictionary, variable {cycle[0]!r}: only_if and derived form a cycle "
            f"({' depends on '.join(cycle)}). Remove one of these rules."
        ) from None


class RuleEvaluator:
    """A lazy, cached `Lookup` of variables after their rules are applied.

    Args:
        logic: The rules.
        get_values: Returns a variable's observed or imputed values, before its rule.
        get_writable_mask: Returns the cells that were empty in the input. No others are changed.
        project_to_support: Rounds and clips a derived variable's computed values.
    """

    def __init__(
        self,
        logic: RuleGraph,
        get_values: Lookup,
        get_writable_mask: Callable[[str], BoolArray],
        project_to_support: Callable[[str, Float64Array], Any] = lambda _, values: values,
    ) -> None:
        self._logic = logic
        self._get_values = get_values
        self._get_writable_mask = get_writable_mask
        self._project_to_support = project_to_support
        self._cache: dict[str, ColumnValues] = {}

    def __call__(self, name: str) -> ColumnValues:
        if name not in self._cache:
            self._cache[name] = self._apply_rule(name)
        return self._cache[name]

    def evaluate_condition(self, name: str) -> ColumnValues:
        """Return 1 where the variable applies, 0 where it does not, and NaN where unknown."""
        condition = self._logic.get_rule(name).condition
        return condition(self) if condition else ColumnValues(np.array(1.0))

    def _apply_rule(self, name: str) -> ColumnValues:
        column, rule = self._get_values(name), self._logic.rules.get(name)
        if rule is None:
            return column
        is_writable = self._get_writable_mask(name)
        if rule.derivation:
            derived = rule.derivation(self)
            derived_values = self._project_to_support(name, derived.values)
            column = column.replace_where(is_writable, derived_values, derived.is_missing)
        if rule.condition:
            applicability = self.evaluate_condition(name)
            if rule.otherwise and column.levels and np.isnan(column.encode_literal(rule.otherwise)):
                column = replace(column, levels=(*column.levels, rule.otherwise))
            default_value = column.encode_literal(rule.otherwise) if rule.otherwise else np.nan
            is_applicable = np.abs(applicability.values) > 0
            column = column.replace_where(is_writable & ~is_applicable, default_value, False)
            column = column.replace_where(is_writable & applicability.is_missing, np.nan, True)
        return column
