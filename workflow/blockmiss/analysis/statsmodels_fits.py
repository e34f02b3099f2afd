"""The estimates, covariance and degrees of freedom of a fitted statsmodels result."""

from typing import Any

import numpy as np
import pandas as pd

from blockmiss.analysis.fitting import ModelFit, find_independent_columns
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array


def convert_statsmodels_fit(result: Any) -> ModelFit:
    """Return `result` as a `ModelFit`. A coefficient of an aliased column is NaN."""
    if not hasattr(result, "params") or not hasattr(result, "cov_params"):
        raise InputError(f"Pooling takes fitted statsmodels results, not {type(result).__name__}.")
    model: Any = getattr(result, "model", None)
    estimates = np.array(result.params, float)
    covariance = np.array(result.cov_params(), float)
    names = list(getattr(result.params, "index", range(len(estimates))))
    if hasattr(model, "surv"):  # Cox results have no index
        names = list(model.exog_names)
    if hasattr(result, "cov_re"):  # a mixed model stores its variances relative to the residual's
        scales = np.where(np.arange(len(names)) < len(result.fe_params), 1, result.scale)
        estimates, covariance = estimates * scales, covariance * np.outer(scales, scales)
    if getattr(model, "exog", None) is not None:
        is_independent, _ = find_independent_columns(np.asarray(model.exog, float))
        estimates[: len(is_independent)][~is_independent] = np.nan
    if estimates.ndim == 2:  # multinomial: a column for each level but the first
        levels = list(model._ynames_map.values())[1:]
        names = [f"{level}: {name}" for level in levels for name in names]
    degrees_of_freedom = np.zeros(len(names)) + _count_degrees_of_freedom(result, model)
    return ModelFit(names, estimates.ravel(order="F"), covariance, degrees_of_freedom)


def _count_degrees_of_freedom(result: Any, model: Any) -> Float64Array | float:
    if hasattr(result, "cov_re"):
        return _count_mixed_degrees_of_freedom(result, model)
    groups = getattr(model, "groups", None)  # GEE, and Cox with clusters
    if groups is None:
        groups = (getattr(result, "cov_kwds", None) or {}).get("groups")
    if groups is not None:
        return max(pd.DataFrame(np.asarray(groups)).nunique().min() - 1, 1)
    if hasattr(model, "surv"):  # the information lies in the events
        return max(model.status.sum() - len(result.params), 1)
    return getattr(result, "df_resid_inference", None) or getattr(result, "df_resid", np.inf)


def _count_mixed_degrees_of_freedom(result: Any, model: Any) -> Float64Array:
    """Return between-within degrees of freedom for the fixed effects, and then the variances.

    A column is estimated between groups if, within each group, the random effects' columns span it.
    That holds for a group's own variables, and for a variable with a random slope.
    """
    residual_squares = np.zeros(model.exog.shape[1])
    for index, fixed_design in enumerate(model.exog_li):
        random_design = np.ones((len(fixed_design), 1))
        if model.k_re:
            random_design = np.column_stack([random_design, model.exog_re_li[index]])
        residuals = fixed_design - random_design @ np.linalg.lstsq(random_design, fixed_design)[0]
        residual_squares += np.square(residuals).sum(axis=0)
    is_between = residual_squares <= np.finfo(float).eps * np.square(model.exog).sum(axis=0)
    by_group = pd.DataFrame(model.exog).groupby(np.asarray(model.groups))
    between_df = max(model.n_groups - (by_group.nunique() == 1).all().sum(), 1)
    within_df = max(model.nobs - model.n_groups - (~is_between).sum(), 1)
    degrees_of_freedom = np.full(len(result.params), float(between_df))
    degrees_of_freedom[: len(is_between)][~is_between] = within_df
    return degrees_of_freedom
