"""The part files of an object file: pairing them with their checksums, and reading a range of one."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from pipeline.errors import FormatError
from pipeline.formats.objectfile.checksums import CheckedReader
from pipeline.formats.objectfile.elements import HEAD_BYTES, Elements, ElementType, declared_elements, find_elements
from pipeline.formats.objectfile.records import MAX_RECORD_BYTES, RecordReader
from pipeline.storage.files import File
from pipeline.storage.listing import Listing
from pipeline.storage.places import Place

_PART = re.compile(r"\.?part-(?:[mr]-)?(\d+)(?:\.[.\w]+)?")


@dataclass(frozen=True)
class ObjectFile:
    """One SequenceFile, with Hadoop's `.crc` file for it if there is one."""

    file: File
    checksums: File | None

    @contextmanager
    def open(self, wanted: int = MAX_RECORD_BYTES) -> Iterator[RecordReader]:
        with ExitStack() as stack:
            side = (self.checksums, stack.enter_context(self.checksums.open())) if self.checksums else None
            yield RecordReader(CheckedReader(self.file, stack.enter_context(self.file.open()), side), wanted)

    def elements(self, expected: ElementType, start: int, stop: int, exact: bool = False) -> Iterator[Elements]:
        """Those between the sync markers that follow `start` and `stop`; if `exact`, these are record boundaries."""
        with self.open() as reader:
            yield from find_elements(self.file, (reader.between if exact else reader.in_range)(start, stop), expected)

    def declared(self, expected: ElementType, start: int, stop: int) -> list[Elements] | None:
        """What `elements` would give, but only to be counted, from the first bytes of each compressed record.

        None unless that saves inflating, and checksums vouch for the counts. The elements are checked when read.
        """
        with self.open(HEAD_BYTES) as reader:
            if not self.checksums or not reader.header.codec or reader.header.in_blocks:
                return None
            found = [declared_elements(self.file, records, expected) for records in reader.in_range(start, stop)]
        return None if None in found else [*filter(None, found)]


def first_element(parts: list[ObjectFile]) -> tuple[ElementType, str, str, str]:
    """The type of an RDD's first element, that type in words, the dtype of its values, and the codec."""
    codec = "none"
    for part in parts:
        with part.open() as reader:
            codec = reader.header.describe_codec()
            for found in find_elements(part.file, reader.in_range(0, part.file.size), ElementType()):
                return found.type, *found.describe(), codec
    return ElementType(), "nothing (an empty RDD)", "float64", codec


def find_parts(listing: Listing) -> list[ObjectFile]:
    """The listed files, once it is clear that they are one object file and that none of its parts is missing."""
    folders = list(dict.fromkeys(file.place.parent for file in listing.files))
    if len(folders) > 1:
        cause = f"this holds several object files, such as {folders[0]} and {folders[1]}; name one, or give a list"
        raise FormatError(str(listing.root), None, cause)
    if folders and listing.covers(folders[0]):
        _check_numbers(folders[0], list(listing.folders[folders[0]]))
    return [ObjectFile(file, listing.beside(folders[0], f".{file.place.name}.crc")) for file in listing.files]


def _check_numbers(folder: Place, names: list[str]) -> None:
    """A checksum file whose part is gone shows that even the last part is missing."""
    numbers = {name: int(match[1]) for name in names if (match := _PART.fullmatch(name))}
    present = sorted(number for name, number in numbers.items() if not name.startswith("."))
    for expected, number in enumerate([*present, max(numbers.values(), default=-1) + 1]):
        if number > expected:
            raise FormatError(str(folder), None, f"part-{expected:05} is missing: there is a gap in the part numbers")
        if number < expected:
            raise FormatError(str(folder), None, f"part-{number:05} is there twice, under two names")
