"""Listing the datasets in a folder that holds several, such as a project that Spark left behind."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from pipeline import inspection
from pipeline.errors import InputError
from pipeline.formats import geotiff
from pipeline.storage import markers
from pipeline.storage.listing import Root, find_roots, natural_order
from pipeline.storage.places import Entry, Place, StorageOptions

_MOST_SNIFFED = 100


class _Found(NamedTuple):
    """A folder, or some files, that should be one dataset."""

    name: str
    roots: list[Root]


def datasets_in(paths: list[str], storage_options: StorageOptions) -> list[_Found]:
    """Empty unless the path is a folder of several things with a grid among them, which no reader would take as one."""
    (root, *others) = find_roots(paths, storage_options)
    if others or root.pattern or not root.entry.is_folder:
        return []
    found = list(_walk(root.place, root.entry, ""))
    return found if len(found) > 1 and any(map(_is_grid, found[:_MOST_SNIFFED])) else []


def _is_grid(found: _Found) -> bool:
    try:
        return inspection.kind_of(found.roots, None) in (inspection.GRID, inspection.GRID_PARQUET)
    except (InputError, OSError):
        return False


def _walk(folder: Place, entry: Entry, prefix: str) -> Iterator[_Found]:
    itself = _Found(prefix.removesuffix("/"), [Root(folder, entry)])
    try:
        entries = folder.children()
    except OSError:
        yield itself  # reading it will say why
        return
    names = sorted((name for name, own in entries.items() if markers.is_data(name, own.is_folder)), key=natural_order)
    if (entries or not prefix) and all(name.startswith("part") or "=" in name for name in names):
        yield itself
        return
    groups: dict[str, list[Root]] = {}
    for name in names:
        if entries[name].is_folder:
            yield from _walk(folder / name, entries[name], f"{prefix}{name}/")
        elif not geotiff.SIDE_FILE.fullmatch(name):
            groups.setdefault(_group_of(name), []).append(Root(folder / name, entries[name]))
    for group, roots in groups.items():
        yield _Found(prefix + (group if len(roots) > 1 else roots[0].place.name), roots)


def _group_of(name: str) -> str:
    """Files go together if their names differ only in a part number, or in a raster's year."""
    years = geotiff.years_in(name) if name.lower().endswith((".tif", ".tiff")) else []
    return "part*" if name.startswith("part") else name.replace(str(years[0]), "*") if len(years) == 1 else name


def describe(found: list[_Found]) -> dict[str, Any]:
    entries = []
    for name, roots in found:
        try:
            entries.append({"name": name, **_summary(roots)})
        except (ValueError, OSError, ImportError) as error:
            cause = getattr(error, "cause", None) or getattr(error, "strerror", None) or str(error)
            entries.append({"name": name, "error": cause})
    return {"format": "folder", "datasets": entries}


def _summary(roots: list[Root]) -> dict[str, Any]:
    import pipeline
    from pipeline.grid.sources.opening import Reading
    from pipeline.inspection.grids import open_described

    kind = inspection.kind_of(roots, None)
    if kind in (inspection.GRID, inspection.GRID_PARQUET):
        is_raster = roots[0].place.name.lower().endswith((".tif", ".tiff"))
        grid = open_described(roots, Reading(ExitStack(), band=1 if is_raster else None)).counted()
        return {
            "format": kind,
            "element": grid.element,
            "shape": [sum(grid.sizes), grid.width],
            "id_columns": [*grid.ids],
        }
    summary = (pipeline.read_parquet if kind == inspection.PARQUET else pipeline.read_libsvm)(roots).summary()
    shape = [int(summary["rows"].sum()), max(summary["width"].tolist(), default=0)]
    return {"format": kind, "element": "sparse rows", "shape": shape, "id_columns": []}
