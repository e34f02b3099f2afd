"""Link functions, which map a mean to a linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from blockmiss.numerics.arrays import Float64Array


@dataclass(frozen=True)
class Link:
    """`inverse_derivative` is that of the mean with respect to the linear predictor."""

    forward: Callable[[Float64Array], Float64Array]
    inverse: Callable[[Float64Array], Float64Array]
    inverse_derivative: Callable[[Float64Array], Float64Array]


IDENTITY = Link(np.asarray, np.asarray, np.ones_like)
LOG = Link(np.log, np.exp, np.exp)
LOGIT = Link(logit, expit, lambda predictor: expit(predictor) * expit(-predictor))
