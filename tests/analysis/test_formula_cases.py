"""Formulas that are easy to fit wrongly or to reject, each compared with an independent fit."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import blockmiss as bm
from tests.tables import build_dictionary

CASES = Path(__file__).parents[1] / "data" / "cases"


def run_regression(frame, formula, family=None, *, m=2, **options):
    return bm.regress(frame, formula, family, m=m, seed=1, threads=1, **options)


def estimate_coefficients(frame, formula, family=None, **options):
    return run_regression(frame, formula, family, **options).table["estimate"]


def simulate_frame(seed, row_count=400):
    """Return a generator, and a complete frame with y = 0.9 x + N(0, 1)."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    return rng, pd.DataFrame({"x": x, "y": 0.9 * x + rng.normal(size=row_count)})


def simulate_survival_frame(seed):
    """Return x, exponential times with log hazard ratio 0.5, and an event indicator."""
    rng, frame = simulate_frame(seed)
    time = rng.exponential(100 * np.exp(-0.5 * frame["x"]))
    return pd.DataFrame({"x": frame["x"], "time": time, "event": rng.binomial(1, 0.7, len(time))})


def mask_column(frame, column, probability, rng):
    return frame.assign(**{column: frame[column].mask(rng.random(len(frame)) < probability)})


def fit_cox_model(frame):
    return sm.PHReg(frame["time"], frame[["x"]], frame["event"], ties="efron").fit()


def assert_close(actual, expected, atol=0.0, rtol=1e-5):
    np.testing.assert_allclose(actual, expected, rtol, atol)


def assert_same_estimates(actual, reference, atol=1e-7):
    """Compare with a statsmodels fit, whose terms may be in another order."""
    assert_close(np.sort(actual), np.sort(reference.params), atol)


# Stateful transforms.


def test_scaled_incomplete_response_gives_the_correlation():
    rng, frame = simulate_frame(1, 1000)
    frame["y"] = 135 + 7 * frame["y"]
    actual = estimate_coefficients(mask_column(frame, "y", 0.25, rng), "scale(y) ~ scale(x)", m=10)
    assert_close(actual.iloc[1], frame["x"].corr(frame["y"]), atol=0.05)


def test_centered_incomplete_response_matches_the_full_data():
    rng, frame = simulate_frame(2, 1000)
    frame["y"] += 50
    actual = estimate_coefficients(mask_column(frame, "y", 0.25, rng), "center(y) ~ x", m=10)
    assert_close(actual, smf.ols("center(y) ~ x", frame).fit().params, atol=0.1)


def test_columns_that_differ_only_in_symbols_have_separate_transform_states():
    rng, frame = simulate_frame(3)
    frame["positive"], frame["negative"] = 800 + 200 * frame["x"], rng.normal(30, 5, len(frame))
    frame["y"] += 0.1 * frame["negative"]
    reference = smf.ols("y ~ standardize(positive, ddof=1) + standardize(negative, ddof=1)", frame)
    renamed = frame.rename(columns={"positive": "CD4+", "negative": "CD4-"})
    actual = estimate_coefficients(renamed, "y ~ scale(`CD4+`) + scale(`CD4-`)")
    assert_close(actual, reference.fit().params)


@pytest.mark.parametrize("is_ascending", [True, False])
def test_transform_state_comes_from_observed_values_in_any_row_order(is_ascending):
    rng, frame = simulate_frame(36)
    frame["z"] = rng.normal(size=len(frame))
    frame["y"] += frame["z"] * (1 + frame["x"])
    frame = mask_column(frame.sort_values("x", ascending=is_ascending), "x", 0.3, rng)
    actual = run_regression(frame, "y ~ center(x) * z").complete_cases["estimate"]
    assert_close(actual, smf.ols("y ~ center(x) * z", frame.dropna()).fit().params)


# Uncentered terms in the imputation model.


def test_uncentered_interaction_is_not_shrunk():
    rng, frame = simulate_frame(4, 1000)
    frame["treated"], frame["year"] = rng.integers(0, 2, 1000), rng.integers(2010, 2021, 1000)
    frame["y"] += 0.3 * frame["treated"] * (frame["year"] - 2015)
    frame, formula = mask_column(frame, "y", 0.4, rng), "y ~ x + treated * year"
    expected = smf.ols(formula, frame).fit().params["treated:year"]
    assert_close(estimate_coefficients(frame, formula, m=20)["treated:year"], expected, atol=0.03)


def test_uncentered_square_does_not_bias_an_incomplete_covariate():
    rng, frame = simulate_frame(5, 1000)
    frame["year"] = rng.integers(2000, 2021, 1000)
    frame["y"] = frame["x"] + 0.05 * (frame["year"] - 2010) ** 2 + rng.normal(0, 0.5, 1000)
    formula = "y ~ x + year + I(year**2)"
    actual = estimate_coefficients(mask_column(frame, "x", 0.4, rng), formula, m=20)
    assert_close(actual["x"], smf.ols(formula, frame).fit().params["x"], atol=0.05)


def test_uncentered_square_in_a_logistic_model_is_not_shrunk():
    rng = np.random.default_rng(6)
    sodium = rng.normal(140, 3, 2000)
    died = rng.binomial(1, expit(-1.5 + 0.08 * (sodium - 140) ** 2))
    frame = mask_column(pd.DataFrame({"sodium": sodium, "died": died}), "sodium", 0.4, rng)
    formula = "died ~ sodium + I(sodium**2)"
    expected = smf.logit(formula, frame).fit(disp=False).params.iloc[2]
    actual = estimate_coefficients(frame, formula, "binomial", m=20)
    assert_close(actual.iloc[2], expected, atol=0.01)


# The declared order of categories.


def test_polynomial_contrast_follows_the_declared_order():
    rng, frame = simulate_frame(7)
    codes = rng.integers(0, 3, len(frame))
    frame["y"] += codes
    frame["dose"] = pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True)
    expected = smf.ols("y ~ C(dose, Poly)", frame).fit().params
    assert_close(estimate_coefficients(frame, "y ~ C(dose, Poly)"), expected)


def test_comparison_follows_the_declared_order():
    _, frame = simulate_frame(8)
    limits = [-np.inf, -0.5, 0.5, np.inf]
    frame["grade"] = pd.cut(frame.pop("y"), limits, labels=["low", "mid", "high"])
    coded = frame.assign(event=(frame["grade"] >= "mid").astype(int))
    actual = estimate_coefficients(frame, "I(grade >= 'mid') ~ x", "binomial")
    assert_close(actual, smf.logit("event ~ x", coded).fit(disp=False).params)


def test_first_declared_category_is_the_reference():
    rng, frame = simulate_frame(9)
    codes = rng.integers(0, 2, len(frame))
    frame["y"] += codes
    frame["arm"] = pd.Categorical.from_codes(codes, ["placebo", "active"])
    expected = smf.ols("y ~ arm", frame).fit().params["arm[T.active]"]
    assert_close(estimate_coefficients(frame, "y ~ arm")["arm[T.active]"], expected)


# The imputation model of the response.


@pytest.mark.parametrize("mechanism", ["mar", "mcar"])
def test_imputed_counts_respect_the_offset(mechanism):
    rng, frame = simulate_frame(16, 1000)
    frame["population"] = np.exp(rng.normal(8, 1.2, 1000)).round()
    frame["y"] = rng.poisson(frame["population"] * np.exp(-5 + 0.3 * frame["x"]))
    probability = expit(3 * (np.log(frame["population"]) - 8.5)) if mechanism == "mar" else 0.35
    frame = mask_column(frame, "y", probability, rng)
    observed = frame.dropna()
    reference = smf.poisson("y ~ x", observed, exposure=observed["population"]).fit(disp=False)
    actual = estimate_coefficients(frame, "y ~ x + offset(np.log(population))", "poisson", m=10)
    assert_close(actual, reference.params, atol=0.04)


def test_response_that_contains_an_incomplete_covariate_is_unbiased():
    rng = np.random.default_rng(17)
    arm, pre = rng.integers(0, 2, 2000), rng.normal(50, 10, 2000)
    post = 15 + 0.7 * pre - 4 * arm + rng.normal(0, 6, 2000)
    frame = pd.DataFrame({"arm": arm, "pre": pre, "post": post})
    coded = frame.assign(responder=(post < pre - 5).astype(int))
    expected = smf.logit("responder ~ arm + pre", coded).fit(disp=False).params["pre"]
    frame = mask_column(frame, "pre", 0.4, rng)
    actual = estimate_coefficients(frame, "I(post < pre - 5) ~ arm + pre", "binomial", m=10)
    assert_close(actual["pre"], expected, atol=0.012)


def test_indicator_of_the_missing_responses_does_not_stop_the_fit():
    """As in NHEFS, where `censored` is 1 exactly where the weight change is missing."""
    rng = np.random.default_rng(37)
    age, qsmk = rng.integers(25, 75, 1600), rng.binomial(1, 0.25, 1600)
    censored = rng.binomial(1, expit(-5 + 0.03 * age + 0.5 * qsmk))
    change = np.where(censored, np.nan, 9 + 3 * qsmk - 0.16 * age + rng.normal(0, 7, 1600))
    frame = pd.DataFrame({"wt82_71": change, "qsmk": qsmk, "age": age, "censored": censored})
    reference = smf.ols("wt82_71 ~ qsmk + age", frame).fit()
    actual = estimate_coefficients(frame, "wt82_71 ~ qsmk + age", m=10)
    assert ((actual - reference.params).abs() < 0.25 * reference.bse).all()


# Column names.


@pytest.mark.parametrize(
    "name", ["Treatment", "Sum", "Diff", "Poly", "Helmert", "center", "C", "`class`"]
)
def test_column_may_have_the_name_of_a_function_or_keyword(name):
    rng, frame = simulate_frame(18)
    frame["group"] = rng.integers(1, 4, 400) if "class" in name else rng.choice(list("abc"), 400)
    renamed = frame.rename(columns={"group": name.strip("`")})
    actual = estimate_coefficients(renamed, f"y ~ center(x) + C({name})")
    assert_same_estimates(actual, smf.ols("y ~ center(x) + C(group)", frame).fit())


def test_column_may_be_named_intercept():
    rng, frame = simulate_frame(22)
    frame = mask_column(frame, "y", 0.2, rng)
    actual = estimate_coefficients(frame.rename(columns={"x": "Intercept"}), "y ~ Intercept", m=10)
    assert_close(actual, smf.ols("y ~ x", frame).fit().params, atol=0.05)


@pytest.mark.parametrize(("header_form", "formula_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_name_in_another_unicode_normal_form_raises_with_the_cause(header_form, formula_form):
    _, frame = simulate_frame(38)
    header = unicodedata.normalize(header_form, "âge")
    renamed = frame.rename(columns={"x": header})
    with pytest.raises(bm.InputError, match="another Unicode normal form.*Copy the name"):
        run_regression(renamed, unicodedata.normalize(formula_form, "y ~ log(âge + 9)"))
    actual = estimate_coefficients(renamed, f"y ~ log({header} + 9)")
    assert_same_estimates(actual, smf.ols("y ~ np.log(x + 9)", frame).fit())


# Column types.


def test_date_covariate_is_a_number_of_days():
    rng, frame = simulate_frame(23)
    days = rng.integers(0, 1000, len(frame))
    frame["y"] += 0.002 * days
    reference = smf.ols("y ~ x + visit", frame.assign(visit=days)).fit()
    frame["visit"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    table = run_regression(frame, "y ~ x + visit", standard_errors="model").table
    assert_close(table["estimate"].iloc[1:], reference.params.iloc[1:])
    assert_close(table["std_error"].iloc[1:], reference.bse.iloc[1:])


def test_cluster_variable_may_be_a_fixed_effect():
    rng, frame = simulate_frame(25)
    frame["site"] = rng.integers(1, 13, len(frame))
    frame["y"] += rng.normal(size=13)[frame["site"]]
    dictionary = build_dictionary(site={"role": "cluster"})
    actual = estimate_coefficients(frame, "y ~ x + C(site)", dictionary=dictionary)
    assert_close(actual["x"], smf.ols("y ~ x + C(site)", frame).fit().params["x"])


def test_natural_cubic_spline_is_constrained_beside_an_intercept():
    rng, frame = simulate_frame(27)
    frame["z"] = rng.normal(size=len(frame))
    frame["y"] += np.sin(2 * frame["x"]) + 0.5 * frame["z"]
    expected = smf.ols("y ~ z + cr(x, df=4, constraints='center')", frame).fit().params["z"]
    assert_close(estimate_coefficients(frame, "y ~ z + cr(x, df=4)")["z"], expected)


def test_natural_cubic_spline_is_constrained_within_a_category():
    rng, frame = simulate_frame(27)
    frame = frame.assign(z=rng.normal(size=len(frame)), g=np.arange(len(frame)) % 2)
    expected = smf.ols("y ~ z + C(g) + C(g):cr(x, df=3, constraints='center')", frame).fit()
    actual = estimate_coefficients(frame, "y ~ z + C(g) + C(g):cr(x, df=3)")
    assert_close(actual["z"], expected.params["z"])
    with pytest.raises(bm.InputError, match="constraints='center'"):
        run_regression(frame, "y ~ C(g) + C(g):cr(x, df=3) + z:cr(x, df=3)")


# Survival responses.


@pytest.mark.parametrize("event", ["1", "event"])
def test_survival_without_censoring_equals_statsmodels(event):
    frame = simulate_survival_frame(21).assign(event=1)
    actual = estimate_coefficients(frame, f"Surv(time, {event}) ~ x")
    assert_same_estimates(actual, fit_cox_model(frame))


def test_survival_time_may_be_a_timedelta():
    frame = simulate_survival_frame(24)
    frame["time"] = np.ceil(frame["time"])
    durations = frame.assign(time=pd.to_timedelta(frame["time"], "D"))
    actual = estimate_coefficients(durations, "Surv(time, event) ~ x")
    assert_same_estimates(actual, fit_cox_model(frame))


def test_administrative_censoring_time_is_not_a_missing_code():
    rng, frame = simulate_frame(30)
    frame["event"] = rng.binomial(1, expit(-1 + frame["x"]))
    frame["time"] = np.where(frame["event"] == 1, rng.integers(1, 31, len(frame)), 365)
    actual = estimate_coefficients(frame, "Surv(time, event) ~ x")
    assert_same_estimates(actual, fit_cox_model(frame))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, event) ~ x", "no events"),
        ("Surv(time, 1) ~ x:np.log(time)", "response time is also on the right"),
        ("Surv(time, 2) ~ x", "must be a column, or 1"),
    ],
)
def test_invalid_survival_model_raises_with_the_cause(formula, message):
    with pytest.raises(bm.InputError, match=message):
        run_regression(simulate_survival_frame(32).assign(event=0), formula)


# Expressions.


@pytest.fixture(scope="module")
def cohort():
    rng, frame = simulate_frame(28)
    frame["a"], frame["b"] = rng.random((2, 400)) < 0.6
    frame["age"], frame["k"] = rng.integers(20, 81, 400), rng.integers(1, 4, 400)
    frame["bmi"], frame["group"] = rng.normal(28, 4, 400), rng.choice(["low", "mid", "high"], 400)
    frame["rank"] = pd.Categorical(frame["k"], [3, 2, 1], ordered=True)
    frame["band"] = np.where(frame["age"] > 50, "(50, 80]", "`young` :)")
    frame["hba1c"] = (rng.integers(50, 66, 400) / 10).astype("float32")
    return frame.assign(change=-frame["hba1c"])


@pytest.mark.parametrize(
    ("term", "compute_column"),
    [
        ("C(np.where(bmi > 30, 'obese', 'lean'))", lambda frame: frame["bmi"] > 30),
        ("I(a & b)", lambda frame: frame["a"] & frame["b"]),
        ("I((x > 0) & ~a)", lambda frame: (frame["x"] > 0) & ~frame["a"]),
        ("I((age - 50)**2)", lambda frame: (frame["age"] - 50) ** 2),
        ("exp(a)", lambda frame: np.exp(1.0 * frame["a"])),
        ("np.add(a, b)", lambda frame: 1 * frame["a"] + 1 * frame["b"]),
        ("np.isin(k, ['1', 2])", lambda frame: frame["k"] < 3),
        ("I(band == '(50, 80]')", lambda frame: frame["age"] > 50),
        ("I(band == '`young` :)')", lambda frame: frame["age"] <= 50),
        ("I(hba1c >= 5.7)", lambda frame: frame["hba1c"] > 5.65),
        ("I(change <= -5.7)", lambda frame: frame["hba1c"] > 5.65),
        ("np.isin(hba1c, [5.7, 6])", lambda frame: (10 * frame["hba1c"]).round().isin([57, 60])),
    ],
)
def test_expression_equals_its_precomputed_column(cohort, term, compute_column):
    reference = smf.ols("y ~ column", cohort.assign(column=1.0 * compute_column(cohort))).fit()
    assert_close(estimate_coefficients(cohort, f"y ~ {term}"), reference.params, 1e-10, rtol=0)


def test_raw_polynomial_terms_are_numbered_by_degree(cohort):
    actual = estimate_coefficients(cohort, "y ~ poly(x, 2, raw=True)")
    names = [f"poly(x, 2, raw=True)[{degree}]" for degree in (2, 1)]
    assert_close(actual[names], np.polyfit(cohort["x"], cohort["y"], 2)[:2])


def test_chained_comparison_raises_and_the_advised_form_is_fitted():
    _, frame = simulate_frame(33)
    with pytest.raises(bm.InputError, match=r"I\(\(0 < x\) & \(x < 2\)\)"):
        run_regression(frame, "I(0 < y < 2) ~ x", "binomial")
    coded = frame.assign(event=frame["y"].between(0, 2, "neither").astype(int))
    actual = estimate_coefficients(frame, "I((0 < y) & (y < 2)) ~ x", "binomial")
    assert_same_estimates(actual, smf.logit("event ~ x", coded).fit(disp=False))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("I((age - 50)^2)", r"I\(x \*\* 2\)"),
        ("I(x > 0 & a)", "each comparison in parentheses"),
        ("I(a & b == 0)", "each comparison in parentheses"),
        ("I(k == 1 | 2)", "each comparison in parentheses"),
        ("I(~(1 * a))", "take comparisons in parentheses"),
        ("I(a + b)", r"1 \* a \+ 1 \* b"),
        ("I(a - b)", r"1 \* a"),
        ("(age - 1) * x", r"I\(x - 1\)"),
        ("x:(1 + k)", r"I\(x - 1\)"),
        ("x + (age - 1)", r"I\(x - 1\)"),
        ("x:age:x", "would be fitted as x"),
        ("age * (a + age)", "would be fitted as age"),
        ("bmi / age", r"I\(x / z\)"),
        ("x + (age > 50)", r"I\(age > 50\)"),
        ("log(bmi, 10)", "takes 1 positional argument"),
        ("np.maximum(x, 0, bmi / 30)", "takes 2 positional arguments"),
        ("np.greater(group, 'low')", "could not convert string"),
        ("np.where(group, x, 0)", "could not convert string"),
        ("np.isin(k, age // 10)", "only the first argument"),
        ("I([x, age])", "only constants"),
        ("I(rank > 1)", "declared order of 'rank'"),
        ("poly(x, 2, raw=TRUE)", "True and False"),
        ("C(group, levels=['low', 'mid'])", "omits the observed level 'high'"),
    ],
)
def test_term_that_would_be_misread_raises_with_advice(cohort, terms, message):
    with pytest.raises(bm.InputError, match=message):
        run_regression(cohort, f"y ~ {terms}")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("log(t) + log(t)^2", "without its exponent"),
        ("offset(t):b", "offset has no coefficient"),
        ("2:t", "constant 2 is not a term"),
    ],
)
def test_term_that_would_be_dropped_raises(terms, message):
    with pytest.raises(bm.InputError, match=message):
        run_regression(bm.read_table(CASES / "formula_names.csv", id="id"), f"y ~ {terms}")
