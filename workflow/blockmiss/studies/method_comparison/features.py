"""Numeric features of a frame, for the response and missingness models of a population."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from blockmiss.data.dates import convert_to_days, is_temporal
from blockmiss.numerics.arrays import Float64Array

_MAX_Z_SCORE = 5.0  # features are clipped here, so that one outlier cannot dominate a fit


@dataclass(frozen=True)
class FeatureEncoder:
    """Encodes a number or a date as one z-score, and a category as one indicator per level.

    A missing value is 0. Other columns, such as free text, have no feature.

    Attributes:
        means: The mean of each numeric column.
        standard_deviations: Its standard deviation, or 1 if it is constant.
    """

    means: dict[str, float]
    standard_deviations: dict[str, float]

    def encode_frame(self, frame: pd.DataFrame) -> Float64Array:
        """Return the features of all columns, with shape (feature_count, subject_count)."""
        features = [self.encode_column(frame[name]) for name in frame]
        return np.vstack([np.empty((0, len(frame))), *features])

    def encode_column(self, column: pd.Series) -> Float64Array:
        """Return the features of `column`, with shape (feature_count, subject_count)."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            level_indices = np.arange(len(column.cat.categories))
            return (column.cat.codes.to_numpy() == level_indices[:, None]).astype(float)
        name = str(column.name)
        if name not in self.means:
            return np.empty((0, len(column)))
        z_scores = (_convert_to_numbers(column) - self.means[name]) / self.standard_deviations[name]
        return np.nan_to_num(z_scores).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)[None]


def fit_feature_encoder(frame: pd.DataFrame) -> FeatureEncoder:
    """Learn the mean and the standard deviation of each numeric column of `frame`."""
    numbers = {
        str(name): _convert_to_numbers(column)
        for name, column in frame.items()
        if not isinstance(column.dtype, pd.CategoricalDtype) and column.notna().any()
        if column.dtype.kind in "iuf" or is_temporal(column)
    }
    return FeatureEncoder(
        means={name: float(np.nanmean(values)) for name, values in numbers.items()},
        standard_deviations={
            name: float(np.nanstd(values)) or 1.0 for name, values in numbers.items()
        },
    )


def _convert_to_numbers(column: pd.Series) -> Float64Array:
    """Return a numeric `column` as floats, and a temporal one as days."""
    numbers = column if column.dtype.kind in "iuf" else convert_to_days(column)
    return numbers.to_numpy(float, na_value=np.nan)
