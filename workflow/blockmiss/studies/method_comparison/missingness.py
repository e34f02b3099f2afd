"""The cohort's missingness, as a sequence of logistic regressions that is missing at random."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from blockmiss.families.binomial import Binomial
from blockmiss.numerics.arrays import BoolArray, Float64Array
from blockmiss.studies.method_comparison.features import FeatureEncoder, fit_feature_encoder

_PRIOR_PRECISION = 1.0  # of the coefficient of a z-score, which is seldom beyond 1
_INDICATOR_SCALE = 20.0  # widens the prior of missingness indicators, which can separate a block
_RIDGE_ITERATION_COUNT = 8  # enough for an insignificant coefficient to reach about 0
_MIN_SQUARED_COEFFICIENT = 1e-8  # keeps the adaptive penalty finite


@dataclass(frozen=True)
class MissingnessModel:
    """Each variable's missingness depends on the observed values of the variables before it.

    Attributes:
        encoder: Converts values to features.
        response_names: The columns of the response.
        coefficients: For each variable, from the least to the most missing, those of its logistic
            regression. They are empty for a variable that is never missing.
    """

    encoder: FeatureEncoder
    response_names: list[str]
    coefficients: dict[str, list[float]]

    def mask_cells(self, full: pd.DataFrame, rng: Generator) -> pd.DataFrame:
        """Return a copy of `full` with random missing values."""
        observed, design = full.copy(), np.ones((1, len(full)))
        for name, coefficients in self.coefficients.items():
            is_missing = None
            if coefficients:
                is_missing = rng.random(len(full)) < expit(np.array(coefficients) @ design)
                observed[name] = full[name].mask(is_missing)
            design = _extend_design(
                design,
                self.encoder.encode_column(full[name]),
                is_missing,
                name in self.response_names,
            )
        return observed


def fit_missingness_model(
    values: pd.DataFrame, missing_mask: pd.DataFrame, response_names: list[str]
) -> MissingnessModel:
    """Fit the model to the completed `values`, of which `missing_mask` marks the imputed cells."""
    encoder, design = fit_feature_encoder(values), np.ones((1, len(values)))
    coefficients = {}
    for name, missing_count in missing_mask.sum().sort_values(kind="stable").items():
        is_missing = missing_mask[name].to_numpy() if missing_count else None
        coefficients[name] = [] if is_missing is None else _fit_adaptive_ridge(design, is_missing)
        design = _extend_design(
            design, encoder.encode_column(values[name]), is_missing, name in response_names
        )
    return MissingnessModel(encoder, response_names, coefficients)


def _extend_design(
    design: Float64Array, features: Float64Array, is_missing: BoolArray | None, is_response: bool
) -> Float64Array:
    """Append one variable's observed `features`, and its indicator unless `is_missing` is None.

    Both matrices have shape (feature_count, subject_count). A response also enters as its square,
    because missingness in both of its tails biases the coefficients.
    """
    if is_response:
        features = np.vstack([features, features**2])
    if is_missing is None:
        return np.vstack([design, features])
    return np.vstack([design, features * ~is_missing, _INDICATOR_SCALE * is_missing])


def _fit_adaptive_ridge(design: Float64Array, is_missing: BoolArray) -> list[float]:
    """Return logistic coefficients in which those within two standard errors of 0 shrink to 0.

    Otherwise the cohort's sampling noise would become a bias in every synthetic dataset. The first
    row of `design` is the intercept, which has no penalty.
    """
    likelihood = Binomial().build_likelihood(design, is_missing[None].astype(float))
    penalties, start = np.zeros(len(design) - 1), np.zeros(len(design))
    for _ in range(_RIDGE_ITERATION_COUNT):
        precisions = np.append(0, _PRIOR_PRECISION + penalties)
        coefficients = likelihood.find_posterior_mode(precisions, start).parameters
        penalties = 1 / (coefficients[1:] ** 2 + _MIN_SQUARED_COEFFICIENT)
    return coefficients.tolist()
