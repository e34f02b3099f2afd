"""The conditions on a filter variable under which a question is significantly unanswered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.data.expressions import format_membership, quote_name
from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import BitMask, BoolArray, FloatArray, IntArray
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.bits import count_bits, pack_bits
from blockmiss.numerics.response_rates import find_skipped_levels
from blockmiss.numerics.runs import find_skipped_tails, sort_tails


@dataclass(frozen=True)
class Candidate:
    """A condition on the variable at `filter_index` that may explain a question's missing cells.

    `skipped_subjects` satisfy `skip_condition`. The other subjects with an observed filter variable
    satisfy `ask_condition`. `evidence` is minus the log p-value, corrected for the search within
    this filter variable.
    """

    filter_index: int
    skip_condition: str
    ask_condition: str
    skipped_subjects: BitMask = field(compare=False)
    evidence: float = field(compare=False)


@dataclass(frozen=True)
class LevelMasks:
    """The arguments of `find_skipped_levels` that describe the filter variables."""

    masks: BitMask
    sizes: IntArray
    offsets: IntArray
    is_ordered: BoolArray

    @classmethod
    def from_masks(
        cls, masks_by_variable: Sequence[Sequence[BitMask]], is_ordered: Sequence[bool]
    ) -> LevelMasks:
        masks = np.array([mask for masks in masks_by_variable for mask in masks], np.uint64)
        offsets = np.cumsum([0, *map(len, masks_by_variable)])
        return cls(masks, count_bits(masks), offsets, np.array(is_ordered, bool))

    def find_significant(
        self, observed: BitMask, missing: BitMask, min_evidence: float
    ) -> Iterator[tuple[int, float, BoolArray, BitMask]]:
        """Yield each significant variable's position, evidence, skipped levels and subjects."""
        if not len(self.masks):
            return
        evidence, is_skipped = find_skipped_levels(
            observed, missing, self.masks, self.sizes, self.offsets, self.is_ordered
        )
        for position in np.flatnonzero(evidence > min_evidence).tolist():
            levels = slice(*self.offsets[position : position + 2])
            subjects = np.bitwise_or.reduce(self.masks[levels][is_skipped[levels]])
            yield position, evidence[position], is_skipped[levels], subjects


@dataclass(frozen=True)
class LevelSearch:
    """Conditions such as `sex == 'M'`, on binary, categorical and ordinal variables."""

    data: Dataset
    filter_indices: list[int]
    codes: list[FloatArray]
    levels: LevelMasks
    min_evidence: float

    @classmethod
    def from_dataset(
        cls, data: Dataset, filter_indices: list[int], min_evidence: float
    ) -> LevelSearch:
        codes = [np.unique(data.values[i][find_set_bits(data.observed[i])]) for i in filter_indices]
        masks = [
            [
                pack_bits(data.values[index] == code) & data.observed[index]
                for code in variable_codes
            ]
            for index, variable_codes in zip(filter_indices, codes, strict=True)
        ]
        is_ordered = [not data.has_classes[index] for index in filter_indices]
        levels = LevelMasks.from_masks(masks, is_ordered)
        return cls(data, filter_indices, codes, levels, min_evidence)

    def find_candidates(self, observed: BitMask, missing: BitMask) -> Iterator[Candidate]:
        results = self.levels.find_significant(observed, missing, self.min_evidence)
        for position, evidence, is_skipped, subjects in results:
            index, codes = self.filter_indices[position], self.codes[position]
            variable = self.data.variables[index]
            skip_condition = format_membership(
                variable.name, _decode_values(variable, codes[is_skipped])
            )
            ask_condition = format_membership(
                variable.name, _decode_values(variable, codes[~is_skipped])
            )
            yield Candidate(index, skip_condition, ask_condition, subjects, evidence)


@dataclass(frozen=True)
class KnownConditionSearch:
    """Conditions that are established for other questions, each as a variable with two levels."""

    conditions: list[Candidate]
    levels: LevelMasks
    min_evidence: float

    @classmethod
    def from_candidates(
        cls, data: Dataset, conditions: list[Candidate], min_evidence: float
    ) -> KnownConditionSearch:
        masks = [
            [known.skipped_subjects, data.observed[known.filter_index] & ~known.skipped_subjects]
            for known in conditions
        ]
        return cls(conditions, LevelMasks.from_masks(masks, [False] * len(masks)), min_evidence)

    def find_candidates(self, observed: BitMask, missing: BitMask) -> Iterator[Candidate]:
        results = self.levels.find_significant(observed, missing, self.min_evidence)
        for position, evidence, is_skipped, _ in results:
            if is_skipped[0]:  # the second level is the condition's negation
                yield replace(self.conditions[position], evidence=evidence)


@dataclass(frozen=True)
class ThresholdSearch:
    """Conditions such as `age < 18`, on continuous variables.

    The arrays are the arguments of `find_skipped_tails`. `orders` and `sorted_counts` are a cache:
    a variable is sorted completely only when a question's run reaches beyond its sorted tails.
    """

    data: Dataset
    filter_indices: IntArray
    orders: IntArray
    observed_counts: IntArray
    sorted_counts: IntArray
    min_evidence: float

    @classmethod
    def from_dataset(
        cls, data: Dataset, filter_indices: list[int], min_evidence: float, tail_size: int
    ) -> ThresholdSearch:
        indices = np.array(filter_indices, np.intp)
        observed_counts = count_bits(data.observed[indices])
        orders = np.empty((len(indices), data.subject_count), np.uint32)
        sorted_counts = np.empty((len(indices), 2), np.int64)
        for row, index in enumerate(indices):
            order = orders[row, : observed_counts[row]]
            sort_tails(
                data.values[index], data.observed[index], tail_size, order, sorted_counts[row]
            )
        return cls(data, indices, orders, observed_counts, sorted_counts, min_evidence)

    def find_candidates(self, observed: BitMask, missing: BitMask) -> Iterator[Candidate]:
        while True:
            evidence, edge_subjects, needs_sort = find_skipped_tails(
                observed,
                missing,
                self.data.values,
                self.filter_indices,
                self.orders,
                self.observed_counts,
                self.sorted_counts,
                self.min_evidence,
            )
            if not needs_sort.any():
                break
            for row in np.flatnonzero(needs_sort).tolist():
                self._sort_completely(row)
        for row, end in zip(*np.nonzero(evidence > self.min_evidence), strict=True):
            index = int(self.filter_indices[row])
            yield self._build_candidate(index, edge_subjects[row, end], end, evidence[row, end])

    def _sort_completely(self, row: int) -> None:
        index = self.filter_indices[row]
        subjects = find_set_bits(self.data.observed[index])
        self.orders[row, : len(subjects)] = subjects[np.argsort(self.data.values[index][subjects])]
        self.sorted_counts[row] = len(subjects)

    def _build_candidate(
        self, index: int, edge_subject: int, is_high_tail: bool, evidence: float
    ) -> Candidate:
        variable, values = self.data.variables[index], self.data.values[index]
        edge = values[edge_subject]
        (threshold,) = _decode_values(variable, np.array([edge]))
        skip_operator, ask_operator = (">", "<=") if is_high_tail else ("<", ">=")
        is_skipped = values > edge if is_high_tail else values < edge
        return Candidate(
            index,
            f"{quote_name(variable.name)} {skip_operator} {threshold:.15g}",
            f"{quote_name(variable.name)} {ask_operator} {threshold:.15g}",
            pack_bits(is_skipped) & self.data.observed[index],
            evidence,
        )


type Search = LevelSearch | KnownConditionSearch | ThresholdSearch


def _decode_values(variable: Variable, codes: FloatArray) -> list:
    """Return `codes` as the variable's levels, or as numbers in its original units."""
    if variable.has_classes:
        return [variable.levels[int(code)] for code in codes]
    numbers = variable.decode_numbers(codes)
    return (np.rint(numbers) if variable.whole else numbers).tolist()
