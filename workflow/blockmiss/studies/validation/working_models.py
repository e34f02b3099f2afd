"""Simulated scenarios with a misspecified analysis model. The target is the full-data fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array, FloatArray
from blockmiss.studies.validation.plasmode import compute_clipped_z_scores
from blockmiss.studies.validation.sample import mask_columns

# x is missing completely at random, or at random given the response.
MECHANISMS = ("mcar", "response")


@dataclass(frozen=True)
class WorkingModelScenario:
    """A data-generating model of y, and the `formula` and `family` that are fitted instead.

    `compute_response` takes x, z, standard normal noise and uniform noise, of shape (row_count,).
    """

    compute_response: Callable[[Float64Array, Float64Array, Float64Array, Float64Array], FloatArray]
    formula: str = "y ~ x + z"
    family: str = "gaussian"


MODELS = {
    "heteroscedastic": WorkingModelScenario(
        lambda x, z, normal, uniform: 0.5 * x + 0.5 * z + np.exp(0.5 * x) * normal
    ),
    "omitted_square": WorkingModelScenario(
        lambda x, z, normal, uniform: 0.5 * x + 0.4 * x**2 + 0.5 * z + normal
    ),
    "omitted_interaction": WorkingModelScenario(
        lambda x, z, normal, uniform: 0.5 * x + 0.6 * x * z + 0.5 * z + normal
    ),
    "skewed_costs": WorkingModelScenario(
        lambda x, z, normal, uniform: np.exp(0.5 * x + 0.3 * z + 0.7 * normal)
    ),
    "risk_ratio": WorkingModelScenario(
        lambda x, z, normal, uniform: 1.0 * (uniform < np.exp(-1 + 0.25 * x + 0.1 * z)),
        family="poisson",
    ),
    "risk_difference": WorkingModelScenario(
        lambda x, z, normal, uniform: 1.0 * (uniform < expit(-1.5 + 1.2 * x + 0.5 * z))
    ),
    "threshold_exposure": WorkingModelScenario(
        lambda x, z, normal, uniform: 0.8 * x + 0.5 * z + normal, "y ~ I(1 * (x > 1)) + z"
    ),
    "threshold_response": WorkingModelScenario(
        lambda x, z, normal, uniform: 0.8 * x + 0.5 * z + normal, "I(y > 1) ~ x + z", "binomial"
    ),
}


def draw_sample(
    name: str, mechanism: str, row_count: int, rng: Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `row_count` rows of `MODELS[name]`, and a copy with about 40% of x masked."""
    if mechanism not in MECHANISMS:
        raise InputError(f"mechanism={mechanism!r} is not one of {MECHANISMS}.")
    z, x_noise, y_noise = rng.standard_normal((3, row_count))
    x = 0.4 * z + x_noise
    y = MODELS[name].compute_response(x, z, y_noise, rng.random(row_count))
    full = pd.DataFrame({"y": y, "x": x, "z": z})
    z_scores = 0.0 if mechanism == "mcar" else compute_clipped_z_scores(full["y"])
    return full, mask_columns(full, ["x"], -0.4 + 0.8 * z_scores, rng)
