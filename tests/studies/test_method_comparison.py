import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import blockmiss as bm
from blockmiss.analysis.running import run_configured_regression
from blockmiss.cli import main
from blockmiss.commands.terminal import LOCAL_CONFIG
from blockmiss.data.table import Table
from blockmiss.families import FAMILIES
from blockmiss.families.glm import GlmFamily
from blockmiss.families.links import LOG
from blockmiss.numerics.streams import create_rng, derive_seed
from blockmiss.pipeline.yaml_files import write_yaml
from blockmiss.report.manuscript import format_methods_paragraph
from blockmiss.report.recommendation import select_regression_method
from blockmiss.studies.method_comparison.labels import LABELS
from blockmiss.studies.method_comparison.population import build_population
from blockmiss.studies.method_comparison.ranking import score_methods
from blockmiss.studies.method_comparison.storage import load_population, save_population
from blockmiss.studies.method_comparison.study import run_method_comparison
from blockmiss.studies.validation.study import SCENARIOS

SUBJECT_COUNT = 300
INTERVAL_COLUMNS = ["estimate", "lower", "upper"]


class Gamma(GlmFamily):
    """A family that the library does not have."""

    label = "gamma"
    ratio_name = "mean_ratio"
    has_dispersion = True
    link = LOG

    def compute_variance(self, mean):
        return mean**2

    def compute_log_likelihoods(self, response, linear_predictor):
        return -response * np.exp(-linear_predictor) - linear_predictor

    def simulate_response(self, linear_predictor, fitted_response, fitted_predictor, rng):
        variance = np.var(fitted_response[0] / np.exp(fitted_predictor))
        return rng.gamma(1 / variance, variance * np.exp(linear_predictor))[None]


def fit_scenario(name):
    sample = SCENARIOS[name](np.random.default_rng(3))
    return sample, bm.regress(sample.observed, sample.formula, sample.family, m=2)


def simulate_cohort():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, SUBJECT_COUNT))
    frame = pd.DataFrame({"y": x + z + rng.normal(size=SUBJECT_COUNT), "x": x, "z": z})
    frame[["y", "x"]] = frame[["y", "x"]].mask(rng.random((SUBJECT_COUNT, 2)) < 0.2)
    return frame


def sample_stacked_datasets(population, dataset_count):
    rng = np.random.default_rng(0)
    datasets = [population.sample_dataset(rng) for _ in range(dataset_count)]
    return [pd.concat(frames, ignore_index=True) for frames in zip(*datasets, strict=True)]


def assert_all_methods_estimate_all_terms(estimates, result):
    table = estimates.pivot(index="term", columns="method", values="estimate")
    assert set(table.columns) == set(LABELS)
    assert set(table.index) == set(result.table.index)
    assert table.notna().all(axis=None)


@pytest.mark.parametrize("name", ["interaction", "logistic", "survival", "event_counts"])
def test_synthetic_datasets_have_fitted_coefficients_and_missing_rate(name):
    sample, result = fit_scenario(name)
    population = build_population(result)
    full, observed = sample_stacked_datasets(population, 30)
    refitted = bm.regress(full, population.model.formula.text, sample.family, m=2)
    np.testing.assert_allclose(refitted.table["estimate"], result.table["estimate"], atol=0.1)
    expected_rate = sample.observed["x"].isna().mean()
    assert observed["x"].isna().mean() == pytest.approx(expected_rate, abs=0.02)


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_binary_response_stays_binary_with_fitted_risk_contrast(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    frame = pd.DataFrame({"x": x, "ill": np.where(rng.random(1000) < expit(x), "yes", "no")})
    result = bm.regress(frame, "ill ~ x", family, m=2)
    population = build_population(result)
    full, _ = sample_stacked_datasets(population, 40)
    assert set(full[population.missingness.response_names[0]]) == {0, 1}
    refitted = bm.regress(full, population.model.formula.text, family, m=2)
    np.testing.assert_allclose(refitted.table["estimate"], result.table["estimate"], atol=0.02)


def test_registered_family_runs_in_regress_comparison_and_methods_paragraph(monkeypatch):
    monkeypatch.setitem(FAMILIES, "gamma", f"{__name__}:Gamma")
    rng = np.random.default_rng(0)
    x = rng.normal(size=SUBJECT_COUNT)
    frame = pd.DataFrame({"x": x, "y": rng.gamma(4, np.exp(0.5 * x) / 4)})
    family = sm.families.Gamma(sm.families.links.Log())
    expected = sm.GLM.from_formula("y ~ x", frame, family=family).fit(tol=1e-12)
    actual = bm.regress(frame, "y ~ x", "gamma", m=2, standard_errors="model").table
    np.testing.assert_allclose(actual["estimate"], expected.params, atol=1e-6)
    np.testing.assert_allclose(actual["std_error"], expected.bse, rtol=1e-5)

    frame.loc[::5, "x"] = np.nan
    result = bm.regress(frame, "y ~ x", "gamma", m=2)
    estimates = run_method_comparison(build_population(result), [0], m=2)
    assert_all_methods_estimate_all_terms(estimates, result)
    np.testing.assert_allclose(estimates.query("term == 'x'")["estimate"], 0.5, atol=0.15)
    assert "the gamma regression y ~ x" in format_methods_paragraph(result, 10)


def test_recommended_command_reproduces_default_row(tmp_path, monkeypatch):
    def build_options(response_name):
        return {
            "formula": f"{response_name} ~ x + z",
            "method": "pmm",
            "iterations": 3,
            "learners": {response_name: "cart"},
            "predictors": {"x": [response_name]},
            "standard_errors": "model",
            "m": 3,
        }

    population = build_population(bm.regress(simulate_cohort(), **build_options("y")))
    estimates = run_method_comparison(population, [0], m=3, seed=1)
    _, observed = population.sample_dataset(create_rng(1, "trial", 0))

    monkeypatch.chdir(tmp_path)
    observed.to_parquet("cohort.parquet")
    config = {
        "cohort": {"path": "cohort.parquet"},
        "regression": build_options(population.missingness.response_names[0]),
        "seed": derive_seed(1, "trial", 0, "draws"),
    }
    write_yaml(LOCAL_CONFIG, config)
    scores = score_methods(estimates.query("method in ['full_data', 'default']"))
    tables = {"trial": scores, "missing_counts": pd.DataFrame({"variable": []})}
    _, *arguments = shlex.split(select_regression_method(tables).command)
    assert main([*arguments, "-o", "estimates.csv"]) == 0
    actual = pd.read_csv("estimates.csv")
    np.testing.assert_allclose(
        actual[INTERVAL_COLUMNS], estimates.query("method == 'default'")[INTERVAL_COLUMNS]
    )

    assert main([*arguments, "-o", "robust.csv", "--standard-errors", "robust"]) == 0
    robust = pd.read_csv("robust.csv")
    np.testing.assert_allclose(robust["estimate"], actual["estimate"])
    assert (robust["std_error"] != actual["std_error"]).all()


@pytest.mark.parametrize("method", ["pmm", "cart"])
def test_recommended_command_reproduces_mice_row(method, tmp_path, monkeypatch):
    population = build_population(bm.regress(simulate_cohort(), "y ~ x + z", m=2))
    estimates = run_method_comparison(population, [0], m=3, seed=1)
    _, observed = population.sample_dataset(create_rng(1, "trial", 0))

    monkeypatch.chdir(tmp_path)
    observed.to_parquet("cohort.parquet")
    seed = derive_seed(1, "trial", 0, "draws")
    write_yaml(LOCAL_CONFIG, {"cohort": {"path": "cohort.parquet"}, "seed": seed})
    scores = score_methods(estimates[estimates["method"].isin(["full_data", method])])
    tables = {"trial": scores, "missing_counts": pd.DataFrame({"variable": observed.columns})}
    _, *arguments = shlex.split(select_regression_method(tables).command)
    assert main(arguments) == 0

    # The chains are independent, so the first 3 imputations are those of m=3.
    frames = pd.read_csv("long.csv").groupby(".imp")
    formula = population.model.formula.text
    fits = [sm.OLS.from_formula(formula, frames.get_group(number)).fit() for number in (1, 2, 3)]
    np.testing.assert_allclose(
        bm.pool(fits)[INTERVAL_COLUMNS], estimates[estimates["method"] == method][INTERVAL_COLUMNS]
    )


def test_full_data_row_uses_transform_state_of_observed_data():
    frame = simulate_cohort().assign(arm=np.resize(["b", "c", "a"], SUBJECT_COUNT))
    frame.loc[::7, "arm"] = None
    population = build_population(bm.regress(frame, "y ~ center(x) + arm", m=2))
    estimates = run_method_comparison(population, [0], m=2, seed=1)
    full, observed = population.sample_dataset(create_rng(1, "trial", 0))
    full["x"] -= observed["x"].mean()
    expected = sm.OLS.from_formula(f"{population.missingness.response_names[0]} ~ x + arm", full)
    actual = estimates.query("method == 'full_data'").set_index("term")["estimate"]
    np.testing.assert_allclose(
        actual[["Intercept", "arm[T.b]", "arm[T.c]", "center(x)"]], expected.fit().params
    )


def test_only_mice_rows_ignore_standard_errors_option():
    population = build_population(bm.regress(simulate_cohort(), "y ~ x + z", m=2))
    robust, model_based = (
        run_method_comparison(replace(population, standard_errors=option), [0], m=2)
        for option in ("robust", "model")
    )
    assert set(robust.loc[robust["lower"] == model_based["lower"], "method"]) == {"pmm", "cart"}


@pytest.mark.parametrize(
    ("formula", "roles"),
    [
        ("np.exp(`y ~ raw` / 9) ~ `x (mg)` + C(grade) + arm", {}),
        ("`y ~ raw` ~ `x (mg)` + visit_date + I(entry_date > '2020-06-01')", {}),
        ("`y ~ raw` ~ `x (mg)` + C(site)", {"site": "cluster"}),
        ("`y ~ raw` ~ `x (mg)`", {"person": "cluster"}),
        ("`y ~ raw` ~ 1", {}),
    ],
)
def test_stored_population_runs_with_special_columns(formula, roles, tmp_path):
    rng, indices = np.random.default_rng(1), np.arange(SUBJECT_COUNT)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=SUBJECT_COUNT), "D")
    frame = simulate_cohort().rename(columns={"y": "y ~ raw", "x": "x (mg)"})
    frame = frame.assign(
        person=indices // 2 if "person" in roles else indices,
        site=rng.integers(6, size=SUBJECT_COUNT),
        grade=pd.array(rng.integers(3, size=SUBJECT_COUNT), "Int64"),
        arm=pd.Categorical(rng.choice(["low", "high"], SUBJECT_COUNT), ["low", "high"]),
        visit_date=rng.permutation(dates),
        entry_date=dates.strftime("%Y-%m-%d"),
    )
    for offset, name in enumerate(["grade", "arm", "visit_date"]):
        frame[name] = frame[name].mask(indices % 11 == offset)
    frame.to_parquet(tmp_path / "cohort.parquet")
    dictionary = pd.DataFrame(roles.items(), columns=["variable", "role"]) if roles else None
    table = Table.from_files(tmp_path / "cohort.parquet", id="person", dictionary=dictionary)
    result = run_configured_regression(table, {"formula": formula, "method": "glm", "m": 2})

    population = build_population(result)
    save_population(population, tmp_path / "population")
    loaded = load_population(tmp_path / "population")
    assert (loaded.spec, loaded.dictionary) == (population.spec, population.dictionary)
    pd.testing.assert_frame_equal(
        sample_stacked_datasets(loaded, 1)[1],
        sample_stacked_datasets(population, 1)[1],
        check_exact=True,
    )
    assert_all_methods_estimate_all_terms(run_method_comparison(loaded, [0], m=2), result)


def test_storage_keeps_numeric_categories_and_value_labels(tmp_path):
    frame = simulate_cohort().assign(
        dose=pd.Categorical(np.resize([5, 1, 20], SUBJECT_COUNT), [20, 5, 1], ordered=True),
        is_smoker=np.resize([True, False], SUBJECT_COUNT),
    )
    population = build_population(bm.regress(frame, "y ~ x + C(dose) + is_smoker", m=2))
    population = replace(population, value_labels={"dose": {20: "high", 1.5: "low"}})
    save_population(population, tmp_path / "population")
    loaded = load_population(tmp_path / "population")
    pd.testing.assert_frame_equal(loaded.covariates, population.covariates, check_exact=True)
    assert loaded.covariates["dose"].cat.categories.tolist() == [20, 5, 1]
    assert loaded.value_labels == population.value_labels
