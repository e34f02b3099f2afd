"""The Python expressions inside a formula, and the subset of Python that they may use."""

import ast
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from blockmiss.errors import InputError

CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff")
STATEFUL_TRANSFORMS = ("bs", "cr", "cc", "cs", "poly", "center", "scale", "standardize")
FUNCTIONS: dict[str, Any] = {
    name: TRANSFORMS[name]
    for name in (*CONTRASTS, "np", "contr", "I", "log", "log10", "log2", "exp", "exp2")
} | {"sqrt": np.sqrt, "abs": np.abs, "exp10": lambda values: 10.0**values}

# Allowed beside NumPy's ufuncs: each is a constant, or treats every subject separately.
_NUMPY_ATTRIBUTES = ("where", "clip", "round", "digitize", "isin", "pi", "e", "inf")
_ALLOWED_NODES = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Call, ast.keyword, ast.List, ast.Tuple, ast.Dict),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)
_RESERVED_WORDS = ("True", "False", "None", "and", "or", "not", "in", "is", "if", "else")
_ALIAS = re.compile(r"_column(\d+)_")
_TOKEN = re.compile(
    r"""
    `(?P<backticked>[^`]+)`
    | \bQ\(\s*(?P<quote>['"])(?P<quoted>.+?)(?P=quote)\s*\)     # patsy's quoting
    | '[^']*' | "[^"]*"                                         # a string
    | (?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.])             # a number
    | (?:np|contr)\.[\w.]+
    | [\w.\u0300-\u036f]++(?=\s*(?:\(|=(?!=)))               # a function or a keyword argument
    | (?P<bare>\.*\w[\w.\u0300-\u036f]*)                     # with accents
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class ColumnAliases:
    """Identifiers that replace the column names in a formula, so that any name parses.

    The alias `_column{i}_` stands for `names[i]`, which the formula writes as `spellings[i]`.
    """

    names: tuple[str, ...]
    spellings: tuple[str, ...]

    def get_name(self, node: ast.AST) -> str | None:
        """Return the column that `node` refers to, or None if it is not a column reference."""
        match = _ALIAS.fullmatch(node.id) if isinstance(node, ast.Name) else None
        return self.names[int(match[1])] if match else None

    def find_names(self, tree: ast.AST) -> list[str]:
        """Return the distinct columns in `tree`, from left to right."""
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        names = (self.get_name(node) for node in sorted(nodes, key=lambda node: node.col_offset))
        return [name for name in dict.fromkeys(names) if name is not None]

    def restore_spellings(self, text: str) -> str:
        return _ALIAS.sub(lambda match: self.spellings[int(match[1])], text)


def _escape_brackets(source: str) -> str:
    """Escape what formulaic's tokenizer would count inside a string, such as '(0, 30]'."""
    return re.sub(r"[][(){}`]", lambda match: f"\\x{ord(match[0]):02x}", source)


def replace_column_names(formula: str) -> tuple[str, ColumnAliases]:
    """Return `formula` with an alias in place of each column name, and those aliases."""
    spellings: dict[str, str] = {}

    def replace_token(token: re.Match[str]) -> str:
        name = token["backticked"] or token["quoted"] or token["bare"]
        if not name or token["bare"] in _RESERVED_WORDS:
            return _escape_brackets(token[0])
        spellings.setdefault(name, token[0])
        return f"_column{list(spellings).index(name)}_"

    aliased_formula = _TOKEN.sub(replace_token, formula)
    return aliased_formula, ColumnAliases(tuple(spellings), tuple(spellings.values()))


@dataclass(frozen=True)
class FactorExpression:
    """A column, or a function of columns.

    Attributes:
        label: Its name in results.
        tree: What is evaluated. For `C(x, ...)` and `offset(x)` that is `x`.
        aliases: The columns that `tree` may refer to.
        category_call: The enclosing `C(...)` call, if there is one.
    """

    label: str
    tree: ast.expr
    aliases: ColumnAliases
    category_call: ast.Call | None = None

    @property
    def variable_names(self) -> list[str]:
        return self.aliases.find_names(self.tree)

    @property
    def column_name(self) -> str | None:
        """The column, if `tree` is a plain column reference."""
        return self.aliases.get_name(self.tree)


def is_call_to(node: ast.AST, *function_names: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) in function_names


def build_expression(tree: ast.expr, aliases: ColumnAliases) -> FactorExpression:
    """Validate `tree`, and separate an enclosing `C` or `offset` from its argument."""
    label = aliases.get_name(tree) or aliases.restore_spellings(ast.unparse(tree))
    category_call = None
    if isinstance(tree, ast.Call) and is_call_to(tree, "C") and tree.args:
        category_call, tree = _resolve_contrasts(tree, aliases, label), tree.args[0]
    elif isinstance(tree, ast.Call) and is_call_to(tree, "offset") and len(tree.args) == 1:
        tree = tree.args[0]
    for node in ast.walk(tree):
        _validate_node(node, aliases, label)
    return FactorExpression(label, tree, aliases, category_call)


def _resolve_contrasts(call: ast.Call, aliases: ColumnAliases, label: str) -> ast.Call:
    """Return `C(...)` with `_values` as its data. In the other arguments, `Poly` is no column."""

    def resolve_argument(argument: ast.expr) -> ast.expr:
        if (name := aliases.get_name(argument)) in CONTRASTS:
            return ast.Name(str(name))
        _require_constant(argument, aliases, label)
        for node in ast.walk(argument):
            _validate_node(node, aliases, label)
        return argument

    return ast.Call(
        call.func,
        [ast.Name("_values"), *map(resolve_argument, call.args[1:])],
        [ast.keyword(keyword.arg, resolve_argument(keyword.value)) for keyword in call.keywords],
    )


def _require_constant(argument: ast.AST, aliases: ColumnAliases, label: str) -> None:
    if names := aliases.find_names(argument):
        raise InputError(
            f"In {label}, only the first argument may use a column, but another uses "
            f"{names[0]!r}. Write text in quotes, and logical values as True and False."
        )


def _validate_node(node: ast.AST, aliases: ColumnAliases, label: str) -> None:
    """Reject what is unsafe to evaluate, and what means something else in R or Stata."""
    match node:
        case ast.BitXor():
            raise InputError(f"In {label}, `^` is not a power. A power is written I(x ** 2).")
        case (
            ast.BoolOp()
            | ast.Not()
            | ast.Compare(ops=[_, _, *_])
            # Python evaluates & and | before a comparison, and R and Stata after it.
            | ast.Compare(left=ast.BinOp(op=ast.BitAnd() | ast.BitOr()))
            | ast.Compare(comparators=[ast.BinOp(op=ast.BitAnd() | ast.BitOr())])
        ):
            raise InputError(
                f"In {label}, put each comparison in parentheses and combine them with &, | and ~, "
                "as in I((0 < x) & (x < 2))."
            )
        case ast.In() | ast.NotIn() | ast.Is() | ast.IsNot():
            raise InputError(f"In {label}, compare with ==, or with np.isin(x, [1, 2]).")
        case ast.Call(func=ast.Name(id="factor" | "as_factor")):
            raise InputError(f"In {label}: a category is written C(x).")
        case ast.Call(func=ast.Name(id="C" | "offset" | "Surv" as name)):
            raise InputError(f"In {label}, {name}(...) must be a whole factor, with its arguments.")
        case ast.Call(func=ast.Name(id=name)) if name in STATEFUL_TRANSFORMS and node.args:
            for argument in [*node.args[1:], *node.keywords]:
                _require_constant(argument, aliases, label)
        case ast.Call(func=ast.Name(id=name)) if name not in FUNCTIONS:
            raise InputError(
                f"The formula cannot call {aliases.restore_spellings(name)!r}. It can call I, C, "
                "log, exp, sqrt, center, scale, poly, bs, cr, offset and NumPy's elementwise "
                "functions. Put a column name that has parentheses in backticks."
            )
        case ast.Call():
            _validate_arguments(node, aliases, label)
        case ast.List() | ast.Tuple() | ast.Dict() if aliases.find_names(node):
            raise InputError(f"In {label}, a list holds only constants. Join terms with +.")
        case ast.Attribute() if _is_allowed_attribute(node):
            pass
        case _ if isinstance(node, ast.Attribute | ast.MatMult) or not isinstance(
            node, _ALLOWED_NODES
        ):
            source = aliases.restore_spellings(ast.unparse(node))
            raise InputError(
                f"In {label}, the formula cannot use {source or 'that operator'!r}. It can use "
                "functions that treat each subject separately, and center, scale, poly and bs."
            )


def get_function(call: ast.Call) -> Any:
    """Return the NumPy function or the entry of `FUNCTIONS` that `call` calls, or None."""
    match call.func:
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            return getattr(np, name, None)
        case ast.Name(id=name):
            return FUNCTIONS.get(name)
    return None


def _validate_arguments(call: ast.Call, aliases: ColumnAliases, label: str) -> None:
    """Reject surplus arguments: a ufunc would write to them, and R's `log` takes a base there."""
    function = get_function(call)
    if function in (np.isin, np.digitize, np.round):
        for argument in [*call.args[1:], *call.keywords]:
            _require_constant(argument, aliases, label)
    elif isinstance(function, np.ufunc) or function in (np.where, np.clip):
        expected_count = getattr(function, "nin", 3)
        if len(call.args) != expected_count or call.keywords:
            raise InputError(
                f"In {label}, {ast.unparse(call.func)} takes {expected_count} positional "
                f"argument{'s' * (expected_count > 1)}, and no others."
            )


def _is_allowed_attribute(node: ast.Attribute) -> bool:
    module = getattr(node.value, "id", None)
    if module == "contr":
        return not node.attr.startswith("_")
    function = getattr(np, node.attr, None) if module == "np" else None
    if isinstance(function, np.ufunc):
        return function.signature is None and function.nout == 1
    return module == "np" and node.attr in _NUMPY_ATTRIBUTES
