"""Which variables may predict which. It is decided once, before the chains."""

from collections.abc import Mapping

import numpy as np

from blockmiss.data.dataset import MIN_OBSERVED_COUNT
from blockmiss.data.events import LogEntry, format_names
from blockmiss.errors import InputError
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.sampler.spec import ImputationSpec
from blockmiss.numerics.arrays import BoolArray, Float64Array, IntArray
from blockmiss.numerics.bits import count_bits
from blockmiss.numerics.masked_sums import compute_masked_sums

_SUBJECTS_PER_TERM = 3  # with fewer, a regression's estimation error dominates its draws
_DEFAULT_K = 25  # beside `analysis`; van Buuren (2018) finds that more seldom add anything
_MAX_UNDERDETERMINED_FRACTION = 0.1  # of the incomplete variables: a few sparse ones are tolerated
_JOINTLY_MISSING_AVAILABILITY = 0.05  # a predictor missing with its target helps by its own draws


def screen_predictors(
    matrix: FeatureMatrix, excluded_predictors: Mapping[int, BoolArray], spec: ImputationSpec
) -> tuple[dict[int, BoolArray], list[LogEntry]]:
    """Return, for each target in `excluded_predictors`, the mask of its predictor variables.

    They are all the others, if the target has enough observed subjects and `spec.k` allows it.
    Otherwise they are the forced ones and the most relevant. A category counts as a whole.
    """
    names = [variable.name for variable in matrix.variables]
    declarations = np.array([variable.predictor for variable in matrix.variables])
    is_forced = (declarations == "always") | np.isin(names, list(spec.analysis))
    term_counts = np.array([max(variable.feature_count - 1, 1) for variable in matrix.variables])
    first_features = [matrix.get_feature_slice(index).start for index in range(len(names))]
    observed_counts = count_bits(matrix.observed[first_features])
    k = spec.k if spec.k != "auto" else _DEFAULT_K if spec.analysis else None

    predictors, underdetermined, missing_sums = {}, [], None
    for target, is_excluded in excluded_predictors.items():
        if (requested := spec.predictors.get(names[target])) is not None:
            predictors[target] = np.isin(names, list(requested)) & ~is_excluded
            continue
        has_correlation = ~np.isnan(matrix.pairs.correlation[matrix.get_feature_slice(target)]).all(
            axis=0
        )
        is_usable = np.logical_or.reduceat(has_correlation, first_features)
        is_usable &= ~is_excluded & (declarations != "never")
        optional: IntArray = np.flatnonzero(is_usable & ~is_forced)
        predictors[target] = is_usable & is_forced
        max_term_count = observed_counts[target] // _SUBJECTS_PER_TERM
        max_term_count -= term_counts[predictors[target]].sum()
        if len(optional) > (k or np.inf) or term_counts[optional].sum() > max_term_count:
            if missing_sums is None:
                is_missing = matrix.missing[first_features]
                missing_sums = compute_masked_sums(matrix.values, is_missing)[0].T
            relevance = _compute_relevance(matrix, target, missing_sums[target])
            relevance = np.maximum.reduceat(relevance, first_features)
            ranked = optional[np.argsort(-relevance[optional], kind="stable")][:k]
            optional = _select_within_budget(ranked, term_counts, max_term_count)
            if k is None and observed_counts[target] >= MIN_OBSERVED_COUNT:
                underdetermined.append(names[target])
        predictors[target][optional] = True

    if spec.k == "auto" and len(underdetermined) > _MAX_UNDERDETERMINED_FRACTION * len(predictors):
        raise InputError(
            f"{format_names(underdetermined)}: too few observed values for every one of the "
            f"{len(names):,} variables to predict, and leaving some out would weaken their "
            "relations.\nGive your model as `formula`, or its variables as `analysis`, or accept "
            "the best few predictors with `k`, such as k=25."
        )
    reason = "too few observed values for all predictors: its relations to the rest are weakened"
    return predictors, [LogEntry(name, reason) for name in underdetermined]


def _select_within_budget(ranked: IntArray, term_counts: IntArray, max_term_count: int) -> IntArray:
    """Take each of the `ranked` variables whose terms still fit within `max_term_count`."""
    selected = []
    for index in ranked.tolist():
        if term_counts[index] <= max_term_count:
            selected.append(index)
            max_term_count -= term_counts[index]
    return np.array(selected, int)


def _compute_relevance(
    matrix: FeatureMatrix, target: int, missing_sums: Float64Array
) -> Float64Array:
    """Return each feature's relevance score for the variable `target`.

    A feature adds precision by its correlation with the target, where it is observed and the target
    is not. It removes bias if it also predicts that the target is missing. `missing_sums` has each
    feature's sum of z-scores over the subjects with the target missing.
    """
    features, observed_counts = (
        matrix.get_feature_slice(target),
        np.maximum(count_bits(matrix.observed), 1),
    )
    pair_counts, missing_count = (
        matrix.pairs.counts[features.start],
        count_bits(matrix.missing[features.start]),
    )
    squared_correlations = (np.nan_to_num(matrix.pairs.correlation[features]) ** 2).max(axis=0)
    explained = (squared_correlations - 1 / np.maximum(pair_counts, 1)).clip(1e-6)
    availability = np.minimum((observed_counts - pair_counts) / missing_count, 1)
    imbalance = np.abs(missing_sums) / np.sqrt(missing_count * observed_counts[features.start])
    return (
        explained * (availability + _JOINTLY_MISSING_AVAILABILITY) + np.sqrt(explained) * imbalance
    )
