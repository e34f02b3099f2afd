"""Gram matrices of a few features over a subset of subjects.

`values` has shape (feature_count, subject_count) throughout. A tile is an aligned copy of the
selected features for one chunk of subjects.
"""

import numpy as np

from blockmiss.numerics.arrays import Float32Array, Float64Array, IntArray
from blockmiss.numerics.intrinsics import (
    BLOCK_COLUMN_COUNT,
    BLOCK_ROW_COUNT,
    LANE_COUNT,
    add_block_products,
    prefetch_element,
)
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.threads import split_range

CHUNK_SIZE = 576  # subjects per tile: with 150 features, the next tile also fits in L2 cache
_PADDING = 6  # zero rows after a tile, so that the block loops need no remainder
_PREFETCH_DISTANCE = 2  # features: copying them takes about one memory latency
_PREFETCH_STRIDE = 4  # subjects between prefetches, of the 16 in a cache line

# The next tile's values, feature indices, and start and stop subjects.
PrefetchRegion = tuple[Float32Array, IntArray, int | np.int64, int | np.int64]


@compile_kernel
def allocate_tile(row_count: int, width: int) -> Float32Array:
    """Return an array with `_PADDING` zero rows after `row_count` uninitialized ones.

    Rows start on cache lines, and are longer than `width` so that they use different cache sets.
    """
    stride = 16 * (width // 16 + 1)
    size = (row_count + _PADDING) * stride
    buffer = np.empty(size + 16, np.float32)
    offset = -np.int64(buffer.ctypes.data // 4) % 16
    tile = buffer[offset : offset + size].reshape(row_count + _PADDING, stride)
    tile[row_count:] = 0
    return tile


@compile_kernel
def allocate_gram(size: int) -> Float64Array:
    """Return a zero accumulator for `add_tile_products`, padded like a tile."""
    return np.zeros((size + _PADDING, size + _PADDING))


@compile_kernel
def gather_tile(
    values: Float32Array, feature_indices: IntArray, subject_indices: IntArray, tile: Float32Array
) -> None:
    """Write tile[i, j] = values[feature_indices[i], subject_indices[j]], with prefetching."""
    unrolled_count = len(subject_indices) - len(subject_indices) % _PREFETCH_STRIDE
    for row in range(len(feature_indices)):
        source, target = values[feature_indices[row]], tile[row]
        upcoming = values[feature_indices[min(row + _PREFETCH_DISTANCE, len(feature_indices) - 1)]]
        for start in range(0, unrolled_count, _PREFETCH_STRIDE):
            prefetch_element(upcoming, subject_indices[start])
            for offset in range(_PREFETCH_STRIDE):
                column = np.uint64(start + offset)  # unsigned: numba omits its wraparound test
                target[column] = source[subject_indices[column]]
        for final_column in range(unrolled_count, len(subject_indices)):
            target[final_column] = source[subject_indices[final_column]]


@compile_kernel
def add_tile_products(
    tile: Float32Array, width: int, first_row: int, gram: Float64Array, next_region: PrefetchRegion
) -> None:
    """Add tile @ tile.T over `width` columns to the lower triangle of `gram`, from `first_row`.

    At these sizes that is faster than BLAS's syrk, which must repack. The tile's columns after
    `width` are zeroed, and `next_region` is prefetched.
    """
    size, vector_count = len(tile) - _PADDING, -(-width // LANE_COUNT)
    tile[:, width : vector_count * LANE_COUNT] = 0
    values, feature_indices, start, stop = next_region
    prefetch_row, prefetch_subject = 0, start
    for row in range(first_row, size, BLOCK_ROW_COUNT):
        for column in range(0, min(row + BLOCK_ROW_COUNT, size), BLOCK_COLUMN_COUNT):
            upcoming = values[feature_indices[prefetch_row]][prefetch_subject:]
            add_block_products(tile, row, column, vector_count, gram, upcoming)
            prefetch_subject += width
            if prefetch_subject >= stop:
                prefetch_row = min(prefetch_row + 1, len(feature_indices) - 1)
                prefetch_subject = start


@compile_kernel
def expand_lower_triangle(gram: Float64Array, size: int) -> Float64Array:
    """Return the symmetric (size, size) matrix whose lower triangle is in the padded `gram`."""
    matrix = np.empty((size, size))
    for row in range(size):
        for column in range(row + 1):
            matrix[row, column] = matrix[column, row] = gram[row, column]
    return matrix


@compile_kernel
def compute_gram(
    values: Float32Array, feature_indices: IntArray, subject_indices: IntArray, first_row: int
) -> Float64Array:
    """Return the Gram matrix of (ones, selected features...) over `subject_indices`.

    Entries whose two indices are both below `first_row` are not computed.
    """
    size = len(feature_indices) + 1
    tile, gram = allocate_tile(size, CHUNK_SIZE), allocate_gram(size)
    tile[0] = 1
    for start in range(0, len(subject_indices), CHUNK_SIZE):
        chunk = subject_indices[start : start + CHUNK_SIZE]
        gather_tile(values, feature_indices, chunk, tile[1:])
        next_stop = subject_indices[min(start + 2 * CHUNK_SIZE, len(subject_indices)) - 1]
        next_region = values, feature_indices, np.int64(chunk[-1]), np.int64(next_stop)
        add_tile_products(tile, len(chunk), first_row, gram, next_region)
    return expand_lower_triangle(gram, size)


def compute_full_gram(values: Float32Array) -> Float64Array:
    """Return the Gram matrix of (ones, all features...) over all subjects, by BLAS."""
    gram = np.zeros((len(values) + 1,) * 2)
    for chunk in split_range(values.shape[1], 4 * CHUNK_SIZE):
        design = np.vstack([np.ones(chunk.stop - chunk.start, np.float32), values[:, chunk]])
        gram += design @ design.T
    return gram


@compile_kernel
def compute_gram_excluding(
    values: Float32Array,
    feature_indices: IntArray,
    excluded_subjects: IntArray,
    full_gram: Float64Array,
) -> Float64Array:
    """Return `compute_gram` over all but `excluded_subjects`, by subtraction from `full_gram`."""
    gram = compute_gram(values, feature_indices, excluded_subjects, 0)
    for row in range(len(gram)):
        full_row = full_gram[feature_indices[row - 1] + 1 if row else 0]
        for column in range(len(gram)):
            full_column = feature_indices[column - 1] + 1 if column else 0
            gram[row, column] = full_row[full_column] - gram[row, column]
    return gram
