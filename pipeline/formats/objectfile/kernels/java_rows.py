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

_MOST_VISITS = 4 * j.MAX_DEPTH
STACK_SIZE = (_MOST_VISITS + 1) * j.MAX_FIELDS

_JAVA_MAGIC = 0xACED0005 - 2**32


@inline
def _number(data: Array, position: int, number_type: int) -> int:
    """The bits of an int64 or a float64."""
    if number_type == j.FLOAT:
        return bits_of(float_from_bits(load_big_int(data, position)))
    return load_big_int(data, position) if number_type == j.INT else load_big_long(data, position)


@inline
def _add_vector(data: Array, nodes: Array, node: int, role: int, row: Array) -> int:
    values = node if role == classes.NUMBER_ARRAY else nodes[node, j.FIRST_FIELD + (role == classes.SPARSE)]
    if values == j.NULL:
        return j.NULL_ROW
    if role != classes.NUMBER_ARRAY and nodes[values, j.KIND] != classes.DOUBLE_ARRAY:
        return j.BAD_FIELD
    if row[j.ITEM]:
        return j.BAD_TUPLE
    row[j.SHAPE], row[j.ITEM] = row[j.SHAPE] << 3 | j.VECTOR, classes.ITEM[nodes[values, j.KIND]]
    row[j.WIDTH] = row[j.STORED] = nodes[values, j.LENGTH]
    row[j.VALUES_AT], row[j.INDICES_AT] = nodes[values, j.DATA_AT], j.NO_INDICES
    if role == classes.SPARSE:
        indices = nodes[node, j.FIRST_FIELD]
        if indices == j.NULL or nodes[indices, j.KIND] != classes.INT_ARRAY:
            return j.BAD_FIELD
        if nodes[indices, j.LENGTH] != row[j.STORED]:
            return j.UNEQUAL_ARRAYS
        row[j.WIDTH], row[j.INDICES_AT] = load_big_int(data, nodes[node, j.DATA_AT]), nodes[indices, j.DATA_AT]
    return j.TOO_WIDE if below(j.MAX_WIDTH, row[j.WIDTH]) else j.OK


@inline
def _describe(data: Array, nodes: Array, root: int, stack: Array, row: Array) -> int:
    """Gather an element's vector and numbers, in order. Back-references can form cycles, so visits are counted."""
    stack[0], pending, visits, numbers = root, 1, 0, 0
    while pending:
        pending -= 1
        node = stack[pending]
        visits += 1
        if node == j.NULL:
            return j.NULL_ROW
        if visits > _MOST_VISITS:
            return j.TOO_DEEP
        kind, position = nodes[node, j.KIND], nodes[node, j.DATA_AT]
        role = classes.ROLE[kind]
        if classes.DENSE <= role <= classes.NUMBER_ARRAY:
            status = _add_vector(data, nodes, node, role, row)
            if status != j.OK:
                return status
            continue
        if role != classes.WRAPPER:
            return j.BAD_FIELD
        for _ in range(classes.NULLS[kind]):
            if at(data, position) != NULL:
                return j.BAD_FIELD
            position += 1
        for field in range(2):
            number_type = classes.NUMBERS[kind, field]
            if number_type:
                if numbers == j.MAX_FIELDS:
                    return j.BAD_TUPLE
                row[j.SHAPE], row[j.NUMBERS + numbers] = (
                    row[j.SHAPE] << 3 | number_type,
                    _number(data, position, number_type),
                )
                position, numbers = position + j.NUMBER_BYTES[number_type], numbers + 1
        for field in range(classes.OBJECTS[kind]):
            stack[pending] = nodes[node, j.FIRST_FIELD + classes.OBJECTS[kind] - 1 - field]
            pending += 1
    return j.OK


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
        if batch == j.NULL or classes.ROLE[nodes[batch, j.KIND]] < classes.NUMBER_ARRAY:
            return j.NOT_JAVA, start, record, done
        if nodes[batch, j.LENGTH] > j.MAX_OBJECTS:
            return j.TOO_MANY_OBJECTS, start, record, done
        if done + nodes[batch, j.LENGTH] > len(rows):
            return j.FULL, start, record, done
        number_type = classes.ITEM[nodes[batch, j.KIND]]
        for item in range(nodes[batch, j.LENGTH]):
            row = rows[done]
            row[j.PLACE], row[j.SHAPE], row[j.WIDTH], row[j.ITEM] = position, number_type, 0, 0
            if not number_type:
                status, position, count, node = read_element(data, position, stop, nodes, count, stack)
                if status != j.OK:
                    return status, position, record, done
                status = _describe(data, nodes, node, stack, row)
            else:
                row[j.PLACE] = nodes[batch, j.DATA_AT] + item * j.NUMBER_BYTES[number_type]
                row[j.NUMBERS] = _number(data, row[j.PLACE], number_type)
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
    """Put row r's vector into `columns[:, first + r]`, which must be zeros if the vector leaves any out.

    Returns a status, and the row and number at fault.
    """
    width = len(columns)
    for row in range(len(rows)):
        position, stored, indices = rows[row, j.VALUES_AT], rows[row, j.STORED], rows[row, j.INDICES_AT]
        out = columns[:, first + row]
        item_type = rows[row, j.ITEM]
        if item_type != j.DOUBLE:
            for column in range(width):
                bits = _number(data, position + j.NUMBER_BYTES[item_type] * column, item_type)
                out[np.uint64(column)] = value = double_from_bits(bits) if item_type == j.FLOAT else float(bits)
                if item_type == j.LONG and (value >= 2.0**63 or int(value) != bits):
                    return j.INEXACT, row, bits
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
        if not ascending:  # mllib never checked the order, and reads such vectors correctly
            for column in range(width):
                out[np.uint64(column)] = 0.0
            status, index = _bad_index(data, indices, indices + 4 * stored, width, out)
            if status != j.OK:
                return status, row, index
        for item in range(stored):
            value = double_from_bits(load_big_long(data, position + 8 * item))
            out[np.uint64(load_big_int(data, indices + 4 * item))] = value
    return j.OK, 0, 0
