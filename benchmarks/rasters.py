"""36 GeoTIFFs and a mask to Parquet, beside rasterio and xarray; maps; and grids that are very large or very wide."""

import shutil
import sys

import numpy as np
import pyarrow.parquet as pq
import rasterio

import pipeline
from benchmarks.cluster import two_workers
from benchmarks.generate import DATA
from benchmarks.measure import OUT, VECPIPE, clear, compared, duration, median, process
from tests import object_files

LAYOUTS = {
    "striped": {"dtype": "float32", "nodata": -9999, "compress": "lzw"},
    "tiled": {"dtype": "int16", "nodata": -32768, "compress": "deflate", "predictor": 2, "tiled": True},
}


def stack(layout, shape=(2000, 3000), distinct_years=36, mask_dtype="uint8"):
    """Days of the year to a tenth, with a lake and some stray cells missing. The mask keeps 54% of the cells."""
    folder, options = DATA / f"rasters-{layout}-{shape[0]}", LAYOUTS[layout]
    if (folder / "mask.tif").exists():
        return folder
    (folder / "tif").mkdir(parents=True, exist_ok=True)
    y, x = (axis.astype("f4") for axis in np.ogrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j])
    profile = {"height": shape[0], "width": shape[1], "count": 1, "crs": "EPSG:4326"}
    profile["transform"] = rasterio.transform.from_bounds(-126, 24, -66, 50, shape[1], shape[0])
    for year in range(36):
        path, random = folder / f"tif/{1980 + year}.tif", np.random.default_rng(year)
        if year >= distinct_years:
            shutil.copy(folder / "tif/1980.tif", path)
            continue
        tenths = np.round(
            10 * (170 - 110 * y + 15 * np.sin(9 * x) - 0.3 * x * year + random.standard_normal(shape, "f4"))
        )
        missing = ((x - 0.7) ** 2 + (y - 0.3) ** 2 < 0.002) | (random.random(shape, "f4") < 0.002)
        with rasterio.open(path, "w", **profile, **options) as raster:
            raster.scales = [0.1 if layout == "tiled" else 1]
            raster.write(np.where(missing, options["nodata"], tenths if layout == "tiled" else tenths / 10), 1)
    with rasterio.open(folder / "mask.tif", "w", dtype=mask_dtype, compress="deflate", **profile) as raster:
        raster.write((((x - 0.5) / 0.48) ** 2 + ((y - 0.45) / 0.36) ** 2 < 1).astype(mask_dtype), 1)
    return folder


def large_stack():
    return stack("striped", (4154, 17_800), 1, "float64")


def wide(rows, width):
    path = DATA / f"wide-{rows}-{width}/part-00000"
    if not path.exists():
        object_files.write_part(path, [object_files.sparse(width, [row], [1]) for row in range(rows)])
    return path


def command(folder, runs):
    return process([*VECPIPE, "grid", folder / "tif", OUT, "--mask", folder / "mask.tif"], runs)


def peer(name, folder, runs):
    return process([sys.executable, "-m", "benchmarks.raster_peers", name, folder, OUT], runs)


def sums():
    return [column.to_numpy().view(np.uint64).sum() for column in pq.read_table(OUT).columns]


def alone(work, finished, most_megabytes=None):
    """A row with no peer."""
    megabytes = finished.peak_bytes / 1e6
    target = f"{most_megabytes:,} MB{', **missed**' * (megabytes > most_megabytes)}" if most_megabytes else ""
    ours = f"{duration(finished.seconds)}, {megabytes:,.0f} MB"
    return {"work": work, "vecpipe": ours, "peer": "", "its time": "", "ratio": "", "target": target}


def run():
    for layout in LAYOUTS:
        folder = stack(layout)
        xarray, loop = peer("xarray", folder, 1), peer("rasterio", folder, 3)
        expected, ours = sums(), command(folder, 3)
        assert sums() == expected
        yield compared(f"{layout} rasters, whole process", ours.seconds, "rasterio loop", loop.seconds, 2)
        yield compared(f"{layout} rasters, whole process", ours.seconds, "xarray", xarray.seconds, 3)
        yield alone(f"{layout} rasters, peak memory", ours, 600)

    def convert():
        pipeline.write_grid(pipeline.read_grid_frame(folder / "tif", mask=folder / "mask.tif"), OUT)

    yield compared("tiled rasters, library, warm", median(convert, 3, before=clear), "rasterio loop", loop.seconds)
    with two_workers():
        yield compared("tiled rasters, two workers", median(convert, 3, before=clear), "rasterio loop", loop.seconds)
    for suffix in ("tif", "png"):
        drawing = [*VECPIPE, "map", OUT, DATA / f"map.{suffix}", "--column", 2015, "--overwrite"]
        yield alone(f"one year of that to a .{suffix}", process(drawing, 3, before=lambda: None))
    yield alone("striped rasters of 4,154 x 17,800, float64 mask", command(large_stack(), 1), 1000)
    for rows, width in (200, 10_000), (200, 100_000), (1000, 100_000):
        yield alone(f"sparse object file, {rows:,} x {width:,}", process([*VECPIPE, "grid", wide(rows, width), OUT]))
