"""What the object-file kernels fill in and report."""

import numpy as np

MAX_DEPTH = 8
MAX_FIELDS = 9  # in a tuple, and also numbers in an element
MAX_OBJECTS = 65_536  # in one record; Spark puts ten rows there
MAX_WIDTH = 2**27

# A kernel's status: done or out of room, then faults in the framing, in the Java stream, past a limit, and in a row.
OK, RANGE_DONE, FULL, BAD_SYNC, BAD_RECORD = range(5)
NOT_JAVA, CUT_SHORT, BAD_LENGTH, BAD_TAG, BAD_REFERENCE, BAD_FIELD, UNKNOWN_CLASS, STRING, TRAILING_BYTES = range(5, 14)
TOO_DEEP, TOO_MANY_OBJECTS, TOO_WIDE = range(14, 17)
NULL_ROW, BAD_TUPLE, UNEQUAL_ARRAYS, RAGGED, OTHER_SHAPE, INDEX_OUT_OF_RANGE, REPEATED_INDEX, INEXACT = range(17, 25)

# What an element holds is written as octal digits, in order: an (Int, Vector, Double) has the SHAPE 0o154.
INT, LONG, FLOAT, DOUBLE, VECTOR = range(1, 6)
NUMBER_BYTES = np.array([0, 4, 8, 4, 8])

# The columns of the row table. WIDTH to INDICES_AT are of the vector. NUMBERS have the bits of an int64 or a float64.
PLACE, SHAPE, WIDTH, VALUES_AT, STORED, ITEM, INDICES_AT, NUMBERS = range(8)
ROW_COLUMNS = NUMBERS + MAX_FIELDS
NO_INDICES = -1

# The columns of the node table, which has a row for each handle of a Java stream.
KIND, DATA_AT, FIRST_FIELD = range(3)
LENGTH = FIRST_FIELD  # of an array
NODE_COLUMNS = FIRST_FIELD + MAX_FIELDS
NULL = -1
