"""Compiling a formula's expression against a table, so that it can be evaluated on any values."""

import ast
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.cast import as_columns

from blockmiss.analysis.formula.expressions import (
    FUNCTIONS,
    STATEFUL_TRANSFORMS,
    FactorExpression,
    get_function,
    is_call_to,
)
from blockmiss.data.column_values import ColumnValues
from blockmiss.data.expressions import Lookup
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import BoolArray

_SHOWN_LEVEL_COUNT = 12  # levels in an error message


@dataclass(frozen=True)
class VariableType:
    """How a formula treats a variable.

    Attributes:
        levels: For a categorical variable, its declared levels in order. Otherwise empty.
        is_ordered: `levels` may be compared with < and >.
        is_boolean: Expressions see True and False.
        is_integer: The column's dtype is integer, so its levels are named without `.0`.
        is_date: Its values are days since 1970-01-01, and not a duration.
    """

    levels: tuple[Any, ...] = ()
    is_ordered: bool = False
    is_boolean: bool = False
    is_integer: bool = False
    is_date: bool = False


@dataclass(frozen=True)
class ObservedData:
    """What transforms and levels are learned from: the observed values of `subject_mask`."""

    lookup: Lookup
    types: Mapping[str, VariableType]
    subject_mask: BoolArray

    def find_observed_subjects(self, variable_names: list[str]) -> BoolArray:
        masks = (~np.isnan(self.lookup(name).values) for name in variable_names)
        return reduce(np.logical_and, masks, self.subject_mask)


@dataclass(frozen=True)
class CompiledExpression:
    """`inputs` maps each identifier in `code` to its column and that column's conversion."""

    label: str
    code: CodeType
    functions: dict[str, Any]
    inputs: dict[str, tuple[str, Callable[[ColumnValues], np.ndarray]]]

    @property
    def variable_names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.inputs.values()))

    def evaluate(self, lookup: Lookup) -> Any:
        """Return an array, or a dict of arrays for a basis such as a spline.

        The variables may have any shapes that broadcast together. The result is arbitrary where
        `find_missing` is true.
        """
        arrays = {key: convert(lookup(name)) for key, (name, convert) in self.inputs.items()}
        with np.errstate(all="ignore"):
            return eval(self.code, self.functions, arrays)

    def find_missing(self, lookup: Lookup) -> BoolArray:
        masks = (np.isnan(lookup(name).values) for name in self.variable_names)
        return reduce(np.logical_or, masks, np.zeros(1, bool))

    def evaluate_observed(self, observed: ObservedData) -> Any:
        """Like `evaluate`, for the subjects in `observed` who have all the variables."""
        subject_mask = observed.find_observed_subjects(self.variable_names)
        if not subject_mask.any():
            raise InputError(
                f"{self.label} cannot be evaluated: no subject in the analysis has all of "
                f"{', '.join(self.variable_names)}."
            )

        def get_observed_values(name: str) -> ColumnValues:
            column = observed.lookup(name)
            return replace(column, values=column.values[subject_mask])

        try:
            result = self.evaluate(get_observed_values)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InputError(_describe_failure(self.label, error)) from None
        expected_shape = (subject_mask.sum(),) if self.inputs else ()
        if callable(result) or not (isinstance(result, dict) or np.shape(result) == expected_shape):
            raise InputError(f"{self.label} does not give one value for each subject.")
        return result


def _describe_failure(label: str, error: Exception) -> str:
    cause = str(error).partition("\n")[0][:300]
    if "numpy boolean" in cause:
        cause = "write 1 * a to use a condition as a number"
    return f"Cannot evaluate {label}: {cause}"


def compile_expression(expression: FactorExpression, observed: ObservedData) -> CompiledExpression:
    """Compile `expression`. A plain text column evaluates to the indices of its levels."""
    if name := expression.column_name:
        code = compile("_values", "formula", "eval")
        return CompiledExpression(expression.label, code, {}, {"_values": (name, _get_numbers)})
    binder = _Binder(expression, observed)
    return binder.compile_tree(binder.visit(deepcopy(expression.tree)))


class _Binder(ast.NodeTransformer):
    """Resolves levels to numbers, and fixes each transform's state from the observed values."""

    def __init__(self, expression: FactorExpression, observed: ObservedData) -> None:
        self._label, self._aliases, self._observed = expression.label, expression.aliases, observed
        self._functions: dict[str, Any] = {
            "__builtins__": {},
            "_add": _add_numbers,
            "_to_numbers": partial(np.asarray, dtype=float),
            "_require_booleans": _require_booleans,
            **FUNCTIONS,
        }
        self._inputs: dict[str, tuple[str, Callable[[ColumnValues], np.ndarray]]] = {}

    def compile_tree(self, tree: ast.expr) -> CompiledExpression:
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        inputs = {key: column for key, column in self._inputs.items() if key in used}
        code = compile(ast.unparse(tree), "formula", "eval")
        return CompiledExpression(self._label, code, self._functions, inputs)

    def _add_input(self, name: str, convert: Callable[[ColumnValues], np.ndarray]) -> ast.Name:
        key = f"_input{len(self._inputs)}"
        self._inputs[key] = name, convert
        return ast.Name(key)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if (name := self._aliases.get_name(node)) is None:
            return node
        if self._observed.lookup(name).levels:
            return self._add_input(name, ColumnValues.decode_values)
        is_boolean = self._observed.types[name].is_boolean
        return self._add_input(name, _get_booleans if is_boolean else _get_numbers)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add):
            return _build_call("_add", node.left, node.right)
        if isinstance(node.op, ast.BitAnd | ast.BitOr):
            node.left = _build_call("_require_booleans", node.left)
            node.right = _build_call("_require_booleans", node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Invert):
            node.operand = _build_call("_require_booleans", node.operand)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        operands = [
            _convert_negative_literal(node.left),
            _convert_negative_literal(node.comparators[0]),
        ]
        is_ordering = not isinstance(node.ops[0], ast.Eq | ast.NotEq)
        for index, operand in enumerate(operands):
            if (name := self._aliases.get_name(operand)) is None:
                continue
            other = operands[1 - index]
            if is_ordering:
                self._validate_order(name, isinstance(other, ast.Constant))
            if isinstance(other, ast.Constant):
                operands[index] = self._add_input(name, _get_numbers)
                operands[1 - index] = self._resolve_level(name, other.value)
                break
        left, right = map(self.visit, operands)
        return ast.Compare(left, node.ops, [right])

    def _validate_order(self, name: str, is_compared_with_constant: bool) -> None:
        """Raise InputError unless < and > on the values of column `name` have one meaning."""
        variable_type = self._observed.types[name]
        if self._observed.lookup(name).levels:
            if not (is_compared_with_constant and variable_type.is_ordered):
                raise InputError(
                    f"{self._label} needs an order for the levels of {name!r}, and a level to "
                    "compare with. Make it an ordered pandas category, or list levels, as in "
                    f"np.isin({name}, ['a', 'b'])."
                )
        elif variable_type.is_ordered:
            numbers = pd.Index(
                map(self._observed.lookup(name).encode_literal, variable_type.levels)
            )
            if not numbers.dropna().is_monotonic_increasing:
                raise InputError(
                    f"In {self._label}, the declared order of {name!r} differs from the order of "
                    f"its numbers. List levels, as in np.isin({name}, [1, 2])."
                )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(
                func=ast.Attribute(attr="isin"),
                args=[column, ast.List(elts=levels) | ast.Tuple(elts=levels)],
            ) if name := self._aliases.get_name(column):
                codes = [
                    self._resolve_level(name, level.value)
                    if isinstance(level, ast.Constant)
                    else level
                    for level in map(_convert_negative_literal, levels)
                ]
                node.args = [self._add_input(name, _get_numbers), ast.List(codes)]
                return node
        self.generic_visit(node)
        # NumPy would order text alphabetically, take it as true, and give float16 for booleans.
        if isinstance(function := get_function(node), np.ufunc):
            node.args = [_build_call("_to_numbers", argument) for argument in node.args]
        elif function is np.where:
            node.args[0] = _build_call("_to_numbers", node.args[0])
        if not is_call_to(node, *STATEFUL_TRANSFORMS):
            return node
        transform_name, key = ast.unparse(node.func), f"_transform{len(self._functions)}"
        self._functions[key] = partial(_apply_transform, transform_name, {})
        node.func = ast.Name(key)
        self.compile_tree(node).evaluate_observed(self._observed)  # the first call fills the state
        return node

    def _resolve_level(self, name: str, level: Any) -> ast.expr:
        """Return the number that stands for `level`: a text level, a value label or a date."""
        column = self._observed.lookup(name)
        if level is None:
            raise InputError(f"In {self._label}, {name!r} is never None: it is imputed.")
        if self._observed.types[name].is_date and isinstance(level, str):
            date = pd.to_datetime(level, format="ISO8601", errors="coerce")
            number = (date - pd.Timestamp(0)) / pd.Timedelta(days=1)
            expected = "dates such as '2020-12-31'"
        else:
            number = column.encode_literal(level)
            known = list(column.levels or column.labels)[:_SHOWN_LEVEL_COUNT]
            expected = f"one of {known}" if known else "a number"
        if pd.isna(number):
            raise InputError(f"In {self._label}, {name!r} is never {level!r}. Use {expected}.")
        return ast.Constant(_match_precision(float(number), column.values))


def _convert_negative_literal(node: ast.expr) -> ast.expr:
    """Return a negative number, which Python parses as an operation, as one constant."""
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return ast.Constant(-number)
    return node


def _match_precision(number: float, values: np.ndarray) -> float:
    """Return `number` in single precision, if that is how `values` store it.

    Stata's default type is float32, in which 5.7 is less than the constant 5.7.
    """
    with np.errstate(over="ignore"):
        single = np.float32(number)
    is_stored = float(str(single)) == number and (values == float(single)).any()
    return float(single) if is_stored else number


def _build_call(function_name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function_name), list(arguments), [])


def _require_booleans(values: Any) -> Any:
    """Return `values`. On integers, &, | and ~ would operate on their bits."""
    if np.asarray(values).dtype != bool:
        raise TypeError("&, | and ~ take comparisons in parentheses, as in I((a == 1) & (b == 1))")
    return values


def _get_numbers(column: ColumnValues) -> np.ndarray:
    """Return a read-only view, so that no function can write to the table."""
    return np.broadcast_to(column.values, column.values.shape)


def _get_booleans(column: ColumnValues) -> np.ndarray:
    return column.values == 1


def _add_numbers(left: Any, right: Any) -> Any:
    """Add, unless both are boolean: NumPy would give their `or`, and R their count."""
    if np.asarray(left).dtype == np.asarray(right).dtype == bool:
        raise TypeError("write 1 * a + 1 * b to count conditions, or a | b for either of them")
    return left + right


def _apply_transform(
    transform_name: str, state: dict[str, Any], values: Any, *arguments: Any, **options: Any
) -> Any:
    """Apply formulaic's transform, with its `state`, to the finite `values` of any shape."""
    values = np.asarray(values, float)
    is_finite = np.isfinite(values)
    if transform_name == "bs":  # an imputed value may lie beyond the observed ones
        options = {"extrapolation": "extend"} | options
    finite_values = values[is_finite] if is_finite.any() else np.zeros(1)
    result = as_columns(
        TRANSFORMS[transform_name](finite_values, *arguments, _state=state, **options)
    )

    def expand_column(column: Any) -> np.ndarray:
        expanded = np.full(values.shape, np.nan)
        expanded[is_finite] = np.asarray(column)
        return expanded

    if transform_name == "poly":  # formulaic numbers raw powers from 0, so [1] would be the square
        result = dict(enumerate(result.values(), 1))
    if isinstance(result, dict):
        return {key: expand_column(column) for key, column in result.items()}
    return expand_column(result)
