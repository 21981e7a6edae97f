"""The file of skipped lines: JSON Lines, with each line's place, cause and text."""

import errno
import json
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import attrgetter

from pipeline.formats.libsvm.diagnose import Fault, explain
from pipeline.formats.libsvm.dialect import Dialect
from pipeline.storage import lines
from pipeline.storage.files import File
from pipeline.storage.listing import Root
from pipeline.storage.places import Place

_START = b'{"path": '


def check_target(place: Place, roots: list[Root], inputs: list[File]) -> None:
    """Replace only an earlier rejects file, and put none where it would be read as input."""
    if any(root.would_read(place) for root in roots):
        raise FileExistsError(errno.EEXIST, "the rejects file is inside the input; keep it elsewhere", str(place))
    entry = place.entry()
    if entry is None:
        return
    if any(file.place.resolve() == place for file in inputs):
        raise FileExistsError(errno.EEXIST, "the rejects file is among the input; keep it elsewhere", str(place))
    if entry.is_folder or File.listed(place, entry).read(0, len(_START)) not in (b"", _START):
        raise FileExistsError(errno.EEXIST, "will not overwrite: this is not a rejects file", str(place))


def save(faults: Callable[[], Iterator[Fault]], dialect: Dialect, place: Place) -> None:
    place.write(_records(faults, dialect), place.parent)


def _records(faults: Callable[[], Iterator[Fault]], dialect: Dialect) -> Iterator[bytes]:
    for (file, _), in_file in groupby(faults(), attrgetter("byte_range.file", "byte_range.number")):
        start = _START.decode() + json.dumps(str(file))
        with lines.LineCounter(file) as counter:
            for fault in in_file:  # `dumps` takes several times as long for a dict as for its strings
                cause = json.dumps(explain(fault, dialect))
                text = json.dumps(fault.line.removesuffix(b"\r").decode(errors="surrogateescape"))
                yield f'{start}, "line": {counter.line_at(fault.offset)}, "cause": {cause}, "text": {text}}}\n'.encode()
