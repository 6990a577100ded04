"""A numba type for eight doubles that are computed on together (SIMD).

A galaxy has too few nodes for LLVM's loop vectoriser to help, so the kernel states its vectors
itself. `Lanes` mix with floats in ordinary arithmetic; LLVM maps them to the processor's own
instructions. The functions here work only inside compiled code.
"""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from sfpymc.likelihood._kernel.parts import AsPart

WIDTH = 8

# Annotations for compiled functions, which Python never calls with these types.
type Lanes = Any
type Array = Any

# An intrinsic's callers leave out its first argument, which numba's type hints do not allow for.
intrinsic: Callable[[Callable], Callable] = numba.extending.intrinsic

INLINE_OPTIONS: Any = {
    "forceinline": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    # Reference counts on array arguments would cost more than the arithmetic.
    "_nrt": False,
    "pipeline_class": AsPart,
}
inline: Callable[[Callable], Callable] = numba.njit(**INLINE_OPTIONS)
# For a long function whose call costs nothing beside its work.
routine: Callable[[Callable], Callable] = numba.njit(**INLINE_OPTIONS | {"forceinline": False})
# For a function of plain numbers, which keeps to the order of its operations.
scalar: Callable[[Callable], Callable] = numba.njit(
    **INLINE_OPTIONS | {"forceinline": False, "fastmath": False}
)
# For a function with one caller, which compiles faster as a part of that.
pasted: Callable[[Callable], Callable] = numba.njit(**INLINE_OPTIONS | {"inline": "always"})

# numba compiles a function anew for each plain integer that it is called with. So a counter that is
# passed on starts from this, and not from 0.
ZERO: Any = np.intp(0)

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_FUSE = ("contract",)


class _Vector(types.Type):
    def __init__(self, name: str, layout: ir.VectorType) -> None:
        super().__init__(name)
        self.layout = layout


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.layout)


_lanes = _Vector("Lanes", _DOUBLES)
_mask = _Vector("LaneMask", ir.VectorType(ir.IntType(1), WIDTH))


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def _spread(builder: Any, scalar: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_DOUBLES(None), scalar, _INDEX(0)), [0] * WIDTH)


def _define(function: Callable, result: types.Type, emit: Callable, arity: int) -> None:
    """Make `function` compile to `emit(builder, *vectors)`, spreading floats over the lanes."""

    def resolve(*arguments: types.Type) -> types.Type | None:
        ours = [isinstance(argument, _Vector) for argument in arguments]
        return result if any(ours) else None

    typers: dict[int, Callable] = {
        1: lambda a: resolve(a),
        2: lambda a, b: resolve(a, b),
        3: lambda a, b, c: resolve(a, b, c),
    }
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, _Vector)
            else _spread(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    lower_builtin(function, _Vector, *[types.Any] * (arity - 1))(lower)
    if arity == 2:
        lower_builtin(function, types.Number, _Vector)(lower)


def _function(result: types.Type, arity: int) -> Callable[[Callable], Callable]:
    """Turn an emitter `f(builder, *vectors)` into a function for compiled code."""

    def decorate(emit: Callable) -> Callable:
        def compiled_only(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} works only inside compiled code")

        compiled_only.__doc__ = emit.__doc__
        _define(compiled_only, result, emit, arity)
        return compiled_only

    return decorate


def _call(builder: Any, name: str, vector: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, [vector])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, vector: Any, combine: Callable) -> Any:
    width = WIDTH
    while width > 1:
        width //= 2
        halves = [_shuffle(builder, vector, [*range(at, at + width)]) for at in (0, width)]
        vector = combine(*halves)
    return builder.extract_element(vector, _INDEX(0))


def _arithmetic(instruction: str) -> Callable:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE)


for _name in ("add", "sub", "mul", "truediv"):
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, _lanes, _arithmetic(f"f{_name[-3:]}"), 2)
_define(operator.neg, _lanes, lambda builder, a: builder.fneg(a, flags=_FUSE), 1)
_define(operator.lt, _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b), 2)
_define(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b), 2)
_define(abs, _lanes, lambda builder, a: _call(builder, "fabs", a), 1)
sqrt = _function(_lanes, 1)(lambda builder, a: _call(builder, "sqrt", a))
maximum = _function(_lanes, 2)(_larger)


@_function(_lanes, 3)
def where(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where a comparison holds, else `b`."""
    return builder.select(mask, a, b)


@_function(types.boolean, 1)
def anywhere(builder: Any, mask: Any) -> Any:
    """Whether a comparison holds in any lane."""
    bits = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))


@_function(types.float64, 1)
def total(builder: Any, a: Any) -> Any:
    """The sum of the lanes."""
    return _fold(builder, a, builder.fadd)


@_function(types.float64, 1)
def largest(builder: Any, a: Any) -> Any:
    """The largest lane."""
    return _fold(builder, a, lambda left, right: _larger(builder, left, right))


@_function(_lanes, 2)
def add_exponent(builder: Any, a: Any, holder: Any) -> Any:
    """`a` times 2**n, where n is the integer in the lowest bits of `holder`."""
    shifted = builder.shl(builder.bitcast(holder, _INTEGERS), _INTEGERS([52] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(a, _INTEGERS), shifted), _DOUBLES)


@_function(_lanes, 1)
def exponent(builder: Any, a: Any) -> Any:
    """floor(log2(a)) for positive `a`."""
    field = builder.lshr(builder.bitcast(a, _INTEGERS), _INTEGERS([52] * WIDTH))
    held = builder.bitcast(builder.or_(field, _INTEGERS([0x433 << 52] * WIDTH)), _DOUBLES)
    return builder.fsub(held, _DOUBLES([2.0**52 + 1023] * WIDTH))


@intrinsic
def spread(typing: Any, scalar: Any) -> Any:
    """The same float in every lane."""
    return _lanes(types.float64), lambda context, builder, _, values: _spread(builder, values[0])


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0 in the first lane, 1 in the next, and so on."""
    return _lanes(), lambda *call: _DOUBLES([float(lane) for lane in range(WIDTH)])


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Σ coefficients[i]·x**i by Estrin's scheme, whose steps do not wait for one another."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        power = values[0]
        terms = [_spread(builder, c) for c in cgutils.unpack_tuple(builder, values[1])]
        while len(terms) > 1:
            terms = [
                builder.fadd(low, builder.fmul(high, power, flags=_FUSE), flags=_FUSE)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ] + terms[len(terms) // 2 * 2 :]
            power = builder.fmul(power, power)
        return terms[0]

    return _lanes(x, coefficients), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    index = [
        context.cast(builder, value, index_kind, types.intp)
        for value, index_kind in zip(
            cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True
        )
    ]
    return cgutils.get_item_pointer(context, builder, kind, array, index)


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` for a tuple `index`, without the test for negative indices."""
    return array.dtype(array, index), lambda *call: call[1].load(_address(*call))


@intrinsic
def assign(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `item`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values))

    return types.void(array, index, array.dtype), emit


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The `WIDTH` neighbours along the last axis that start at the tuple `index`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(builder.bitcast(address, _DOUBLES.as_pointer()), align=8)

    return _lanes(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, _DOUBLES.as_pointer()), align=8)

    return types.void(array, index, _lanes), emit


def _cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    index = [values[1], values[2], context.get_constant(types.intp, 0)]
    shape = [*cgutils.unpack_tuple(builder, array.shape)[:2], index[2].type(WIDTH)]
    address = cgutils.get_item_pointer2(context, builder, array.data, shape, None, "C", index)
    return builder.bitcast(address, _DOUBLES.as_pointer())


@intrinsic
def get(typing: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column, :]` of a contiguous table whose last axis is the lanes."""
    return _lanes(table, types.intp, types.intp), lambda *call: call[1].load(_cell(*call), align=8)


@intrinsic
def put(typing: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    """The reverse of `get`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _cell(context, builder, signature, values), align=8)

    return types.void(table, types.intp, types.intp, _lanes), emit


@intrinsic
def add(typing: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`table[row, column, :] += lanes`, for the same kind of table."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cell = _cell(context, builder, signature, values)
        builder.store(builder.fadd(builder.load(cell, align=8), values[3], flags=_FUSE), cell, 8)

    return types.void(table, types.intp, types.intp, _lanes), emit


@numba.extending.register_jitable(pipeline_class=AsPart)
def padded(count: Any) -> Any:
    """Round `count` up to a whole number of `Lanes`. This one works in Python too."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


# numba would compile NumPy's own functions anew for each number of axes, which takes a second.
def aligned(*shape: int) -> Array:
    """An empty array of doubles. In compiled code it starts on a cache line, as vectors should."""
    return np.empty(shape)


def zeroed(*shape: int) -> Array:
    """An `aligned` array of zeros."""
    return np.zeros(shape)


def integers(*shape: int) -> Array:
    """An array of integers that are 0."""
    return np.zeros(shape, np.int64)


def _define_array(function: Callable, element: types.Type) -> None:
    """Make one of those three functions work in compiled code, for up to four axes."""

    def kind(first: Any, second: Any = None, third: Any = None, fourth: Any = None) -> Any:
        axes = sum(length is not None for length in (first, second, third, fourth))
        return types.Array(element, axes, "C")

    type_callable(function)(lambda context: kind)
    emit = partial(_new_array, is_cleared=function is not aligned)
    lower_builtin(function, types.VarArg(types.Integer))(emit)


def _new_array(context: Any, builder: Any, signature: Any, shape: Any, is_cleared: bool) -> Any:
    itemsize = context.get_constant(types.intp, 8)
    strides = list(itertools.accumulate(reversed(shape), builder.mul, initial=itemsize))
    size = strides.pop()
    memory = context.nrt.meminfo_alloc_aligned(builder, size, 8 * WIDTH)
    array = context.make_array(signature.return_type)(context, builder)
    data = builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type)
    if is_cleared:
        cgutils.memset(builder, data, size, 0)
    context.populate_array(
        array,
        data=data,
        shape=list(shape),
        strides=strides[::-1],
        itemsize=itemsize,
        meminfo=memory,
    )
    return array._getvalue()


_define_array(aligned, types.float64)
_define_array(zeroed, types.float64)
_define_array(integers, types.int64)
