"""A variable's marginal distribution, as bins that each hold enough subjects to be published."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from blockmiss.numerics.arrays import BoolArray, Float64Array, FloatArray, IntArray

# A bin's size as a fraction of the subjects between it and the nearer end, so tails get small bins.
_BIN_GROWTH_RATE = 0.25
# A bin's largest target size as a fraction of all subjects, so that it is close to uniform inside.
_MAX_BIN_FRACTION = 0.02
# Log-normal tails are clipped at this z-score, so that they produce no extreme outliers.
_MAX_TAIL_Z_SCORE = 2.5


@dataclass(frozen=True)
class Margin:
    """Consecutive bins of the sorted values. A margin without bins is the standard normal.

    Inner bins are uniform and the two outer bins log-normal, each with its mean and standard
    deviation. The field names are keys in model files.

    Attributes:
        shares: The fraction of subjects in each bin.
        means: Each bin's mean.
        spreads: Each bin's standard deviation, which is 0 for a point mass.
    """

    shares: list[float]
    means: list[float]
    spreads: list[float]

    @classmethod
    def from_values(
        cls, values: FloatArray, min_subjects: int, *, is_discrete: bool = False
    ) -> Margin:
        """Bin the observed `values`, with at least `min_subjects` in each bin.

        If `is_discrete`, each level is a bin, and a rare level is merged into the nearest one.
        """
        sorted_values = np.sort(values).astype(np.float64)
        if is_discrete:
            sorted_values = _merge_rare_levels(sorted_values, min_subjects)
            split_indices = (np.flatnonzero(np.diff(sorted_values)) + 1).tolist()
        else:
            split_indices = _find_split_indices(sorted_values, min_subjects)
        bins = np.split(sorted_values, split_indices)
        return cls(
            [len(members) / len(sorted_values) for members in bins],
            [float(f"{members.mean():.8g}") for members in bins],
            [float(f"{members.std():.4g}") if np.ptp(members) else 0.0 for members in bins],
        )

    @classmethod
    def from_threshold(cls, threshold: float) -> Margin:
        """Return the margin that is 1 where a standard normal exceeds `threshold`, and else 0."""
        return cls([float(ndtr(threshold)), float(ndtr(-threshold))], [0.0, 1.0], [0.0, 0.0])

    @cached_property
    def bin_edges(self) -> Float64Array:
        """The bin edges on the standard normal scale, including both infinities."""
        return np.concatenate([[-np.inf], ndtri(np.cumsum(self.shares[:-1])), [np.inf]])

    def find_bins(self, normals: FloatArray) -> IntArray:
        """Return the bin index of each element of `normals`."""
        return np.searchsorted(self.bin_edges[1:-1], normals)

    def is_point_mass(self, normals: FloatArray) -> BoolArray:
        """Return whether each element of `normals` lies in a bin with a single value."""
        if not self.shares:
            return np.zeros(normals.shape, bool)
        return (np.array(self.spreads) == 0)[self.find_bins(normals)]

    def transform_normals(self, normals: FloatArray) -> FloatArray:
        """Map standard `normals` of any shape to the values with the same quantiles."""
        if not self.shares:
            return normals
        bin_indices = self.find_bins(normals)
        means = np.array(self.means)[bin_indices]
        if not any(self.spreads):
            return means
        lower_quantiles = ndtr(self.bin_edges)[bin_indices]
        bin_fractions = np.array(self.shares)[bin_indices]
        bin_quantiles = ((ndtr(normals) - lower_quantiles) / bin_fractions).clip(0, 1)
        bin_widths = np.array(self.spreads)[bin_indices] * np.sqrt(12)
        values = means + bin_widths * (bin_quantiles - 0.5)
        if len(self.means) > 2:
            for tail_index, direction in ((0, -1), (len(self.means) - 1, 1)):
                in_tail = bin_indices == tail_index
                tail_values = self._compute_tail(tail_index, direction, bin_quantiles[in_tail])
                if tail_values is not None:
                    values[in_tail] = tail_values
        return values

    def _compute_tail(
        self, tail_index: int, direction: int, bin_quantiles: FloatArray
    ) -> FloatArray | None:
        """Return quantiles of a log-normal that starts at the edge of the adjacent bin.

        `direction` is -1 for the lower tail and 1 for the upper. The result is None if the tail bin
        is a point mass, or if its mean is not beyond that edge.
        """
        adjacent_index = tail_index - direction
        edge = self.means[adjacent_index] + direction * np.sqrt(3) * self.spreads[adjacent_index]
        mean_distance = direction * (self.means[tail_index] - edge)
        if not self.spreads[tail_index] or mean_distance <= 0:
            return None
        sigma = np.sqrt(np.log1p((self.spreads[tail_index] / mean_distance) ** 2))
        z_scores = direction * ndtri(bin_quantiles).clip(-_MAX_TAIL_Z_SCORE, _MAX_TAIL_Z_SCORE)
        return edge + direction * mean_distance * np.exp(sigma * z_scores - sigma**2 / 2)


STANDARD_NORMAL = Margin([], [], [])


def _merge_rare_levels(values: Float64Array, min_subjects: int) -> Float64Array:
    """Replace each value by the nearest level with `min_subjects`, or by the mode if none has."""
    levels, counts = np.unique(values, return_counts=True)
    is_common = counts >= min_subjects
    common_levels = levels[is_common] if is_common.any() else levels[[counts.argmax()]]
    midpoints = (common_levels[1:] + common_levels[:-1]) / 2
    return common_levels[np.searchsorted(midpoints, values)]


def _find_split_indices(sorted_values: Float64Array, min_subjects: int) -> list[int]:
    """Return the index at which each bin but the first starts.

    Ties share a bin, a frequent value gets its own bin, and every bin has at least `min_subjects`.
    """
    value_count = len(sorted_values)
    run_stops = np.append(np.flatnonzero(np.diff(sorted_values)) + 1, value_count)
    run_lengths = np.diff(run_stops, prepend=0)
    max_bin_size = _MAX_BIN_FRACTION * value_count
    point_mass_starts = (run_stops - run_lengths)[
        run_lengths >= max(min_subjects, max_bin_size / 2)
    ]
    split_indices: list[int] = []
    start = 0
    while True:
        target_size: float = min_subjects
        if start not in point_mass_starts:
            tail_size = min(start, value_count - start)
            target_size = max(min_subjects, min(_BIN_GROWTH_RATE * tail_size, max_bin_size))
        stop = int(run_stops[np.searchsorted(run_stops[:-1], start + target_size)])
        later_starts = point_mass_starts[point_mass_starts >= start + min_subjects]
        stop = int(later_starts.min(initial=stop))
        if value_count - stop < min_subjects:
            return split_indices
        split_indices.append(stop)
        start = stop
