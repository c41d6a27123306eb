"""LLVM vector intrinsics, which let a kernel hold a matrix row as one SIMD value.

numba's loops over a short row spend most of their time on loop overhead. A `SimdVector` is an LLVM
vector instead: it stays in registers, supports ``+ - * /`` with a vector or a scalar, and LLVM
lowers it to the instructions of the host processor.

The lane count must be known at compile time. Kernels therefore take a `SimdWidth`, a tuple whose
length is part of its type, and compile once for each width.

An intrinsic receives numba types and returns its signature and a ``codegen`` function, which
receives the LLVM values as ``args``. Kernels call it without the first parameter.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from tillwise.runtime.array_types import Array

type SimdVector = Any
type SimdWidth = tuple[int, ...]

# Each element of a SimdWidth tuple stands for this many lanes.
_LANES_PER_UNIT = 8
_CACHE_LINE_BYTES = 64
_TARGET_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The number of float32 lanes in two vector registers of the processor that numba compiles for.
LANES_IN_TWO_REGISTERS = 32 if "+avx512f" in _TARGET_FEATURES.split(",") else 16


def get_simd_width(n_columns: int) -> SimdWidth:
    """Return the smallest width of 8, 16, 32, ... lanes that holds `n_columns` values."""
    # LLVM scalarizes a vector of any other length, which is ten times slower.
    return (0,) * (1 << (max(n_columns - 1, 0) // _LANES_PER_UNIT).bit_length())


def empty_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate an uninitialized 2-D array that starts on a cache line boundary."""
    n_bytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
    buffer = np.empty(n_bytes + _CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[offset : offset + n_bytes].view(dtype).reshape(shape)


def pad_to_simd_width(values: Array, dtype: DTypeLike, min_columns: int = 0) -> Array:
    """Copy `values` (n_rows, n_columns) to an aligned, zero-padded array (n_rows, n_lanes).

    n_lanes is the smallest SIMD width that holds both n_columns and `min_columns`.
    """
    n_rows, n_columns = values.shape
    n_lanes = _LANES_PER_UNIT * len(get_simd_width(max(n_columns, min_columns)))
    padded = empty_aligned((n_rows, n_lanes), dtype)
    padded[:, :n_columns] = values
    padded[:, n_columns:] = 0
    return padded


class _VectorType(types.Type):  # type: ignore[misc]
    """The numba type of a `SimdVector`."""

    def __init__(self, dtype: Any, n_lanes: int) -> None:
        self.dtype, self.n_lanes = dtype, n_lanes
        super().__init__(f"SimdVector({dtype}, {n_lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """The data model that represents a `_VectorType` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.n_lanes))


register_model(_VectorType)(_VectorModel)
_intrinsic = cast(Callable[[Callable[..., Any]], Callable[..., Any]], intrinsic)


def _emit_row_pointer(
    context: Any, builder: Any, matrix_type: Any, args: Any, vector_type: _VectorType
) -> Any:
    matrix, row = args[:2]
    data = context.make_array(matrix_type)(context, builder, matrix).data
    stride = row.type(vector_type.n_lanes if matrix_type.ndim == 2 else 1)
    pointer = builder.gep(data, [builder.mul(row, stride)])
    return builder.bitcast(pointer, context.get_value_type(vector_type).as_pointer())


def _emit_shuffle(builder: Any, vector: Any, lane_indices: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lane_indices)), lane_indices)
    return builder.shuffle_vector(vector, vector, mask)


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: _VectorType
) -> Any:
    """Broadcast a scalar `value` to every lane. A vector is returned unchanged."""
    if value_type == vector_type:
        return value
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    undefined = context.get_value_type(vector_type)(ir.Undefined)
    vector = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return _emit_shuffle(builder, vector, [0] * vector_type.n_lanes)


@_intrinsic
def zeros(_: Any, matrix: Any, width: Any) -> Any:
    """Return a vector of zeros with the dtype of `matrix`."""
    vector = _VectorType(matrix.dtype, _LANES_PER_UNIT * width.count)
    return vector(matrix, width), lambda context, *_: context.get_value_type(vector)(None)


@_intrinsic
def load(_: Any, matrix: Any, row: Any, width: Any) -> Any:
    """Load ``matrix[row]`` of a padded 2-D array, or ``matrix[row:row + n_lanes]`` of a 1-D one.

    The array must be C-contiguous. Bounds are not checked.
    """
    vector = _VectorType(matrix.dtype, _LANES_PER_UNIT * width.count)

    def codegen(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_emit_row_pointer(context, builder, matrix, args, vector), align=4)

    return vector(matrix, types.intp, width), codegen


@_intrinsic
def store(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    """Store `vector` at the address that `load` reads. It must have the dtype of `matrix`."""
    if matrix.dtype != vector.dtype:
        return None

    def codegen(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _emit_row_pointer(context, builder, matrix, args, vector), align=4)

    return types.none(matrix, types.intp, vector), codegen


@_intrinsic
def extract_lane(_: Any, vector: Any, index: Any) -> Any:
    """Return the scalar in lane `index`."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, types.intp), codegen


@_intrinsic
def insert_lane(_: Any, vector: Any, index: Any, scalar: Any) -> Any:
    """Return a copy of `vector` with `scalar` in lane `index`."""

    def codegen(context: Any, builder: Any, _: Any, args: Any) -> Any:
        # A masked blend stays in registers; an insert at a variable index goes through memory.
        n_lanes = vector.n_lanes
        lane_indices = ir.VectorType(cgutils.int32_t, n_lanes)(list(range(n_lanes)))
        target = _emit_broadcast(
            context, builder, args[1], index, _VectorType(types.int32, n_lanes)
        )
        replacement = _emit_broadcast(context, builder, args[2], scalar, vector)
        return builder.select(builder.icmp_signed("==", lane_indices, target), replacement, args[0])

    return vector(vector, index, scalar), codegen


@_intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """Return the square root of each lane."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{vector.n_lanes}f{vector.dtype.bitwidth}"
        function_type = ir.FunctionType(args[0].type, [args[0].type])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, args)

    return vector(vector), codegen


@_intrinsic
def add_pair_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    """Add to each lane of `sums` the dot product of that lane of `pairs` with `pair`.

    The float32 operands are reinterpreted: `pair` and each lane of `pairs` as two int16 values,
    and each lane of `sums` as an int32. On x86 the products take one instruction, ``pmaddwd``.
    """

    def codegen(context: Any, builder: Any, _: Any, args: Any) -> Any:
        n_products = 2 * sums.n_lanes
        left, right = (
            builder.sext(
                builder.bitcast(operand, ir.VectorType(ir.IntType(16), n_products)),
                ir.VectorType(cgutils.int32_t, n_products),
            )
            for operand in (args[1], _emit_broadcast(context, builder, args[2], pair, sums))
        )
        products = builder.mul(left, right)
        even, odd = (
            _emit_shuffle(builder, products, [*range(start, n_products, 2)]) for start in (0, 1)
        )
        dot_products = builder.add(even, odd)
        result = builder.add(builder.bitcast(args[0], dot_products.type), dot_products)
        return builder.bitcast(result, args[0].type)

    return sums(sums, pairs, pair), codegen


@_intrinsic
def convert_integers(_: Any, sums: Any) -> Any:
    """Convert the int32 lanes that `add_pair_products` returns to floats."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        integers = builder.bitcast(args[0], ir.VectorType(cgutils.int32_t, sums.n_lanes))
        return builder.sitofp(integers, args[0].type)

    return sums(sums), codegen


def _emit_add(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right, flags=["contract"])


def _emit_subtract(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right, flags=["contract"])


def _emit_multiply(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right, flags=["contract"])


def _emit_divide(builder: Any, left: Any, right: Any) -> Any:
    return builder.fdiv(left, right)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _make_comparison_emitter(predicate: str) -> Callable[..., Any]:
    def emit_comparison(builder: Any, left: Any, right: Any) -> Any:
        mask = builder.fcmp_ordered(predicate, left, right)
        return builder.zext(builder.bitcast(mask, ir.IntType(left.type.count)), ir.IntType(64))

    return emit_comparison


def _define_binary_operation(
    emit: Callable[..., Any], *operators: Any, return_type: Any = None
) -> Callable[..., Any]:
    """Return an intrinsic that broadcasts its operands for `emit`, and overload `operators`."""

    @_intrinsic
    def apply_operation(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, _VectorType) else right

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = (
                _emit_broadcast(context, builder, value, value_type, vector)
                for value, value_type in zip(args, signature.args, strict=True)
            )
            return emit(builder, *operands)

        result_type = vector if return_type is None else return_type
        return result_type(left, right), codegen

    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, _VectorType) or isinstance(right, _VectorType):
            return lambda left, right: apply_operation(left, right)
        return None

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True})(select_implementation)
    return apply_operation


_define_binary_operation(_emit_add, operator.add, operator.iadd)
_define_binary_operation(_emit_subtract, operator.sub)
_define_binary_operation(_emit_multiply, operator.mul)
_define_binary_operation(_emit_divide, operator.truediv)
maximum = _define_binary_operation(_emit_maximum)
# Comparisons return a bitmask with one bit per lane. The bit is 0 if either operand is NaN.
mask_below = _define_binary_operation(_make_comparison_emitter("<"), return_type=types.int64)
mask_unequal = _define_binary_operation(_make_comparison_emitter("!="), return_type=types.int64)


@_intrinsic
def find_first_lane(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of `mask`, which must not be 0."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), codegen


@_intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Sum the lanes by pairwise reduction in a fixed order."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        partial_sums, n_lanes = args[0], vector.n_lanes
        while n_lanes > 1:
            n_lanes //= 2
            halves = (
                _emit_shuffle(builder, partial_sums, [*range(start, start + n_lanes)])
                for start in (0, n_lanes)
            )
            partial_sums = builder.fadd(*halves)
        return builder.extract_element(partial_sums, cgutils.int32_t(0))

    return vector.dtype(vector), codegen
