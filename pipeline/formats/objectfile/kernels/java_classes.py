"""The Java classes that an object file may hold. The kernels know a class by its kind: its position in `CLASSES`.

A class is matched by its name, flags and fields, and not by its serialVersionUID, which differs between Spark 3 and 4.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.formats.objectfile.kernels import java_types as j

# What a class is for. A wrapper, such as a tuple or a boxed number, stands for its numbers and then its objects.
ABSTRACT, WRAPPER, DENSE, SPARSE, NUMBER_ARRAY, OBJECT_ARRAY = range(6)
UNKNOWN = 0  # the kind of no class, and of null
FNV_START, FNV_PRIME = 0xCBF29CE484222325 - 2**64, 0x100000001B3

_NUMBERS = {"I": j.INT, "J": j.LONG, "F": j.FLOAT, "D": j.DOUBLE}
_SERIALIZABLE = "\x02"
_SPARK = "org.apache.spark."


class JavaClass(NamedTuple):
    role: int
    fields: str = ""  # each is a type code and a name; numbers come before objects
    superclass: str = ""

    @property
    def numbers(self) -> list[int]:
        return [_NUMBERS[field[0]] for field in self.fields.split() if field[0] in _NUMBERS]

    @property
    def objects(self) -> int:
        return len(self.fields.split()) - len(self.numbers)


def _classes() -> dict[str, JavaClass]:
    classes = {
        "": JavaClass(ABSTRACT),
        "java.lang.Number": JavaClass(ABSTRACT),
        f"{_SPARK}mllib.regression.LabeledPoint": JavaClass(WRAPPER, "Dlabel Lfeatures"),
        f"{_SPARK}ml.feature.LabeledPoint": JavaClass(WRAPPER, "Dlabel Lfeatures"),
        f"{_SPARK}mllib.linalg.distributed.IndexedRow": JavaClass(WRAPPER, "Jindex Lvector"),
    }
    for code, name in zip(_NUMBERS, ["Integer", "Long", "Float", "Double"], strict=True):
        classes[f"java.lang.{name}"] = JavaClass(WRAPPER, f"{code}value", "java.lang.Number")
    for size in range(1, j.MAX_FIELDS + 1):
        classes[f"scala.Tuple{size}"] = JavaClass(WRAPPER, " ".join(f"L_{n + 1}" for n in range(size)))
    for codes in [*"IJD", *map("".join, product("IJD", repeat=2))]:  # Scala's specialised tuples
        fields, generic = " ".join(f"{c}_{n}$mc{c}$sp" for n, c in enumerate(codes, 1)), f"scala.Tuple{len(codes)}"
        classes[f"{generic}$mc{codes}$sp"] = JavaClass(WRAPPER, fields, generic)
    interfaces = ["java.lang.Object"]
    for package in (f"{_SPARK}mllib.linalg", f"{_SPARK}ml.linalg"):
        classes[f"{package}.DenseVector"] = JavaClass(DENSE, "[values")
        classes[f"{package}.SparseVector"] = JavaClass(SPARSE, "Isize [indices [values")
        interfaces.append(f"{package}.Vector")
    batches = [f"[L{name};" for name in (*classes, *interfaces) if name] + [f"[[{code}" for code in _NUMBERS]
    arrays = {f"[{code}": JavaClass(NUMBER_ARRAY) for code in _NUMBERS}
    return classes | arrays | dict.fromkeys(batches, JavaClass(OBJECT_ARRAY))


def _signature(name: str, fields: str) -> int:
    """FNV-1a of the name, the flags, and each field's type code and name. Names have their length before them."""

    def counted(text: str) -> str:
        return f"\0{chr(len(text))}{text}"

    state = FNV_START
    for byte in (counted(name) + _SERIALIZABLE + "".join(f[0] + counted(f[1:]) for f in fields.split())).encode():
        state = (state ^ byte) * FNV_PRIME % 2**64
    return state


CLASSES = _classes()
INT_ARRAY, DOUBLE_ARRAY = (list(CLASSES).index(name) for name in ("[I", "[D"))

# These have an entry for each kind. An object's data is its superclass's nulls, its numbers, and then its objects.
SIGNATURES = np.array([_signature(name, own.fields) for name, own in CLASSES.items()], np.uint64).view(np.int64)
ROLE = np.array([own.role for own in CLASSES.values()])
SUPERCLASS = np.array([list(CLASSES).index(own.superclass) for own in CLASSES.values()])
OBJECTS = np.array([own.objects for own in CLASSES.values()])
NULLS = OBJECTS[SUPERCLASS]
NUMBERS = np.array([[*own.numbers, 0, 0][:2] for own in CLASSES.values()])  # the types of up to two
DATA_BYTES = NULLS + j.NUMBER_BYTES[NUMBERS].sum(axis=1)
ITEM = np.array([_NUMBERS.get(name[1:], 0) for name in CLASSES])  # the type of a number array's items
