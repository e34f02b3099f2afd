import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import blockmiss as bm
from blockmiss.analysis.sensitivity import build_shift
from blockmiss.data.evaluation import evaluate_imputation

SUBJECT_COUNT = 20_000


def test_true_shift_of_a_continuous_variable_recovers_the_coefficient():
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=SUBJECT_COUNT)
    is_missing = rng.random(SUBJECT_COUNT) < 0.1 + 0.4 * treated
    full = pd.DataFrame(
        {"treated": treated, "y": treated + rng.normal(size=SUBJECT_COUNT) - 1.5 * is_missing}
    )
    result = bm.regress(full.assign(y=full["y"].mask(is_missing)), "y ~ treated", m=5)
    coefficients = result.sensitivity("y", [0, -1.5]).query("term == 'treated'")["estimate"]
    expected = np.polyfit(treated, full["y"], 1)[0]
    assert abs(coefficients.iloc[1] - expected) < 0.04 < 0.5 < abs(coefficients.iloc[0] - expected)
    assert coefficients.iloc[0] == pytest.approx(result.table.loc["treated", "estimate"])


def test_true_log_odds_shift_recovers_the_coefficient():
    rng = np.random.default_rng(1)
    x = rng.normal(size=SUBJECT_COUNT)
    is_missing = rng.random(SUBJECT_COUNT) < expit(2 * x - 0.5)
    full = pd.DataFrame(
        {"x": x, "y": rng.random(SUBJECT_COUNT) < expit(0.5 * x - 1 + 1.5 * is_missing)}
    )
    expected = bm.regress(full, "y ~ x", "binomial", m=2).table.loc["x", "estimate"]
    result = bm.regress(
        full.assign(y=(1.0 * full["y"]).mask(is_missing)), "y ~ x", "binomial", m=10
    )
    coefficients = result.sensitivity("y", [0, 1.5]).query("term == 'x'")["estimate"]
    assert coefficients.iloc[0] == pytest.approx(result.table.loc["x", "estimate"])
    assert abs(coefficients.iloc[1] - expected) < 0.07 < 0.3 < abs(coefficients.iloc[0] - expected)


def test_a_complete_variable_cannot_be_shifted():
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(60, 2)), columns=["x", "y"])
    frame.loc[:9, "x"] = np.nan
    with pytest.raises(bm.InputError, match="'y' cannot be shifted.*: x"):
        bm.regress(frame, "y ~ x", m=2).sensitivity("y")


@pytest.fixture
def staged_cohort():
    rng = np.random.default_rng(2)
    stage, dose = rng.integers(1, 9, size=400), 5 + rng.lognormal(size=400)
    frame = pd.DataFrame({"stage": stage, "dose": dose, "y": stage + rng.normal(size=400)})
    frame = frame.assign(stage=frame["stage"].mask(rng.random(400) < 0.1))
    frame.loc[::4, "dose"] = np.nan
    return frame


def test_shift_beyond_the_domain_of_a_term_drops_no_subject(staged_cohort):
    result = bm.regress(staged_cohort, "y ~ stage + np.sqrt(40 - dose)", m=2)
    encoded, imputed = result.draws.encoded, result.draws.result.imputations[0]
    shift = build_shift(result.model, encoded, "dose", imputed, np.random.default_rng(0))
    assert (
        result.model.compute_arrays(evaluate_imputation(encoded, shift(100))).is_included.sum()
        == 400
    )


def test_numeric_column_in_c_is_treated_as_categorical(staged_cohort):
    result = bm.regress(staged_cohort, "y ~ C(stage) + dose", m=2)
    with pytest.raises(bm.InputError, match="'stage' cannot be shifted"):
        result.sensitivity("stage")
    assert result.test("stage").equals(result.test("C(stage)"))
