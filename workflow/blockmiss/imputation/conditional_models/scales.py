"""The scales on which a number may be modelled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from blockmiss.numerics.arrays import Float64Array

_SMALLEST_POSITIVE = 1e-300  # has a finite logarithm
_LARGEST_PROBABILITY = 1 - 1e-16  # has a finite logit


@dataclass(frozen=True)
class Scale:
    """A monotone transformation.

    Attributes:
        forward: From values to the scale.
        inverse: From the scale to values.
        log_jacobian: The logarithm of the derivative of `forward`.
        headroom: How far a sample may exceed the largest value, in observed ranges on the scale.
            For a typical skewed variable, each allows about four times the largest value.
    """

    forward: Callable[[Float64Array], Float64Array]
    inverse: Callable[[Float64Array], Float64Array]
    log_jacobian: Callable[[Float64Array], Float64Array]
    headroom: float


IDENTITY_SCALE = Scale(np.asarray, np.asarray, np.zeros_like, 3.0)
ROOT_SCALE = Scale(
    lambda x: 2 * np.sqrt(np.maximum(x, 0)), lambda y: (y / 2) ** 2, lambda x: -np.log(x) / 2, 1.0
)
LOG_SCALE = Scale(
    lambda x: np.log(np.maximum(x, _SMALLEST_POSITIVE)), np.exp, lambda x: -np.log(x), 0.4
)
LOGIT_SCALE = Scale(
    lambda x: logit(x.clip(_SMALLEST_POSITIVE, _LARGEST_PROBABILITY)),
    expit,
    lambda x: -np.log(x * (1 - x)),
    0.4,
)


def list_valid_scales(values: Float64Array) -> list[Scale]:
    """Return the scales on which all `values` are finite."""
    if values.min() <= 0:
        return [IDENTITY_SCALE]
    return [IDENTITY_SCALE, ROOT_SCALE, LOG_SCALE] + [LOGIT_SCALE] * bool(values.max() < 1)
