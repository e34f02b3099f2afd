"""A formula's factors as numeric columns: numbers, bases such as splines, and categories."""

import ast
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import C

from blockmiss.analysis.formula.evaluation import (
    CompiledExpression,
    ObservedData,
    compile_expression,
)
from blockmiss.analysis.formula.expressions import FUNCTIONS, FactorExpression, is_call_to
from blockmiss.data.expressions import Lookup
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array


@dataclass(frozen=True)
class NumericFactor:
    """`basis_keys` name the columns of a basis, and are empty for a single column."""

    expression: CompiledExpression
    basis_keys: tuple[Any, ...] = ()

    def compute_columns(self, lookup: Lookup) -> list[Float64Array]:
        """Return its columns, which are NaN wherever one of its variables is."""
        result = self.expression.evaluate(lookup)
        is_missing = self.expression.find_missing(lookup)
        columns = [np.asarray(c, float) for c in (result.values() if self.basis_keys else [result])]
        return [np.where(is_missing, np.nan, c) for c in columns] if is_missing.any() else columns

    def build_example(self, row_count: int) -> Any:
        """Return values from which formulaic names the columns."""
        column = np.zeros(row_count)
        return dict.fromkeys(self.basis_keys, column) if self.basis_keys else column


@dataclass(frozen=True)
class CategoricalFactor:
    """A factor with levels.

    Attributes:
        expression: It evaluates to `keys`.
        levels: The levels, in order, as results name them.
        keys: For each level, the value of `expression`.
        category_call: The formula's `C(...)`, with its contrasts.
        coding: The columns, with shape (column_count, level_count + 1). Set by `apply_coding`.
    """

    expression: CompiledExpression
    levels: tuple[Any, ...]
    keys: pd.Index
    category_call: ast.Call | None = None
    coding: Float64Array | None = None

    def apply_coding(self, levels: list[Any], coding: Float64Array) -> CategoricalFactor:
        """Return it with `coding`, of shape (column_count, len(levels)). Other levels are NaN."""
        padded = np.column_stack([coding, np.full(len(coding), np.nan)])
        indices = [levels.index(level) if level in levels else -1 for level in self.levels]
        return replace(self, coding=padded[:, [*indices, -1]])

    def compute_columns(self, lookup: Lookup) -> list[Float64Array]:
        """Return its columns, which are NaN for a missing variable or an unknown level."""
        assert self.coding is not None
        values = np.asarray(self.expression.evaluate(lookup), self.keys.dtype)
        level_indices = self.keys.get_indexer(values.ravel()).reshape(values.shape)
        level_indices = np.where(self.expression.find_missing(lookup), -1, level_indices)
        return list(self.coding[:, level_indices])

    def build_example(self, row_count: int) -> Any:
        """Return values from which formulaic builds and names the contrasts."""
        codes = np.arange(row_count) % len(self.levels)
        values = pd.Series(pd.Categorical.from_codes(codes, pd.Index(self.levels)))
        if self.category_call is None:
            return C(values)
        namespace = {"__builtins__": {}, "C": _encode_category, "_values": values, **FUNCTIONS}
        return eval(ast.unparse(self.category_call), namespace)


type Factor = NumericFactor | CategoricalFactor


def _encode_category(values: pd.Series, *arguments: Any, levels: Any = None, **options: Any) -> Any:
    """Call formulaic's `C`, which would only warn of a value that `levels` omits."""
    if levels is not None and (omitted := [value for value in values if value not in levels]):
        raise ValueError(f"levels={levels!r} omits the observed level {omitted[0]!r}")
    return C(values, *arguments, levels=levels, **options)


def build_factor(
    expression: FactorExpression, observed: ObservedData, is_categorical: bool = False
) -> Factor:
    """Learn the levels, or the state of the transforms, of `expression` from `observed`.

    `is_categorical` treats numbers as levels, as `C(...)` does.
    """
    compiled = compile_expression(expression, observed)
    result = compiled.evaluate_observed(observed)
    is_categorical |= expression.category_call is not None
    if isinstance(result, dict):
        if is_categorical:
            raise InputError(f"{expression.label} has several columns, so it has no levels.")
        return NumericFactor(compiled, tuple(result))

    values, name = np.asarray(result), expression.column_name
    if name and (observed.types[name].levels or observed.lookup(name).levels):
        keys_by_level = _find_column_levels(name, values, observed)
    elif values.dtype == bool:
        keys_by_level = {False: 0.0, True: 1.0}
    elif values.dtype.kind in "OU":
        keys_by_level = {level: level for level in sorted(set(values.tolist()), key=str)}
    elif is_categorical:
        numbers = np.unique(values[np.isfinite(values)]) + 0  # -0.0 becomes 0.0
        has_integers = all(observed.types[name].is_integer for name in compiled.variable_names)
        levels = numbers.astype(int) if has_integers and not (numbers % 1).any() else numbers
        keys_by_level = dict(zip(levels.tolist(), numbers.tolist(), strict=True))
    else:
        return NumericFactor(compiled)
    keys = pd.Index(keys_by_level.values(), dtype=object if values.dtype.kind in "OU" else float)
    call = _resolve_references(expression, keys_by_level, observed)
    return CategoricalFactor(compiled, tuple(keys_by_level), keys, call)


def _resolve_references(
    expression: FactorExpression, keys_by_level: dict[Any, Any], observed: ObservedData
) -> ast.Call | None:
    """Return the `C(...)` call, with a level in place of a value label in `Treatment(...)`."""
    if expression.category_call is None:
        return None
    call, name = deepcopy(expression.category_call), expression.column_name
    levels_by_key = {key: level for level, key in keys_by_level.items()}
    for node in ast.walk(call):
        if not (isinstance(node, ast.Call) and is_call_to(node, "Treatment")):
            continue
        for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
            match argument:
                case ast.Constant(value=str() as reference) if reference not in keys_by_level:
                    key = observed.lookup(name).encode_literal(reference) if name else None
                    if key not in levels_by_key:
                        raise InputError(
                            f"In {expression.label}, {reference!r} is not a level in this "
                            f"analysis. Use one of {list(keys_by_level)}."
                        )
                    argument.value = levels_by_key[key]
    return call


def _find_column_levels(
    name: str, values: Float64Array, observed: ObservedData
) -> dict[Any, float]:
    """Map the observed levels of column `name` to their `values`, in the declared order."""
    text_levels, declared_levels = observed.lookup(name).levels, observed.types[name].levels
    numbers = np.unique(values).tolist()
    if text_levels:
        found = {text_levels[int(code)]: code for code in numbers}
    else:
        found = {number: number for number in numbers}
    return {level: found[level] for level in declared_levels if level in found} | found


def validate_finite_columns(factor: Factor, observed: ObservedData) -> None:
    """Raise InputError if `factor` would drop a subject whose variables are all observed."""
    expression = factor.expression
    is_invalid = observed.find_observed_subjects(expression.variable_names)
    is_invalid = is_invalid & ~np.isfinite(factor.compute_columns(observed.lookup)).all(axis=0)
    if is_invalid.any():
        raise InputError(
            f"{expression.label} is not finite, or has no level, for {is_invalid.sum():,} "
            f"subjects, first in data row {is_invalid.argmax() + 1}. Change the term, or list "
            "those values as missing_codes."
        )
