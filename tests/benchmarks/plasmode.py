"""Compare `regress` and other methods with the full-data fit, when the formula is a working model.

    python -m tests.benchmarks.plasmode FIRST_SEED STOP_SEED ROW_COUNT [METHOD ...]

METHOD is `default`, `complete_cases`, or a method of `multiply_impute`, which receives only the
formula's variables. The population is nhanes_population.parquet in BLOCKMISS_TEST_DATA.
"""

import argparse
import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import norm

import blockmiss as bm
from blockmiss.numerics.timing import measure_cpu_time
from blockmiss.studies.validation import plasmode, working_models
from tests.tables import REAL_DATA_DIRECTORY

IMPUTATION_COUNT = 5
DEFAULT_METHODS = ("default", "complete_cases", "cart", "pmm")
FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
}


def fit_reference(frame, scenario):
    """Fit `scenario.formula` to the complete cases of `frame`, with sandwich standard errors."""
    response, _, terms = scenario.formula.partition("~")
    # statsmodels would encode a boolean response as two columns, and model the one for False.
    formula = f"I(1.0 * {response}) ~ {terms}"
    return smf.glm(formula, frame, family=FAMILIES[scenario.family]()).fit(cov_type="HC0")


def estimate_coefficients(observed, scenario, formula_columns, method, seed):
    """Return a table with the columns `estimate`, `std_error` and `upper`, indexed by term."""
    options = {"m": IMPUTATION_COUNT, "seed": seed, "threads": 1}
    if method == "default":
        return bm.regress(observed, scenario.formula, scenario.family, **options).table
    if method == "complete_cases":
        fit = fit_reference(observed, scenario)
        return pd.DataFrame(
            {"estimate": fit.params, "std_error": fit.bse, "upper": fit.conf_int()[1]}
        )
    draws = bm.multiply_impute(observed[formula_columns], method, iterations=5, **options)
    return bm.pool([fit_reference(frame, scenario) for frame in draws])


def normalize_term(term):
    """Format an integer level identically, whether its column has integers or floats."""
    return term.replace(".0]", "]")


def score_estimates(estimates, reference):
    """Return one row per term but the intercept, comparing `estimates` with the fit `reference`.

    `error` is in standard errors of `reference`, and `z` in those of `estimates`. `coverage`
    integrates over the sampling error of `reference`, so one sample estimates the coverage.
    """
    estimates = estimates.rename(index=normalize_term)
    estimates = estimates.loc[reference.params.index.map(normalize_term)]
    difference = estimates["estimate"] - reference.params.to_numpy()
    error = difference / reference.bse.to_numpy()
    half_width = (estimates["upper"] - estimates["estimate"]) / reference.bse.to_numpy()
    scores = {
        "error": error,
        "z": difference / estimates["std_error"],
        "coverage": norm.cdf(half_width - error) - norm.cdf(-half_width - error),
        "relative_mse": 1 + error**2,
    }
    return pd.DataFrame(scores).drop("Intercept")


def score_methods(full, observed, scenario, formula_columns, methods, seed):
    """Return one row per method and term. A method that raises `InputError` has one row."""
    reference = fit_reference(full, scenario)
    tables = []
    for method in methods:
        try:
            with measure_cpu_time() as clock:
                estimates = estimate_coefficients(observed, scenario, formula_columns, method, seed)
        except bm.InputError as error:
            print(f"seed={seed} method={method}: {str(error).splitlines()[0]}", file=sys.stderr)
            tables.append(pd.DataFrame({"method": [method], "has_failed": True}))
        else:
            scores = score_estimates(estimates, reference)
            tables.append(scores.assign(method=method, seconds=clock.seconds, has_failed=False))
    return pd.concat(tables).assign(seed=seed)


def summarize_scores(scores):
    return scores.groupby("method").agg(
        mean_coverage=("coverage", "mean"),
        fraction_under_80=("coverage", lambda values: (values.dropna() < 0.8).mean()),
        max_abs_z=("z", lambda values: values.abs().max()),
        relative_rmse=("relative_mse", lambda values: values.mean() ** 0.5),
        median_seconds=("seconds", "median"),
        failure_count=("has_failed", "sum"),
    )


def run_plasmode(seeds=range(48), row_count=None, methods=DEFAULT_METHODS):
    """Print each method's summary, then the first method's largest errors.

    If `row_count` is None, each sample is the whole population.
    """
    population = pd.read_parquet(REAL_DATA_DIRECTORY / "nhanes_population.parquet")
    row_count = row_count or len(population)
    tables = []
    for seed in seeds:
        scenario = plasmode.make_scenario(seed)
        rng = np.random.default_rng([seed, 0, row_count])
        full, observed = plasmode.draw_sample(population, scenario, row_count, rng)
        formula_columns = [scenario.response, *scenario.covariates, "age", "female"]
        tables.append(score_methods(full, observed, scenario, formula_columns, methods, seed))
    scores = pd.concat(tables)
    print(summarize_scores(scores).round(3).to_string())
    first_method_scores = scores[scores["method"] == methods[0]].dropna()
    print(first_method_scores.sort_values("z", key=abs).tail(12).round(2).to_string(), flush=True)


def run_working_models(row_count=20_000, methods=DEFAULT_METHODS, seed=0):
    """Print each method's largest distance from the full-data fit, in standard errors."""
    max_errors = {}
    for name, scenario in working_models.MODELS.items():
        for mechanism in working_models.MECHANISMS:
            rng = np.random.default_rng(seed)
            full, observed = working_models.draw_sample(name, mechanism, row_count, rng)
            scores = score_methods(full, observed, scenario, list(full), methods, seed)
            max_errors[name, mechanism] = scores["error"].abs().groupby(scores["method"]).max()
    print(pd.DataFrame(max_errors).T.round(1).to_string(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for argument_name in ("first_seed", "stop_seed", "row_count"):
        parser.add_argument(argument_name, type=int)
    parser.add_argument("methods", nargs="*", default=DEFAULT_METHODS)
    arguments = parser.parse_args()
    run_plasmode(
        range(arguments.first_seed, arguments.stop_seed), arguments.row_count, arguments.methods
    )
