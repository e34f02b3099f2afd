"""Simple reference implementations of the optimized routines."""

import numpy as np
from sklearn.linear_model import BayesianRidge, LogisticRegression


def fit_reference_model(design, outcome, is_binary):
    """Fit the paper's estimator for one variable."""
    model = (
        LogisticRegression(alpha=1, tol=1e-10, solver="newton-cholesky")
        if is_binary
        else BayesianRidge()
    )
    return model.fit(design, outcome)


def impute_iteratively(frame, predictors, sweep_count=3):
    """Impute with scikit-learn. `predictors` maps each target's column index to its predictors'."""
    raw = frame.to_numpy()
    is_missing, is_binary = np.isnan(raw), (frame.nunique() == 2).to_numpy()
    mean, sd = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
    initial_values = np.where(is_binary, mean >= 0.5, np.nanmedian(raw, axis=0))
    current = np.where(is_missing, initial_values, raw)
    for _ in range(sweep_count):
        z_scores, current = (current - mean) / sd, current.copy()
        for target, predictor_indices in predictors.items():
            is_observed, design = ~is_missing[:, target], z_scores[:, predictor_indices]
            model = fit_reference_model(
                design[is_observed],
                (raw if is_binary[target] else z_scores)[is_observed, target],
                is_binary[target],
            )
            predictions = model.predict(design[~is_observed])
            predictions = (
                predictions if is_binary[target] else predictions * sd[target] + mean[target]
            )
            current[~is_observed, target] = predictions.clip(
                raw[is_observed, target].min(), raw[is_observed, target].max()
            )
    return current


def impute_low_rank(frame, rank, tolerance):
    """Run SoftImpute with a full SVD in every iteration."""
    raw = frame.to_numpy()
    mean, sd, is_missing = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0), np.isnan(raw)
    z_scores = np.where(is_missing, 0, (raw - mean) / sd)
    penalty = np.linalg.svd(z_scores, compute_uv=False)[rank - 1]
    fit = np.zeros_like(z_scores)
    while True:
        left, singular_values, right = np.linalg.svd(
            np.where(is_missing, fit, z_scores), full_matrices=False
        )
        previous, fit = (
            fit,
            left[:, :rank] * (singular_values[:rank] - penalty).clip(0) @ right[:rank],
        )
        if ((fit - previous) ** 2).sum() <= tolerance * (previous**2).sum():
            imputed = (fit * sd + mean).clip(np.nanmin(raw, axis=0), np.nanmax(raw, axis=0))
            return np.where(is_missing, imputed, raw)


def compute_nearest_correlation(matrix, step_count=2000):
    """Run Higham's alternating projections, with Dykstra's correction."""
    current, correction = matrix.copy(), np.zeros_like(matrix)
    for _ in range(step_count):
        eigenvalues, eigenvectors = np.linalg.eigh(shifted := current - correction)
        current = eigenvectors * eigenvalues.clip(0) @ eigenvectors.T
        correction = current - shifted
        np.fill_diagonal(current, 1)
    return current
