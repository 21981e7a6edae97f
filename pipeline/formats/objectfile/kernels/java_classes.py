"""The Java classes that an object file may hold.

A class is known by its name, flags and fields, and not by its serialVersionUID, which differs between Spark 3 and 4.
"""

import numpy as np

UNKNOWN, DENSE, SPARSE, LABELED, INDEXED, PAIR, TRIPLE, LONG_DOUBLE = range(8)
NUMBER, LONG, INT, DOUBLE, FLOAT = range(8, 13)
LONG_ARRAY, INT_ARRAY, DOUBLE_ARRAY, FLOAT_ARRAY, OBJECT_ARRAY = range(13, 18)
TO_ITEM = LONG - LONG_ARRAY  # added to a primitive array's kind, gives its items'

FNV_START, FNV_PRIME = 0xCBF29CE484222325 - 2**64, 0x100000001B3

_SERIALIZABLE = "\x02"
_SPARK = "org.apache.spark."
_OBJECTS = {
    f"{_SPARK}mllib.regression.LabeledPoint": (LABELED, "Dlabel Lfeatures"),
    f"{_SPARK}ml.feature.LabeledPoint": (LABELED, "Dlabel Lfeatures"),
    f"{_SPARK}mllib.linalg.distributed.IndexedRow": (INDEXED, "Jindex Lvector"),
    "scala.Tuple2": (PAIR, "L_1 L_2"),
    "scala.Tuple3": (TRIPLE, "L_1 L_2 L_3"),
    "scala.Tuple2$mcJD$sp": (LONG_DOUBLE, "J_1$mcJ$sp D_2$mcD$sp"),
    "java.lang.Number": (NUMBER, ""),
    "java.lang.Long": (LONG, "Jvalue"),
    "java.lang.Integer": (INT, "Ivalue"),
    "java.lang.Double": (DOUBLE, "Dvalue"),
    "java.lang.Float": (FLOAT, "Fvalue"),
}
_INTERFACES = ["java.lang.Object"]
for _package in (f"{_SPARK}mllib.linalg", f"{_SPARK}ml.linalg"):
    _OBJECTS[f"{_package}.DenseVector"] = DENSE, "[values"
    _OBJECTS[f"{_package}.SparseVector"] = SPARSE, "Isize [indices [values"
    _INTERFACES.append(f"{_package}.Vector")

_ARRAYS = {"[J": LONG_ARRAY, "[I": INT_ARRAY, "[D": DOUBLE_ARRAY, "[F": FLOAT_ARRAY}
_ARRAYS |= dict.fromkeys(["[[D", "[[F", *(f"[L{name};" for name in (*_OBJECTS, *_INTERFACES))], OBJECT_ARRAY)

KNOWN = _OBJECTS | {name: (kind, "") for name, kind in _ARRAYS.items()}


def _signature(name: str, fields: str) -> int:
    """FNV-1a of the name, the flags, and each field's type code and name. Names have their length before them."""

    def counted(text: str) -> str:
        return f"\0{chr(len(text))}{text}"

    state = FNV_START
    for byte in (counted(name) + _SERIALIZABLE + "".join(f[0] + counted(f[1:]) for f in fields.split())).encode():
        state = (state ^ byte) * FNV_PRIME % 2**64
    return state


def _by_kind(values: dict[int, int]) -> np.ndarray:
    return np.array([values.get(kind, 0) for kind in range(OBJECT_ARRAY + 1)])


SIGNATURES = np.array([_signature(name, fields) for name, (_, fields) in KNOWN.items()], np.uint64).view(np.int64)
KINDS = np.array([kind for kind, _ in KNOWN.values()])
SUPERCLASS = _by_kind({LONG_DOUBLE: PAIR} | dict.fromkeys([LONG, INT, DOUBLE, FLOAT], NUMBER))
# An object's data is its primitive fields and then its object fields. LONG_DOUBLE's starts with Tuple2's two nulls.
PRIMITIVE_BYTES = _by_kind({SPARSE: 4, LABELED: 8, INDEXED: 8, LONG_DOUBLE: 18, LONG: 8, INT: 4, DOUBLE: 8, FLOAT: 4})
OBJECT_FIELDS = _by_kind({DENSE: 1, SPARSE: 2, LABELED: 1, INDEXED: 1, PAIR: 2, TRIPLE: 3})
