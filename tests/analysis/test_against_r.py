"""Fits, pooling and survey errors compared with R's on the same data."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import blockmiss as bm
from tests.tables import build_dictionary, needs_r, run_r_program

pytestmark = needs_r

MODELS = {
    "gaussian": ("y", "lm({})"),
    "binomial": ("case", "glm({}, binomial, control = list(epsilon = 1e-14))"),
    "poisson": ("count", "glm({}, poisson, control = list(epsilon = 1e-14))"),
    "cox": ("Surv(time, case)", "coxph({})"),
}


def simulate_cohort(row_count=300):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, row_count))
    linear_predictor = 0.5 * x - 0.3 * x * z
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(list("abc"), row_count),
            "y": linear_predictor + rng.normal(size=row_count),
            "case": 1 * (rng.random(row_count) < expit(linear_predictor)),
            "count": rng.poisson(np.exp(linear_predictor)),
            "time": np.ceil(8 * rng.exponential(np.exp(-linear_predictor))),  # with many ties
            "w": rng.uniform(1, 9, row_count),
            "stratum": np.arange(row_count) % 6,
            "unit": np.arange(row_count) // 6 % 3,
        }
    )


@pytest.mark.parametrize("family", MODELS)
def test_pooled_estimates_and_d1_equal_r_mice(family, tmp_path):
    frame = simulate_cohort().iloc[:, :7]
    frame.loc[:79, "x"] = frame.loc[60:119, "g"] = np.nan
    response, call = MODELS[family]
    result = bm.regress(
        frame, f"{response} ~ x + z + g + x:z", family, m=6, standard_errors="model"
    )
    expected = run_r_program(
        f"""suppressMessages({{library(mice); library(survival)}}); draws <- as.mids(long)
        full <- with(draws, {call.format(f"{response} ~ x + z + g + x:z")})
        result <- summary(pool(full))[c("estimate", "std.error", "df", "p.value")]
        test <- D1(full, with(draws, {call.format(f"{response} ~ x + z + x:z")}))$result
        result <- rbind(result, test[1:4])""",
        tmp_path,
        long=result.draws.long(),
    ).to_numpy()
    np.testing.assert_allclose(result.table.iloc[:, :4], expected[:-1], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(result.test("g").iloc[:4], expected[-1], rtol=1e-6)


@pytest.mark.parametrize("family", MODELS)
def test_design_based_estimates_equal_r_survey(family, tmp_path):
    frame, response = simulate_cohort(), MODELS[family][0]
    roles = build_dictionary(
        w={"role": "weight"}, stratum={"role": "stratum"}, unit={"role": "psu"}
    )
    result = bm.regress(
        frame, formula := f"{response} ~ x + g + x:z", family, m=2, dictionary=roles
    )
    quasi = family if family == "gaussian" else f"quasi{family}"
    call = f"svyglm({formula}, design, family = {quasi}, control = list(epsilon = 1e-14))"
    expected = run_r_program(
        f"""suppressMessages(library(survey))
        design <- svydesign(~unit, strata = ~stratum, weights = ~w, nest = TRUE, data = frame)
        fit <- {f"svycoxph({formula}, design)" if family == "cox" else call}
        result <- cbind(coef(fit), SE(fit), degf(design))""",
        tmp_path,
        frame=frame,
    )
    for table in (result.table, result.complete_cases):
        np.testing.assert_allclose(table.iloc[:, :3], expected, rtol=1e-6)
