"""Putting rows in another order."""

from pipeline.compiled.jit import kernel
from pipeline.compiled.primitives import Array, copy_bytes


@kernel
def order_by_group(groups: Array, next_free: Array, order: Array) -> None:
    """A stable counting sort. `next_free` starts as each group's first place in `order`."""
    for row in range(len(groups)):
        order[next_free[groups[row]]] = row
        next_free[groups[row]] += 1


@kernel
def copy_lists(source: Array, offsets: Array, rows: Array, target: Array, places: Array, item_bytes: int) -> None:
    """Copy the list of each of `rows` to its place in `target`. `source` and `target` are arrays of bytes."""
    for number in range(len(rows)):
        start, stop = offsets[rows[number]], offsets[rows[number] + 1]
        copy_bytes(target, places[number] * item_bytes, source, start * item_bytes, (stop - start) * item_bytes)
