"""Validation of a dictionary's conditions and derivations against the table."""

from typing import TYPE_CHECKING

import numpy as np

from blockmiss.data.dictionary import Dictionary
from blockmiss.data.expressions import Expression, quote_name
from blockmiss.data.rules import Rule
from blockmiss.errors import InputError

if TYPE_CHECKING:
    from blockmiss.data.table import Table


def validate_rules(table: Table, entries: Dictionary) -> Table:
    """Return `table`, or raise `InputError` if the rule of one of the `entries` is invalid."""
    for name in entries.keys() & table.rule_graph.rules.keys():
        try:
            _validate_rule(table, name, table.rule_graph.rules[name])
        except InputError as error:
            raise InputError(f"The dictionary, variable {name!r}: {error}") from None
    return table


def _validate_rule(table: Table, name: str, rule: Rule) -> None:
    for expression in filter(None, [rule.condition, rule.derivation]):
        _validate_expression(table, expression)
    is_bare_name = rule.condition and [rule.condition.text] == list(
        map(quote_name, rule.filter_variables)
    )
    if (
        is_bare_name
        and (np.nan_to_num(table.read_values(rule.filter_variables[0]).values) > 1).any()
    ):
        raise InputError(
            f"only_if names {rule.filter_variables[0]!r}, which has values above 1. Specify under "
            "only_if_values for which values the variable applies."
        )
    column = table.read_values(name)
    if rule.otherwise and not column.levels and np.isnan(column.encode_literal(rule.otherwise)):
        raise InputError(f"otherwise must be a number, not {rule.otherwise!r}.")
    if rule.derivation and column.levels:
        raise InputError(f"it holds text, but derived={rule.derivation.text!r} gives numbers.")


def _validate_expression(table: Table, expression: Expression) -> None:
    """A constant that its column never holds is a typo, which would make a condition false."""
    expression(table.read_values)
    for name, constant in expression.compared_constants:
        entry = table.get_entry(name)
        if not entry.derived and constant != entry.otherwise:
            table.require_values(name, [constant], "its rule")
