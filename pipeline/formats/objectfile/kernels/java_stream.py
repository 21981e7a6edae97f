"""Reading a Java serialization stream, as data, into a table of nodes. Every length is checked before it is used.

Readers return a status, the position after what they read (or at fault), the number of nodes, and a result.
"""

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import Array, at, load_big_int
from pipeline.formats.objectfile.kernels import java_classes as classes
from pipeline.formats.objectfile.kernels import java_types as j

NULL, REFERENCE, CLASS, OBJECT, STRING, ARRAY = range(0x70, 0x76)

_END_OF_ANNOTATIONS, _LONG_STRING = 0x78, 0x7C
_FIRST_HANDLE = 0x7E0000
_STRING_NODE = -1000  # a class's node has the negative of its kind
_OBJECT_FIELD, _ARRAY_FIELD = b"L["


@inline
def _after_name(data: Array, position: int, stop: int) -> int:
    """Past `stop` if the name is cut short."""
    return position + 2 + (at(data, position) << 8 | at(data, position + 1)) if position + 2 <= stop else stop + 1


@inline
def _hash(state: int, data: Array, position: int, stop: int) -> int:
    while position < stop:
        state = (state ^ at(data, position)) * classes.FNV_PRIME
        position += 1
    return state


@inline
def _referenced(data: Array, position: int, stop: int, count: int) -> int:
    node = load_big_int(data, position + 1) - _FIRST_HANDLE if position + 5 <= stop else j.NULL
    return node if 0 <= node < count else j.NULL


@inline
def _read_description(data: Array, start: int, stop: int, nodes: Array, count: int) -> tuple[int, int, int, int]:
    """A new class, up to its superclass. The result is its kind."""
    position = _after_name(data, start + 1, stop)
    if position + 11 > stop:
        return j.CUT_SHORT, start, count, 0
    state = _hash(_hash(classes.FNV_START, data, start + 1, position), data, position + 8, position + 9)
    fields = at(data, position + 9) << 8 | at(data, position + 10)
    position += 11
    if fields > j.MAX_FIELDS:
        return j.UNKNOWN_CLASS, start, count, 0
    node = count
    nodes[node, j.KIND] = classes.UNKNOWN
    count += 1
    for _ in range(fields):
        end = _after_name(data, position + 1, stop)
        if end >= stop:
            return j.CUT_SHORT, position, count, 0
        state = _hash(state, data, position, end)
        if at(data, position) == _OBJECT_FIELD or at(data, position) == _ARRAY_FIELD:  # its type's name follows
            if at(data, end) == STRING:
                nodes[count, j.KIND] = _STRING_NODE
                count += 1
                end = _after_name(data, end + 1, stop)
            elif at(data, end) == REFERENCE and _referenced(data, end, stop, count) != j.NULL:
                end += 5
            else:
                return j.BAD_TAG, end, count, 0
        position = end
    if position >= stop:
        return j.CUT_SHORT, start, count, 0
    kind = len(classes.SIGNATURES) - 1
    while kind != classes.UNKNOWN and classes.SIGNATURES[kind] != state:
        kind -= 1
    if kind == classes.UNKNOWN or at(data, position) != _END_OF_ANNOTATIONS:
        return j.UNKNOWN_CLASS, start, count, 0
    nodes[node, j.KIND] = -kind
    return j.OK, position + 1, count, kind


@helper
def _read_class(data: Array, position: int, stop: int, nodes: Array, count: int) -> tuple[int, int, int, int]:
    """A class and its superclasses. The result is its kind."""
    first = expected = -1
    while position < stop:
        start, tag, kind = position, at(data, position), classes.UNKNOWN
        if tag == CLASS:
            status, position, count, kind = _read_description(data, position, stop, nodes, count)
            if status != j.OK:
                return status, position, count, 0
        elif tag == REFERENCE:
            node = _referenced(data, position, stop, count)
            if node == j.NULL or not _STRING_NODE < nodes[node, j.KIND] < 0:
                return j.BAD_REFERENCE, position, count, 0
            position, kind = position + 5, -nodes[node, j.KIND]
        elif tag == NULL and first >= 0:
            position += 1
        else:
            return j.BAD_TAG, position, count, 0
        if first >= 0 and kind != expected:
            return j.BAD_FIELD, start, count, 0
        first, expected = kind if first < 0 else first, classes.SUPERCLASS[kind]
        if tag != CLASS:
            return j.OK, position, count, first
    return j.CUT_SHORT, position, count, 0


@inline
def read_node(data: Array, start: int, stop: int, nodes: Array, count: int) -> tuple[int, int, int, int]:
    """One value, up to its object fields or elements. The result is its node, which is new if the count has grown."""
    if start >= stop:
        return j.CUT_SHORT, start, count, 0
    tag = at(data, start)
    if tag == NULL:
        return j.OK, start + 1, count, j.NULL
    if tag == REFERENCE:
        node = _referenced(data, start, stop, count)
        good = node != j.NULL and nodes[node, j.KIND] > 0
        return j.OK if good else j.BAD_REFERENCE, start + 5 * good, count, node
    if tag != OBJECT and tag != ARRAY:
        return j.STRING if (tag == STRING) | (tag == _LONG_STRING) else j.BAD_TAG, start, count, 0
    if count + 32 > len(nodes):  # room for this object and its classes
        return j.TOO_MANY_OBJECTS, start, count, 0
    known = (
        _referenced(data, start + 1, stop, count) if start + 1 < stop and at(data, start + 1) == REFERENCE else j.NULL
    )
    if known != j.NULL and _STRING_NODE < nodes[known, j.KIND] < 0:  # all but the first of each class
        position, kind = start + 6, -nodes[known, j.KIND]
    else:
        status, position, count, kind = _read_class(data, start + 1, stop, nodes, count)
        if status != j.OK:
            return status, position, count, 0
    if (tag == ARRAY) != (classes.ROLE[kind] >= classes.NUMBER_ARRAY):
        return j.BAD_TAG, start, count, 0
    length, data_bytes = j.NULL, classes.DATA_BYTES[kind]
    if tag == ARRAY:
        if position + 4 > stop:
            return j.CUT_SHORT, position, count, 0
        length = load_big_int(data, position)
        position += 4
        data_bytes = length * j.NUMBER_BYTES[classes.ITEM[kind]]
        if length < 0 or position + max(data_bytes, length) > stop:
            return j.BAD_LENGTH, position - 4, count, 0
    if position + data_bytes > stop:
        return j.CUT_SHORT, position, count, 0
    nodes[count, j.KIND], nodes[count, j.DATA_AT], nodes[count, j.LENGTH] = kind, position, length
    return j.OK, position + data_bytes, count + 1, count


@inline
def read_element(
    data: Array, position: int, stop: int, nodes: Array, count: int, stack: Array
) -> tuple[int, int, int, int]:
    """One value with all that it holds. `stack` has, for each open object, its node and the fields read."""
    depth, root = 0, j.NULL
    while True:
        start, known = position, count
        status, position, count, node = read_node(data, position, stop, nodes, count)
        if status != j.OK:
            return status, position, count, 0
        if depth == 0:
            root = node
        else:
            nodes[stack[2 * depth - 2], j.FIRST_FIELD + stack[2 * depth - 1]] = node
            stack[2 * depth - 1] += 1
        if count > known:
            if classes.ROLE[nodes[node, j.KIND]] == classes.OBJECT_ARRAY:
                return j.BAD_FIELD, start, count, 0
            if depth == j.MAX_DEPTH:
                return j.TOO_DEEP, start, count, 0
            stack[2 * depth], stack[2 * depth + 1] = node, 0
            depth += 1
        while depth and stack[2 * depth - 1] == classes.OBJECTS[nodes[stack[2 * depth - 2], j.KIND]]:
            depth -= 1
        if depth == 0:
            return j.OK, position, count, root
