"""Sums of features under many masks at once, by the method of four Russians.

One table lookup covers eight subjects, which is faster than a product with a 0/1 matrix.
"""

import numpy as np

from blockmiss.numerics.arrays import BitMask, Float32Array, Float64Array, IntArray
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.threads import map_in_parallel, split_range

_BATCH_SIZE = 32  # features that share one set of lookup tables
_FLUSH_INTERVAL = 128  # 32-bit words summed in float32 before the sum is added in float64


@compile_kernel
def _build_tables(values: Float32Array, start: int, tables: Float32Array) -> None:
    """Write the lookup `tables` of the 32 subjects from `start`.

    Their shape is (4, 256, 2 * _BATCH_SIZE): for each group of 8 subjects and each subset of it,
    the features' sums and then their sums of squares.
    """
    terms = np.zeros(2 * _BATCH_SIZE, np.float32)
    for offset in range(min(32, values.shape[1] - start)):
        for feature in range(len(values)):
            value = values[feature, start + offset]
            terms[feature], terms[_BATCH_SIZE + feature] = value, value * value
        table, bit = tables[offset // 8], 1 << (offset % 8)
        for subset in range(bit):
            for column in range(len(terms)):
                table[bit + subset, column] = table[subset, column] + terms[column]


@compile_kernel
def _sum_batch(values: Float32Array, mask_words: IntArray) -> Float64Array:
    """Return sums and sums of squares, of shape (mask_count, 2 * _BATCH_SIZE).

    `mask_words` is uint32, with shape (word_count, mask_count).
    """
    tables = np.zeros((4, 256, 2 * _BATCH_SIZE), np.float32)
    partial_sums = np.zeros((mask_words.shape[1], 2 * _BATCH_SIZE), np.float32)
    totals = np.zeros(partial_sums.shape)
    for word_index, words in enumerate(mask_words):
        _build_tables(values, 32 * word_index, tables)
        for mask_index, word in enumerate(words):
            byte0, byte1, byte2, byte3 = (
                word & 255,
                (word >> 8) & 255,
                (word >> 16) & 255,
                word >> 24,
            )
            for column in range(partial_sums.shape[1]):
                partial_sums[mask_index, column] += (
                    tables[0, byte0, column]
                    + tables[1, byte1, column]
                    + tables[2, byte2, column]
                    + tables[3, byte3, column]
                )
        if word_index % _FLUSH_INTERVAL == _FLUSH_INTERVAL - 1 or word_index == len(mask_words) - 1:
            totals += partial_sums
            partial_sums[:] = 0
    return totals


def compute_masked_sums(values: Float32Array, masks: BitMask) -> tuple[Float32Array, Float32Array]:
    """Return each feature's sum and sum of squares over each mask's subjects.

    `values` has shape (feature_count, subject_count), and both results (feature_count, mask_count).
    """
    mask_words = np.ascontiguousarray(masks.view(np.uint32).T)
    sums, squares = np.empty((2, len(values), len(masks)), np.float32)

    def process_batch(batch: slice) -> None:
        totals = _sum_batch(values[batch], mask_words).T.reshape(2, _BATCH_SIZE, -1)
        sums[batch], squares[batch] = totals[:, : batch.stop - batch.start]

    map_in_parallel(process_batch, split_range(len(values), _BATCH_SIZE))
    return sums, squares
