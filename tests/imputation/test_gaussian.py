import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.imputation.single import em, gaussian, groups
from blockmiss.imputation.single.conditioning import compute_conditional_means
from tests.tables import simulate_factor_table


def test_conjugate_gradients_match_the_direct_solution():
    complete, frame = simulate_factor_table(60, 8, missing_rate=0.4)
    covariance, is_observed = complete.corr().to_numpy("f4"), frame.notna().to_numpy()
    means = compute_conditional_means(
        covariance, frame.fillna(0).to_numpy("f4").T, is_observed.T, max_steps=12
    )
    for subject, pattern in enumerate(is_observed):
        weights = np.linalg.solve(
            covariance[pattern][:, pattern], frame.iloc[subject].to_numpy()[pattern]
        )
        np.testing.assert_allclose(means[:, subject], covariance[:, pattern] @ weights, atol=1e-3)


def test_log_normal_is_imputed_by_conditional_mean_not_median():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 20_000))
    is_masked = rng.random(20_000) < 0.3
    frame = pd.DataFrame({"x": x, "y": np.where(is_masked, np.nan, np.exp(0.4 * x + 0.7 * noise))})
    ratio = (bm.impute(frame, "gaussian")["y"] / np.exp(0.4 * x + 0.7**2 / 2))[is_masked]
    assert abs(ratio.median() - 1) < 0.04


def test_variable_observed_in_one_subgroup_is_unbiased_in_it():
    rng = np.random.default_rng(0)
    age = rng.normal(size=6000)
    length = age + rng.normal(0, 0.1, 6000)
    is_masked = (age < -1) & (rng.random(6000) < 0.3)
    frame = pd.DataFrame({"age": age, "length": np.where((age < -1) & ~is_masked, length, np.nan)})
    assert abs((bm.impute(frame, "gaussian")["length"] - length)[is_masked].mean()) < 0.1


def test_wide_table_groups_contain_correlated_variables_and_forced_predictors(monkeypatch):
    monkeypatch.setattr(groups, "_BASE_GROUP_SIZE", 0)
    rng = np.random.default_rng(0)
    originals = rng.normal(size=(120, 150))
    complete = pd.DataFrame(np.hstack([originals, originals + rng.normal(0, 0.1, originals.shape)]))
    complete = complete.add_prefix("x").assign(site=rng.choice(list("abc"), 120))
    is_masked = (rng.random(complete.shape) < 0.1) & (np.arange(301) >= 150)
    frame, group_names = complete.mask(is_masked), []

    def record_variables(submatrix, seed):
        group_names.append({variable.name for variable in submatrix.variables})
        return fit_copula(submatrix, seed)

    fit_copula = gaussian._fit_copula
    monkeypatch.setattr(gaussian, "_fit_copula", record_variables)
    dictionary = pd.DataFrame({"variable": ["site"], "predictor": "always"})
    imputed = bm.impute(frame, "gaussian", dictionary=dictionary)

    assert len(group_names) == 3
    assert set.intersection(*group_names) == {"site"}
    assert set(imputed["site"]) == set("abc")
    errors = (
        ((imputed.iloc[:, :300] - complete.iloc[:, :300]) ** 2).where(is_masked[:, :300]).mean()
    )
    assert (errors.dropna() < 0.3).mean() > 0.95


parametrize_methods = pytest.mark.parametrize("method", ["gaussian", "auto"])


def fit_exact_em(values, iteration_count=200):
    """Return the mean and covariance from EM with an exact E step per missingness pattern."""
    mean, covariance, is_observed = (
        np.nanmean(values, axis=0),
        np.eye(values.shape[1]),
        ~np.isnan(values),
    )
    for _ in range(iteration_count):
        imputed, covariance_sum = values.copy(), np.zeros_like(covariance)
        for pattern in np.unique(is_observed, axis=0):
            has_pattern, unobserved = (is_observed == pattern).all(axis=1), ~pattern
            coefficients = np.linalg.solve(
                covariance[pattern][:, pattern], covariance[pattern][:, unobserved]
            )
            imputed[np.ix_(has_pattern, unobserved)] = (
                mean[unobserved] + (values[has_pattern][:, pattern] - mean[pattern]) @ coefficients
            )
            conditional_covariance = (
                covariance[unobserved][:, unobserved]
                - covariance[unobserved][:, pattern] @ coefficients
            )
            covariance_sum[np.ix_(unobserved, unobserved)] += (
                has_pattern.sum() * conditional_covariance
            )
        mean, covariance = (
            imputed.mean(axis=0),
            np.cov(imputed.T, ddof=0) + covariance_sum / len(values),
        )
    return mean, covariance


def simulate_mar_block(subject_count=6000):
    rng = np.random.default_rng(0)
    complete = pd.DataFrame(
        rng.multivariate_normal(np.zeros(4), 0.6 + 0.4 * np.eye(4), subject_count)
    )
    frame = complete.copy()
    frame.iloc[rng.random(subject_count) < 1 / (1 + np.exp(-2.5 * complete[0])), 2:] = np.nan
    return complete, frame


def test_monte_carlo_em_matches_exact_em():
    values = simulate_mar_block()[1].to_numpy()
    zero_imputed, observed = np.nan_to_num(values).T.astype("f4"), ~np.isnan(values).T
    budget = em.IterationBudget.from_shape(*zero_imputed.shape)
    normal = em.fit_normal(
        zero_imputed, observed, np.arange(4), budget, np.random.default_rng(0)
    ).normal
    mean, covariance = fit_exact_em(values)
    np.testing.assert_allclose(normal.mean[:, 0], mean, atol=0.01)
    np.testing.assert_allclose(normal.covariance, covariance, atol=0.03)


@parametrize_methods
def test_block_missing_at_random_is_imputed_without_bias(method):
    complete, frame = simulate_mar_block()
    assert abs((bm.impute(frame, method) - complete)[frame[3].isna()][[2, 3]].mean().mean()) < 0.1


@parametrize_methods
def test_columns_never_jointly_observed_are_imputed_near_the_bayes_error(method):
    rng = np.random.default_rng(0)
    complete = pd.DataFrame(rng.normal(size=(3000, 1)) + 0.4 * rng.normal(size=(3000, 5)))
    frame = complete.copy()
    frame.iloc[:1500, 3] = frame.iloc[1500:, 4] = np.nan
    bayes_error = 0.16 + 1 / (1 + 4 / 0.16)
    assert ((bm.impute(frame, method) - complete) ** 2).sum().sum() / 3000 < 1.15 * bayes_error


@parametrize_methods
def test_error_on_very_skewed_columns_is_below_mean_imputation(method):
    ratios = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        complete = pd.DataFrame(
            np.exp(2 * (rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 6))))
        )
        frame = complete.mask(rng.random(complete.shape) < 0.2)
        errors, baseline_errors = (
            ((bm.impute(frame, name) - complete) ** 2).sum() for name in (method, "mean")
        )
        ratios += list(errors / baseline_errors)
    assert np.median(ratios) < 1
    assert max(ratios) < 2


@pytest.mark.parametrize(("method", "min_accuracy"), [("gaussian", 0.9), ("auto", 0.96)])
def test_middle_levels_of_a_binned_variable_are_recovered(method, min_accuracy):
    rng = np.random.default_rng(0)
    x, is_masked = rng.normal(size=3000), rng.random(3000) < 0.3
    bands = pd.Series(pd.qcut(x, 4, labels=list("abcd")))
    frame = pd.DataFrame({"x": x, "other": rng.normal(size=3000), "band": bands.mask(is_masked)})
    assert (bm.impute(frame, method)["band"] == bands)[is_masked].mean() > min_accuracy
