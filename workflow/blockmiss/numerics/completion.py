"""The elementwise step of matrix completion."""

import numpy as np

from blockmiss.numerics.arrays import BitMask, Float32Array
from blockmiss.numerics.bit_kernels import copy_where
from blockmiss.numerics.jit import compile_kernel


@compile_kernel
def update_unobserved(
    values: Float32Array,
    unobserved: BitMask,
    fit: Float32Array,
    previous_fit: Float32Array,
    momentum: float,
    relaxation: float,
) -> tuple[float, float]:
    """Overwrite the `unobserved` cells of `values` with an extrapolation of `fit`.

    It is fit + momentum × (fit - previous_fit) + relaxation × (fit - values). The three arrays
    have shape (feature_count, subject_count). Return the squared Frobenius norms of
    fit - previous_fit and of `previous_fit`.
    """
    extrapolated = np.empty(values.shape[1], np.float32)
    momentum32, relaxation32 = np.float32(momentum), np.float32(relaxation)
    squared_change, squared_norm = 0.0, 0.0
    for feature in range(len(values)):
        feature_change, feature_norm = np.float32(0), np.float32(0)
        for subject in range(len(extrapolated)):
            current, previous = fit[feature, subject], previous_fit[feature, subject]
            step = current - previous
            feature_change += step * step
            feature_norm += previous * previous
            extrapolated[subject] = (
                current + momentum32 * step + relaxation32 * (current - values[feature, subject])
            )
        copy_where(unobserved[feature], extrapolated, values[feature])
        squared_change += float(feature_change)
        squared_norm += float(feature_norm)
    return squared_change, squared_norm
