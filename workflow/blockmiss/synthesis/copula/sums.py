"""Detection of variables that are weighted sums of others.

A Gaussian copula cannot reproduce a sum of skewed operands, and imputers exploit such sums.
"""

import numpy as np

from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, IntArray
from blockmiss.numerics.bits import count_bits, unpack_bits
from blockmiss.numerics.pairwise import PairwiseStatistics, compute_pairwise_statistics
from blockmiss.numerics.threads import map_in_parallel
from blockmiss.synthesis.copula.copula import Copula
from blockmiss.synthesis.copula.parameters import SumModel, map_latent_to_variables

# The largest unexplained fraction of a total's variance at which its operands determine its margin.
_MAX_RESIDUAL_VARIANCE = 0.05
# A sum this exact, such as a unit conversion, is always used: the copula's projection adds noise.
_EXACT_RESIDUAL_VARIANCE = 0.001
# Each operand must reduce the residual variance by this ratio, which a noise variable does not.
_MAX_RESIDUAL_RATIO = 0.85
# More operands than this describe a regression, which the copula reproduces.
_MAX_OPERAND_COUNT = 8
# Bounds the size of the Gram matrix in the forward selection.
_MAX_CANDIDATE_COUNT = 100
# An operand must be observed in this fraction of the total's subjects, since it is mean-imputed.
_MIN_OVERLAP_FRACTION = 0.95
# With fewer complete cases, a selection among the candidates would overfit.
_MIN_REGRESSION_SUBJECTS = 100
# Bounds the cost of the forward selection. The final regression uses all complete cases.
_MAX_SELECTION_SUBJECTS = 3000


def find_sums(copula: Copula) -> list[SumModel]:
    """Return the sums in computation order. No operand is the total of a later sum."""
    variable_indices = map_latent_to_variables(copula.variables)
    is_eligible = np.array(
        [variable.kind == "continuous" and not variable.derived for variable in copula.variables]
    )[variable_indices]
    if is_eligible.sum() < 3:
        return []
    variable_indices = variable_indices[is_eligible]
    values, normal_scores = copula.values[is_eligible], copula.normal_scores[is_eligible]
    observed = copula.observed[is_eligible]
    is_observed = unpack_bits(observed, values.shape[1])
    pairs = compute_pairwise_statistics(values, observed)

    def fit_sum(total_index: int) -> SumModel | None:
        candidates = _select_candidates(pairs, total_index)
        subject_indices = np.flatnonzero(is_observed[total_index])[:_MAX_SELECTION_SUBJECTS]
        sample = values[np.append(total_index, candidates)][:, subject_indices]
        operands = candidates[_select_operands(sample)]
        is_complete = is_observed[total_index] & is_observed[operands].all(axis=0)
        if not len(operands) or is_complete.sum() < _MIN_REGRESSION_SUBJECTS:
            return None
        coefficients, variance = _fit_least_squares(values, total_index, operands, is_complete)
        _, copula_variance = _fit_least_squares(normal_scores, total_index, operands, is_complete)
        # A sum is needed only if it at least halves the residual variance of the copula.
        if variance > np.clip(
            copula_variance / 2, _EXACT_RESIDUAL_VARIANCE, _MAX_RESIDUAL_VARIANCE
        ):
            return None
        return SumModel(
            variable=int(variable_indices[total_index]),
            parts=variable_indices[operands].tolist(),
            intercept=round(coefficients[0], 5),
            slopes=coefficients[1:].round(5).tolist(),
            spread=round(variance**0.5, 5),
        )

    total_indices = np.flatnonzero(count_bits(observed) >= _MIN_REGRESSION_SUBJECTS).tolist()
    return _select_acyclic_sums(
        [model for model in map_in_parallel(fit_sum, total_indices) if model]
    )


def _select_candidates(pairs: PairwiseStatistics, total_index: int) -> IntArray:
    """Return the indices of the possible operands, by decreasing correlation with the total."""
    overlap_counts = pairs.counts[total_index]
    correlations = np.abs(np.nan_to_num(pairs.correlation[total_index]))
    correlations *= overlap_counts >= _MIN_OVERLAP_FRACTION * overlap_counts[total_index]
    correlations[total_index] = 0
    return np.argsort(-correlations)[: min(_MAX_CANDIDATE_COUNT, np.count_nonzero(correlations))]


def _select_operands(sample: Float32Array) -> list[int]:
    """Return the indices into `sample[1:]` that predict `sample[0]`, by forward selection.

    `sample` has shape (1 + candidate_count, subject_count).
    """
    centered = sample - sample.mean(axis=1, keepdims=True)
    gram = (centered @ centered.T).astype(float)
    rounding_errors = 1e-5 * gram.diagonal() + 1e-9  # those of float32 products
    max_operand_count = min(_MAX_OPERAND_COUNT, len(sample) - 1)
    selected: list[int] = []
    # `gram` is that of the residuals on the selected operands, so gram[0, 0] is the total's RSS.
    while len(selected) < max_operand_count and gram[0, 0] > rounding_errors[0]:
        reductions = gram[0, 1:] ** 2 / (gram.diagonal().clip(0) + rounding_errors)[1:]
        if gram[0, 0] - reductions.max() > _MAX_RESIDUAL_RATIO * gram[0, 0]:
            break
        selected.append(int(reductions.argmax()))
        pivot = 1 + selected[-1]
        gram -= np.outer(gram[pivot], gram[pivot]) / (gram[pivot, pivot] + rounding_errors[pivot])
    return selected


def _fit_least_squares(
    values: Float32Array, total_index: int, operand_indices: IntArray, is_complete: BoolArray
) -> tuple[Float64Array, float]:
    """Return the coefficients, intercept first, and the mean squared residual.

    `values` has shape (variable_count, subject_count), and `is_complete` selects the subjects.
    """
    design = np.column_stack([np.ones(is_complete.sum()), *values[operand_indices][:, is_complete]])
    response = values[total_index, is_complete]
    coefficients = np.linalg.lstsq(design, response)[0]
    return coefficients, float(np.mean((response - design @ coefficients) ** 2))


def _select_acyclic_sums(models: list[SumModel]) -> list[SumModel]:
    """Greedily select the `models` whose total appears in no model that was selected before.

    Sums take priority over differences, which could become negative. Then the most exact do.
    """
    selected = []
    used_indices: set[int] = set()
    for model in sorted(models, key=lambda model: (min(model.slopes) < 0, model.spread)):
        if model.variable not in used_indices:
            selected.append(model)
            used_indices |= {model.variable, *model.parts}
    return selected
