"""Supports, skip patterns, derived variables and designs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import blockmiss as bm
from blockmiss.imputation import METHODS
from tests.imputation.test_contract import get_reasons, run_method
from tests.tables import build_dictionary

parametrize_single_and_multiple = pytest.mark.parametrize(
    "method", ["gaussian", "iterative", "siims", "pmm"]
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_nonnormal_table(rng, row_count=1500):
    """A count, a log-normal and a zero-inflated variable, each 40% missing at random."""
    z, noise, zero_noise = rng.normal(size=(3, row_count))
    complete = pd.DataFrame(
        {
            "z": z,
            "count": rng.poisson(np.exp(0.3 + 0.5 * z) * rng.gamma(2, 0.5, row_count)).astype(
                float
            ),
            "skewed": np.exp(0.5 * z + 0.8 * noise),
            "zeros": np.where(z + zero_noise > 0.3, rng.lognormal(0.3 * z, 0.6), 0),
        }
    )
    return complete, complete.mask(
        (rng.random((row_count, 4)) < expit(0.7 * z - 0.45)[:, None]) & (np.arange(4) > 0)
    )


@pytest.mark.parametrize("method", METHODS)
def test_integer_and_nonnegative_variables_keep_their_support(rng, method):
    imputed = run_method(simulate_nonnormal_table(rng, 400)[1], method)[0]
    assert (imputed["count"] % 1 == 0).all()
    assert (imputed.iloc[:, 1:] >= 0).all().all()


def test_imputations_preserve_the_mean_and_the_fraction_of_zeros(rng):
    biases = []
    for _ in range(40):
        complete, frame = simulate_nonnormal_table(rng)
        imputed_values = pd.concat(
            table[frame.isna()] for table in bm.multiply_impute(frame, m=2)
        ).iloc[:, 1:]
        true_values = complete.where(frame.isna()).iloc[:, 1:]
        zero_bias = (imputed_values == 0).sum() / imputed_values.count() - (
            true_values == 0
        ).sum() / true_values.count()
        biases.append([imputed_values.mean() / true_values.mean() - 1, zero_bias])
    mean_biases, zero_biases = np.abs(np.mean(biases, axis=0))
    assert mean_biases.max() < 0.05
    assert zero_biases.max() < 0.02


@parametrize_single_and_multiple
def test_non_detects_are_sampled_from_the_tail_given_their_predictors(rng, method):
    z = rng.normal(size=1000)
    level = pd.Series(np.exp(0.7 * z + 0.5 * rng.normal(size=1000)))
    frame = pd.DataFrame({"z": z, "level": level.mask(is_censored := level < 0.6)})
    imputed = run_method(
        frame, method, dictionary=build_dictionary(level={"maximum": 0.6}), iterations=None
    )[0]
    imputed_values = imputed["level"][is_censored]
    assert imputed_values.between(0, 0.6, "neither").all()
    assert imputed_values.corr(frame["z"]) > 0.15
    if method in ("siims", "pmm"):
        assert imputed_values.mean() == pytest.approx(level[is_censored].mean(), abs=0.04)


@pytest.fixture
def smokers(rng):
    age = rng.integers(20, 70, 900).astype(float)
    ever = rng.random(900) < expit((age - 45) / 15)
    still = ever & (rng.random(900) < 0.6)
    complete = pd.DataFrame(
        {
            "age": age,
            "ever": np.where(ever, "yes", "no"),
            "still": np.where(ever, 2.0 - still, np.nan),
            "daily": np.where(still, rng.poisson(age / 3) + 1, np.nan),
        }
    )
    complete["lung"] = 5 - 0.1 * complete["daily"].fillna(0) + rng.normal(0, 0.5, 900)
    complete.loc[:199, ["ever", "still", "daily"]] = np.nan
    complete.loc[200:299, "daily"] = np.nan
    return complete


SKIP_RULES = build_dictionary(
    still={"only_if": "ever", "only_if_values": "Yes"},
    daily={"only_if": "still == 1 and age >= 18", "otherwise": 0},
)


@parametrize_single_and_multiple
def test_an_imputed_filter_variable_decides_whether_its_questions_apply(smokers, method):
    imputed = run_method(smokers, method, dictionary=SKIP_RULES)[0]
    assert imputed["still"].notna().equals(imputed["ever"] == "yes")
    assert (imputed["daily"] > 0).equals(imputed["still"] == 1)
    assert (imputed["daily"][imputed["still"] != 1] == 0).all()
    assert 0.15 < (imputed["daily"][:200] > 0).mean() < 0.5


def test_a_regression_includes_subjects_with_a_missing_filter_variable(smokers):
    result = bm.regress(smokers, "lung ~ daily", dictionary=SKIP_RULES)
    assert result.subjects == 900
    assert result.table["estimate"].tolist() == pytest.approx([5, -0.1], rel=0.05)


@parametrize_single_and_multiple
def test_an_undeclared_skip_is_not_imputed_unless_the_dictionary_overrides_it(smokers, method):
    imputed, events = run_method(smokers, method)
    assert imputed["still"].notna().equals(imputed["ever"] == "yes")
    assert imputed["daily"].notna().equals(imputed["still"] == 1)
    assert "ever == 'no'" in get_reasons(events, "still")
    assert events["cells_left"].sum() == pytest.approx(imputed.isna().sum().sum(), rel=0.03)
    for override in (
        build_dictionary(still={"only_if": "always"}),
        build_dictionary(ever={"type": "ignore"}),
    ):
        assert run_method(smokers, method, dictionary=override)[0]["still"].notna().all()


def test_regress_rejects_an_undeclared_skip_and_the_imputer_imputes_it(smokers):
    with pytest.raises(bm.InputError, match="daily is not observed where ever.*\n.*only_if"):
        bm.regress(smokers, "lung ~ daily")
    assert bm.Imputer().fit_transform(smokers).notna().all().all()


def test_an_age_limit_is_a_skip_and_steep_logistic_selection_is_not(rng):
    age = rng.integers(0, 80, 3000)
    frame = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["asked", "gradual"]).assign(age=age)
    frame["asked"] = frame["asked"].mask((age < 18) | (rng.random(3000) < 0.2))
    frame["gradual"] = frame["gradual"].mask(rng.random(3000) < expit((age - 40) / 5))
    imputed, events = run_method(frame, "mean")
    assert imputed["asked"].isna().equals(frame["age"] < 18)
    assert events["variable"].tolist() == ["asked"]


@parametrize_single_and_multiple
def test_a_derived_variable_is_computed_and_determines_a_missing_operand(rng, method):
    height, bmi = rng.normal(170, 9, 500), rng.lognormal(3.3, 0.15, 500)
    complete = pd.DataFrame({"height": height, "weight": bmi * (height / 100) ** 2, "bmi": bmi})
    frame = complete.mask(rng.random(complete.shape) < 0.25)
    rule = build_dictionary(bmi={"derived": "weight / (height / 100) ** 2"})
    imputed = run_method(frame, method, dictionary=rule)[0]
    np.testing.assert_allclose(
        imputed.eval("weight / (height / 100) ** 2"), imputed["bmi"], rtol=1e-5
    )
    is_deducible = frame.isna().sum(axis=1) == 1
    np.testing.assert_allclose(imputed[is_deducible], complete[is_deducible], rtol=1e-5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"daily": {"derived": "__import__('os').getcwd()"}}, "'daily'.*not allowed"),
        ({"daily": {"only_if": "age.real > 1"}}, "'daily'.*not allowed"),
        ({"daily": {"derived": "[x for x in age]"}}, "'daily'.*not allowed"),
        ({"daily": {"only_if": "age = 18"}}, "'daily'.*cannot be read"),
        ({"daily": {"only_if": "agee > 18"}}, "'agee'.*'daily'.*mean 'age'"),
        ({"daily": {"only_if": "ever > 0"}}, "'daily'.*holds text"),
        ({"daily": {"only_if": "ever == 'ja'"}}, "'daily'.*never 'ja'"),
        ({"daily": {"only_if": "still"}}, "'daily'.*which values"),
        ({"daily": {"otherwise": "0"}}, "'daily'.*needs a condition"),
        ({"daily": {"derived": "2 * lung"}, "lung": {"only_if": "daily > 0"}}, "cycle"),
    ],
)
def test_an_invalid_rule_raises_an_error_that_names_its_variable(smokers, rows, message):
    with pytest.raises(bm.InputError, match=message):
        bm.impute(smokers, dictionary=build_dictionary(**rows))


def simulate_visits(rng, person_count=200):
    person = np.arange(4 * person_count) // 4
    trait = rng.normal(size=person_count)[person]
    x = (0.5 * trait + rng.normal(size=person_count)[person]) + 0.5 * rng.normal(
        size=4 * person_count
    )
    y = (
        0.5 * x
        + 0.5 * trait
        + 1.5 * rng.normal(size=person_count)[person]
        + 0.5 * rng.normal(size=len(x))
    )
    complete = pd.DataFrame({"person": person, "trait": trait, "x": x, "y": y})
    frame = complete.assign(x=complete["x"].mask(rng.random(len(x)) < expit(0.5 * y - 0.7)))
    frame["trait"] = frame["trait"].mask((person < person_count // 5) | (rng.random(len(x)) < 0.2))
    return complete, frame


def compute_intraclass_correlation(values):
    within = values.to_numpy().reshape(-1, 4).var(axis=1, ddof=1).mean()
    return 1 - within / values.var()


@pytest.mark.parametrize("formula", [None, "y ~ x + trait"])
def test_imputations_preserve_the_intraclass_correlation_and_cluster_level_variables(rng, formula):
    complete, frame = simulate_visits(rng)
    roles = build_dictionary(person={"role": "cluster"})
    draws = bm.multiply_impute(frame, formula=formula, dictionary=roles)
    assert np.mean(
        [compute_intraclass_correlation(table["x"]) for table in draws]
    ) == pytest.approx(compute_intraclass_correlation(complete["x"]), abs=0.03)
    for table in (draws[0], bm.impute(frame, dictionary=roles)):
        assert (table.groupby("person")["trait"].nunique(dropna=False) == 1).all()
        assert table["trait"].notna().all()


def test_design_variables_are_never_imputed_and_always_predictors(rng):
    frame = simulate_nonnormal_table(rng, 300)[1].assign(
        w=rng.uniform(1, 9, 300), s=np.arange(300) % 4
    )
    frame.loc[:29, "w"] = np.nan
    roles = build_dictionary(w={"role": "weight"}, s={"role": "stratum"})
    draws = bm.multiply_impute(frame, k=1, m=2, dictionary=roles)
    assert draws[0]["w"].isna().sum() == bm.impute(frame, dictionary=roles)["w"].isna().sum() == 30
    assert {"w", "s"} < set(draws.predictors["count"])
