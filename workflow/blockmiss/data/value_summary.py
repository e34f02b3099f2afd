"""What a labelled column held when it was read, to detect that its value labels are stale."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class ValueSummary:
    """A column with value labels, as `read_table` returned it.

    Attributes:
        categories: Its categories in order, or None if it was not a category.
        bounds: The minimum and maximum of its numbers and labelled codes, or empty.
        code_counts: The frequency of each labelled code.
    """

    categories: list[Any] | None
    bounds: list[float]
    code_counts: list[int]

    @classmethod
    def from_cells(cls, cells: pd.Series, codes: list[Any]) -> ValueSummary:
        """Summarize `cells`, whose value labels are those of `codes`."""
        if isinstance(cells.dtype, pd.CategoricalDtype):
            return cls(cells.cat.categories.tolist(), [], _count_codes(cells, codes))
        numbers = _list_numbers(cells) + _list_numbers(pd.Series(codes))
        bounds = [min(numbers), max(numbers)] if numbers else []
        return cls(None, bounds, _count_codes(cells, codes))

    def is_consistent(self, cells: pd.Series, codes: list[Any]) -> bool:
        """Return whether `cells` show no sign of a recode. They may be any subset of the rows."""
        counts = _count_codes(cells, codes)
        if counts != self.code_counts and sorted(counts) == sorted(self.code_counts):
            return False  # the codes were permuted
        if self.categories is None:
            return not self.bounds or all(
                self.bounds[0] <= number <= self.bounds[1] for number in _list_numbers(cells)
            )
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            return False
        # `map` and `rename_categories` keep the dtype, and show only in the categories' order.
        categories = cells.cat.remove_unused_categories().cat.categories.tolist()
        return categories == [category for category in self.categories if category in categories]


def _count_codes(cells: pd.Series, codes: list[Any]) -> list[int]:
    counts = cells.value_counts().to_dict()
    return [int(counts.get(code, 0)) for code in codes]


def _list_numbers(cells: pd.Series) -> list[float]:
    distinct = cells.drop_duplicates().astype(object)
    return pd.to_numeric(distinct, errors="coerce").dropna().astype(float).tolist()
