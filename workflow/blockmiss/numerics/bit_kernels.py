"""Compiled loops over packed masks."""

from typing import Any

import numpy as np
from numba import types

from blockmiss.numerics.arrays import BitMask, Float32Array, Float64Array, IntArray
from blockmiss.numerics.intrinsics import copy_word
from blockmiss.numerics.jit import compile_kernel, define_intrinsic
from blockmiss.numerics.threads import map_in_parallel, split_range

_TILE_ROW_COUNT = 32  # rows that stay in cache while all other rows are read once


@define_intrinsic
def count_word_bits(_: Any, word: Any) -> Any:
    """Return the number of set bits in a uint64 `word`, by the processor's popcount."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@compile_kernel
def find_set_bits(mask: BitMask) -> IntArray:
    """Return the ascending indices of the set bits in a one-dimensional `mask`."""
    bit_count = 0
    for word in mask:
        bit_count += count_word_bits(word)
    indices = np.empty(bit_count, np.uint32)
    found_count = 0
    for word_index, word in enumerate(mask):
        while word:
            higher_bits = word & (word - np.uint64(1))
            lowest_bit = word ^ higher_bits
            indices[found_count] = 64 * word_index + count_word_bits(lowest_bit - np.uint64(1))
            found_count += 1
            word = higher_bits
    return indices


@compile_kernel
def _count_tile_intersections(left: BitMask, right: BitMask, counts: IntArray) -> None:
    """Write `count_intersections(left, right)` to `counts`."""
    for right_row in range(len(right)):
        for left_row in range(len(left)):
            total = 0
            for word in range(left.shape[1]):
                total += count_word_bits(left[left_row, word] & right[right_row, word])
            counts[left_row, right_row] = total


def count_intersections(left: BitMask, right: BitMask) -> IntArray:
    """Count the bits set in both rows of each pair. The shape is (len(left), len(right))."""
    counts = np.empty((len(left), len(right)), np.int32)
    map_in_parallel(
        lambda rows: _count_tile_intersections(left[rows], right, counts[rows]),
        split_range(len(left), _TILE_ROW_COUNT),
    )
    return counts


@compile_kernel
def _compute_tile_distances(
    masks: BitMask, subject_count: int, start: int, stop: int, distances: Float64Array
) -> None:
    """Write the condensed `distances` from each row in `start:stop` to every later row."""
    for later_row in range(start + 1, len(masks)):
        for row in range(start, min(later_row, stop)):
            total = 0
            for word in range(masks.shape[1]):
                total += count_word_bits(masks[row, word] ^ masks[later_row, word])
            row_offset = row * len(masks) - row * (row + 1) // 2
            distances[row_offset + later_row - row - 1] = total / subject_count


def compute_hamming_distances(masks: BitMask, subject_count: int) -> Float64Array:
    """Return the fraction of bits in which each two rows differ, in SciPy's condensed order."""
    distances = np.empty(len(masks) * (len(masks) - 1) // 2)
    map_in_parallel(
        lambda rows: _compute_tile_distances(
            masks, subject_count, rows.start, rows.stop, distances
        ),
        split_range(len(masks), _TILE_ROW_COUNT),
    )
    return distances


@compile_kernel
def copy_where(mask: BitMask, source: Float32Array, target: Float32Array) -> None:
    """Copy `source` to `target` where `mask` is set. All are contiguous and one-dimensional."""
    full_word_count = len(target) // 64
    for word in range(full_word_count):
        copy_word(mask[word], source, target, 64 * word)
    for index in range(64 * full_word_count, len(target)):
        if (mask[full_word_count] >> np.uint64(index % 64)) & np.uint64(1):
            target[index] = source[index]
