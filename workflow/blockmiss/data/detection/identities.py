"""Detection of derived columns: copies in other units, sums, means, products and ratios.

A derivation must hold for every complete row, to within the rounding of its columns.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from blockmiss.data.expressions import quote_name
from blockmiss.numerics.arrays import Float64Array, IntArray

# The columns on each side that may be operands: a total usually stands near its items.
_NEIGHBOUR_COUNT = 30
# Further candidate operands: the most correlated columns, wherever they stand.
_CORRELATED_COUNT = 6
# The rows on which a derivation is verified.
_MAX_ROW_COUNT = 20_000
# The rows on which its operands are selected.
_SELECTION_ROW_COUNT = 400
# With fewer rows, a search among many columns could find an exact fit by chance.
_MIN_ROW_COUNT = 30
# The fraction of a derived column's observed rows in which an operand must be observed.
_MIN_OVERLAP = 0.9
# Relative to the column's standard deviation. A looser fit is a correlation, whatever the rounding.
_MAX_RELATIVE_ERROR = 0.02
# Forward selection stops at an operand that explains less of the residual sum of squares.
_MIN_RELATIVE_GAIN = 0.03
# An operand is redundant if the residual sum of squares grows by less than this without it.
_MAX_PRUNING_RATIO = 1.5
# In standard deviations of rounding error, whose maximum is 1.73. The rest allows for constants.
_ROUNDING_TOLERANCE = 2.5
# The precision of float32, in which many files store their values.
_MAX_DIGIT_COUNT = 7
# The values from which a column's number of decimals is found.
_ROUNDING_SAMPLE_SIZE = 1000
# Keeps logarithms and quotients finite.
_TINY = 1e-300


@dataclass(frozen=True)
class _RoundedColumn:
    """`values` has shape (row_count,). `rounding_error` is a standard deviation."""

    name: str
    values: Float64Array
    rounding_error: float


def find_identities(columns: dict[str, Float64Array]) -> dict[str, str]:
    """Return the expression of each derived column. `columns` have NaN where missing.

    Where any of several columns follows from the others, the last one is taken as derived.
    """
    if len(columns) < 2:
        return {}
    row_indices = _sample_rows(columns)
    matrix = np.array([values[row_indices] for values in columns.values()])
    rounded_columns = [
        _RoundedColumn(name, values, _estimate_rounding_error(values))
        for name, values in zip(columns, matrix, strict=True)
    ]
    is_observed, correlations = ~np.isnan(matrix), _compute_absolute_correlations(matrix)

    expressions: dict[str, str] = {}
    is_available = np.ones(len(matrix), bool)
    for target in reversed(range(len(matrix))):
        observed_rows = np.flatnonzero(is_observed[target])[:_SELECTION_ROW_COUNT]
        if len(observed_rows) < _MIN_ROW_COUNT:
            continue
        candidates = _list_candidate_operands(target, correlations[target])
        overlaps = is_observed[np.ix_(candidates, observed_rows)].mean(axis=1)
        candidates = candidates[is_available[candidates] & (overlaps >= _MIN_OVERLAP)]
        for is_product in (False, True) if len(candidates) else ():
            selected = _select_operands(
                matrix[target, observed_rows], matrix[np.ix_(candidates, observed_rows)], is_product
            )
            operands = [rounded_columns[index] for index in candidates[selected]]
            if operands and (
                text := _fit_expression(rounded_columns[target], operands, is_product)
            ):
                expressions[rounded_columns[target].name] = text
                is_available[target] = False
                break
    return expressions


def _sample_rows(columns: dict[str, Float64Array]) -> IntArray:
    """Return row indices in the order of a hash of their values, which no row order affects."""
    hashes = np.zeros(len(next(iter(columns.values()))), np.uint64)
    for values in columns.values():
        hashes += pd.util.hash_array(values)
    return np.argsort(hashes)[:_MAX_ROW_COUNT]


def _compute_absolute_correlations(matrix: Float64Array) -> np.ndarray:
    """Correlate the rows of `matrix`, of shape (column_count, row_count), with means for NaN."""
    counts = np.count_nonzero(~np.isnan(matrix), axis=1, keepdims=True).clip(1)
    means = np.nansum(matrix, axis=1, keepdims=True) / counts
    centered = np.nan_to_num(matrix - means).astype(np.float32)
    centered /= np.linalg.norm(centered, axis=1, keepdims=True) + 1e-30
    return np.abs(centered @ centered.T)


def _list_candidate_operands(target: int, correlations: np.ndarray) -> IntArray:
    start, stop = target - _NEIGHBOUR_COUNT, target + _NEIGHBOUR_COUNT + 1
    neighbours = np.arange(max(start, 0), min(stop, len(correlations)))
    candidates = np.union1d(neighbours, np.argsort(-correlations)[:_CORRELATED_COUNT])
    return candidates[candidates != target]


def _estimate_rounding_error(values: Float64Array) -> float:
    """Estimate it from the decimals of `values`, or else from the precision of float32."""
    observed = values[~np.isnan(values)][:_ROUNDING_SAMPLE_SIZE]
    for decimal_count in range(_MAX_DIGIT_COUNT):
        if np.allclose(observed, observed.round(decimal_count), rtol=2e-7, atol=0):
            return float(10.0**-decimal_count / np.sqrt(12))
    return float(np.abs(observed).max() * 10.0**-_MAX_DIGIT_COUNT)


def _select_operands(target: Float64Array, candidates: Float64Array, is_product: bool) -> list[int]:
    """Return the indices of the `candidates` that determine `target`, or an empty list.

    `target` has shape (row_count,), and `candidates` (candidate_count, row_count) with NaN for
    missing. If `is_product`, the relation is linear in their logarithms.
    """
    indices = np.arange(len(candidates))
    if is_product:
        if target.min() <= 0:
            return []
        indices = indices[np.nanmin(candidates, axis=1) > 0]
        target, candidates = np.log(target), np.log(candidates[indices])
    max_squared_error = _MAX_RELATIVE_ERROR**2 * len(target) * float(target.var())
    selected = _select_forward(target, candidates, max_squared_error)
    if not selected:
        return []
    squared_error = _compute_squared_error(target, candidates[selected])
    if squared_error > max_squared_error:
        return []
    max_pruned_error = _MAX_PRUNING_RATIO * squared_error + 1e-12 * max_squared_error
    for operand in selected[::-1]:
        pruned = [index for index in selected if index != operand]
        if pruned and _compute_squared_error(target, candidates[pruned]) < max_pruned_error:
            selected = pruned
    return sorted(indices[selected].tolist())


def _select_forward(
    target: Float64Array, candidates: Float64Array, max_squared_error: float
) -> list[int]:
    """Add the candidate that best reduces the residuals, until the fit is close or stalls."""
    residuals = target - target.mean()
    predictors = np.nan_to_num(candidates - np.nanmean(candidates, axis=1, keepdims=True))
    initial_norms = np.vecdot(predictors, predictors)
    selected: list[int] = []
    while len(selected) < min(len(predictors), len(residuals) // 5):
        # Rows with a missing operand would hide an exact fit, so the median residual decides.
        median_deviation = np.median(np.abs(residuals - np.median(residuals)))
        if selected and median_deviation**2 * len(residuals) < 4 * max_squared_error:
            break
        norms = np.vecdot(predictors, predictors)
        gains = (norms > 1e-9 * initial_norms) * (predictors @ residuals) ** 2 / (norms + _TINY)
        best = int(gains.argmax())
        if gains[best] <= _MIN_RELATIVE_GAIN * (residuals @ residuals):
            break
        selected.append(best)
        direction = predictors[best] / np.sqrt(norms[best])
        residuals = residuals - (residuals @ direction) * direction
        predictors = predictors - np.outer(predictors @ direction, direction)
    return selected


def _compute_squared_error(target: Float64Array, operands: Float64Array) -> float:
    """Return the least-squares residual sum of squares of the complete rows, scaled to all rows."""
    is_complete = ~np.isnan(operands).any(axis=0)
    if is_complete.sum() < max(_MIN_ROW_COUNT, 3 * len(operands)):
        return np.inf
    design = np.column_stack([np.ones(is_complete.sum()), *operands[:, is_complete]])
    residuals = target[is_complete] - design @ np.linalg.lstsq(design, target[is_complete])[0]
    return float(np.mean(residuals**2) * len(target))


def _fit_expression(
    target: _RoundedColumn, operands: list[_RoundedColumn], is_product: bool
) -> str:
    """Return the expression with the fewest digits that fits every complete row, or else ""."""
    values = np.array([column.values for column in (target, *operands)])
    values = values[:, ~np.isnan(values).any(axis=0)]
    rounding_errors = np.array([[column.rounding_error] for column in (target, *operands)])
    if is_product:
        rounding_errors = rounding_errors / values.clip(_TINY)
        values = np.log(values.clip(_TINY))
    rounding_errors = np.broadcast_to(rounding_errors, values.shape)
    design = np.column_stack([np.ones(values.shape[1]), *values[1:]])
    estimates = np.linalg.lstsq(design, values[0])[0][1:]

    names = [operand.name for operand in operands]
    constant_options = (True,) if is_product else (False, True)
    for has_constant, digit_count in product(constant_options, range(1, _MAX_DIGIT_COUNT + 1)):
        coefficients = _round_coefficients(estimates, digit_count, is_product)
        if not coefficients.all():
            return ""
        remainders = values[0] - coefficients @ values[1:]
        estimate = np.exp(np.median(remainders)) if is_product else np.median(remainders)
        constant = _round_to_digits(estimate, digit_count) if has_constant else 0.0
        errors = np.abs(remainders - (np.log(constant) if is_product else constant))
        tolerances = _ROUNDING_TOLERANCE * np.abs(np.append(1, coefficients)) @ rounding_errors
        if (errors <= tolerances).all() and errors.std() < _MAX_RELATIVE_ERROR * values[0].std():
            format_expression = _format_product if is_product else _format_sum
            return format_expression(names, coefficients, constant)
    return ""


def _round_to_digits(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")


def _round_coefficients(
    estimates: Float64Array, digit_count: int, is_product: bool
) -> Float64Array:
    """Round to the factor of a unit conversion, to the weights of a mean, or to integers."""
    if not is_product and len(estimates) == 1:
        return np.array([_round_to_digits(estimates[0], digit_count)])
    if not is_product and np.allclose(estimates, 1 / len(estimates), rtol=0.01):
        return np.full(len(estimates), 1 / len(estimates))
    return np.rint(estimates)


def _sort_terms(names: list[str], coefficients: Float64Array) -> list[tuple[float, str]]:
    """Pair `coefficients` with quoted `names`, the positive ones first."""
    terms = zip(coefficients.tolist(), map(quote_name, names), strict=True)
    return sorted(terms, key=lambda term: term[0] < 0)


def _format_product(names: list[str], exponents: Float64Array, factor: float) -> str:
    text = f"{factor:.7g}"
    for exponent, name in _sort_terms(names, exponents):
        text += f" * {name}" if exponent > 0 else f" / {name}"
        if abs(exponent) != 1:
            text += f" ** {abs(exponent):g}"
    return text.removeprefix("1 * ")


def _format_sum(names: list[str], coefficients: Float64Array, constant: float) -> str:
    if len(names) > 1 and np.allclose(coefficients, 1 / len(names)) and not constant:
        return f"({' + '.join(map(quote_name, names))}) / {len(names)}"
    if (coefficients == -1).sum() == len(names) - 1 > 1:
        return ""  # an item as the total minus the other items: the total is derived instead
    text = ""
    for coefficient, name in _sort_terms(names, coefficients):
        text += " + " if coefficient > 0 else " - "
        text += name if abs(coefficient) == 1 else f"{abs(coefficient):.7g} * {name}"
    if constant:
        text += f" {'+' if constant > 0 else '-'} {abs(constant):.7g}"
    return text.removeprefix(" + ").strip()
