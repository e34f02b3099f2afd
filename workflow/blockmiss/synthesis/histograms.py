"""Distributions of correlations within and between clusters (paper §2.3, step 2)."""

from dataclasses import dataclass

import numpy as np

from blockmiss.numerics.arrays import Float64Array, FloatArray

# Rounding to this width changes a correlation by less than its standard error at the paper's size.
_BIN_WIDTH = 0.002


@dataclass(frozen=True)
class Histogram:
    """The non-empty bins. The field names are keys in model files."""

    centers: list[float]
    probabilities: list[float]

    @classmethod
    def from_correlations(cls, correlations: FloatArray) -> Histogram:
        """Bin a vector of `correlations`. An empty vector gives a point mass at 0."""
        if not len(correlations):
            return cls([0.0], [1.0])
        bin_indices, counts = np.unique(
            np.rint(correlations / _BIN_WIDTH).astype(int), return_counts=True
        )
        probabilities = [float(f"{fraction:.5g}") for fraction in counts / counts.sum()]
        return cls((bin_indices * _BIN_WIDTH).round(3).tolist(), probabilities)

    def sample_correlations(self, rng: np.random.Generator, shape: tuple[int, int]) -> Float64Array:
        """Return an array of this `shape`, of independently sampled bin centers."""
        weights = np.array(self.probabilities)
        return rng.choice(self.centers, shape, p=weights / weights.sum())


def format_pair_key(first_label: int, second_label: int) -> str:
    """Return the key of two clusters' histogram, such as "0-2"."""
    return f"{min(first_label, second_label)}-{max(first_label, second_label)}"
