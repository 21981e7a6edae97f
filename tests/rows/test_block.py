"""Taking rows works from addresses, so it is held to Arrow's own `take` on every layout that a column can have."""

import numpy as np
import pyarrow as pa
import pytest

from pipeline.rows.block import ready_to_take, take


def sliced_chunk(random, index_type):
    """Some rows, or none, whose offsets and items both start inside their buffers."""
    rows, before, skipped = random.integers(0, 6, 3)
    offsets = np.cumsum([0, *random.choice([0, 1, 3, 300], before + rows) * random.integers(2)])
    items = random.integers(1000, size=skipped + offsets[-1])
    lists = {"indices": items.astype(index_type), "values": items / 7}
    columns = {name: pa.LargeListArray.from_arrays(offsets, pa.array(own)[skipped:]) for name, own in lists.items()}
    keys = pa.array(map(str, random.integers(9, size=before + rows)), pa.large_string())
    return pa.table({"key": keys, **columns})[before:]


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_taken_rows_are_those_that_arrow_takes(index_type):
    random = np.random.default_rng(0)
    for _ in range(300):
        table = pa.concat_tables(sliced_chunk(random, index_type) for _ in range(random.integers(1, 9)))
        rows = random.integers(len(table) or 1, size=random.integers(2 * len(table) + 1))
        assert take(table, rows).equals(table.take(rows)) and take(ready_to_take(table), rows).equals(table.take(rows))


@pytest.mark.parametrize("row", [-1, 2])
def test_a_row_outside_the_table_is_refused(row):
    with pytest.raises(IndexError, match="only 2 rows"):
        take(pa.table({"values": pa.array([[1.0], []], pa.large_list(pa.float64()))}), np.array([0, row]))
