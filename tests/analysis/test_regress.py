"""`regress`, and imputations that are compatible with its formula."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import blockmiss as bm
from blockmiss.studies.validation.scenarios import SIMULATED_SCENARIOS
from tests.tables import (
    REAL_DATA_DIRECTORY,
    build_dictionary,
    needs_real_data,
    simulate_factor_table,
)


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 400))
    columns = {"x": x, "z": z, "size": np.exp(x / 2 + noise), "g": rng.choice(list("abc"), 400)}
    columns |= {"grade": rng.integers(1, 4, 400), "flag": z > noise, "y": x + z + noise}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * g + I(z ** 2)",
        "np.log(size) ~ C(grade) * g + flag",
        "y ~ 0 + g + g:x",
        "y ~ C(g, Treatment('b')) + I(x > 0) + center(z)",
        "y ~ I((g == 'a') * x) + np.sqrt(size)",
    ],
)
def test_complete_data_fit_equals_statsmodels(cohort, formula):
    actual = bm.regress(cohort, formula, m=2, standard_errors="model")
    expected = smf.ols(formula, cohort).fit()
    assert set(actual.table.index) == set(expected.params.index)
    table = actual.complete_cases.loc[expected.params.index]
    np.testing.assert_allclose(table["estimate"], expected.params, atol=1e-9)
    np.testing.assert_allclose(table[["lower", "upper"]], expected.conf_int(), atol=1e-9)


def test_splines_offsets_and_quoted_names_work_with_missing_values(cohort):
    rng = np.random.default_rng(1)
    cohort["31-0.0"] = rng.poisson(cohort["size"] * np.exp(0.5 * cohort["z"] + np.sin(cohort["x"])))
    formula = "`31-0.0` ~ bs(x, df=4) + z + offset(np.log(size))"
    result = bm.regress(cohort.assign(x=cohort["x"].mask(cohort.index < 99)), formula, "poisson")
    assert result.table.loc["z", "rate_ratio"] == pytest.approx(np.exp(0.5), abs=0.12)
    assert len(result.table) == 6


def compute_standardized_errors(name, replicate_count, pool_fits):
    cases = [
        SIMULATED_SCENARIOS[name](np.random.default_rng([3, index]))
        for index in range(replicate_count)
    ]
    tables = [pool_fits(case).loc[list(case.truth)] for case in cases]
    errors = np.array([table["estimate"] - list(cases[0].truth.values()) for table in tables])
    return errors / np.array([table["std_error"] for table in tables])


@pytest.mark.parametrize("name", ["two_units", "items_and_total", "weak_among_many"])
@pytest.mark.parametrize("method", ["siims", "glm", "pmm"])
def test_imputation_without_a_formula_preserves_joint_and_weak_associations(name, method):
    def pool_fits(case):
        draws = bm.multiply_impute(case.observed, method, iterations=5)
        return bm.pool(smf.ols(case.formula, table).fit() for table in draws)

    assert np.abs(compute_standardized_errors(name, 5, pool_fits).mean(axis=0)).max() < 1.8


@pytest.mark.parametrize("kind", ["number", "skewed", "binary", "ordered", "category"])
def test_between_imputation_variance_reflects_parameter_uncertainty(kind):
    """The SD of the mean of 2,000 imputed values equals the standard error of the 60 observed."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=2060)
    x = {
        "number": z,
        "skewed": np.exp(z / 2),
        "binary": 1.0 * (z > 0),
        "ordered": np.digitize(z, [-0.7, 0, 0.7]),
        "category": np.array(list("abc"))[np.digitize(z, [-0.4, 0.4])],
    }[kind]
    frame = pd.DataFrame({"x": pd.Series(x)[:60], "other": pd.Series(rng.normal(size=2060))})
    score = (lambda column: column.dropna() == "a") if kind == "category" else pd.Series.dropna
    means = [score(table["x"]).mean() for table in bm.multiply_impute(frame, "glm", m=150)]
    assert np.std(means) == pytest.approx(score(frame["x"]).sem(), rel=0.25)


def test_regress_and_multiply_impute_impute_the_same_required_variables():
    case = SIMULATED_SCENARIOS["needs_auxiliary"](np.random.default_rng(0))
    frame = case.observed.assign(a7=lambda table: table["a7"].mask(table.index < 50))
    result = bm.regress(frame, case.formula, m=3, seed=4)
    draws = bm.multiply_impute(frame, formula=case.formula, m=3, seed=4)
    pd.testing.assert_frame_equal(draws[2], result.draws[2])
    assert result.auxiliaries == ["a3"]
    assert draws[0].isna().sum()[["y", "a7"]].tolist() == [0, 50]
    assert "does not need it" in draws.events.set_index("variable").loc["a7", "reason"]
    assert "Auxiliary variables: a3" in str(result)


def test_underdetermined_table_raises_with_the_options():
    frame = simulate_factor_table(90, 60)[1]
    with pytest.raises(bm.InputError, match="`formula`.*`analysis`.*`k`"):
        bm.multiply_impute(frame)
    assert len(bm.multiply_impute(frame, "glm", m=1, iterations=1, k=4).predictors["x0"]) == 4


def test_learner_and_predictors_can_be_set_per_variable(cohort):
    frame = cohort.mask(np.random.default_rng(0).random(cohort.shape) < 0.1)
    draws = bm.multiply_impute(frame, learners={"x": "pmm"}, predictors={"x": ["g", "y"]}, m=2)
    assert (draws.learners["x"], draws.predictors["x"]) == ("pmm", ["g", "y"])
    assert set(draws[0]["x"]) == set(frame["x"].dropna())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ xx", None, "Did you mean 'x'"),
        ("y + x", None, "no `~`"),
        ("y ~ np.log(x)", None, "not finite"),
        ("g ~ x", None, "not a number"),
        ("grade ~ x", "binomial", "must have two"),
        ("y ~ x", "poisson", "negative"),
        ("y ~ x", "cox", "Surv"),
        ("y ~ x + I(2 * x)", None, r"'I\(2 \* x\)' has no estimate"),
        ("I(x > 0) ~ x", "binomial", "would predict it from itself"),
        ("I(y > 0) ~ y_copy", "binomial", "predicts the response perfectly"),
        ("y ~ open('x')", None, "cannot call 'open'"),
        ("y ~ np.load(x)", None, "cannot use"),
    ],
)
def test_invalid_model_raises_with_the_cause(cohort, formula, family, message):
    with pytest.raises(bm.InputError, match=message):
        bm.regress(cohort.assign(y_copy=cohort["y"]), formula, family, m=2)


def test_result_names_the_event_of_a_response_coded_one_and_two(cohort):
    probabilities = expit(cohort["x"])
    cohort["ill"] = np.where(np.random.default_rng(1).random(400) < probabilities, 2, 1)
    result = bm.regress(cohort, "ill ~ x", "binomial", m=2)
    assert result.table.loc["x", "odds_ratio"] > 1.8
    assert "The event is ill = 2" in str(result)


@needs_real_data
@pytest.mark.parametrize("method", ["siims", "glm", "pmm", "cart", "mice_forest", "forest", "bart"])
def test_imputed_weight_follows_reported_weight(method):
    frame = bm.read_table(REAL_DATA_DIRECTORY / "formats/selfreport.xlsx")
    # R's mice gives 0.94 to 0.95 with its random forest, which `mice_forest` reimplements.
    dictionary = build_dictionary(**{name: {"only_if": "always"} for name in ("hm", "wm", "bm")})
    completed = bm.multiply_impute(frame, method, m=1, iterations=5, dictionary=dictionary)[0]
    assert completed["wm"][frame["wm"].isna()].corr(frame["wr"]) > (
        0.93 if method == "mice_forest" else 0.95
    )


@pytest.mark.parametrize("levels", [("living", "dead"), ("control", "case"), ("No", "Yes")])
def test_event_level_is_inferred_from_text_regardless_of_sort_order(levels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = pd.DataFrame({"x": x, "y": np.array(levels)[1 * (x + rng.logistic(size=300) > 0)]})
    assert bm.regress(frame, "y ~ x", "binomial", m=2).table.loc["x", "lower"] > 0
    with pytest.raises(bm.InputError, match="Say which is the event"):
        bm.regress(frame.replace(levels, ["red", "blue"]), "y ~ x", "binomial", m=2)


@pytest.mark.parametrize("terms", ["x + x^2", "x + x ** 2", "I(x^2)", "factor(x)"])
def test_r_syntax_raises_with_the_supported_syntax(terms):
    with pytest.raises(bm.InputError, match=r"is written (I|C)\(x"):
        bm.regress(pd.DataFrame({"x": range(30), "y": range(30)}), f"y ~ {terms}")


@pytest.mark.parametrize("formula", [None, "y ~ x + w"])
def test_jointly_missing_duplicates_condition_on_a_later_variable(formula):
    """The chain starts without w, and only a joint draw can move the copies from there."""
    rng = np.random.default_rng(0)
    x, noise, error = rng.normal(size=(3, 1500))
    full = pd.DataFrame({"x": x, "x_si": 0.0555 * x + noise / 2000, "y": error})
    full["w"] = x + rng.normal(0, 0.5, 1500)
    observed, is_missing = full.copy(), rng.random(1500) < 0.3
    observed.loc[is_missing, ["x", "x_si"]] = observed.loc[rng.random(1500) < 0.4, "w"] = np.nan
    draws = bm.multiply_impute(observed, formula=formula, analysis=["x_si"], m=2)
    assert draws[0]["x"][is_missing & observed["w"].notna()].corr(full["w"]) > 0.8


def test_a_date_is_rejected_as_a_survival_time():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=80), "D")
    end = start + pd.to_timedelta(rng.integers(1, 900, size=80), "D")
    frame = pd.DataFrame({"start": start, "end": end, "died": np.arange(80) % 2})
    frame["x"] = rng.normal(size=80)
    with pytest.raises(bm.InputError, match=r"'end' is a date.*Surv\(end - start, event\)"):
        bm.regress(frame, "Surv(end, died) ~ x", m=2)
    actual = bm.regress(frame, "Surv(end - start, died) ~ x", m=2).table
    expected = bm.regress(frame.assign(days=(end - start).days), "Surv(days, died) ~ x", m=2).table
    pd.testing.assert_frame_equal(actual, expected)


def test_a_linear_model_of_ones_and_twos_keeps_their_values():
    frame = pd.DataFrame({"y": 1 + (np.arange(40) % 4 == 0)})
    assert bm.regress(frame, "y ~ 1", m=2).table["estimate"].iloc[0] == pytest.approx(1.25)
