"""The replicate runner and the scorer that the studies share."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from blockmiss import InputError
from blockmiss.numerics.streams import create_rng, derive_seed
from blockmiss.numerics.threads import get_thread_count
from blockmiss.studies.performance import compute_performance, tabulate_performance
from blockmiss.studies.replicates import run_replicates
from blockmiss.studies.validation.study import SCENARIOS, run_validation_study


def generate_uniform(rng):
    return rng.random()


def record_arguments(value, seed):
    return pd.DataFrame({"value": [value], "seed": seed, "threads": get_thread_count()})


def reject_large_values(value, seed):
    if value > 0.5:
        raise InputError(f"value={value} exceeds 0.5.")
    return record_arguments(value, seed)


def run_uniform_study(replicates, analyze_sample=record_arguments, **options):
    estimates = run_replicates(
        generate_uniform, analyze_sample, replicates, seed=7, stream_names=("a", 10), **options
    )
    return estimates.drop(columns="seconds")


def test_streams_depend_on_the_replicate_number_and_not_on_the_batch():
    actual = run_uniform_study([5, 2], analysis_stream_name="pmm")
    assert actual["replicate"].tolist() == [5, 2]
    assert actual["value"].tolist() == [
        create_rng(7, "a", 10, number).random() for number in (5, 2)
    ]
    assert actual["seed"].tolist() == [derive_seed(7, "a", 10, number, "pmm") for number in (5, 2)]


def test_thread_limit_applies_to_the_analysis():
    assert run_uniform_study([1], threads=3)["threads"].tolist() == [3]


def test_input_errors_propagate_unless_skipped(caplog):
    with pytest.raises(InputError, match="exceeds 0.5"):
        run_uniform_study(range(10), reject_large_values)
    expected = run_uniform_study(range(10)).query("value <= 0.5").reset_index(drop=True)
    actual = run_uniform_study(range(10), reject_large_values, skip_input_errors=True)
    pd.testing.assert_frame_equal(actual, expected)
    assert caplog.text.count("Skipped replicate") == 10 - len(expected)


def test_validation_batch_with_only_skipped_replicates_does_not_change_the_table(tmp_path):
    def generate_invalid_sample(rng):
        return replace(SCENARIOS["null_category"](rng), formula="y ~ absent")

    run_validation_study("a", generate_invalid_sample, [3], 2, 1).to_parquet(tmp_path / "batch")
    empty = pd.read_parquet(tmp_path / "batch")
    estimates = build_estimates([1.0, 2.0], 1).assign(
        scenario="a", subjects=1000, method="default", term="x", seconds=1.0
    )
    actual = tabulate_performance(pd.concat([empty, estimates], ignore_index=True))
    assert actual.to_csv() == tabulate_performance(estimates).to_csv()


def build_estimates(values, half_width, group=0):
    values = np.asarray(values)
    bounds = {"lower": values - half_width, "upper": values + half_width}
    return pd.DataFrame({"group": group, "estimate": values, "truth": 2.0, **bounds})


def test_measures_of_four_replicates_match_exact_values():
    estimates = build_estimates([1.0, 2.0, 3.0, 6.0], np.array([1, 1, 2, 2]))
    actual = compute_performance(estimates.assign(seconds=[1, 1, 3, 3]), ["group"]).iloc[0]
    # The errors are -1, 0, 1 and 4. Their squares have mean 4.5 and variance 59.
    variance = 14 / 3
    expected = {"group": 0, "truth": 2, "replicates": 4}
    for measure, (value, mcse) in {
        "bias": (1, (variance / 4) ** 0.5),
        "sd": (variance**0.5, (variance / 6) ** 0.5),
        "variance": (variance, variance * (2 / 3) ** 0.5),
        "rmse": (4.5**0.5, (59 / 4 / (4 * 4.5)) ** 0.5),
        "coverage": (0.75, (0.75 * 0.25 / 4) ** 0.5),
        "width": (3, 3**-0.5),
        "seconds": (2, 3**-0.5),
    }.items():
        expected |= {measure: value, f"{measure}_mcse": mcse}
    assert actual.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("bias", 0.3),
        ("sd", 0.4),
        ("variance", 0.16),
        ("rmse", 0.5),
        ("coverage", norm.cdf(0.8, 0.3, 0.4) - norm.cdf(-0.8, 0.3, 0.4)),
    ],
)
def test_normal_estimates_match_theory_and_mcse_matches_variation_between_studies(
    measure, expected
):
    study_count, replicate_count = 5000, 200
    values = np.random.default_rng(0).normal(2.3, 0.4, study_count * replicate_count)
    estimates = build_estimates(values, 0.8, np.repeat(np.arange(study_count), replicate_count))
    studies = compute_performance(estimates, ["group"])
    assert studies[measure].mean() == pytest.approx(expected, rel=0.01)
    assert studies[f"{measure}_mcse"].mean() == pytest.approx(studies[measure].std(), rel=0.07)


def test_paired_reference_changes_only_the_bias():
    estimates = build_estimates([1.0, 2.0, 3.0, 6.0], 1).assign(paired=[0.5, 1.5, 2.5, 5.5])
    paired = compute_performance(estimates, ["group"], "paired")
    expected = compute_performance(estimates, ["group"]).assign(bias=0.5, bias_mcse=0.0)
    pd.testing.assert_frame_equal(paired, expected)
