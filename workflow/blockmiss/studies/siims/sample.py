"""A sample of a SIIMS study, and its analysis model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS, RegressionResultsWrapper

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class SiimsSample:
    """A table before (`full`) and after (`observed`) masking. Its first column is the outcome.

    `truth` holds the true coefficients, indexed by `INTERCEPT` and then the covariates.
    """

    full: pd.DataFrame
    observed: pd.DataFrame
    truth: pd.Series


def fit_least_squares(frame: pd.DataFrame, covariates: list[str]) -> RegressionResultsWrapper:
    """Regress the first column of `frame` on an intercept and `covariates`, in complete cases."""
    design = np.column_stack([np.ones(len(frame)), frame[covariates].to_numpy(float)])
    return OLS(frame.iloc[:, 0].to_numpy(float), design, missing="drop").fit()
