"""Fast, exact readers for keyed LibSVM text and Spark object files, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.errors import ClusterError, DataLeftOutWarning, FormatError, MapKeysError, ParseError, UnknownKeyError

if TYPE_CHECKING:
    from pipeline.dataset.api import Dataset
    from pipeline.dataset.reading import from_arrays, read_libsvm, read_parquet
    from pipeline.grid.api import grid_dataframe, read_grid, read_grid_frame, write_grid
    from pipeline.grid.maps import write_geotiff
    from pipeline.progress import show_progress
    from pipeline.rows.examples import Examples

__version__ = "0.1.0"

__all__ = [
    "ClusterError",
    "DataLeftOutWarning",
    "Dataset",
    "Examples",
    "FormatError",
    "MapKeysError",
    "ParseError",
    "UnknownKeyError",
    "from_arrays",
    "grid_dataframe",
    "read_grid",
    "read_grid_frame",
    "read_libsvm",
    "read_parquet",
    "show_progress",
    "write_geotiff",
    "write_grid",
]

# Loaded on first use, so that `vecpipe --help` pays for neither Dask nor Numba.
_MODULES = {
    "Dataset": "dataset.api",
    "Examples": "rows.examples",
    "from_arrays": "dataset.reading",
    "show_progress": "progress",
    "grid_dataframe": "grid.api",
    "read_grid": "grid.api",
    "read_grid_frame": "grid.api",
    "read_libsvm": "dataset.reading",
    "read_parquet": "dataset.reading",
    "write_geotiff": "grid.maps",
    "write_grid": "grid.api",
}


def __getattr__(name: str) -> Any:
    if name in ("compat", "learn"):
        return import_module(f"pipeline.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(import_module(f"pipeline.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
