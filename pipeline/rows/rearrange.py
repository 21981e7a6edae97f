"""Putting rows in another order."""

from pipeline.compiled.jit import kernel
from pipeline.compiled.primitives import Array, choose, copy_from_address, prefetch, word_at_address

_AHEAD = 4  # rows; the processor cannot guess where the next ones lie


@kernel
def order_by_group(groups: Array, next_free: Array, order: Array) -> None:
    """A stable counting sort. `next_free` starts as each group's first place in `order`."""
    for row in range(len(groups)):
        order[next_free[groups[row]]] = row
        next_free[groups[row]] += 1


@kernel
def locate_lists(chunks: Array, rows: Array, item_bytes: int, addresses: Array, offsets: Array) -> None:
    """Find the list of each of `rows` in a column: its address, and its offset among those that are taken.

    `chunks` has a row for each of the column's chunks: its first row, and the addresses of its offsets and its items.
    """
    offsets[0] = 0
    for number in range(len(rows)):
        chunk, count = 0, len(chunks)
        while count > 1:
            chunk += choose(chunks[chunk + (count >> 1), 0] <= rows[number], count >> 1, 0)
            count -= count >> 1
        own = chunks[chunk, 1] + 8 * (rows[number] - chunks[chunk, 0])
        addresses[number] = chunks[chunk, 2] + item_bytes * word_at_address(own)
        offsets[number + 1] = offsets[number] + word_at_address(own + 8) - word_at_address(own)


@kernel
def copy_lists(addresses: Array, offsets: Array, item_bytes: int, target: Array) -> None:
    """Copy the lists that `locate_lists` found into an array of bytes."""
    for number in range(len(addresses)):
        coming = min(number + _AHEAD, len(addresses) - 1)
        for line in range(0, min(item_bytes * (offsets[coming + 1] - offsets[coming]), 1024), 64):
            prefetch(addresses[coming] + line)
        length = item_bytes * (offsets[number + 1] - offsets[number])
        copy_from_address(target, item_bytes * offsets[number], addresses[number], length)
