"""What is known about one modelled variable."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from blockmiss.numerics.arrays import Float64Array, FloatArray

if TYPE_CHECKING:  # an imputation job should not wait for pandas
    from blockmiss.data.column_values import ColumnValues

_FLOAT32_TOLERANCE = 1e-6  # the relative rounding error of float32 z-scores

Kind = Literal["continuous", "ordinal", "binary", "categorical"]


@dataclass(frozen=True)
class Variable:
    """A number's code is (value - center) / scale. A binary's or category's is its level's index.

    The field names are keys in stored files. `whole` says that all values are integers.
    """

    name: str
    kind: Kind = "continuous"
    levels: tuple[Any, ...] = ()
    center: float = 0.0
    scale: float = 1.0
    category: str = ""
    minimum: float | None = None
    maximum: float | None = None
    predictor: Literal["", "always", "never"] = ""
    whole: bool = False
    only_if: str = ""
    otherwise: str = ""
    derived: str = ""

    @property
    def has_classes(self) -> bool:
        return self.kind in ("binary", "categorical")

    @property
    def feature_count(self) -> int:
        """Its rows in a design matrix: one, or for a category an indicator of each level."""
        return len(self.levels) if self.kind == "categorical" else 1

    @property
    def bounds(self) -> tuple[float, float]:
        """The codes of `minimum` and `maximum`."""
        low = float("-inf") if self.minimum is None else self.minimum
        high = float("inf") if self.maximum is None else self.maximum
        return (low - self.center) / self.scale, (high - self.center) / self.scale

    @property
    def unstandardized(self) -> Variable:
        return replace(self, center=0.0, scale=1.0)

    def project_to_support(self, codes: FloatArray) -> FloatArray:
        """Move `codes` to the nearest level or integer within the bounds."""
        if self.has_classes:
            return codes
        low, high = self.bounds
        levels = (np.array(self.levels) - self.center) / self.scale
        if len(levels := levels[(levels >= low) & (levels <= high)]):
            return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, codes)]
        if not self.whole:
            return codes.clip(low, high)
        minimum, maximum = self.unstandardized.bounds
        numbers = np.rint(codes * self.scale + self.center).clip(
            np.ceil(minimum), np.floor(maximum)
        )
        return (numbers + 0.0 - self.center) / self.scale  # the sum turns -0 into 0

    def decode_predictions(self, codes: FloatArray, extremes: tuple[float, float]) -> Float64Array:
        """Return predicted `codes` as values in the support. `extremes` is the observed range.

        If the bounds exclude that range, as for non-detects, clipping would give a constant. Each
        prediction is then the mean of its truncated normal distribution.
        """
        unstandardized = self.unstandardized
        if extremes[0] > unstandardized.bounds[1] or extremes[1] < unstandardized.bounds[0]:
            from scipy.stats import truncnorm

            low, high = (bound - codes.astype(float) for bound in self.bounds)
            codes = codes + truncnorm.mean(low, high)
        return unstandardized.project_to_support(self.decode_numbers(codes, extremes))  # type: ignore[return-value]

    def encode_values(self, cells: ColumnValues) -> Float64Array:
        """Return the codes of `cells`, with NaN for a value that is none of the levels."""
        if not self.has_classes:
            return (cells.values - self.center) / self.scale
        if cells.levels:
            return np.where(cells.values < len(self.levels), cells.values, np.nan)
        matches = cells.values[..., None] == np.array(self.levels, float)
        return np.where(matches.any(axis=-1), matches.argmax(axis=-1), np.nan)

    def decode_numbers(self, codes: FloatArray, exact: tuple[float, ...] = ()) -> Float64Array:
        """Decode `codes`. A number within rounding of a level or an `exact` value becomes it."""
        if codes.dtype == np.float64 and (self.center, self.scale) == (0, 1):
            return codes  # type: ignore[return-value]
        numbers = codes.astype(np.float64) * self.scale + self.center
        numbers = numbers.round(min(6 - int(np.floor(np.log10(self.scale))), 290))
        rounding = _FLOAT32_TOLERANCE * self.scale * (1 + np.abs(codes))
        for value in self.levels or exact:
            np.copyto(numbers, value, where=np.abs(numbers - value) <= rounding)
        return numbers

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Variable:
        return cls(**{**record, "levels": tuple(record["levels"])})
