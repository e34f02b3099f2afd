"""Gram matrices and predictions of linear models. Coefficients start with the intercept."""

import numpy as np

from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray
from blockmiss.numerics.elastic_net import select_elastic_net_terms
from blockmiss.numerics.threads import split_range

_CHUNK_SIZE = 4096  # subjects: it fits in cache, and float32 sums of it keep five digits
_FOLD_COUNT = 5  # of the elastic net's cross-validation, as in the talk


def compute_gram_matrix(
    target: FloatArray, design: Float32Array, root_weights: FloatArray | None = None
) -> Float64Array:
    """Return the Gram matrix of (ones, `target`, `design`), each times `root_weights`."""
    gram = np.zeros((len(design) + 2,) * 2)
    for span in split_range(len(target), _CHUNK_SIZE):
        chunk = np.empty((len(gram), span.stop - span.start), np.float32)
        chunk[0], chunk[1], chunk[2:] = 1, target[span], design[:, span]
        if root_weights is not None:
            chunk *= root_weights[span].astype(np.float32)
        gram += chunk @ chunk.T
    return gram


def predict_linear(coefficients: FloatArray, design: Float32Array) -> Float64Array:
    """Map `coefficients` of shape (..., 1 + feature_count) to shape (..., subject_count)."""
    return coefficients[..., :1] + coefficients[..., 1:].astype(np.float32) @ design


def prepend_intercept(design: Float32Array) -> Float64Array:
    return np.vstack([np.ones(design.shape[1]), design])


def select_by_elastic_net(
    design: Float32Array, target: FloatArray, is_forced: BoolArray
) -> BoolArray:
    """Return the features that the elastic net keeps. Those beyond `is_forced` are forced too."""
    is_forced = np.append(is_forced, np.ones(len(design) - len(is_forced), bool))
    if not len(design):
        return is_forced
    fold_count = min(_FOLD_COUNT, len(target))
    grams = [
        compute_gram_matrix(target[fold::fold_count], design[:, fold::fold_count])
        for fold in range(fold_count)
    ]
    return select_elastic_net_terms(np.array(grams), is_forced)
