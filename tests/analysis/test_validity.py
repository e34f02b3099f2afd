"""Bias, between-imputation variance and coverage of `regress`, against planted truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import blockmiss as bm
from blockmiss.studies.validation import working_models
from blockmiss.studies.validation.scenarios import SIMULATED_SCENARIOS
from tests.benchmarks.plasmode import fit_reference
from tests.tables import build_dictionary


@pytest.mark.parametrize("name", SIMULATED_SCENARIOS)
def test_each_scenario_is_unbiased_and_has_between_imputation_variance(name):
    samples = [SIMULATED_SCENARIOS[name](np.random.default_rng([3, index])) for index in range(4)]
    truth = pd.Series(samples[0].truth)
    tables = [
        bm.regress(s.observed, s.formula, s.family, m=5).table.loc[truth.index] for s in samples
    ]
    z_scores = np.array([(table["estimate"] - truth) / table["std_error"] for table in tables])
    assert np.abs(z_scores.mean(axis=0)).max() < 3.5 / np.sqrt(len(samples))
    assert np.mean([table["between"] / table["within"] for table in tables]) > 0.05


def test_intervals_cover_and_standard_errors_match_the_sampling_variation():
    """Half of x is missing. Identical imputations would give z-scores with an SD of about 1.6."""
    rng, tables = np.random.default_rng(0), []
    for seed in range(60):
        x, noise = rng.normal(size=(2, 150))
        y = 0.4 * x + noise
        frame = pd.DataFrame({"y": y, "x": np.where(rng.random(150) < expit(y / 2), np.nan, x)})
        tables.append(bm.regress(frame, "y ~ x", m=10, method="glm", seed=seed).table.loc["x"])
    slopes = pd.DataFrame(tables)
    assert ((slopes["lower"] < 0.4) & (slopes["upper"] > 0.4)).mean() >= 0.88
    assert ((slopes["estimate"] - 0.4) / slopes["std_error"]).std() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("name", ["heteroscedastic", "omitted_square", "risk_difference"])
def test_a_working_model_recovers_the_full_data_estimate(name):
    scenario = working_models.MODELS[name]
    full, observed = working_models.draw_sample(name, "response", 8000, np.random.default_rng(1))
    reference = fit_reference(full, scenario)
    table = bm.regress(observed, scenario.formula, scenario.family, m=5).table
    assert abs(table.loc["x", "estimate"] - reference.params["x"]) < 2.5 * reference.bse["x"]


def test_a_slope_that_differs_with_the_survey_weight_survives_imputation():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 4000))
    weights = np.exp(rng.normal(size=4000))
    full = pd.DataFrame({"x": x, "y": (0.5 + 0.5 * np.log(weights)) * x + noise, "w": weights})
    expected = smf.wls("y ~ x", full, weights=weights).fit().params["x"]
    assert expected > smf.ols("y ~ x", full).fit().params["x"] + 0.4
    for column in ("x", "y"):
        observed = full.assign(**{column: full[column].mask(rng.random(4000) < 0.5)})
        dictionary = build_dictionary(w={"role": "weight"})
        row = bm.regress(observed, "y ~ x", m=10, dictionary=dictionary).table.loc["x"]
        assert row["estimate"] == pytest.approx(expected, abs=0.08)
        assert row["between"] > 0.02 * row["within"]
