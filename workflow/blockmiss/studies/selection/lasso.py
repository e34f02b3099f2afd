"""The paper's example (§2.6): select variables by the LASSO after each imputation method."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import orth
from sklearn.linear_model import lasso_path

from blockmiss.data.dataset import Dataset
from blockmiss.errors import InputError
from blockmiss.imputation.lookup import build_single_method
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BoolArray, FloatArray, IntArray
from blockmiss.numerics.bits import count_bits, pack_bits, unpack_bits

_COMPLETE_VARIABLES_METHOD = "complete"  # selects only among variables with no missing value
_MAX_BISECTIONS = 30  # narrows the penalty to 1e-9 of its range, below float32 precision


@dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    """The `selection` section of the config. config/config.yaml documents each field."""

    outcome: str
    log: bool = False
    confounders: list[str] = field(default_factory=list)
    squared: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    minimum: dict[str, float] = field(default_factory=dict)
    variables: int = 15
    max_missing_rate: float = 0.4
    imputations: int = 100

    @property
    def forced_names(self) -> list[str]:
        """The unpenalised terms of every model: the confounders, then the squared terms."""
        return [*self.confounders, *(f"{name}²" for name in self.squared)]


def build_selection_dataset(cohort: Dataset, options: SelectionOptions) -> Dataset:
    """Return the eligible subjects of `cohort`, with the variables that the selection uses.

    The variables are the outcome, then `options.forced_names`, then the candidates for selection.
    """
    _validate_variable_names(cohort, options)
    required_names = [options.outcome, *options.confounders, *options.squared]
    required_indices = [cohort.names.index(name) for name in required_names]
    is_included = _find_eligible_subjects(cohort, options)
    subject_count = is_included.sum()
    missing_counts = count_bits(cohort.missing & pack_bits(is_included))
    observed_counts = count_bits(cohort.observed & pack_bits(is_included))
    # A cell that is neither observed nor missing is structurally missing.
    is_always_applicable = observed_counts + missing_counts == subject_count
    for name, index in zip(required_names, required_indices, strict=True):
        if not is_always_applicable[index]:
            raise InputError(
                f"Config `selection`: {name!r} does not apply to every subject. "
                "Use `cohort.rows` to keep only the subjects to whom it applies."
            )
    is_candidate = (
        is_always_applicable
        & (missing_counts <= options.max_missing_rate * subject_count)
        & ~np.isin(cohort.names, required_names + options.exclude)
    )
    candidate_indices = [
        index
        for index in np.flatnonzero(is_candidate).tolist()
        if _has_variance(cohort, index, is_included)
    ]
    dataset = cohort.select_variables(np.array(required_indices + candidate_indices))
    dataset = dataset.select_subjects(np.flatnonzero(is_included))
    dataset = _transform_variable(
        dataset, 0, options.outcome, np.log if options.log else np.positive
    )
    for index in range(1 + len(options.confounders), len(required_names)):
        dataset = _transform_variable(dataset, index, options.forced_names[index - 1], np.square)
    return dataset


def _validate_variable_names(cohort: Dataset, options: SelectionOptions) -> None:
    """Raise InputError if `options` names a variable that is not in `cohort`."""
    names_by_key = {
        "outcome": [options.outcome],
        "confounders": options.confounders,
        "squared": options.squared,
        "exclude": options.exclude,
        "minimum": list(options.minimum),
    }
    for key, names in names_by_key.items():
        for name in names:
            if name not in cohort.names:
                raise InputError(
                    f"Config `selection.{key}`: {name!r} is not among the cohort's modelled "
                    "variables."
                )


def _find_eligible_subjects(cohort: Dataset, options: SelectionOptions) -> BoolArray:
    """Flag the subjects who have an observed outcome and satisfy every `options.minimum`."""
    is_eligible = unpack_bits(
        cohort.observed[cohort.names.index(options.outcome)], cohort.subject_count
    )
    for name, minimum in options.minimum.items():
        index = cohort.names.index(name)
        is_eligible &= unpack_bits(cohort.observed[index], cohort.subject_count)
        is_eligible &= (
            cohort.variables[index].decode_numbers(cohort.values[index], (minimum,)) >= minimum
        )
    return is_eligible


def _has_variance(cohort: Dataset, variable_index: int, is_included: BoolArray) -> bool:
    """Return whether the included subjects have two distinct observed values of the variable."""
    is_observed = unpack_bits(cohort.observed[variable_index], cohort.subject_count)
    values = cohort.values[variable_index][is_included & is_observed]
    return len(values) > 0 and values.min() < values.max()


def _transform_variable(dataset: Dataset, index: int, new_name: str, function: np.ufunc) -> Dataset:
    """Return `dataset` with variable `index` replaced by the z-scores of `function` of it."""
    variable = dataset.variables[index]
    if variable.has_classes:
        raise InputError(
            f"Config `selection`: {variable.name!r} must be continuous, but is {variable.kind}."
        )
    is_observed = unpack_bits(dataset.observed[index], dataset.subject_count)
    encoded_values = np.where(is_observed, dataset.values[index], np.nan)
    values = variable.center + variable.scale * encoded_values.astype(float)
    if function is np.log and np.nanmin(values) <= 0:
        raise InputError(
            f"Config `selection`: `log: true` needs {variable.name!r} to be above 0, "
            f"but its minimum is {np.nanmin(values):.3g}."
        )
    values = function(values)
    z_scores = (values - np.nanmean(values)) / np.nanstd(values)
    return dataset.replace_variable(index, type(variable)(new_name), z_scores)


def select_variables(
    dataset: Dataset,
    options: SelectionOptions,
    method: Any,
    method_options: dict[str, Any],
    seed: int,
) -> list[str]:
    """Impute the predictors by `method`, and return the names that the LASSO selects.

    `dataset` comes from `build_selection_dataset`. The outcome is not used for imputation. The
    forced terms are unpenalised: they are projected out of the outcome and the candidates.
    """
    forced_count = len(options.forced_names)
    is_complete_only = method == _COMPLETE_VARIABLES_METHOD
    predictor_indices = [
        index
        for index in range(1, len(dataset.names))
        if not is_complete_only or index <= forced_count or not dataset.missing[index].any()
    ]
    matrix = FeatureMatrix.from_dataset(dataset, predictor_indices)
    if matrix.missing.any():
        build_single_method("mean" if is_complete_only else method, method_options).impute(
            matrix, seed
        )
        matrix.project_to_support()
    features = matrix.values  # (feature_count, subject_count), with the forced features first
    features -= features.mean(axis=1, keepdims=True)
    features /= np.maximum(features.std(axis=1, keepdims=True), 1e-12)
    is_candidate = matrix.variable_indices >= forced_count
    candidate_features = features[(~is_candidate).sum() :]  # a slice, which avoids a copy
    outcome = dataset.values[0].copy()
    if forced_count:
        basis = orth(features[~is_candidate].T)
        candidate_features -= candidate_features @ basis @ basis.T
        outcome -= outcome @ basis @ basis.T
    selected_indices = search_lasso_path(
        candidate_features, outcome, matrix.variable_indices[is_candidate], options.variables
    )
    return [matrix.variables[index].name for index in selected_indices]


def search_lasso_path(
    features: FloatArray, outcome: FloatArray, variable_indices: IntArray, target_count: int
) -> IntArray:
    """Bisect the LASSO penalty until `target_count` variables are active; return their indices.

    `features` has shape (feature_count, subject_count), and `variable_indices` gives each feature's
    variable. If no penalty gives exactly `target_count` variables, the result has fewer.
    """
    all_indices = np.unique(variable_indices)
    if len(all_indices) <= target_count:
        return all_indices
    min_penalty = 0.0
    max_penalty = np.abs(features @ outcome).max() / len(outcome)  # no variable is active here
    coefficients = None
    selected_indices = variable_indices[:0]
    for _ in range(_MAX_BISECTIONS):
        penalty = (max_penalty + min_penalty) / 2
        _, coefficient_path, _ = lasso_path(
            features.T,
            outcome,
            alphas=[penalty],
            coef_init=coefficients,
            precompute=False,
            copy_X=False,
            max_iter=5000,
            tol=1e-6,
        )
        coefficients = coefficient_path[:, 0]
        active_indices = np.unique(variable_indices[coefficients != 0])
        if len(active_indices) > target_count:
            min_penalty = penalty
        else:
            max_penalty, selected_indices = penalty, active_indices
        if len(selected_indices) == target_count:
            break
    return selected_indices
