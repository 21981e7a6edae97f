"""From records to a table that says where each row's numbers lie, and from that table to a matrix."""

import numpy as np

from pipeline.compiled.jit import helper, inline, kernel
from pipeline.compiled.primitives import (
    Array,
    at,
    below,
    bits_of,
    double_from_bits,
    float_from_bits,
    load_big_int,
    load_big_long,
)
from pipeline.formats.objectfile.kernels import java_classes as classes
from pipeline.formats.objectfile.kernels import java_types as j
from pipeline.formats.objectfile.kernels.java_stream import NULL, read_element, read_node

STACK_SIZE = 8 * j.MAX_DEPTH

_JAVA_MAGIC = 0xACED0005 - 2**32


@inline
def _real(data: Array, position: int, item_bytes: int) -> float:
    if item_bytes == 8:
        return double_from_bits(load_big_long(data, position))
    return float_from_bits(load_big_int(data, position))


@helper
def _add_number(data: Array, position: int, kind: int, row: Array) -> bool:
    """False if the row already has a number of this sort."""
    is_integer = kind == classes.LONG or kind == classes.INT or kind == classes.INDEXED
    if is_integer:
        row[j.INTEGER] = load_big_int(data, position) if kind == classes.INT else load_big_long(data, position)
    else:
        row[j.REAL] = bits_of(_real(data, position, classes.PRIMITIVE_BYTES[kind]))
    before = row[j.SHAPE]
    row[j.SHAPE] |= j.HAS_INTEGER if is_integer else j.HAS_REAL
    return row[j.SHAPE] != before


@inline
def _kind(nodes: Array, node: int) -> int:
    return classes.UNKNOWN if node == j.NULL else nodes[node, j.KIND]


@inline
def _add_vector(data: Array, nodes: Array, node: int, row: Array) -> int:
    kind = nodes[node, j.KIND]
    values = node if kind >= classes.LONG_ARRAY else nodes[node, j.FIRST_FIELD + (kind == classes.SPARSE)]
    if values == j.NULL:
        return j.NULL_ROW
    if values != node and nodes[values, j.KIND] != classes.DOUBLE_ARRAY:
        return j.BAD_FIELD
    if row[j.SHAPE] & j.HAS_VECTOR:
        return j.BAD_TUPLE
    row[j.SHAPE] |= j.HAS_VECTOR
    row[j.WIDTH] = row[j.STORED] = nodes[values, j.LENGTH]
    row[j.VALUES_AT], row[j.INDICES_AT] = nodes[values, j.DATA_AT], j.NO_INDICES
    row[j.ITEM_BYTES] = 4 if kind == classes.FLOAT_ARRAY else 8
    if kind == classes.SPARSE:
        indices = nodes[node, j.FIRST_FIELD]
        if _kind(nodes, indices) != classes.INT_ARRAY:
            return j.BAD_FIELD
        if nodes[indices, j.LENGTH] != row[j.STORED]:
            return j.UNEQUAL_ARRAYS
        row[j.WIDTH], row[j.INDICES_AT] = load_big_int(data, nodes[node, j.DATA_AT]), nodes[indices, j.DATA_AT]
    return j.TOO_WIDE if below(j.MAX_WIDTH, row[j.WIDTH]) else j.OK


@inline
def _describe(data: Array, nodes: Array, root: int, stack: Array, row: Array) -> int:
    """Gather an element's vector, integer and real. Back-references can form cycles, so visits are counted."""
    stack[0], pending, visits = root, 1, 0
    while pending:
        pending -= 1
        node = stack[pending]
        visits += 1
        if node == j.NULL:
            return j.NULL_ROW
        if visits > 2 * j.MAX_DEPTH:
            return j.TOO_DEEP
        kind, position = nodes[node, j.KIND], nodes[node, j.DATA_AT]
        if kind == classes.DENSE or kind == classes.SPARSE or classes.DOUBLE_ARRAY <= kind <= classes.FLOAT_ARRAY:
            status = _add_vector(data, nodes, node, row)
            if status != j.OK:
                return status
            continue
        if kind == classes.NUMBER or kind >= classes.LONG_ARRAY:
            return j.BAD_FIELD
        if kind == classes.LONG_DOUBLE:
            if at(data, position) != NULL or at(data, position + 1) != NULL:
                return j.BAD_FIELD
            if not _add_number(data, position + 2, classes.LONG, row):
                return j.BAD_TUPLE
            position, kind = position + 10, classes.DOUBLE
        if classes.PRIMITIVE_BYTES[kind] and not _add_number(data, position, kind, row):
            return j.BAD_TUPLE
        for field in range(classes.OBJECT_FIELDS[kind]):
            stack[pending] = nodes[node, j.FIRST_FIELD + field]
            pending += 1
    if row[j.SHAPE] & j.HAS_VECTOR or not classes.OBJECT_FIELDS[nodes[root, j.KIND]]:
        return j.OK
    first, second = _kind(nodes, nodes[root, j.FIRST_FIELD]), _kind(nodes, nodes[root, j.FIRST_FIELD + 1])
    is_long_double = nodes[root, j.KIND] == classes.PAIR and first == classes.LONG and second == classes.DOUBLE
    return j.OK if is_long_double else j.BAD_TUPLE


@kernel
def find_rows(
    data: Array, records: Array, agreed: Array, nodes: Array, stack: Array, rows: Array
) -> tuple[int, int, int, int]:
    """Describe the rows of whole records, each a start and stop of a BytesWritable that holds one Java array.

    `agreed` is the SHAPE and WIDTH that all rows must have; if it is zeros, the first row sets it.
    Returns a status, the position at fault, and the records and rows that are done.
    """
    done = 0
    for record in range(len(records)):
        start, stop = records[record, 0], records[record, 1]
        if stop - start < 8 or load_big_int(data, start + 4) != _JAVA_MAGIC:
            return j.NOT_JAVA, start, record, done
        if load_big_int(data, start) != stop - start - 4:
            return j.BAD_RECORD, start, record, done
        status, position, count, batch = read_node(data, start + 8, stop, nodes, 0)
        if status != j.OK:
            return status, position, record, done
        kind = _kind(nodes, batch)
        if kind < classes.LONG_ARRAY:
            return j.NOT_JAVA, start, record, done
        if nodes[batch, j.LENGTH] > j.MAX_OBJECTS:
            return j.TOO_MANY_OBJECTS, start, record, done
        if done + nodes[batch, j.LENGTH] > len(rows):
            return j.FULL, start, record, done
        for item in range(nodes[batch, j.LENGTH]):
            row = rows[done]
            row[j.PLACE], row[j.SHAPE], row[j.WIDTH] = position, 0, 1
            if kind == classes.OBJECT_ARRAY:
                status, position, count, node = read_element(data, position, stop, nodes, count, stack)
                if status != j.OK:
                    return status, position, record, done
                status = _describe(data, nodes, node, stack, row)
            else:
                row[j.PLACE] = nodes[batch, j.DATA_AT] + item * classes.PRIMITIVE_BYTES[kind + classes.TO_ITEM]
                _add_number(data, row[j.PLACE], kind + classes.TO_ITEM, row)
            if status == j.OK and agreed[0] == 0:
                agreed[0], agreed[1] = row[j.SHAPE], row[j.WIDTH]
            if status == j.OK and (row[j.SHAPE] != agreed[0] or row[j.WIDTH] != agreed[1]):
                status = j.OTHER_SHAPE if row[j.SHAPE] != agreed[0] else j.RAGGED
            if status != j.OK:
                return status, row[j.PLACE], record, done
            done += 1
        if position != stop:
            return j.TRAILING_BYTES, position, record, done
    return j.OK, 0, len(records), done


@helper
def _bad_index(data: Array, position: int, stop: int, width: int, out: Array) -> tuple[int, int]:
    """Of indices that are not plainly ascending, one that is out of range or repeated. Leaves marks in `out`."""
    while position < stop:
        index = load_big_int(data, position)
        if not below(index, width):
            return j.INDEX_OUT_OF_RANGE, index
        if out[index]:
            return j.REPEATED_INDEX, index
        out[index] = 1.0
        position += 4
    return j.OK, 0


@kernel
def fill_columns(data: Array, rows: Array, columns: Array, first: int) -> tuple[int, int, int]:
    """Put row r's vector into `columns[:, first + r]`. Returns a status, and the row and index at fault."""
    width = len(columns)
    for row in range(len(rows)):
        position, stored, indices = rows[row, j.VALUES_AT], rows[row, j.STORED], rows[row, j.INDICES_AT]
        out = columns[:, first + row]
        if rows[row, j.ITEM_BYTES] == 4:
            for column in range(width):
                out[np.uint64(column)] = float_from_bits(load_big_int(data, position + 4 * column))
            continue
        ascending = True
        if indices != j.NO_INDICES and stored:
            ascending = (load_big_int(data, indices) >= 0) & (load_big_int(data, indices + 4 * stored - 4) < width)
            for item in range(stored - 1):
                ascending &= load_big_int(data, indices + 4 * item) < load_big_int(data, indices + 4 * item + 4)
        if ascending and stored == width:
            for column in range(width):
                out[np.uint64(column)] = double_from_bits(load_big_long(data, position + 8 * column))
            continue
        for column in range(width):
            out[np.uint64(column)] = 0.0
        if not ascending:  # mllib never checked the order, and reads such vectors correctly
            status, index = _bad_index(data, indices, indices + 4 * stored, width, out)
            if status != j.OK:
                return status, row, index
        for item in range(stored):
            value = double_from_bits(load_big_long(data, position + 8 * item))
            out[np.uint64(load_big_int(data, indices + 4 * item))] = value
    return j.OK, 0, 0
