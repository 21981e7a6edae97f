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
def copy_lists(source: Array, ends: Array, target: Array, places: Array, item_bytes: int) -> None:
    """Copy each list of `source` to its place in `target`, unless that is negative. Both are arrays of bytes."""
    for row in range(len(places)):
        if places[row] >= 0:
            length = ends[row + 1] - ends[row]
            copy_bytes(target, places[row] * item_bytes, source, ends[row] * item_bytes, length * item_bytes)
