"""Plasmode scenarios: random regressions on a real, complete population of NHANES adults.

Every mechanism is missing at random, so valid imputation recovers the full-data coefficients. The
analysis models are working models, as users' are: none holds exactly in the population.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, logit

# The population's columns that are masked together. age, female and ethnicity are never masked.
# The order of these tables' entries determines each seed's scenario.
BLOCKS = {
    "body": ["bmi", "waist", "height", "arm_circumference"],
    "pressure": ["systolic", "diastolic", "pulse"],
    "blood": [
        *("triglycerides", "glucose", "uric_acid", "creatinine", "alt", "albumin"),
        *("hdl", "cholesterol", "hba1c", "white_cells", "haemoglobin"),
    ],
    "diet": ["energy", "sodium", "fibre", "alcohol"],
    "social": ["income_ratio", "education"],
    "history": ["smoker", "diabetes", "hypertension", "arthritis"],
    "wellbeing": ["health", "depression"],
}
_BLOCK_BY_COLUMN = {column: block for block, columns in BLOCKS.items() for column in columns}
_RESPONSES_BY_FAMILY = {
    "gaussian": [
        *("systolic", "hdl", "bmi", "hba1c"),
        *("uric_acid", "haemoglobin", "cholesterol", "triglycerides"),
    ],
    "binomial": ["diabetes", "hypertension", "arthritis", "smoker"],
    # An overdispersed count, and a binary variable for risk ratios.
    "poisson": ["depression", "hypertension"],
}
# Linear and logistic models are the most common analyses.
_FAMILY_PROBABILITIES = {"gaussian": 0.5, "binomial": 0.35, "poisson": 0.15}
# How the first covariate enters the formula. Most analyses have only main effects.
_FORM_PROBABILITIES = {"linear": 0.6, "interaction": 0.25, "square": 0.15}
# Covariates that are log-transformed in half of the formulas.
_SKEWED_COLUMNS = {
    "triglycerides",
    "glucose",
    "creatinine",
    "alt",
    "white_cells",
    "energy",
    "hba1c",
}
_CATEGORICAL_COLUMNS = {"education", "health"}
_BINARY_COLUMNS = set(BLOCKS["history"])
# Missingness depends on nothing, on age, or on the response. Consecutive seeds cycle through these.
_MECHANISMS = ["mcar", "covariates", "response"]
# Item nonresponse in blocks that are otherwise observed.
_CELL_MISSING_PROBABILITY = 0.02
# Bounds the log odds of missingness, so that no subject is almost certain to be masked.
_MAX_Z_SCORE = 2.5


@dataclass(frozen=True)
class PlasmodeScenario:
    """An analysis model and a missingness mechanism.

    `covariates` excludes age and female, which every formula has. `missing_rates` gives each masked
    block's probability of being missing at the mean of the variable that `mechanism` depends on.
    `missingness_coefficients` gives its change in log odds per standard deviation of that variable.
    """

    formula: str
    family: str
    response: str
    covariates: list[str]
    mechanism: str
    missing_rates: dict[str, float]
    missingness_coefficients: dict[str, float]


def make_scenario(seed: int) -> PlasmodeScenario:
    """Return the scenario of `seed`. The response's block is not masked and has no covariate."""
    rng = np.random.default_rng(seed)
    family = _sample_key(_FAMILY_PROBABILITIES, rng)
    response = str(rng.choice(_RESPONSES_BY_FAMILY[family]))
    masked_blocks = [block for block in BLOCKS if block != _BLOCK_BY_COLUMN[response]]
    candidates = [column for block in masked_blocks for column in BLOCKS[block]]
    covariates = rng.choice(candidates, rng.integers(2, 6), replace=False).tolist()
    return PlasmodeScenario(
        formula=_sample_formula(response, covariates, rng),
        family=family,
        response=response,
        covariates=covariates,
        mechanism=_MECHANISMS[seed % len(_MECHANISMS)],
        missing_rates={block: rng.uniform(0.1, 0.4) for block in masked_blocks},
        missingness_coefficients={
            block: rng.choice([-1, 1]) * rng.uniform(0.4, 0.9) for block in masked_blocks
        },
    )


def _sample_key(probabilities: dict[str, float], rng: Generator) -> str:
    return str(rng.choice(list(probabilities), p=list(probabilities.values())))


def _sample_formula(response: str, covariates: list[str], rng: Generator) -> str:
    terms = [_sample_term(column, rng) for column in covariates]
    if covariates[0] not in _CATEGORICAL_COLUMNS:
        form = _sample_key(_FORM_PROBABILITIES, rng)
        if form == "interaction":
            terms.append(f"{terms[0]}:female")
        elif form == "square" and covariates[0] not in _BINARY_COLUMNS:
            terms.append(f"I({terms[0]} ** 2)")
    response_term = f"np.log({response})" if response == "triglycerides" else response
    return f"{response_term} ~ {' + '.join(terms)} + age + female"


def _sample_term(column: str, rng: Generator) -> str:
    if column in _CATEGORICAL_COLUMNS:
        return f"C({column})"
    return f"np.log({column})" if column in _SKEWED_COLUMNS and rng.random() < 0.5 else column


def compute_clipped_z_scores(values: pd.Series) -> pd.Series:
    """Standardize `values` for use as the predictor of a missingness model."""
    return ((values - values.mean()) / values.std()).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)


def draw_sample(
    population: pd.DataFrame, scenario: PlasmodeScenario, row_count: int, rng: Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `row_count` rows of `population`, sampled without replacement, and a masked copy."""
    full = population.sample(row_count, random_state=rng).reset_index(drop=True)
    predictor = full["age" if scenario.mechanism == "covariates" else scenario.response]
    z_scores = 0.0 if scenario.mechanism == "mcar" else compute_clipped_z_scores(predictor)
    observed = full.copy()
    for block, missing_rate in scenario.missing_rates.items():
        log_odds = logit(missing_rate) + scenario.missingness_coefficients[block] * z_scores
        is_block_missing = rng.random(row_count) < expit(log_odds)
        for column in BLOCKS[block]:
            is_cell_missing = rng.random(row_count) < _CELL_MISSING_PROBABILITY
            observed[column] = observed[column].mask(is_block_missing | is_cell_missing)
    return full, observed
