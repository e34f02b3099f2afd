"""Detection of undeclared missing codes in a numeric column.

A candidate is a set of values at one end of the column that all have customary digits, such as 9,
998 or -7. A dose of 100 or a censoring time of 365 is therefore never a candidate. The null
hypothesis is that the candidate belongs to the tail of the other values, called the bulk. Its
p-value is the probability of so wide a gap, times the probability of such digits.

A significant candidate is *evident* if the gap is wider than the bulk's range or crosses zero,
and is otherwise *doubtful*.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import pdtrc

from blockmiss.data.detection.conventions import Conventions, format_code
from blockmiss.numerics.arrays import Float64Array, IntArray

# Per candidate. A column has at most 12 candidates, and usually none.
_SIGNIFICANCE_LEVEL = 2e-5
# For codes that the table's cohort documents, which are likely before the data are seen.
_DOCUMENTED_SIGNIFICANCE_LEVEL = 0.02
# Customary digits never suffice: a top code of 99 has them too, but no gap.
_MAX_GAP_P_VALUE = 5e-4
# A top code is not further from the other values than their whole range.
_MAX_WIDE_GAP_P_VALUE = 0.02
# Surveys distinguish at most about this many reasons for a missing value.
_MAX_CODE_COUNT = 6
# Fewer values say nothing about a tail.
_MIN_OBSERVED_COUNT = 10
# The bulk's outermost values, from which the scale of its tail is estimated.
_TAIL_SIZE = 30
# The outermost distinct values that show whether a column has designed levels, such as doses.
_TAIL_LEVEL_COUNT = 5
# Rating scales have at most the 11 points from 0 to 10.
_MAX_SCALE_LEVEL_COUNT = 11
# The square roots of two Poisson counts differ by this much at 2.8 standard deviations.
_MAX_ROOT_COUNT_DIFFERENCE = 2
# The mean count from which distinct values are levels, not coincidences.
_MIN_LEVEL_SIZE = 3
# Designed levels at most triple their spacing from one to the next, as in 1, 3, 9.
_MAX_SPACING_RATIO = 3
# Special codes such as 333 are rarer than missing codes, so need this many ranges to be evident.
_MIN_SPECIAL_CODE_GAP_RATIO = 10
# A signed scale reaches below zero by more than a tenth of its maximum.
_MAX_SIGNED_SCALE_RATIO = 10
# A smooth lower tail keeps at least 30% of the mass near its minimum beyond that minimum.
_FLOOR_PROBABILITY_PER_VALUE = 0.7
# The distinct values on each side with which the count of an interior code is compared.
_NEIGHBOUR_COUNT = 10
# Codes that are also sought inside a column's range, as 999 is among values up to 2,000.
_INTERIOR_CODES = tuple(10.0**digit_count - 1 for digit_count in range(2, 9))
# On its own, 7 is as often "every day of the week" as a refusal.
_DAYS_PER_WEEK = 7

_GENERAL_CONVENTIONS = Conventions()


@dataclass(frozen=True)
class Codes:
    """The evident codes of a column, and its doubtful ones, each in ascending order."""

    evident: list[float]
    doubtful: list[float]


@dataclass(frozen=True)
class _Candidate:
    """A split of a column's distinct values, oriented so that `outer_values` are the largest.

    The values are ascending, and are the column's values times `sign`. Each array of counts has
    the shape of its values.
    """

    sign: int
    bulk_values: Float64Array
    bulk_counts: IntArray
    outer_values: Float64Array
    outer_counts: IntArray

    @property
    def codes(self) -> list[float]:
        return [float(value) for value in self.sign * self.outer_values]

    @property
    def gap(self) -> float:
        return float(self.outer_values[0] - self.bulk_values[-1])

    @property
    def is_gap_wide(self) -> bool:
        return len(self.bulk_values) > 1 and bool(self.gap > np.ptp(self.bulk_values))

    @property
    def crosses_zero(self) -> bool:
        """Whether the codes are the column's only negative values."""
        return self.sign < 0 and self.bulk_values[-1] <= 0


def find_codes(values: Float64Array, conventions: Conventions = _GENERAL_CONVENTIONS) -> Codes:
    """Find the codes among `values`, which has shape (row_count,) and NaN where missing."""
    evident, doubtful = _find_outer_codes(values, conventions)
    doubtful |= _find_interior_codes(values)
    return Codes(sorted(evident), sorted(doubtful - evident))


def find_evident_codes(values: Float64Array, conventions: Conventions) -> list[float]:
    """Return `find_codes(values, conventions).evident`, without a sort for ordinary columns."""
    return sorted(_find_outer_codes(values, conventions)[0])


def is_missing_code(value: float, conventions: Conventions) -> bool:
    """Return whether `value` customarily means missing, as opposed to a special answer."""
    keys = ("missing_codes", "documented_codes")
    return any(conventions.match_value(key, value) for key in keys)


def _is_customary(value: float, conventions: Conventions) -> bool:
    keys = ("missing_codes", "documented_codes", "special_codes", "answer_codes")
    return any(conventions.match_value(key, value) for key in keys)


def _find_outer_codes(
    values: Float64Array, conventions: Conventions
) -> tuple[set[float], set[float]]:
    """Return the evident codes at both ends of `values`, and all the significant ones."""
    evident, significant = set[float](), set[float]()
    extremes = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not any(np.isfinite(end) and _is_customary(end, conventions) for end in extremes):
        return evident, significant
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < _MIN_OBSERVED_COUNT:
        return evident, significant
    for sign in (1, -1):
        is_retained = ~np.isin(distinct, list(significant))
        oriented = sign * distinct[is_retained][::sign]
        for candidate in _list_candidates(oriented, counts[is_retained][::sign], sign, conventions):
            is_significant, is_evident = _test_candidate(candidate, conventions)
            codes = [c for c in candidate.codes if not conventions.match_value("answer_codes", c)]
            significant.update(codes if is_significant else ())
            evident.update(codes if is_evident else ())
    return evident, significant


def _list_candidates(
    oriented: Float64Array, counts: IntArray, sign: int, conventions: Conventions
) -> list[_Candidate]:
    """List the splits of the ascending `oriented` values whose upper part is customary."""
    candidates = []
    for split in range(len(oriented) - 1, max(len(oriented) - 1 - _MAX_CODE_COUNT, 0), -1):
        if oriented[split] <= 0 or not _is_customary(sign * oriented[split], conventions):
            break
        candidates.append(
            _Candidate(sign, oriented[:split], counts[:split], oriented[split:], counts[split:])
        )
    return candidates


def _test_candidate(candidate: _Candidate, conventions: Conventions) -> tuple[bool, bool]:
    """Return whether `candidate` is significant, and whether it is evident."""
    is_documented = all(
        conventions.match_value("documented_codes", code)
        or conventions.match_value("answer_codes", code)
        for code in candidate.codes
    )
    if candidate.crosses_zero:
        is_evident = _is_evidently_nonnegative(candidate, is_documented)
        return is_evident or _has_floor_at_zero(candidate), is_evident

    gap_p_value = _compute_gap_p_value(candidate)
    p_value = gap_p_value * _compute_digit_probability(candidate)
    is_significant = (
        len(candidate.bulk_values) > 1  # a column with two values is binary
        and gap_p_value < (_MAX_WIDE_GAP_P_VALUE if candidate.is_gap_wide else _MAX_GAP_P_VALUE)
        and p_value < _SIGNIFICANCE_LEVEL
        and (candidate.is_gap_wide or candidate.codes != [_DAYS_PER_WEEK])
    )
    has_missing_code = any(is_missing_code(code, conventions) for code in candidate.codes)
    is_remote = candidate.gap > _MIN_SPECIAL_CODE_GAP_RATIO * np.ptp(candidate.bulk_values)
    is_evident = is_significant and candidate.is_gap_wide and (has_missing_code or bool(is_remote))
    if is_documented and not is_significant:
        is_significant = _is_documented_code_plausible(candidate)
    return is_significant, is_evident


def _is_documented_code_plausible(candidate: _Candidate) -> bool:
    """Test codes that the cohort documents: by a modest gap, or as a pair such as 77 and 99."""
    digit_counts = {len(format_code(code)) for code in candidate.codes}
    is_pair = len(candidate.codes) > 1 and len(digit_counts) == 1
    p_value = _compute_tail_p_value(candidate, candidate.bulk_counts, candidate.outer_counts)
    return is_pair or p_value < _DOCUMENTED_SIGNIFICANCE_LEVEL


def _is_evidently_nonnegative(candidate: _Candidate, is_documented: bool) -> bool:
    """Test the column's only negative values, where the bulk may end right at zero."""
    distinct = np.concatenate([candidate.bulk_values, candidate.outer_values])
    if np.array_equal(distinct, -distinct[::-1]) and not is_documented:
        return False  # a symmetric coding, such as -1 and 1
    if is_documented:
        # Only a long run of consecutive integers through zero speaks against the cohort's codebook.
        is_short = len(distinct) <= _MAX_SCALE_LEVEL_COUNT
        return _compute_hole_count(candidate) > 0 or _is_bulk_long(candidate) or is_short
    if len(candidate.bulk_values) == 1:
        return False
    gap_p_value = _compute_gap_p_value(candidate)
    has_gap = gap_p_value < _MAX_WIDE_GAP_P_VALUE
    p_value = gap_p_value * _compute_coincidence_probability(candidate, has_gap)
    has_holes = _compute_hole_count(candidate) > 0
    return p_value < _SIGNIFICANCE_LEVEL or (has_holes and _has_floor_at_zero(candidate))


def _compute_hole_count(candidate: _Candidate) -> float:
    """Return how many integers between zero and the outermost code do not occur."""
    return float(candidate.outer_values[-1] - len(candidate.outer_values))


def _is_bulk_long(candidate: _Candidate) -> bool:
    """Return whether the bulk extends much further from zero than a signed scale would.

    Such a scale would end at the last code that is at most 2 beyond the one before it.
    """
    magnitudes = candidate.outer_values
    run_end = magnitudes[np.argmax(np.diff(magnitudes, append=np.inf) > 2)]
    return bool(-candidate.bulk_values[0] > _MAX_SIGNED_SCALE_RATIO * run_end)


def _has_floor_at_zero(candidate: _Candidate) -> bool:
    """Test whether values are too dense around zero for a smooth tail to end at the codes."""
    lowest_count, *next_counts = candidate.bulk_counts[::-1][:_TAIL_LEVEL_COUNT]
    if candidate.outer_counts[0] <= lowest_count < sum(next_counts) / _TAIL_LEVEL_COUNT / 2:
        return False  # the counts already fall towards the codes, as in a tail
    is_near_zero = -candidate.bulk_values <= candidate.outer_values[0]
    count = candidate.bulk_counts[is_near_zero].sum() + candidate.outer_counts.sum()
    is_dense = _FLOOR_PROBABILITY_PER_VALUE**count < _SIGNIFICANCE_LEVEL
    return bool(is_dense and _is_bulk_long(candidate))


def _compute_gap_p_value(candidate: _Candidate) -> float:
    """Return the probability of the gap, counting rows or, for designed levels, the levels.

    Many rows at each of the doses 0, 2, 4 and 8 are no evidence that 8 is unlike the others.
    """
    bulk_counts, outer_counts = candidate.bulk_counts, candidate.outer_counts
    if _can_be_next_level(candidate):
        bulk_counts, outer_counts = np.ones_like(bulk_counts), np.ones_like(outer_counts)
    elif candidate.sign > 0 and candidate.bulk_values[0] == 0 and len(bulk_counts) > 2:
        bulk_counts = np.append(1, bulk_counts[1:])  # excess zeros say nothing about the tail
    return _compute_tail_p_value(candidate, bulk_counts, outer_counts)


def _can_be_next_level(candidate: _Candidate) -> bool:
    """Return whether the bulk has levels, such as doses or sites, that the codes could continue.

    A rating scale, which is short, consecutive and unimodal, has no unused levels to continue past.
    """
    values, counts = candidate.bulk_values, candidate.bulk_counts
    spacings = np.diff(values[-_TAIL_LEVEL_COUNT:])
    is_consecutive = (spacings == 1).all()
    is_rating_scale = (
        is_consecutive and len(values) <= _MAX_SCALE_LEVEL_COUNT and _is_unimodal(counts)
    )
    if is_rating_scale or counts[-_TAIL_LEVEL_COUNT:].mean() < _MIN_LEVEL_SIZE:
        return False
    is_dose_series = not is_consecutive and len(values) <= _TAIL_LEVEL_COUNT
    spacing = spacings.sum() if is_dose_series else spacings.max()
    return bool(candidate.gap <= _MAX_SPACING_RATIO * spacing)


def _is_unimodal(counts: IntArray) -> bool:
    """Return whether no count is significantly below a count on each side of it."""
    roots = np.sqrt(counts)
    left_peaks, right_peaks = np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1]
    return bool((np.minimum(left_peaks, right_peaks) - roots).max() < _MAX_ROOT_COUNT_DIFFERENCE)


def _compute_tail_p_value(
    candidate: _Candidate, bulk_counts: IntArray, outer_counts: IntArray
) -> float:
    """Return the probability that all outer values lie beyond the gap, in an exponential tail.

    Each spacing of exponential order statistics, times the number of values beyond it, is again
    exponential. The gap's ratio to the sum of the others therefore has a Lomax distribution, also
    if the outer values are top-coded. Ties are distributed over their rounding step.
    """
    values = candidate.bulk_values
    step = min(np.diff(values).min(), candidate.gap) if len(values) > 1 else 1.0
    size = _TAIL_SIZE + 1
    outer_first = np.arange(len(values))[::-1][:size]
    indices = np.repeat(outer_first, bulk_counts[outer_first].clip(max=size))[:size]
    rank_in_tie = np.arange(len(indices)) - np.searchsorted(-indices, -indices)
    tail = values[indices] + step * (0.5 - (rank_in_tie + 0.5) / bulk_counts[indices])
    outer_count = outer_counts.sum()
    total_excess = (tail[:-1] - tail[-1]).sum() + outer_count * (tail[0] - tail[-1])
    gap = max(candidate.gap - step, 0)
    return float((1 + outer_count * gap / max(total_excess, 1e-12 * step)) ** -(len(tail) - 1))


def _compute_digit_probability(candidate: _Candidate) -> float:
    """Return the probability that real outliers have digits as customary as the codes'.

    Of the numbers with d digits, one is all nines and about eight are customary. Each distinct
    value counts once, since top-coding repeats a value.
    """
    probability = 1.0
    for code in candidate.codes:
        digits = format_code(abs(code)).replace(".", "")
        if len(digits) > 1:
            probability *= (1 if set(digits) == {"9"} else 8) / (0.9 * 10 ** len(digits))
    return probability


def _compute_coincidence_probability(candidate: _Candidate, has_gap: bool) -> float:
    """Return the probability that real negative values all fall on the few customary ones.

    They would scatter over the scale of the bulk's lower tail, at the bulk's resolution. If
    `has_gap`, repeats of a code count as coincidences too. Without a gap, rounding explains them.
    """
    tail = candidate.bulk_values[-_TAIL_SIZE:]
    resolution = min(np.diff(candidate.bulk_values).min(), 1.0)
    if (tail % 1 == 0).all():
        resolution = float(np.gcd.reduce(np.append(tail, candidate.outer_values).astype(np.int64)))
    scale = np.mean(tail - tail[0]) / np.log(len(tail) + 1)
    code_count = len(candidate.codes)
    # The customary negatives near zero are the single digits.
    hit_probability = min(min(candidate.outer_values[-1], 9) * resolution / scale, 1)
    repeat_probability = min(code_count * resolution / scale, 1) if has_gap else hit_probability
    repeat_count = candidate.outer_counts.sum() - code_count
    return float(hit_probability**code_count * repeat_probability**repeat_count)


def _find_interior_codes(values: Float64Array) -> set[float]:
    """Find all-nines values inside the range that are far more frequent than every neighbour."""
    minimum, maximum = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    candidates = [
        code
        for code in _INTERIOR_CODES
        if minimum < code < maximum and _is_point_mass(np.count_nonzero(values == code), 1)
    ]
    if not candidates:
        return set()
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    codes = set()
    for code, index in zip(candidates, np.searchsorted(distinct, candidates), strict=True):
        below = counts[max(index - _NEIGHBOUR_COUNT, 0) : index]
        above = counts[index + 1 : index + 1 + _NEIGHBOUR_COUNT]
        is_point_mass = _is_point_mass(counts[index], max(below.max(), above.max()))
        # Among category numbers, one frequent level is ordinary, and others are as frequent.
        if is_point_mass and counts[index] == counts[distinct != 0].max():
            codes.add(code)
    return codes


def _is_point_mass(count: int | np.integer, neighbour_count: int | np.integer) -> bool:
    """Test `count` against a Poisson distribution whose mean is twice `neighbour_count`."""
    return bool(count > 0 and pdtrc(count - 1, 2 * neighbour_count) < _SIGNIFICANCE_LEVEL)
