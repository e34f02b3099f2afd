"""Which missing cells are sampled jointly.

Variables that predict each other and are missing together stall a sampler that updates one at a
time: each only repeats the other. Such a set is sampled as a sequence, in which each variable is
conditioned on the earlier ones and not on the later. Any choice of sets is valid. A good choice
makes the chains mix.
"""

from dataclasses import dataclass

import numpy as np

from blockmiss.numerics.arrays import BitMask, BoolArray, FloatArray, IntArray
from blockmiss.numerics.bit_kernels import count_intersections, find_set_bits
from blockmiss.numerics.bits import count_bits, unpack_bits

_MIN_OVERLAP = 0.5  # of the smaller group's missing subjects; with less, the chain mixes anyway
_MIN_PARTIAL_CORRELATION = 0.6  # beyond it, a pair needs many iterations
_MIN_EIGENVALUE = 0.02  # of pairwise correlations, below which an eigenvalue is noise
_MAX_PARTIAL_VARIABLES = 2000  # the cost of partial correlations grows with the cube
_MIN_SET_FRACTION = 0.05  # of a member's missing cells, because a set costs a fit for each member


@dataclass(frozen=True)
class JointSet:
    """For these `subjects` the `members` are all missing, and are sampled in this order."""

    members: list[int]
    subjects: IntArray


def find_joint_sets(
    missing: BitMask, subject_count: int, correlation: FloatArray, is_solitary: BoolArray
) -> list[JointSet]:
    """Partition the `missing` cells, whose rows are variables in the order of sampling.

    Larger sets take their subjects first. A variable marked `is_solitary` joins no set.
    """
    unassigned, missing_counts = missing.copy(), count_bits(missing)
    eligible = np.flatnonzero(~is_solitary & (missing_counts > 0))
    candidates: set[tuple[int, ...]] = set()
    if len(eligible) > 1:
        candidates = _cluster_by_missingness(missing[eligible]) | _find_collinear_patterns(
            missing[eligible], subject_count, correlation[np.ix_(eligible, eligible)]
        )
    joint_sets = []
    for indices in sorted(candidates, key=lambda candidate: (-len(candidate), candidate)):
        members = eligible[list(indices)]
        subjects = np.bitwise_and.reduce(unassigned[members])
        if count_bits(subjects) >= max(_MIN_SET_FRACTION * missing_counts[members].min(), 1):
            unassigned[members] &= ~subjects
            joint_sets.append(JointSet(members.tolist(), find_set_bits(subjects)))
    for variable, subjects in enumerate(unassigned):
        if subjects.any():
            joint_sets.append(JointSet([variable], find_set_bits(subjects)))
    return sorted(joint_sets, key=lambda joint_set: joint_set.members[0])


def _cluster_by_missingness(missing: BitMask) -> set[tuple[int, ...]]:
    """Return the clusters of a Jaccard dendrogram whose two halves are missing together."""
    from scipy.cluster.hierarchy import linkage

    missing_counts, pair_counts = count_bits(missing), count_intersections(missing, missing)
    similarity = pair_counts / (missing_counts[:, None] + missing_counts - pair_counts)
    nodes: list[tuple[tuple[int, ...], BitMask]] = [((i,), mask) for i, mask in enumerate(missing)]
    clusters = set()
    for left, right, *_ in linkage(1 - similarity[np.triu_indices(len(missing), 1)], "average"):
        (left_members, left_mask), (right_members, right_mask) = nodes[int(left)], nodes[int(right)]
        members, joint_mask = tuple(sorted(left_members + right_members)), left_mask & right_mask
        nodes.append((members, joint_mask))
        if count_bits(joint_mask) >= _MIN_OVERLAP * min(
            count_bits(left_mask), count_bits(right_mask)
        ):
            clusters.add(members)
    return clusters


def _find_collinear_patterns(
    missing: BitMask, subject_count: int, correlation: FloatArray
) -> set[tuple[int, ...]]:
    """Among copies, sums and ratios, return each subset that is missing for some subject."""
    from scipy.sparse.csgraph import connected_components

    strength = np.abs(correlation) ** 4  # a plain correlation passes the threshold from 0.88
    if len(missing) <= _MAX_PARTIAL_VARIABLES:
        eigenvalues, eigenvectors = np.linalg.eigh(correlation)
        precision = eigenvectors / np.maximum(eigenvalues, _MIN_EIGENVALUE) @ eigenvectors.T
        scales = np.sqrt(precision.diagonal())
        strength = np.maximum(strength, np.abs(precision) / scales / scales[:, None])
    groups = connected_components(strength > _MIN_PARTIAL_CORRELATION, directed=False)[1]
    patterns = set()
    for group in np.flatnonzero(np.bincount(groups) > 1):
        members = np.flatnonzero(groups == group)
        is_missing = unpack_bits(missing[members], subject_count)
        subject_patterns = np.ascontiguousarray(is_missing[:, is_missing.sum(axis=0) > 1].T)
        for pattern in {row.tobytes() for row in subject_patterns}:
            patterns.add(tuple(members[np.frombuffer(pattern, bool)].tolist()))
    return patterns
