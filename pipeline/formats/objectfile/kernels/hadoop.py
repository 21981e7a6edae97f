"""Hadoop's record framing and checksums."""

from pipeline.compiled.jit import kernel
from pipeline.compiled.primitives import Array, load_big_int, load_word
from pipeline.formats.objectfile.kernels import java_types as j

SYNC_BYTES = 20  # -1 as an int32, then the file's marker
RECORD_HEAD_BYTES = 8  # the record's length, and its key's


@kernel
def find_values(data: Array, sync: Array, range_stop: int, values: Array) -> tuple[int, int, int]:
    """The start and stop of each whole record's value, up to the first sync marker at or after `range_stop`.

    Returns a status, the position reached, and the number of records.
    """
    position = count = 0
    while position + RECORD_HEAD_BYTES <= len(data):
        length = load_big_int(data, position)
        if length == -1:
            if position + SYNC_BYTES > len(data):
                break
            first, second = load_word(data, position + 4), load_word(data, position + 12)
            if first != load_word(sync, 4) or second != load_word(sync, 12):
                return j.BAD_SYNC, position, count
            if position >= range_stop:
                return j.RANGE_DONE, position, count
            position += SYNC_BYTES
        elif length <= 0 or load_big_int(data, position + 4) != 0:
            return j.BAD_RECORD, position, count
        elif position + RECORD_HEAD_BYTES + length > len(data):
            break
        else:
            values[count, 0] = position + RECORD_HEAD_BYTES
            position = values[count, 1] = position + RECORD_HEAD_BYTES + length
            count += 1
    return j.OK, position, count


@kernel
def join_checksums(stored: Array, advance: Array) -> int:
    """From the CRC-32s of equal chunks, that of all their bytes. `advance` moves a CRC past one chunk of zeros."""
    total = 0
    for chunk in range(len(stored) // 4):
        moved = advance[0, total & 255] ^ advance[1, total >> 8 & 255] ^ advance[2, total >> 16 & 255]
        total = moved ^ advance[3, total >> 24] ^ load_big_int(stored, 4 * chunk) & 0xFFFFFFFF
    return total
