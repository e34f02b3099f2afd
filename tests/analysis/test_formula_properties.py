"""Seeded properties of `regress`: random formulas, invariances and robust standard errors."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import blockmiss as bm
from blockmiss.data.evaluation import evaluate_imputation

ROW_COUNT = 240
NUMERIC_FACTORS = [
    *("{x}", "{x}", "{x}", "I({x} ** 2)", "np.exp({x} / 4)", "np.log(size)", "np.sqrt(size)"),
    *("center({x})", "standardize({x})", "center(np.log(size))", "I(center({x}) ** 2)"),
    *("bs({x}, df=3)", "bs({x}, df=4, degree=2)", "cr({x}, df=3, constraints='center')"),
    *("I({x} * flag)", "np.where({x} > 0, size, 0)", "np.maximum({x}, 0)", "I({x} / size)", "k"),
]
CATEGORICAL_FACTORS = [
    *("{g}", "{g}", "C({g})", "C({g}, Sum)", "C({g}, Poly)", "C({g}, Helmert)", "C({g}, Diff)"),
    *("C(k)", "C(k, Treatment(2))", "C(group, Treatment('b'))", "flag", "I(~flag)", "I({x} > 0)"),
    *("I(dose >= 'mid')", "I(group != 'a')", "I((k == 1) | flag)", "np.isin(group, ['a', 'c'])"),
]
INVALID_TERMS = [
    *("x^2", "I(x^2)", "2:x", "x:x", "factor(k)", "log(x)", "log(size, 2)", "I(0 < x < 1)"),
    "y:z:case:count",
    *("I(x > 0 & flag)", "I(flag + flag)", "(1 | group)", "i.k", "c.x#c.z", "ns(x, 3)", "unknown"),
    *("C(group, Treatment('q'))", "I(group > 'a')", "scale(group)", "offset(x):z", "(x - 1):z"),
    *("x / size", "bs(x, df=1)", "np.mean(x)", "I(x[0])", "I(x", "C(k, 2)", "I(group == 1)", "."),
]
RESPONSES = {
    "gaussian": ["y", "y", "np.log(y + 20)", "center(y)", "I(y - z)"],
    "binomial": ["case"],
    "poisson": ["count"],
}
GLM_FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
UNUSUAL_NAMES = ["31-0.0", "a b", "CD4+", "CD4-", "class", "C", "np", "it's", "体重", "x:z", "(a"]
# Without a reference level, `regress` codes one indicator per level as R does, and patsy does not.
FULL_RANK_CONTRAST = r"(?:Sum|Poly|Helmert|Diff)\)\[\w+\]"


def simulate_cohort(seed=0, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    x, z, w = rng.normal(size=(3, row_count))
    linear_predictor = 0.4 * x - 0.3 * z + 0.2 * x * z
    dose_codes = rng.integers(3, size=row_count)
    columns = {
        "x": x,
        "z": z,
        "w": w,
        "size": rng.lognormal(0, 0.4, row_count),
        "k": rng.integers(1, 4, row_count),
        "flag": rng.random(row_count) < 0.5,
        "group": rng.choice(list("abc"), row_count),
        "dose": pd.Categorical.from_codes(dose_codes, ["low", "mid", "high"], ordered=True),
        "y": linear_predictor + rng.normal(0, np.exp(x / 3)),
        "case": rng.binomial(1, expit(linear_predictor)),
        "count": rng.poisson(np.exp(1 + linear_predictor)),
        "time": rng.exponential(np.exp(-linear_predictor)),
    }
    return pd.DataFrame(columns)


def sample_factor(templates, rng):
    x, g = rng.choice(["x", "z", "w"]), rng.choice(["group", "dose"])
    return rng.choice(templates).format(x=x, g=g)


def sample_term(rng):
    if rng.random() < 0.06:
        return str(rng.choice(INVALID_TERMS))
    a, b, c = (sample_factor(NUMERIC_FACTORS + CATEGORICAL_FACTORS, rng) for _ in range(3))
    outer = sample_factor(CATEGORICAL_FACTORS, rng)
    compound = [f"{a}:{b}", f"{a} * {b}", f"{outer} / {a}", f"({a} + {b}) ** 2", f"({a} + {b}):{c}"]
    return a if rng.random() < 0.65 else str(rng.choice(compound))


def rename_columns(formula, new_names):
    """Return `formula` with each key of `new_names` replaced by its value in backticks."""
    pattern = rf"(?<![\w.'])({'|'.join(new_names)})(?![\w('])"
    return re.sub(pattern, lambda match: f"`{new_names[match[0]]}`", formula)


def fit_reference(formula, family, frame, offset=None, **options):
    if family == "gaussian":
        model = smf.ols(formula, frame)
        if offset is not None:
            model = sm.OLS(model.data.orig_endog.iloc[:, 0] - offset, model.data.orig_exog)
        return model.fit(**options)
    return smf.glm(formula, frame, family=GLM_FAMILIES[family], offset=offset).fit(tol=1e-12)


def compare_random_formula(seed, frame):
    """Assert that the formula of `seed` equals statsmodels' fit. Return the outcome's name."""
    rng = np.random.default_rng(seed)
    family = str(rng.choice(list(RESPONSES), p=[0.7, 0.15, 0.15]))
    terms = [sample_term(rng) for _ in range(rng.integers(1, 4))]
    formula = f"{rng.choice(RESPONSES[family])} ~ {' + '.join(terms)}"
    formula += " - 1" * (rng.random() < 0.1)
    has_offset = rng.random() < 0.15
    new_names = dict(
        zip(["x", "z", "group"], rng.permutation(UNUSUAL_NAMES).tolist(), strict=False)
    )
    renamed_formula = rename_columns(formula, new_names) + " + offset(log(size))" * has_offset
    try:
        result = bm.regress(
            frame.rename(columns=new_names), renamed_formula, family, m=2, standard_errors="model"
        )
    except bm.InputError as error:
        if set(terms) & set(INVALID_TERMS):
            return "invalid"
        if "no estimate" in str(error) and family == "gaussian":
            design = smf.ols(formula, frame).exog
            assert np.linalg.matrix_rank(design) < design.shape[1], formula
        return "rejected"
    assert not set(terms) & set(INVALID_TERMS), formula

    reference = fit_reference(formula, family, frame, np.log(frame["size"]) if has_offset else None)
    design = result.model.compute_arrays(evaluate_imputation(result.draws.encoded, None)).design
    expected_predictor = reference.model.exog @ reference.params.to_numpy()
    actual_predictor = result.table["estimate"].to_numpy() @ design
    assert actual_predictor == pytest.approx(expected_predictor, abs=1e-5), formula
    if not result.table.index.str.contains(FULL_RANK_CONTRAST).any():
        actual = result.table.sort_values("estimate")[["estimate", "std_error"]].to_numpy()
        order = np.argsort(reference.params.to_numpy())
        expected = np.column_stack([reference.params, reference.bse])[order]
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-7), formula
    return "fitted"


def test_random_formulas_equal_statsmodels_or_raise_input_error():
    frame = simulate_cohort()
    outcomes = Counter(compare_random_formula(seed, frame) for seed in range(150))
    assert outcomes["fitted"] > 100
    assert outcomes["invalid"] > 5


MODELS = {
    "gaussian": "y ~ center(x) * z + I(x ** 2) + group",
    "binomial": "case ~ x * z + C(dose, Poly)",
    "poisson": "count ~ bs(x, df=4) + z + group + offset(log(size))",
    "cox": "Surv(time, case) ~ x + z + group",
}


def assert_same_fit(actual, expected, is_complete):
    """Complete cases agree exactly, and pooled estimates within their Monte Carlo error."""
    columns = ["estimate", "std_error", "df"]
    np.testing.assert_allclose(
        actual.complete_cases[columns], expected.complete_cases[columns], 1e-6, 1e-9
    )
    if is_complete:
        np.testing.assert_allclose(actual.table[columns], expected.table[columns], 1e-6, 1e-9)
        return
    variance = actual.table["between"].to_numpy() + expected.table["between"].to_numpy()
    difference = actual.table["estimate"].to_numpy() - expected.table["estimate"].to_numpy()
    assert (np.abs(difference) < 4 * np.sqrt(variance / len(actual.fits))).all()


def mask_covariates(frame):
    is_missing = np.random.default_rng(1).random((2, len(frame))) < 0.2
    return frame.assign(x=frame["x"].mask(is_missing[0]), z=frame["z"].mask(is_missing[1]))


@pytest.mark.parametrize("is_complete", [True, False])
@pytest.mark.parametrize("family", MODELS)
def test_fit_is_invariant_to_row_order_column_order_and_names(family, is_complete):
    frame = simulate_cohort() if is_complete else mask_covariates(simulate_cohort())
    m, new_names = 2 if is_complete else 10, {"x": "zz top", "z": "31-0.0", "group": "C"}
    permuted = frame.sort_values("x").iloc[:, ::-1].rename(columns=new_names)
    actual = bm.regress(permuted, rename_columns(MODELS[family], new_names), family, m=m)
    assert_same_fit(actual, bm.regress(frame, MODELS[family], family, m=m), is_complete)


@pytest.mark.parametrize("is_complete", [True, False])
@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(("origin", "unit"), [(1e6, 1e3), (-2e-4, 1e-6)])
def test_fit_is_equivariant_to_origin_and_unit(family, origin, unit, is_complete):
    frame = simulate_cohort() if is_complete else mask_covariates(simulate_cohort())
    m, formula = 2 if is_complete else 10, MODELS[family].partition("~")[0] + "~ x * z + group"
    expected = bm.regress(frame, formula, family, m=m)
    actual = bm.regress(frame.assign(x=origin + unit * frame["x"]), formula, family, m=m)
    terms, columns = ["x", "x:z"], ["estimate", "std_error"]
    np.testing.assert_allclose(
        unit * actual.complete_cases.loc[terms, columns],
        expected.complete_cases.loc[terms, columns],
        rtol=1e-6,
    )
    difference = unit * actual.table.loc[terms, "estimate"] - expected.table.loc[terms, "estimate"]
    monte_carlo_error = np.sqrt(2 * expected.table.loc[terms, "between"] / m)
    assert (difference.abs() < 4 * monte_carlo_error + 1e-8).all()


@pytest.mark.parametrize("formula", ["y ~ x * group + z", "y ~ 0 + bs(x, df=4) + np.log(size)"])
def test_robust_errors_of_a_linear_model_equal_statsmodels_hc3(formula):
    frame = simulate_cohort()
    expected = smf.ols(formula, frame).fit(cov_type="HC3").bse
    actual = bm.regress(frame, formula, m=2).table["std_error"]
    np.testing.assert_allclose(np.sort(actual), np.sort(expected), rtol=1e-8)


@pytest.mark.parametrize("family", GLM_FAMILIES)
def test_robust_errors_of_a_glm_equal_the_hc3_sandwich(family):
    frame, formula = simulate_cohort(), f"{RESPONSES[family][0]} ~ x + z + x:z"
    reference = fit_reference(formula, family, frame)
    design, variances = reference.model.exog, reference.family.variance(reference.mu)
    inverse_information = np.linalg.inv(design.T * variances @ design)
    leverages = variances * np.diag(design @ inverse_information @ design.T)
    residuals = (reference.model.endog - reference.mu) / (1 - leverages)
    covariance = inverse_information @ (design.T * residuals**2 @ design) @ inverse_information
    actual = bm.regress(frame, formula, family, m=2).table["std_error"]
    np.testing.assert_allclose(actual, np.sqrt(covariance.diagonal()), rtol=1e-6)


@pytest.mark.parametrize("levels", [(0, 1), (1, 2), (False, True), ("no", "yes")])
def test_risk_ratio_and_difference_equal_the_two_by_two_table(levels):
    sizes, risks = np.array([120, 80]), np.array([30 / 120, 48 / 80])
    frame = pd.DataFrame(
        {"exposed": np.repeat([0, 1], sizes), "ill": np.repeat(levels * 2, [90, 30, 32, 48])}
    )
    variances = risks * (1 - risks) * sizes / (sizes - 1) ** 2  # the leverage is 1 / size
    ratio = bm.regress(frame, "ill ~ exposed", "poisson", m=2).table.loc["exposed"]
    assert ratio["risk_ratio"] == pytest.approx(risks[1] / risks[0])
    assert ratio["std_error"] == pytest.approx(np.sqrt((variances / risks**2).sum()))
    difference = bm.regress(frame, "ill ~ exposed", m=2).table.loc["exposed"]
    # A linear model keeps the numbers 1 and 2, so it does not label its estimate.
    assert difference["estimate" if levels == (1, 2) else "risk_difference"] == pytest.approx(
        risks[1] - risks[0]
    )
    assert difference["std_error"] == pytest.approx(np.sqrt(variances.sum()))
