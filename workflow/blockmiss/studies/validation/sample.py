"""A sample of a validation scenario, and masking."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class ValidationSample:
    """A table before (`full`) and after (`observed`) masking, and its analysis model.

    `truth` maps each scored term of `formula` to its true coefficient.
    """

    full: pd.DataFrame
    observed: pd.DataFrame
    formula: str
    truth: dict[str, float]
    family: str = "gaussian"


type SampleGenerator = Callable[[np.random.Generator], ValidationSample]


def mask_columns(
    frame: pd.DataFrame, columns: list[str], log_odds: pd.Series | float, rng: np.random.Generator
) -> pd.DataFrame:
    """Return a copy of `frame` in which each row is missing all `columns` with its `log_odds`."""
    is_missing = rng.random(len(frame)) < np.asarray(expit(log_odds))
    return frame.assign(**{name: frame[name].mask(is_missing) for name in columns})
