"""An RDD's elements in a batch of records: finding them, saying what is wrong with them, and decoding them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.objectfile.kernels import java_classes
from pipeline.formats.objectfile.kernels import java_types as j
from pipeline.formats.objectfile.kernels.java_rows import STACK_SIZE, fill_columns, find_rows
from pipeline.formats.objectfile.records import Records
from pipeline.formats.raw import RawMatrix, exact_doubles
from pipeline.storage.files import File

HEAD_BYTES = 128  # of a record, which hold the class and the length of its array

_MOST_DECLARED = 10  # as Spark writes them; a larger claim is checked against the record
_ARRAY_HEAD = re.compile(rb"....\xac\xed\0\x05ur\0.\[[ -~]+.{8}\x02\0\0xp(?=....)", re.DOTALL)
_SPARK = "org.apache.spark."
_READABLE = "vecpipe reads vectors, arrays of numbers and numbers, alone or in LabeledPoint, IndexedRow or a tuple"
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
    j.BAD_TUPLE: f"a tuple must hold up to {j.MAX_FIELDS} numbers, or a vector with at most one integer and one real",
    j.UNEQUAL_ARRAYS: "a sparse vector has unequal numbers of indices and values",
}
_SCALA_NAMES = {j.INT: "Int", j.LONG: "Long", j.FLOAT: "Float", j.DOUBLE: "Double", j.VECTOR: "a vector"}
_DTYPES = {j.INT: ">i4", j.LONG: ">i8", j.FLOAT: ">f4", j.DOUBLE: ">f8"}


class ElementType(NamedTuple):
    """What each element of an RDD holds (see `SHAPE`), and its vector's size. Zeros mean that none has been seen."""

    shape: int = 0
    size: int = 0

    def __str__(self) -> str:
        names = ", ".join(_SCALA_NAMES.get(item, "") for item in self.items)
        return f"({names})" if len(self.items) > 1 else names

    @property
    def items(self) -> list[int]:
        return [int(digit) for digit in f"{self.shape:o}"]

    @property
    def has_vector(self) -> bool:
        return j.VECTOR in self.items

    @property
    def numbers(self) -> list[str]:
        """What each number outside the vector would be as an id."""
        return ["index" if item <= j.LONG else "label" for item in self.items if item != j.VECTOR]

    @property
    def ids(self) -> list[str]:
        """The numbers that identify a row: those beside a vector, or the key in a pair of an integer and a real."""
        return sorted(self.numbers) if self.has_vector else ["index"] if self.numbers == ["index", "label"] else []

    @property
    def width(self) -> int:
        return self.size if self.has_vector else len(self.numbers) - len(self.ids)


@dataclass
class Elements:
    """Consecutive elements. `table` says where their numbers lie in `records`, which hold `first` earlier ones."""

    file: File
    records: Records
    type: ElementType
    table: Array
    first: int

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice) -> "Elements":
        return replace(self, table=self.table[rows], first=self.first + rows.start)

    def numbers(self, position: int) -> Array:
        """One of each element's numbers outside its vector, as int64 or float64."""
        bits = self.table[:, j.NUMBERS + position]
        return bits if self.type.numbers[position] == "index" else bits.view(np.float64)

    def id(self, name: str) -> Array:
        return self.numbers(self.type.numbers.index(name))

    def decode(self, columns: Array, first: int) -> None:
        """Put the values of element r into `columns[:, first + r]`."""
        if not self.type.has_vector:
            for position, column in enumerate(columns, len(self.type.ids)):
                column[first:][: len(self)] = exact_doubles(self.numbers(position), str(self.file), self.records.start)
            return
        if (self.table[:, j.STORED] < self.type.size).any():
            columns[:, first : first + len(self)] = 0
        status, row, number = fill_columns(self.records.data, self.table, columns, first)
        self.records.forget_pages()
        if status != j.OK:
            causes = {
                j.REPEATED_INDEX: f"a sparse vector's index {number} is repeated",
                j.INDEX_OUT_OF_RANGE: f"a sparse vector's index {number} is out of range for its size, {len(columns)}",
                j.INEXACT: f"the integer {number} has no exact double",
            }
            raise _error(self.file, self.records, self.table[row, j.PLACE], causes[status])

    def in_place(self) -> list[RawMatrix]:
        """Where each element's values lie in the file. Empty unless all are dense vectors, and not compressed."""
        offset, is_dense = self.records.data_offset, (self.table[:, j.INDICES_AT] == j.NO_INDICES).all()
        if offset is None or not self.type.has_vector or not is_dense:
            return []
        places = self.table[:, [j.VALUES_AT, j.ITEM]].tolist()
        return [RawMatrix(self.file, offset + start, 1, self.type.width, _DTYPES[item]) for start, item in places]

    def describe(self) -> tuple[str, str]:
        """The first element's type, such as `(Long, mllib.linalg.DenseVector)`, and its values' dtype."""
        start, stop = self.records.bounds[0].tolist()
        head = self.records.data[start : min(stop, start + (1 << 16))].tobytes()
        places = {name: head.find(b"r" + len(name).to_bytes(2) + name.encode()) for name in java_classes.CLASSES}
        found = sorted((name for name, place in places.items() if place >= 0), key=places.__getitem__)
        names = [name.removeprefix(_SPARK) for name in found if name.startswith(_SPARK)]
        vectors, item = [name for name in names if name.endswith("Vector")], int(self.table[0, j.ITEM])
        described = str(self.type).replace("a vector", " or ".join(vectors) or f"Array[{_SCALA_NAMES.get(item)}]")
        wrapper = "".join(f"{name} " for name in names if name not in vectors)
        return wrapper + described, _DTYPES[item or self.type.items[-1]]


def find_elements(file: File, batches: Iterator[Records], expected: ElementType) -> Iterator[Elements]:
    """The elements of the records, all of the expected type. Each batch is valid until the next is asked for."""
    agreed = np.array(expected, np.int64)
    nodes = np.empty(j.MAX_OBJECTS * j.NODE_COLUMNS, np.int64).reshape(-1, j.NODE_COLUMNS)
    table = np.empty(j.MAX_OBJECTS * j.ROW_COLUMNS, np.int64).reshape(-1, j.ROW_COLUMNS)
    stack = np.empty(STACK_SIZE, np.int64)
    for records in batches:
        bounds, first = records.bounds, 0
        while len(bounds):
            status, position, done, count = find_rows(records.data, bounds, agreed, nodes, stack, table)
            element = ElementType(*agreed.tolist())
            if len(set(element.ids)) < len(element.ids):
                raise _error(file, records, table[0, j.PLACE], _CAUSES[j.BAD_TUPLE])
            if count:
                yield Elements(file, records, element, table[:count], first)
            if status not in (j.OK, j.FULL):
                row = table[min(count, len(table) - 1)]
                found = ElementType(int(row[j.SHAPE]), int(row[j.WIDTH]))
                at_fault = records.data[position : position + 300].tobytes()
                raise _error(file, records, position, _cause(status, at_fault, found, element))
            bounds, first = bounds[done:], first + count


def declared_elements(file: File, records: Records, expected: ElementType) -> Elements | None:
    """As many blank elements as the records say that they hold, if they all start with one kind of array."""
    starts, sizes = records.bounds[:, :1], np.diff(records.bounds)
    head = _ARRAY_HEAD.match(records.data[starts[0, 0] :][: min(sizes[0, 0], HEAD_BYTES)].tobytes())
    if not head or sizes.min() < head.end() + 4:
        return None
    heads = sliding_window_view(records.data, head.end() + 4)[starts[:, 0], 4:]
    counts = heads[:, -4:].copy().view(">u4")
    if (heads[:, :-4] != heads[0, :-4]).any() or counts.max() > _MOST_DECLARED:
        return None
    blank = np.empty((int(counts.sum()), 0), np.int64)
    return Elements(file, replace(records, data=records.data[:0].copy()), expected, blank, 0)


def _error(file: File, records: Records, position: int, cause: str) -> FormatError:
    inside = "" if records.data_offset is not None else "in the compressed data that starts here, "
    return FormatError(str(file), records.offset_of(int(position)), inside + cause)


def _cause(status: int, at_fault: bytes, found: ElementType, expected: ElementType) -> str:
    if status == j.UNKNOWN_CLASS:
        name = at_fault[3 : 3 + int.from_bytes(at_fault[1:3])].decode(errors="replace")
        if name in ("[B", "[[B"):
            return "the RDD holds byte arrays, as a pickled RDD (saveAsPickleFile) does; vecpipe never unpickles"
        name = re.sub(r"^\[L(.*);$", r"\1", name)
        return (
            f"{'unknown fields in the class' if name in java_classes.CLASSES else 'unknown class'} {name}; {_READABLE}"
        )
    causes = _CAUSES | {
        j.BAD_LENGTH: f"an array claims {int.from_bytes(at_fault[:4], signed=True):,} elements, too many to fit",
        j.TOO_WIDE: f"a vector has size {found.size:,}, and the limit is {j.MAX_WIDTH:,}",
        j.RAGGED: f"ragged rows: this one has {found.size} values, and the first has {expected.size}",
        j.OTHER_SHAPE: f"this row is {found}, and the first is {expected}",
    }
    return causes[status]
