"""Simulations of the validity of multiple imputation that are too slow for the test suite."""

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.formula.api import ols

import blockmiss as bm
from blockmiss.analysis.model import parse_model
from blockmiss.data.table import Table
from blockmiss.imputation import DEFAULT_MULTIPLE
from blockmiss.imputation.sampler.spec import parse_imputation_spec
from blockmiss.numerics.streams import create_rng
from blockmiss.studies.method_comparison.compared_methods import apply_methods
from blockmiss.studies.method_comparison.labels import FULL_DATA
from blockmiss.studies.method_comparison.population import build_population
from blockmiss.studies.method_comparison.ranking import score_methods
from blockmiss.studies.method_comparison.study import run_method_comparison
from blockmiss.studies.validation.study import SCENARIOS
from tests.benchmarks.regression import format_worst_performance, generate_samples

# Scenarios with a main-effects linear model, with which imputation without a formula is compatible.
MAIN_EFFECT_SCENARIOS = [
    "talk",
    "null_category",
    "two_units",
    "items_and_total",
    "weak_among_many",
    "needs_auxiliary",
]
# Samplers of a non-normal x, given a standard normal z.
DISTRIBUTIONS = {
    "count": lambda z, rng: rng.negative_binomial(2, 2 / (2 + np.exp(0.3 + 0.5 * z))),
    "log-normal": lambda z, rng: rng.lognormal(0.5 * z, 0.8),
    "zero-heavy": lambda z, rng: (rng.random(len(z)) < expit(z)) * rng.lognormal(0.3 * z, 0.6),
}


def measure_coverage_without_formula(replicate_count=200):
    for scenario in MAIN_EFFECT_SCENARIOS:
        tables = []
        for replicate in range(replicate_count):
            sample = SCENARIOS[scenario](create_rng(3, scenario, replicate))
            draws = bm.multiply_impute(sample.observed, seed=replicate)
            tables.append(bm.pool(ols(sample.formula, frame).fit() for frame in draws))
        estimates = pd.concat(tables).reset_index()
        print(scenario, format_worst_performance(estimates, sample.truth), flush=True)


def compare_imputed_distributions(replicate_count=50):
    """Compare imputed with masked values, in 1,000 subjects with 40% missing at random."""
    for name, sample_x in DISTRIBUTIONS.items():
        statistics = []
        for seed in range(replicate_count):
            rng = create_rng(seed, name)
            z = rng.normal(size=1000)
            x = sample_x(z, rng)
            is_missing = rng.random(1000) < expit(0.8 * z - 0.45)
            observed = pd.DataFrame({"z": z, "x": np.where(is_missing, np.nan, x)})
            draws = bm.multiply_impute(observed, seed=seed)
            imputed = np.concatenate([frame["x"][is_missing] for frame in draws])
            masked = x[is_missing]
            statistics.append(
                [imputed.mean(), masked.mean(), (imputed == 0).mean() - (masked == 0).mean()]
            )
        imputed_mean, masked_mean, zero_fraction_error = np.mean(statistics, axis=0)
        print(
            f"{name}: relative error of the mean {imputed_mean / masked_mean - 1:.1%}, "
            f"error of the fraction of zeros {100 * zero_fraction_error:.1f} points"
        )


def build_dictionary(**variable_by_role):
    return pd.DataFrame(
        {"variable": list(variable_by_role.values()), "role": list(variable_by_role)}
    )


def simulate_survey(rng, covariate_coefficient=0):
    """Sample from 15 strata of 4 PSUs, with a probability that rises with the outcome.

    `covariate_coefficient` is the coefficient of x in the sampling model.
    """
    psu = np.repeat(np.arange(60), 50)
    z, x = rng.normal(size=(2, len(psu)))
    x += 0.4 * z + rng.normal(0, 0.4, 60)[psu]
    y = 1 + x + 0.5 * z + rng.normal(0, 0.5, 60)[psu] + rng.normal(size=len(psu))
    probability = 0.1 + 0.5 * expit(y - 1 + covariate_coefficient * x)
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "w": 1 / probability, "psu": psu, "s": psu // 4})
    frame["x"] = frame["x"].mask(rng.random(len(psu)) < expit(0.5 * y - 1.3))
    is_sampled = rng.random(len(psu)) < probability
    return frame[is_sampled], build_dictionary(weight="w", stratum="s", psu="psu")


def simulate_survey_by_covariate(rng):
    return simulate_survey(rng, covariate_coefficient=-2)


def simulate_four_visits(rng):
    """Simulate 200 subjects at 4 visits, with an intraclass correlation of 0.8 in x."""
    person, visit = np.repeat(np.arange(200), 4), np.tile(np.arange(4), 200)
    x = rng.normal(size=200)[person] + rng.normal(0, 0.5, 800)
    z = rng.normal(size=200)[person]
    y = 1 + x + 0.5 * z + rng.normal(size=200)[person] + rng.normal(0, 0.7, 800)
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "person": person, "visit": visit})
    frame["x"] = frame["x"].mask(rng.random(800) < expit(0.4 * y + 0.3 * visit - 1.7))
    return frame, build_dictionary(cluster="person")


def compute_intraclass_correlation(values):
    """`values` has each subject's four visits consecutively."""
    values_by_subject = np.reshape(values, (-1, 4))
    return 1 - values_by_subject.var(axis=1, ddof=1).mean() / values_by_subject.var()


def measure_design_coverage(replicate_count=300):
    for simulate_design in (simulate_survey, simulate_survey_by_covariate, simulate_four_visits):
        tables, correlations = [], []
        for seed in range(replicate_count):
            frame, dictionary = simulate_design(create_rng(seed, "design"))
            result = bm.regress(frame, "y ~ x + z", dictionary=dictionary, m=5, seed=seed)
            tables.append(result.table.reset_index())
            if simulate_design is simulate_four_visits:
                correlations.append(compute_intraclass_correlation(result.draws[0]["x"].to_numpy()))
        summary = format_worst_performance(pd.concat(tables), {"Intercept": 1, "x": 1, "z": 0.5})
        if correlations:
            summary += f"; intraclass correlation {np.mean(correlations):.3f}, expected 0.8"
        print(f"{simulate_design.__name__}: worst coverage (bias in SDs) {summary}", flush=True)


def score_independent_samples(samples):
    """Score the compared methods on `samples` from the true population, with m = 5."""
    tables = []
    for replicate, sample in enumerate(samples):
        full, observed = Table.from_frame(sample.full), Table.from_frame(sample.observed)
        model = parse_model(sample.formula, sample.family)
        spec = parse_imputation_spec(DEFAULT_MULTIPLE, {"m": 5, "seed": replicate})
        estimates = apply_methods(full, observed, model, spec, "robust", {})
        tables.append(estimates.assign(replicate=replicate))
    return score_methods(pd.concat(tables))


def check_method_comparison(replicate_count=100):
    """Compare the bias that the method comparison predicts from one sample with the true bias."""
    for scenario in ["nhanes", "skewed", "interaction", "logistic", "survival"]:
        cohort, *samples = generate_samples(scenario, 1 + replicate_count)
        result = bm.regress(cohort.observed, cohort.formula, cohort.family)
        predicted = score_methods(
            run_method_comparison(build_population(result), range(replicate_count))
        )
        scores = score_independent_samples(samples).merge(
            predicted, on=["method", "term"], suffixes=("", "_predicted")
        )
        scores = scores[scores["term"].isin(cohort.truth) & (scores["method"] != FULL_DATA)]
        scores = scores.set_index(["method", "term"])
        errors = (scores["bias_predicted"] - scores["bias"]).abs() / scores["sd"]
        large_errors = errors[errors > 0.5].round(1).to_dict()
        print(
            f"{scenario}: {len(errors) - len(large_errors)} of {len(errors)} within 0.5 SD; "
            f"{large_errors}",
            flush=True,
        )
