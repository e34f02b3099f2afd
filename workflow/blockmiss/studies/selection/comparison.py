"""Table 5: evaluate each method's selected variables by OLS on the same multiple imputations."""

from itertools import chain

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from blockmiss.analysis.fitting import find_independent_columns
from blockmiss.analysis.pooling import pool, pool_r2
from blockmiss.data.constraints import Constraints
from blockmiss.data.dataset import Dataset, ImputedValues
from blockmiss.imputation.conditional_models.pmm import Pmm
from blockmiss.imputation.sampler.run import sample_imputations
from blockmiss.imputation.sampler.spec import ImputationSpec
from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.bits import unpack_bits
from blockmiss.studies.selection.lasso import SelectionOptions

_ITERATION_COUNT = 5  # sweeps of each chain: the default of R's mice
_SIGNIFICANCE_LEVEL = 0.05  # the conventional two-sided level


def compare_selections(
    dataset: Dataset, selections: dict[str, list[str]], options: SelectionOptions, seed: int
) -> pd.DataFrame:
    """Return one row for each of `selections`, which maps a label to its variables' names.

    `dataset` comes from `build_selection_dataset`. The union of all selections is imputed once.
    """
    forced_count = len(options.forced_names)
    union_names = dict.fromkeys(
        [options.outcome, *options.forced_names, *chain.from_iterable(selections.values())]
    )
    union = dataset.select_variables(np.array([dataset.names.index(name) for name in union_names]))
    spec = ImputationSpec(
        learner=Pmm(), m=options.imputations, iterations=_ITERATION_COUNT, k=None, seed=seed
    )
    imputations = sample_imputations(union, Constraints(), spec).imputations
    forced_indices = [union.names.index(name) for name in options.forced_names]
    candidates = dataset.variables[1 + forced_count :]
    rows = []
    for label, selected_names in selections.items():
        selected_indices = [union.names.index(name) for name in selected_names]
        selected_kinds = [union.variables[index].kind for index in selected_indices]
        r2, r2_standard_error, significant_count = _evaluate_selection(
            union, imputations, forced_indices, selected_indices
        )
        missing_rate = union.missing_rates[selected_indices].mean() if selected_indices else 0.0
        rows.append(
            {
                "method": label,
                "r2": r2,
                "r2_se": r2_standard_error,
                "selected": len(selected_names),
                "significant": significant_count,
                "binary": selected_kinds.count("binary"),
                "categorical": selected_kinds.count("categorical"),
                "pool": len(candidates),
                "binary_in_pool": sum(variable.kind == "binary" for variable in candidates),
                "missing_rate": missing_rate,
                "variables": "; ".join(selected_names),
            }
        )
    return pd.DataFrame(rows)


def _evaluate_selection(
    dataset: Dataset,
    imputations: list[ImputedValues],
    forced_indices: list[int],
    selected_indices: list[int],
) -> tuple[float, float, int]:
    """Return the pooled R², its standard error, and the number of significant selected variables.

    The outcome is variable 0 of `dataset`. A categorical variable is significant if any of its
    contrasts is, after Bonferroni correction.
    """
    predictor_indices = [*forced_indices, *selected_indices]
    column_counts = [
        max(dataset.variables[index].feature_count - 1, 1) for index in predictor_indices
    ]
    # The variable index of each design column, with -1 for the intercept.
    column_variables = np.repeat([-1, *predictor_indices], [1, *column_counts])
    retained_columns, _ = find_independent_columns(
        _build_design_matrix(dataset, imputations[0], predictor_indices)
    )
    outcome = dataset.values[0].astype(float)
    fits = []
    for imputed_values in imputations:
        design = _build_design_matrix(dataset, imputed_values, predictor_indices)
        fits.append(OLS(outcome, design[:, retained_columns], hasconst=True).fit("qr"))

    p_values = pool(fits)["p_value"].to_numpy()
    significant_count = 0
    for variable_index in selected_indices:
        contrast_p_values = p_values[column_variables[retained_columns] == variable_index]
        adjusted_p_values = contrast_p_values * len(contrast_p_values)
        significant_count += int(adjusted_p_values.min(initial=1) < _SIGNIFICANCE_LEVEL)
    r2 = pool_r2(fits)
    return r2["estimate"], r2["std_error"], significant_count


def _build_design_matrix(
    dataset: Dataset, imputed_values: ImputedValues, predictor_indices: list[int]
) -> Float64Array:
    """Return shape (subject_count, column_count): an intercept, then treatment-coded predictors."""
    columns = [np.ones(dataset.subject_count)]
    for index in predictor_indices:
        values = dataset.values[index].copy()
        values[unpack_bits(dataset.missing[index], dataset.subject_count)] = imputed_values[index]
        level_count = dataset.variables[index].feature_count
        if level_count > 1:
            columns += [values == level for level in range(1, level_count)]
        else:
            columns.append(values)
    return np.array(columns).T
