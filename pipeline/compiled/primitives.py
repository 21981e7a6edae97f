"""Machine operations that Numba lacks, as target-independent LLVM, so they compile on x86 and Arm alike.

Every integer is an int64; where an operation is unsigned, its name or docstring says so. Positions are in bytes.
With NUMBA_BOUNDSCHECK=1 each access is checked, like ordinary indexing.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value

WINDOW = 32  # bytes that `mask_between` looks at
STACK_BYTES = 1024

_I8, _I32, _I64, _I128 = (ir.IntType(bits) for bits in (8, 32, 64, 128))


class _Memory:
    """An array argument of a primitive, seen as bytes."""

    def __init__(self, context: Any, builder: Builder, kind: Any, value: Value) -> None:
        self._context, self._builder = context, builder
        self._array = context.make_array(kind)(context, builder, value)

    def pointer(self, position: Value, length: Value, to: ir.Type = _I8) -> Value:
        builder, array = self._builder, self._array
        if self._context.enable_boundscheck:
            limit = builder.add(builder.mul(array.nitems, array.itemsize), _I64(1))
            for end in (position, length, builder.add(position, length)):
                cgutils.do_boundscheck(self._context, builder, end, limit)
        start = builder.gep(builder.bitcast(array.data, _I8.as_pointer()), [position])
        return builder.bitcast(start, to.as_pointer())

    def load(self, position: Value, kind: ir.Type, length: int) -> Value:
        return self._builder.load(self.pointer(position, _I64(length), kind), align=1)


def _primitive(returns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits LLVM, given a builder and the arguments, into one that kernels can call.

    With no type for `returns`, it returns that of its last argument.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def resolve(_: Any, *kinds: Any) -> Any:
            def generate(context: Any, builder: Builder, _: Any, packed: list[Value]) -> Value:
                def prepare(kind: Any, value: Value) -> Any:
                    if isinstance(kind, types.Array):
                        return _Memory(context, builder, kind, value)
                    return context.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value

                result = emit(builder, *map(prepare, kinds, cgutils.unpack_tuple(builder, packed[0], len(kinds))))
                return context.get_dummy_value() if returns is types.void else result

            return (returns or types.unliteral(kinds[-1]))(types.StarArgTuple.from_types(kinds)), generate

        resolve.__name__ = emit.__name__
        return intrinsic(resolve)

    return define


@_primitive(types.void)
def never_inline(builder: Builder) -> None:
    """Keep the calling function apart from its callers, so that it has the registers to itself and compiles once."""
    builder.function.attributes.add("noinline")


@_primitive(types.int64)
def at(builder: Builder, memory: _Memory, position: Value) -> Value:
    return builder.zext(memory.load(position, _I8, 1), _I64)


@_primitive(types.int64)
def load_word(builder: Builder, memory: _Memory, position: Value) -> Value:
    """Eight bytes, the first in the lowest bits."""
    return memory.load(position, _I64, 8)


@_primitive(types.int64)
def load_big_int(builder: Builder, memory: _Memory, position: Value) -> Value:
    """A signed big-endian int32."""
    return builder.sext(builder.bswap(memory.load(position, _I32, 4)), _I64)


@_primitive(types.int64)
def load_big_long(builder: Builder, memory: _Memory, position: Value) -> Value:
    return builder.bswap(memory.load(position, _I64, 8))


@_primitive(types.void)
def put(builder: Builder, memory: _Memory, position: Value, byte: Value) -> None:
    builder.store(builder.trunc(byte, _I8), memory.pointer(position, _I64(1)))


@_primitive(types.void)
def put_word(builder: Builder, memory: _Memory, position: Value, word: Value) -> None:
    builder.store(word, memory.pointer(position, _I64(8), _I64), align=1)


@_primitive(types.void)
def put_half_word(builder: Builder, memory: _Memory, position: Value, word: Value) -> None:
    builder.store(builder.trunc(word, _I32), memory.pointer(position, _I64(4), _I32), align=1)


@_primitive(types.void)
def copy_bytes(builder: Builder, target: _Memory, to: Value, source: _Memory, start: Value, length: Value) -> None:
    cgutils.raw_memmove(builder, target.pointer(to, length), source.pointer(start, length), length, 1)


@_primitive(types.int64)
def mask_between(builder: Builder, memory: _Memory, position: Value, low: Value, high: Value) -> Value:
    """Bit i is set where low <= byte i <= high, for the WINDOW bytes at `position`."""
    vector = ir.VectorType(_I8, WINDOW)

    def spread(byte: Value) -> Value:
        first = builder.insert_element(vector(None), builder.trunc(byte, _I8), _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, WINDOW)(None))

    shifted = builder.sub(memory.load(position, vector, WINDOW), spread(low))
    inside = builder.icmp_unsigned("<=", shifted, spread(builder.sub(high, low)))
    return builder.zext(builder.bitcast(inside, ir.IntType(WINDOW)), _I64)


@_primitive(types.int64)
def trailing_zeros(builder: Builder, word: Value) -> Value:
    return builder.cttz(word, cgutils.false_bit)


@_primitive(types.int64)
def leading_zeros(builder: Builder, word: Value) -> Value:
    return builder.ctlz(word, cgutils.false_bit)


@_primitive(types.int64)
def count_ones(builder: Builder, word: Value) -> Value:
    return builder.ctpop(word)


@_primitive(types.int64)
def shift_down(builder: Builder, word: Value, bits: Value) -> Value:
    """An unsigned `>>`."""
    return builder.lshr(word, bits)


@_primitive(types.boolean)
def below(builder: Builder, left: Value, right: Value) -> Value:
    """An unsigned `<`."""
    return builder.icmp_unsigned("<", left, right)


@_primitive(types.int64)
def wrapping_add(builder: Builder, left: Value, right: Value) -> Value:
    """A `+` that may overflow: the compiler assumes that Numba's own does not."""
    return builder.add(left, right)


@_primitive(types.int64)
def multiply_high(builder: Builder, left: Value, right: Value) -> Value:
    """The upper half of the unsigned 128-bit product."""
    product = builder.mul(builder.zext(left, _I128), builder.zext(right, _I128))
    return builder.trunc(builder.lshr(product, _I128(64)), _I64)


@_primitive(None)
def choose(builder: Builder, condition: Value, if_true: Value, if_false: Value) -> Value:
    """A conditional expression that is never a branch."""
    return builder.select(condition, if_true, if_false)


@_primitive(types.float64)
def multiply_add(builder: Builder, left: Value, right: Value, addend: Value) -> Value:
    """`left * right + addend`, rounded once."""
    return builder.fma(left, right, addend)


@_primitive(types.float64)
def double_from_bits(builder: Builder, bits: Value) -> Value:
    return builder.bitcast(bits, ir.DoubleType())


@_primitive(types.float64)
def float_from_bits(builder: Builder, bits: Value) -> Value:
    """The float32 in the low 32 bits, widened."""
    return builder.fpext(builder.bitcast(builder.trunc(bits, _I32), ir.FloatType()), ir.DoubleType())


@_primitive(types.int64)
def bits_of(builder: Builder, double: Value) -> Value:
    return builder.bitcast(double, _I64)


@_primitive(types.CPointer(types.uint8))
def stack_buffer(builder: Builder) -> Value:
    """STACK_BYTES bytes that last until the calling function returns."""
    return cgutils.alloca_once(builder, _I8, size=STACK_BYTES)


@_primitive(types.float64)
def strtod(builder: Builder, string: Value) -> Value:
    """The C library's correctly rounded reading of a NUL-terminated number."""
    kind = ir.FunctionType(ir.DoubleType(), [string.type, string.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "strtod"), [string, string.type(None)])
