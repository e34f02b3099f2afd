import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import BayesianRidge, LogisticRegression

from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.predictors import select_predictors
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.gram import compute_gram
from blockmiss.numerics.lasso import LassoPath
from blockmiss.numerics.logistic import fit_ridge_logistic
from blockmiss.numerics.ridge import fit_bayesian_ridge
from tests.references import fit_reference_model
from tests.tables import REAL_DATA_DIRECTORY, encode_frame, needs_real_data


def simulate_regression(subject_count, predictor_count, seed):
    """Return values with the target in row 0, all feature indices and all subject indices."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(predictor_count, subject_count)) + rng.normal(size=subject_count)
    signal = rng.normal(size=predictor_count) @ design / np.sqrt(predictor_count) + rng.normal(
        size=subject_count
    )
    values = np.vstack([signal / signal.std(), design]).astype(np.float32)
    return (
        values,
        np.arange(predictor_count + 1, dtype=np.uint32),
        np.arange(subject_count, dtype=np.uint32),
    )


@settings(max_examples=30)
@given(st.integers(2, 3000), st.integers(1, 30), st.integers(0, 31), st.integers(0, 99))
def test_gram_matches_matrix_product(subject_count, predictor_count, first_row, seed):
    values, feature_indices, subject_indices = simulate_regression(
        subject_count, predictor_count, seed
    )
    feature_indices, subject_indices = (
        feature_indices[::-1].copy(),
        subject_indices[values[0] > -0.5],
    )
    design = np.vstack([np.ones(len(subject_indices)), values[feature_indices][:, subject_indices]])
    gram = compute_gram(values, feature_indices, subject_indices, first_row)
    np.testing.assert_allclose(
        gram[first_row:], (design @ design.T)[first_row:], atol=1e-5 * subject_count, rtol=1e-5
    )


@settings(max_examples=30)
@given(st.integers(40, 2000), st.integers(1, 25), st.integers(0, 99))
def test_bayesian_ridge_matches_scikit_learn(subject_count, predictor_count, seed):
    values, feature_indices, subject_indices = simulate_regression(
        subject_count, predictor_count, seed
    )
    reference = BayesianRidge().fit(values[1:].T.astype(float), values[0].astype(float))
    coefficients = fit_bayesian_ridge(compute_gram(values, feature_indices, subject_indices, 0))
    np.testing.assert_allclose(coefficients, [reference.intercept_, *reference.coef_], atol=1e-4)


@settings(max_examples=30)
@given(st.integers(40, 2000), st.integers(1, 25), st.floats(0.5, 0.95), st.integers(0, 99))
def test_ridge_logistic_matches_scikit_learn(subject_count, predictor_count, quantile, seed):
    values, feature_indices, subject_indices = simulate_regression(
        subject_count, predictor_count, seed
    )
    outcome = (values[0] > np.quantile(values[0], quantile)).astype(np.float32)
    reference = fit_reference_model(values[1:].T.astype(float), outcome, is_binary=True)
    coefficients = np.zeros(predictor_count + 1)
    fit_ridge_logistic(
        values, feature_indices[1:], subject_indices, outcome, coefficients, 1.0, False
    )
    np.testing.assert_allclose(
        coefficients, [*reference.intercept_, *reference.coef_[0]], atol=1e-3
    )


@pytest.mark.parametrize("degrees_of_freedom", [30, 1.2])
def test_bayesian_ridge_is_accurate_with_heavy_tailed_and_binary_predictors(degrees_of_freedom):
    values, feature_indices, subject_indices = simulate_regression(9000, 60, seed=0)
    values[1:20] = np.random.default_rng(0).standard_t(degrees_of_freedom, (19, 9000))
    values[20:40] = values[20:40] > 2
    values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    design = values[1:].T.astype(float)
    expected = BayesianRidge().fit(design, values[0].astype(float)).predict(design)
    coefficients = fit_bayesian_ridge(compute_gram(values, feature_indices, subject_indices, 0))
    np.testing.assert_allclose(coefficients[0] + design @ coefficients[1:], expected, atol=5e-4)


def test_bayesian_ridge_handles_indefinite_gram_of_duplicate_predictors():
    values, feature_indices, subject_indices = simulate_regression(5000, 30, seed=0)
    values[2] = values[1] = values[0]
    gram = compute_gram(values, feature_indices, subject_indices, 0)
    gram[2, 3] = gram[3, 2] = gram[2, 2] * (1 + 2e-6)
    coefficients = fit_bayesian_ridge(gram)
    np.testing.assert_allclose(
        coefficients[0] + coefficients[1:] @ values[1:], values[0], atol=1e-3
    )


def test_ridge_logistic_converges_from_a_start_with_zero_newton_weights():
    values, feature_indices, subject_indices = simulate_regression(300, 10, seed=0)
    outcome = (values[0] > 1).astype(np.float32)
    from_zero, from_extreme = np.zeros(11), np.append(-400.0, np.full(10, 3.0))
    for coefficients in (from_zero, from_extreme):
        fit_ridge_logistic(
            values, feature_indices[1:], subject_indices, outcome, coefficients, 1.0, False
        )
    np.testing.assert_allclose(from_extreme, from_zero, atol=1e-3)


def test_exact_hessian_is_accurate_for_a_rare_predictor_with_extreme_probabilities():
    values, feature_indices, subject_indices = simulate_regression(9000, 5, seed=0)
    outcome = (values[0] > 0).astype(np.float32)
    values[1] = 0
    values[1, np.argsort(values[0])[-2:]] = 70
    coefficients = np.zeros(6)
    factor = fit_ridge_logistic(
        values, feature_indices[1:], subject_indices, outcome, coefficients, 1.0, True
    )
    design = np.vstack([np.ones(9000), values[1:]])
    probabilities = expit(coefficients @ design)
    hessian = design * probabilities * (1 - probabilities) @ design.T + np.diag([0, 1, 1, 1, 1, 1])
    np.testing.assert_allclose(np.diag(factor @ factor.T), np.diag(hessian), rtol=0.1)


def test_lasso_path_matches_scikit_learn_on_its_training_subjects():
    values = simulate_regression(600, 30, seed=1)[0]
    outcome, is_training = values[0] > 0.5, np.arange(600) % 5 > 0
    path = LassoPath(values[1:], outcome, is_training)
    for penalty in (40.0, 15.0, 5.0):
        path.fit_penalty(penalty)
        reference = LogisticRegression(
            l1_ratio=1, alpha=penalty, solver="saga", tol=1e-7, max_iter=9999
        )
        reference.fit(values[1:].T[is_training].astype(float), outcome[is_training])
        np.testing.assert_allclose(path.coefficients, reference.coef_[0], atol=5e-3)
        np.testing.assert_allclose(
            path.logits, reference.decision_function(values[1:].T), atol=2e-2
        )


@needs_real_data
def test_float32_grams_are_accurate_on_near_duplicate_real_columns():
    matrix = FeatureMatrix.from_dataset(
        encode_frame(pd.read_parquet(REAL_DATA_DIRECTORY / "nhanes_2015/cohort_adults.parquet"))
    )
    max_correlations = np.nanmax(
        np.abs(matrix.pairs.correlation) * (1 - np.eye(len(matrix.values))), axis=1
    )
    targets = np.argsort(-max_correlations * ~matrix.is_indicator)[:60]
    for target, predictors in zip(
        targets, select_predictors(matrix, targets, 50, "correlation"), strict=True
    ):
        subject_indices = find_set_bits(matrix.observed[target])
        feature_indices = np.append(target, predictors).astype(np.uint32)
        design = matrix.values[predictors].T.astype(float)
        reference = BayesianRidge().fit(
            design[subject_indices], matrix.values[target, subject_indices].astype(float)
        )
        coefficients = fit_bayesian_ridge(
            compute_gram(matrix.values, feature_indices, subject_indices, 0)
        )
        difference = (coefficients[0] + design @ coefficients[1:] - reference.predict(design))[
            subject_indices
        ]
        assert np.sqrt(np.mean(difference**2)) < 1e-3
