"""How a primitive is defined, and a vector type for Numba.

A vector is a few numbers that one instruction works on. Python's operators act on each item, and a plain number
beside a vector stands for a vector of copies. Spelling vectors out gives the same good code on every processor, where
LLVM's own vectoriser gives up on loops like the parser's, or widens them to int64.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Emit: TypeAlias = Callable[..., Any]

I8, I16, I32, I64, I128 = (ir.IntType(bits) for bits in (8, 16, 32, 64, 128))


class VectorType(types.Type):
    def __init__(self, item: Any, count: int) -> None:
        self.item, self.count = item, count
        super().__init__(f"{count} x {item}")


@register_model(VectorType)
def _model(manager: Any, kind: VectorType) -> Any:
    return models.PrimitiveModel(manager, kind, ir.VectorType(manager[kind.item].get_value_type(), kind.count))


def like(shape: Value, item: ir.Type) -> ir.Type:
    """The type `item`, or a vector of it if `shape` is a vector."""
    return ir.VectorType(item, shape.type.count) if isinstance(shape.type, ir.VectorType) else item


def spread(builder: Builder, item: Value, count: int) -> Value:
    first = builder.insert_element(ir.VectorType(item.type, count)(None), item, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, count)(None))


class Memory:
    """An array argument of a primitive, seen as bytes."""

    def __init__(self, context: Any, builder: Builder, kind: Any, value: Value) -> None:
        self._context, self._builder = context, builder
        self._array = context.make_array(kind)(context, builder, value)

    def pointer(self, position: Value, length: Value, to: ir.Type = I8) -> Value:
        builder, array = self._builder, self._array
        if self._context.enable_boundscheck:
            limit = builder.add(builder.mul(array.nitems, array.itemsize), I64(1))
            for end in (position, length, builder.add(position, length)):
                cgutils.do_boundscheck(self._context, builder, end, limit)
        start = builder.gep(builder.bitcast(array.data, I8.as_pointer()), [position])
        return builder.bitcast(start, to.as_pointer())

    def load(self, position: Value, kind: ir.Type, length: int) -> Value:
        """One item, or a vector of them from a vector of positions."""
        builder = self._builder
        if not isinstance(position.type, ir.VectorType):
            return builder.load(self.pointer(position, I64(length), kind), align=1)
        items = like(position, kind)(None)
        for place in map(I32, range(position.type.count)):
            item = self.load(builder.zext(builder.extract_element(position, place), I64), kind, length)
            items = builder.insert_element(items, item, place)
        return items

    def store(self, position: Value, value: Value) -> None:
        length = I64(self._context.get_abi_sizeof(value.type))
        self._builder.store(value, self.pointer(position, length, value.type), align=1)


def _common_vector(kinds: Sequence[Any]) -> VectorType | None:
    """The type of the last vector among the arguments. Booleans decide only if there is nothing else."""
    vectors = [kind for kind in kinds if isinstance(kind, VectorType)]
    numbers = [kind for kind in vectors if kind.item != types.boolean]
    if numbers or not vectors:
        return numbers[-1] if numbers else None
    return vectors[0] if len(vectors) == len(kinds) else VectorType(types.int32, vectors[0].count)


def _result(returns: Any, vector: VectorType) -> VectorType:
    return VectorType(returns or vector.item, vector.count)


def _call(emit: Emit, vector: VectorType | None, context: Any, builder: Builder, kinds: Any, values: Any) -> Value:
    def prepare(kind: Any, value: Value) -> Any:
        if isinstance(kind, types.Array):
            return Memory(context, builder, kind, value)
        if vector and not isinstance(kind, VectorType):
            return spread(builder, context.cast(builder, value, kind, vector.item), vector.count)
        return context.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value

    return emit(builder, *map(prepare, kinds, values))


def primitive(returns: Any, *, each: bool = False) -> Callable[[Emit], Callable[..., Any]]:
    """Turn a function that emits LLVM, given a builder and the arguments, into one that kernels can call.

    With no type for `returns`, it returns that of its last argument. With `each`, it also takes vectors, and then
    gives a vector of results.
    """

    def define(emit: Emit) -> Callable[..., Any]:
        def resolve(_: Any, *kinds: Any) -> Any:
            vector = _common_vector(kinds) if each else None

            def generate(context: Any, builder: Builder, _: Any, packed: list[Value]) -> Value:
                values = cgutils.unpack_tuple(builder, packed[0], len(kinds))
                result = _call(emit, vector, context, builder, kinds, values)
                return context.get_dummy_value() if returns is types.void else result

            result = _result(returns, vector) if vector else returns or types.unliteral(kinds[-1])
            return result(types.StarArgTuple.from_types(kinds)), generate

        resolve.__name__ = emit.__name__
        return intrinsic(resolve)

    return define


def _define_operator(function: Any, for_integers: str, for_doubles: str = "", comparison: str = "") -> None:
    """The names are of the builder's methods."""

    def emit(builder: Builder, left: Value, right: Value) -> Value:
        method = getattr(builder, for_doubles if left.type.element == ir.DoubleType() else for_integers)
        return method(comparison, left, right) if comparison else method(left, right)

    def resolve(left: Any, right: Any) -> Any:
        vector = _common_vector([left, right])
        return vector and _result(types.boolean if comparison else None, vector)

    def generate(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        return _call(emit, _common_vector(signature.args), context, builder, signature.args, values)

    type_callable(function)(lambda _: resolve)
    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *kinds)(generate)


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "", "fdiv")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "ashr")
for _function, _symbol in ((operator.eq, "=="), (operator.lt, "<"), (operator.gt, ">"), (operator.le, "<=")):
    _define_operator(_function, "icmp_signed", "fcmp_ordered", _symbol)
