"""An RDD's elements in a batch of records: finding them, saying what is wrong with them, and decoding them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.objectfile.kernels import java_classes
from pipeline.formats.objectfile.kernels import java_types as j
from pipeline.formats.objectfile.kernels.java_rows import STACK_SIZE, fill_columns, find_rows
from pipeline.formats.objectfile.records import Records
from pipeline.formats.raw import RawMatrix, exact_doubles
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
_SCALA_NAMES = {"[D": "Array[Double]", "[F": "Array[Float]", "[J": "Array[Long]", "[I": "Array[Int]"}
_SCALA_NAMES["scala.Tuple2$mcJD$sp"] = "(Long, Double)"


class ElementType(NamedTuple):
    """What each element of an RDD holds, and how many values that makes. Zeros mean that none has been seen."""

    shape: int = 0
    width: int = 0

    def __str__(self) -> str:
        parts = {j.HAS_VECTOR: "a vector", j.HAS_INTEGER: "an integer", j.HAS_REAL: "a real"}
        return " with ".join(name for bit, name in parts.items() if self.shape & bit)

    @property
    def is_integer(self) -> bool:
        return self.shape == j.HAS_INTEGER

    @property
    def ids(self) -> tuple[str, ...]:
        """The columns that a wrapper adds."""
        has_index = self.shape & j.HAS_INTEGER and not self.is_integer
        has_label = self.shape & j.HAS_REAL and self.shape & j.HAS_VECTOR
        return ("index",) * bool(has_index) + ("label",) * bool(has_label)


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

    def ids(self) -> dict[str, Array]:
        """Each element's integer as `index` and its real as `label`, whether or not `type` says that it has them."""
        return {"index": self.table[:, j.INTEGER], "label": self.table[:, j.REAL].view(np.float64)}

    def decode(self, columns: Array, first: int) -> None:
        """Put the values of element r into `columns[:, first + r]`."""
        if not self.type.shape & j.HAS_VECTOR:
            numbers = self.ids()["index" if self.type.is_integer else "label"]
            columns[0, first : first + len(self)] = exact_doubles(numbers, str(self.file), self.records.start)
            return
        status, row, index = fill_columns(self.records.data, self.table, columns, first)
        self.records.forget_pages()
        if status != j.OK:
            problem = "is repeated" if status == j.REPEATED_INDEX else f"is out of range for its size, {len(columns)}"
            cause = f"a sparse vector's index {index} {problem}"
            raise _error(self.file, self.records, self.table[row, j.PLACE], cause)

    def in_place(self) -> list[RawMatrix]:
        """Where each element's values lie in the file. Empty unless all are dense vectors, and not compressed."""
        offset, is_dense = self.records.data_offset, (self.table[:, j.INDICES_AT] == j.NO_INDICES).all()
        if offset is None or not self.type.shape & j.HAS_VECTOR or not is_dense:
            return []
        places = self.table[:, [j.VALUES_AT, j.ITEM_BYTES]].tolist()
        return [RawMatrix(self.file, offset + start, 1, self.type.width, f">f{size}") for start, size in places]

    def describe(self) -> str:
        """The classes in the first record, such as `Tuple2 of Long, mllib.linalg.DenseVector`."""
        start, stop = self.records.bounds[0].tolist()
        head = self.records.data[start : min(stop, start + (1 << 16))].tobytes()
        places = {name: head.find(b"r" + len(name).to_bytes(2) + name.encode()) for name in java_classes.KNOWN}
        batch, *names = sorted((name for name, place in places.items() if place >= 0), key=places.__getitem__)
        if not names:
            return _SCALA_NAMES[batch].removeprefix("Array[").removesuffix("]")
        hidden = {"java.lang.Number", "[I", *(["[D"] if any("Vector" in name for name in names) else [])}
        if "scala.Tuple2$mcJD$sp" in names:
            hidden.add("scala.Tuple2")
        packages = re.compile(r"^(org\.apache\.spark|java\.lang|scala)\.")
        first, *rest = (_SCALA_NAMES.get(name) or packages.sub("", name) for name in names if name not in hidden)
        return f"{first} of {', '.join(rest)}" if rest and "Vector" not in first else ", ".join([first, *rest])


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
            if count:
                yield Elements(file, records, ElementType(*agreed.tolist()), table[:count], first)
            if status not in (j.OK, j.FULL):
                row = table[min(count, len(table) - 1)]
                found = ElementType(int(row[j.SHAPE]), int(row[j.WIDTH]))
                at_fault = records.data[position : position + 300].tobytes()
                raise _error(file, records, position, _cause(status, at_fault, found, ElementType(*agreed.tolist())))
            bounds, first = bounds[done:], first + count


def _error(file: File, records: Records, position: int, cause: str) -> FormatError:
    inside = "" if records.data_offset is not None else "in the compressed data that starts here, "
    return FormatError(str(file), records.offset_of(int(position)), inside + cause)


def _cause(status: int, at_fault: bytes, found: ElementType, expected: ElementType) -> str:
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
