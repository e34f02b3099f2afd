"""Vector operations written as LLVM code, because numba does not generate them.

Each intrinsic receives its arguments' numba types, and its `generate_code` their LLVM values.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from blockmiss.numerics.jit import define_intrinsic

_HAS_AVX512 = "+avx512f" in get_host_cpu_features()
LANE_COUNT = 16 if _HAS_AVX512 else 8  # float32 values per register
# A block's accumulators and operands must fit in the registers: 32 with AVX-512, otherwise 16.
BLOCK_ROW_COUNT = 6 if _HAS_AVX512 else 4
BLOCK_COLUMN_COUNT = 4 if _HAS_AVX512 else 3


def _get_vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: list[Any], size: int
) -> Any:
    """Return a pointer to `size` consecutive elements of `array`, from `index`."""
    structure = context.make_array(array_type)(context, builder, array)
    element = cgutils.get_item_pointer(context, builder, array_type, structure, index)
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), size)
    return builder.bitcast(element, vector_type.as_pointer())


@define_intrinsic
def copy_word(_: Any, word: Any, source: Any, target: Any, start: Any) -> Any:
    """Of the 64 float32 values from `start`, copy those whose bit in `word` is set, branchless."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        word_value, source_array, target_array, offset = arguments
        source_pointer = _get_vector_pointer(context, builder, source, source_array, [offset], 64)
        target_pointer = _get_vector_pointer(context, builder, target, target_array, [offset], 64)
        flags = builder.bitcast(word_value, ir.VectorType(ir.IntType(1), 64))
        selected = builder.select(
            flags, builder.load(source_pointer, align=4), builder.load(target_pointer, align=4)
        )
        builder.store(selected, target_pointer, align=4)

    if source.layout == target.layout == "C" and source.dtype == target.dtype == types.float32:
        return types.void(types.uint64, source, target, types.int64), generate_code
    return None


@define_intrinsic
def predict_word(_: Any, tile: Any, predictors: Any, coefficients: Any, out: Any) -> Any:
    """Write out[:64] = coefficients[0] + coefficients[1:] @ tile[predictors], in registers."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        tile_array, predictor_array, coefficient_array, out_array = arguments
        zero, shuffle_type = ir.IntType(64)(0), ir.VectorType(ir.IntType(32), 64)

        def load_broadcast_coefficient(index: Any) -> Any:
            pointer = _get_vector_pointer(
                context, builder, coefficients, coefficient_array, [index], 1
            )
            coefficient = builder.load(pointer)
            return builder.shuffle_vector(coefficient, coefficient, shuffle_type(None))

        indices = context.make_array(predictors)(context, builder, predictor_array)
        total = cgutils.alloca_once_value(builder, load_broadcast_coefficient(zero))
        with cgutils.for_range(builder, indices.nitems) as loop:
            row = builder.zext(builder.load(builder.gep(indices.data, [loop.index])), zero.type)
            pointer = _get_vector_pointer(context, builder, tile, tile_array, [row, zero], 64)
            values = builder.load(pointer, align=4)
            coefficient = load_broadcast_coefficient(builder.add(loop.index, zero.type(1)))
            _accumulate_product(builder, total, values, coefficient)
        result = _get_vector_pointer(context, builder, out, out_array, [zero], 64)
        builder.store(builder.load(total), result, align=4)

    return types.void(tile, predictors, coefficients, out), generate_code


def _accumulate_product(builder: Any, accumulator: Any, left: Any, right: Any) -> None:
    """Add `left` × `right` to the vector at `accumulator`, as a fused multiply-add."""
    product = builder.fmul(left, right, flags=["contract"])
    builder.store(builder.fadd(builder.load(accumulator), product, flags=["contract"]), accumulator)


def _generate_prefetch(builder: Any, pointer: Any) -> None:
    hints = [cgutils.int32_t(hint) for hint in (0, 2, 1)]  # for reading, to L2, as data
    arguments = [builder.bitcast(pointer, cgutils.voidptr_t), *hints]
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature), arguments)


@define_intrinsic
def prefetch_element(_: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]` into the L2 cache, without waiting for it."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        offset = context.cast(builder, arguments[1], index, types.intp)
        pointer = _get_vector_pointer(context, builder, array, arguments[0], [offset], 1)
        _generate_prefetch(builder, pointer)

    return types.void(array, index), generate_code


def _select_lanes(builder: Any, left: Any, right: Any, lanes: range) -> Any:
    """Return the given `lanes` of the concatenation of `left` and `right`."""
    indices = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
    return builder.shuffle_vector(left, right, indices)


def _sum_lanes(builder: Any, vectors: list[Any]) -> list[Any]:
    """Return two vectors whose lanes are the horizontal sums of up to 2 × LANE_COUNT `vectors`."""
    vectors = vectors + [vectors[0].type(None)] * (2 * LANE_COUNT - len(vectors))
    even_lanes, odd_lanes = range(0, 2 * LANE_COUNT, 2), range(1, 2 * LANE_COUNT, 2)
    while len(vectors) > 2:
        vectors = [
            builder.fadd(
                _select_lanes(builder, left, right, even_lanes),
                _select_lanes(builder, left, right, odd_lanes),
            )
            for left, right in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors


@define_intrinsic
def add_block_products(
    _: Any, tile: Any, row: Any, column: Any, vector_count: Any, gram: Any, upcoming: Any
) -> Any:
    """Add one block of tile @ tile.T to `gram`, in place. Its first entry is [`row`, `column`].

    The products run over `vector_count` × LANE_COUNT subjects, and as many values of `upcoming`
    are prefetched.
    """

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        tile_array, first_row, first_column, loop_count, gram_array, upcoming_array = arguments

        def load_tile_vector(base: Any, offset: int, subject: Any) -> Any:
            index = [builder.add(base, base.type(offset)), subject]
            pointer = _get_vector_pointer(context, builder, tile, tile_array, index, LANE_COUNT)
            return builder.load(pointer, align=4)

        zeros = ir.VectorType(ir.FloatType(), LANE_COUNT)(None)
        accumulators = [
            cgutils.alloca_once_value(builder, zeros)
            for _ in range(BLOCK_ROW_COUNT * BLOCK_COLUMN_COUNT)
        ]
        with cgutils.for_range(builder, loop_count) as loop:
            subject = builder.mul(loop.index, loop_count.type(LANE_COUNT))
            pointer = _get_vector_pointer(context, builder, upcoming, upcoming_array, [subject], 1)
            _generate_prefetch(builder, pointer)
            column_vectors = [
                load_tile_vector(first_column, offset, subject)
                for offset in range(BLOCK_COLUMN_COUNT)
            ]
            for row_offset in range(BLOCK_ROW_COUNT):
                row_vector = load_tile_vector(first_row, row_offset, subject)
                for column_offset, column_vector in enumerate(column_vectors):
                    accumulator = accumulators[row_offset * BLOCK_COLUMN_COUNT + column_offset]
                    _accumulate_product(builder, accumulator, column_vector, row_vector)
        totals = _sum_lanes(builder, [builder.load(accumulator) for accumulator in accumulators])
        for row_offset in range(BLOCK_ROW_COUNT):
            index = [builder.add(first_row, first_row.type(row_offset)), first_column]
            target = _get_vector_pointer(
                context, builder, gram, gram_array, index, BLOCK_COLUMN_COUNT
            )
            previous = builder.load(target, align=8)
            lanes = range(row_offset * BLOCK_COLUMN_COUNT, (row_offset + 1) * BLOCK_COLUMN_COUNT)
            products = builder.fpext(
                _select_lanes(builder, totals[0], totals[1], lanes), previous.type
            )
            builder.store(builder.fadd(previous, products), target, align=8)

    return types.void(tile, types.intp, types.intp, types.intp, gram, upcoming), generate_code
