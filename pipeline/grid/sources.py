"""From a path to a grid: finding its parts, and making sure that none is missing."""

import re
from dataclasses import dataclass

from pipeline.errors import FormatError
from pipeline.formats.objectfile.records import PartFile
from pipeline.grid import npy
from pipeline.grid.model import Grid
from pipeline.grid.object_file import open_object_file
from pipeline.grid.transpose import transposed
from pipeline.scheduling import execution
from pipeline.storage import markers, ranges
from pipeline.storage.listing import Paths, list_input
from pipeline.storage.places import PathLike, Place, StorageOptions

_PART = re.compile(r"\.?part-(?:[mr]-)?(\d+)(?:\.[.\w]+)?")


@dataclass(frozen=True)
class Reading:
    """How to read a grid; see `read_grid`."""

    transpose: bool = False
    blocksize: int | str | None = None
    scratch: PathLike | None = None
    storage_options: StorageOptions = None


def open_grid(path: Paths, reading: Reading, *, as_index: bool = False, keep_ids: bool = False) -> Grid:
    blocksize, transpose = ranges.bytes_in(reading.blocksize), reading.transpose and not as_index
    parts = _find_parts(path, reading.storage_options)
    if len(parts) == 1 and parts[0].file.read(0, len(npy.MAGIC)) == npy.MAGIC:
        execution.require_visible(parts[0].file.place)
        return npy.open_npy(parts[0].file, transpose, blocksize, as_index)
    grid = open_object_file(parts, blocksize, as_index)
    if transpose and keep_ids and grid.ids:
        cause = f"each row has its own {grid.ids[0]}, which transposing would lose; read_grid gives the values alone"
        raise FormatError(str(grid.inputs[0]), None, cause)
    return transposed(grid, blocksize, reading.scratch, reading.storage_options) if transpose else grid


def _find_parts(path: Paths, storage_options: StorageOptions) -> list[PartFile]:
    parts = []
    for listing in list_input(path, storage_options):
        folders = [*dict.fromkeys(file.place.parent for file in listing.files)]
        if len(folders) > 1:
            raise FormatError(str(folders[1]), None, f"this and {folders[0]} are two object files; name one of them")
        for folder in listing.folders.keys() & folders:
            _check_numbers(folder, list(listing.folders[folder]))
        parts += [
            PartFile(file, listing.beside(file.place.parent, f".{file.place.name}.crc")) for file in listing.files
        ]
    return parts


def _check_numbers(folder: Place, names: list[str]) -> None:
    """A checksum file whose part is gone shows that even the last part is missing."""
    numbers = {name: int(match[1]) for name in names if (match := _PART.fullmatch(name))}
    present = sorted(number for name, number in numbers.items() if markers.is_data(name, False))
    for expected, number in enumerate([*present, max(numbers.values(), default=-1) + 1]):
        if number > expected:
            raise FormatError(str(folder), None, f"part-{expected:05} is missing: there is a gap in the part numbers")
        if number < expected:
            raise FormatError(str(folder), None, f"part-{number:05} is there twice, under two names")
