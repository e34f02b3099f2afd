"""`regress` compared with R's mice and smcfcs, all at their defaults, on the same samples."""

import pandas as pd

import blockmiss as bm
from blockmiss.numerics.streams import create_rng
from blockmiss.studies.performance import compute_performance
from blockmiss.studies.validation import nhanes
from blockmiss.studies.validation.study import SCENARIOS
from tests.benchmarks.harness import print_comparison, time_function, time_r_code
from tests.tables import REAL_DATA_DIRECTORY

IMPUTATION_COUNT = 5
NHANES_COMPONENTS = ["DEMO", "BMX", "BPX", "BIOPRO", "HDL", "GHB"]
R_SETUP_CODE = "suppressMessages({library(mice); library(smcfcs); library(survival)}); set.seed(1)"
# By family: the R call that fits a formula to the data frame `d`, and smcfcs's `smtype`.
R_MODELS = {
    "gaussian": ("lm(%s, d)", "lm"),
    "binomial": ("glm(%s, binomial, d)", "logistic"),
    "cox": ("coxph(%s, d)", "coxph"),
}
# R expressions that return the list of completed copies of `d`.
MICE_CODE = f"complete(mice(d, m = {IMPUTATION_COUNT}, printFlag = FALSE), 'all')"
SMCFCS_CODE = f"""{{
    is_binary <- sapply(d, function(column) all(column %%in%% c(0, 1, NA)))
    methods <- ifelse(colSums(is.na(d)) == 0, "", ifelse(is_binary, "logreg", "norm"))
    capture.output(imputed <- smcfcs(d, "%s", "%s", unname(methods), m = {IMPUTATION_COUNT}))
    imputed$impDatasets }}"""
# Regular expressions that convert R's term names to blockmiss's.
TERM_REPLACEMENTS = {r"^\(Intercept\)": "Intercept", r"^log": "np.log", r"\^": " ** "}


def generate_samples(scenario, sample_count):
    if scenario == "nhanes":
        files = [
            REAL_DATA_DIRECTORY / f"nhanes_2015/xpt/{name}_I.xpt.gz" for name in NHANES_COMPONENTS
        ]
        generate_sample = nhanes.load_scenario(files)
    else:
        generate_sample = SCENARIOS[scenario]
    return [
        generate_sample(create_rng(2, scenario, replicate)) for replicate in range(sample_count)
    ]


def estimate_with_blockmiss(samples):
    tables = [
        bm.regress(
            sample.observed, sample.formula, sample.family, m=IMPUTATION_COUNT, seed=seed, threads=1
        ).table
        for seed, sample in enumerate(samples)
    ]
    return pd.concat(tables).reset_index()


def time_r_package(samples, package):
    """Time "mice" or "smcfcs" on `samples`. The result has blockmiss's column and term names."""
    formula = samples[0].formula.replace("np.", "").replace(" ** ", "^")
    fit_code, model_type = R_MODELS[samples[0].family]
    impute_code = MICE_CODE if package == "mice" else SMCFCS_CODE % (model_type, formula)
    code = f"""fits <- lapply(split(x[names(x) != "sample"], x$sample), function(d)
        summary(pool(lapply({impute_code}, function(d) {fit_code % formula})), conf.int = TRUE))"""
    stacked = pd.concat(
        sample.observed.assign(sample=index) for index, sample in enumerate(samples)
    )
    timing = time_r_code(R_SETUP_CODE, code, "do.call(rbind, fits)", stacked)
    estimates = timing.result.rename(columns={"2.5 %": "lower", "97.5 %": "upper"})
    timing.result = estimates.assign(term=estimates["term"].replace(TERM_REPLACEMENTS, regex=True))
    return timing


def format_worst_performance(estimates, truth):
    """Format the lowest coverage and the largest bias, in SDs, of the terms in `truth`."""
    scored = estimates.assign(truth=estimates["term"].map(truth)).dropna(subset="truth")
    performance = compute_performance(scored, ["term"])
    max_relative_bias = (performance["bias"] / performance["sd"]).abs().max()
    return f"{performance['coverage'].min():.0%} ({max_relative_bias:.1f})"


def compare_on_scenario(scenario, package, sample_count):
    samples = generate_samples(scenario, sample_count)
    timing = time_function(estimate_with_blockmiss, samples, warm_up=(samples[:1],))
    peer_timing = time_r_package(samples, package)
    truth = samples[0].truth
    agreement = (
        "Worst coverage (bias in SDs): "
        f"blockmiss {format_worst_performance(timing.result, truth)}, "
        f"{package} {format_worst_performance(peer_timing.result, truth)}."
    )
    print_comparison(f"{scenario}, {sample_count} samples", timing, package, peer_timing, agreement)


def compare_speed():
    for scenario in ["interaction", "square", "logistic", "survival"]:
        compare_on_scenario(scenario, "smcfcs", 20)
    compare_on_scenario("nhanes", "mice", 20)


def compare_accuracy():
    for scenario in ["talk", "skewed"]:
        compare_on_scenario(scenario, "smcfcs", 15)
    for scenario in ["talk", "skewed", "interaction", "survival"]:
        compare_on_scenario(scenario, "mice", 50)


def regress_on_nhanes(formula):
    adults = bm.read_table(REAL_DATA_DIRECTORY / "nhanes_2015/cohort_adults.parquet", id="SEQN")
    return bm.regress(adults, formula, m=20).table


def time_regress_on_nhanes():
    formula = "BPXSY1 ~ RIDAGEYR + RIAGENDR + BMXBMI + INDFMPIR + LBXTC + LBDHDD + np.log(LBXSTR)"
    timing = time_function(regress_on_nhanes, formula, warm_up=("RIDAGEYR ~ RIAGENDR",), threads=2)
    print(f"Eight variables of NHANES's adults, m = 20, two threads: {timing}")
