"""What `vecpipe inspect` reports. This module tells what kind of data a path holds."""

from pipeline.formats import geotiff, npy, objectfile
from pipeline.storage import parquet
from pipeline.storage.listing import Paths, find_roots, first_file
from pipeline.storage.places import StorageOptions

TEXT, PARQUET, GRID, GRID_PARQUET = "LibSVM text", "Parquet", "grid", "grid in Parquet"


def kind_of(paths: Paths, storage_options: StorageOptions) -> str:
    """By the content of the first file."""
    file = next(filter(None, map(first_file, find_roots(paths, storage_options))), None)
    head = file.read(0, 64) if file else b""
    if head.startswith(npy.MAGIC) or (head.startswith(objectfile.MAGIC) and b"org." in head[4:10]):
        return GRID
    if geotiff.MAGIC.match(head) or (file and file.place.name.lower().endswith((".tif", ".tiff", ".tfw", ".prj"))):
        return GRID
    if (
        file
        and head.startswith(parquet.MAGIC)
        and (file.read(file.size - 4, file.size) == parquet.MAGIC or b"\x15" in head)
    ):
        with parquet.open_reader(file) as reader:
            return PARQUET if "features" in reader.schema_arrow.names else GRID_PARQUET
    return TEXT
