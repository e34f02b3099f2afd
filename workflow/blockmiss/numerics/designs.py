"""Design matrices for penalized regressions."""

import numpy as np

from blockmiss.numerics.arrays import Float64Array


def build_standardized_design(features: Float64Array, has_intercept: bool = True) -> Float64Array:
    """Return the z-scores of `features`, of shape (feature_count, subject_count), with NaN as 0.

    Constant features are dropped. With `has_intercept`, the first row is ones.
    """
    features = features[np.fmax.reduce(features, axis=1) > np.fmin.reduce(features, axis=1)]
    deviations = np.nan_to_num(features - np.nanmean(features, axis=1, keepdims=True))
    z_scores = deviations / deviations.std(axis=1, keepdims=True)
    return np.vstack([np.ones((int(has_intercept), features.shape[1])), z_scores])
