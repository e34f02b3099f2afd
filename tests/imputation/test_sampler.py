"""The chains: their diagnostics, their independence, and their random streams."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import blockmiss as bm
from blockmiss.imputation.sampler import joint_sets, run
from blockmiss.imputation.sampler.convergence import compute_autocorrelation, compute_rhat
from blockmiss.imputation.sampler.settings import SETTINGS
from blockmiss.numerics.threads import get_thread_count
from blockmiss.studies.validation.scenarios import SIMULATED_SCENARIOS
from tests.tables import simulate_factor_table


def test_rhat_is_the_split_rhat_of_gelman_and_others():
    traces = np.array([[[1, 2, 3, 5], [2, 4, 7, 7.5]]])
    halves = np.array([[1, 2], [3, 5], [2, 4], [7, 7.5]])
    within, between = halves.var(axis=1, ddof=1).mean(), 2 * halves.mean(axis=1).var(ddof=1)
    assert compute_rhat(traces) == pytest.approx(np.sqrt((within / 2 + between / 2) / within))


def test_the_autocorrelation_is_that_of_an_autoregressive_process():
    traces = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(1, 2, 20_000)))
    assert compute_autocorrelation(traces, 2) == pytest.approx(0.7**2, abs=0.02)


def test_the_reported_rhat_follows_from_the_reported_traces():
    draws = bm.multiply_impute(simulate_factor_table(200, 3)[1], "glm", m=3, iterations=12)
    means = draws.traces.query("variable == 'x1' and iteration > 6")
    traces = means.pivot(index="chain", columns="iteration", values="mean").to_numpy()
    assert draws.rhat.loc["x1", "mean"] == pytest.approx(compute_rhat(traces[None])[0])


@pytest.mark.parametrize("iterations", [None, 3])
@pytest.mark.parametrize("formula", [None, "x0 ~ x1 * x2"])
def test_threads_give_the_same_distinct_imputations(formula, iterations, monkeypatch):
    frame, thread_counts = simulate_factor_table(8000, 4)[1], []
    assert frame.size > SETTINGS.min_parallel_cell_count
    run_chains = run.run_chains

    def record_thread_count(*arguments):
        thread_counts.append(get_thread_count())
        return run_chains(*arguments)

    monkeypatch.setattr(run, "run_chains", record_thread_count)
    options = {"m": 4, "formula": formula, "iterations": iterations}
    serial, parallel = (
        np.array(list(bm.multiply_impute(frame, "glm", threads=count, **options)))
        for count in (1, 3)
    )
    assert thread_counts == [1, 3]
    np.testing.assert_allclose(parallel, serial, atol=1e-3)
    # Chains that shared a seed would have correlated errors about the mean of the imputations.
    imputed = parallel[:, frame["x1"].isna(), 1]
    correlations = np.corrcoef(imputed - imputed.mean(axis=0))[np.triu_indices(4, 1)]
    np.testing.assert_allclose(correlations, -1 / 3, atol=0.2)


def test_a_slowly_mixing_model_gets_a_wider_spacing():
    def get_spacing(name):
        sample = SIMULATED_SCENARIOS[name](np.random.default_rng(0))
        result = bm.regress(sample.observed, sample.formula, sample.family, m=10)
        return result.draws.result.spacing

    assert get_spacing("talk") >= 8 > get_spacing("null_category")


def test_chains_that_cannot_mix_raise_with_the_variable_names(monkeypatch):
    monkeypatch.setattr(joint_sets, "_MIN_SET_FRACTION", 2)
    monkeypatch.setattr(run, "SETTINGS", dataclasses.replace(SETTINGS, spacings=(2, 4)))
    x, noise, y = np.random.default_rng(0).normal(size=(3, 300))
    frame = pd.DataFrame({"x": x, "x_si": 0.0555 * x + 1e-6 * noise, "y": y})
    frame.loc[:149, ["x", "x_si"]] = np.nan
    with pytest.raises(bm.InputError, match="did not mix .* for x"):
        bm.multiply_impute(frame, "glm", m=4)


def test_a_covariate_may_be_derived_from_the_response():
    rng = np.random.default_rng(0)
    height, weight = rng.normal(1.7, 0.1, 300), rng.normal(70, 10, 300)
    frame = pd.DataFrame({"h": height, "w": weight, "bmi": weight / height**2})
    expected = np.polyfit(frame["bmi"], weight, 1)[0]
    frame.loc[:40, ["h", "bmi"]] = np.nan
    dictionary = pd.DataFrame({"variable": ["bmi"], "derived": ["w / h ** 2"]})
    table = bm.regress(frame, "w ~ bmi", dictionary=dictionary, m=5).table
    assert table.loc["bmi", "estimate"] == pytest.approx(expected, abs=0.1)


def test_a_category_with_too_many_levels_does_not_displace_other_predictors():
    rng, codes = np.random.default_rng(0), np.arange(90) % 12
    frame = pd.DataFrame(
        {"g": [f"site {code}" for code in codes], "x": codes + rng.normal(size=90)}
    )
    frame["y"] = (codes + 30 * (codes == 3) + 0.3 * frame["x"])[:30]
    assert bm.multiply_impute(frame, "glm", m=2, k=25).predictors["y"] == ["x"]
