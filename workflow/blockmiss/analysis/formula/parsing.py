"""From a formula's text to its terms. Whatever formulaic would drop silently is an error here."""

import ast
import re
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

from blockmiss.analysis.formula.expressions import (
    ColumnAliases,
    FactorExpression,
    build_expression,
    is_call_to,
    replace_column_names,
)
from blockmiss.errors import InputError

_CUBIC_SPLINES = ("cr", "cs", "cc")
_POWERS = ("**", "^")


@dataclass(frozen=True)
class Formula:
    """A parsed formula. It holds nothing of any table.

    Attributes:
        text: The formula as the user wrote it.
        response_label: The left side.
        response: One expression, or the time and the event of `Surv(time, event)`.
        factors: The distinct factors of the right side, without the offsets.
        terms: For each term, indices into `factors`. The intercept has none.
        offsets: The arguments of `offset(...)`.
        outer_factors: For each nesting `a / b`, the indices into `factors` of those in `a`.
    """

    text: str
    response_label: str
    response: tuple[FactorExpression, ...]
    factors: tuple[FactorExpression, ...]
    terms: tuple[tuple[int, ...], ...]
    offsets: tuple[FactorExpression, ...]
    outer_factors: tuple[tuple[int, ...], ...]

    @property
    def is_survival(self) -> bool:
        return len(self.response) == 2

    @property
    def response_names(self) -> list[str]:
        return _collect_variable_names(self.response)

    @property
    def covariate_names(self) -> list[str]:
        return _collect_variable_names(self.factors + self.offsets)

    @property
    def variable_names(self) -> list[str]:
        return _collect_variable_names(self.response + self.factors + self.offsets)

    @property
    def category_names(self) -> dict[str, str]:
        """For each factor of the form `C(column, ...)`, its label and its column."""
        return {
            factor.label: factor.column_name
            for factor in self.factors
            if factor.category_call and factor.column_name
        }


def _collect_variable_names(expressions: tuple[FactorExpression, ...]) -> list[str]:
    return list(dict.fromkeys(name for factor in expressions for name in factor.variable_names))


def parse_formula(text: str) -> Formula:
    """Parse `text`. Raise InputError unless every term will be fitted as it is written."""
    aliased_text, aliases = replace_column_names(re.sub(r"\bas\.factor\(", "factor(", text))
    try:
        left, right = _split_sides(aliased_text, aliases)
        _validate_intercept(aliased_text)
        _validate_operators(right, aliases)
        outer_sources = _find_outer_sources(right)
        response_tree = _parse_python(left.token)
        terms = formulaic.Formula(aliased_text).rhs
        term_sources = [[f.expr for f in term.factors if f.expr != "1"] for term in terms]
        trees = {source: _parse_python(source) for term in term_sources for source in term}
    except (FormulaicError, SyntaxError) as error:
        cause = aliases.restore_spellings(str(error).partition("\n")[0])
        if "`|`" in cause:
            cause = "random effects are not fitted: give the grouping column the role `cluster`"
        elif re.search(r"operator '[=<>!]", cause) and "~" in text:
            cause = "a comparison goes inside I(), as in I(age > 50)"
        raise InputError(_describe_syntax_error(text, cause)) from None

    factors = {source: build_expression(tree, aliases) for source, tree in trees.items()}
    offset_sources = [source for source, tree in trees.items() if is_call_to(tree, "offset")]
    for term in term_sources:
        if len(term) > 1 and set(term) & set(offset_sources):
            label = ":".join(factors[source].label for source in term)
            raise InputError(f"An offset has no coefficient, so it cannot be part of {label}.")
    offsets = tuple(factors.pop(source) for source in offset_sources)
    for source in factors:
        factors[source] = _center_cubic_spline(factors[source], source, term_sources)
    formula = Formula(
        text=text,
        response_label=aliases.get_name(response_tree)
        or aliases.restore_spellings(ast.unparse(response_tree)),
        response=_build_response(response_tree, aliases),
        factors=tuple(factors.values()),
        terms=tuple(
            tuple(map(list(factors).index, term))
            for term in term_sources
            if not set(term) & set(offset_sources)
        ),
        offsets=offsets,
        outer_factors=tuple(
            tuple(index for index, source in enumerate(factors) if source in sources)
            for sources in outer_sources
        ),
    )
    _validate_variables(formula)
    return formula


def _describe_syntax_error(text: str, cause: str) -> str:
    return (
        f"Cannot read the formula {text!r} ({cause}). Write it like `y ~ x + z`, with one "
        "response, and with backticks around names that have spaces or symbols."
    )


def _parse_python(source: str) -> ast.expr:
    return ast.parse(source.strip(), mode="eval").body


def _split_sides(aliased_text: str, aliases: ColumnAliases) -> tuple[Any, Any]:
    """Return the token of the response, and formulaic's syntax tree of the right side."""
    root = DefaultFormulaParser(include_intercept=False).get_ast(aliased_text)
    if not isinstance(root, ASTNode) or root.operator.symbol != "~":
        raise SyntaxError("it has no `~`")
    if len(sides := list(root.args)) != 2:
        raise SyntaxError("it has no response")
    if isinstance(sides[0], ASTNode):
        left = aliases.restore_spellings(aliased_text.partition("~")[0].strip())
        raise SyntaxError(f"arithmetic in a response goes inside I(), as in I({left})")
    return sides[0], sides[1]


def _validate_intercept(aliased_text: str) -> None:
    """Allow 0 and 1 only as summands of the whole right side. Elsewhere they look like numbers."""
    root: Any = DefaultFormulaParser().get_ast(aliased_text)
    node, summands = list(root.args)[1], []
    while isinstance(node, ASTNode) and node.operator.symbol in ("+", "-"):
        node, *others = node.args
        summands += others
    if any(isinstance(term, ASTNode) and _has_intercept(term) for term in [node, *summands]):
        raise InputError(
            "0 and 1 remove and add the intercept, so they cannot be in parentheses or in a "
            "product. Arithmetic is written I(x - 1)."
        )


def _has_intercept(node: Any) -> bool:
    if not isinstance(node, ASTNode):
        return bool(node.token == "1")
    operands = list(node.args)
    if node.operator.symbol == "|":  # a random effect, which has its own message
        return False
    return any(map(_has_intercept, operands[:1] if node.operator.symbol in _POWERS else operands))


def _find_outer_sources(node: Any) -> list[set[str]]:
    """Return the factors on the left of each `/` in `node`."""
    if not isinstance(node, ASTNode):
        return []
    operands = list(node.args)
    sources = [found for operand in operands for found in _find_outer_sources(operand)]
    if node.operator.symbol == "/":
        sources.append(set().union(*_get_factor_sets(operands[0])))
    return sources


def _get_factor_sets(node: Any) -> list[set[str]]:
    """Return the factors of each term that `node` expands to."""
    return [{factor.expr for factor in term.factors} for term in node.to_terms()]


def _validate_product(left: Any, right: Any, aliases: ColumnAliases) -> None:
    """Reject a factor that multiplies itself, as in `x:z:x`. The repetition would be dropped."""
    for multiplier, multiplicand in permutations(map(_get_factor_sets, (left, right))):
        repeated = set().union(*multiplicand).intersection(*multiplier)
        if multiplier and repeated:
            label = aliases.restore_spellings(min(repeated))
            raise InputError(
                f"{label}:{label} would be fitted as {label}. A power is written I(x ** 2)."
            )


def _validate_operators(node: Any, aliases: ColumnAliases) -> None:
    """Reject operators that look like arithmetic, but only rearrange or remove terms."""
    if not isinstance(node, ASTNode):
        if node.kind.value == "value" and node.token not in ("0", "1"):
            raise InputError(
                f"The constant {node.token} is not a term. Arithmetic is written I(2 * x), and a "
                "power is written I(x ** 2)."
            )
        return
    symbol, operands = node.operator.symbol, list(node.args)
    if symbol in (".", "|"):
        raise SyntaxError("`.` is not supported: list the covariates" if symbol == "." else "`|`")
    for operand in operands[:1] if symbol in _POWERS else operands:
        _validate_operators(operand, aliases)

    first, last = (_get_term_labels(operand, aliases) for operand in (operands[0], operands[-1]))
    if symbol in _POWERS and len(first) < 2:
        raise InputError(
            f"{'+'.join(first)}{symbol}{'+'.join(last)} would be fitted without its exponent. "
            "A power is written I(x ** 2)."
        )
    if symbol in (":", "*"):
        _validate_product(operands[0], operands[-1], aliases)
    available = first if len(operands) == 2 else []
    if symbol == "-" and (absent := [label for label in last if label not in available]):
        raise InputError(
            f"`- {absent[0]}` removes a term that the formula does not have. A difference is "
            "written I(x - z)."
        )


def _get_term_labels(node: Any, aliases: ColumnAliases) -> list[str]:
    """Return the terms that `node` expands to, without the intercept."""
    terms = [sorted(factor.expr for factor in term.factors) for term in node.to_terms()]
    return [aliases.restore_spellings(":".join(term)) for term in terms if term != ["1"]]


def _center_cubic_spline(
    factor: FactorExpression, source: str, term_sources: list[list[str]]
) -> FactorExpression:
    """Constrain a cubic spline's basis, if it would duplicate a term of `term_sources`.

    The basis sums to 1, so a term with the factor `source` spans that term without it.
    """
    call = factor.tree
    if not isinstance(call, ast.Call) or not is_call_to(call, *_CUBIC_SPLINES):
        return factor
    if any(keyword.arg == "constraints" for keyword in call.keywords):
        return factor
    terms = set(map(frozenset, term_sources))
    has_margin = {term: term - {source} in terms for term in terms if source in term}
    if not any(has_margin.values()):
        return factor
    if not (has_margin.get(frozenset([source])) or all(has_margin.values())):
        raise InputError(
            f"{factor.label} duplicates another term in only some of its interactions. Add the "
            "lower-order terms of the others, or pass it constraints='center'."
        )
    keywords = [*call.keywords, ast.keyword("constraints", ast.Constant("center"))]
    return replace(factor, tree=ast.Call(call.func, call.args, keywords))


def _build_response(tree: ast.expr, aliases: ColumnAliases) -> tuple[FactorExpression, ...]:
    if is_call_to(tree, "offset"):
        raise InputError("An offset belongs on the right of `~`.")
    if not (isinstance(tree, ast.Call) and is_call_to(tree, "Surv")):
        return (build_expression(tree, aliases),)
    if len(tree.args) != 2 or tree.keywords:
        label = aliases.restore_spellings(ast.unparse(tree))
        raise InputError(f"Write a survival response as Surv(time, event), not {label}.")
    return tuple(build_expression(argument, aliases) for argument in tree.args)


def _validate_variables(formula: Formula) -> None:
    for factor in (formula.response[0], *formula.factors):
        if not factor.variable_names:
            raise InputError(f"{factor.label} uses no column, so it is the same for every subject.")
    covariates = set(formula.covariate_names)
    for expression in formula.response:
        if expression.variable_names and set(expression.variable_names) <= covariates:
            raise InputError(
                f"The response {expression.label} is also on the right of formula="
                f"{formula.text!r}, so the model would predict it from itself. Remove it there."
            )
