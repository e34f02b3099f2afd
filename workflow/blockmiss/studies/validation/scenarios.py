"""Thirteen simulated scenarios. All values are missing at random, except z in `talk`."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from blockmiss.numerics.arrays import Float64Array
from blockmiss.studies.validation.sample import SampleGenerator, ValidationSample, mask_columns

# The sample size of the talk's small simulation, shared by the scenarios.
SUBJECT_COUNT = 1000


def _simulate_linear_outcome(x: Float64Array, z: Float64Array, rng: Generator) -> ValidationSample:
    """Simulate y = 1 + x + 0.5 z + noise, and mask x more often where y is high."""
    y = 1 + x + 0.5 * z + rng.standard_normal(SUBJECT_COUNT)
    full = pd.DataFrame({"y": y, "x": x, "z": z})
    observed = mask_columns(full, ["x"], 0.8 * (full["y"] - 1) - 0.3, rng)
    return ValidationSample(full, observed, "y ~ x + z", {"Intercept": 1, "x": 1, "z": 0.5})


def _append_to_x_block(sample: ValidationSample, **columns: Float64Array) -> ValidationSample:
    """Return `sample` with further `columns`, which are missing wherever x is."""
    is_missing = sample.observed["x"].isna()
    masked = {name: np.where(is_missing, np.nan, values) for name, values in columns.items()}
    return replace(
        sample, full=sample.full.assign(**columns), observed=sample.observed.assign(**masked)
    )


def simulate_talk(rng: Generator) -> ValidationSample:
    """Two thirds of x are missing, with a probability that depends strongly on y."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    sample = _simulate_linear_outcome(0.25 * z + noise, z, rng)
    observed = mask_columns(sample.full, ["x"], 2 * sample.full["y"] - 0.7, rng)
    observed = mask_columns(observed, ["z"], -0.7 - 0.7 * sample.full["x"], rng)
    return replace(sample, observed=observed)


def simulate_skewed(rng: Generator) -> ValidationSample:
    """x is right-skewed, and is missing most often in its upper tail."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    return _simulate_linear_outcome(0.25 * z + np.exp(0.7 * noise) - 1.28, z, rng)


def simulate_curved(rng: Generator) -> ValidationSample:
    """x is quadratic in z."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    return _simulate_linear_outcome(z**2 - 1 + 0.5 * noise, z, rng)


def simulate_many_zeros(rng: Generator) -> ValidationSample:
    """x is semicontinuous, and zero for over half of the subjects."""
    z, noise, propensity = rng.standard_normal((3, SUBJECT_COUNT))
    x = np.where(z + propensity > 0.2, np.exp(0.3 * z + 0.5 * noise), 0)
    return _simulate_linear_outcome(x, z, rng)


def simulate_interaction(rng: Generator) -> ValidationSample:
    """The analysis model has an interaction of the incomplete x with z."""
    z, noise, error = rng.standard_normal((3, SUBJECT_COUNT))
    x = 0.3 * z + noise
    full = pd.DataFrame({"y": 1 + x + 0.5 * z + 0.7 * x * z + error, "x": x, "z": z})
    observed = mask_columns(full, ["x"], 0.5 * (full["y"] - 1) - 0.4, rng)
    return ValidationSample(full, observed, "y ~ x * z", {"x": 1, "z": 0.5, "x:z": 0.7})


def simulate_square(rng: Generator) -> ValidationSample:
    """The analysis model has the square of the incomplete x."""
    z, noise, error = rng.standard_normal((3, SUBJECT_COUNT))
    x = 0.3 * z + noise
    full = pd.DataFrame({"y": 0.5 * (x + x**2 + z) + error, "x": x, "z": z})
    observed = mask_columns(full, ["x"], 0.5 * full["y"] - 0.7, rng)
    truth = {"x": 0.5, "I(x ** 2)": 0.5, "z": 0.5}
    return ValidationSample(full, observed, "y ~ x + I(x ** 2) + z", truth)


def simulate_logistic(rng: Generator) -> ValidationSample:
    """A logistic model with an interaction of two incomplete variables."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    x = 0.4 * z + noise
    b = 1.0 * (rng.random(SUBJECT_COUNT) < expit(z - 0.5))
    y = 1.0 * (rng.random(SUBJECT_COUNT) < expit(-1 + x + b + 0.5 * z - x * b))
    full = pd.DataFrame({"y": y, "x": x, "b": b, "z": z})
    observed = mask_columns(full, ["x"], y + z - 1, rng)
    observed = mask_columns(observed, ["b"], y - z - 1.5, rng)
    truth = {"x": 1, "b": 1, "z": 0.5, "x:b": -1}
    return ValidationSample(full, observed, "y ~ x * b + z", truth, "binomial")


def simulate_survival(rng: Generator) -> ValidationSample:
    """A Cox model with Weibull event times, in which x is missing more often after an event."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    x = 0.4 * z + noise
    event_time = rng.weibull(0.7, SUBJECT_COUNT) * np.exp(-(x + 0.5 * z) / 0.7)
    censoring_time = rng.uniform(0, 3, SUBJECT_COUNT)
    time = np.fmin(event_time, censoring_time)
    full = pd.DataFrame({"time": time, "died": 1.0 * (event_time < censoring_time), "x": x, "z": z})
    observed = mask_columns(full, ["x"], full["died"] + z - 1, rng)
    return ValidationSample(full, observed, "Surv(time, died) ~ x + z", {"x": 1, "z": 0.5}, "cox")


def simulate_null_category(rng: Generator) -> ValidationSample:
    """A categorical covariate with no effect, for which improper imputation finds one."""
    z, error = rng.standard_normal((2, SUBJECT_COUNT))
    full = pd.DataFrame({"y": 0.5 * z + error, "c": rng.choice(list("abc"), SUBJECT_COUNT), "z": z})
    observed = mask_columns(full, ["c"], 0.0, rng)
    return ValidationSample(full, observed, "y ~ c + z", {"c[T.b]": 0, "c[T.c]": 0})


def simulate_two_units(rng: Generator) -> ValidationSample:
    """The table also has x in another unit, rounded, and missing wherever x is."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    x = 0.25 * z + noise
    return _append_to_x_block(_simulate_linear_outcome(x, z, rng), x_si=(0.0555 * x).round(3))


def simulate_items_and_total(rng: Generator) -> ValidationSample:
    """x is the sum of four items, which are missing wherever x is."""
    z, noise = rng.standard_normal((2, SUBJECT_COUNT))
    items = 0.3 * (0.25 * z + noise) + 0.25 * rng.standard_normal((4, SUBJECT_COUNT))
    sample = _simulate_linear_outcome(items.sum(axis=0), z, rng)
    return _append_to_x_block(sample, **{f"item{index}": item for index, item in enumerate(items)})


def simulate_weak_among_many(rng: Generator) -> ValidationSample:
    """Each of 40 auxiliary variables predicts x better than y does, in 500 subjects."""
    factor, noise, error = rng.standard_normal((3, 500))
    auxiliaries = pd.DataFrame(0.6 * factor[:, None] + 0.8 * rng.standard_normal((500, 40)))
    x = 0.6 * factor + 0.8 * noise
    full = auxiliaries.add_prefix("a").assign(x=x, y=0.15 * x + error)
    return ValidationSample(full, mask_columns(full, ["x"], 0.0, rng), "y ~ x", {"x": 0.15})


def simulate_needs_auxiliary(rng: Generator) -> ValidationSample:
    """The missingness of y depends on an auxiliary variable that is not in the formula."""
    x, error, noise = rng.standard_normal((3, SUBJECT_COUNT))
    auxiliaries = pd.DataFrame(rng.standard_normal((SUBJECT_COUNT, 10))).add_prefix("a")
    full = auxiliaries.assign(x=x, y=1 + 0.5 * x + error, a3=error + 0.7 * noise)
    observed = mask_columns(full, ["y"], 1.2 * full["a3"] + x - 0.3, rng)
    return ValidationSample(full, observed, "y ~ x", {"Intercept": 1, "x": 0.5})


# The keys appear in configs and result files, and name the random streams.
SIMULATED_SCENARIOS: dict[str, SampleGenerator] = {
    "talk": simulate_talk,
    "skewed": simulate_skewed,
    "curved": simulate_curved,
    "many_zeros": simulate_many_zeros,
    "interaction": simulate_interaction,
    "square": simulate_square,
    "logistic": simulate_logistic,
    "survival": simulate_survival,
    "null_category": simulate_null_category,
    "two_units": simulate_two_units,
    "items_and_total": simulate_items_and_total,
    "weak_among_many": simulate_weak_among_many,
    "needs_auxiliary": simulate_needs_auxiliary,
}
