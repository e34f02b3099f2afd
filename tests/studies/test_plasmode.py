"""The plasmode and working-model scenarios mask values as they declare."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import logit
from scipy.stats import zscore

from blockmiss import InputError
from blockmiss.studies.validation import plasmode, working_models


def fit_missingness_model(is_missing, predictor):
    """Return the intercept and the coefficient of the standardized, clipped `predictor`."""
    design = sm.add_constant(zscore(predictor.to_numpy()).clip(-2.5, 2.5))
    return sm.Logit(is_missing.to_numpy(float), design).fit(disp=False).params


@pytest.mark.parametrize(("seed", "mechanism"), [(0, "mcar"), (1, "covariates"), (2, "response")])
def test_plasmode_blocks_follow_the_declared_missingness_model(seed, mechanism):
    rng = np.random.default_rng(0)
    columns = ["age", "female", *(name for block in plasmode.BLOCKS.values() for name in block)]
    population = pd.DataFrame(rng.normal(size=(30_000, len(columns))), columns=columns)
    scenario = plasmode.make_scenario(seed)
    full, observed = plasmode.draw_sample(population, scenario, 20_000, rng)

    assert scenario.mechanism == mechanism
    assert observed[["age", "female", scenario.response]].notna().all(axis=None)
    pd.testing.assert_frame_equal(observed.fillna(full), full)
    predictor = full["age" if mechanism == "covariates" else scenario.response]
    for block, missing_rate in scenario.missing_rates.items():
        is_missing = observed[plasmode.BLOCKS[block]].isna().all(axis=1)
        coefficient = 0 if mechanism == "mcar" else scenario.missingness_coefficients[block]
        expected = [logit(missing_rate), coefficient]
        assert fit_missingness_model(is_missing, predictor) == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize(("mechanism", "coefficient"), [("mcar", 0), ("response", 0.8)])
def test_working_model_missingness_depends_on_the_mechanism(mechanism, coefficient):
    rng = np.random.default_rng(0)
    full, observed = working_models.draw_sample("omitted_square", mechanism, 20_000, rng)
    actual = fit_missingness_model(observed["x"].isna(), full["y"])
    assert actual == pytest.approx([-0.4, coefficient], abs=0.06)


def test_unknown_mechanism_raises_input_error():
    with pytest.raises(InputError, match="mechanism='mar'"):
        working_models.draw_sample("omitted_square", "mar", 10, np.random.default_rng(0))
