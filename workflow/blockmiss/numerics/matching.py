"""Donor selection for predictive mean matching."""

import numpy as np

from blockmiss.numerics.arrays import Float64Array, IntArray
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.trees import sample_index


@compile_kernel
def sample_nearest_donors(
    donor_means: Float64Array,
    recipient_means: Float64Array,
    pool_size: int,
    rng: np.random.Generator,
) -> IntArray:
    """Return, for each recipient, the index of one of the `pool_size` nearest `donor_means`.

    `donor_means` must be sorted. Ties are broken at random, so that a large tied group is not
    represented by a few donors.
    """
    donor_count = len(donor_means)
    donors = np.empty(len(recipient_means), np.int64)
    for recipient, mean in enumerate(recipient_means):
        above = np.searchsorted(donor_means, mean)
        below, donor = above - 1, 0
        for _ in range(1 + sample_index(rng, min(pool_size, donor_count))):
            if above == donor_count or (
                below >= 0 and mean - donor_means[below] <= donor_means[above] - mean
            ):
                donor, below = below, below - 1
            else:
                donor, above = above, above + 1
        if donor_means[donor] in (donor_means[donor - 1], donor_means[(donor + 1) % donor_count]):
            tie_start = np.searchsorted(donor_means, donor_means[donor])
            tie_stop = np.searchsorted(donor_means, donor_means[donor], side="right")
            donor = tie_start + sample_index(rng, tie_stop - tie_start)
        donors[recipient] = donor
    return donors
