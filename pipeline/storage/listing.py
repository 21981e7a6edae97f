"""Which files are the data. One walk decides, for every format and store, and for a folder, a glob or a list."""

import errno
import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeAlias
from urllib.parse import unquote

from pipeline.errors import FormatError, OptionError
from pipeline.storage import markers
from pipeline.storage.files import File
from pipeline.storage.places import UNREADABLE, Entry, PathLike, Place, StorageOptions, locate

Paths: TypeAlias = PathLike | Iterable["PathLike | Root"]
Positions: TypeAlias = frozenset[int]  # how many of a pattern's names a path may have matched so far

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Root:
    """What one input path names: a file, a folder, or the names below a folder that match a pattern."""

    place: Place
    entry: Entry
    pattern: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(self.place / "/".join(self.pattern) if self.pattern else self.place)

    def list(self) -> "Listing":
        listing = Listing(self)
        if self.entry.is_folder:
            listing.walk()
        else:
            listing.files.append(File.listed(self.place, self.entry))
        return listing

    def would_read(self, file: Place) -> bool:
        """Whether a file written there would be listed."""
        names = file.names_below(self.place.resolve()) or []
        positions = self.start()
        for depth, name in enumerate(names, 1):
            positions = self.step(positions, name, depth < len(names))
        return bool(names) and len(self.pattern) in positions

    def start(self) -> Positions:
        return self._with_skips({0})

    def step(self, positions: Positions, name: str, is_folder: bool) -> Positions:
        """Match one more name. Past the pattern's end all data matches, and a hidden name matches only itself."""
        pattern, is_data = self.pattern, markers.is_data(name, is_folder)
        if not pattern:
            return positions if is_data else frozenset()
        staying = {at for at in positions if is_data and (at == len(pattern) or pattern[at] == "**")}
        wanted = ((at, pattern[at]) for at in positions - {len(pattern)})
        return self._with_skips(
            staying | {at + 1 for at, n in wanted if name == n or (is_data and fnmatchcase(name, n))}
        )

    def _with_skips(self, positions: set[int]) -> Positions:
        for at, name in enumerate(self.pattern):
            if name == "**" and at in positions:
                positions.add(at + 1)
        return frozenset(positions)


@dataclass
class Listing:
    """The data files at a root, in natural order, and what each folder on the way held."""

    root: Root
    files: list[File] = field(default_factory=list)
    folders: dict[Place, dict[str, Entry]] = field(default_factory=dict)
    _narrowed: set[Place] = field(default_factory=set)
    _first_paths: dict[tuple[int, int], Place] = field(default_factory=dict)

    def covers(self, folder: Place) -> bool:
        """Whether all the parts in a folder were listed, and not a selection of them."""
        return folder in self.folders and folder not in self._narrowed

    def beside(self, folder: Place, name: str) -> File | None:
        """A file that need not be data, such as a marker or a checksum, in any folder."""
        try:
            entry = self.folders[folder].get(name) if folder in self.folders else (folder / name).entry()
        except PermissionError:  # a store says the same of a missing file, to a user who may not list it
            if self.root.entry.is_folder:
                raise
            return None
        return File.listed(folder / name, entry) if entry else None

    def columns(self, folder: Place) -> dict[str, str | None]:
        """What the `name=value` folders say of the rows in `folder`: from the root, or from a glob's first wildcard."""
        root, names = self.root, folder.names_below(self.root.place) or []
        if root.pattern:
            names = names[next(at for at, name in enumerate(root.pattern) if glob.has_magic(name)) :]
        elif root.entry.is_folder and folder.names_below(root.place) is not None:
            names.insert(0, root.place.name)
        columns: dict[str, str | None] = {}
        for name, equals, text in (name.partition("=") for name in names):
            value = None if text == _HIVE_NULL else unquote(text)
            if name and equals and columns.setdefault(unquote(name), value) != value:
                raise FormatError(str(folder), None, f"the folders give two values for the column {name!r}")
        return columns

    def walk(self) -> None:
        top = self.root.place
        markers.check_parents(top)
        level = [(top, self.root.start())]
        while level:
            listed = zip(level, top.each(lambda pending: pending[0].children(), level), strict=True)
            level = [
                inner for (folder, positions), entries in listed for inner in self._visit(folder, entries, positions)
            ]
        self.files.sort(key=lambda file: natural_order(file.place.path[len(top.path) :]))
        is_empty_output = any(markers.SUCCESS in entries and self.covers(at) for at, entries in self.folders.items())
        if not self.files and not (is_empty_output and not self.root.pattern):
            cause = "the pattern matches nothing" if self.root.pattern else "the folder has no data files"
            raise FileNotFoundError(errno.ENOENT, cause, str(self.root))

    def _visit(self, folder: Place, entries: dict[str, Entry], positions: Positions) -> list[tuple[Place, Positions]]:
        """Take a folder's data files, and give its subfolders that may hold more."""
        markers.check_folder(folder, entries)
        self.folders[folder] = entries
        subfolders = []
        for name in sorted(entries.keys() - markers.not_committed(folder, entries)):
            place, entry = folder / name, entries[name]
            reached = self.root.step(positions, markers.COPY_IN_PROGRESS.sub("", name), entry.is_folder)
            if len(self.root.pattern) in reached or (reached and (entry.is_folder or entry == UNREADABLE)):
                markers.check_file(place, {} if entry.is_folder else entries)
                if entry.is_folder:
                    subfolders.append((place, reached))
                else:
                    self._add(place, entry)
            elif name.startswith("part") and markers.is_data(name, entry.is_folder):
                self._narrowed |= {folder, folder.parent}
        return subfolders

    def _add(self, place: Place, entry: Entry) -> None:
        if entry.inode and entry.size and (first := self._first_paths.setdefault(entry.inode, place)) != place:
            raise FormatError(str(place), None, f"this is the same file as {first}, so its rows would be read twice")
        self.files.append(File.listed(place, entry))


def natural_order(path: str) -> tuple[list[list[int | str]], str]:
    """A sort key that puts part-2 before part-10."""
    names = (re.split("([0-9]+)", name) for name in path.split("/"))
    return [[int(text) if odd % 2 else text for odd, text in enumerate(texts)] for texts in names], path


def find_roots(paths: Paths, storage_options: StorageOptions) -> list[Root]:
    """A root for each path. Nothing is listed yet."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise OptionError("no input path was given")
    return [path if isinstance(path, Root) else _find_root(locate(path, storage_options)) for path in given]


def _find_root(named: Place) -> Root:
    place, pattern = named, tuple[str, ...]()
    while (
        not (entry := place.entry()) and glob.has_magic(place.path) and place.name
    ):  # a path that exists is meant literally
        place, pattern = place.parent, (place.name, *pattern)
    if not entry or (pattern and not (entry.is_folder and glob.has_magic("".join(pattern)))):
        cause = "the pattern matches nothing" if glob.has_magic("".join(pattern)) else "no such file or folder"
        raise FileNotFoundError(errno.ENOENT, cause, str(named))
    return Root(place, entry, pattern)


def list_input(paths: Paths, storage_options: StorageOptions) -> list[Listing]:
    return [root.list() for root in find_roots(paths, storage_options)]


def first_file(root: Root) -> File | None:
    """Some data file that is not empty, found without listing all of a large folder."""
    if root.pattern or not root.entry.is_folder:
        return next((file for file in root.list().files if file.size), None)
    children = ((root.place / name, (root.place / name).entry()) for name in sorted(root.place.names()))
    inner = (Root(place, entry) for place, entry in children if entry and markers.is_data(place.name, entry.is_folder))
    return next(filter(None, map(first_file, inner)), None)
