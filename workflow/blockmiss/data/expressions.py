"""A dictionary's expressions: arithmetic and boolean logic in a subset of Python's syntax.

The syntax tree is interpreted, and never executed. The logic is three-valued, so a condition on a
missing cell is itself missing.
"""

import ast
import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, reduce
from numbers import Real
from typing import Any

import numpy as np

from blockmiss.data.column_values import ColumnValues
from blockmiss.errors import InputError

Lookup = Callable[[str], ColumnValues]
type _Evaluator = Callable[[Lookup], ColumnValues]

_ARITHMETIC_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_ORDER_OPERATORS: dict[type, Any] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# Each operator's result for equal operands.
_EQUALITY_OPERATORS = {ast.Eq: True, ast.In: True, ast.NotEq: False, ast.NotIn: False}
_SMOOTH_FUNCTIONS: dict[str, Any] = {
    "log": np.log,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
}
_UNARY_FUNCTIONS = _SMOOTH_FUNCTIONS | {
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
}
_VARIADIC_FUNCTIONS: dict[str, Any] = {"min": np.minimum, "max": np.maximum}
_STRING_OR_BACKTICKED_NAME = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`""")
# Characters: enough for a sum of hundreds of items, and too few to exhaust the parser.
_MAX_LENGTH = 20_000
# Characters of an invalid expression that an error message quotes: about one line.
_MAX_QUOTED_LENGTH = 80


def parse_python(text: str) -> tuple[ast.expr, dict[str, str]]:
    """Return the syntax tree, and the backticked name that each alias in the tree stands for."""
    aliases: dict[str, str] = {}

    def replace_with_alias(match: re.Match[str]) -> str:
        return match[1] or aliases.setdefault(match[2], f"_odd{len(aliases)}_")

    tree = ast.parse(_STRING_OR_BACKTICKED_NAME.sub(replace_with_alias, text).strip(), mode="eval")
    return tree.body, {alias: name for name, alias in aliases.items()}


def quote_name(name: str) -> str:
    """Return a column's name for an expression, in backticks unless it is an identifier."""
    is_identifier = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_identifier else f"`{name}`"


def format_membership(name: str, values: Iterable[Any]) -> str:
    """Return the condition that the column `name` has one of the `values`."""
    literals = [f"{v:.15g}" if isinstance(v, Real) else repr(str(v)) for v in values]
    if len(literals) == 1:
        return f"{quote_name(name)} == {literals[0]}"
    return f"{quote_name(name)} in ({', '.join(literals)})"


@dataclass(frozen=True, eq=False)
class Expression:
    """A parsed expression. Call it with a `Lookup` to evaluate it.

    Attributes:
        text: Its source.
        names: The columns that it refers to.
        compared_constants: Each (column, constant) pair that it tests for equality.
        is_smooth: Whether it is differentiable, and so can be solved for one of its columns.
    """

    text: str
    names: list[str]
    compared_constants: list[tuple[str, Any]]
    is_smooth: bool
    _evaluate: _Evaluator

    def __call__(self, lookup: Lookup) -> ColumnValues:
        with np.errstate(all="ignore"):
            result = self._evaluate(lookup)
        return result.replace_where(np.isinf(result.values), np.nan, True)


@cache
def parse_expression(text: str) -> Expression:
    """Parse `text`, or raise `InputError`."""
    try:
        tree, aliases = parse_python(text if len(text) <= _MAX_LENGTH else "")
        compiler = _Compiler(aliases)
        evaluate = compiler.compile_node(tree)
    except InputError:
        raise
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise InputError(
            f"{text[:_MAX_QUOTED_LENGTH]!r} cannot be read. Write it like `ever == 1 and "
            "age >= 18`, with text in quotes, and names with special characters in backticks."
        ) from None
    return Expression(
        text, compiler.names, compiler.compared_constants, compiler.is_smooth, evaluate
    )


@dataclass
class _Compiler:
    """Turns syntax nodes into evaluators, and collects the other attributes of `Expression`."""

    names_by_alias: dict[str, str]
    names: list[str] = field(default_factory=list)
    compared_constants: list[tuple[str, Any]] = field(default_factory=list)
    is_smooth: bool = True

    def compile_node(self, node: ast.expr) -> _Evaluator:
        match node:
            case ast.Constant(int() | float() as number):
                return lambda _: ColumnValues(np.array(float(number)))
            case ast.Name():
                name = self._register_name(node)
                return lambda lookup: _require_numeric(lookup(name), name)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC_OPERATORS:
                self.is_smooth &= not isinstance(operator, ast.FloorDiv | ast.Mod)
                return self._compile_call(_ARITHMETIC_OPERATORS[type(operator)], left, right)
            case ast.UnaryOp(ast.Not(), operand):
                self.is_smooth = False
                evaluate_operand = self.compile_node(operand)
                return lambda lookup: _invert_boolean(evaluate_operand(lookup))
            case ast.UnaryOp(operator, operand) if type(operator) in _ARITHMETIC_OPERATORS:
                return self._compile_call(_ARITHMETIC_OPERATORS[type(operator)], operand)
            case ast.Call(ast.Name(name), [argument], []) if name in _UNARY_FUNCTIONS:
                self.is_smooth &= name in _SMOOTH_FUNCTIONS
                return self._compile_call(_UNARY_FUNCTIONS[name], argument)
            case ast.Call(ast.Name(name), [_, _, *_], []) if name in _VARIADIC_FUNCTIONS:
                self.is_smooth = False
                function = _VARIADIC_FUNCTIONS[name]
                return self._compile_call(lambda *arrays: reduce(function, arrays), *node.args)
            case ast.BoolOp(operator, operands):
                return self._combine_booleans(operator, list(map(self.compile_node, operands)))
            case ast.Compare(left, operators, comparators):
                triples = zip([left, *comparators], operators, comparators, strict=False)
                comparisons = [self._compile_comparison(*triple) for triple in triples]
                return self._combine_booleans(ast.And(), comparisons)
        raise InputError(
            f"{ast.unparse(node)[:_MAX_QUOTED_LENGTH]!r} is not allowed. Use columns, numbers, "
            "+ - * / **, comparisons, and, or, not, and the functions "
            f"{', '.join(_UNARY_FUNCTIONS | _VARIADIC_FUNCTIONS)}."
        )

    def _register_name(self, node: ast.Name) -> str:
        name = self.names_by_alias.get(node.id, node.id)
        if name not in self.names:
            self.names.append(name)
        return name

    def _compile_call(self, function: Any, *arguments: ast.expr) -> _Evaluator:
        """Apply `function` elementwise. The result is NaN wherever an argument is."""
        evaluators = list(map(self.compile_node, arguments))

        def evaluate_call(lookup: Lookup) -> ColumnValues:
            operands = [evaluate(lookup) for evaluate in evaluators]
            is_missing = reduce(np.logical_or, (operand.is_missing for operand in operands))
            arrays = [operand.values for operand in operands]
            is_empty = reduce(np.logical_or, map(np.isnan, arrays))
            return ColumnValues(np.where(is_empty, np.nan, function(*arrays)), is_missing)

        return evaluate_call

    def _compile_comparison(
        self, left: ast.expr, operator: ast.cmpop, right: ast.expr
    ) -> _Evaluator:
        """A comparison is false for a cell that does not apply."""
        if type(operator) in _ORDER_OPERATORS:
            compare = self._compile_call(_ORDER_OPERATORS[type(operator)], left, right)
        elif type(operator) not in _EQUALITY_OPERATORS:
            raise InputError("`is` is not allowed. Compare with == or !=.")
        elif isinstance(left, ast.Name) and (constants := _parse_constants(right)) is not None:
            compare = self._compile_membership(left, constants, _EQUALITY_OPERATORS[type(operator)])
        elif isinstance(operator, ast.Eq | ast.NotEq):
            function = np.equal if isinstance(operator, ast.Eq) else np.not_equal
            compare = self._compile_call(function, left, right)
        else:
            raise InputError("`in` takes a column and a list of values: `smokes in (1, 2)`.")
        return lambda lookup: _to_boolean(compare(lookup))

    def _compile_membership(
        self, node: ast.Name, constants: list[Any], result_if_member: bool
    ) -> _Evaluator:
        name = self._register_name(node)
        self.compared_constants += [(name, constant) for constant in constants]

        def evaluate_membership(lookup: Lookup) -> ColumnValues:
            column = lookup(name)
            is_member = np.isin(column.values, list(map(column.encode_literal, constants)))
            is_true = (is_member == result_if_member) & ~np.isnan(column.values)
            return ColumnValues(1.0 * is_true, column.is_missing)

        return evaluate_membership

    def _combine_booleans(self, operator: ast.boolop, evaluators: list[_Evaluator]) -> _Evaluator:
        self.is_smooth = False
        # One operand with this value determines the result, even if the others are missing.
        decisive_value = float(isinstance(operator, ast.Or))

        def evaluate_combination(lookup: Lookup) -> ColumnValues:
            operands = [_to_boolean(evaluate(lookup)) for evaluate in evaluators]
            is_decided = reduce(np.logical_or, (o.values == decisive_value for o in operands))
            is_missing = reduce(np.logical_or, (o.is_missing for o in operands)) & ~is_decided
            values = np.where(is_decided, decisive_value, 1 - decisive_value)
            return _to_boolean(ColumnValues(values, is_missing))

        return evaluate_combination


def _parse_constants(node: ast.expr) -> list[Any] | None:
    """Return the strings and numbers of a literal, or None if `node` is anything else."""
    try:
        literal = ast.literal_eval(node)
    except ValueError, TypeError:
        return None
    values = list(literal) if isinstance(literal, tuple | list | set) else [literal]
    return values if all(isinstance(value, str | int | float) for value in values) else None


def _require_numeric(column: ColumnValues, name: str) -> ColumnValues:
    if column.levels:
        raise InputError(
            f"{name!r} holds text. Compare it with a level: "
            f"{format_membership(name, column.levels[:1])}."
        )
    return column


def _to_boolean(column: ColumnValues) -> ColumnValues:
    """Return 1 for a nonzero value, 0 for zero or an inapplicable cell, and NaN where missing."""
    return ColumnValues(
        np.where(column.is_missing, np.nan, np.abs(column.values) > 0), column.is_missing
    )


def _invert_boolean(column: ColumnValues) -> ColumnValues:
    return ColumnValues(1 - _to_boolean(column).values, column.is_missing)
