import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import blockmiss as bm
from blockmiss.imputation.single.blending import estimate_blend_weights
from blockmiss.numerics import boosting


def test_boosting_error_matches_scikit_learn_with_missing_predictors():
    rng = np.random.default_rng(0)
    bins = rng.integers(1, boosting.BIN_COUNT, (6, 6000)).astype("u1")
    x = bins / 16 - 1
    target = (x[0] * x[1] * 3 + np.abs(x[2]) + 0.3 * rng.normal(size=6000)).astype("f4")
    bins[2, (x[2] > 0.5) | (rng.random(6000) < 0.1)] = 0
    trees = boosting.fit_ensemble(bins[:, :4000].copy(), target[:4000], 3200, rng)
    predictions = boosting.predict(bins[:, 4000:].copy(), *trees)
    design = np.where(bins, bins, np.nan).T
    reference = (
        HistGradientBoostingRegressor().fit(design[:4000], target[:4000]).predict(design[4000:])
    )
    assert np.var(predictions - target[4000:]) < 1.1 * np.var(reference - target[4000:])


def test_blend_weights_match_least_squares_and_pool_across_variables():
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(3, 5000))
    design = np.vstack([[0.6, 0, 0.2] @ predictions + 0.3 * rng.normal(size=5000), predictions])
    grams = np.array([design @ design.T] * 9 + [np.zeros((4, 4))])
    weights = estimate_blend_weights(grams, np.array([5000] * 9 + [0]))
    np.testing.assert_allclose(weights[0], [0.6, 0, 0.2], atol=0.02)
    np.testing.assert_allclose(weights[-1], [0.6, 0, 0.2], atol=0.05)


def test_auto_selects_the_best_component_per_variable():
    """An unweighted average of the components would exceed both bounds."""
    rng = np.random.default_rng(0)
    a, b, c = np.exp(rng.normal(size=(3, 4000)))
    complete = pd.DataFrame({"a": a, "b": b, "c": c, "total": a + b, "wave": np.sin(3 * np.log(c))})
    frame = complete.mask((rng.random(complete.shape) < 0.3) & (np.arange(5) > 2))
    errors, baseline_errors = (
        ((bm.impute(frame, method) - complete) ** 2).sum() for method in ("auto", "mean")
    )
    assert errors["total"] < 0.001 * baseline_errors["total"]
    assert errors["wave"] < 0.06 * baseline_errors["wave"]
