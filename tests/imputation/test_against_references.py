import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import blockmiss as bm
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.predictors import compute_accuracy_gain, select_predictors
from tests import references
from tests.tables import encode_frame, simulate_factor_table


def get_predictors(frame, k, selection):
    targets = np.flatnonzero(frame.isna().any())
    return dict(
        zip(
            targets,
            select_predictors(
                FeatureMatrix.from_dataset(encode_frame(frame)), targets, k, selection
            ),
            strict=True,
        )
    )


@pytest.mark.parametrize("selection", ["correlation", "missingness", "mixed"])
@pytest.mark.parametrize(("k", "missing"), [(3, 0.3), (12, 0.3), (10, 0.55)])
def test_iterative_matches_a_loop_over_scikit_learn(selection, k, missing):
    complete, frame = simulate_factor_table(900, 20, binary_count=4, missing_rate=missing, seed=k)
    frame.iloc[:, :8] = complete.iloc[:, :8]
    expected = references.impute_iteratively(frame, get_predictors(frame, k, selection))
    imputed = bm.impute(frame, "iterative", k=k, selection=selection)
    assert ((imputed - expected) / frame.std()).abs().max().max() < 1e-3


def test_selection_ranks_predictors_by_its_criterion():
    complete, _ = simulate_factor_table(500, 15)
    rng = np.random.default_rng(1)
    frame = complete.mask(rng.random(complete.shape) < rng.uniform(0.1, 0.6, 15))
    missing, rho = frame.isna().to_numpy().astype(int), frame.corr().to_numpy()
    available_counts = missing.T @ (1 - missing)
    formulas = {
        "correlation": abs(rho),
        "missingness": available_counts,
        "mixed": available_counts * rho**2,
    }
    for selection, relevance in formulas.items():
        for target, selected in get_predictors(frame, 4, selection).items():
            expected = np.sort(np.delete(relevance[target], target))[-4:]
            np.testing.assert_allclose(np.sort(relevance[target, selected]), expected)


@pytest.mark.parametrize(
    ("p", "rho"), [(0.5, 0.4), (0.3, -0.5), (0.9, 0.3), (0.05, 0.35), (0.7, -0.1)]
)
def test_gain_from_a_continuous_predictor_equals_the_papers_integrals(p, rho):
    threshold = stats.norm.ppf(p)
    biserial = rho * np.sqrt(p * (1 - p)) / stats.norm.pdf(threshold)

    def compute_joint_density(x, is_below):
        probability_below = stats.norm.cdf((threshold - biserial * x) / np.sqrt(1 - biserial**2))
        return stats.norm.pdf(x) * (probability_below if is_below else 1 - probability_below)

    left = integrate.quad(compute_joint_density, -12, threshold / biserial, (biserial > 0,))[0]
    right = integrate.quad(compute_joint_density, threshold / biserial, 12, (biserial < 0,))[0]
    gain = compute_accuracy_gain(
        np.array([[rho]]), np.array([p]), np.array([0.5]), np.array([False])
    )
    assert gain.item() == pytest.approx(left + right - max(p, 1 - p), abs=1e-9)


def test_gain_from_a_binary_predictor_equals_the_best_rule_on_its_table():
    rng = np.random.default_rng(0)
    x = rng.random(999) < 0.4
    y = rng.random(999) < np.where(x, 0.8, 0.2)
    expected = pd.crosstab(x, y).max(axis=1).sum() / 999 - max(y.mean(), 1 - y.mean())
    rho = np.corrcoef(x, y)[:1, 1:]
    gain = compute_accuracy_gain(rho, np.array([y.mean()]), np.array([x.mean()]), np.array([True]))
    assert gain.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("subject_count", "variable_count", "rank"), [(300, 40, 0.15), (300, 40, 0.3), (30, 80, 0.3)]
)
def test_softimpute_matches_full_svds(subject_count, variable_count, rank):
    frame = simulate_factor_table(subject_count, variable_count, missing_rate=0.35)[1]
    expected = references.impute_low_rank(
        frame, round(rank * min(subject_count, variable_count)), tolerance=1e-14
    )
    exact = bm.impute(frame, "softimpute", rank=rank, tolerance=1e-11)
    assert ((exact - expected) / frame.std()).abs().max().max() < 1e-3
    default_result = bm.impute(frame, "softimpute", rank=rank)
    assert ((default_result - expected) / frame.std()).pow(2).mean().mean() ** 0.5 < 5e-3


def test_mean_imputation_rounds_binaries_half_up():
    frame = pd.DataFrame(
        {"x": [1.5, 2.5, 8.0, np.nan, 4.0], "b": [0, 1, 0, 1, np.nan], "c": [0, 0, np.nan, 1, 0]}
    )
    imputed = bm.impute(frame, "mean")
    assert imputed.to_numpy()[[3, 4, 2], [0, 1, 2]] == pytest.approx([4.0, 1, 0])
