"""Machine operations that Numba lacks, as target-independent LLVM, so they compile on x86 and Arm alike.

Integers are signed int64 unless a primitive says otherwise, and positions are in bytes.
With NUMBA_BOUNDSCHECK=1 each access is checked, like ordinary indexing.
"""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from pipeline.compiled.intrinsics import (
    I8,
    I16,
    I32,
    I64,
    I128,
    Builder,
    Memory,
    Value,
    VectorType,
    like,
    primitive,
    spread,
)

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = Any  # of ITEMS numbers or booleans, or a window of WINDOW bytes

WINDOW = 32
ITEMS = 8
STACK_BYTES = 1024

_BYTES, _INTS = ir.VectorType(I8, WINDOW), ir.VectorType(I32, ITEMS)


@primitive(types.void)
def never_inline(builder: Builder) -> None:
    """Keep the calling function apart from its callers, so that it has the registers to itself and compiles once."""
    builder.function.attributes.add("noinline")


@primitive(types.int64)
def at(builder: Builder, memory: Memory, position: Value) -> Value:
    return builder.zext(memory.load(position, I8, 1), I64)


@primitive(types.int64)
def load_word(builder: Builder, memory: Memory, position: Value) -> Value:
    """Eight bytes, the first in the lowest bits."""
    return memory.load(position, I64, 8)


@primitive(types.int32, each=True)
def load_half_word(builder: Builder, memory: Memory, position: Value) -> Value:
    return memory.load(position, I32, 4)


@primitive(types.float64, each=True)
def load_double(builder: Builder, memory: Memory, position: Value) -> Value:
    return memory.load(position, ir.DoubleType(), 8)


@primitive(types.int64)
def load_big_int(builder: Builder, memory: Memory, position: Value) -> Value:
    """A signed big-endian int32."""
    return builder.sext(builder.bswap(memory.load(position, I32, 4)), I64)


@primitive(types.int64)
def load_big_long(builder: Builder, memory: Memory, position: Value) -> Value:
    return builder.bswap(memory.load(position, I64, 8))


@primitive(types.void)
def put(builder: Builder, memory: Memory, position: Value, byte: Value) -> None:
    memory.store(position, builder.trunc(byte, I8))


@primitive(types.void)
def put_word(builder: Builder, memory: Memory, position: Value, word: Value) -> None:
    memory.store(position, word)


@primitive(types.void)
def put_vector(builder: Builder, memory: Memory, position: Value, vector: Value) -> None:
    memory.store(position, vector)


@primitive(types.void)
def put_half_word(builder: Builder, memory: Memory, position: Value, word: Value) -> None:
    memory.store(position, builder.trunc(word, I32))


@primitive(types.void)
def copy_bytes(builder: Builder, target: Memory, to: Value, source: Memory, start: Value, length: Value) -> None:
    cgutils.raw_memmove(builder, target.pointer(to, length), source.pointer(start, length), length, 1)


@primitive(types.int64)
def word_at_address(builder: Builder, address: Value) -> Value:
    """Numba cannot take a list of arrays, so a kernel that reads from many gets their addresses. None is checked."""
    return builder.load(builder.inttoptr(address, I64.as_pointer()), align=1)


@primitive(types.void)
def copy_from_address(builder: Builder, target: Memory, to: Value, address: Value, length: Value) -> None:
    cgutils.raw_memcpy(builder, target.pointer(to, length), builder.inttoptr(address, I8.as_pointer()), length, 1)


@primitive(types.void)
def prefetch(builder: Builder, address: Value) -> None:
    """Start to bring these bytes into the cache. Any address is harmless."""
    kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(fetch, [builder.inttoptr(address, I8.as_pointer()), I32(0), I32(3), I32(1)])


@primitive(types.int64)
def mask_between(builder: Builder, memory: Memory, position: Value, low: Value, high: Value) -> Value:
    """Bit i is set where low <= byte i <= high, for the WINDOW bytes at `position`."""
    lows, spans = (spread(builder, builder.trunc(byte, I8), WINDOW) for byte in (low, builder.sub(high, low)))
    inside = builder.icmp_unsigned("<=", builder.sub(memory.load(position, _BYTES, WINDOW), lows), spans)
    return builder.zext(builder.bitcast(inside, ir.IntType(WINDOW)), I64)


@primitive(types.int64)
def mask_of(builder: Builder, flags: Value) -> Value:
    """Bit i is set where item i of a vector is true."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), I64)


@primitive(VectorType(types.uint8, WINDOW))
def load_window(builder: Builder, memory: Memory, position: Value) -> Value:
    return memory.load(position, _BYTES, WINDOW)


@primitive(VectorType(types.int32, ITEMS))
def load_ints(builder: Builder, memory: Memory, position: Value) -> Value:
    return memory.load(position, _INTS, 4 * ITEMS)


@primitive(VectorType(types.int64, ITEMS))
def load_words(builder: Builder, memory: Memory, position: Value, step: Value) -> Value:
    """Words that lie `step` bytes apart."""
    words = ir.VectorType(I64, ITEMS)(None)
    for place in range(ITEMS):
        word = memory.load(builder.add(position, builder.mul(step, I64(place))), I64, 8)
        words = builder.insert_element(words, word, I32(place))
    return words


@primitive(types.int64)
def word_of(builder: Builder, window: Value, place: Value) -> Value:
    return builder.extract_element(builder.bitcast(window, ir.VectorType(I64, WINDOW // 8)), place)


@primitive(types.int32, each=True)
def join_digits(builder: Builder, word: Value) -> Value:
    """The number that eight bytes from 0 to 9 spell, joining neighbours: 1 2 3 4 5 6 7 8, 12 34 56 78, 1234 5678."""
    words = getattr(word.type, "count", 1)
    for bits, scale in ((8, 10), (16, 100)):
        pairs = ir.VectorType(ir.IntType(2 * bits), words * 32 // bits)
        word = builder.lshr(builder.mul(builder.bitcast(word, pairs), pairs(scale << bits | 1)), pairs(bits))
    # Narrowed and widened again, which is how LLVM recognises x86's multiply-and-add.
    fours = builder.sext(builder.trunc(word, like(word, I16)), word.type)
    scaled, places = builder.mul(fours, word.type([10_000, 1] * words)), ir.VectorType(I32, words)
    eights = builder.add(*(builder.shuffle_vector(scaled, scaled, places([*range(n, 2 * words, 2)])) for n in (0, 1)))
    return eights if words > 1 else builder.bitcast(eights, I32)


@primitive(types.int64, each=True)
def to_int64(builder: Builder, number: Value) -> Value:
    return builder.sext(number, like(number, I64))


@primitive(types.float64, each=True)
def to_double(builder: Builder, number: Value) -> Value:
    return builder.sitofp(number, like(number, ir.DoubleType()))


@primitive(types.int32, each=True)
def highest_bit(builder: Builder, number: Value) -> Value:
    """Of a number from 1 to 2**24: the exponent of its float, since AVX2 cannot count zeros in a vector."""
    bits = builder.bitcast(builder.sitofp(number, like(number, ir.FloatType())), kind := like(number, I32))
    return builder.sub(builder.lshr(bits, kind(23)), kind(127))


@primitive(types.int64)
def trailing_zeros(builder: Builder, word: Value) -> Value:
    return builder.cttz(word, cgutils.false_bit)


@primitive(types.int64)
def leading_zeros(builder: Builder, word: Value) -> Value:
    return builder.ctlz(word, cgutils.false_bit)


@primitive(types.int64)
def count_ones(builder: Builder, word: Value) -> Value:
    return builder.ctpop(word)


@primitive(types.int64)
def shift_down(builder: Builder, word: Value, bits: Value) -> Value:
    """An unsigned `>>`."""
    return builder.lshr(word, bits)


@primitive(types.boolean, each=True)
def below(builder: Builder, left: Value, right: Value) -> Value:
    """An unsigned `<`."""
    return builder.icmp_unsigned("<", left, right)


@primitive(types.int64)
def wrapping_add(builder: Builder, left: Value, right: Value) -> Value:
    """A `+` that may overflow: the compiler assumes that Numba's own does not."""
    return builder.add(left, right)


@primitive(types.int64)
def multiply_high(builder: Builder, left: Value, right: Value) -> Value:
    """The upper half of the unsigned 128-bit product."""
    product = builder.mul(builder.zext(left, I128), builder.zext(right, I128))
    return builder.trunc(builder.lshr(product, I128(64)), I64)


@primitive(None, each=True)
def choose(builder: Builder, condition: Value, if_true: Value, if_false: Value) -> Value:
    """A conditional expression that is never a branch."""
    return builder.select(condition, if_true, if_false)


@primitive(types.float64, each=True)
def multiply_add(builder: Builder, left: Value, right: Value, addend: Value) -> Value:
    """`left * right + addend`, rounded once."""
    name = f"llvm.fma.v{left.type.count}f64" if isinstance(left.type, ir.VectorType) else "llvm.fma.f64"
    fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(left.type, [left.type] * 3), name)
    return builder.call(fma, [left, right, addend])


@primitive(types.float64)
def double_from_bits(builder: Builder, bits: Value) -> Value:
    return builder.bitcast(bits, ir.DoubleType())


@primitive(types.float64)
def float_from_bits(builder: Builder, bits: Value) -> Value:
    """The float32 in the low 32 bits, widened."""
    return builder.fpext(builder.bitcast(builder.trunc(bits, I32), ir.FloatType()), ir.DoubleType())


@primitive(types.int64)
def bits_of(builder: Builder, double: Value) -> Value:
    return builder.bitcast(double, I64)


@primitive(types.CPointer(types.uint8))
def stack_buffer(builder: Builder) -> Value:
    """STACK_BYTES bytes that last until the calling function returns."""
    return cgutils.alloca_once(builder, I8, size=STACK_BYTES)


@primitive(types.float64)
def strtod(builder: Builder, string: Value) -> Value:
    """The C library's correctly rounded reading of a NUL-terminated number."""
    kind = ir.FunctionType(ir.DoubleType(), [string.type, string.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "strtod"), [string, string.type(None)])
