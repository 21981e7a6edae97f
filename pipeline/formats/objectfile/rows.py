"""The rows in a batch of records: finding them, saying what is wrong with them, and turning them into numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.objectfile.kernels import java_classes
from pipeline.formats.objectfile.kernels import java_types as j
from pipeline.formats.objectfile.kernels.java_rows import STACK_SIZE, fill_columns, find_rows
from pipeline.formats.objectfile.records import Records
from pipeline.storage.files import File

_READABLE = (
    "vecpipe reads vectors, Array[Double], Array[Float] and numbers, alone or in LabeledPoint, IndexedRow or a tuple"
)
_CAUSES = {
    j.NOT_JAVA: "the record is not a serialized Java array: the part is corrupt, or is another kind of SequenceFile",
    j.BAD_RECORD: "the part is corrupt: the record's two lengths disagree",
    j.CUT_SHORT: "the record is truncated or corrupt: it ends inside an object",
    j.BAD_TAG: "the record is corrupt: unexpected byte in the Java stream",
    j.BAD_REFERENCE: "the record is corrupt: a back-reference points at nothing that fits",
    j.BAD_FIELD: f"an object holds something unexpected; {_READABLE}",
    j.STRING: f"the RDD holds strings (java.lang.String); {_READABLE}",
    j.TOO_DEEP: f"objects are nested past the limit of {j.MAX_DEPTH} levels",
    j.TOO_MANY_OBJECTS: f"the record holds more than the limit of {j.MAX_OBJECTS:,} objects",
    j.TRAILING_BYTES: "the record is corrupt: bytes follow its last element",
    j.NULL_ROW: "a row is null, or holds a null",
    j.BAD_TUPLE: "a tuple must be (Long, Double), or hold one vector with at most one integer and one real",
    j.UNEQUAL_ARRAYS: "a sparse vector has unequal numbers of indices and values",
}


class RowForm(NamedTuple):
    """What all rows of a grid share. Zeros mean that no row has been seen."""

    shape: int = 0
    width: int = 0

    def __str__(self) -> str:
        parts = {j.HAS_VECTOR: "a vector", j.HAS_INTEGER: "an integer", j.HAS_REAL: "a real"}
        return " with ".join(name for bit, name in parts.items() if self.shape & bit)

    @property
    def ids(self) -> tuple[str, ...]:
        """The columns that a wrapper adds."""
        has_index = self.shape & j.HAS_INTEGER and self.shape != j.HAS_INTEGER
        has_label = self.shape & j.HAS_REAL and self.shape & j.HAS_VECTOR
        return ("index",) * bool(has_index) + ("label",) * bool(has_label)


@dataclass
class Rows:
    """`first` is the number of rows before these in the same `records`."""

    file: File
    records: Records
    form: RowForm
    table: Array
    first: int

    def ids(self, rows: slice) -> dict[str, Array]:
        columns = {"index": self.table[rows, j.INTEGER], "label": self.table[rows, j.REAL].view(np.float64)}
        return {name: columns[name].copy() for name in self.form.ids}

    def columns(self, rows: slice) -> Array:
        """The values, with a row for each column."""
        table = self.table[rows]
        if self.form.shape == j.HAS_INTEGER:
            return exact_doubles(table[None, :, j.INTEGER], str(self.file), self.records.start)
        if not self.form.shape & j.HAS_VECTOR:
            return table[None, :, j.REAL].copy().view(np.float64)
        columns = np.empty(self.form.width * len(table), np.float64).reshape(self.form.width, len(table))
        status, row, index = fill_columns(self.records.data, table, columns)
        self.records.forget_pages()
        if status != j.OK:
            problem = (
                "is repeated" if status == j.REPEATED_INDEX else f"is out of range for its size, {self.form.width}"
            )
            raise _error(self.file, self.records, table[row, j.PLACE], f"a sparse vector's index {index} {problem}")
        return columns

    def class_names(self) -> list[str]:
        """The classes in the first record, outermost first."""
        start, stop = self.records.bounds[0].tolist()
        head = self.records.data[start : min(stop, start + (1 << 16))].tobytes()
        places = {name: head.find(b"r" + len(name).to_bytes(2) + name.encode()) for name in java_classes.KNOWN}
        return sorted((name for name, place in places.items() if place >= 0), key=places.__getitem__)


def exact_doubles(values: Array, path: str, offset: int | None) -> Array:
    if value := arrays.inexact_integer(values):
        raise FormatError(path, offset, f"the integer {value} has no exact double; read such ids as an index")
    return values.astype(np.float64, order="C", copy=False)


def find(file: File, batches: Iterator[Records], expected: RowForm) -> Iterator[Rows]:
    """Each Rows is valid until the next is asked for."""
    form = np.array(expected, np.int64)
    nodes = np.empty(j.MAX_OBJECTS * j.NODE_COLUMNS, np.int64).reshape(-1, j.NODE_COLUMNS)
    table = np.empty(j.MAX_OBJECTS * j.ROW_COLUMNS, np.int64).reshape(-1, j.ROW_COLUMNS)
    stack = np.empty(STACK_SIZE, np.int64)
    for records in batches:
        bounds, first = records.bounds, 0
        while len(bounds):
            status, position, done, count = find_rows(records.data, bounds, form, nodes, stack, table)
            if count:
                yield Rows(file, records, RowForm(*form.tolist()), table[:count], first)
            if status not in (j.OK, j.FULL):
                row = table[min(count, len(table) - 1)]
                found = RowForm(int(row[j.SHAPE]), int(row[j.WIDTH]))
                cause = _cause(
                    status, records.data[position : position + 300].tobytes(), found, RowForm(*form.tolist())
                )
                raise _error(file, records, position, cause)
            bounds, first = bounds[done:], first + count


def _error(file: File, records: Records, position: int, cause: str) -> FormatError:
    inside = "" if records.data_offset is not None else "in the compressed data that starts here, "
    return FormatError(str(file), records.offset_of(int(position)), inside + cause)


def _cause(status: int, at_fault: bytes, found: RowForm, expected: RowForm) -> str:
    if status == j.UNKNOWN_CLASS:
        name = at_fault[3 : 3 + int.from_bytes(at_fault[1:3])].decode(errors="replace")
        if name in ("[B", "[[B"):
            return "the RDD holds byte arrays, as a pickled RDD (saveAsPickleFile) does; vecpipe never unpickles"
        name = re.sub(r"^\[L(.*);$", r"\1", name)
        return f"{'unknown fields in the class' if name in java_classes.KNOWN else 'unknown class'} {name}; {_READABLE}"
    causes = _CAUSES | {
        j.BAD_LENGTH: f"an array claims {int.from_bytes(at_fault[:4], signed=True):,} elements, too many to fit",
        j.TOO_WIDE: f"a vector has size {found.width:,}, and the limit is {j.MAX_WIDTH:,}",
        j.RAGGED: f"ragged rows: this one has {found.width} values, and the first has {expected.width}",
        j.OTHER_SHAPE: f"this row is {found}, and the first is {expected}",
    }
    return causes[status]
