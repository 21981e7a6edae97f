"""What the object-file kernels fill in and report."""

MAX_DEPTH = 8
MAX_OBJECTS = 65_536  # in one record; Spark puts ten rows there
MAX_WIDTH = 2**27

# A kernel's status: done or out of room, then faults in the framing, in the Java stream, past a limit, and in a row.
OK, RANGE_DONE, FULL, BAD_SYNC, BAD_RECORD = range(5)
NOT_JAVA, CUT_SHORT, BAD_LENGTH, BAD_TAG, BAD_REFERENCE, BAD_FIELD, UNKNOWN_CLASS, STRING, TRAILING_BYTES = range(5, 14)
TOO_DEEP, TOO_MANY_OBJECTS, TOO_WIDE = range(14, 17)
NULL_ROW, BAD_TUPLE, UNEQUAL_ARRAYS, RAGGED, OTHER_SHAPE, INDEX_OUT_OF_RANGE, REPEATED_INDEX = range(17, 24)

# The columns of the row table. A row without a vector has its number in INTEGER or REAL, and a width of 1.
PLACE, SHAPE, WIDTH, VALUES_AT, STORED, ITEM_BYTES, INDICES_AT, INTEGER, REAL = range(9)
ROW_COLUMNS = 9
NO_INDICES = -1

# The bits of a row's SHAPE.
HAS_VECTOR, HAS_INTEGER, HAS_REAL = 1, 2, 4

# The columns of the node table, which has a row for each handle of a Java stream.
KIND, DATA_AT, FIRST_FIELD = range(3)
LENGTH = FIRST_FIELD  # of an array
NODE_COLUMNS = 5
NULL = -1
