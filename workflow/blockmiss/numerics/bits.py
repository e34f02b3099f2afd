"""Boolean masks, packed 64 subjects per word."""

import numpy as np

from blockmiss.numerics.arrays import BitMask, BoolArray, IntArray

_MAX_BYTE = 255  # the number of rows that a uint8 sum can count


def count_words(subject_count: int) -> int:
    """Return the number of words in a mask of `subject_count` bits."""
    return -(-subject_count // 64)


def pack_bits(flags: BoolArray) -> BitMask:
    """Pack the last axis of `flags`, from shape (..., subject_count) to (..., word_count)."""
    packed = np.zeros((*flags.shape[:-1], 8 * count_words(flags.shape[-1])), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack_bits(mask: BitMask, subject_count: int) -> BoolArray:
    """Unpack the last axis of `mask`, from shape (..., word_count) to (..., subject_count)."""
    as_bytes = np.ascontiguousarray(mask).view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, count=subject_count, bitorder="little").view(np.bool_)


def count_bits(mask: BitMask) -> IntArray:
    """Count the set bits along the last axis of `mask`."""
    return np.bitwise_count(mask).sum(axis=-1, dtype=np.int64)


def count_by_subject(masks: BitMask, subject_count: int) -> IntArray:
    """Count, for each subject, the rows of `masks` in which its bit is set."""
    totals = np.zeros(subject_count, np.int64)
    for start in range(0, len(masks), _MAX_BYTE):
        flags = unpack_bits(masks[start : start + _MAX_BYTE], subject_count)
        totals += flags.view(np.uint8).sum(0, dtype=np.uint8)
    return totals
