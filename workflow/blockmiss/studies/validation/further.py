"""Five further scenarios, written after the default method was tuned on the first fourteen."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from blockmiss.studies.validation.sample import SampleGenerator, ValidationSample, mask_columns
from blockmiss.studies.validation.scenarios import SUBJECT_COUNT


def simulate_event_counts(rng: Generator) -> ValidationSample:
    """Poisson counts over unequal exposure times, with a gamma-distributed covariate."""
    z = rng.standard_normal(SUBJECT_COUNT)
    years = rng.uniform(0.5, 3, SUBJECT_COUNT)
    x = rng.gamma(3, np.exp(0.2 * z) / 3)
    y = rng.poisson(years * np.exp(-0.5 + 0.5 * x + 0.3 * z))
    full = pd.DataFrame({"y": y, "x": x, "z": z, "years": years})
    observed = mask_columns(full, ["x"], np.log1p(full["y"]) - 1.4, rng)
    truth = {"Intercept": -0.5, "x": 0.5, "z": 0.3}
    return ValidationSample(full, observed, "y ~ x + z + offset(np.log(years))", truth, "poisson")


def simulate_grades(rng: Generator) -> ValidationSample:
    """A categorical effect modifier, missing most often where the outcome is extreme."""
    z, error = rng.standard_normal((2, SUBJECT_COUNT))
    level = np.digitize(z + rng.logistic(size=SUBJECT_COUNT), [-0.5, 1.2])
    y = np.array([0, 0.5, 1.5])[level] + np.array([0.2, 0.2, 0.9])[level] * z + error
    full = pd.DataFrame({"y": y, "g": np.array(list("abc"))[level], "z": z})
    observed = mask_columns(full, ["g"], (full["y"] - 0.7).abs() - 1.5, rng)
    truth = {"g[T.b]": 0.5, "g[T.c]": 1.5, "z": 0.2, "g[T.b]:z": 0, "g[T.c]:z": 0.7}
    return ValidationSample(full, observed, "y ~ g * z", truth)


def simulate_proportion(rng: Generator) -> ValidationSample:
    """A U-shaped covariate between 0 and 1, and heavy-tailed errors."""
    z = rng.standard_normal(SUBJECT_COUNT)
    x = rng.beta(0.6 * np.exp(0.3 * z), 0.6)
    y = 2 * x + 0.5 * z + 0.7 * rng.standard_t(4, SUBJECT_COUNT)
    full = pd.DataFrame({"y": y, "x": x, "z": z})
    observed = mask_columns(full, ["x"], 0.7 * full["y"] - 1.2, rng)
    return ValidationSample(full, observed, "y ~ x + z", {"Intercept": 0, "x": 2, "z": 0.5})


def simulate_biomarker(rng: Generator) -> ValidationSample:
    """A Cox model of log(x) and a binary b, jointly missing more often after an early event."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    b = 1.0 * (rng.random(SUBJECT_COUNT) < expit(0.5 * z - 0.7))
    x = np.exp(0.3 * z + 0.5 * b + 0.8 * noise)
    event_time = rng.exponential(2 * np.exp(-(0.7 * np.log(x) + 0.6 * b + 0.3 * z)))
    full = pd.DataFrame({"time": event_time.clip(max=1.5), "died": 1.0 * (event_time < 1.5)})
    full = full.assign(x=x, b=b, z=z)
    observed = mask_columns(full, ["x", "b"], 0.3 - full["time"], rng)
    truth = {"np.log(x)": 0.7, "b": 0.6, "z": 0.3}
    return ValidationSample(full, observed, "Surv(time, died) ~ np.log(x) + b + z", truth, "cox")


def simulate_bimodal(rng: Generator) -> ValidationSample:
    """A logistic model of a bimodal covariate and a count, which are masked separately."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    x = rng.choice([-1.2, 1.2], SUBJECT_COUNT) + 0.3 * z + 0.5 * noise
    visits = rng.negative_binomial(2, 2 / (2 + np.exp(0.5 + 0.3 * x)))
    y = 1.0 * (rng.random(SUBJECT_COUNT) < expit(-1.8 + 0.7 * x + 0.25 * visits + 0.4 * z))
    full = pd.DataFrame({"y": y, "x": x, "visits": visits, "z": z})
    observed = mask_columns(full, ["x"], 1.5 * y * z - 0.8, rng)
    observed = mask_columns(observed, ["visits"], y - z - 1.3, rng)
    truth = {"x": 0.7, "visits": 0.25, "z": 0.4}
    return ValidationSample(full, observed, "y ~ x + visits + z", truth, "binomial")


# The keys appear in configs and result files, and name the random streams.
FURTHER_SCENARIOS: dict[str, SampleGenerator] = {
    "event_counts": simulate_event_counts,
    "grades": simulate_grades,
    "proportion": simulate_proportion,
    "biomarker": simulate_biomarker,
    "two_humps": simulate_bimodal,
}
