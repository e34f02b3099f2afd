"""Simulated tables with and without skip patterns."""

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import zscore

from blockmiss.data.detection.skips import find_skip_patterns
from blockmiss.data.encoding import encode_columns
from blockmiss.data.rules import RuleGraph
from blockmiss.data.table import Table


def encode_frame(frame):
    return encode_columns(Table.from_frame(frame))[0]


def detect_patterns(data):
    """Return the conditions under which each variable is skipped."""
    patterns_by_name = find_skip_patterns(data, RuleGraph({}), data.names)
    return {
        name: [pattern.skip_condition for pattern in patterns]
        for name, patterns in patterns_by_name.items()
    }


def simulate_cohort(seed, subject_count, coefficient):
    """Five questions without skips, each missing by a logistic model of one covariate.

    `coefficient` is the log odds ratio per SD of the covariate, so 0 gives an MCAR table.
    """
    rng = np.random.default_rng(seed)
    covariates = {
        "normal": rng.normal(size=subject_count),
        "income": rng.lognormal(0, 0.5, subject_count),
        "age": rng.integers(20, 80, subject_count),
        "score": rng.binomial(6, 0.5, subject_count),
        "sex": rng.integers(2, size=subject_count),
    }
    level_count = rng.choice([5, 50, 400, 800])
    frame = pd.DataFrame(covariates)
    frame["site"] = pd.Categorical(rng.integers(level_count, size=subject_count))
    for name, covariate in covariates.items():
        log_odds = rng.uniform(-2, 2) + rng.choice([-1, 1]) * coefficient * zscore(covariate)
        is_missing = rng.random(subject_count) < expit(log_odds)
        frame[f"by_{name}"] = np.where(is_missing, np.nan, rng.normal(size=subject_count))
    return frame


def simulate_age_limit(seed, subject_count, exception_rate):
    """Adults answer with probability 0.8, and children with `exception_rate` times that."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(0, 60, subject_count).round(1)
    is_answered = rng.random(subject_count) < 0.8 * np.where(age < 18, exception_rate, 1)
    answer = np.where(is_answered, rng.normal(size=subject_count), np.nan)
    return pd.DataFrame({"age": age, "answer": answer})


def simulate_block_table(subject_count=9000, block_size=105):
    """A complete block, and three that are 30% to 80% missing at random given its variables."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(subject_count, 4 * block_size))
    for block, intercept in enumerate((-1, 0, 1.5), start=1):
        columns = values[:, block * block_size : (block + 1) * block_size]
        columns[rng.random(subject_count) < expit(intercept + values[:, block])] = np.nan
        columns[rng.random(columns.shape) < 0.02] = np.nan
    return pd.DataFrame(values).add_prefix("x")
