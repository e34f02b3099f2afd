"""One variable's values as plain arrays, for conditions, derivations and formulas."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from blockmiss.formats.value_text import normalize_value
from blockmiss.numerics.arrays import BoolArray, Float64Array


@dataclass(frozen=True)
class ColumnValues:
    """One variable's values, of shape (subject_count,) or broadcastable to it.

    Attributes:
        values: Numbers, or indices into `levels`. NaN is a missing or an inapplicable cell.
        is_missing: True where a NaN is missing, and false where it does not apply.
        levels: The levels of a text variable.
        labels: The number that each normalized value label stands for.
    """

    values: Float64Array
    is_missing: BoolArray | bool = False
    levels: tuple[Any, ...] = ()
    labels: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_codes(
        cls, codes: Float64Array, levels: tuple[Any, ...], is_missing: BoolArray | bool
    ) -> ColumnValues:
        """Build from indices into `levels`. Numeric and boolean levels become numbers."""
        if not all(isinstance(level, Real | np.bool_) for level in levels):
            return cls(codes, is_missing, levels)
        return cls(np.array([*levels, np.nan], float)[to_level_indices(codes)], is_missing)

    def encode_literal(self, literal: Any) -> float:
        """Return the entry of `values` that stands for a level, label or number; NaN if none."""
        if self.levels:
            level_indices = {
                normalize_value(level): index for index, level in enumerate(self.levels)
            }
            level_indices |= {level: index for index, level in enumerate(self.levels)}
            return level_indices.get(literal, level_indices.get(normalize_value(literal), np.nan))
        if isinstance(literal, str) and normalize_value(literal) in self.labels:
            return self.labels[normalize_value(literal)]
        try:
            return float(literal)
        except ValueError:
            return {"true": 1.0, "false": 0.0}.get(normalize_value(literal), np.nan)

    def replace_where(
        self, mask: BoolArray, values: Float64Array | float, is_missing: BoolArray | bool
    ) -> ColumnValues:
        """Return a copy with `values` and `is_missing` wherever `mask` is true."""
        new_values = np.where(mask, values, self.values)
        new_is_missing = np.where(mask, is_missing, self.is_missing)
        return ColumnValues(new_values, new_is_missing, self.levels, self.labels)

    def decode_values(self) -> np.ndarray:
        """Return numbers unchanged, and text as an object array with None in empty cells."""
        if not self.levels:
            return self.values
        return np.array([*self.levels, None], object)[to_level_indices(self.values)]


def to_level_indices(codes: Float64Array) -> np.ndarray:
    """Convert level codes to integer indices. NaN becomes -1, which selects an appended entry."""
    return np.where(np.isnan(codes), -1, codes).astype(np.intp)
