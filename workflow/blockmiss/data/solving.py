"""Adjustment of imputed operands, so that they reproduce an observed derived variable."""

import numpy as np

from blockmiss.data.constraints import Constraints, ImputedLookup
from blockmiss.data.expressions import Expression
from blockmiss.numerics.arrays import Float64Array

# Newton's method starts from an imputed value, which is already near the root.
_NEWTON_ITERATIONS = 6
# The step of the numerical derivative, in SDs of the operand.
_FINITE_DIFFERENCE_STEP = 1e-6
# The largest final Newton step that counts as converged, in SDs of the operand.
_TOLERANCE = 1e-7
# Decimal digits of a root below the SD's leading digit, so that 3.0000000004 becomes 3.
_ROOT_DIGITS = 7


def solve_operands(
    constraints: Constraints, get_imputed: ImputedLookup, solutions: dict[str, Float64Array]
) -> None:
    """Store each adjusted operand's values in `solutions`, which `get_imputed` must read first.

    The imputed operands absorb the residual in turn, each as far as its support allows.
    """
    for name, rule in constraints.logic.rules.items():
        if not (rule.derivation and rule.derivation.is_smooth):
            continue
        is_observed = ~constraints.writable_masks[name]
        for operand in rule.operands:
            if (
                operand in constraints.unmodelled_columns
                or operand in constraints.cluster_level_names
            ):
                continue
            variable, values, is_imputed = get_imputed(operand)
            if variable.has_classes or constraints.logic.get_rule(operand).derivation:
                continue
            if (is_adjustable := is_imputed & is_observed).any():
                target = np.where(
                    is_adjustable, constraints.build_evaluator(get_imputed)(name).values, np.nan
                )
                root = _find_root(
                    rule.derivation, constraints, get_imputed, solutions, operand, target
                )
                projected_root = variable.unstandardized.project_to_support(root)
                solutions[operand] = np.where(np.isnan(root), values, projected_root)


def _find_root(
    derivation: Expression,
    constraints: Constraints,
    get_imputed: ImputedLookup,
    solutions: dict[str, Float64Array],
    operand: str,
    target: Float64Array,
) -> Float64Array:
    """Return the values of `operand` at which `derivation` equals `target`; NaN if not converged.

    `target` and the result have shape (subject_count,). `solutions[operand]` is overwritten.
    """

    def compute_residuals(values: Float64Array) -> Float64Array:
        solutions[operand] = values
        return derivation(constraints.build_evaluator(get_imputed)).values - target

    _, values, _ = get_imputed(operand)
    scale = np.nanstd(values)
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_ITERATIONS):
            residuals = compute_residuals(values)
            differences = compute_residuals(values + _FINITE_DIFFERENCE_STEP * scale) - residuals
            step = residuals * _FINITE_DIFFERENCE_STEP * scale / differences
            values = values - step
    decimals = _ROOT_DIGITS - int(np.floor(np.log10(scale)))
    return np.where(np.abs(step) < _TOLERANCE * scale, values.round(decimals), np.nan)
