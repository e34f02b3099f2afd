"""The talk's small simulation, and a nonlinear variant in which the GLM is misspecified."""

import numpy as np
import pandas as pd
from scipy.special import expit

from blockmiss.studies.siims.sample import INTERCEPT, SiimsSample


def draw_sample(scenario: str, subject_count: int, rng: np.random.Generator) -> SiimsSample:
    """Simulate Y = 1 + X + 0.5 Z + noise. `scenario` is "linear" or "nonlinear" (X given Z)."""
    z, x_noise, y_noise = rng.standard_normal((3, subject_count))
    is_linear = scenario == "linear"
    x = 0.25 * z + x_noise if is_linear else z**2 - 1 + 0.5 * x_noise
    y = 1 + x + 0.5 * z + y_noise
    full = pd.DataFrame({"Y": y, "X": x, "Z": z})
    observed_log_odds = {"X": 0.7 - 2 * y, "Z": 0.7 + 0.7 * x} if is_linear else {"X": y - 1}
    masked_columns = {
        name: full[name].where(rng.random(subject_count) < expit(log_odds))
        for name, log_odds in observed_log_odds.items()
    }
    truth = pd.Series({INTERCEPT: 1.0, "X": 1.0, "Z": 0.5})
    return SiimsSample(full, full.assign(**masked_columns), truth)
